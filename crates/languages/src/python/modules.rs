use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use switchback_events::{RepoPath, RepoPathBuf};

use crate::language::Modules;
use crate::{ClassScope, Import, ImportStyle, Importer, Module, ModuleResolver, SourceTree};

pub(super) const MODULES: Modules = Modules {
    is_layout_file: |path| ["__init__.py", "pyproject.toml", "setup.py"].contains(&path.file_name()),
    resolver: |paths, _| Box::new(ImportRoots::of(paths)),
    package_of: |_, _| None,
    declaring_files: |_| Vec::new(),
    folder_files: &["__init__"],
    standard_prefix: "",
    import_style: ImportStyle::File,
    class_scope: ClassScope::Body,
    names_in_full: false,
    has_default_export: false,
    has_methods_anywhere: false,
    names_file_after_type: false,
};

const MOST_PROJECT_FOLDERS: usize = 200;

/// The folders that could be on the import path.
#[derive(Default)]
struct ImportRoots {
    /// The folders that hold a top-level package, by its name.
    packages: FxHashMap<String, Vec<RepoPathBuf>>,
    projects: Vec<RepoPathBuf>,
}

impl ImportRoots {
    fn of(layout_files: &BTreeSet<&RepoPath>) -> Self {
        let mut roots = Self::default();
        for path in layout_files {
            let own = path.folder();
            let above = own.folder();
            if !path.ends_with("__init__.py") {
                roots.projects.extend([own.to_owned(), own.join("src")]);
            } else if !layout_files.contains(&*above.join("__init__.py")) {
                roots.packages.entry(own.file_name().into()).or_default().push(above.into());
            }
        }
        roots.projects.truncate(MOST_PROJECT_FOLDERS);
        roots
    }

    fn find(&self, from: Importer<'_>, module: &str) -> Option<Module> {
        let name = module.trim_start_matches('.');
        let path = name.replace('.', "/");
        let dots = module.len() - name.len();
        if dots > 0 {
            return module_at(from.tree, from.path.folders().nth(dots - 1)?, &path);
        }
        let top = name.split('.').next()?;
        // Most imports are of other packages, and a monorepo has many roots to try.
        if !from.tree.may_have_name(top) {
            return None;
        }
        let around = from.path.folders().filter(|folder| from.tree.number(&folder.join("__init__.py")).is_none());
        let known = self.packages.get(top).into_iter().flatten().chain(&self.projects);
        let roots = around.chain(known.map(RepoPathBuf::as_path)).chain(["src", "lib"].map(RepoPath::new));
        // A folder without `__init__.py` is a package only if no regular package or module has its name.
        let mut bare_folder = None;
        for module in roots.filter_map(|root| module_at(from.tree, root, &path)) {
            if matches!(module, Module::File(_)) {
                return Some(module);
            }
            bare_folder.get_or_insert(module);
        }
        bare_folder
    }
}

impl ModuleResolver for ImportRoots {
    fn resolve(&self, from: Importer<'_>, import: &Import) -> Option<Module> {
        self.find(from, &import.module)
    }

    fn is_of_project(&self, from: Importer<'_>, module: &str) -> bool {
        self.find(from, module.split('.').next().unwrap_or_default()).is_some()
    }

    fn implicit_member(&self, tree: &dyn SourceTree, path: &RepoPath, name: &str) -> Option<Module> {
        let package = if path.ends_with(".py") { path.without_suffix("__init__.py")? } else { path };
        module_at(tree, package, name)
    }

    fn nearest(&self, from: Importer<'_>, module: &str) -> Option<Module> {
        let (package, _) = module.rsplit_once('.').filter(|(package, _)| !package.is_empty())?;
        self.find(from, package)
    }
}

fn module_at(tree: &dyn SourceTree, folder: &RepoPath, relative: &str) -> Option<Module> {
    let path = folder.join(relative);
    let file = tree.number(&path.join("__init__.py")).or_else(|| tree.number(&path.with_suffix(".py")));
    file.map(Module::File).or_else(|| (path.is_empty() || tree.has_folder(&path)).then_some(Module::Folder(path)))
}
