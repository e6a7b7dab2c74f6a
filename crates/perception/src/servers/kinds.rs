//! The language servers that are looked for, and how each differs from the others.

use serde_json::{Value, json};

pub(super) struct ServerKind {
    pub(super) family: &'static str,
    pub(super) command: &'static [&'static str],
    /// Its `initializationOptions`, and what it gets when it asks for its settings.
    pub(super) options: fn() -> Value,
    /// The codes of errors that mean that the code cannot run, whatever the tests are. Others may be matters of taste.
    pub(super) fatal: &'static [&'static str],
}

pub(super) const KINDS: &[ServerKind] = &[
    ServerKind {
        family: "python",
        command: &["pyright-langserver", "--stdio"],
        options: || json!({ "analysis": { "diagnosticMode": "openFilesOnly", "autoSearchPaths": true } }),
        fatal: &["reportUndefinedVariable"],
    },
    ServerKind {
        family: "rust",
        command: &["rust-analyzer"],
        // Nothing is built: that would take as long as the tests do.
        options: || {
            let off = json!({ "enable": false });
            json!({
                "checkOnSave": false, "cargo": { "buildScripts": off }, "procMacro": off, "cachePriming": off,
                "files": { "watcher": "client" },
            })
        },
        // The wrong number of arguments, a missing or an unknown field, and a write to what is not `mut`.
        fatal: &["E0107", "E0063", "E0559", "E0384"],
    },
    ServerKind {
        family: "javascript",
        command: &["typescript-language-server", "--stdio"],
        options: || json!({ "disableAutomaticTypingAcquisition": true, "tsserver": { "useSyntaxServer": "never" } }),
        // A name that is not defined.
        fatal: &["2304", "2552", "2662", "2663"],
    },
    ServerKind {
        family: "go",
        command: &["gopls"],
        options: || json!({ "pullDiagnostics": true, "staticcheck": false }),
        fatal: &["compiler"],
    },
];
