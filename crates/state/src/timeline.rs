//! A sequence of versions of a repository: its commits, or the checkpoints of a run.

use std::collections::HashMap;
use std::sync::Arc;

use switchback_events::{Digest, FileChange, RepoPathBuf};

use crate::error::Result;
use crate::git::Git;
use crate::{GitUse, Project, State, StateError};

pub struct Timeline {
    /// The versions, oldest first. The first one lists every file.
    pub steps: Vec<TimelineStep>,
    contents: Contents,
}

pub struct TimelineStep {
    /// A commit's hash, or a checkpoint's number.
    pub name: String,
    pub subject: String,
    pub date: Option<String>,
    /// Each path that differs from the previous version, with a key for its content, or `None` if it was removed.
    pub changes: Vec<(RepoPathBuf, Option<String>)>,
}

enum Contents {
    Git(Git),
    /// Contents held in memory, by key. A key that is not in the map is a path in the state.
    Held(HashMap<String, Arc<[u8]>>, State),
}

impl Timeline {
    /// Builds a timeline of the latest `most` commits of `range`, along first parents. It starts with the parent of the
    /// oldest, if there is one.
    pub fn of_commits(project: &Project, range: &str, most: usize) -> Result<Self> {
        project.need_git(GitUse::ListingCommits)?;
        let git = Git::at(&project.root).env("GIT_NO_REPLACE_OBJECTS", "1");
        let log = |range: &str, most: usize| {
            let options = "log --first-parent -m --raw -z --no-renames --no-abbrev --no-show-signature --no-relative";
            let rest =
                ["--format=%x01%H %cs %P%x02%s", &format!("--max-count={most}"), "--end-of-options", range, "--"];
            git.run(options.split(' ').chain(rest)).map(|output| String::from_utf8_lossy(&output).into_owned())
        };
        let listed = log(range, most)
            .map_err(|error| StateError::BadRange { range: range.into(), source: error.into_reason() })?;
        let (mut steps, parents): (Vec<_>, Vec<_>) = listed.split("\0\x01").filter_map(version).unzip();
        if let Some(Some(parent)) = parents.last() {
            steps.extend(version(&log(parent, 1)?).map(|(step, _)| step));
        }
        steps.reverse();
        let first = steps.first_mut().ok_or_else(|| StateError::EmptyRange(range.into()))?;
        let listing = String::from_utf8_lossy(&git.run(["ls-tree", "-r", "-z", &first.name])?).into_owned();
        let files = listing
            .split('\0')
            .filter_map(|part| part.split_once('\t'))
            .filter(|(details, _)| details.starts_with("100"));
        first.changes = files.map(|(about, path)| (path.into(), about.rsplit(' ').next().map(Into::into))).collect();
        Ok(Self { steps, contents: Contents::Git(git) })
    }

    /// Builds a timeline that applies each patch to `state` in turn. It starts from the files that the patches were
    /// made for.
    pub fn of_patches<'a>(state: &State, patches: impl Iterator<Item = (&'a str, &'a [FileChange])>) -> Self {
        let mut first: HashMap<_, _> = state.files().map(|path| (path.to_owned(), Some(path.to_string()))).collect();
        let mut held = HashMap::new();
        let mut steps = Vec::new();
        let mut seen = Vec::new();
        let mut store_blob = |bytes: &[u8]| {
            let name = format!("/{}", Digest::of([bytes]));
            held.insert(name.clone(), bytes.into());
            name
        };
        for (number, (subject, files)) in (1..).zip(patches) {
            for file in files.iter().filter(|file| !seen.contains(&&file.path)) {
                first.insert(file.path.clone(), (!file.created).then(|| store_blob(&file.before)));
            }
            seen.extend(files.iter().map(|file| &file.path));
            let changes = files
                .iter()
                .map(|file| (file.path.clone(), (!file.removed).then(|| store_blob(&file.after))))
                .collect();
            steps.push(TimelineStep { name: format!("{number}"), subject: subject.into(), date: None, changes });
        }
        let changes = first.into_iter().collect();
        steps.insert(0, TimelineStep { name: "0".into(), subject: "the start".into(), date: None, changes });
        Self { steps, contents: Contents::Held(held, state.clone()) }
    }

    /// Reads the contents with these keys.
    pub fn read<'a>(&self, names: impl Iterator<Item = &'a str>) -> Result<Vec<Arc<[u8]>>> {
        match &self.contents {
            Contents::Git(git) => Ok(git.blobs(&Vec::from_iter(names))?.into_iter().map(Arc::from).collect()),
            Contents::Held(held, state) => {
                Ok(names.map(|name| held.get(name).cloned().or_else(|| state.read(name)).unwrap_or_default()).collect())
            }
        }
    }
}

/// Parses one entry of `git log` into a step and the hash of its first parent.
fn version(entry: &str) -> Option<(TimelineStep, Option<String>)> {
    let mut parts = entry.trim_start_matches('\x01').split('\0').map(|part| part.trim_start_matches('\n'));
    let (about, subject) = parts.next()?.split_once('\x02')?;
    let mut about = about.split_whitespace().map(String::from);
    let mut changes = Vec::new();
    while let Some((row, path)) = parts.next().zip(parts.next()) {
        let words: Vec<_> = row.split(' ').collect();
        changes.push((path.into(), words.get(3).filter(|_| words[1].starts_with("100")).map(|blob| blob.to_string())));
    }
    Some((TimelineStep { name: about.next()?, date: about.next(), subject: subject.into(), changes }, about.next()))
}
