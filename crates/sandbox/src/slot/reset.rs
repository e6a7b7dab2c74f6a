//! Makes a slot's copy hold one state, by replacing only the paths that differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io;
use std::ops::Bound;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use switchback_events::{Digest, RepoPath, RepoPathBuf};
use switchback_state::{Base, Stat, State, TreeEntry, remove_tree};

use super::writes::Writes;
use super::{Placed, Slot, look};
use crate::workspace_links::Links;

/// What belongs at each path of a copy.
pub(super) type Contents = BTreeMap<PathBuf, Content>;

#[derive(Clone, PartialEq)]
pub(super) enum Content {
    Folder,
    Link(PathBuf),
    /// The base's own file or link, with its hash.
    Pinned(Digest),
    /// A file of the state, with its mode.
    Edited(std::sync::Arc<[u8]>, u32),
}

impl Content {
    fn digest(&self) -> Digest {
        match self {
            Self::Folder => Digest::of(["folder"]),
            Self::Link(target) => Digest::of([b"link", target.as_os_str().as_encoded_bytes()]),
            Self::Pinned(digest) => *digest,
            Self::Edited(bytes, mode) => Digest::of([&mode.to_le_bytes()[..], bytes]),
        }
    }
}

/// The contents of a copy of `base`, in which `links` stand in for some of the shared folders.
pub(super) fn contents(base: &Base, links: Links) -> Contents {
    let content = |entry: &TreeEntry| match entry {
        TreeEntry { shared: true, .. } => Content::Link(base.project.root.join(&entry.path)),
        _ if entry.stat.is_dir() => Content::Folder,
        _ => Content::Pinned(entry.content),
    };
    let mut contents: Contents = base.entries.iter().map(|entry| (entry.path.clone(), content(entry))).collect();
    contents.extend(links.into_iter().map(|(path, target)| (path, target.map_or(Content::Folder, Content::Link))));
    contents
}

impl Slot {
    /// Makes the copy hold exactly `state`, whatever tests have done to it.
    pub(crate) fn show(&mut self, state: &State) -> io::Result<()> {
        let differing = self.differing(state);
        let earlier = self.differing.replace(differing.clone());
        let mut doubtful = self.touched();
        doubtful.extend(differing.into_iter().chain(earlier.iter().flatten().cloned()));
        let tops = outermost(doubtful);

        let mut wanted: Contents = self.below(&tops).map(|(path, content)| (path.clone(), content.clone())).collect();
        for path in state.changes().iter().map(|edit| edit.path.as_path()) {
            wanted.remove(path.as_std_path());
            if let Some((bytes, mode)) = state.read(path).zip(state.mode(path)) {
                let folders = path.as_std_path().ancestors().skip(1);
                let in_doubt = folders.filter(|folder| *folder != "" && tops.iter().any(|top| folder.starts_with(top)));
                wanted.extend(in_doubt.map(|folder| (folder.to_owned(), Content::Folder)));
                wanted.insert(path.into(), Content::Edited(bytes, mode));
            }
        }
        wanted.retain(|path, _| !state.is_in_absent_folder(path));
        // Setting up the watches pays only if the slot is used again and again.
        if self.writes.is_none() && earlier.is_some() {
            self.writes = Writes::new(wanted.len());
        }
        let mut missing = wanted.clone();
        self.sweep(tops, &mut missing)?;
        for (path, content) in &missing {
            self.place(path, content)?;
        }
        if let Some(writes) = &mut self.writes {
            writes.watch(&self.root, Path::new(""), true);
            for (path, content) in &wanted {
                writes.watch(&self.root, path, *content == Content::Folder);
            }
            writes.forget();
        }
        self.reset_home_and_temp()
    }

    /// The paths of the base that are no longer as they were placed.
    pub(crate) fn written(&mut self) -> Vec<RepoPathBuf> {
        let tops = outermost(self.touched());
        let is_stand_in =
            |path: &Path| self.base.shared.iter().any(|shared| path.starts_with(shared) && path != shared);
        let paths: Vec<_> =
            self.below(&tops).map(|(path, _)| path.as_path()).filter(|path| !is_stand_in(path)).collect();
        let changed = |(path, now): &(&&Path, Option<Stat>)| {
            self.ledger.get(path.as_os_str()).is_some_and(|placed| Some(placed.look) != now.map(look))
        };
        let changed = paths.iter().zip(Stat::each(&self.root, &paths)).filter(changed);
        changed.map(|(path, _)| RepoPathBuf::from_std_lossy(path)).collect()
    }

    /// The paths at or below which something may have been written. The empty path is the root.
    fn touched(&mut self) -> BTreeSet<PathBuf> {
        self.writes.as_mut().map_or([PathBuf::new()].into(), |writes| writes.touched().clone())
    }

    /// The paths at or below which `state` differs from the base. Each is in a folder that both have.
    fn differing(&self, state: &State) -> BTreeSet<PathBuf> {
        let top = |path: &RepoPath| {
            let path = path.as_std_path();
            let is_new = |folder: &&Path| *folder != "" && self.contents.get(*folder) != Some(&Content::Folder);
            path.ancestors().skip(1).filter(is_new).last().unwrap_or(path).to_owned()
        };
        state.changes().iter().map(|edit| edit.path.as_path()).chain(state.absent_folders()).map(top).collect()
    }

    /// The contents of the base at and below `tops`.
    fn below<'a>(&'a self, tops: &'a [PathBuf]) -> impl Iterator<Item = (&'a PathBuf, &'a Content)> {
        tops.iter().flat_map(|top| {
            let from_top = self.contents.range::<Path, _>((Bound::Included(top.as_path()), Bound::Unbounded));
            from_top.take_while(move |(path, _)| path.starts_with(top))
        })
    }

    /// Removes every path at or below `waiting` that does not match `wanted`, and leaves in `wanted` only the paths that
    /// are then missing.
    fn sweep(&mut self, mut waiting: Vec<PathBuf>, wanted: &mut Contents) -> io::Result<()> {
        fs::set_permissions(&self.root, Permissions::from_mode(0o755))?;
        while let Some(path) = waiting.pop() {
            let whole = self.root.join(&path);
            let Ok(metadata) = whole.symlink_metadata() else { continue };
            let is_wanted =
                |placed: &Placed| wanted.get(&path).is_some_and(|content| content.digest() == placed.content);
            if path == Path::new("") || self.is_as_placed(&path, &metadata) && is_wanted(&self.ledger[path.as_os_str()])
            {
                wanted.remove(&path);
                for entry in metadata.is_dir().then(|| fs::read_dir(whole)).transpose()?.into_iter().flatten() {
                    waiting.push(path.join(entry?.file_name()));
                }
                continue;
            }
            // A test may have written this version, and had it compiled.
            if let Some(placed) = self.ledger.get_mut(path.as_os_str()) {
                placed.stamp = placed.stamp.max(metadata.modified().unwrap_or(placed.stamp))
            }
            remove_tree(&whole)?;
        }
        Ok(())
    }

    fn place(&mut self, path: &Path, content: &Content) -> io::Result<()> {
        let source = self.base.tree.join(path);
        let target = self.root.join(path);
        // Each version of a file gets a second of its own; see `cache::view_contents`.
        let now = SystemTime::now();
        let stamp = self.ledger.get(path.as_os_str()).map_or(now, |last| now.max(last.stamp + Duration::from_secs(1)));
        match content {
            Content::Folder => fs::create_dir(&target)?,
            Content::Link(destination) => symlink(destination, &target)?,
            Content::Edited(bytes, mode) => {
                fs::write(&target, bytes)?;
                let file = File::open(&target)?;
                file.set_permissions(Permissions::from_mode(*mode))?;
                file.set_modified(stamp)?;
            }
            Content::Pinned(_) => {
                if let Ok(destination) = fs::read_link(&source) {
                    let inside = self.base.project.relative(&destination);
                    symlink(inside.map_or(destination, |inside| self.root.join(inside)), &target)?;
                } else {
                    reflink_copy::reflink_or_copy(&source, &target)?;
                    let is_source = RepoPath::from_std(path).is_some_and(|path| self.base.mode(path).is_some());
                    File::open(&target)?.set_modified(if is_source {
                        stamp
                    } else {
                        source.metadata()?.modified()?
                    })?;
                }
            }
        }
        let look = look(Stat::from(&target.symlink_metadata()?));
        self.ledger.insert(path.into(), Placed { content: content.digest(), look, stamp });
        Ok(())
    }
}

/// Those of `paths` that are below none of the others.
fn outermost(paths: BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let mut tops = Vec::from_iter(paths);
    tops.dedup_by(|path, top| path.starts_with(top));
    tops
}
