//! Brings a scan up to date without listing the whole tree, if only ordinary files have changed, come or gone.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use switchback_events::Digest;

use super::{GitIndex, LARGE_FILE, PLACEHOLDERS, STALE, Scan, TOOL_MARKS, TreeEntry};
use crate::Stat;
use crate::git::Git;

/// Git is asked about each folder that has new files. For more than these, listing everything is as quick.
const MOST_FOLDERS: usize = 8;
const MOST_NAMES: usize = 200;

/// How a tree differs from its scan. Positions are those of the scan's entries.
pub(crate) struct Changes {
    /// The time of the check.
    began: SystemTime,
    /// The metadata of each entry that may have changed.
    written: Vec<(usize, Stat)>,
    removed: BTreeSet<usize>,
    /// Each new entry, with the position that it goes before.
    added: Vec<(usize, TreeEntry)>,
    root: Option<Stat>,
    index: Option<GitIndex>,
}

impl Changes {
    pub(crate) fn is_empty(&self) -> bool {
        self.written.is_empty() && self.removed.is_empty() && self.root.is_none() && self.index.is_none()
    }
}

impl Scan {
    /// Returns what was modified since this scan, or `None` if it takes a new scan to tell. It lists only the folders whose
    /// metadata has changed, and asks git only about new files and a changed index.
    pub(crate) fn modified_files(&self, root: &Path) -> Option<Changes> {
        let began = SystemTime::now();
        let same = |old: &Stat, new: &Stat| old == new && old.is_reliable_after(self.began);
        let is_unchanged = |path: &Path, old: &Option<Stat>| match (old, Stat::at(path)) {
            (Some(old), Some(new)) => same(old, &new),
            (old, new) => *old == new,
        };
        if self.found != Some(self.entries.len())
            || !self.rules.iter().all(|(path, old)| is_unchanged(path.as_ref(), old))
        {
            return None;
        }
        let old_index = self.index.as_ref().filter(|index| !is_unchanged(index.path.as_ref(), &index.stat));
        let paths: Vec<_> = self.entries.iter().map(|entry| entry.path.as_path()).collect();
        let (index, stats) =
            rayon::join(|| old_index.map(|old| GitIndex::read(root, old.path.clone())), || Stat::each(root, &paths));
        if old_index.zip(index.as_ref()).is_some_and(|(old, new)| old.paths.is_none() || old.paths != new.paths) {
            return None;
        }
        let new_root = if is_unchanged(root, &self.root) { None } else { Some(Stat::at(root)?) };
        let mut changes =
            Changes { began, written: Vec::new(), removed: BTreeSet::new(), added: Vec::new(), root: new_root, index };
        let mut folders = Vec::from_iter(new_root.map(|_| Path::new("")));
        for (position, (entry, stat)) in self.entries.iter().zip(stats).enumerate() {
            let Some(stat) = stat else {
                if !is_ordinary(&entry.path, &entry.stat) || changes.removed.len() == MOST_NAMES {
                    return None;
                }
                self.among_sources(entry.path.parent()?)?;
                changes.removed.insert(position);
                continue;
            };
            if same(&entry.stat, &stat) {
                continue;
            }
            if stat.is_dir() && entry.stat.mode == stat.mode && !entry.shared {
                folders.push(&entry.path);
            } else if !is_changed_in_place(entry, &stat) {
                return None;
            }
            changes.written.push((position, stat));
        }
        let mut new_names = self.new_names(root, &folders)?;
        new_names.retain(|(_, names)| !names.is_empty());
        if new_names.len() > MOST_FOLDERS {
            return None;
        }
        for (folder, names) in new_names {
            changes.added.extend(self.new_entries(root, folder, names)?);
        }
        Some(changes)
    }

    /// For each of these folders, the names in it that the scan lacks.
    fn new_names<'a>(&self, root: &Path, folders: &[&'a Path]) -> Option<Vec<(&'a Path, Vec<OsString>)>> {
        let entries = self.entries.iter().filter(|_| !folders.is_empty());
        let known: HashSet<_> = entries.map(|entry| entry.path.as_os_str()).collect();
        let is_stale = |child: &fs::DirEntry| {
            STALE.iter().any(|name| child.file_name() == *name) && child.file_type().is_ok_and(|kind| kind.is_dir())
        };
        let new_in = |folder: &&'a Path| {
            let children = fs::read_dir(root.join(folder)).ok()?.flatten().filter(|child| !is_stale(child));
            let names = children.map(|child| child.file_name());
            Some((*folder, names.filter(|name| !known.contains(folder.join(name).as_os_str())).collect()))
        };
        folders.iter().map(new_in).collect()
    }

    /// The positions of the entries in `folder`, if it has a tracked source. Then no file that comes or goes there changes
    /// whether any folder is ignored or shared.
    fn among_sources(&self, folder: &Path) -> Option<std::ops::Range<usize>> {
        let is_inside = |entry: &&TreeEntry| entry.path.parent().map(Path::as_os_str) == Some(folder.as_os_str());
        let start = self.entries.iter().position(|entry| is_inside(&entry))?;
        let children: Vec<_> = self.entries[start..].iter().take_while(is_inside).collect();
        let is_source = |entry: &&TreeEntry| {
            entry.tracked && entry.stat.is_file() && !PLACEHOLDERS.iter().any(|name| entry.path.ends_with(name))
        };
        let is_in_cache = folder.iter().any(|part| STALE.iter().any(|name| part == *name));
        (children.iter().any(is_source) && !is_in_cache).then_some(start..start + children.len())
    }

    fn new_entries(&self, root: &Path, folder: &Path, mut names: Vec<OsString>) -> Option<Vec<(usize, TreeEntry)>> {
        let positions = self.among_sources(folder).filter(|_| names.len() <= MOST_NAMES)?;
        names.sort();
        let options =
            ["--literal-pathspecs", "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard", "--"];
        let words = options.iter().map(OsStr::new).chain(names.iter().map(OsString::as_os_str));
        let listing = Git::at(&root.join(folder)).run(words).ok()?;
        let rows: Vec<_> = listing.split(|byte| *byte == 0).filter_map(|row| row.split_at_checked(2)).collect();
        let entry = |name: &OsString| {
            let path = folder.join(name);
            let stat = Stat::at(&root.join(&path)).filter(|stat| is_ordinary(&path, stat))?;
            let tag = rows.iter().find(|(_, listed)| *listed == name.as_bytes()).map(|(tag, _)| *tag);
            let before = self.entries[positions.clone()].partition_point(|other| other.path.file_name() < Some(name));
            let tracked = tag.is_some_and(|tag| tag != b"? ");
            let entry =
                TreeEntry { path, stat, content: Digest::default(), listed: tag.is_some(), tracked, shared: false };
            Some((positions.start + before, entry))
        };
        names.iter().map(entry).collect()
    }

    pub(crate) fn with(&self, Changes { began, written, removed, mut added, root, index }: Changes) -> Self {
        let mut old = self.entries.clone();
        for (position, stat) in written {
            old[position].stat = stat;
        }
        // At the border of two folders, the last of the first goes before the first of the second.
        let is_last_of_folder = |position: usize, entry: &TreeEntry| {
            self.entries.get(position).is_none_or(|next| next.path.parent() != entry.path.parent())
        };
        added.sort_by_key(|(position, entry)| (*position, !is_last_of_folder(*position, entry)));
        let mut added = added.into_iter().peekable();
        let mut entries = Vec::new();
        for (position, entry) in old.into_iter().enumerate() {
            while let Some((_, new)) = added.next_if(|(before, _)| *before == position) {
                entries.push(new);
            }
            if !removed.contains(&position) {
                entries.push(entry);
            }
        }
        entries.extend(added.map(|(_, new)| new));
        Self {
            began,
            found: Some(entries.len()),
            entries,
            unreadable: Vec::new(),
            root: root.or(self.root),
            rules: self.rules.clone(),
            index: index.or(self.index.clone()),
        }
    }
}

/// Whether a file is copied, and its being there says nothing about how other paths are treated.
fn is_ordinary(path: &Path, stat: &Stat) -> bool {
    let is_telling = TOOL_MARKS.iter().chain(&[".git", ".gitignore", "package.json"]).any(|name| path.ends_with(name));
    stat.is_file() && stat.size <= LARGE_FILE && !is_telling
}

/// Whether an entry's new metadata leaves the same paths ignored, tracked and shared.
fn is_changed_in_place(entry: &TreeEntry, stat: &Stat) -> bool {
    // What matters in the project's own repository is among the rules, or in the index.
    if entry.path == Path::new(".git") {
        return stat.is_dir() && entry.stat.is_dir();
    }
    let is_same_kind = stat.is_file() && entry.stat.is_file() && entry.shared == (stat.size > LARGE_FILE);
    is_same_kind && !entry.path.ends_with(".gitignore")
}
