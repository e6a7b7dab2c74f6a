use serde_json::Value;
use switchback_events::RepoPath;

use crate::language::{Manifests, dependency_tables};
use crate::{Dependency, DependencyKind};

pub(super) const MANIFESTS: Manifests = Manifests {
    names: &["package.json"],
    lock_files: &["package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock"],
    dependencies,
    tool_files: &["pnpm-", "tsconfig", "jsconfig", ".babelrc"],
    generated_files: &[],
};

const USUAL_REGISTRIES: &[&str] = &["https://registry.npmjs.org", "https://registry.yarnpkg.com"];

fn dependencies(path: &RepoPath, text: &str) -> Vec<Dependency> {
    match path.file_name() {
        "package.json" => in_manifest(&serde_json::from_str(text).unwrap_or_default()),
        "package-lock.json" | "npm-shrinkwrap.json" => in_npm_lock(&serde_json::from_str(text).unwrap_or_default()),
        "yarn.lock" | "pnpm-lock.yaml" | "bun.lock" => in_text_lock(text),
        ".npmrc" | ".yarnrc" | ".yarnrc.yml" => text.lines().filter_map(registry).collect(),
        _ => Vec::new(),
    }
}

fn in_manifest(manifest: &Value) -> Vec<Dependency> {
    let tables = dependency_tables(manifest, &["overrides", "resolutions"], &["workspaces"]);
    let entries = tables.into_iter().filter_map(|(_, table)| table.as_object()).flatten();
    entries.map(|(name, entry)| with_source(Dependency::of_entry(name, entry))).collect()
}

/// Reads the source from a version that is an address, a path, `owner/repository` or `npm:other-name@1`.
fn with_source(dependency: Dependency) -> Dependency {
    let version = dependency.version.clone();
    if version.starts_with("workspace:") {
        Dependency { kind: DependencyKind::Own, ..dependency.coming_from("workspace") }
    } else if let Some(alias) = version.strip_prefix("npm:") {
        dependency.coming_from(name_and_version(alias).map_or(alias, |(name, _)| name))
    } else if version.contains([':', '/']) && !version.starts_with("catalog:") && !version.starts_with('{') {
        dependency.coming_from(&version)
    } else {
        dependency
    }
}

/// Splits `name@1` or `@scope/name@1`.
fn name_and_version(text: &str) -> Option<(&str, &str)> {
    let (at, _) = text.match_indices('@').find(|(at, _)| *at > 0)?;
    Some((&text[..at], &text[at + 1..]))
}

/// The registry that serves a package's archive. An address that is not this package's place in a registry is returned
/// whole.
fn registry_of<'a>(name: &str, address: &'a str) -> &'a str {
    let registry = address.split_once(&format!("/{name}/-/")).map_or(address, |(registry, _)| registry);
    if USUAL_REGISTRIES.contains(&registry) { "" } else { registry }
}

fn in_npm_lock(lock: &Value) -> Vec<Dependency> {
    let mut locked = Vec::new();
    // The first format nests `dependencies`. Later ones list `packages` by their folders.
    let mut tables = vec![lock.get("packages").unwrap_or(&lock["dependencies"])];
    while let Some(table) = tables.pop() {
        for (folder, package) in table.as_object().into_iter().flatten().filter(|(_, package)| package.is_object()) {
            let text = |key: &str| package[key].as_str().unwrap_or_default();
            let name = package["name"].as_str().or(folder.rsplit("node_modules/").next()).unwrap_or_default();
            if !folder.is_empty() && package["link"] != true {
                let source = registry_of(name, text("resolved"));
                locked.push(Dependency::new(name, text("version")).coming_from(source).locked(text("integrity")));
            }
            tables.push(&package["dependencies"]);
        }
    }
    locked
}

/// Reads the lock files of Yarn, pnpm and Bun. In each, `name@version` starts an entry, and its details follow.
fn in_text_lock(text: &str) -> Vec<Dependency> {
    let mut locked: Vec<Dependency> = Vec::new();
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#') && !line.starts_with("deprecated")) {
        let is_separator = |letter: char| letter.is_whitespace() || "\"',[]{}".contains(letter);
        let words: Vec<_> = line.split(is_separator).filter(|word| !word.is_empty()).collect();
        let heading = match words[..] {
            [first, ..] if line.ends_with(':') => name_and_version(first.trim_matches(['/', ':'])),
            [_, ":", second, ..] if line.contains(": [") => name_and_version(second),
            _ => None,
        };
        if let Some((name, version)) = heading {
            let name = version.strip_prefix("npm:").and_then(name_and_version).map_or(name, |(real, _)| real);
            locked.push(Dependency::new(name, version).locked(""));
        }
        let Some(package) = locked.last_mut() else { continue };
        if let ["version" | "version:", version] = words[..] {
            package.version = version.into();
        }
        if let Some(hash) = words.iter().find(|word| word.starts_with("sha512-")) {
            package.checksum = (*hash).into();
        }
        if let Some(address) = words.iter().find(|word| word.contains("://")) {
            let source = registry_of(&package.name, address.trim_end_matches(':'));
            *package = package.clone().coming_from(source);
        }
    }
    locked
}

/// Reads a line of a package manager's settings that names a registry.
fn registry(line: &str) -> Option<Dependency> {
    let (key, address) = line.trim().split_once(['=', ' '])?;
    let address = address.trim_matches([' ', '=', '"', '\'', '/']);
    let names_registry = key.to_lowercase().contains("registry") && !key.starts_with(['#', ';', '/']);
    (names_registry && address.contains("://") && !USUAL_REGISTRIES.contains(&address))
        .then(|| Dependency::new(key.trim_end_matches(':'), "").coming_from(address))
}
