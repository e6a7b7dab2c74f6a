//! States from patches that other programs wrote.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use switchback_events::{Context, Error, Result};

use crate::git::Git;
use crate::{Base, Files, State};

impl State {
    /// The base with a patch from `git diff`, `git format-patch` or `diff -u`.
    pub fn patched(base: &Arc<Base>, patch: &[u8]) -> Result<Self> {
        let patch = patch.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(patch);
        let mut lines: Vec<_> = patch.strip_suffix(b"\n").unwrap_or(patch).split(|byte| *byte == b'\n').collect();
        // No tool ends a header in CRLF, so an editor has converted the whole patch.
        let converted = lines.iter().any(|line| line.starts_with(b"+++ ") && line.ends_with(b"\r"));
        if converted {
            lines.iter_mut().for_each(|line| *line = line.strip_suffix(b"\r").unwrap_or(line));
        }
        let patch = &[&lines.join(&b'\n')[..], b"\n"].concat();
        if patch.trim_ascii().is_empty() {
            return Err(Error::new("the patch is empty").hint("check the command that wrote it"));
        }
        // `diff -u` names files without the `a/` and `b/` that git strips, and the files may be the ones with CRLF.
        let other_ways = [["-p0", "--whitespace=nowarn"], ["-p1", "--ignore-whitespace"]];
        let retry = |first| {
            other_ways
                .iter()
                .take(1 + usize::from(converted))
                .find_map(|way| applied(base, patch, way).ok())
                .ok_or(first)
        };
        let files = applied(base, patch, &["-p1", "--whitespace=nowarn"]).or_else(retry).map_err(|error| {
            let hint = "make it against the work tree as it stands, with paths from the top of the repository";
            Error::new("the patch does not apply").cause(error.cause.unwrap_or(error.message)).hint(hint)
        })?;
        let start = Self::of(base.clone());
        for path in files.keys().filter(|path| base.mode(path).is_none()) {
            let unusable = |why| Error::new("the patch cannot be used").cause(format!("{path} {why}"));
            start
                .check_new(path, [].into_iter())
                .map_err(|why| unusable(why).hint("take that file out of the patch"))?;
        }
        Ok(start.with(files))
    }
}

/// Has git apply the patch to copies of just the files that it names.
fn applied(base: &Base, patch: &[u8], way: &[&str]) -> Result<Files> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let dir = scratch.path();
    let git =
        Git::at(dir).env("GIT_CEILING_DIRECTORIES", dir.parent().unwrap_or(dir)).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let apply = |options: &[&str]| git.feed([&["apply"], way, options].concat(), patch);
    // A rename lists its new name forwards, and its old name in reverse.
    let listing = [apply(&["--numstat", "-z"])?, apply(&["--numstat", "-z", "--reverse"])?].concat();
    let listing = String::from_utf8(listing).context("a path is not UTF-8")?;
    let paths: Vec<_> =
        listing.split('\0').filter_map(|row| row.splitn(3, '\t').last()).filter(|path| !path.is_empty()).collect();
    for (path, content, mode) in
        paths.iter().filter_map(|path| Some((dir.join(path), base.read(path)?, base.mode(path)?)))
    {
        let copy = || -> io::Result<()> {
            fs::create_dir_all(path.parent().unwrap_or(dir))?;
            fs::write(&path, content)?;
            fs::set_permissions(&path, Permissions::from_mode(mode | 0o600))
        };
        copy().context("cannot write a temporary file")?;
    }
    apply(&[])?;
    paths.iter().map(|path| Ok((path.to_string(), read(&dir.join(path)).context(path)?))).collect()
}

fn read(path: &Path) -> io::Result<Option<(Vec<u8>, u32)>> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_file() => Ok(Some((fs::read(path)?, metadata.permissions().mode() & 0o777))),
        Ok(_) => Err(io::Error::other("a patch may not make a symbolic link or a submodule")),
        Err(_) => Ok(None),
    }
}
