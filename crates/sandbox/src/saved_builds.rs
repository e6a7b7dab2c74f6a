//! Saves and restores builds on the portable back end. What a state's build left in a slot is copied aside, and copied
//! back for later views of that state. A build may contain the slot's path, so slots do not share builds.

use std::os::unix::fs::symlink;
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
    copy_tree(&slot.root, &partial, Path::new(""), &|path, metadata| !slot.is_as_placed(path, metadata))?;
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
    copy_tree(&place, &slot.root, Path::new(""), &|_, _| true)?;
    Ok(true)
}

fn place(slot: &Slot, store: &Path, state: StateId) -> PathBuf {
    store.join(slot.name()).join(state.0.to_string())
}

/// Copies all folders, and the files and links that are `wanted`. It follows no link on either side.
fn copy_tree(from: &Path, to: &Path, folder: &Path, wanted: &dyn Fn(&Path, &fs::Metadata) -> bool) -> io::Result<()> {
    let destination = to.join(folder);
    if !destination.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        remove_tree(&destination)?;
        fs::create_dir_all(&destination)?;
    }
    for entry in fs::read_dir(from.join(folder))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            copy_tree(from, to, &path, wanted)?;
        } else if wanted(&path, &metadata) {
            remove_tree(&to.join(&path))?;
            if metadata.is_symlink() {
                symlink(fs::read_link(entry.path())?, to.join(&path))?;
            } else if metadata.is_file() {
                reflink_copy::reflink_or_copy(entry.path(), to.join(&path))?;
            }
        }
    }
    Ok(())
}
