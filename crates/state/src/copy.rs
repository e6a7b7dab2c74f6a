//! Keeps a copy of the work tree up to date, by copying only what has changed.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_events::Digest;

use crate::remove_tree;
use crate::scan::{Scan, TreeEntry};

/// The manifest file's header. Change it whenever the file's format changes.
const LAYOUT: &[u8] = b"switchback manifest 5\n";

/// A record of what the copy holds. The file is removed while the copy is being changed, so the copy is made from
/// scratch after an interrupted update.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) scan: Scan,
    /// A hash of all the copy's paths and contents.
    pub(crate) id: Digest,
}

impl Manifest {
    pub(crate) fn read(place: &Path) -> Option<Self> {
        let bytes = fs::read(place.join("manifest")).ok().filter(|_| place.join("tree").is_dir())?;
        postcard::from_bytes(bytes.strip_prefix(LAYOUT)?).ok()
    }

    /// Updates the copy in `place`, which `old` describes, to match `scan`.
    pub(crate) fn update(
        root: &Path,
        place: &Path,
        old: Option<Self>,
        mut scan: Scan,
        cancel: &Cancel,
    ) -> io::Result<Self> {
        let tree = place.join("tree");
        remove_tree(&place.join("manifest"))?;
        if old.is_none() {
            remove_tree(&tree)?;
            fs::create_dir(&tree)?;
        }
        let seen = old.as_ref().map_or(scan.began, |old| old.scan.began);
        let mut held: HashMap<_, _> =
            old.iter().flat_map(|old| &old.scan.entries).map(|entry| (entry.path.as_os_str(), entry)).collect();
        let same = |old: &TreeEntry, new: &TreeEntry| {
            if new.stat.is_dir() { old.stat.is_dir() } else { old.stat == new.stat && old.stat.is_reliable_after(seen) }
        };
        let known =
            |new: &TreeEntry| held.remove(new.path.as_os_str()).filter(|old| same(old, new)).map(|old| old.content);
        let contents: Vec<_> = scan.entries.iter().map(known).collect();
        for path in held.keys() {
            remove_tree(&tree.join(path))?;
        }
        let make = |entry: &TreeEntry, known: Option<Digest>| match known {
            _ if cancel.is_cancelled() => Err(io::ErrorKind::Interrupted.into()),
            Some(content) => Ok(content),
            None => copy(&root.join(&entry.path), &tree.join(&entry.path), entry),
        };
        let made = |entry: &TreeEntry, known| entry.stat.is_dir().then(|| make(entry, known));
        let folders: Vec<_> = scan.entries.iter().zip(&contents).map(|(entry, known)| made(entry, *known)).collect();
        let all = scan.entries.par_iter().zip(contents).zip(folders);
        let contents: Vec<_> =
            all.map(|((entry, known), folder)| folder.unwrap_or_else(|| make(entry, known))).collect();
        for (entry, content) in std::mem::take(&mut scan.entries).into_iter().zip(contents) {
            match content {
                Ok(content) => scan.entries.push(TreeEntry { content, ..entry }),
                Err(error) if matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound) => {
                    scan.unreadable.push(entry.path);
                }
                Err(error) => return Err(error),
            }
        }
        let parts = scan
            .entries
            .iter()
            .map(|entry| [entry.path.as_os_str().as_encoded_bytes(), &entry.content.bytes()].concat());
        let manifest = Self { id: Digest::of([parts.collect::<Vec<_>>().join(&0)]), scan };
        let bytes = postcard::to_extend(&manifest, LAYOUT.to_vec()).map_err(io::Error::other)?;
        fs::write(place.join("manifest.new"), bytes)?;
        fs::rename(place.join("manifest.new"), place.join("manifest")).map(|()| manifest)
    }
}

/// Hashes a regular file's content together with whether it is executable.
pub(crate) fn file_digest(mode: u32, content: blake3::Hash) -> Digest {
    Digest::of([&(mode & 0o100).to_le_bytes()[..], content.as_bytes()])
}

/// Copies one entry and hashes the copy, which, unlike the original, cannot change meanwhile.
fn copy(source: &Path, target: &Path, entry: &TreeEntry) -> io::Result<Digest> {
    remove_tree(target)?;
    if entry.stat.is_dir() {
        fs::create_dir(target)?;
        return Ok(Digest::of(["folder"]));
    }
    if entry.stat.is_symlink() {
        let link = fs::read_link(source)?;
        std::os::unix::fs::symlink(&link, target)?;
        return Ok(Digest::of([b"link", link.as_os_str().as_encoded_bytes()]));
    }
    if entry.shared {
        File::create(target)?;
        return Ok(Digest::of([entry.stat.size.to_le_bytes(), entry.stat.modified.0.to_le_bytes()]));
    }
    reflink_copy::reflink_or_copy(source, target)?;
    fs::set_permissions(target, Permissions::from_mode(entry.stat.mode & 0o777 | 0o400))?;
    let file = File::open(target)?;
    // A source must not look older than any build of it, and an ignored file may be such a build.
    file.set_modified(if entry.listed { SystemTime::now() } else { fs::metadata(source)?.modified()? })?;
    Ok(file_digest(entry.stat.mode, blake3::Hasher::new().update_reader(file)?.finalize()))
}
