//! Saves and restores builds on the portable back end. What a state's build left in a slot is copied aside, and copied
//! back for later views of that state. A build may contain the slot's path, so slots do not share builds.

use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use switchback_events::StateId;
use switchback_state::remove_tree;

use crate::slot::Slot;

/// The most builds that are saved for each slot.
const MOST_BUILDS: usize = 6;

/// Saves what has been written in `slot` as the build of `state`. `store` is the directory for the builds of all slots.
pub(crate) fn save(slot: &Slot, store: &Path, state: StateId) -> io::Result<()> {
    let place = place(slot, store, state);
    let partial = place.with_extension("partial");
    remove_tree(&partial)?;
    copy_tree(&slot.root, &partial, &|path, metadata| !slot.is_as_placed(path, metadata))?;
    remove_tree(&place)?;
    fs::rename(partial, &place)?;

    let mut saved = Vec::new();
    for entry in fs::read_dir(place.with_file_name(""))? {
        let entry = entry?;
        saved.push((entry.metadata()?.modified()?, entry.path()));
    }
    saved.sort();
    for (_, old) in saved.iter().rev().skip(MOST_BUILDS) {
        remove_tree(old)?;
    }
    Ok(())
}

/// Copies the saved build of `state` back into `slot`. Returns whether there was one.
pub(crate) fn restore(slot: &Slot, store: &Path, state: StateId) -> io::Result<bool> {
    // Python would take the bytecode of one build's module for that of another, if both were written in one second.
    slot.forget_bytecode()?;
    let place = place(slot, store, state);
    if !place.exists() {
        return Ok(false);
    }
    copy_tree(&place, &slot.root, &|_, _| true)?;
    Ok(true)
}

fn place(slot: &Slot, store: &Path, state: StateId) -> PathBuf {
    store.join(slot.name()).join(state.0.to_string())
}

/// Copies all folders, and the files and links that are `wanted`. It follows no link on either side. What it makes has the
/// mode and the owner of its source, which a database checks.
pub(crate) fn copy_tree(from: &Path, to: &Path, wanted: &dyn Fn(&Path, &fs::Metadata) -> bool) -> io::Result<()> {
    fs::create_dir_all(to)?;
    let user = rustix::process::geteuid().as_raw();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(from.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            let copy = to.join(&path);
            let metadata = entry.metadata()?;
            if metadata.is_dir() {
                folders.push(path);
                if copy.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                    continue;
                }
                remove_tree(&copy)?;
                fs::create_dir(&copy)?;
                fs::set_permissions(&copy, fs::Permissions::from_mode(metadata.mode() | 0o700))?;
            } else if metadata.is_symlink() && wanted(&path, &metadata) {
                remove_tree(&copy)?;
                symlink(fs::read_link(entry.path())?, &copy)?;
            } else if metadata.is_file() && wanted(&path, &metadata) {
                remove_tree(&copy)?;
                reflink_copy::reflink_or_copy(entry.path(), &copy)?;
            } else {
                continue;
            }
            if metadata.uid() != user {
                lchown(&copy, Some(metadata.uid()), Some(metadata.gid()))?;
            }
        }
    }
    Ok(())
}
