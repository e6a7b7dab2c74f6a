use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use switchback_events::RepoPath;

use crate::Dependency;
use crate::language::{Manifests, dependency_tables};

pub(super) const MANIFESTS: Manifests = Manifests {
    names: &["pyproject.toml", "setup.cfg", "setup.py"],
    lock_files: &["uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"],
    dependencies,
    tool_files: &[],
    generated_files: &["_pb2.py", "_pb2_grpc.py"],
};

fn dependencies(path: &RepoPath, text: &str) -> Vec<Dependency> {
    let name = path.file_name();
    let lists_requirements = (path.contains("requirements") || name.contains("constraints"))
        && (name.ends_with(".txt") || name.ends_with(".in"));
    match name {
        "pyproject.toml" | "Pipfile" => in_toml(&toml::from_str(text).unwrap_or_default()),
        "setup.py" => in_setup_script(text),
        "setup.cfg" => in_setup_settings(text),
        _ if lists_requirements => text.lines().filter_map(requirement).collect(),
        _ => Vec::new(),
    }
}

fn in_toml(manifest: &Value) -> Vec<Dependency> {
    const KEYS: &[&str] = &["requires", "packages", "dev-packages", "dependency-groups", "overrides", "sources"];
    // Under these, `packages` and `sources` are the project's own.
    const TOOLS: &[&str] = &["setuptools", "hatch", "mypy", "ruff", "coverage", "metadata"];
    let requirements =
        |list: &[Value]| -> Vec<_> { list.iter().filter_map(|line| requirement(line.as_str()?)).collect() };
    let mut dependencies = Vec::new();
    for (key, table) in dependency_tables(manifest, KEYS, TOOLS) {
        if let Some(list) = table.as_array().filter(|_| key != "packages") {
            dependencies.extend(requirements(list));
        }
        for (name, source) in table.as_object().into_iter().flatten() {
            let is_own =
                source["workspace"] == true || source["path"].as_str().is_some_and(|path| !path.starts_with('/'));
            match source {
                Value::Array(group) if group.iter().any(Value::is_string) => dependencies.extend(requirements(group)),
                _ if is_own => {}
                _ => dependencies.push(Dependency::of_entry(name, source)),
            }
        }
    }
    dependencies
}

fn in_setup_script(text: &str) -> Vec<Dependency> {
    static LIST: LazyLock<Regex> = LazyLock::new(|| {
        let name = "_requires?|[Rr]equire[a-z]*|REQUIRE[A-Z]*";
        Regex::new(&format!(r#"(?s)(?:{name})\s*=\s*(\[(?:"[^"]*"|'[^']*'|[^\]])*\]|\{{.*?\}})"#))
            .expect("a valid pattern")
    });
    let lists = LIST.captures_iter(text).filter_map(|found| found.get(1));
    lists.flat_map(|list| list.as_str().split(['"', '\'']).skip(1).step_by(2)).filter_map(requirement).collect()
}

fn in_setup_settings(text: &str) -> Vec<Dependency> {
    static LIST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(?:\w+_requires?\s*=(.*(?:\n[ \t]+.*)*)|\[options.extras_require\]((?:\n[^\[\n].*|\n)*))")
            .expect("a valid pattern")
    });
    let lists = LIST.captures_iter(text).filter_map(|found| found.get(1).or(found.get(2)));
    lists.flat_map(|list| list.as_str().lines()).filter_map(requirement).collect()
}

/// Parses one requirement line, as pip does. For an option or a URL, the whole line is the name.
fn requirement(line: &str) -> Option<Dependency> {
    let line = line.split(" #").next()?.trim().trim_end_matches('\\').trim();
    if line.is_empty() || ["#", "--hash", "-r", "-c", "-e ."].iter().any(|start| line.starts_with(start)) {
        return None;
    }
    let name_end = line.find(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter)).unwrap_or(line.len());
    let is_all_name = line.starts_with('-') || line[name_end..].starts_with([':', '+']);
    let (name, version) = line.split_at(if is_all_name { line.len() } else { name_end });
    Some(Dependency::new(name.to_lowercase().replace('_', "-"), version.replace(' ', "")))
}
