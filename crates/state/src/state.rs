use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use switchback_events::{Digest, Edit, FileChange, RepoPath, RepoPathBuf, StateId};

use crate::base::{IGNORED, UNDER_A_FILE};
use crate::copy::file_digest;
use crate::scan::would_ignore;
use crate::{Base, TreeEntry};

/// The pinned base plus the files that differ from it. Cloning is a pointer copy.
#[derive(Clone)]
pub struct State(Arc<StateData>);

struct StateData {
    base: Arc<Base>,
    id: StateId,
    /// For each changed file, the single edit that turns the base's version into it, sorted by path. For a given base,
    /// that edit is unique to the content, and it is usually a few bytes long.
    changes: Vec<Edit>,
    /// The modes of the changed files whose mode differs from the base. `None` marks a removed file.
    modes: BTreeMap<RepoPathBuf, Option<u32>>,
    /// The base's folders that hold no file in this state, and that a checkout would not have. Only the outermost are
    /// listed.
    absent_folders: BTreeSet<RepoPathBuf>,
    /// The state that this one was forked from. It is not part of the state's identity.
    parent: Option<State>,
}

/// Contents and modes by path. `None` is a file that is gone.
pub type FileContents = BTreeMap<RepoPathBuf, Option<(Vec<u8>, u32)>>;

/// The reason why a set of edits cannot be applied to a state.
#[derive(Debug, PartialEq, Eq)]
pub struct Unwritable {
    pub path: RepoPathBuf,
    pub reason: &'static str,
}

impl fmt::Display for Unwritable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path, self.reason)
    }
}

impl State {
    /// The state that does not differ from the base.
    pub fn of(base: Arc<Base>) -> Self {
        Self::new(base, Vec::new(), BTreeMap::new(), None)
    }

    /// Builds a state from just these paths and texts, for code that reads states but runs nothing in them.
    pub fn in_memory<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let contents = files.into_iter().map(|(path, text)| (path.into(), Some((text.into(), 0o644))));
        Self::of(Arc::new(Base::empty())).with(contents.collect())
    }

    fn new(
        base: Arc<Base>,
        changes: Vec<Edit>,
        modes: BTreeMap<RepoPathBuf, Option<u32>>,
        parent: Option<Self>,
    ) -> Self {
        let mut absent_folders = parent.as_ref().map(|parent| parent.0.absent_folders.clone()).unwrap_or_default();
        // Include the parent's changes: a file that is restored to the base's version appears only there.
        let touched = changes.iter().chain(parent.iter().flat_map(|parent| parent.changes())).map(|edit| &edit.path);
        for path in touched.filter(|path| modes.get(*path) != Some(&None)) {
            for folder in path.folders() {
                absent_folders.remove(folder);
            }
        }
        Self::named(base, changes, modes, absent_folders, parent)
    }

    fn named(
        base: Arc<Base>,
        changes: Vec<Edit>,
        modes: BTreeMap<RepoPathBuf, Option<u32>>,
        absent_folders: BTreeSet<RepoPathBuf>,
        parent: Option<Self>,
    ) -> Self {
        let parts = changes.iter().flat_map(|edit| {
            [edit.path.as_bytes().to_vec(), format!("{:?}", edit.range).into_bytes(), edit.text.clone()]
        });
        let parts = parts.chain([base.id.bytes().to_vec(), format!("{modes:?}").into_bytes()]);
        let id = StateId(Digest::of(parts.chain(absent_folders.iter().map(|folder| folder.as_bytes().to_vec()))));
        Self(Arc::new(StateData { base, id, changes, modes, absent_folders, parent }))
    }

    pub(crate) fn without_folders(&self, folders: BTreeSet<RepoPathBuf>) -> Self {
        let StateData { base, changes, modes, parent, .. } = &*self.0;
        Self::named(base.clone(), changes.clone(), modes.clone(), folders, parent.clone())
    }

    /// The folders of the base that a view of this state must not have, with all that is in them.
    pub fn absent_folders(&self) -> impl Iterator<Item = &RepoPath> {
        self.0.absent_folders.iter().map(RepoPathBuf::as_path)
    }

    /// Whether `path` is one of the absent folders, or is inside one.
    pub fn is_in_absent_folder(&self, path: &Path) -> bool {
        let folders = &self.0.absent_folders;
        !folders.is_empty() && path.ancestors().filter_map(RepoPath::from_std).any(|above| folders.contains(above))
    }

    pub fn id(&self) -> StateId {
        self.0.id
    }

    pub fn base(&self) -> &Arc<Base> {
        &self.0.base
    }

    /// Hashes all the files of this state. Unlike the id, the hash does not depend on the base.
    pub fn content(&self) -> Digest {
        self.content_of(|_| true)
    }

    /// Like `content`, but leaves out the base's files for which `counts` is false.
    pub fn content_of(&self, counts: impl Fn(&TreeEntry) -> bool) -> Digest {
        let kept = self.base().entries.iter().filter(|entry| !entry.stat.is_dir() && counts(entry));
        let mut files: BTreeMap<_, _> = kept.map(|entry| (entry.path.as_os_str(), entry.content)).collect();
        for path in self.changes().iter().map(|edit| edit.path.as_path()) {
            match self.read(path).zip(self.mode(path)) {
                Some((bytes, mode)) => files.insert(path.as_ref(), file_digest(mode, blake3::hash(&bytes))),
                None => files.remove(std::ffi::OsStr::new(path)),
            };
        }
        files.extend(self.absent_folders().map(|folder| (folder.as_ref(), Digest::of(["absent"]))));
        Digest::of(files.into_iter().map(|(path, content)| [path.as_encoded_bytes(), &content.bytes()].concat()))
    }

    /// This state, the one that it was forked from, and so on.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |state| state.0.parent.as_ref())
    }

    /// How each changed file differs from the base.
    pub fn changes(&self) -> &[Edit] {
        &self.0.changes
    }

    /// The number of bytes that this state's changes remove and add.
    pub fn patch_size(&self) -> usize {
        self.changes().iter().map(|change| change.text.len() + change.range.len()).sum()
    }

    /// The files that a patch may change, the ones created since the base included.
    pub fn files(&self) -> impl Iterator<Item = &RepoPath> {
        let created = self.changes().iter().map(|edit| edit.path.as_path());
        let files = self.base().files().chain(created.filter(|path| self.base().mode(path).is_none()));
        files.filter(|path| self.mode(path).is_some())
    }

    /// Whether this state has a file at `path`, which is from the root of the repository.
    pub fn has_file(&self, path: impl AsRef<Path>) -> bool {
        RepoPath::from_std(path.as_ref()).is_some_and(|path| self.mode(path).is_some())
    }

    /// The permission bits of a file, or `None` if this state has no such file.
    pub fn mode(&self, path: impl AsRef<RepoPath>) -> Option<u32> {
        let path = path.as_ref();
        let unchanged = || self.base().mode(path).or(self.change(path).map(|_| 0o644));
        self.0.modes.get(path).copied().unwrap_or_else(unchanged)
    }

    pub fn read(&self, path: impl AsRef<RepoPath>) -> Option<Arc<[u8]>> {
        let path = path.as_ref();
        self.mode(path)?;
        let original = self.base().read(path);
        match self.change(path) {
            Some(edit) => Edit::apply(original.as_deref().unwrap_or_default(), [edit]).map(Arc::from),
            None => original,
        }
    }

    fn change(&self, path: &RepoPath) -> Option<&Edit> {
        let at = self.changes().binary_search_by(|edit| edit.path.as_path().cmp(path)).ok()?;
        self.changes().get(at)
    }

    /// The paths whose content differs between two states of one base.
    pub fn differences<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a RepoPath> {
        let paths = self.changes().iter().chain(other.changes()).map(|edit| edit.path.as_path());
        paths.filter(|path| self.change(path) != other.change(path) || self.mode(path) != other.mode(path)).collect()
    }

    /// Forks this state with `edits` applied. Fails if any of them cannot be applied.
    pub fn edit(&self, edits: &[Edit]) -> Result<Self, Unwritable> {
        if edits.iter().any(Edit::is_removal) {
            return self.edit_and_remove(edits);
        }
        let mut changes: BTreeMap<_, _> =
            self.changes().iter().map(|edit| (edit.path.as_path(), edit.clone())).collect();
        let mut modes = self.0.modes.clone();
        for path in edits.iter().map(|edit| edit.path.as_path()).collect::<BTreeSet<_>>() {
            let refuse = |reason| Unwritable { path: path.to_owned(), reason };
            let current = self.read(path);
            if current.is_none() && self.base().mode(path).is_some() {
                // An earlier step removed it.
                modes.remove(path);
            } else if current.is_none() {
                self.check_new(path, changes.keys().copied()).map_err(refuse)?;
                if would_ignore(&self.base().project, &self.base().tree, path) {
                    return Err(refuse(IGNORED));
                }
            }
            let own = edits.iter().filter(|edit| edit.path == path);
            let content = Edit::apply(current.as_deref().unwrap_or_default(), own)
                .ok_or_else(|| refuse("has edits that overlap"))?;
            let original = self.base().read(path);
            if original.as_deref() == Some(&content) && !modes.contains_key(path) {
                changes.remove(path);
            } else {
                changes.insert(path, Edit::between(path, original.as_deref().unwrap_or_default(), &content));
            }
        }
        Ok(Self::new(self.base().clone(), changes.into_values().collect(), modes, Some(self.clone())))
    }

    fn edit_and_remove(&self, edits: &[Edit]) -> Result<Self, Unwritable> {
        let (removals, others): (Vec<_>, Vec<_>) = edits.iter().cloned().partition(Edit::is_removal);
        if let Some(missing) = removals.iter().find(|removal| self.mode(&removal.path).is_none()) {
            return Err(Unwritable { path: missing.path.clone(), reason: "is not a file that a patch can remove" });
        }
        let edited = self.edit(&others)?;
        let mut files: FileContents = others.iter().map(|edit| (edit.path.clone(), edited.file(&edit.path))).collect();
        files.extend(removals.into_iter().map(|removal| (removal.path, None)));
        Ok(self.with(files))
    }

    /// Forks this state so that each of `files` has the given content and mode, or is removed if that is `None`. The
    /// paths are not checked, so they must be known to be valid, as those of another state are. An ignored file can be
    /// replaced or removed too.
    pub fn with(&self, mut files: FileContents) -> Self {
        let base = self.base();
        let mut changes = Vec::new();
        let mut modes = BTreeMap::new();
        for edit in self.changes() {
            files.entry(edit.path.clone()).or_insert_with(|| self.file(&edit.path));
        }
        for (path, file) in files.into_iter().filter(|(path, file)| file.is_some() || base.has_copy(path)) {
            let old = base.read(&path);
            let usual = base.mode(&path).unwrap_or(0o644);
            let (content, mode) = file.unzip();
            // A patch knows only whether a file is executable.
            if mode.map(|mode| mode & 0o100) != Some(usual & 0o100) {
                modes.insert(path.clone(), mode);
            }
            if old.as_deref() != content.as_deref() || modes.contains_key(&path) {
                changes.push(Edit::between(&path, &old.unwrap_or_default(), &content.unwrap_or_default()));
            }
        }
        Self::new(base.clone(), changes, modes, Some(self.clone()))
    }

    /// The content and mode of a file.
    pub fn file(&self, path: &RepoPath) -> Option<(Vec<u8>, u32)> {
        self.read(path).map(|content| content.to_vec()).zip(self.mode(path))
    }

    fn check_new<'a>(
        &self,
        path: &RepoPath,
        mut changed: impl Iterator<Item = &'a RepoPath>,
    ) -> Result<(), &'static str> {
        self.base().check_new(path)?;
        if changed.any(|other| path.is_in(other) || other.is_in(path)) {
            return Err(UNDER_A_FILE);
        }
        Ok(())
    }

    /// Returns the full content of each changed file, in the base and in this state.
    pub fn file_changes(&self) -> Vec<FileChange> {
        Self::of(self.base().clone()).changes_to(self)
    }

    /// Returns the full content, before and after, of each file in which `other` differs from this state.
    pub fn changes_to(&self, other: &Self) -> Vec<FileChange> {
        let change = |path: &RepoPath| {
            let [before, after] = [self, other].map(|state| state.read(path).as_deref().unwrap_or_default().to_vec());
            FileChange {
                path: path.to_owned(),
                created: self.mode(path).is_none(),
                removed: other.mode(path).is_none(),
                // Only a binary patch needs this, and only a file that is not UTF-8 gets one. Skip it otherwise, since
                // it runs git.
                is_sha256: [&before, &after].iter().any(|content| str::from_utf8(content).is_err())
                    && self.base().is_sha256(),
                before,
                after,
            }
        };
        self.differences(other).into_iter().map(change).collect()
    }

    /// Forks this state with the changes in `files` applied. Returns `None` unless each file matches its `before`
    /// content.
    pub fn changed(&self, files: &[FileChange]) -> Option<Self> {
        let edit = |change: &FileChange| {
            (self.read(&change.path).as_deref() == (!change.created).then_some(&change.before)).then(|| change.edit())
        };
        self.edit(&files.iter().map(edit).collect::<Option<Vec<_>>>()?).ok()
    }
}
