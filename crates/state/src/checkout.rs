//! Builds the state for one side of a change, as a fresh checkout of that side would look.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use switchback_events::{RepoPath, RepoPathBuf};

use crate::conversion::is_lfs_pointer;
use crate::error::Result;
use crate::repository::Repository;
use crate::scan::LARGE_FILE;
use crate::tree::{self, GitEntry, GitEntryKind, GitTree};
use crate::work_tree::WorkTree;
use crate::{Base, FileContents, State};

pub(crate) const LINK: &str = "is or was a symbolic link";
pub(crate) const LARGE: &str = "is or was too large to copy";
pub(crate) const UNFETCHED: &str =
    "is a submodule whose commit is not here; run `git submodule update --init` on both sides";
pub(crate) const OUT_OF_PLACE: &str = "lies where the work tree has a folder, a link, or what it shares or cannot read";
const STALE: &str = "is a submodule that is not at its recorded commit; run `git submodule update`, or stage it";
const STRAY: &str = "is a repository that no checkout would have; ignore it, or make it a submodule";
const SPARSE: &str = "lies outside the sparse checkout";
const UNFILTERED: &str = "git cannot check out here, since a filter fails or an object is missing";
const POINTER: &str = "is only a pointer here; run `git lfs pull`, and fetch the base's objects too";
const NOT_UTF8: &str = "has a name that is not UTF-8";

/// A path that differs between two sides in a way that no state can hold. Both states have the work tree's version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnrepresentableChange {
    pub path: RepoPathBuf,
    /// The reason, as a clause that follows "PATH, which".
    pub why: &'static str,
}

/// How a checkout would differ from the pinned copy.
#[derive(Default)]
pub(crate) struct Checkout {
    pub(crate) files: FileContents,
    opaque: BTreeMap<RepoPathBuf, &'static str>,
}

/// Whether a tree comes from a commit or from the work tree. This decides whether uncommitted work in its submodules is
/// kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TreeOrigin {
    Commit,
    WorkTree,
}

impl Checkout {
    /// Computes the checkout of `tree`, which must belong to the repository of `work`.
    pub(crate) fn of(work: &WorkTree<'_>, tree: &GitTree, origin: TreeOrigin) -> Result<Self> {
        let mut checkout = Self::default();
        checkout.add(work, tree, origin)?;
        Ok(checkout)
    }

    pub(crate) fn finish(self, base: &Arc<Base>) -> (State, Vec<UnrepresentableChange>) {
        let emptied = self.emptied_folders(base);
        let opaque = self.opaque.into_iter().map(|(path, why)| UnrepresentableChange { path, why }).collect();
        (State::of(base.clone()).with(self.files).without_folders(emptied), opaque)
    }

    /// The outermost folders of the copy that have lost their last file. Git keeps no empty folder.
    fn emptied_folders(&self, base: &Base) -> BTreeSet<RepoPathBuf> {
        let removed: HashSet<&Path> =
            self.files.iter().filter(|(_, file)| file.is_none()).map(|(path, _)| path.as_ref()).collect();
        if removed.is_empty() {
            return BTreeSet::new();
        }
        let pinned = base.entries.iter().filter(|entry| entry.shared || !entry.stat.is_dir()).map(|entry| &*entry.path);
        let kept = pinned.chain(self.files.keys().map(Path::new)).filter(|path| !removed.contains(path));
        // Keep the current directory, since commands start there.
        let cwd = base.project.cwd.strip_prefix(&base.project.root).unwrap_or(Path::new(""));
        let occupied: HashSet<&Path> = kept.chain([cwd]).flat_map(Path::ancestors).collect();
        let outermost = removed
            .iter()
            .filter_map(|path| path.ancestors().skip(1).take_while(|folder| !occupied.contains(folder)).last());
        outermost
            .filter(|folder| base.tree.join(folder).is_dir())
            .filter_map(RepoPath::from_std)
            .map(RepoPath::to_owned)
            .collect()
    }

    pub(crate) fn cannot_hold(&mut self, path: &Path, why: &'static str) {
        self.opaque.entry(RepoPathBuf::from_std_lossy(path)).or_insert(why);
    }

    /// Puts a regular file at `path`, relative to the root of the base, or removes it if `file` is `None`.
    pub(crate) fn put(&mut self, base: &Base, path: &Path, file: Option<(Vec<u8>, u32)>) {
        let Some(name) = RepoPath::from_std(path) else { return self.cannot_hold(path, NOT_UTF8) };
        if base.shared.iter().any(|shared| shared == path) && base.tree.join(path).is_file() {
            self.cannot_hold(path, LARGE);
        } else if !base.can_hold(name) {
            self.cannot_hold(path, OUT_OF_PLACE);
        } else if file.is_some() {
            self.files.insert(name.to_owned(), file);
        } else {
            // Do not override an earlier entry: when a folder becomes a submodule, one repository loses the file that
            // the other gains.
            self.files.entry(name.to_owned()).or_insert(None);
        }
    }

    fn add(&mut self, work: &WorkTree<'_>, tree: &GitTree, origin: TreeOrigin) -> Result<()> {
        let all = tree.keys().chain(work.tree.keys());
        let mut changed: BTreeSet<PathBuf> =
            all.filter(|path| tree.get(*path) != work.tree.get(*path)).cloned().collect();
        if changed.iter().any(|path| tree::is_attributes(path)) {
            let conversions = work.repository.conversions(tree)?;
            let converted = conversions.keys().chain(work.conversions.keys());
            let differing = converted.filter(|path| conversions.get(*path) != work.conversions.get(*path));
            changed.extend(differing.filter(|path| !work.sparse.contains(*path)).cloned());
        }

        let mut wanted: BTreeSet<PathBuf> = work.unconverted.difference(&changed).cloned().collect();
        for path in &changed {
            let whole_path = work.folder.join(path);
            let sides = [tree.get(path), work.tree.get(path)];
            if sides.iter().flatten().any(|item| item.kind == GitEntryKind::Link) {
                self.cannot_hold(&whole_path, LINK);
            } else if work.sparse.contains(path) {
                self.cannot_hold(&whole_path, SPARSE);
            } else if let Some(item) = tree.get(path).filter(|item| item.is_file()) {
                if item.id.is_some() {
                    wanted.insert(path.clone());
                }
            } else if work.tree.get(path).is_some_and(GitEntry::is_file) {
                self.put(work.base, &whole_path, None);
            }
        }
        self.add_files(work, tree, wanted, &changed);
        if origin == TreeOrigin::Commit {
            for stray in &work.strays {
                self.cannot_hold(&work.folder.join(stray), STRAY);
            }
        }
        let submodules = tree.iter().chain(&work.tree).filter(|(_, item)| item.is_submodule());
        for path in submodules.map(|(path, _)| path).collect::<BTreeSet<_>>() {
            if let Err(why) = self.add_submodule(work, tree, path, origin) {
                self.cannot_hold(&work.folder.join(path), why);
            }
        }
        Ok(())
    }

    /// Checks out `paths`. A path that is not in `changed` is the same on both sides, so the pinned copy's file is used
    /// if its checkout fails.
    fn add_files(
        &mut self,
        work: &WorkTree<'_>,
        tree: &GitTree,
        paths: BTreeSet<PathBuf>,
        changed: &BTreeSet<PathBuf>,
    ) {
        // Use one batch per filter, since a filter that fails aborts the rest of its batch.
        let mut batches: BTreeMap<Option<&str>, BTreeSet<PathBuf>> = BTreeMap::new();
        for path in paths {
            let filter = work.conversions.get(&path).and_then(|conversion| conversion.filter.as_deref());
            batches.entry(filter).or_default().insert(path);
        }
        for paths in batches.values() {
            let index = work.repository.check_out(tree, paths);
            for path in paths {
                let whole_path = work.folder.join(path);
                let content = index.as_ref().or(Err(UNFILTERED)).and_then(|index| read(&index.work_tree.join(path)));
                let pinned = RepoPath::from_std(&whole_path).and_then(|name| work.base.read(name));
                let is_pointer =
                    |content: &[u8]| is_lfs_pointer(content) || pinned.as_deref().is_some_and(is_lfs_pointer);
                match (content, tree.get(path)) {
                    (Ok(content), _) if changed.contains(path) && is_pointer(&content) => {
                        self.cannot_hold(&whole_path, POINTER);
                    }
                    (Ok(content), Some(item)) if changed.contains(path) || pinned.is_some() => {
                        self.put(work.base, &whole_path, Some((content, item.kind.permissions())));
                    }
                    (Err(why), _) if changed.contains(path) => self.cannot_hold(&whole_path, why),
                    _ => {}
                }
            }
        }
    }

    fn add_submodule(
        &mut self,
        work: &WorkTree<'_>,
        tree: &GitTree,
        path: &Path,
        origin: TreeOrigin,
    ) -> Result<(), &'static str> {
        let wanted = tree.get(path).filter(|item| item.is_submodule());
        let present = work.tree.get(path).filter(|item| item.is_submodule());
        let recorded = work.recorded.get(path);
        let unpacked;
        let submodule = match work.submodules.get(path) {
            Some(submodule) => submodule,
            None if wanted == present => return Ok(()),
            // The submodule is not checked out, so the work tree's side of the change is missing.
            None if present.is_some() => return Err(UNFETCHED),
            None => {
                let git_dir = work.repository.module(tree, path).ok_or(UNFETCHED)?;
                let repository = Repository::at(work.base, git_dir, &work.repository.live).or(Err(UNFETCHED))?;
                unpacked = WorkTree::empty(work.base, &work.folder.join(path), repository);
                &unpacked
            }
        };
        let added = match wanted {
            _ if origin == TreeOrigin::WorkTree && wanted == present => self.add(submodule, &submodule.tree, origin),
            None => self.add(submodule, &GitTree::new(), TreeOrigin::Commit),
            Some(item) => {
                let commit = item.id.as_deref().ok_or(UNFETCHED)?;
                submodule.repository.tree_of(commit).and_then(|tree| self.add(submodule, &tree, TreeOrigin::Commit))
            }
        };
        added.or(Err(UNFETCHED))?;
        // The user checked out a branch that moves the submodule, but did not update the submodule.
        if origin == TreeOrigin::Commit && recorded.is_some() && recorded != present && recorded != wanted {
            return Err(STALE);
        }
        Ok(())
    }
}

fn read(path: &Path) -> Result<Vec<u8>, &'static str> {
    match path.metadata() {
        Ok(metadata) if metadata.len() > LARGE_FILE => Err(LARGE),
        _ => fs::read(path).or(Err(UNFILTERED)),
    }
}
