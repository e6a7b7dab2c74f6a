//! The user's credential files and secret environment variables, which are hidden from sandboxed commands.

use std::ffi::OsString;
use std::path::PathBuf;

use switchback_secrets::is_secret;

use crate::SandboxSettings;

/// Credential files and directories, relative to the home directory.
const FILES: &[&str] = &[
    ".aws",
    ".azure",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude",
    ".claude.json",
    ".codex",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/glab-cli",
    ".docker",
    ".gemini",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".local/share/opencode/auth.json",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
];

pub(crate) fn files() -> Vec<PathBuf> {
    std::env::home_dir().iter().flat_map(|home| FILES.iter().map(|file| home.join(file))).collect()
}

/// Splits the user's environment into the variables that commands get, and the names of those that are hidden.
pub(crate) fn split_environment(settings: &SandboxSettings) -> (Vec<(OsString, OsString)>, Vec<String>) {
    let (hidden, visible): (Vec<_>, Vec<_>) = std::env::vars_os().partition(|(name, value)| {
        !settings.open
            && !settings.pass_env.iter().any(|passed| name == passed.as_str())
            && is_secret(&name.to_string_lossy(), &value.to_string_lossy())
    });
    (visible, hidden.iter().map(|(name, _)| name.to_string_lossy().into_owned()).collect())
}
