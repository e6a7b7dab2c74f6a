use serde_json::json;

use crate::{Formatter, LanguageServer, Messages, Scaffold};

pub(super) const FORMATTERS: &[Formatter] = &[
    Formatter { command: rustfmt, marks: &[("rustfmt.toml", ""), (".rustfmt.toml", "")] },
    Formatter { command: rustfmt, marks: &[] },
];

fn rustfmt(texts_of: &dyn Fn(&str) -> Vec<String>) -> String {
    let manifests = texts_of("Cargo.toml");
    let is_named = |year: &&str| manifests.iter().any(|manifest| manifest.contains(&format!("edition = \"{year}\"")));
    let edition = ["2024", "2018"].into_iter().find(is_named).unwrap_or("2021");
    format!(r#"(cd "$(dirname "$1")" && rustfmt --edition {edition})"#)
}

pub(super) const SERVER: Option<LanguageServer> = Some(LanguageServer {
    command: &["rust-analyzer"],
    env: &[("CARGO_NET_OFFLINE", "true")],
    // Nothing is built: that would take as long as the tests do.
    options: |_| {
        let off = json!({ "enable": false });
        json!({
            "checkOnSave": false, "cargo": { "buildScripts": off }, "procMacro": off, "cachePriming": off,
            "files": { "watcher": "client" },
        })
    },
    // The wrong number of arguments, a missing or an unknown field, and a write to what is not `mut`.
    fatal: &["E0107", "E0063", "E0559", "E0384"],
    // The first block names the module.
    signature_block: 1,
    is_faster_than_tests: false,
});

pub(super) const MESSAGES: Messages = Messages {
    unknown_name: &[r"(?:cannot find \w+|no method named|no field) `?(\w+)"],
    unknown_module: &[],
    panic: &[r"panicked at [^\n]*\n([^\n]*)"],
    assertions_panic: true,
    traces_start_outside: false,
    frame_path: |_, _| None,
};

pub(super) const SCAFFOLD: Scaffold = Scaffold {
    named_by: &[(r"\bRust\b|```rust|\bcargo\b", "src/lib.rs")],
    files: Ok(&[
        ("Cargo.toml", "[package]\nname = \"@\"\nversion = \"0.1.0\"\nedition = \"2021\"\n"),
        ("src/lib.rs", ""),
        (".gitignore", "/target\n"),
    ]),
    command: "",
    files_under_test: |test| {
        Some(Vec::from_iter(test.path.rsplit_once("tests/").map(|(package, _)| format!("{package}src/lib.rs").into())))
    },
};
