//! Asks each language which file or package an import names.

use std::collections::BTreeSet;

use switchback_events::{RepoPath, RepoPathBuf};
use switchback_languages::{Importer, LANGUAGES, Language, Module, ModuleResolver, ReadFile, SourceTree};
use switchback_state::State;
use switchback_text as text;

use crate::graph::{Graph, GraphNode};

/// What a name can stand for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum NameTarget {
    Node(GraphNode),
    File(u32),
    /// A package that is a folder, with no file of its own.
    Folder(RepoPathBuf),
    /// See [`crate::graph::GraphFile::package`].
    Package(String),
}

impl NameTarget {
    pub(crate) fn node(&self) -> Option<GraphNode> {
        if let Self::Node(id) = self { Some(*id) } else { None }
    }

    pub(crate) fn file(&self) -> Option<u32> {
        if let Self::File(file) = self { Some(*file) } else { self.node().map(|node| node.file) }
    }
}

impl From<Module> for NameTarget {
    fn from(module: Module) -> Self {
        match module {
            Module::File(file) => Self::File(file),
            Module::Folder(folder) => Self::Folder(folder),
            Module::Package(package) => Self::Package(package),
        }
    }
}

/// What the project files of a repository say about where its code is: a resolver for each of [`LANGUAGES`].
pub(crate) struct ModuleLayout(pub(crate) Vec<Box<dyn ModuleResolver>>);

impl ModuleLayout {
    /// Whether the layout may depend on the file at `path`.
    pub(crate) fn reads(path: &RepoPath) -> bool {
        LANGUAGES.iter().any(|language| (language.modules.is_layout_file)(path))
    }

    pub(crate) fn of<'a>(paths: impl Iterator<Item = &'a RepoPath>, read: ReadFile<'_>) -> Self {
        let paths: Vec<_> = paths.filter(|path| Self::reads(path)).collect();
        let resolver = |language: &&Language| {
            let own: BTreeSet<_> =
                paths.iter().copied().filter(|path| (language.modules.is_layout_file)(path)).collect();
            (language.modules.resolver)(&own, read)
        };
        Self(LANGUAGES.iter().map(resolver).collect())
    }

    pub(crate) fn of_language(&self, language: &Language) -> &dyn ModuleResolver {
        let index = LANGUAGES.iter().position(|known| *known == language).expect("the language is registered");
        &*self.0[index]
    }
}

impl SourceTree for Graph {
    fn number(&self, path: &RepoPath) -> Option<u32> {
        Graph::number(self, path)
    }

    fn has_folder(&self, folder: &RepoPath) -> bool {
        Graph::has_folder(self, folder)
    }

    fn may_have_name(&self, name: &str) -> bool {
        Graph::may_have_name(self, name)
    }
}

impl Graph {
    /// Returns the resolver for a file's language, and the file as an `Importer` for that resolver.
    pub(crate) fn modules_of(&self, file: u32) -> (&dyn ModuleResolver, Importer<'_>) {
        let from = self.file(file);
        (self.layout().of_language(from.language), Importer { tree: self, path: &from.path, facts: self.facts(file) })
    }

    /// Finds the module `name` that is a member of a file or a folder without being declared in it.
    pub(crate) fn implicit_member(&self, parent: &NameTarget, name: &str) -> Option<NameTarget> {
        let member = match parent {
            NameTarget::Folder(folder) => {
                self.layout().0.iter().find_map(|modules| modules.implicit_member(self, folder, name))
            }
            _ => {
                let (modules, parent) = self.modules_of(parent.file()?);
                modules.implicit_member(self, parent.path, name)
            }
        };
        member.map(NameTarget::from)
    }
}

pub(crate) fn read(state: &State, path: &RepoPath) -> Option<String> {
    state.read(path).map(|bytes| text::decode(&bytes))
}
