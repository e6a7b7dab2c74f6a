//! Decides, for everything in the work tree, whether it is copied, shared with the live tree or left out.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use switchback_events::{Cancel, Error, Result};

use crate::Project;
use crate::git::Git;

/// Caches keyed on the times of files, which pinning changes.
const STALE: &[&str] = &["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
/// A file in a folder that says a tool made the folder, whether or not the project ignores it.
const TOOL_MARKS: &[&str] = &["pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"];
/// An ignored folder with more entries or bytes than this is shared, not copied.
const SMALL_FOLDER: (usize, u64) = (300, 8 << 20);
/// A file larger than this is shared, not copied.
const LARGE_FILE: u64 = 64 << 20;
const MOST_ENTRIES: usize = 500_000;

pub(crate) struct Entry {
    pub(crate) path: PathBuf,
    pub(crate) metadata: Metadata,
    /// Not ignored, so a patch may touch it.
    pub(crate) listed: bool,
    /// Mounted from the live tree.
    pub(crate) shared: bool,
}

/// Every entry to pin, parents first, and the paths that could not be read.
pub(crate) fn scan(project: &Project, cancel: &Cancel) -> Result<(Vec<Entry>, Vec<PathBuf>)> {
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
        for (name, metadata) in children {
            let path = folder.join(&name);
            let listed = listed.contains(path.as_os_str());
            let shared = if metadata.is_dir() {
                if STALE.iter().any(|stale| name == *stale) {
                    continue;
                }
                name == ".git" || name == "node_modules" || !listed && !is_small(&root.join(&path))
            } else if metadata.is_file() || metadata.is_symlink() {
                metadata.len() > LARGE_FILE
            } else {
                continue;
            };
            if metadata.is_dir() && !shared {
                folders.push((path.clone(), Some(entries.len())));
            }
            entries.push(Entry { path, metadata, listed, shared });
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

fn children(folder: &Path) -> io::Result<Vec<(OsString, Metadata)>> {
    // An entry that vanishes between the listing and the `stat` is simply not there.
    let mut children: Vec<_> =
        fs::read_dir(folder)?.flatten().filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?))).collect();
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
