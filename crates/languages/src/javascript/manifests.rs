use serde_json::Value;

use crate::Dependency;
use crate::language::{Manifests, dependency_tables};
use crate::paths::file_name;

pub(super) const MANIFESTS: Manifests = Manifests {
    names: &["package.json"],
    lock_files: &["package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock"],
    dependencies,
    tool_files: &["pnpm-", "tsconfig", "jsconfig", ".babelrc"],
    generated_files: &[],
};

fn dependencies(path: &str, text: &str) -> Vec<Dependency> {
    if file_name(path) != "package.json" {
        return Vec::new();
    }
    let manifest: Value = serde_json::from_str(text).unwrap_or_default();
    let tables = dependency_tables(&manifest, &["overrides", "resolutions"], &["workspaces"]);
    let entries = tables.into_iter().filter_map(|(_, table)| table.as_object()).flatten();
    let dependencies = entries.map(|(name, source)| Dependency::of_entry(name, source));
    dependencies.filter(|dependency| !dependency.version.starts_with("workspace:")).collect()
}
