//! The project's installed dependencies, and any copy of its own code among them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use switchback_events::{Digest, RepoPath};
use switchback_state::{Base, Stat, State};

use crate::build::javascript::packages;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InstalledCopy {
    /// The package's folder in the source tree; `copy` is its installed copy. Both are relative to the repository root.
    pub source: PathBuf,
    pub copy: PathBuf,
    /// Whether another package in the repository depends on this one by path, so that its tests load the copy.
    pub is_depended_on: bool,
}

/// Returns the installed copy of the package that `path` belongs to, if there is one.
pub fn installed_copy(state: &State, path: &RepoPath) -> Option<InstalledCopy> {
    if path.ends_with(".py") {
        in_site_packages(state, path.as_std_path())
    } else {
        in_node_modules(state, path.as_std_path())
    }
}

/// Hashes the installed packages. The hash changes when a package is installed or removed, but not when a tool writes
/// its cache beside them.
pub(crate) fn fingerprint(base: &Base) -> Digest {
    let record = |path: PathBuf| Stat::at(&path).map(|stat| format!("{path:?} {} {:?}", stat.size, stat.modified));
    Digest::of(descriptions(base).into_iter().filter_map(record))
}

/// Like [`fingerprint`], but the same wherever and whenever the same versions are installed.
pub(crate) fn versions(base: &Base) -> Digest {
    // The link to a package that pnpm has installed leads to a folder with the version in its name.
    let record = |path: PathBuf| format!("{path:?} {:?} {}", path.read_link().ok(), Digest::of(std::fs::read(&path)));
    Digest::of(descriptions(base).into_iter().map(record))
}

/// For each installed package, the folder that has its version in its name, its manifest, or the link to it.
fn descriptions(base: &Base) -> BTreeSet<PathBuf> {
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let python = site_packages(base).flat_map(entries).filter(|path| path.extension() == Some("dist-info".as_ref()));
    let node_modules = base.shared.iter().filter(|dir| dir.ends_with("node_modules"));
    let is_scope = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
    let node = node_modules
        .flat_map(|dir| entries(base.project.root.join(dir)))
        .flat_map(|path| if is_scope(&path) { entries(path).collect() } else { vec![path] })
        // Do not follow a symlink: it leads to the project's own source, which the user may edit.
        .map(|package| if package.is_symlink() { package } else { package.join("package.json") });
    python.chain(node).collect()
}

fn site_packages(base: &Base) -> impl Iterator<Item = PathBuf> {
    let environments = base.shared.iter().filter(|dir| !dir.ends_with("node_modules") && !dir.ends_with(".git"));
    // Deep enough for `.tox/NAME/lib/python3.N/site-packages`.
    let below = |dir: &PathBuf| {
        ignore::WalkBuilder::new(base.project.root.join(dir)).standard_filters(false).max_depth(Some(4)).build()
    };
    let folders = environments.flat_map(below).flatten().map(ignore::DirEntry::into_path);
    folders.filter(|folder| folder.ends_with("site-packages"))
}

fn in_site_packages(state: &State, path: &Path) -> Option<InstalledCopy> {
    let root = &state.base().project.root;
    let is_package = |dir: &&Path| state.has_file(dir.join("__init__.py"));
    let source = path.ancestors().skip(1).take_while(is_package).last().unwrap_or(path);
    let name = source.file_name()?;
    let copy =
        site_packages(state.base()).map(|site| site.join(name)).find(|copy| copy.exists() && !copy.is_symlink())?;
    Some(InstalledCopy { source: source.into(), copy: copy.strip_prefix(root).ok()?.into(), is_depended_on: false })
}

fn in_node_modules(state: &State, path: &Path) -> Option<InstalledCopy> {
    let root = &state.base().project.root;
    let packages = packages(state);
    let owner = packages.iter().filter(|package| path.starts_with(&package.dir)).max_by_key(|package| &package.dir)?;
    let users = packages.iter().filter(|package| package.depends_by_path_on(owner.name()));
    let installed = |dir: &Path| {
        dir.ancestors().map(|dir| dir.join("node_modules").join(owner.name())).find(|copy| root.join(copy).exists())
    };
    let is_link_to_source =
        |copy: &PathBuf| root.join(copy).canonicalize().is_ok_and(|real| real == root.join(&owner.dir));
    let copy = users.filter_map(|user| installed(&user.dir)).find(|copy| !is_link_to_source(copy))?;
    Some(InstalledCopy { source: owner.dir.clone(), copy, is_depended_on: true })
}
