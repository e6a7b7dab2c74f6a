use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{NameTarget, folders, join};
use crate::graph::{Graph, folder};

/// The folders that could be on the import path.
#[derive(Default)]
pub(super) struct Roots {
    /// Where each top-level package is.
    packages: FxHashMap<String, Vec<String>>,
    projects: Vec<String>,
}

impl Roots {
    pub(super) fn add(&mut self, paths: &BTreeSet<&str>, path: &str) {
        let own = folder(path);
        let above = folder(folder(path));
        if !path.ends_with("__init__.py") {
            self.projects.extend([own.to_owned(), join(own, "src")].into_iter().take(200 - self.projects.len()));
        } else if !paths.contains(&*join(above, "__init__.py")) {
            self.packages.entry(own.rsplit('/').next().unwrap_or_default().into()).or_default().push(above.into());
        }
    }
}

pub(crate) fn resolve(graph: &Graph, from: &str, module: &str) -> Option<NameTarget> {
    let name = module.trim_start_matches('.');
    let path = name.replace('.', "/");
    let dots = module.len() - name.len();
    if dots > 0 {
        return module_at(graph, folders(from).nth(dots - 1)?, &path);
    }
    let roots = &graph.layout().python;
    let around = folders(from).filter(|it| graph.number(&join(it, "__init__.py")).is_none());
    let known = roots.packages.get(name.split('.').next()?).into_iter().flatten().chain(&roots.projects);
    let mut found =
        around.chain(known.map(String::as_str)).chain(["src", "lib"]).filter_map(|it| module_at(graph, it, &path));
    // A bare folder is a package only if no real one has its name.
    let first = found.next()?;
    if first.file().is_some() { Some(first) } else { found.find(|it| it.file().is_some()).or(Some(first)) }
}

pub(crate) fn module_at(graph: &Graph, folder: &str, path: &str) -> Option<NameTarget> {
    let path = join(folder, path);
    let file = graph.number(&join(&path, "__init__.py")).or_else(|| graph.number(&format!("{path}.py")));
    file.map(NameTarget::File)
        .or_else(|| (path.is_empty() || graph.has_folder(&path)).then_some(NameTarget::Folder(path)))
}
