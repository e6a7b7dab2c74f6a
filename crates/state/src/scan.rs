//! Decides, for everything in the work tree, whether it is copied, shared with the live tree or left out.

use std::collections::HashSet;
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
    let files = if project.git_dir.is_some() { listed_by_git(root)? } else { listed_by_ignore_files(root) };
    let mut listed: HashSet<&Path> = HashSet::with_capacity(files.len());
    for file in &files {
        // Stops at the first folder that is there already.
        file.ancestors().all(|path| listed.insert(path));
    }
    let (mut entries, mut unreadable, mut folders) = (Vec::new(), Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        let Ok(children) = children(&root.join(&folder)) else {
            unreadable.push(folder);
            continue;
        };
        for (name, metadata) in children {
            let path = folder.join(&name);
            let listed = listed.contains(path.as_path());
            let shared = if metadata.is_dir() {
                if STALE.iter().any(|stale| name == *stale) {
                    continue;
                }
                let live = root.join(&path);
                name == ".git" || name == "node_modules" || made_by_tool(&live) || !listed && !is_small(&live)
            } else if metadata.is_file() || metadata.is_symlink() {
                metadata.len() > LARGE_FILE
            } else {
                continue;
            };
            if metadata.is_dir() && !shared {
                folders.push(path.clone());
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

fn children(folder: &Path) -> io::Result<Vec<(std::ffi::OsString, Metadata)>> {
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

/// Tracked and untracked files that are not ignored, through submodules and nested repositories.
fn listed_by_git(root: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Git::at(root).paths(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
    // Git lists another repository as one entry, and only a folder can hold a `.git`.
    let nested: Vec<_> = files.iter().filter(|path| root.join(path).join(".git").exists()).cloned().collect();
    for folder in nested.into_iter().filter(|folder| !root.join(folder).is_symlink()) {
        let inner = listed_by_git(&root.join(&folder)).unwrap_or_default();
        files.extend(inner.iter().map(|path| folder.join(path)));
    }
    Ok(files)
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
