//! Decides, for everything in the work tree, whether it is copied, shared with the live tree or left out.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use switchback_events::{Cancel, Digest, Error, Result};

use crate::git::Git;
use crate::{Project, Stat};

/// Caches keyed on the times of files, which pinning changes.
const STALE: &[&str] = &["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
/// A file in a folder that says a tool made the folder, whether or not the project ignores it.
const TOOL_MARKS: &[&str] = &["pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"];
/// An ignored folder with more entries or bytes than this is shared, not copied.
const SMALL_FOLDER: (usize, u64) = (300, 8 << 20);
/// A file larger than this is shared, not copied.
const LARGE_FILE: u64 = 64 << 20;
const MOST_ENTRIES: usize = 500_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// In the live tree.
    pub stat: Stat,
    /// Of the copy, once that is made.
    pub content: Digest,
    /// Not ignored, so a patch may touch it.
    pub listed: bool,
    /// Mounted from the live tree.
    pub shared: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Scan {
    pub(crate) began: SystemTime,
    /// Parents first.
    pub(crate) entries: Vec<Entry>,
    #[serde(skip)]
    pub(crate) unreadable: Vec<PathBuf>,
    /// How many entries there were before any turned out to be unreadable. `None` if a folder was.
    found: Option<usize>,
    /// The top folder, and the files outside the tree that say what is ignored.
    rules: Vec<(OsString, Option<Stat>)>,
}

/// The files that were written in place: when that was seen, and the index and look of each.
pub(crate) struct Changes(SystemTime, Vec<(usize, Stat)>);

impl Changes {
    pub(crate) fn is_empty(&self) -> bool {
        self.1.is_empty()
    }
}

impl Scan {
    pub(crate) fn of(project: &Project, cancel: &Cancel) -> Result<Self> {
        let began = SystemTime::now();
        let rules = rules(project).into_iter().map(|path| (path.clone().into(), Stat::at(&path))).collect();
        let (entries, unreadable) = walk(project, cancel)?;
        Ok(Self { began, found: unreadable.is_empty().then_some(entries.len()), entries, unreadable, rules })
    }

    /// What has changed since, if that is no more than the content of files. It reads no folder and asks git nothing:
    /// a folder that looks the same holds the same names.
    pub(crate) fn recall(&self, root: &Path) -> Option<Changes> {
        let same = |old: &Stat, new: &Stat| old == new && old.had_settled(self.began);
        let holds = |(path, old): &(OsString, Option<Stat>)| match (old, Stat::at(path.as_ref())) {
            (Some(old), Some(new)) => same(old, &new),
            (old, new) => *old == new,
        };
        (self.found == Some(self.entries.len()) && self.rules.iter().all(holds)).then_some(())?;
        let mut changes = Changes(SystemTime::now(), Vec::new());
        let stats = Stat::each(root, &self.entries.iter().map(|entry| entry.path.as_path()).collect::<Vec<_>>());
        for (index, (entry, stat)) in self.entries.iter().zip(stats).enumerate() {
            let stat = stat?;
            if !same(&entry.stat, &stat) {
                let in_place = stat.is_file() && entry.stat.is_file() && entry.shared == (stat.size > LARGE_FILE);
                (in_place && !entry.path.ends_with(".gitignore")).then(|| changes.1.push((index, stat)))?;
            }
        }
        Some(changes)
    }

    pub(crate) fn with(&self, Changes(began, written): Changes) -> Self {
        let mut scan = Self { began, ..self.clone() };
        written.into_iter().for_each(|(index, stat)| scan.entries[index].stat = stat);
        scan
    }
}

fn rules(project: &Project) -> Vec<PathBuf> {
    let mut rules = vec![project.root.clone()];
    if let Some(common) = &project.git_dir {
        let (git, home) = (Git::at(&project.root), std::env::home_dir().unwrap_or_default());
        let settings = std::env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from).join("git");
        rules.extend([common.join("config"), common.join("info/exclude"), home.join(".gitconfig")]);
        rules.extend([settings.join("config"), settings.join("ignore")]);
        let asked = [&["rev-parse", "--git-path", "index"], &["config", "--path", "core.excludesFile"]];
        rules.extend(asked.into_iter().filter_map(|args| git.line(args).ok()).map(|path| project.root.join(path)));
    }
    rules.into_iter().map(|path| path.canonicalize().unwrap_or(path)).collect()
}

/// Every entry to pin, parents first, and the folders that could not be read.
fn walk(project: &Project, cancel: &Cancel) -> Result<(Vec<Entry>, Vec<PathBuf>)> {
    let root = &project.root;
    let mut listed = HashSet::new();
    let list = |folder: &Path, files: Vec<PathBuf>, listed: &mut HashSet<OsString>| {
        for file in files {
            // Stops at the first folder that is there already.
            folder.join(file).ancestors().all(|path| listed.insert(path.as_os_str().to_owned()));
        }
    };
    let files = if project.git_dir.is_some() { listed_by_git(root)? } else { listed_by_ignore_files(root) };
    list(Path::new(""), files, &mut listed);
    let (mut entries, mut unreadable, mut folders) = (Vec::<Entry>::new(), Vec::new(), vec![(PathBuf::new(), None)]);
    while let Some((folder, index)) = folders.pop() {
        let Ok(children) = children(&root.join(&folder)) else {
            unreadable.push(folder);
            continue;
        };
        let has = |name: &str| children.iter().any(|(child, _)| child == name);
        if let Some(entry) = index.and_then(|index: usize| entries.get_mut(index)) {
            entry.shared = TOOL_MARKS.iter().copied().any(has);
            if entry.shared {
                continue;
            }
            // Git lists a submodule or a nested repository as one entry.
            if entry.listed && project.git_dir.is_some() && has(".git") {
                list(&folder, listed_by_git(&root.join(&folder)).unwrap_or_default(), &mut listed);
            }
        }
        for (name, stat) in children {
            let path = folder.join(&name);
            let listed = listed.contains(path.as_os_str());
            let shared = if stat.is_dir() {
                if STALE.iter().any(|stale| name == *stale) {
                    continue;
                }
                name == ".git" || name == "node_modules" || !listed && !is_small(&root.join(&path))
            } else if stat.is_file() || stat.is_symlink() {
                stat.size > LARGE_FILE
            } else {
                continue;
            };
            if stat.is_dir() && !shared {
                folders.push((path.clone(), Some(entries.len())));
            }
            entries.push(Entry { path, stat, content: Digest::default(), listed, shared });
        }
        if entries.len() > MOST_ENTRIES {
            return Err(Error::new(format!("{} holds more than {MOST_ENTRIES} files", root.display()))
                .hint("run switchback in the project's own folder, or add the bulky folders to .gitignore"));
        }
        if cancel.is_cancelled() {
            return Err(Error::new("stopped while reading the work tree"));
        }
    }
    Ok((entries, unreadable))
}

fn children(folder: &Path) -> io::Result<Vec<(OsString, Stat)>> {
    // An entry that vanishes between the listing and the `stat` is simply not there.
    let mut children: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .filter_map(|entry| Some((entry.file_name(), Stat::from(&entry.metadata().ok()?))))
        .collect();
    children.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(children)
}

fn made_by_tool(folder: &Path) -> bool {
    TOOL_MARKS.iter().any(|mark| folder.join(mark).exists())
}

fn is_small(folder: &Path) -> bool {
    let sizes = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let sizes: Vec<u64> = sizes.take(SMALL_FOLDER.0 + 1).map(|entry| entry.metadata().map_or(0, |m| m.len())).collect();
    sizes.len() <= SMALL_FOLDER.0 && sizes.iter().sum::<u64>() <= SMALL_FOLDER.1
}

/// Tracked files, and untracked ones that are not ignored.
fn listed_by_git(root: &Path) -> Result<Vec<PathBuf>> {
    Git::at(root).paths(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
}

fn listed_by_ignore_files(root: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).git_ignore(true).require_git(false);
    walk.filter_entry(|entry| !entry.file_type().is_some_and(|kind| kind.is_dir()) || !made_by_tool(entry.path()));
    let entries = walk.build().flatten().take(MOST_ENTRIES + 1);
    entries.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned())).collect()
}

/// Whether a file that does not exist yet would be ignored.
pub(crate) fn would_ignore(project: &Project, pinned: &Path, path: &str) -> bool {
    if project.git_dir.is_some() {
        return Git::at(&project.root).run(["check-ignore", "--quiet", "--", path]).is_ok();
    }
    let (rules, _) = ignore::gitignore::Gitignore::new(pinned.join(".gitignore"));
    rules.matched_path_or_any_parents(path, false).is_ignore()
}

/// Serde refuses a path that is not UTF-8.
mod any_path {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| OsStr::from_bytes(bytes).into())
    }
}
