//! The pinned work tree as git would commit it, with its submodules.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::conversion::{Conversion, LineEnds};
use crate::error::Result;
use crate::git::Git;
use crate::repository::Repository;
use crate::tree::{self, GitEntry, GitEntryKind, GitTree};
use crate::{Base, Stat, TreeEntry};

/// One repository of a base: the top one or a submodule. Its paths are relative to its own root.
pub(crate) struct WorkTree<'a> {
    pub(crate) base: &'a Base,
    /// The repository's folder, relative to the root of the base.
    pub(crate) folder: PathBuf,
    pub(crate) repository: Repository,
    /// What `git add --all` would stage.
    pub(crate) tree: GitTree,
    pub(crate) conversions: HashMap<PathBuf, Conversion>,
    /// Files that may not be on disk as a checkout would write them, such as one saved with the other line ends.
    pub(crate) unconverted: BTreeSet<PathBuf>,
    /// Files of `tree` that a sparse checkout leaves out.
    pub(crate) sparse: BTreeSet<PathBuf>,
    /// The submodules that are checked out.
    pub(crate) submodules: BTreeMap<PathBuf, WorkTree<'a>>,
    /// The commit that the index has for each submodule. `tree` has the one that is checked out.
    pub(crate) recorded: GitTree,
    /// Repositories inside this one that it neither tracks nor ignores.
    pub(crate) strays: Vec<PathBuf>,
}

type Pinned<'a> = HashMap<&'a Path, &'a TreeEntry>;

impl<'a> WorkTree<'a> {
    pub(crate) fn read(base: &'a Base, folder: &Path) -> Result<Self> {
        let repository = Repository::open(base, &base.project.root.join(folder))?;
        let mut work = Self::empty(base, folder, repository);
        let inside = |entry: &'a TreeEntry| Some((entry.path.strip_prefix(folder).ok()?, entry));
        let pinned: Pinned<'a> = base.entries.iter().filter_map(inside).collect();

        let mut dirty = work.read_index(&pinned)?;
        let untracked = work.untracked(&pinned);
        // Always hash `.gitattributes` files, since they decide how all the others are stored.
        dirty.extend(untracked.keys().filter(|path| tree::is_attributes(path)).cloned());
        let staged: GitTree =
            dirty.iter().filter_map(|path| Some((path.clone(), work.tree.get(path)?.clone()))).collect();
        work.tree.extend(untracked);
        work.add(dirty, &pinned)?;
        work.conversions = work.repository.conversions(&work.tree)?;
        work.add(work.filtered_since_index(&pinned), &pinned)?;
        work.keep_untouched(staged)?;
        work.find_unconverted(&pinned)?;
        work.read_submodules();
        Ok(work)
    }

    /// A repository with nothing checked out.
    pub(crate) fn empty(base: &'a Base, folder: &Path, repository: Repository) -> Self {
        Self {
            base,
            folder: folder.to_owned(),
            repository,
            tree: GitTree::new(),
            conversions: HashMap::new(),
            unconverted: BTreeSet::new(),
            sparse: BTreeSet::new(),
            submodules: BTreeMap::new(),
            recorded: GitTree::new(),
            strays: Vec::new(),
        }
    }

    /// Where the pinned copy has this repository.
    pub(crate) fn copy(&self) -> PathBuf {
        self.base.tree.join(&self.folder)
    }

    /// Fills `tree` from the user's index, without the deleted files. Returns the paths that may differ from the index.
    fn read_index(&mut self, pinned: &Pinned<'_>) -> Result<BTreeSet<PathBuf>> {
        let git = Git::at(&self.repository.live).without_filters();
        let listing = git.run(["ls-files", "-z", "--stage", "-v"])?;
        let mut dirty = BTreeSet::from_iter(git.paths(&["diff-files", "-z", "--name-only", "--ignore-submodules"])?);
        // Git has looked at the live tree, which the user may have edited since it was pinned.
        let files: Vec<_> = pinned.iter().filter(|(_, entry)| entry.tracked && !entry.stat.is_dir()).collect();
        let now = Stat::each(&self.repository.live, &files.iter().map(|(path, _)| **path).collect::<Vec<_>>());
        let edited = files.iter().zip(now).filter(|((_, entry), now)| Some(entry.stat) != *now);
        dirty.extend(edited.map(|((path, _), _)| path.to_path_buf()));

        for staged in tree::from_ls_files(&listing) {
            let entry = pinned.get(&*staged.path);
            if staged.item.is_submodule() && entry.is_some_and(|entry| entry.stat.is_dir()) {
                self.recorded.insert(staged.path.clone(), staged.item.clone());
            } else if entry.is_some_and(|entry| !entry.stat.is_dir()) || self.is_out_of_reach(&staged.path) {
                if staged.is_unwatched || staged.item.is_submodule() {
                    dirty.insert(staged.path.clone());
                }
            } else if staged.is_skipped {
                self.sparse.insert(staged.path.clone());
            } else {
                continue;
            }
            self.tree.insert(staged.path, staged.item);
        }
        dirty.retain(|path| {
            self.tree.contains_key(path) && !self.recorded.contains_key(path) && !self.sparse.contains(path)
        });
        Ok(dirty)
    }

    /// Returns the filtered files that were modified in the same second as the index, or later. Git checks such files
    /// by their content, and it was run without its filters, so its answer for them is unreliable.
    fn filtered_since_index(&self, pinned: &Pinned<'_>) -> BTreeSet<PathBuf> {
        let indexed = Stat::at(&self.repository.git_dir.join("index")).map_or(0, |stat| stat.modified.0);
        let is_recent =
            |path: &&PathBuf| pinned.get(path.as_path()).is_some_and(|entry| entry.stat.modified.0 >= indexed);
        let filtered =
            self.conversions.iter().filter(|(_, conversion)| conversion.filter.is_some() && !conversion.is_lfs());
        filtered.map(|(path, _)| path).filter(is_recent).cloned().collect()
    }

    /// Whether the pinned copy lacks the content at `path`, although the live tree may have it.
    fn is_out_of_reach(&self, path: &Path) -> bool {
        let path = self.folder.join(path);
        self.base.shared.iter().chain(&self.base.unreadable).any(|missing| path.starts_with(missing))
    }

    /// The files that are neither tracked nor ignored. Notes the repositories among them in `strays`.
    fn untracked(&mut self, pinned: &Pinned<'_>) -> GitTree {
        let has_tracked = |folder: &Path| {
            self.tree.range(folder.to_owned()..).next().is_some_and(|(path, _)| path.starts_with(folder))
        };
        let repositories = pinned.keys().filter(|path| path.ends_with(".git")).filter_map(|path| path.parent());
        let mut foreign: HashSet<&Path> = repositories.filter(|folder| *folder != "" && !has_tracked(folder)).collect();
        foreign.extend(self.recorded.keys().map(PathBuf::as_path));
        let is_foreign = |path: &Path| path.ancestors().skip(1).any(|folder| foreign.contains(folder));

        let mut untracked = GitTree::new();
        for (path, entry) in pinned {
            if !entry.listed || self.tree.contains_key(*path) || is_foreign(path) {
                continue;
            }
            if !entry.stat.is_dir() {
                let kind =
                    if entry.stat.is_symlink() { GitEntryKind::Link } else { GitEntryKind::of_file(entry.stat.mode) };
                untracked.insert(path.to_path_buf(), GitEntry { kind, id: None });
            } else if foreign.contains(path) && !self.is_linked_work_tree(path) {
                self.strays.push(path.to_path_buf());
            }
        }
        untracked
    }

    /// Whether `git worktree add` made this folder, which is then other work on the same project.
    fn is_linked_work_tree(&self, folder: &Path) -> bool {
        let live = self.repository.live.join(folder);
        let common = Git::at(&live).line(&["rev-parse", "--git-common-dir"]);
        common.is_ok_and(|common| live.join(common).canonicalize().ok() == self.base.project.git_dir)
    }

    /// Brings `tree` up to date at `paths`.
    fn add(&mut self, paths: BTreeSet<PathBuf>, pinned: &Pinned<'_>) -> Result<()> {
        let (copied, shared): (BTreeSet<_>, BTreeSet<_>) =
            paths.into_iter().partition(|path| pinned.get(&**path).is_some_and(|entry| !entry.shared));
        let copy = self.copy();
        self.repository.add(&mut self.tree, &copy, &copied)?;
        if self.repository.identify(&mut self.tree, &self.repository.live, &shared).is_err() {
            // A file that cannot be read may have changed, so forget its id.
            for path in shared {
                self.tree.entry(path).and_modify(|item| item.id = None);
            }
        }
        Ok(())
    }

    /// Keeps the `staged` blob of each file that still has exactly its bytes. A file that was committed before its
    /// attributes were set would be stored differently today, so git reports it as modified as soon as it is touched.
    fn keep_untouched(&mut self, mut staged: GitTree) -> Result<()> {
        staged.retain(|path, old| {
            let is_restored = self.tree.get(path).is_some_and(|new| new.kind == old.kind && new.id != old.id);
            // A filter stores a different text, which an edited file could match by coincidence.
            let is_same_text = |conversion: &Conversion| conversion.filter.is_none() || conversion.is_lfs();
            is_restored && self.conversions.get(path).is_some_and(is_same_text)
        });
        let ids: Vec<_> = staged.values().filter_map(|item| item.id.as_deref()).collect();
        let blobs = self.repository.git().blobs(&ids)?;
        for ((path, item), blob) in staged.into_iter().zip(blobs) {
            if !self.is_out_of_reach(&path) && fs::read(self.copy().join(&path)).is_ok_and(|content| content == blob) {
                self.tree.insert(path, item);
            }
        }
        Ok(())
    }

    fn find_unconverted(&mut self, pinned: &Pinned<'_>) -> Result<()> {
        let copy = self.copy();
        let holds = |path: &Path, is_wanted: fn(&[u8]) -> bool| {
            fs::read(copy.join(path)).is_ok_and(|content| is_wanted(&content))
        };
        let mut by_size = Vec::new();
        for (path, conversion) in &self.conversions {
            let Some(entry) = pinned.get(&**path).filter(|entry| !entry.shared) else { continue };
            let is_unconverted = match (conversion.line_ends, self.tree.get(path).and_then(|item| item.id.as_deref())) {
                // LFS gives back the bytes that it was given.
                _ if conversion.is_lfs() => false,
                _ if conversion.rewrites() => true,
                (Some(LineEnds::Crlf), _) => holds(path, has_bare_line_feed),
                (_, None) => holds(path, |content| content.contains(&b'\r')),
                // With `* text=auto` this is every file, so compare sizes instead of reading them.
                (_, Some(id)) => {
                    by_size.push((path, id, entry.stat.size));
                    false
                }
            };
            if is_unconverted {
                self.unconverted.insert(path.clone());
            }
        }
        let sizes = self.repository.git().sizes(&by_size.iter().map(|(_, id, _)| *id).collect::<Vec<_>>())?;
        let resized = by_size.iter().zip(sizes).filter(|((.., on_disk), stored)| Some(*on_disk) != *stored);
        self.unconverted.extend(resized.map(|((path, ..), _)| path.to_path_buf()));
        self.store(&self.unconverted.clone())
    }

    /// Gives an id to each untracked file among `paths`, so that git can check it out or patch it.
    pub(crate) fn store(&mut self, paths: &BTreeSet<PathBuf>) -> Result<()> {
        let is_unseen = |path: &&PathBuf| self.tree.get(*path).is_some_and(|item| item.id.is_none());
        let unseen = paths.iter().filter(is_unseen).filter(|path| !self.is_out_of_reach(path)).cloned().collect();
        let copy = self.copy();
        self.repository.add(&mut self.tree, &copy, &unseen)
    }

    fn read_submodules(&mut self) {
        for path in self.recorded.keys().filter(|path| self.repository.live.join(path).join(".git").exists()) {
            let submodule = Self::read(self.base, &self.folder.join(path)).ok();
            let head = submodule.as_ref().and_then(|work| work.repository.git().head());
            self.tree.insert(path.clone(), GitEntry { kind: GitEntryKind::Submodule, id: head });
            self.submodules.extend(submodule.map(|work| (path.clone(), work)));
        }
    }
}

fn has_bare_line_feed(content: &[u8]) -> bool {
    content.split_inclusive(|byte| *byte == b'\n').any(|line| line.ends_with(b"\n") && !line.ends_with(b"\r\n"))
}
