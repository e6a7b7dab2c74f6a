use std::sync::LazyLock;

use regex::Regex;
use roxmltree::{Document, Node, ParsingOptions};
use serde_json::Value;
use switchback_events::RepoPath;

use crate::Dependency;
use crate::language::{Manifests, dependency_tables};

pub(super) const MANIFESTS: Manifests = Manifests {
    names: &["pom.xml"],
    lock_files: &["gradle.lockfile"],
    dependencies,
    tool_files: &[],
    generated_files: &[],
};

/// The maximum nesting depth of an XML file. Deeper files are not parsed, since the parser recurses.
const DEEPEST: usize = 200;

fn dependencies(path: &RepoPath, text: &str) -> Vec<Dependency> {
    match path.file_name() {
        "pom.xml" => in_pom(text),
        "build.gradle" | "build.gradle.kts" => in_gradle_script(text),
        "libs.versions.toml" => in_version_catalog(&toml::from_str(text).unwrap_or_default()),
        "gradle.lockfile" => text.lines().filter_map(locked_artifact).collect(),
        _ => Vec::new(),
    }
}

/// Parses `group:artifact:version=configurations`.
fn locked_artifact(line: &str) -> Option<Dependency> {
    let (name, version) = line.split_once('=')?.0.rsplit_once(':')?;
    Some(Dependency::new(name, version).locked(""))
}

fn in_pom(text: &str) -> Vec<Dependency> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let parsed = is_shallow(text).then(|| Document::parse_with_options(text.trim_start(), options).ok()).flatten();
    let Some(pom) = parsed else {
        // Maven's own parser is more lenient, so a file that is not read here may still bring code in.
        let unread = Dependency::new(format!("list of a pom.xml of {} bytes that does not parse", text.len()), "");
        return Vec::from_iter((!text.trim().is_empty()).then_some(unread));
    };
    let is_artifact = |element: &Node<'_, '_>| {
        ["dependency", "plugin", "parent", "repository", "pluginRepository"].contains(&element.tag_name().name())
    };
    let artifact = |element: Node<'_, '_>| {
        let name: Vec<_> =
            ["groupId", "artifactId", "url"].into_iter().filter_map(|tag| child_text(element, tag)).collect();
        let version = child_text(element, "version").unwrap_or_default();
        let property = version.strip_prefix("${").and_then(|property| {
            let mut tables = pom.descendants().filter(|element| element.has_tag_name("properties"));
            tables.find_map(|table| child_text(table, property.trim_end_matches('}')))
        });
        let source = child_text(element, "systemPath").unwrap_or_default();
        Dependency::new(name.join(":"), property.unwrap_or(version)).coming_from(&source)
    };
    pom.descendants().filter(is_artifact).map(artifact).collect()
}

fn is_shallow(xml: &str) -> bool {
    let mut depth = 0usize;
    for tag in xml.split('<').skip(1).filter_map(|rest| rest.split('>').next()) {
        if tag.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if !tag.starts_with(['!', '?']) && !tag.ends_with('/') {
            depth += 1;
        }
        if depth > DEEPEST {
            return false;
        }
    }
    true
}

fn child_text(element: Node<'_, '_>, tag: &str) -> Option<String> {
    Some(element.children().find(|child| child.has_tag_name(tag))?.text()?.trim().to_owned())
}

/// Finds the dependencies in a Gradle script. A script is code, so this only matches the usual ways to name an
/// artifact or a repository.
fn in_gradle_script(text: &str) -> Vec<Dependency> {
    static ARTIFACT: LazyLock<Regex> = LazyLock::new(|| {
        let coordinates = r#"["']([\w.-]+:[\w.-]+)(:[^"'\s]*)?["']"#;
        let from_catalog = r"\b(libs\.[\w.]+)";
        let by_keys = r#"group:\s*["'][^\n]*name:\s*["']([\w.-]+)["']([^\n]*)"#;
        let repository = r#"\bmaven\s*[({]\s*(?:url\b[\s=(]*)?(?:uri\()?["']([^"']+)["']"#;
        Regex::new(&[coordinates, from_catalog, by_keys, repository].join("|")).expect("a valid pattern")
    });
    let dependency = |found: regex::Captures<'_>| {
        let mut groups = found.iter().skip(1).flatten().map(|group| group.as_str());
        Dependency::new(groups.next().unwrap_or_default(), groups.next().unwrap_or_default())
    };
    ARTIFACT.captures_iter(text).map(dependency).collect()
}

fn in_version_catalog(catalog: &Value) -> Vec<Dependency> {
    let tables = dependency_tables(catalog, &["libraries", "versions"], &["metadata"]);
    let entries = tables.into_iter().filter_map(|(_, table)| table.as_object()).flatten();
    let read = |(name, entry): (&String, &Value)| match entry.as_str().and_then(|text| text.rsplit_once(':')) {
        Some((artifact, version)) if artifact.contains(':') => Dependency::new(name, version).coming_from(artifact),
        _ => Dependency::of_entry(name, entry),
    };
    entries.map(read).collect()
}
