use serde_json::Value;
use switchback_events::RepoPath;

/// The files in which a language's projects declare their names and dependencies.
pub struct Manifests {
    /// The names of the manifest files that give a package its name.
    pub names: &'static [&'static str],
    pub lock_files: &'static [&'static str],
    /// Returns the dependencies that a file declares or locks, given its path and text. Empty if the file is not one of
    /// this language's manifests or lock files.
    pub dependencies: fn(&RepoPath, &str) -> Vec<Dependency>,
    /// Name prefixes of other files that the language's tools read, but the code does not.
    pub tool_files: &'static [&'static str],
    /// Name suffixes of generated source files.
    pub generated_files: &'static [&'static str],
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dependency {
    pub name: String,
    /// The version as the file writes it, with any details.
    pub version: String,
    /// The registry, repository or path that it comes from, without a revision. Empty for the usual registry.
    pub source: String,
    /// The hash that a lock file records, if it has one for the whole version.
    pub checksum: String,
    pub kind: DependencyKind,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum DependencyKind {
    /// A person asked for it.
    #[default]
    Declared,
    /// A tool wrote it down, perhaps because another dependency needs it.
    Locked,
    /// Another package of the same project.
    Own,
}

impl Dependency {
    pub(crate) fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { name: name.into(), version: version.into(), ..Self::default() }
    }

    pub(crate) fn coming_from(self, source: &str) -> Self {
        Self { source: without_revision(source).into(), ..self }
    }

    pub(crate) fn locked(self, checksum: &str) -> Self {
        Self { kind: DependencyKind::Locked, checksum: checksum.into(), ..self }
    }

    /// Reads one entry of a dependency table, whose value is a version or a table of details.
    pub(crate) fn of_entry(name: &str, entry: &Value) -> Self {
        let version = entry.as_str().map_or_else(|| entry.to_string(), Into::into);
        let is_own = entry["path"].as_str().is_some_and(|path| !path.starts_with('/'));
        let kind = if is_own { DependencyKind::Own } else { DependencyKind::Declared };
        Self { source: source_in(entry), kind, ..Self::new(name, version) }
    }
}

/// The values of a table that say where a package comes from. A list holds one table for each platform.
fn source_in(details: &Value) -> String {
    const KEYS: &[&str] = &[
        "git",
        "url",
        "path",
        "file",
        "directory",
        "editable",
        "registry",
        "registry-index",
        "index",
        "source",
        "package",
        "module",
        "group",
        "name",
        "id",
    ];
    let tables = details.as_array().map_or(std::slice::from_ref(details), Vec::as_slice);
    let values = tables.iter().flat_map(|table| KEYS.iter().filter_map(|key| table[key].as_str()));
    let mut places: Vec<_> = values.map(without_revision).collect();
    places.dedup();
    places.join(" ")
}

/// Cuts the commit, tag or branch off an address, since another revision of one repository is only another version.
fn without_revision(address: &str) -> &str {
    let address = address.split(['#', '?']).next().unwrap_or_default();
    match address.rsplit_once('@') {
        // An earlier `@` ends a user's name, or starts a scope.
        Some((place, revision)) if place.replace("://", "").contains('/') && !revision.contains(':') => {
            if place.ends_with('/') { address } else { place }
        }
        _ => address,
    }
}

/// Reads a lock file that has a `[[package]]` table for each package. Sources that start with one of `usual` are the
/// usual registry.
pub(crate) fn locked_packages(text: &str, usual: &[&str]) -> Vec<Dependency> {
    let lock: Value = toml::from_str(text).unwrap_or_default();
    let read = |package: &Value| {
        let text = |key: &str| package[key].as_str().unwrap_or_default();
        let mut places = vec![text("source").to_owned(), source_in(&package["source"]), text("git").to_owned()];
        let downloads = package["wheels"].as_array().into_iter().flatten().chain([&package["sdist"]]);
        places.extend(downloads.filter_map(|download| download["url"].as_str()).map(origin));
        places.retain(|place| !place.is_empty() && !usual.iter().any(|usual| is_below(place, usual)));
        places.dedup();
        let checksum = package["sdist"]["hash"].as_str().unwrap_or(text("checksum"));
        Dependency::new(text("name"), text("version")).coming_from(&places.join(" ")).locked(checksum)
    };
    lock["package"].as_array().into_iter().flatten().map(read).collect()
}

fn is_below(address: &str, root: &str) -> bool {
    address.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The scheme and host of an address.
fn origin(address: &str) -> String {
    address.split('/').take(3).collect::<Vec<_>>().join("/")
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
