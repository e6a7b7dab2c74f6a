use rustc_hash::FxHashMap;
use serde_json::Value;

use super::{ReadFile, decode, folders, join};
use crate::graph::{Graph, folder};

const EXTENSIONS: &[&str] = &["ts", "tsx", "js", "jsx", "mjs", "cjs", "mts", "cts", "d.ts"];

#[derive(Default)]
pub(super) struct NodePackages {
    /// What a name may be rewritten to anywhere, as workspaces have it.
    everywhere: PathPatterns,
    /// The same below one folder: `paths`, `baseUrl` and `imports`.
    below: FxHashMap<String, PathPatterns>,
    /// What an import of a folder leads to.
    mains: FxHashMap<String, String>,
}

/// Patterns with at most one `*`, each with a path that it stands for.
type PathPatterns = Vec<(String, String)>;

impl NodePackages {
    pub(super) fn add_package(&mut self, folder: &str, text: &str) {
        let package: Value = serde_json::from_str(text).unwrap_or_default();
        let rules = |pattern: String, value: &Value| {
            strings(value).into_iter().map(move |it| (pattern.clone(), join(folder, &it)))
        };
        let entries = |key: &str| package[key].as_object().into_iter().flatten();
        self.below
            .entry(folder.into())
            .or_default()
            .extend(entries("imports").flat_map(|(it, to)| rules(it.clone(), to)));
        self.mains.extend(package["main"].as_str().map(|it| (folder.into(), join(folder, it))));
        let Some(name) = package["name"].as_str() else { return };
        for (key, value) in entries("exports") {
            self.everywhere.extend(rules(format!("{name}{}", key.strip_prefix('.').unwrap_or_default()), value));
        }
        let mains = ["source", "exports", "module", "main", "types"].map(|it| &package[it]);
        self.everywhere.extend(mains.into_iter().filter(|it| it.is_string()).flat_map(|it| rules(name.into(), it)));
        let usual = [("", "src"), ("", ""), ("/*", "src/*"), ("/*", "*")];
        self.everywhere.extend(usual.map(|(rest, path)| (format!("{name}{rest}"), join(folder, path))));
    }

    pub(super) fn add_aliases(&mut self, read: ReadFile<'_>, path: &str) {
        let load = |path: String| {
            Some((
                json5::from_str::<Value>(&read(&path).map(|it| decode(&it)).filter(|it| is_shallow(it))?).ok()?,
                path,
            ))
        };
        let mut chain = Vec::from_iter(load(path.into()));
        for index in 0..8 {
            let Some((settings, path)) = chain.get(index) else { break };
            let named = strings(&settings["extends"]).into_iter().chain(strings(&settings["references"]));
            let named: Vec<_> = named.map(|it| join(folder(path), &it)).collect();
            chain.extend(named.into_iter().filter_map(|it| load(format!("{}.json", it.trim_end_matches(".json")))));
        }
        let option = |key: &str| {
            chain.iter().map(|(it, path)| (&it["compilerOptions"][key], folder(path))).find(|(it, _)| !it.is_null())
        };
        let base = option("baseUrl").and_then(|(url, folder)| Some(join(folder, url.as_str()?)));
        let rules = self.below.entry(folder(path).into()).or_default();
        if let Some((Value::Object(paths), folder)) = option("paths") {
            for (pattern, targets) in paths.iter().rev() {
                rules.extend(
                    strings(targets).iter().map(|it| (pattern.clone(), join(base.as_deref().unwrap_or(folder), it))),
                );
            }
        }
        rules.extend(base.map(|it| ("*".into(), join(&it, "*"))));
    }
}

/// The reader of JSON with comments recurses.
fn is_shallow(text: &str) -> bool {
    text.matches(['[', '{']).count() < 500
}

fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(values) => values.iter().flat_map(strings).collect(),
        Value::Object(values) => values.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

pub(super) fn resolve(graph: &Graph, from: &str, module: &str) -> Option<u32> {
    if module.starts_with('.') {
        let path = join(folder(from), module);
        return file_at(graph, &path).or_else(|| file_at(graph, graph.layout().javascript.mains.get(&path)?));
    }
    let packages = &graph.layout().javascript;
    let rules = folders(from).filter_map(|it| packages.below.get(it)).flatten().chain(&packages.everywhere);
    rules.into_iter().find_map(|(pattern, path)| {
        let rest = match pattern.split_once('*') {
            Some((start, end)) => module.strip_prefix(start)?.strip_suffix(end)?,
            None => (pattern == module).then_some("")?,
        };
        file_at(graph, &path.replace('*', rest))
    })
}

/// Whether a name is an alias, a package of the workspace, or a path from the top.
pub(super) fn is_of_project(graph: &Graph, from: &str, module: &str) -> bool {
    let packages = &graph.layout().javascript;
    let mut rules = folders(from).filter_map(|folder| packages.below.get(folder)).flatten().chain(&packages.everywhere);
    let matches = |pattern: &str| match pattern.split_once('*') {
        Some((start, end)) => !start.is_empty() && module.starts_with(start) && module.ends_with(end),
        None => pattern == module,
    };
    // No package's name starts so. A bundler's settings say what these mean.
    module.starts_with(['~', '#', '$', '/'])
        || module.starts_with("@/")
        || module.split_once('/').is_some_and(|(first, _)| graph.has_folder(first))
        || rules.any(|(pattern, _)| matches(pattern))
}

/// TypeScript imports `a.ts` as `a.js`.
fn file_at(graph: &Graph, path: &str) -> Option<u32> {
    let stem = path.rsplit_once('.').filter(|it| EXTENSIONS.contains(&it.1)).map_or(path, |it| it.0);
    let with = |stem: &str| EXTENSIONS.iter().find_map(|it| graph.number(&format!("{stem}.{it}")));
    graph.number(path).or_else(|| with(stem)).or_else(|| with(&join(path, "index")))
}
