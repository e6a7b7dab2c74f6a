use rustc_hash::FxHashMap;
use switchback_syntax::{Import, NodeKind};

use super::{NameTarget, folders, join};
use crate::graph::{Graph, folder};

#[derive(Default)]
pub(super) struct Crates {
    /// The library's first file, by the folder of its package.
    libraries: FxHashMap<String, String>,
    /// That folder, by each name under which the library is used.
    names: FxHashMap<String, String>,
}

impl Crates {
    pub(super) fn add(&mut self, folder: &str, manifest: &str) {
        let Ok(manifest) = manifest.parse::<toml::Table>() else { return };
        let text = |table: &str, key: &str| manifest.get(table)?.get(key)?.as_str();
        self.libraries.insert(folder.into(), join(folder, text("lib", "path").unwrap_or("src/lib.rs")));
        self.names
            .extend(text("lib", "name").or(text("package", "name")).map(|it| (it.replace('-', "_"), folder.into())));
        let shared = manifest.get("workspace").and_then(|it| it.get("dependencies"));
        let tables = [manifest.get("dependencies"), manifest.get("dev-dependencies"), shared];
        for (name, source) in tables.into_iter().flatten().filter_map(toml::Value::as_table).flatten() {
            let path = source.get("path").and_then(toml::Value::as_str);
            self.names.extend(path.map(|path| (name.replace('-', "_"), join(folder, path))));
        }
    }
}

/// The file of `mod name;`.
pub(super) fn declared(graph: &Graph, file: u32, import: &Import) -> Option<NameTarget> {
    let path = &graph.file(file).path;
    let facts = graph.facts(file);
    if import.module.ends_with(".rs") {
        return graph.number(&join(folder(path), &import.module)).map(NameTarget::File);
    }
    let inline = facts.holders(import.node).map(|it| &facts.nodes[it as usize]).find(|it| it.kind == NodeKind::Module);
    let name = join(&inline.map(|it| it.symbol.replace('.', "/")).unwrap_or_default(), &import.module);
    let places = [path.trim_end_matches(".rs"), folder(path)].map(|it| join(it, &name));
    places
        .iter()
        .flat_map(|it| [format!("{it}.rs"), join(it, "mod.rs")])
        .find_map(|it| graph.number(&it))
        .map(NameTarget::File)
}

pub(super) fn parent(graph: &Graph, path: &str) -> Option<NameTarget> {
    let above = folder(path.strip_suffix("/mod.rs").unwrap_or(path));
    let places = [format!("{above}.rs"), join(above, "mod.rs"), join(above, "lib.rs"), join(above, "main.rs")];
    places.iter().filter(|it| *it != path).find_map(|it| graph.number(it)).map(NameTarget::File)
}

/// The first file of a crate in the repository. A module may belong to a library and a program alike.
pub(super) fn crate_named(graph: &Graph, from: &str, name: &str) -> Vec<NameTarget> {
    let crates = &graph.layout().crates;
    if name != "crate" {
        let library = crates.names.get(name).and_then(|it| crates.libraries.get(it));
        return Vec::from_iter(library.and_then(|it| graph.number(it)).map(NameTarget::File));
    }
    let roots = |folder: &str| {
        let places =
            [Some(join(folder, "lib.rs")), Some(join(folder, "main.rs")), crates.libraries.get(folder).cloned()];
        places.iter().flatten().filter_map(|it| graph.number(it)).map(NameTarget::File).collect::<Vec<_>>()
    };
    let is_root = ["bin", "tests", "examples", "benches"].iter().any(|it| folder(from).rsplit('/').next() == Some(it));
    let own = graph.number(from).filter(|_| is_root).map(NameTarget::File);
    own.into_iter().chain(folders(from).map(roots).find(|it| !it.is_empty()).unwrap_or_default()).collect()
}
