//! Converts between a repository's objects and checked-out files, by running git in throw-away folders. The user's
//! index and work tree are never written, and objects are added only when a branch is being made.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use switchback_error::{Context, SystemError};
use tempfile::TempDir;

use crate::Base;
use crate::conversion::{Conversion, GitConfig};
use crate::error::Result;
use crate::git::Git;
use crate::tree::{self, GitTree};

/// The top repository of a project, or a submodule.
pub(crate) struct Repository {
    pub(crate) git_dir: PathBuf,
    /// The user's own work tree, in which filters run.
    pub(crate) live: PathBuf,
    git: Git,
    settings: GitConfig,
    scratch: TempDir,
}

/// A throw-away index, with an empty folder as its work tree.
pub(crate) struct ScratchIndex {
    pub(crate) git: Git,
    pub(crate) work_tree: PathBuf,
    _folder: TempDir,
}

impl Repository {
    /// Opens the repository whose work tree is rooted at `live`. New objects go to a folder that is removed when this
    /// value is dropped.
    pub(crate) fn open(base: &Base, live: &Path) -> Result<Self> {
        let git = Git::at(live);
        if !git.line(&["rev-parse", "--show-prefix"])?.is_empty() {
            return Err(SystemError::new(format!("{} is not the top of a repository", live.display())).into());
        }
        Self::at(base, git.line(&["rev-parse", "--absolute-git-dir"])?.into(), live)
    }

    /// Like `open`, but for a known git folder, such as that of a submodule which is not checked out.
    pub(crate) fn at(base: &Base, git_dir: PathBuf, live: &Path) -> Result<Self> {
        let scratch = base.scratch()?;
        let git = Git::at(live).env("GIT_DIR", &git_dir).env("GIT_WORK_TREE", live).env("GIT_NO_REPLACE_OBJECTS", "1");
        let settings = GitConfig::read(&git);
        let real_objects = live.join(git.line(&["rev-parse", "--git-path", "objects"])?);
        let objects = scratch.path().join("objects");
        fs::create_dir_all(objects.join("info"))
            .and_then(|()| fs::write(objects.join("info/alternates"), real_objects.as_os_str().as_bytes()))
            .context("cannot make a temporary folder")?;
        let git = settings
            .filtering_in(live, git)
            .env("GIT_OBJECT_DIRECTORY", objects)
            .env("GIT_TERMINAL_PROMPT", "0")
            .set("core.sparseCheckout=false")
            .set("core.ignoreStat=false")
            .set("core.safecrlf=false");
        Ok(Self { git_dir, live: live.to_owned(), git, settings, scratch })
    }

    /// Prepares the repository for making commits: new objects are kept, and a filter that fails is an error instead of
    /// leaving the file unfiltered.
    pub(crate) fn for_commits(self) -> Self {
        let git = self.settings.requiring_filters(self.git.without_env("GIT_OBJECT_DIRECTORY"));
        Self { git, ..self }
    }

    pub(crate) fn git(&self) -> &Git {
        &self.git
    }

    pub(crate) fn tree_of(&self, commit: &str) -> Result<GitTree> {
        Ok(tree::from_ls_tree(&self.git.run(["ls-tree", "-r", "-z", "--full-tree", commit])?))
    }

    /// Creates an index that holds the entries of `tree` at `paths`, and its `.gitattributes` files.
    pub(crate) fn index(&self, tree: &GitTree, paths: &BTreeSet<PathBuf>) -> Result<ScratchIndex> {
        let folder = tempfile::tempdir_in(self.scratch.path()).context("cannot make a temporary folder")?;
        let work_tree = folder.path().join("tree");
        fs::create_dir(&work_tree).context("cannot make a temporary folder")?;
        let git = self.git.clone().env("GIT_INDEX_FILE", folder.path().join("index")).working_in(&work_tree);
        let rows = tree::index_info(tree.iter().filter(|(path, _)| tree::is_attributes(path) || paths.contains(*path)));
        if !rows.is_empty() {
            git.feed(["update-index", "-z", "--index-info"], &rows)?;
        }
        Ok(ScratchIndex { git, work_tree, _folder: folder })
    }

    /// Updates `tree` with the files at `paths` under `folder`, as `git add` would store them.
    pub(crate) fn add(&self, tree: &mut GitTree, folder: &Path, paths: &BTreeSet<PathBuf>) -> Result<()> {
        self.update(tree, folder, paths, &[])
    }

    /// Like `add`, but only computes the files' ids. No object is written.
    pub(crate) fn identify(&self, tree: &mut GitTree, folder: &Path, paths: &BTreeSet<PathBuf>) -> Result<()> {
        self.update(tree, folder, paths, &["--info-only"])
    }

    fn update(&self, tree: &mut GitTree, folder: &Path, paths: &BTreeSet<PathBuf>, options: &[&str]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let index = self.index(tree, paths)?;
        let args = [&["update-index", "--add", "--remove", "--replace"], options, &["-z", "--stdin"]].concat();
        index.git.clone().working_in(folder).feed(args, &zero_ended(paths))?;
        index.copy_to(tree, paths)
    }

    /// How a checkout of `tree` would convert each of its files. Those that it would leave alone are not listed.
    pub(crate) fn conversions(&self, tree: &GitTree) -> Result<HashMap<PathBuf, Conversion>> {
        let files = || tree.iter().filter(|(_, item)| item.is_file()).map(|(path, _)| path);
        let index = self.index(tree, &BTreeSet::new())?;
        let listing = index.git.feed(["check-attr", "--cached", "--all", "-z", "--stdin"], &zero_ended(files()))?;
        let fields: Vec<_> = listing.split(|byte| *byte == 0).collect();
        let mut attributes: HashMap<&OsStr, BTreeMap<String, String>> = HashMap::new();
        for [path, name, value] in fields.as_chunks().0 {
            let of_path = attributes.entry(OsStr::from_bytes(path)).or_default();
            of_path.insert(String::from_utf8_lossy(name).into(), String::from_utf8_lossy(value).into());
        }
        let conversion = |path: &PathBuf| {
            let of_path = attributes.remove(path.as_os_str()).unwrap_or_default();
            Some((path.clone(), self.settings.conversion(&of_path)?))
        };
        Ok(files().filter_map(conversion).collect())
    }

    /// Checks out the files of `tree` at `paths`, into the work tree of a new index.
    pub(crate) fn check_out(&self, tree: &GitTree, paths: &BTreeSet<PathBuf>) -> Result<ScratchIndex> {
        let index = self.index(tree, paths)?;
        index.git.feed(["checkout-index", "--force", "-z", "--stdin"], &zero_ended(paths))?;
        Ok(index)
    }

    /// The git folder that is kept for the submodule which `tree` has at `path`, if it was ever fetched.
    pub(crate) fn module(&self, tree: &GitTree, path: &Path) -> Option<PathBuf> {
        let blob = tree.get(Path::new(".gitmodules"))?.id.as_deref()?;
        let paths = self.git.config(&["--blob", blob], r"^submodule\..*\.path$");
        let (key, _) = paths.iter().find(|(_, value)| Path::new(value) == path)?;
        let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
        let is_plain = name.split('/').all(|part| !matches!(part, "" | ".."));
        Some(self.git_dir.join("modules").join(name)).filter(|folder| is_plain && folder.is_dir())
    }
}

impl ScratchIndex {
    /// Updates the entries of `tree` at `paths` to match this index.
    pub(crate) fn copy_to(&self, tree: &mut GitTree, paths: &BTreeSet<PathBuf>) -> Result<()> {
        let listing = self.git.run(["ls-files", "-z", "--stage", "-v"])?;
        tree.retain(|path, _| !paths.contains(path));
        let rows = tree::from_ls_files(&listing).filter(|row| paths.contains(&row.path));
        tree.extend(rows.map(|row| (row.path, row.item)));
        Ok(())
    }
}

fn zero_ended<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"]).collect::<Vec<_>>().concat()
}
