use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use switchback_text as text;

use crate::language::Modules;
use crate::paths::{file_name, folder, folders, join};
use crate::{ClassScope, Import, ImportStyle, Importer, Module, ModuleResolver, NodeKind, ReadFile, SourceTree};

pub(super) const MODULES: Modules = Modules {
    is_layout_file: |path| file_name(path) == "Cargo.toml",
    resolver: |manifests, read| Box::new(Crates::of(manifests, read)),
    package_of: |_, _| None,
    declaring_files: parent_files,
    folder_files: &["mod"],
    standard_prefix: "",
    import_style: ImportStyle::Path,
    class_scope: ClassScope::None,
    names_in_full: true,
    has_default_export: false,
    has_methods_anywhere: true,
    names_file_after_type: false,
};

/// The files in which `mod name;` would name the file at `path`.
pub(super) fn parent_files(path: &str) -> Vec<String> {
    let above = folder(path.strip_suffix("/mod.rs").unwrap_or(path));
    let places = [format!("{above}.rs"), join(above, "mod.rs"), join(above, "lib.rs"), join(above, "main.rs")];
    places.into_iter().filter(|place| place != path).collect()
}

#[derive(Default)]
struct Crates {
    /// The library's first file, by the folder of its package.
    libraries: FxHashMap<String, String>,
    /// That folder, by each name under which the library is used.
    names: FxHashMap<String, String>,
}

impl Crates {
    fn of(manifests: &BTreeSet<&str>, read: ReadFile<'_>) -> Self {
        let mut crates = Self::default();
        for path in manifests {
            if let Ok(manifest) = text::decode(&read(path).unwrap_or_default()).parse() {
                crates.add(folder(path), &manifest);
            }
        }
        crates
    }

    fn add(&mut self, folder: &str, manifest: &toml::Table) {
        let setting = |table: &str, key: &str| manifest.get(table)?.get(key)?.as_str();
        self.libraries.insert(folder.into(), join(folder, setting("lib", "path").unwrap_or("src/lib.rs")));
        if let Some(name) = setting("lib", "name").or(setting("package", "name")) {
            self.names.insert(name.replace('-', "_"), folder.into());
        }
        let shared = manifest.get("workspace").and_then(|workspace| workspace.get("dependencies"));
        let tables = [manifest.get("dependencies"), manifest.get("dev-dependencies"), shared];
        for (name, source) in tables.into_iter().flatten().filter_map(toml::Value::as_table).flatten() {
            if let Some(path) = source.get("path").and_then(toml::Value::as_str) {
                self.names.insert(name.replace('-', "_"), join(folder, path));
            }
        }
    }
}

impl ModuleResolver for Crates {
    /// Finds the file of `mod name;`.
    fn resolve(&self, from: Importer<'_>, import: &Import) -> Option<Module> {
        if import.module.ends_with(".rs") {
            return from.tree.number(&join(folder(from.path), &import.module)).map(Module::File);
        }
        let mut holders = from.facts.holders(import.node).map(|node| &from.facts.nodes[node as usize]);
        let inline = holders.find(|node| node.kind == NodeKind::Module).map(|module| module.symbol.replace('.', "/"));
        let name = join(&inline.unwrap_or_default(), &import.module);
        let stems = [from.path.trim_end_matches(".rs"), folder(from.path)].map(|folder| join(folder, &name));
        let mut places = stems.iter().flat_map(|stem| [format!("{stem}.rs"), join(stem, "mod.rs")]);
        places.find_map(|path| from.tree.number(&path)).map(Module::File)
    }

    fn is_of_project(&self, _from: Importer<'_>, module: &str) -> bool {
        matches!(module.split('.').next(), Some("crate" | "super" | "self"))
    }

    fn implicit_member(&self, tree: &dyn SourceTree, path: &str, name: &str) -> Option<Module> {
        if name != "super" {
            return None;
        }
        parent_files(path).iter().find_map(|parent| tree.number(parent)).map(Module::File)
    }

    /// Finds the first file of a crate. A module may belong to a library and a program alike.
    fn global(&self, from: Importer<'_>, name: &str) -> Vec<Module> {
        let file = |path: &str| from.tree.number(path).map(Module::File);
        if name != "crate" {
            let library = self.names.get(name).and_then(|folder| self.libraries.get(folder));
            return Vec::from_iter(library.and_then(|path| file(path)));
        }
        let roots_in = |folder: &str| -> Vec<_> {
            let places =
                [Some(join(folder, "lib.rs")), Some(join(folder, "main.rs")), self.libraries.get(folder).cloned()];
            places.iter().flatten().filter_map(|path| file(path)).collect()
        };
        let is_root = ["bin", "tests", "examples", "benches"].contains(&file_name(folder(from.path)));
        let nearest = folders(from.path).map(roots_in).find(|roots| !roots.is_empty());
        file(from.path).filter(|_| is_root).into_iter().chain(nearest.unwrap_or_default()).collect()
    }

    fn is_within(&self, inner: &str, outer: &str) -> bool {
        match file_name(outer) {
            name @ ("mod.rs" | "lib.rs" | "main.rs") => inner.starts_with(outer.trim_end_matches(name)),
            _ => inner.starts_with(&outer.replace(".rs", "/")),
        }
    }
}
