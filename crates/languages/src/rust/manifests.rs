use serde_json::Value;
use switchback_events::RepoPath;

use crate::Dependency;
use crate::language::{Manifests, dependency_tables};

pub(super) const MANIFESTS: Manifests = Manifests {
    names: &["Cargo.toml"],
    lock_files: &["Cargo.lock"],
    dependencies,
    tool_files: &[],
    generated_files: &[],
};

fn dependencies(path: &RepoPath, text: &str) -> Vec<Dependency> {
    if path.file_name() != "Cargo.toml" {
        return Vec::new();
    }
    let manifest: Value = toml::from_str(text).unwrap_or_default();
    let tables = dependency_tables(&manifest, &["patch", "replace"], &["metadata"]);
    let entries = tables.into_iter().filter_map(|(_, table)| table.as_object()).flatten();
    let is_own = |source: &Value| {
        source["workspace"] == true || source["path"].as_str().is_some_and(|path| !path.starts_with('/'))
    };
    entries.filter(|(_, source)| !is_own(source)).map(|(name, source)| Dependency::of_entry(name, source)).collect()
}
