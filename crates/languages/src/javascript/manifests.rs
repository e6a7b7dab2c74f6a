use serde_json::Value;
use switchback_events::RepoPath;

use crate::Dependency;
use crate::language::{Manifests, dependency_tables};

pub(super) const MANIFESTS: Manifests = Manifests {
    names: &["package.json"],
    lock_files: &["package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock"],
    dependencies,
    tool_files: &["pnpm-", "tsconfig", "jsconfig", ".babelrc"],
    generated_files: &[],
};

fn dependencies(path: &RepoPath, text: &str) -> Vec<Dependency> {
    if path.file_name() != "package.json" {
        return Vec::new();
    }
    let manifest: Value = serde_json::from_str(text).unwrap_or_default();
    let tables = dependency_tables(&manifest, &["overrides", "resolutions"], &["workspaces"]);
    let entries = tables.into_iter().filter_map(|(_, table)| table.as_object()).flatten();
    let dependencies = entries.map(|(name, source)| Dependency::of_entry(name, source));
    dependencies.filter(|dependency| !dependency.version.starts_with("workspace:")).collect()
}
