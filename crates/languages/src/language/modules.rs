use std::collections::BTreeSet;
use std::sync::Arc;

use switchback_events::{RepoPath, RepoPathBuf};

use crate::{Facts, Import};

/// How a language's files refer to each other.
pub struct Modules {
    /// Whether a file says where modules are, as a manifest does.
    pub is_layout_file: fn(&RepoPath) -> bool,
    /// Builds a resolver from all the layout files.
    pub resolver: fn(&BTreeSet<&RepoPath>, ReadFile<'_>) -> Box<dyn ModuleResolver>,
    /// Returns a file's package, in a language where the files of one package see each other's names.
    pub package_of: fn(&RepoPath, &Facts) -> Option<String>,
    /// The files that could declare a new file as a module, the likeliest first.
    pub declaring_files: fn(&RepoPath) -> Vec<RepoPathBuf>,
    /// The names of the files that stand for their folder, as `index` does, without the extension.
    pub folder_files: &'static [&'static str],
    /// The optional prefix of a standard library module's name, such as `node:`.
    pub standard_prefix: &'static str,

    pub import_style: ImportStyle,
    pub class_scope: ClassScope,
    /// Whether code can refer to another file's definition by its full name, without an import.
    pub names_in_full: bool,
    /// Whether a module that is imported as a whole stands for its `default` export.
    pub has_default_export: bool,
    /// Whether a type's methods may be defined in other files.
    pub has_methods_anywhere: bool,
    /// Whether a file must be named after the type that it defines.
    pub names_file_after_type: bool,
}

/// What an import names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ImportStyle {
    /// A file, which is loaded while the program runs.
    File,
    /// All the files of a package.
    Package,
    /// One type of a package.
    Type,
    /// Any item, by its path through a tree of modules. A module sees nothing of the one around it.
    Path,
}

/// Which code sees the members of a class without naming the class or its object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClassScope {
    None,
    /// The class's own statements, but not its methods.
    Body,
    Methods,
}

/// Gives the content of a file of the repository.
pub type ReadFile<'a> = &'a dyn Fn(&RepoPath) -> Option<Arc<[u8]>>;

/// The source files of a repository, each known by a number.
pub trait SourceTree {
    fn number(&self, path: &RepoPath) -> Option<u32>;
    /// Whether any source file lies below a folder.
    fn has_folder(&self, folder: &RepoPath) -> bool;

    /// Whether some source file, without its extension, or some folder above one may have this name.
    fn may_have_name(&self, name: &str) -> bool;
}

/// The file that contains an import.
#[derive(Clone, Copy)]
pub struct Importer<'a> {
    pub tree: &'a dyn SourceTree,
    pub path: &'a RepoPath,
    pub facts: &'a Facts,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Module {
    File(u32),
    /// A package that is a folder, with no file of its own.
    Folder(RepoPathBuf),
    /// A package, by the name that [`Modules::package_of`] gives it.
    Package(String),
}

/// Finds what an import names, in one repository.
pub trait ModuleResolver: Send + Sync {
    fn resolve(&self, from: Importer<'_>, import: &Import) -> Option<Module>;

    /// Whether a module name that resolves to no file is meant to be part of the repository, rather than an external
    /// package.
    fn is_of_project(&self, from: Importer<'_>, module: &str) -> bool;

    /// Finds the module `name` that is a member of the file or folder at `path` without being declared in it.
    fn implicit_member(&self, _tree: &dyn SourceTree, _path: &RepoPath, _name: &str) -> Option<Module> {
        None
    }

    /// Resolves a name that is not defined in any of the file's scopes.
    fn global(&self, _from: Importer<'_>, _name: &str) -> Vec<Module> {
        Vec::new()
    }

    /// The module that stands in for one that has no source, such as a compiled one.
    fn nearest(&self, _from: Importer<'_>, _module: &str) -> Option<Module> {
        None
    }

    /// Whether the module at `inner` is declared within the one at `outer`.
    fn is_within(&self, _inner: &RepoPath, _outer: &RepoPath) -> bool {
        false
    }
}
