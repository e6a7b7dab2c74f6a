use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use switchback_events::{Context, Error, FileChange, Result, text};
use tempfile::NamedTempFile;

#[derive(Debug, PartialEq, Eq)]
pub enum Applied {
    Written,
    /// The files already were as the patch leaves them.
    AlreadyThere,
}

/// Writes `files` into the user's tree at `root`, unless any of them changed since it was pinned.
pub fn apply(root: &Path, files: &[FileChange]) -> Result<Applied> {
    let current = |file: &FileChange| fs::read(root.join(&file.path)).ok();
    let pending: Vec<_> = files.iter().filter(|file| current(file).as_ref() != Some(&file.after)).collect();
    let moved = |file: &FileChange| {
        let linked = Path::new(&file.path).ancestors().any(|part| root.join(part).is_symlink());
        linked || current(file).as_ref() != (!file.created).then_some(&file.before)
    };
    let changed: Vec<_> = pending.iter().filter(|file| moved(file)).map(|file| &file.path).collect();
    if !changed.is_empty() {
        return Err(Error::new(format!("{} changed since the run began, so nothing was written", text::some(changed))));
    }
    // Every file is ready beside its place before the first is replaced, so a full disk changes nothing.
    let ready = pending
        .iter()
        .map(|file| prepare(&root.join(&file.path), &file.after).context(format_args!("cannot write {}", file.path)));
    for (file, temporary) in pending.iter().zip(ready.collect::<Result<Vec<_>>>()?) {
        temporary.persist(root.join(&file.path)).context(format_args!("cannot replace {}", file.path))?;
    }
    Ok(if pending.is_empty() { Applied::AlreadyThere } else { Applied::Written })
}

fn prepare(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let everyone = fs::Permissions::from_mode(0o666);
    let mut file = tempfile::Builder::new().prefix(".switchback-").permissions(everyone).tempfile_in(folder)?;
    file.write_all(content)?;
    if let Ok(old) = fs::metadata(path) {
        // Only root may give a file away; for anyone else it stays theirs.
        let _ = std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    Ok(file)
}
