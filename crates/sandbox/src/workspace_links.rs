//! A `node_modules` folder links to the packages of its workspace, and tools keep their caches in it. In a copy of the
//! tree, those links have to lead to the copy's packages and not to the user's, and the caches have to be writable.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use switchback_state::Base;

/// What to put at each path of the copy: a link to the given target, or a directory for `None`.
pub(crate) type Links = BTreeMap<PathBuf, Option<PathBuf>>;

/// How the names of the caches in `node_modules` start.
const CACHES: &[&str] = &[".cache", ".vite", ".tmp"];

/// Stand-ins for a project's `node_modules` folders. Installed packages stay in the live tree, and each gets a link.
pub(crate) fn for_copy(base: &Base, copy: &Path) -> Links {
    let mut links = Links::new();
    for folder in base.shared.iter().filter(|path| path.ends_with("node_modules")) {
        add_folder(base, copy, folder, &mut links);
    }
    links
}

fn add_folder(base: &Base, copy: &Path, folder: &Path, links: &mut Links) {
    let live = &base.project.root;
    let Ok(entries) = fs::read_dir(live.join(folder)) else { return };
    links.insert(folder.to_owned(), None);
    for entry in entries.flatten() {
        let name = entry.file_name();
        if CACHES.iter().any(|cache| name.as_encoded_bytes().starts_with(cache.as_bytes())) {
            continue;
        }
        let path = folder.join(&name);
        let holds_packages = name == ".bin" || name.as_encoded_bytes().starts_with(b"@");
        if holds_packages && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            add_folder(base, copy, &path, links);
            continue;
        }
        let real = entry.path().canonicalize().unwrap_or(entry.path());
        let target = match real.strip_prefix(live) {
            Ok(inside) if !inside.iter().any(|part| part == "node_modules") => copy.join(inside),
            _ => entry.path(),
        };
        links.insert(path, Some(target));
    }
}
