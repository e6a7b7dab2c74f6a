//! Which file or package an import names, by each language's own rules.

mod javascript;
pub(crate) mod python;
mod rust;

use std::collections::BTreeSet;
use std::sync::Arc;

use switchback_state::State;
use switchback_syntax::Import;
use switchback_text::decode;

use crate::graph::{Graph, GraphNode, folder};

/// What a name can stand for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum NameTarget {
    Node(GraphNode),
    File(u32),
    /// A Python package with no `__init__.py`.
    Folder(String),
    /// See [`crate::graph::File::package`].
    Package(String),
}

impl NameTarget {
    pub(crate) fn node(&self) -> Option<GraphNode> {
        if let Self::Node(id) = self { Some(*id) } else { None }
    }

    pub(crate) fn file(&self) -> Option<u32> {
        if let Self::File(file) = self { Some(*file) } else { self.node().map(|it| it.file) }
    }
}

/// What the project files of a repository say about where its code is.
#[derive(Default)]
pub(crate) struct ModuleLayout {
    python: python::Roots,
    crates: rust::Crates,
    javascript: javascript::NodePackages,
    /// Each Go module's path, and its folder.
    go: Vec<(String, String)>,
}

/// Gives the content of a file.
type ReadFile<'a> = &'a dyn Fn(&str) -> Option<Arc<[u8]>>;

impl ModuleLayout {
    /// Whether it may depend on a file.
    pub(crate) fn reads(path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or_default();
        ["__init__.py", "pyproject.toml", "setup.py", "Cargo.toml", "package.json", "go.mod"].contains(&name)
            || name.ends_with(".json") && (path.contains("tsconfig") || name.starts_with("jsconfig"))
    }

    pub(crate) fn of<'a>(paths: impl Iterator<Item = &'a str>, read: ReadFile<'_>) -> Self {
        let mut layout = Self::default();
        let paths = BTreeSet::from_iter(paths.filter(|it| Self::reads(it)));
        for path in &paths {
            let text = || read(path).map(|it| decode(&it)).unwrap_or_default();
            match path.rsplit('/').next().unwrap_or_default() {
                "__init__.py" | "pyproject.toml" | "setup.py" => layout.python.add(&paths, path),
                "Cargo.toml" => layout.crates.add(folder(path), &text()),
                "package.json" => layout.javascript.add_package(folder(path), &text()),
                "tsconfig.json" | "jsconfig.json" => layout.javascript.add_aliases(read, path),
                "go.mod" => {
                    let name =
                        |line: &str| Some(line.strip_prefix("module")?.split_whitespace().next()?.replace('"', ""));
                    layout.go.extend(text().lines().find_map(name).map(|name| (name, folder(path).to_owned())));
                }
                _ => {}
            }
        }
        layout
    }
}

pub(crate) fn resolve(graph: &Graph, file: u32, import: &Import) -> Vec<NameTarget> {
    let from = graph.file(file);
    let module = &import.module;
    let found = match from.family {
        "python" => python::resolve(graph, &from.path, module),
        "rust" => rust::declared(graph, file, import),
        "javascript" => javascript::resolve(graph, &from.path, module).map(NameTarget::File),
        family => package(graph, family, module).map(NameTarget::Package),
    };
    Vec::from_iter(found)
}

/// Whether a name that leads to no file is meant to lead into the repository, and not to a package from outside.
pub(crate) fn is_of_project(graph: &Graph, file: u32, module: &str) -> bool {
    let from = graph.file(file);
    let first = module.split('.').next().unwrap_or_default();
    match from.family {
        "python" => python::resolve(graph, &from.path, first).is_some(),
        "javascript" => javascript::is_of_project(graph, &from.path, module),
        "rust" => matches!(first, "crate" | "super" | "self"),
        "go" => package(graph, "go", module).is_some(),
        // Java's packages of one project start alike, as `com.acme.web` and `com.acme.core` do.
        _ => from.package.strip_prefix("java:").and_then(|own| own.rsplit_once('.')).is_some_and(|(parent, _)| {
            parent.contains('.') && module.strip_prefix(parent).is_some_and(|rest| rest.starts_with('.'))
        }),
    }
}

/// The package that Go or Java means. See [`crate::graph::File::package`].
pub(crate) fn package(graph: &Graph, family: &str, module: &str) -> Option<String> {
    if family == "java" {
        return Some(format!("java:{module}"));
    }
    let within = graph.layout().go.iter().filter_map(|(name, folder)| {
        Some((module.strip_prefix(name).filter(|it| it.is_empty() || it.starts_with('/'))?, folder))
    });
    within.min_by_key(|it| it.0.len()).map(|(rest, folder)| format!("go:{}", join(folder, rest)))
}

/// A module that is a member of a file without being named in it.
pub(crate) fn child(graph: &Graph, file: u32, name: &str) -> Option<NameTarget> {
    let path = &graph.file(file).path;
    match path.strip_suffix("__init__.py") {
        Some(package) => python::module_at(graph, package, name),
        None => (name == "super" && path.ends_with(".rs")).then(|| rust::parent(graph, path)).flatten(),
    }
}

/// What a name means that no scope of a file has.
pub(crate) fn global(graph: &Graph, file: u32, name: &str) -> Vec<NameTarget> {
    let from = graph.file(file);
    if from.family == "rust" { rust::crate_named(graph, &from.path, name) } else { Vec::new() }
}

/// `path` from `folder`, without `.` and `..`.
pub fn join(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')).filter(|it| !matches!(*it, "" | ".")) {
        if part != ".." || parts.pop().is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}

/// The folders that hold a path, nearest first.
pub(crate) fn folders(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder(path)), |it| (!it.is_empty()).then(|| folder(it)))
}

pub(crate) fn read(state: &State, path: &str) -> Option<String> {
    state.read(path).map(|it| decode(&it))
}
