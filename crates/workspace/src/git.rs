//! Read-only git queries.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

/// Runs git with `args` in `dir`, and returns its output. `None` if it fails.
pub fn ask(dir: &Path, args: &[&str], input: &str) -> Option<Vec<u8>> {
    let mut stdin = tempfile::tempfile().ok()?;
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).ok()?;
    let mut command = Command::new("git");
    // A hook that calls switchback sets these for its own repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"] {
        command.env_remove(name);
    }
    command.args(["-c", "core.fsmonitor=false"]).args(args).env("GIT_OPTIONAL_LOCKS", "0");
    let began = Instant::now();
    let output = command.current_dir(dir).stdin(stdin).output().ok()?;
    tracing::debug!("`git {}` took {:.1?} ({})", args.join(" "), began.elapsed(), output.status);
    output.status.success().then_some(output.stdout)
}

/// Like `ask`, but returns lines of text. Empty if git fails.
pub fn lines(dir: &Path, args: &[&str]) -> Vec<String> {
    String::from_utf8_lossy(&ask(dir, args, "").unwrap_or_default()).lines().map(String::from).collect()
}

/// Like `ask`, but for a command that prints NUL-separated paths (`-z`). Each path is joined to `dir`.
pub fn paths(dir: &Path, args: &[&str]) -> Vec<PathBuf> {
    let output = ask(dir, args, "").unwrap_or_default();
    let names = output.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    names.map(|name| dir.join(OsStr::from_bytes(name))).collect()
}
