use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use switchback_events::RepoPath;

use crate::Dependency;
use crate::language::{Manifests, dependency_tables, locked_packages};

pub(super) const MANIFESTS: Manifests = Manifests {
    names: &["pyproject.toml", "setup.cfg", "setup.py"],
    lock_files: &["uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"],
    dependencies,
    tool_files: &[],
    generated_files: &["_pb2.py", "_pb2_grpc.py"],
};

const PYPI: &[&str] = &["https://pypi.org", "https://files.pythonhosted.org"];

fn dependencies(path: &RepoPath, text: &str) -> Vec<Dependency> {
    let name = path.file_name();
    let lists_requirements = (path.contains("requirements") || name.contains("constraints"))
        && (name.ends_with(".txt") || name.ends_with(".in"));
    match name {
        "pyproject.toml" | "Pipfile" => in_toml(&toml::from_str(text).unwrap_or_default()),
        "setup.py" => in_setup_script(text),
        "setup.cfg" => in_setup_settings(text),
        "uv.lock" | "poetry.lock" | "pdm.lock" => locked_packages(text, PYPI),
        "Pipfile.lock" => in_pipenv_lock(&serde_json::from_str(text).unwrap_or_default()),
        _ if lists_requirements => in_requirements(text),
        _ => Vec::new(),
    }
}

fn in_requirements(text: &str) -> Vec<Dependency> {
    // A compiled list says what each of its packages is needed by.
    let is_compiled = text.lines().any(|line| line.trim_start().starts_with("# via"));
    let listed = text.lines().filter_map(requirement);
    listed.map(|dependency| if is_compiled { dependency.locked("") } else { dependency }).collect()
}

fn in_pipenv_lock(lock: &Value) -> Vec<Dependency> {
    let entries = ["default", "develop"].into_iter().filter_map(|group| lock[group].as_object()).flatten();
    let read = |(name, entry): (&String, &Value)| {
        let source = Dependency::of_entry(name, entry).source;
        let version = entry["version"].as_str().unwrap_or_default();
        Dependency::new(name, version).coming_from(if source == "pypi" { "" } else { &source }).locked("")
    };
    entries.map(read).chain(indexes(&lock["_meta"]["sources"])).collect()
}

/// Reads a list of package indexes, other than PyPI.
fn indexes(list: &Value) -> impl Iterator<Item = Dependency> {
    let addresses = list.as_array().into_iter().flatten().filter_map(|index| index["url"].as_str().or(index.as_str()));
    let others = addresses.filter(|address| !address.starts_with("https://pypi.org/"));
    others.map(|address| Dependency::new("index", "").coming_from(address))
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
            match source {
                Value::Array(group) if group.iter().any(Value::is_string) => dependencies.extend(requirements(group)),
                _ if source["workspace"] == true => {}
                _ => dependencies.push(Dependency::of_entry(name, source)),
            }
        }
    }
    let tools = &manifest["tool"];
    let uv = &tools["uv"];
    let index_url = Value::from(vec![uv["index-url"].clone()]);
    let of_tools = [&tools["poetry"]["source"], &tools["pdm"]["source"], &uv["index"], &uv["extra-index-url"]];
    dependencies.extend(of_tools.into_iter().chain([&index_url, &manifest["source"]]).flat_map(indexes));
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

/// Parses one requirement line, as pip does. For an option or a URL, the line is the name, without any revision.
fn requirement(line: &str) -> Option<Dependency> {
    let line = line.split(" #").next()?.trim().trim_end_matches('\\').trim();
    if line.is_empty() || ["#", "--hash", "-r", "-c", "-e ."].iter().any(|start| line.starts_with(start)) {
        return None;
    }
    let name_end = line.find(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter)).unwrap_or(line.len());
    let is_all_name = line.starts_with('-') || line[name_end..].starts_with([':', '+']);
    if is_all_name {
        let source = Dependency::default().coming_from(line).source;
        return Some(Dependency::new(&source, line).coming_from(&source));
    }
    let (name, version) = line.split_at(name_end);
    let address = version.split(';').next()?.split_once('@').map_or("", |(_, address)| address.trim());
    Some(Dependency::new(name.to_lowercase().replace('_', "-"), version.replace(' ', "")).coming_from(address))
}
