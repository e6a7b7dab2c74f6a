use serde_json::Value;
use switchback_events::RepoPath;

use crate::language::{Manifests, dependency_tables, locked_packages};
use crate::{Dependency, DependencyKind};

pub(super) const MANIFESTS: Manifests = Manifests {
    names: &["Cargo.toml"],
    lock_files: &["Cargo.lock"],
    dependencies,
    tool_files: &[],
    generated_files: &[],
};

const CRATES_IO: &[&str] = &["registry+https://github.com/rust-lang/crates.io-index", "sparse+https://index.crates.io"];

fn dependencies(path: &RepoPath, text: &str) -> Vec<Dependency> {
    match path.file_name() {
        "Cargo.toml" => in_manifest(&toml::from_str(text).unwrap_or_default()),
        "Cargo.lock" => locked_packages(text, CRATES_IO),
        "config.toml" | "config" if path.folder().file_name() == ".cargo" => {
            registries(&toml::from_str(text).unwrap_or_default())
        }
        _ => Vec::new(),
    }
}

fn in_manifest(manifest: &Value) -> Vec<Dependency> {
    let tables = dependency_tables(manifest, &[], &["metadata", "patch", "replace"]);
    let entries = tables.into_iter().filter_map(|(_, table)| table.as_object()).flatten();
    let listed = entries.filter(|(_, entry)| entry["workspace"] != true);
    listed.map(|(name, entry)| Dependency::of_entry(name, entry)).chain(replacements(manifest)).collect()
}

/// The entries of `[patch]` and `[replace]`. Each stands in for a published crate, even if it has a path.
fn replacements(manifest: &Value) -> impl Iterator<Item = Dependency> {
    let patches = manifest["patch"].as_object().into_iter().flat_map(|registries| registries.values());
    let entries = patches.chain([&manifest["replace"]]).filter_map(Value::as_object).flatten();
    entries.map(|(name, entry)| Dependency { kind: DependencyKind::Declared, ..Dependency::of_entry(name, entry) })
}

fn registries(settings: &Value) -> Vec<Dependency> {
    let entries = ["source", "registries"].into_iter().filter_map(|key| settings[key].as_object()).flatten();
    let registry = |(name, entry): (&String, &Value)| Dependency::new(name, "").coming_from(&entry.to_string());
    entries.map(registry).chain(replacements(settings)).collect()
}
