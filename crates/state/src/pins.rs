//! The places where copies of work trees are kept between runs.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// What [`evict`] removed.
#[derive(Debug, Default, Clone, Copy)]
pub struct Freed {
    pub copies: usize,
    pub bytes: u64,
}

/// Locks the first numbered folder in `pins` that no other process holds. Returns the folder and its lock.
pub(crate) fn lease(pins: &Path) -> io::Result<(PathBuf, File)> {
    let mut number = 0;
    loop {
        let place = pins.join(number.to_string());
        fs::create_dir_all(&place)?;
        if let Some(lock) = try_lock(&place)? {
            lock.set_modified(SystemTime::now())?;
            return Ok((place, lock));
        }
        number += 1;
    }
}

fn try_lock(place: &Path) -> io::Result<Option<File>> {
    let file = File::options().append(true).create(true).open(place.join("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

/// Removes idle copies of any project in `cache`, keeping the most recently used ones up to a total of `keep` bytes.
pub fn evict(cache: &Path, keep: u64) -> io::Result<Freed> {
    let inside = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let last_used = |place: PathBuf| Some((place.join("lock").metadata().ok()?.modified().ok()?, place));
    let mut places: Vec<_> =
        inside(cache).flat_map(|pins| inside(&pins).collect::<Vec<_>>()).filter_map(last_used).collect();
    places.sort_by(|a, b| b.cmp(a));
    let mut total = 0;
    let mut freed = Freed::default();
    for (_, place) in places.into_iter().filter(|(_, place)| place.join("tree").exists()) {
        let bytes = disk_usage(&place);
        total += bytes;
        // Do not remove the lock file: another process may already have it open.
        if let Some(_lock) = try_lock(&place)?.filter(|_| total > keep) {
            for name in ["manifest", "tree", "workshop"] {
                remove_tree(&place.join(name))?;
            }
            freed = Freed { copies: freed.copies + 1, bytes: freed.bytes + bytes };
        }
    }
    Ok(freed)
}

/// The bytes that a folder takes, with all that is in it.
pub fn disk_usage(folder: &Path) -> u64 {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.blocks() * 512).sum()
}

/// Removes a file or a folder, even if a test or the kernel left parts of it without permissions.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
            for entry in fs::read_dir(path)? {
                remove_tree(&entry?.path())?;
            }
            fs::remove_dir(path)
        }),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
