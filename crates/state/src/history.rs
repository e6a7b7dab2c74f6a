//! Reads the commit history of the base. Outside git, or if git fails, the history is empty.

use std::fs;

use serde::{Deserialize, Serialize};
use switchback_events::{RepoPath, RepoPathBuf};

use crate::Base;
use crate::git::Git;

const MOST_COMMITS: &str = "--max-count=1500";

#[derive(Serialize, Deserialize)]
pub struct Commit {
    pub subject: String,
    pub paths: Vec<RepoPathBuf>,
}

impl Base {
    fn git(&self) -> Option<Git> {
        // A partial clone would otherwise fetch what it lacks.
        self.project.git_dir.as_ref().map(|_| Git::at(&self.project.root).env("GIT_NO_LAZY_FETCH", "1"))
    }

    /// The latest commits, newest first.
    pub fn history(&self) -> Vec<Commit> {
        let Some((git, head)) = self.git().and_then(|git| git.run(["rev-parse", "HEAD"]).ok().map(|head| (git, head)))
        else {
            return Vec::new();
        };
        let place = self.cache_dir.join("history");
        let kept = fs::read(&place).ok().and_then(|bytes| postcard::from_bytes(bytes.strip_prefix(&head[..])?).ok());
        kept.unwrap_or_else(|| {
            let options =
                ["-z", "--no-merges", "--no-renames", "--no-show-signature", "--name-only", "--format=%x01%s"];
            // Skip the files of a root commit, which would be every file. A shallow clone's oldest commit counts as a
            // root too.
            let log = git.run(["-c", "log.showRoot=false", "log", MOST_COMMITS].into_iter().chain(options));
            let commit = |text: &str| {
                let mut parts = text.split('\0').map(|part| part.trim_start_matches('\n').to_owned());
                Some(Commit {
                    subject: parts.next()?,
                    paths: parts.filter(|part| !part.is_empty()).map(RepoPathBuf::from).collect(),
                })
            };
            let commits: Vec<_> =
                String::from_utf8_lossy(&log.unwrap_or_default()).split('\x01').skip(1).filter_map(commit).collect();
            let _ = fs::create_dir_all(&self.cache_dir);
            let _ = postcard::to_extend(&commits, head).map(|bytes| fs::write(place, bytes));
            commits
        })
    }

    /// The content of a file in the latest commits that changed it, newest first, each with the commit's short hash.
    pub fn earlier_versions(&self, path: &RepoPath, most: usize) -> Vec<(String, Vec<u8>)> {
        let Some(git) = self.git() else { return Vec::new() };
        let options =
            ["--literal-pathspecs", "log", "--no-show-signature", "--format=%h", &format!("-{most}"), "--", path];
        let commits = String::from_utf8_lossy(&git.run(options).unwrap_or_default()).into_owned();
        let version =
            |commit: &str| Some((commit.into(), git.run(["cat-file", "blob", &format!("{commit}:{path}")]).ok()?));
        commits.lines().filter_map(version).collect()
    }

    /// The short hash, date and message of the commits that last changed some lines of `content`, which is a
    /// version of the file at `path`. The newest comes first.
    pub fn last_changes(&self, path: &RepoPath, content: &[u8], first: usize, last: usize) -> Option<String> {
        let git = self.git()?.without_filters();
        let range = format!("-L{first},{last}");
        let blame =
            git.feed(["blame", "--incremental", "--no-textconv", "--contents=-", &range, "--", path], content).ok()?;
        let hashes = blame.split(|byte| *byte == b'\n').filter_map(|line| str::from_utf8(line).ok()?.split(' ').next());
        let hashes = hashes.filter(|hash| {
            hash.len() >= 40 && hash.chars().all(|c| c.is_ascii_hexdigit()) && hash.contains(|c| c != '0')
        });
        let hashes: Vec<_> = hashes.take(200).collect();
        let log = ["log", "--no-walk", "--no-show-signature", "--format=%h %as %B%x00"]
            .into_iter()
            .chain(hashes.iter().copied());
        let log = String::from_utf8_lossy(&git.run(log).ok().filter(|_| !hashes.is_empty())?).into_owned();
        let messages =
            log.split('\0').map(|part| switchback_text::cut(part.trim(), 400)).filter(|subject| !subject.is_empty());
        Some(messages.take(3).collect::<Vec<_>>().join("\n"))
    }
}
