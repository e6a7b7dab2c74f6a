use std::collections::BTreeSet;

use switchback_events::{RepoPath, RepoPathBuf};
use switchback_text as text;

use crate::language::Modules;
use crate::{ClassScope, Import, ImportStyle, Importer, Module, ModuleResolver, ReadFile};

pub(super) const MODULES: Modules = Modules {
    is_layout_file: |path| path.file_name() == "go.mod",
    resolver: |manifests, read| Box::new(GoModules::of(manifests, read)),
    package_of: |path, _| Some(package_in(path.folder())),
    declaring_files: |_| Vec::new(),
    folder_files: &[],
    standard_prefix: "",
    import_style: ImportStyle::Package,
    class_scope: ClassScope::None,
    names_in_full: false,
    has_default_export: false,
    has_methods_anywhere: true,
    names_file_after_type: false,
};

fn package_in(folder: &RepoPath) -> String {
    format!("go:{folder}")
}

/// Each module's import path, and its folder.
struct GoModules(Vec<(String, RepoPathBuf)>);

impl GoModules {
    fn of(manifests: &BTreeSet<&RepoPath>, read: ReadFile<'_>) -> Self {
        let import_path = |line: &str| Some(line.strip_prefix("module")?.split_whitespace().next()?.replace('"', ""));
        let module =
            |path: &&RepoPath| Some((text::decode(&read(path)?).lines().find_map(import_path)?, path.folder().into()));
        Self(manifests.iter().filter_map(module).collect())
    }

    /// The folder of a package, in the innermost module that has it.
    fn folder_of(&self, package: &str) -> Option<RepoPathBuf> {
        let within = self.0.iter().filter_map(|(module, folder)| {
            let rest = package.strip_prefix(module).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some((folder, rest))
        });
        within.min_by_key(|(_, rest)| rest.len()).map(|(folder, rest)| folder.join(rest))
    }
}

impl ModuleResolver for GoModules {
    fn resolve(&self, _from: Importer<'_>, import: &Import) -> Option<Module> {
        Some(Module::Package(package_in(&self.folder_of(&import.module)?)))
    }

    fn is_of_project(&self, _from: Importer<'_>, module: &str) -> bool {
        self.folder_of(module).is_some()
    }
}
