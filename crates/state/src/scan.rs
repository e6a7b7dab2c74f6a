//! Decides, for everything in the work tree, whether it is copied, shared with the live tree or left out.

mod changes;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_events::{Digest, RepoPath};

use crate::error::Result;
use crate::git::Git;
use crate::{Project, Stat, StateError};

/// Cache folders that are left out because they are keyed on modification times, which pinning changes.
const STALE: &[&str] = &["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
/// Marker files which show that a tool made their folder, whether or not the project ignores it.
const TOOL_MARKS: &[&str] = &["pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"];
/// The usual names of folders that tools make.
const TOOL_FOLDERS: &[&str] = &[".venv", "venv", "target"];
/// Tracked files that only keep a folder in git.
const PLACEHOLDERS: &[&str] = &[".gitkeep", ".keep", ".gitignore"];
/// An ignored folder with more entries or bytes than this is shared, not copied.
const SMALL_FOLDER: (usize, u64) = (300, 8 << 20);
/// A file larger than this is shared, not copied.
pub(crate) const LARGE_FILE: u64 = 64 << 20;
const MOST_ENTRIES: usize = 500_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct TreeEntry {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// The entry's metadata in the live tree.
    pub stat: Stat,
    /// The hash of the entry's copy, once that is made.
    pub content: Digest,
    /// Whether the entry is not ignored, so that a patch may touch it.
    pub listed: bool,
    /// Whether the entry is in git's index, or is a folder that holds such an entry.
    pub tracked: bool,
    /// Whether the entry is mounted from the live tree instead of copied.
    pub shared: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Scan {
    pub(crate) began: SystemTime,
    /// The entries, parents first.
    pub(crate) entries: Vec<TreeEntry>,
    #[serde(skip)]
    pub(crate) unreadable: Vec<PathBuf>,
    /// The number of entries before the unreadable ones were removed. `None` if a folder was unreadable.
    found: Option<usize>,
    root: Option<Stat>,
    /// The metadata of the files outside the tree that decide what is ignored.
    rules: Vec<(OsString, Option<Stat>)>,
    index: Option<GitIndex>,
}

/// What is known of git's index, which most git commands write anew although it lists the same paths.
#[derive(Clone, Serialize, Deserialize)]
struct GitIndex {
    path: OsString,
    stat: Option<Stat>,
    /// A hash of the paths in it.
    paths: Option<Digest>,
}

impl GitIndex {
    fn read(root: &Path, path: OsString) -> Self {
        let stat = Stat::at(path.as_ref());
        let paths = Git::at(root).run(["ls-files", "-z", "--cached"]).ok().map(|paths| Digest::of([paths]));
        Self { path, stat, paths }
    }
}

impl Scan {
    pub(crate) fn of(project: &Project, cancel: &Cancel) -> Result<Self> {
        let began = SystemTime::now();
        let rules = rules(project).into_iter().map(|path| (path.clone().into(), Stat::at(&path))).collect();
        let root = Stat::at(&project.root);
        let index =
            project.git_dir.as_ref().map(|_| Git::at(&project.root).line(&["rev-parse", "--git-path", "index"]));
        let index = index.transpose()?.map(|path| GitIndex::read(&project.root, project.root.join(path).into()));
        let (entries, unreadable) = walk(project, cancel)?;
        let found = unreadable.is_empty().then_some(entries.len());
        Ok(Self { began, found, entries, unreadable, root, rules, index })
    }
}

fn rules(project: &Project) -> Vec<PathBuf> {
    let mut rules = Vec::new();
    if let Some(common) = &project.git_dir {
        let home = std::env::home_dir().unwrap_or_default();
        let settings = std::env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from).join("git");
        rules.extend([common.join("config"), common.join("info/exclude"), home.join(".gitconfig")]);
        rules.extend([settings.join("config"), settings.join("ignore")]);
        let excludes = Git::at(&project.root).line(&["config", "--path", "core.excludesFile"]);
        rules.extend(excludes.ok().map(|path| project.root.join(path)));
    }
    rules.into_iter().map(|path| path.canonicalize().unwrap_or(path)).collect()
}

/// How git, or outside git the `.gitignore` files, classify the paths. Each set also holds the folders above its files.
#[derive(Default)]
struct Listing {
    /// The paths that are not ignored.
    listed: HashSet<OsString>,
    tracked: HashSet<OsString>,
    /// The tracked paths, except for placeholders. These are never left out or shared because of a marker file or a
    /// folder's name.
    sources: HashSet<OsString>,
}

impl Listing {
    /// Adds the files of the repository at `folder`.
    fn add_repository(&mut self, root: &Path, folder: &Path) -> Result<()> {
        let rows =
            Git::at(&root.join(folder)).run(["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"])?;
        let is_tracked_repository = folder == "" || self.tracked.contains(folder.as_os_str());
        for (tag, name) in rows.split(|byte| *byte == 0).filter_map(|row| row.split_at_checked(2)) {
            let path = folder.join(OsStr::from_bytes(name.strip_suffix(b"/").unwrap_or(name)));
            insert_with_folders(&mut self.listed, &path);
            if tag != b"? " && is_tracked_repository {
                insert_with_folders(&mut self.tracked, &path);
                if !PLACEHOLDERS.iter().any(|name| path.ends_with(name)) {
                    insert_with_folders(&mut self.sources, &path);
                }
            }
        }
        Ok(())
    }

    /// Whether a folder holds dependencies or build output, which stay in the live tree.
    fn is_shared(&self, root: &Path, folder: &Path) -> bool {
        let live = root.join(folder);
        if folder.ends_with(".git") {
            return true;
        }
        if self.sources.contains(folder.as_os_str()) {
            return false;
        }
        let is_packages = folder.ends_with("node_modules");
        let is_marked = is_packages || made_by_tool(&live);
        if !self.listed.contains(folder.as_os_str()) {
            return is_marked || !is_small(&live);
        }
        // Anyone can add a marker file, so a few new files beside one still count as part of the change.
        let is_usual = TOOL_FOLDERS.iter().any(|name| folder.ends_with(name))
            || live.join("bin/python").is_symlink()
            || is_packages && (folder == "node_modules" || live.with_file_name("package.json").exists());
        is_marked && (is_usual || !is_small(&live))
    }
}

fn insert_with_folders(paths: &mut HashSet<OsString>, file: &Path) {
    for path in file.ancestors() {
        if !paths.insert(path.as_os_str().to_owned()) {
            break;
        }
    }
}

impl Project {
    /// Lists what a base of this project would hold, without copying or hashing it.
    pub fn entries(&self) -> Result<Vec<TreeEntry>> {
        let (entries, _unreadable) = walk(self, &Cancel::default())?;
        Ok(entries)
    }
}

/// Every entry to pin, parents first, and the folders that could not be read.
fn walk(project: &Project, cancel: &Cancel) -> Result<(Vec<TreeEntry>, Vec<PathBuf>)> {
    let root = &project.root;
    let mut listing = Listing::default();
    if project.git_dir.is_some() {
        listing.add_repository(root, Path::new(""))?;
    } else {
        for file in listed_by_ignore_files(root) {
            insert_with_folders(&mut listing.listed, &file);
        }
    }
    let mut entries = Vec::new();
    let mut unreadable = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let Ok(children) = children(&root.join(&folder)) else {
            unreadable.push(folder);
            continue;
        };
        // Git lists a submodule or a nested repository as one entry. One that it cannot open counts as ignored.
        let is_repository = folder.parent().is_some() && children.iter().any(|(name, _)| name == ".git");
        if is_repository && project.git_dir.is_some() && listing.listed.contains(folder.as_os_str()) {
            let _ = listing.add_repository(root, &folder);
        }
        let is_stale = |name: &OsStr| STALE.iter().any(|stale| name == *stale);
        let is_in_cache = folder.iter().any(is_stale);
        for (name, stat) in children {
            let path = folder.join(&name);
            let tracked = listing.tracked.contains(path.as_os_str());
            if !tracked && (is_in_cache || stat.is_dir() && is_stale(&name)) {
                continue;
            }
            let shared = if stat.is_dir() {
                listing.is_shared(root, &path)
            } else if stat.is_file() || stat.is_symlink() {
                stat.size > LARGE_FILE
            } else {
                continue;
            };
            if stat.is_dir() && !shared {
                folders.push(path.clone());
            }
            let listed = listing.listed.contains(path.as_os_str());
            entries.push(TreeEntry { path, stat, content: Digest::default(), listed, tracked, shared });
        }
        if entries.len() > MOST_ENTRIES {
            return Err(StateError::TooManyFiles { root: root.into(), limit: MOST_ENTRIES });
        }
        if cancel.is_cancelled() {
            return Err(StateError::Cancelled);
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

/// Whether a folder is marked as an environment or a cache that some tool keeps up to date.
pub fn made_by_tool(folder: &Path) -> bool {
    TOOL_MARKS.iter().any(|mark| folder.join(mark).exists())
}

fn is_small(folder: &Path) -> bool {
    let sizes = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let sizes: Vec<u64> = sizes.take(SMALL_FOLDER.0 + 1).map(|entry| entry.metadata().map_or(0, |m| m.len())).collect();
    sizes.len() <= SMALL_FOLDER.0 && sizes.iter().sum::<u64>() <= SMALL_FOLDER.1
}

fn listed_by_ignore_files(root: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.standard_filters(false).git_ignore(true).require_git(false);
    walk.filter_entry(|entry| !entry.file_type().is_some_and(|kind| kind.is_dir()) || !made_by_tool(entry.path()));
    let entries = walk.build().flatten().take(MOST_ENTRIES + 1);
    entries.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned())).collect()
}

/// Whether git would ignore a new file at `path`.
pub(crate) fn would_ignore(project: &Project, pinned: &Path, path: &RepoPath) -> bool {
    if project.git_dir.is_some() {
        return Git::at(&project.root).run(["check-ignore", "--quiet", "--", path]).is_ok();
    }
    let (rules, _) = ignore::gitignore::Gitignore::new(pinned.join(".gitignore"));
    rules.matched_path_or_any_parents(path, false).is_ignore()
}

/// Serializes a path as bytes, since serde rejects a path that is not UTF-8.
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
