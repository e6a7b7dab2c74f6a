use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_text as text;

use crate::language::Modules;
use crate::{ClassScope, Import, ImportStyle, Importer, Module, ModuleResolver, NodeKind, ReadFile, SourceTree};

pub(super) const MODULES: Modules = Modules {
    is_layout_file: |path| path.file_name() == "Cargo.toml",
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

/// Returns the files that could declare the file at `path` with `mod name;`.
pub(super) fn parent_files(path: &RepoPath) -> Vec<RepoPathBuf> {
    let above = path.without_suffix("/mod.rs").unwrap_or(path).folder();
    let places = [above.with_suffix(".rs"), above.join("mod.rs"), above.join("lib.rs"), above.join("main.rs")];
    places.into_iter().filter(|place| place != path).collect()
}

#[derive(Default)]
struct Crates {
    /// Each library's root file, keyed by its package's folder.
    libraries: FxHashMap<RepoPathBuf, RepoPathBuf>,
    /// Each package's folder, keyed by every name under which its library is used.
    names: FxHashMap<String, RepoPathBuf>,
}

impl Crates {
    fn of(manifests: &BTreeSet<&RepoPath>, read: ReadFile<'_>) -> Self {
        let mut crates = Self::default();
        for path in manifests {
            if let Ok(manifest) = text::decode(&read(path).unwrap_or_default()).parse() {
                crates.add(path.folder(), &manifest);
            }
        }
        crates
    }

    fn add(&mut self, folder: &RepoPath, manifest: &toml::Table) {
        let setting = |table: &str, key: &str| manifest.get(table)?.get(key)?.as_str();
        self.libraries.insert(folder.into(), folder.join(setting("lib", "path").unwrap_or("src/lib.rs")));
        if let Some(name) = setting("lib", "name").or(setting("package", "name")) {
            self.names.insert(name.replace('-', "_"), folder.into());
        }
        let shared = manifest.get("workspace").and_then(|workspace| workspace.get("dependencies"));
        let tables = [manifest.get("dependencies"), manifest.get("dev-dependencies"), shared];
        for (name, source) in tables.into_iter().flatten().filter_map(toml::Value::as_table).flatten() {
            if let Some(path) = source.get("path").and_then(toml::Value::as_str) {
                self.names.insert(name.replace('-', "_"), folder.join(path));
            }
        }
    }
}

impl ModuleResolver for Crates {
    /// Finds the file of `mod name;`.
    fn resolve(&self, from: Importer<'_>, import: &Import) -> Option<Module> {
        if import.module.ends_with(".rs") {
            return from.tree.number(&from.path.folder().join(&import.module)).map(Module::File);
        }
        let mut ancestors = from.facts.ancestors(import.node).map(|node| &from.facts.nodes[node as usize]);
        let inline = ancestors.find(|node| node.kind == NodeKind::Module).map(|module| module.symbol.replace('.', "/"));
        let name = RepoPathBuf::from(inline.unwrap_or_default()).join(&import.module);
        let stems =
            [from.path.without_suffix(".rs").unwrap_or(from.path), from.path.folder()].map(|folder| folder.join(&name));
        let mut places = stems.iter().flat_map(|stem| [stem.with_suffix(".rs"), stem.join("mod.rs")]);
        places.find_map(|path| from.tree.number(&path)).map(Module::File)
    }

    fn is_of_project(&self, _from: Importer<'_>, module: &str) -> bool {
        matches!(module.split('.').next(), Some("crate" | "super" | "self"))
    }

    fn implicit_member(&self, tree: &dyn SourceTree, path: &RepoPath, name: &str) -> Option<Module> {
        if name != "super" {
            return None;
        }
        parent_files(path).iter().find_map(|parent| tree.number(parent)).map(Module::File)
    }

    /// Finds the root files of the crate `name`. There can be several, since a module may belong to both a library and
    /// a binary.
    fn global(&self, from: Importer<'_>, name: &str) -> Vec<Module> {
        let file = |path: &RepoPath| from.tree.number(path).map(Module::File);
        if name != "crate" {
            let library = self.names.get(name).and_then(|folder| self.libraries.get(folder));
            return Vec::from_iter(library.and_then(|path| file(path)));
        }
        let roots_in = |folder: &RepoPath| -> Vec<_> {
            let places =
                [Some(folder.join("lib.rs")), Some(folder.join("main.rs")), self.libraries.get(folder).cloned()];
            places.iter().flatten().filter_map(|path| file(path)).collect()
        };
        let is_root = ["bin", "tests", "examples", "benches"].contains(&from.path.folder().file_name());
        let nearest = from.path.folders().map(roots_in).find(|roots| !roots.is_empty());
        file(from.path).filter(|_| is_root).into_iter().chain(nearest.unwrap_or_default()).collect()
    }

    fn is_within(&self, inner: &RepoPath, outer: &RepoPath) -> bool {
        match outer.file_name() {
            name @ ("mod.rs" | "lib.rs" | "main.rs") => inner.starts_with(outer.trim_end_matches(name)),
            _ => inner.starts_with(&outer.replace(".rs", "/")),
        }
    }
}
