use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use switchback_error::Context;
use switchback_events::{Digest, FileChange};
use tempfile::TempPath;

use crate::error::Result;
use crate::{StateError, merge};

/// Both are empty if the files already were as the patch leaves them.
#[derive(Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    pub written: Vec<String>,
    /// Those among them that had changed since, and now have both changes.
    pub merged: Vec<String>,
}

/// Writes `files` into the user's tree at `root`, merged with what has changed there since. If any cannot be merged,
/// none is written. After a kill each file is whole, and the same call does the rest.
pub fn apply(root: &Path, files: &[FileChange]) -> Result<Applied> {
    let _turn = take_turn(root)?;
    let (pending, merged) = rebase(root, files)?;
    Ok(Applied { written: write(root, &pending)?, merged })
}

/// The same, but a file that has changed since is a conflict.
pub fn apply_unmerged(root: &Path, files: &[FileChange]) -> Result<Applied> {
    let _turn = take_turn(root)?;
    let (pending, merged) = rebase(root, files)?;
    if !merged.is_empty() {
        return Err(StateError::conflict(merged.iter().map(|path| format!("{path} has changed")).collect()));
    }
    Ok(Applied { written: write(root, &pending)?, merged })
}

fn take_turn(root: &Path) -> Result<File> {
    let turn = File::open(root).context("cannot open the work tree")?;
    // Some network file systems have no locks.
    let _ = turn.lock();
    Ok(turn)
}

/// What is left to do of `files` in the tree at `root` as it now is, and the paths that had to be merged for that.
pub fn rebase(root: &Path, files: &[FileChange]) -> Result<(Vec<FileChange>, Vec<String>)> {
    let mut pending = Vec::new();
    let mut merged = Vec::new();
    let mut conflicts = Vec::new();
    for change @ FileChange { path, created, removed, before, after, .. } in files {
        let is_linked = path.as_std_path().ancestors().any(|part| root.join(part).is_symlink());
        let current = fs::read(root.join(path));
        if *removed {
            match current {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Ok(current) if current == *before && !is_linked => pending.push(change.clone()),
                _ => conflicts.push(format!("{path} has changed, and the patch removes it")),
            }
            continue;
        }
        let content = match &current {
            Ok(current) if current == after => continue,
            _ if is_linked => Err(format!("{path} is behind a symbolic link")),
            Ok(_) if *created => Err(format!("{path} has been created")),
            Ok(current) => merge(before, current, after)?.map_err(|line| format!("{path}:{line} has changed")),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(format!("{path} cannot be read ({error})")),
            Err(_) if *created => Ok(after.clone()),
            Err(_) => Err(format!("{path} is gone")),
        };
        match content {
            Err(conflict) => conflicts.push(conflict),
            Ok(content) if current.as_ref().is_ok_and(|current| *current == content) => {}
            Ok(content) => {
                if content != *after {
                    merged.push(path.to_string());
                }
                let before = current.unwrap_or_default();
                pending.push(FileChange {
                    path: path.clone(),
                    created: *created,
                    removed: false,
                    is_sha256: change.is_sha256,
                    before,
                    after: content,
                });
            }
        }
    }
    if conflicts.is_empty() { Ok((pending, merged)) } else { Err(StateError::conflict(conflicts)) }
}

fn write(root: &Path, files: &[FileChange]) -> Result<Vec<String>> {
    // Every file is ready beside its place before the first is replaced, so a full disk changes nothing.
    let prepared = |FileChange { path, after, .. }: &FileChange| {
        prepare(&root.join(path), after).context(format_args!("cannot write {path}"))
    };
    let (removed, written): (Vec<_>, Vec<_>) = files.iter().partition(|file| file.removed);
    let ready = written.iter().copied().map(prepared).collect::<Result<Vec<_>, _>>()?;
    for (FileChange { path, .. }, temporary) in written.into_iter().zip(ready) {
        temporary.persist(root.join(path)).context(format_args!("cannot replace {path}"))?;
    }
    for FileChange { path, .. } in removed {
        fs::remove_file(root.join(path)).context(format_args!("cannot remove {path}"))?;
    }
    Ok(files.iter().map(|file| file.path.to_string()).collect())
}

/// Writes a file so that a kill leaves the old content or the new.
pub fn write_whole(path: &Path, content: &[u8]) -> io::Result<()> {
    match path.metadata() {
        // Such as /dev/stdout.
        Ok(metadata) if !metadata.is_file() || path.starts_with("/dev") => fs::write(path, content),
        _ => {
            let path = path.canonicalize().unwrap_or(path.to_owned());
            Ok(prepare(&path, content)?.persist(&path)?)
        }
    }
}

/// Its name follows from `path`, so that a second try replaces what a killed one has left.
fn prepare(path: &Path, content: &[u8]) -> io::Result<TempPath> {
    let name = Digest::of(path.file_name().map(|name| name.as_encoded_bytes()));
    let beside = std::path::absolute(path)?.with_file_name(format!(".switchback-{:08x}", name.number() as u32));
    fs::create_dir_all(beside.parent().unwrap_or(path))?;
    let _ = fs::remove_file(&beside);
    let old = fs::metadata(path).ok();
    let mut file =
        File::options().write(true).create_new(true).mode(old.as_ref().map_or(0o666, |_| 0o600)).open(&beside)?;
    let temporary = TempPath::try_from_path(beside)?;
    file.write_all(content)?;
    if let Some(old) = old {
        // Only root may give a file away; for anyone else it stays theirs.
        let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
        file.set_permissions(old.permissions())?;
    }
    file.sync_all().map(|()| temporary)
}
