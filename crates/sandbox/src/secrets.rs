//! What of the user's is kept from contained commands.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::Settings;

/// Under the home folder.
const FILES: &[&str] = &[
    ".aws",
    ".azure",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude",
    ".codex",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/glab-cli",
    ".docker",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
];
/// A variable is secret if a word of its name is one of these, or ends in one.
const ENDINGS: &[&str] = &[
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "SECRET",
    "SECRETS",
    "TOKEN",
    "TOKENS",
];
/// These are too short to look for inside a word.
const WORDS: &[&str] = &["AUTH", "COOKIE", "DSN", "JWT", "KEY", "KEYS", "PASS", "PAT", "WEBHOOK"];
/// How the keys of well-known services start, for secrets under a harmless name.
const PREFIXES: &[&str] =
    &["sk-", "sk_live_", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xoxb-", "AKIA", "-----BEGIN"];

pub(crate) fn files() -> Vec<PathBuf> {
    std::env::home_dir().iter().flat_map(|home| FILES.iter().map(|file| home.join(file))).collect()
}

/// The user's environment in two parts: what commands get, and the names of what they do not.
pub(crate) fn split_environment(settings: &Settings) -> (Vec<(OsString, OsString)>, Vec<String>) {
    let (hidden, visible): (Vec<_>, Vec<_>) = std::env::vars_os().partition(|(name, value)| {
        !settings.open
            && !settings.pass_env.iter().any(|passed| name == passed.as_str())
            && is_secret(&name.to_string_lossy(), &value.to_string_lossy())
    });
    (visible, hidden.iter().map(|(name, _)| name.to_string_lossy().into_owned()).collect())
}

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let secret_word = |word: &str| WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    let login = value.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    // Git refuses to run when one of its numbered settings is missing.
    name.split(['_', '-', '.']).any(secret_word) && !name.starts_with("GIT_CONFIG_KEY_")
        || login.is_some_and(|(login, _)| login.contains(':'))
        || value.len() >= 20 && PREFIXES.iter().any(|prefix| value.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use super::is_secret;

    #[test]
    fn secrets_are_told_from_their_harmless_twins() {
        for (name, value) in [
            ("OPENAI_API_KEY", "x"),
            ("PGPASSWORD", "x"),
            ("npm_config_authtoken", "x"),
            ("DATABASE_URL", "postgres://me:pw@db/app"),
            ("MY_THING", "ghp_0123456789012345678901234567"),
        ] {
            assert!(is_secret(name, value), "{name}");
        }
        for (name, value) in [
            ("PATH", "/bin"),
            ("KEYBOARD", "us"),
            ("TOKENIZERS_PARALLELISM", "false"),
            ("GIT_AUTHOR_NAME", "me"),
            ("DATABASE_URL", "postgres://me@db:5432/app"),
        ] {
            assert!(!is_secret(name, value), "{name}");
        }
    }
}
