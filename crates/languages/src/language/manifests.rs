use serde_json::Value;
use switchback_events::RepoPath;

/// The files in which a language's projects declare their names and dependencies.
pub struct Manifests {
    /// The names of the manifest files that give a package its name.
    pub names: &'static [&'static str],
    pub lock_files: &'static [&'static str],
    /// Returns the dependencies that a file declares, given its path and text. Empty if the file is not one of this
    /// language's manifests.
    pub dependencies: fn(&RepoPath, &str) -> Vec<Dependency>,
    /// Name prefixes of other files that the language's tools read, but the code does not.
    pub tool_files: &'static [&'static str],
    /// Name suffixes of generated source files.
    pub generated_files: &'static [&'static str],
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dependency {
    pub name: String,
    /// Everything that specifies which version is used, and where it comes from.
    pub version: String,
}

impl Dependency {
    pub(crate) fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { name: name.into(), version: version.into() }
    }

    /// Reads one entry of a dependency table, whose value is a version or a table of details.
    pub(crate) fn of_entry(name: &str, source: &Value) -> Self {
        Self::new(name, source.as_str().map_or_else(|| source.to_string(), Into::into))
    }
}

/// Finds the tables and lists of a manifest, at any depth, whose key ends in `dependencies` or is one of `keys`. Keys
/// in `skipped` are not searched.
pub(crate) fn dependency_tables<'a>(manifest: &'a Value, keys: &[&str], skipped: &[&str]) -> Vec<(&'a str, &'a Value)> {
    let mut tables = Vec::new();
    for (key, value) in manifest.as_object().into_iter().flatten() {
        if key.to_lowercase().ends_with("dependencies") || keys.contains(&key.as_str()) {
            tables.push((key.as_str(), value));
        } else if !skipped.contains(&key.as_str()) {
            tables.extend(dependency_tables(value, keys, skipped));
        }
    }
    tables
}
