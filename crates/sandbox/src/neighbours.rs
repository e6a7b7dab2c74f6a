//! Puts links around a copy of the tree, so that a path such as `../util` leads where it does from the original.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// How many folders above the repository are mirrored.
const LEVELS: usize = 3;
/// A folder with more entries than this is a dump such as `/tmp`, and no project's surroundings.
const MOST_ENTRIES: usize = 1000;

/// Where the copy of `original` goes below `top`: under the same few folders.
pub(crate) fn place_of_copy(top: &Path, original: &Path) -> PathBuf {
    let names: Vec<_> = original.ancestors().filter_map(Path::file_name).take(LEVELS).collect();
    let place: PathBuf = [top.as_os_str()].into_iter().chain(names.into_iter().rev()).collect();
    if place == top { top.join("root") } else { place }
}

/// Makes each folder above `copy`, up to `top`, hold a link to every entry of the same folder above `original`.
pub(crate) fn link(top: &Path, copy: &Path, original: &Path) -> io::Result<()> {
    let levels = copy.ancestors().zip(original.ancestors()).skip(1);
    for (mirror, folder) in levels.take_while(|(mirror, _)| mirror.starts_with(top)) {
        for old in fs::read_dir(mirror)?.flatten().map(|entry| entry.path()) {
            if fs::read_link(&old).is_ok_and(|target| target.symlink_metadata().is_err()) {
                fs::remove_file(old)?;
            }
        }
        let entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().take(MOST_ENTRIES + 1).collect();
        for entry in entries.iter().filter(|_| entries.len() <= MOST_ENTRIES) {
            // This fails for a link that is there already, and for the folder that leads to the copy.
            let _ = symlink(entry.path(), mirror.join(entry.file_name()));
        }
    }
    Ok(())
}
