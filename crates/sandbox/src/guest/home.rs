//! A throw-away home directory for an agent, for systems that cannot put an overlay over the real one.
//!
//! An agent has to find its login there, and write its session files beside it, so small hidden files are copied.
//! Everything else is a symbolic link, through which the agent can read but not write.

use std::collections::VecDeque;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

/// Environment variables that relocate a directory, each with its default path under the home directory.
pub(crate) const VARIABLES: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
    ("CLAUDE_CONFIG_DIR", ".claude"),
    ("CODEX_HOME", ".codex"),
];
/// Directories in which each program has a subdirectory of its own.
const SHARED: &[&str] = &[".config", ".local", ".local/share", ".local/state"];
/// Key stores and tools. No agent needs to write them, so they are linked rather than copied.
const LINKED: &[&str] =
    &[".cargo", ".gnupg", ".password-store", ".rustup", ".ssh", "bin", "keyrings", "lib", "switchback"];
/// Name fragments that mark an agent's directory. These get [`AGENTS_ALLOWANCE`], since they hold many session files.
const AGENTS: &[&str] = &[
    "agent",
    "aider",
    "amp",
    "claude",
    "cline",
    "codex",
    "continue",
    "copilot",
    "crush",
    "cursor",
    "gemini",
    "goose",
    "opencode",
    "openhands",
    "qwen",
];
const AGENTS_ALLOWANCE: CopyLimit = CopyLimit { entries: 5000, bytes: 64 << 20 };
const USUAL_ALLOWANCE: CopyLimit = CopyLimit { entries: 100, bytes: 1 << 20 };

/// How much of one program's directory is copied. The shallowest entries are copied first.
#[derive(Clone, Copy)]
struct CopyLimit {
    entries: usize,
    bytes: u64,
}

/// The [`VARIABLES`] that the user has set, with the values that they get for an agent whose home is `home`.
pub(crate) fn variables(home: &Path) -> impl Iterator<Item = (&'static str, PathBuf)> {
    let set = VARIABLES.iter().filter(|(name, _)| moved(name).is_some());
    set.map(|(name, folder)| (*name, home.join(folder)))
}

fn moved(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Fills the empty directory `home` from the user's real one. Paths in `unreadable` are never copied.
pub(crate) fn populate(home: &Path, unreadable: &[PathBuf]) -> io::Result<()> {
    fs::set_permissions(home, Permissions::from_mode(0o700))?;
    for folder in SHARED.iter().chain(&[".cache"]) {
        fs::create_dir(home.join(folder))?;
    }
    let mut folders = Vec::new();
    for (name, folder) in VARIABLES {
        match moved(name) {
            Some(real) if SHARED.contains(folder) => folders.push((real, home.join(folder))),
            Some(real) => mirror(real, home.join(folder), unreadable)?,
            None => {}
        }
    }
    if let Some(real) = std::env::home_dir() {
        folders.extend(SHARED.iter().map(|folder| (real.join(folder), home.join(folder))));
        folders.push((real, home.to_owned()));
    }
    for (real, folder) in folders {
        for entry in real.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name();
            let target = folder.join(&name);
            if target.symlink_metadata().is_ok() {
                continue;
            }
            let is_a_programs = folder != home || name.as_encoded_bytes().starts_with(b".");
            if is_a_programs && !LINKED.iter().any(|linked| name == *linked) {
                mirror(entry.path(), target, unreadable)?;
            } else {
                symlink(entry.path(), target)?;
            }
        }
    }
    Ok(())
}

/// Copies one program's file or directory up to its `CopyLimit`, and links the rest.
fn mirror(real: PathBuf, target: PathBuf, unreadable: &[PathBuf]) -> io::Result<()> {
    let name = target.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut left = if AGENTS.iter().any(|agent| name.contains(agent)) { AGENTS_ALLOWANCE } else { USUAL_ALLOWANCE };
    let mut pending = VecDeque::from([(real, target)]);
    while let Some((real, target)) = pending.pop_front() {
        let is_readable = real.canonicalize().is_ok_and(|real| !unreadable.iter().any(|path| real.starts_with(path)));
        match real.metadata().ok().filter(|_| is_readable) {
            Some(folder) if folder.is_dir() && left.entries > 0 => {
                fs::create_dir(&target)?;
                for entry in real.read_dir().into_iter().flatten().flatten() {
                    left.entries = left.entries.saturating_sub(1);
                    pending.push_back((entry.path(), target.join(entry.file_name())));
                }
            }
            // Executables are linked, not copied, since a program may look for its libraries beside its real file.
            Some(file) if file.is_file() && file.len() <= left.bytes && file.permissions().mode() & 0o111 == 0 => {
                left.bytes -= file.len();
                // If the user cannot read the file, the agent does without it.
                let _ = fs::copy(&real, &target);
            }
            _ => symlink(&real, &target)?,
        }
    }
    Ok(())
}
