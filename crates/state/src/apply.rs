use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use switchback_error::Context;
use switchback_events::{Digest, FileChange};
use tempfile::TempPath;

use crate::error::Result;
use crate::{StateError, merge};

/// The paths that applying a patch wrote. Both lists are empty if the patch was already applied.
#[derive(Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    pub written: Vec<String>,
    /// The written files that had changed since the patch was made, and now have both changes.
    pub merged: Vec<String>,
}

/// Writes `files` into the user's tree at `root`, merging them with any changes made there since. If any file cannot be
/// merged, none is written. If the process is killed, no file is half written, and repeating the call finishes the job.
pub fn apply(root: &Path, files: &[FileChange]) -> Result<Applied> {
    let _turn = lock_work_tree(root)?;
    let (pending, merged) = rebase(root, files)?;
    Ok(Applied { written: write(root, &pending)?, merged })
}

/// Like `apply`, but never merges: a file that has changed since is a conflict.
pub fn apply_unmerged(root: &Path, files: &[FileChange]) -> Result<Applied> {
    let _turn = lock_work_tree(root)?;
    let (pending, merged) = rebase(root, files)?;
    if !merged.is_empty() {
        return Err(StateError::conflict(merged.iter().map(|path| format!("{path} has changed")).collect()));
    }
    Ok(Applied { written: write(root, &pending)?, merged })
}

fn lock_work_tree(root: &Path) -> Result<File> {
    let turn = File::open(root).context("cannot open the work tree")?;
    // Ignore errors, since some network file systems do not support locks.
    let _ = turn.lock();
    Ok(turn)
}

/// Rebases `files` onto the current tree at `root`. Returns the changes that remain to be written, and the paths that
/// had to be merged.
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
    // Write all the temporary files before replacing any target, so that a full disk changes nothing.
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

/// Writes a file atomically: if the process is killed, the file has either the old content or the new.
pub fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    match path.metadata() {
        // A special file, such as /dev/stdout, cannot be replaced, so write to it directly.
        Ok(metadata) if !metadata.is_file() || path.starts_with("/dev") => fs::write(path, content),
        _ => {
            let path = path.canonicalize().unwrap_or(path.to_owned());
            Ok(prepare(&path, content)?.persist(&path)?)
        }
    }
}

/// Writes `content` to a temporary file beside `path`. Its name is derived from `path`, so that a retry replaces what a
/// killed process left behind.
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
        // Only root may change a file's owner. For other users this fails, and they own the new file.
        let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
        file.set_permissions(old.permissions())?;
    }
    file.sync_all().map(|()| temporary)
}
