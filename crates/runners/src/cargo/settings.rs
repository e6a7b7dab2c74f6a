use crate::settings::{SettingsFiles, all_settings, has_any, lines, toml_entries};

pub(super) const SETTINGS: SettingsFiles = SettingsFiles {
    names: &["Cargo.{toml,lock}", "rust-toolchain", "rust-toolchain.toml", ".cargo/**", ".config/nextest.toml"],
    beside_marker: Some("build.rs"),
    read,
};

fn read(name: &str, text: &str) -> Vec<String> {
    match name {
        "Cargo.toml" => toml_entries(name, text, bears_on_tests).unwrap_or_else(|| all_settings(name, text)),
        "build.rs" => {
            lines(text, |_, line| line.contains("rustc-cfg") && has_any(line, &["test"]) || has_any(line, &["tests/"]))
        }
        "Cargo.lock" | "rust-toolchain" | "rust-toolchain.toml" => Vec::new(),
        _ => all_settings(name, text),
    }
}

fn bears_on_tests(keys: &[&str]) -> bool {
    const OF_TARGET_OR_PROFILE: &[&str] =
        &["test", "doctest", "harness", "autotests", "debug-assertions", "overflow-checks", "required-features"];
    match keys {
        ["profile", "test", ..] | ["test", "path"] => true,
        [.., key] => OF_TARGET_OR_PROFILE.contains(key) && !keys.iter().any(|key| key.ends_with("dependencies")),
        [] => true,
    }
}
