//! Builds states from patches that other programs wrote.

mod text;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use switchback_error::{Context, Reason, SystemError};
use switchback_events::RepoPath;

use self::text::PatchText;
use crate::checkout::{Checkout, LARGE, LINK, OUT_OF_PLACE, TreeOrigin, UNFETCHED};
use crate::error::Result;
use crate::git::Git;
use crate::tree::{self, GitTree};
use crate::work_tree::WorkTree;
use crate::{Base, State, StateError, UnrepresentableChange};

const IGNORED: &str = "is ignored, so no checkout would have it";

/// The work tree before and after a patch, each as a fresh checkout would look.
pub struct Patched {
    pub before: State,
    pub after: State,
    pub opaque: Vec<UnrepresentableChange>,
}

impl Patched {
    /// Applies `patch`, which may come from `git diff`, `git format-patch` or `diff -u`.
    pub fn read(base: &Arc<Base>, patch: &[u8]) -> Result<Self> {
        let patch = PatchText::read(patch, base)?;
        let scratch = base.scratch()?;
        let folder = scratch.path();
        let no_repository = Git::at(folder).env("GIT_DIR", folder.join(".git")).env("GIT_CONFIG_GLOBAL", "/dev/null");
        let paths = named_paths(&no_repository, &patch).map_err(|error| patch.refusal(error.into_reason()))?;
        let is_kept_link = |above: &Path| base.tree.join(above).is_symlink() && !paths.contains(above);
        if let Some(path) = paths.iter().find(|path| path.ancestors().any(is_kept_link)) {
            return Err(patch.refusal(Reason::new(format!("{} lies under a symbolic link", path.display()))));
        }

        let (before, after) = if base.project.git_dir.is_some() {
            let mut work = WorkTree::read(base, Path::new(""))?;
            work.store(&paths)?;
            let before = Checkout::of(&work, &work.tree, TreeOrigin::WorkTree)?;
            let after = match apply_to_blobs(&work, &patch, &paths) {
                Some(tree) => Checkout::of(&work, &tree, TreeOrigin::WorkTree)?,
                None => apply_to_work_tree(&work, &patch, &paths)?,
            };
            (before, after)
        } else {
            apply_to_copies(base, &no_repository, folder, &patch, &paths)?;
            let mut after = Checkout::default();
            for path in &paths {
                take(&mut after, base, folder, path)?;
            }
            (Checkout::default(), after)
        };
        let (after, opaque) = after.finish(base);
        Ok(Self { before: before.finish(base).0, after, opaque })
    }
}

impl State {
    /// Applies a patch to the base. Fails if the patch changes something that a state cannot hold.
    pub fn patched(base: &Arc<Base>, patch: &[u8]) -> Result<Self> {
        let Patched { after, opaque, .. } = Patched::read(base, patch)?;
        match opaque.first() {
            None => Ok(after),
            Some(UnrepresentableChange { path, why }) => {
                Err(StateError::OpaquePatch(Reason::new(format!("it changes {path}, which {why}"))))
            }
        }
    }
}

fn named_paths(git: &Git, patch: &PatchText) -> Result<BTreeSet<PathBuf>> {
    // A rename lists its new name forwards, and its old name in reverse.
    let listing = [patch.apply(git, &["--numstat", "-z"])?, patch.apply(git, &["--numstat", "-z", "--reverse"])?];
    let rows = listing.iter().flat_map(|rows| rows.split(|byte| *byte == 0));
    let names = rows.filter_map(|row| row.splitn(3, |byte| *byte == b'\t').nth(2));
    let is_odd = |part: &[u8]| matches!(part, b"" | b"." | b"..") || part.eq_ignore_ascii_case(b".git");
    let path = |name: &[u8]| {
        if name.split(|byte| *byte == b'/').any(is_odd) {
            let name = String::from_utf8_lossy(name);
            return Err(SystemError::new(format!("{name} is not a plain path inside the repository")).into());
        }
        Ok(OsStr::from_bytes(name).into())
    };
    names.map(path).collect()
}

/// Applies a patch that git wrote. Such a patch is between blobs, which have no conversion applied, and it can name
/// links and submodules. Returns `None` if the patch does not apply to the blobs.
fn apply_to_blobs(work: &WorkTree<'_>, patch: &PatchText, paths: &BTreeSet<PathBuf>) -> Option<GitTree> {
    let is_elsewhere = |path: &PathBuf| {
        let is_untold = work.tree.get(path).is_none_or(|item| item.id.is_none());
        tree::is_in_submodule(&work.tree, path) || is_untold && work.base.tree.join(path).is_file()
    };
    if paths.iter().any(is_elsewhere) {
        return None;
    }
    let index = work.repository.index(&work.tree, paths).ok()?;
    patch.apply(&index.git, &["--cached"]).ok()?;
    let mut tree = work.tree.clone();
    index.copy_to(&mut tree, paths).ok()?;
    Some(tree)
}

/// Applies a patch to the files as they are on disk, which is how programs other than git write patches.
fn apply_to_work_tree(work: &WorkTree<'_>, patch: &PatchText, paths: &BTreeSet<PathBuf>) -> Result<Checkout> {
    let base = work.base;
    let index = work.repository.index(&work.tree, paths)?;
    let folder = &index.work_tree;
    let attributes = work.tree.keys().filter(|path| tree::is_attributes(path) && !paths.contains(*path));
    copy_from_base(base, folder, attributes)?;
    apply_to_copies(base, &index.git.clone().without_filters(), folder, patch, paths)?;

    let is_own_file = |path: &PathBuf| {
        let was_file = work.tree.get(path).map_or_else(|| !base.tree.join(path).exists(), |item| item.is_file());
        let is_file = found(folder, path).is_none_or(|metadata| metadata.is_file());
        was_file && is_file && !is_behind_link(folder, path) && !tree::is_in_submodule(&work.tree, path)
    };
    let (own, others): (BTreeSet<_>, BTreeSet<_>) = paths.iter().cloned().partition(is_own_file);
    let mut tree = work.tree.clone();
    work.repository.add(&mut tree, folder, &own)?;
    let mut checkout = Checkout::of(work, &tree, TreeOrigin::WorkTree)?;
    for path in &others {
        if work.tree.get(path).is_some_and(|item| item.is_submodule()) {
            checkout.cannot_hold(path, UNFETCHED);
        } else {
            take(&mut checkout, base, folder, path)?;
        }
    }
    Ok(checkout)
}

/// Copies the files that the patch names into `folder`, and runs `git apply` there.
fn apply_to_copies(base: &Base, git: &Git, folder: &Path, patch: &PatchText, paths: &BTreeSet<PathBuf>) -> Result<()> {
    copy_from_base(base, folder, paths.iter())?;
    let applied = patch.apply(git, &[]).or_else(|error| {
        // The CRLF line endings that were stripped from the patch may also be those of the files, so retry without
        // comparing whitespace.
        if patch.had_crlf { patch.apply(git, &["--ignore-whitespace"]).or(Err(error)) } else { Err(error) }
    });
    applied.map(drop).map_err(|error| patch.refusal(error.into_reason()))
}

fn copy_from_base<'a>(base: &Base, folder: &Path, paths: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    let copy = |path: &Path| -> io::Result<()> {
        let is_shared = base.shared.iter().any(|shared| path.starts_with(shared));
        let source = if is_shared { &base.project.root } else { &base.tree };
        let Some(metadata) = found(source, path).filter(|metadata| !metadata.is_dir()) else { return Ok(()) };
        let target = folder.join(path);
        fs::create_dir_all(target.parent().unwrap_or(folder))?;
        if metadata.is_symlink() {
            return symlink(source.join(path).read_link()?, target);
        }
        fs::copy(source.join(path), &target)?;
        fs::set_permissions(target, Permissions::from_mode(metadata.permissions().mode() & 0o777 | 0o600))
    };
    for path in paths {
        copy(path).context("cannot write a temporary file")?;
    }
    Ok(())
}

/// Adds the patched version of `path` in `folder` to `checkout`.
fn take(checkout: &mut Checkout, base: &Base, folder: &Path, path: &Path) -> Result<()> {
    let before = found(&base.tree, path);
    let after = found(folder, path);
    let is_listed = RepoPath::from_std(path).is_some_and(|name| base.mode(name).is_some());
    if before.iter().chain(&after).any(fs::Metadata::is_symlink) {
        checkout.cannot_hold(path, LINK);
    } else if before.iter().chain(&after).any(fs::Metadata::is_dir) {
        checkout.cannot_hold(path, OUT_OF_PLACE);
    } else if before.is_some() && !is_listed {
        checkout.cannot_hold(path, if base.shared.iter().any(|shared| shared == path) { LARGE } else { IGNORED });
    } else if let Some(metadata) = after {
        let content = fs::read(folder.join(path)).context("cannot read a temporary file")?;
        checkout.put(base, path, Some((content, metadata.permissions().mode() & 0o777)));
    } else {
        checkout.put(base, path, None);
    }
    Ok(())
}

/// Returns the metadata of `path` in `folder`, without following any symbolic link on the way.
fn found(folder: &Path, path: &Path) -> Option<fs::Metadata> {
    folder.join(path).symlink_metadata().ok().filter(|_| !is_behind_link(folder, path))
}

fn is_behind_link(folder: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|above| folder.join(above).is_symlink())
}
