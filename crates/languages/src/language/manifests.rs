use serde_json::Value;
use switchback_events::RepoPath;

/// The files in which a language's projects say what they are and what they need.
pub struct Manifests {
    /// The names of those that give a package its name.
    pub names: &'static [&'static str],
    pub lock_files: &'static [&'static str],
    /// What a file declares, from its path and its text. Nothing, if it is not one of this language's manifests.
    pub dependencies: fn(&RepoPath, &str) -> Vec<Dependency>,
    /// How the names start of other files that the language's tools read, and the code does not.
    pub tool_files: &'static [&'static str],
    /// How the names of generated source files end.
    pub generated_files: &'static [&'static str],
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dependency {
    pub name: String,
    /// All that says which version is taken, and from where.
    pub version: String,
}

impl Dependency {
    pub(crate) fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { name: name.into(), version: version.into() }
    }

    /// One entry of a table, whose value is a version or a table that describes it.
    pub(crate) fn of_entry(name: &str, source: &Value) -> Self {
        Self::new(name, source.as_str().map_or_else(|| source.to_string(), Into::into))
    }
}

/// The tables and lists of a manifest, at any depth, whose key ends in `dependencies` or is one of `keys`. What lies
/// under one of `skipped` is passed over.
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
