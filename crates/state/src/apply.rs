use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use switchback_events::{Context, Digest, Error, FileChange, Result, text};
use tempfile::TempPath;

use crate::merge;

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
    let turn = File::open(root).context("cannot open the work tree")?;
    // Some network file systems have no locks.
    let _ = turn.lock();
    let (mut applied, mut pending, mut conflicts) = (Applied::default(), Vec::new(), Vec::new());
    for FileChange { path, created, before, after } in files {
        let is_linked = Path::new(path).ancestors().any(|part| root.join(part).is_symlink());
        let current = fs::read(root.join(path));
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
            Ok(content) if current.is_ok_and(|it| it == content) => {}
            Ok(content) => {
                applied.merged.extend((content != *after).then(|| path.clone()));
                pending.push((path, content));
            }
        }
    }
    if !conflicts.is_empty() {
        return Err(Error::new(
            "the patch conflicts with what has changed since the run began, so nothing was written",
        )
        .cause(text::some(conflicts)));
    }
    // Every file is ready beside its place before the first is replaced, so a full disk changes nothing.
    let ready = pending
        .iter()
        .map(|(path, content)| prepare(&root.join(path), content).context(format_args!("cannot write {path}")));
    for ((path, _), temporary) in pending.iter().zip(ready.collect::<Result<Vec<_>>>()?) {
        temporary.persist(root.join(path)).context(format_args!("cannot replace {path}"))?;
        applied.written.push(path.to_string());
    }
    Ok(applied)
}

/// Writes a file so that a kill leaves the old content or the new.
pub fn write_whole(path: &Path, content: &[u8]) -> io::Result<()> {
    match path.metadata() {
        // Such as /dev/stdout.
        Ok(it) if !it.is_file() || path.starts_with("/dev") => fs::write(path, content),
        _ => {
            let path = path.canonicalize().unwrap_or(path.to_owned());
            Ok(prepare(&path, content)?.persist(&path)?)
        }
    }
}

/// Its name follows from `path`, so that a second try replaces what a killed one has left.
fn prepare(path: &Path, content: &[u8]) -> io::Result<TempPath> {
    let name = Digest::of(path.file_name().map(|it| it.as_encoded_bytes()));
    let beside = std::path::absolute(path)?.with_file_name(format!(".switchback-{:08x}", name.number() as u32));
    fs::create_dir_all(beside.parent().unwrap_or(path))?;
    let (_, old) = (fs::remove_file(&beside), fs::metadata(path).ok());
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
