use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_error::{Context, Reason};
use switchback_events::{Digest, RepoPath, RepoPathBuf};
use tempfile::TempDir;

use crate::copy::Manifest;
use crate::error::Result;
use crate::git::Git;
use crate::pins::lease;
use crate::scan::{Scan, TreeEntry};
use crate::{Project, Stat, StateError, remove_tree};

/// The name of the folder for temporary files, inside [`Base::cache_dir`].
const SCRATCH: &str = "conversions";

pub(crate) const IGNORED: &str = "is ignored or not a regular file, so no patch may touch it";
pub(crate) const UNDER_A_FILE: &str = "lies under a file or a symbolic link";

/// A private snapshot of the work tree. The copy is kept between runs and updated incrementally.
pub struct Base {
    pub project: Project,
    /// The folder that holds the copy. Nothing writes to it while this value lives.
    pub tree: PathBuf,
    /// A cache folder beside the copy, which only the owner of this value uses.
    pub cache_dir: PathBuf,
    /// Dependency folders and very large files. They stay in the live tree, and the copy has an empty placeholder.
    pub shared: Vec<PathBuf>,
    /// Every entry of the copy, parents first.
    pub entries: Vec<TreeEntry>,
    /// The paths that could not be read, and so are missing from the copy.
    pub unreadable: Vec<PathBuf>,
    /// A hash of the content.
    pub id: Digest,
    /// The regular files that a patch may change, with their modes.
    files: OnceLock<BTreeMap<RepoPathBuf, u32>>,
    is_sha256: OnceLock<bool>,
    contents: Mutex<HashMap<RepoPathBuf, Arc<[u8]>>>,
    /// The lock that keeps other runs out of the copy. `None` if there is no copy.
    _lease: Option<File>,
}

impl Base {
    /// Pins the project into an unused folder under `pins`, so that concurrent runs never share a copy.
    pub fn pin(project: Project, pins: &Path, cancel: &Cancel) -> Result<Self> {
        let cannot = |cause: io::Error| StateError::CannotCopy { into: pins.into(), source: Reason::new(cause) };
        let (place, lease) = lease(pins).map_err(cannot)?;
        // Remove any temporary folders that a killed process left behind.
        remove_tree(&place.join("workshop").join(SCRATCH)).map_err(cannot)?;
        let old = Manifest::read(&place);
        let recalled = old.as_ref().and_then(|old| old.scan.modified_files(&project.root));
        let manifest = match (old, recalled) {
            (Some(old), Some(changes)) if changes.is_empty() => old,
            (old, changes) => {
                let patched = old.as_ref().zip(changes).map(|(old, changes)| old.scan.with(changes));
                let scan = patched.map_or_else(|| Scan::of(&project, cancel), Ok)?;
                Manifest::update(&project.root, &place, old, scan, cancel).map_err(cannot)?
            }
        };
        let Scan { entries, unreadable, .. } = manifest.scan;
        Ok(Self {
            project,
            tree: place.join("tree"),
            cache_dir: place.join("workshop"),
            shared: entries.iter().filter(|entry| entry.shared).map(|entry| entry.path.clone()).collect(),
            unreadable,
            id: manifest.id,
            entries,
            files: OnceLock::new(),
            is_sha256: OnceLock::new(),
            contents: Mutex::default(),
            _lease: Some(lease),
        })
    }

    /// Returns a base with no files, and no copy on disk.
    pub(crate) fn empty() -> Self {
        let nowhere = PathBuf::from("/nonexistent");
        Self {
            project: Project { root: nowhere.clone(), dir: nowhere.clone(), cwd: nowhere.clone(), git_dir: None },
            tree: nowhere.clone(),
            cache_dir: nowhere,
            shared: Vec::new(),
            entries: Vec::new(),
            unreadable: Vec::new(),
            id: Digest::default(),
            files: OnceLock::new(),
            is_sha256: OnceLock::new(),
            contents: Mutex::default(),
            _lease: None,
        }
    }

    /// The files that a patch may change: regular, not ignored, and named in UTF-8.
    pub fn files(&self) -> impl Iterator<Item = &RepoPath> {
        self.modes().keys().map(RepoPathBuf::as_path)
    }

    /// The permission bits of one of [`Base::files`].
    pub fn mode(&self, path: &RepoPath) -> Option<u32> {
        self.modes().get(path).copied()
    }

    fn modes(&self) -> &BTreeMap<RepoPathBuf, u32> {
        let files = self.entries.iter().filter(|entry| entry.listed && !entry.shared && entry.stat.is_file());
        self.files.get_or_init(|| {
            files.filter_map(|file| Some((file.path.to_str()?.into(), file.stat.mode & 0o777))).collect()
        })
    }

    /// The files that git neither tracks nor ignores.
    pub fn untracked_files(&self) -> impl Iterator<Item = &RepoPath> {
        let untracked = self.entries.iter().filter(|entry| entry.listed && !entry.tracked);
        untracked.filter_map(|entry| RepoPath::from_std(&entry.path)).filter(|path| self.mode(path).is_some())
    }

    /// Treats untracked files as ignored: tests see them, but no worker does, and no patch may touch them.
    pub fn ignore_untracked(&mut self) {
        for entry in &mut self.entries {
            entry.listed = entry.tracked;
        }
        self.files.take();
    }

    /// Whether `path` lies in a submodule or another repository inside the project's.
    pub fn is_in_nested_repository(&self, path: &RepoPath) -> bool {
        path.as_std_path().ancestors().any(|folder| folder != "" && self.tree.join(folder).join(".git").exists())
    }

    /// Whether the copy has a regular file at `path`, ignored or not.
    pub(crate) fn has_copy(&self, path: &RepoPath) -> bool {
        let is_copied = || {
            self.check_place(path).is_ok() && self.tree.join(path).symlink_metadata().is_ok_and(|found| found.is_file())
        };
        self.mode(path).is_some() || is_copied()
    }

    /// Whether a state can create, replace or remove a file at `path`.
    pub(crate) fn can_hold(&self, path: &RepoPath) -> bool {
        self.has_copy(path) || self.check_new(path).is_ok()
    }

    /// Checks that a file can be created at `path`. The error is the reason why not.
    pub(crate) fn check_new(&self, path: &RepoPath) -> Result<(), &'static str> {
        self.check_place(path)?;
        if self.tree.join(path).symlink_metadata().is_ok() { Err(IGNORED) } else { Ok(()) }
    }

    fn check_place(&self, path: &RepoPath) -> Result<(), &'static str> {
        let odd = |part: &str| matches!(part, "" | "." | "..") || part.eq_ignore_ascii_case(".git") || part.len() > 255;
        if path.split('/').any(odd) || path.contains('\0') || path.len() > 1024 {
            return Err("is not a plain path inside the repository");
        }
        let path = path.as_std_path();
        let blocked = |folder: &Path| self.tree.join(folder).symlink_metadata().is_ok_and(|found| !found.is_dir());
        if path.ancestors().skip(1).any(blocked) {
            return Err(UNDER_A_FILE);
        }
        if self.shared.iter().chain(&self.unreadable).any(|missing| path.starts_with(missing)) {
            return Err(IGNORED);
        }
        Ok(())
    }

    /// A temporary folder that is as private as the copy.
    pub(crate) fn scratch(&self) -> Result<TempDir> {
        let folder = self.cache_dir.join(SCRATCH);
        Ok(fs::create_dir_all(&folder)
            .and_then(|()| tempfile::tempdir_in(folder))
            .context("cannot make a temporary folder")?)
    }

    /// The content of one of [`Base::files`].
    pub fn read(&self, path: &RepoPath) -> Option<Arc<[u8]>> {
        self.mode(path)?;
        if let Some(content) = self.contents.lock().get(path) {
            return Some(content.clone());
        }
        let content: Arc<[u8]> = fs::read(self.tree.join(path)).ok()?.into();
        self.contents.lock().insert(path.to_owned(), content.clone());
        Some(content)
    }

    /// Hashes the installed dependencies. The hash changes when a package is added to, replaced in or removed from one
    /// of the shared folders.
    pub fn dependencies(&self) -> Digest {
        let installed = |path: &&PathBuf| !path.ends_with(".git") && !path.ends_with("target");
        let folders = self.shared.iter().filter(installed).flat_map(|path| {
            // Deep enough for `lib/python3.N/site-packages`, and for `node_modules/@scope`.
            let depth = if path.ends_with("node_modules") { 1 } else { 3 };
            ignore::WalkBuilder::new(self.project.root.join(path))
                .standard_filters(false)
                .max_depth(Some(depth))
                .sort_by_file_name(Ord::cmp)
                .build()
        });
        Digest::of(folders.flatten().map(|entry| format!("{:?}", Stat::at(entry.path()))))
    }

    /// Sets the modification time of every source to now, so that it is newer than anything in a shared build folder.
    /// The next build then compiles the pinned sources, and what the user later builds in the live tree is never
    /// mistaken for their output.
    pub fn restamp(&self) -> Result<()> {
        let now = SystemTime::now();
        let stamp = |entry: &TreeEntry| File::open(self.tree.join(&entry.path))?.set_modified(now);
        for entry in self.entries.iter().filter(|entry| entry.listed && entry.stat.is_file()) {
            stamp(entry).context("cannot set the times of the pinned files")?;
        }
        Ok(())
    }
}

impl Base {
    /// Whether git names the project's objects by SHA-256, and not by SHA-1.
    pub(crate) fn is_sha256(&self) -> bool {
        let format = || Git::at(&self.project.root).line(&["rev-parse", "--show-object-format"]);
        *self
            .is_sha256
            .get_or_init(|| self.project.git_dir.is_some() && format().is_ok_and(|format| format == "sha256"))
    }
}
