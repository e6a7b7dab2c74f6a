//! Finds the dependencies of one file, whichever syntax it uses for them.

use rustc_hash::{FxHashMap, FxHashSet};
use switchback_languages::{Import, ImportStyle, Module, UseKind};

use crate::graph::{Graph, GraphNode};
use crate::modules::NameTarget;
use crate::resolve::Resolver;

#[derive(Debug, Clone)]
pub struct Edge {
    pub to: ImportTarget,
    pub line: u32,
    pub kind: ImportKind,
    /// Whether the import names the target file directly, rather than reaching it through a re-export.
    pub is_spelled: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ImportTarget {
    File(u32),
    /// A name from outside the repository, with dots between its parts.
    Outside(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum ImportKind {
    Plain,
    /// An import that only a type checker follows.
    Types,
    /// An edge from a module to a module that it declares. Code that uses the outer one does not thereby use the inner.
    Inward,
    /// An edge to the file that defines a name which the imported file only re-exports.
    ThroughReexport,
}

impl Edge {
    pub fn file(&self) -> Option<u32> {
        if let ImportTarget::File(file) = self.to { Some(file) } else { None }
    }
}

/// What one file imports.
#[derive(Default)]
pub(super) struct FileImports {
    pub(super) edges: Vec<Edge>,
    /// The line and name of each project import that does not resolve to a file that was read.
    pub(super) unresolved: Vec<(u32, String)>,
}

/// The files of each package, without its tests.
pub(super) type PackageFiles<'g> = FxHashMap<&'g str, Vec<u32>>;

pub(super) fn packages(graph: &Graph) -> PackageFiles<'_> {
    let mut packages = PackageFiles::default();
    for (number, file) in
        graph.files().filter(|(_, file)| !file.package.is_empty() && !file.reading.facts.nodes.is_empty())
    {
        packages.entry(&file.package).or_default().push(number);
    }
    for files in packages.values_mut() {
        files.sort_by_key(|number| &graph.file(*number).path);
    }
    packages
}

/// Finds the dependencies of `file`. Each is listed once, at its first import or, failing that, its first use.
pub(super) fn of<'g>(
    graph: &'g Graph,
    resolver: &mut Resolver<'g>,
    packages: &PackageFiles<'_>,
    file: u32,
) -> FileImports {
    let facts = graph.facts(file);
    let language = graph.file(file).language;
    let style = language.modules.import_style;
    let mut finder = EdgeFinder { graph, resolver, packages, file, edges: Vec::new(), unresolved: Vec::new() };
    let is_code =
        |node: u32| !language.testing.has_marks || facts.nodes.get(node as usize).is_none_or(|holder| !holder.test);
    let is_import =
        |import: &&Import| ![Import::PACKAGE, Import::EMBEDDED].contains(&&*import.alias) && is_code(import.node);
    let mut imports = facts.imports.iter().filter(is_import).peekable();
    while let Some(import) = imports.next() {
        match style {
            ImportStyle::Path if import.module.is_empty() => {
                finder.path(import.node, &import.member, import.line, true)
            }
            ImportStyle::Path => {
                if finder.resolver.module(file, import).is_empty() {
                    finder.unresolved.push((import.line, import.module.clone()));
                }
            }
            _ if import.module.is_empty() => {}
            ImportStyle::Package | ImportStyle::Type => finder.package(import),
            // `import a.b` binds `a`, and imports `a.b`.
            ImportStyle::File if imports.peek().is_some_and(|next| next.at == import.at) => {}
            ImportStyle::File => finder.module(import),
        }
    }
    // Some languages can refer to anything by its full name, without an import.
    for used in
        facts.uses.iter().filter(|used| used.implied == 0 && used.how != UseKind::Instance && is_code(used.node))
    {
        let name = facts.name(used);
        let type_start =
            name.match_indices('.').map(|(at, _)| at).find(|at| name[at + 1..].starts_with(char::is_uppercase));
        match type_start {
            _ if !name.starts_with(|letter: char| letter.is_alphabetic() || letter == '_') => {}
            Some(at) if style == ImportStyle::Type && name.starts_with(char::is_lowercase) => {
                let (module, member) = name.split_at(at);
                finder.package(&Import {
                    module: module.into(),
                    member: member[1..].into(),
                    line: used.line,
                    ..Import::default()
                });
            }
            _ => finder.path(used.node, name, used.line, false),
        }
    }
    let mut edges = finder.edges;
    let mut seen = FxHashSet::default();
    edges.retain(|edge| {
        edge.to != ImportTarget::File(file) && seen.insert((edge.to.clone(), edge.kind, edge.is_spelled))
    });
    FileImports { edges, unresolved: finder.unresolved }
}

struct EdgeFinder<'a, 'g> {
    graph: &'g Graph,
    resolver: &'a mut Resolver<'g>,
    packages: &'a PackageFiles<'a>,
    file: u32,
    edges: Vec<Edge>,
    unresolved: Vec<(u32, String)>,
}

impl<'g> EdgeFinder<'_, 'g> {
    fn add(&mut self, to: ImportTarget, line: u32, kind: ImportKind) {
        self.edges.push(Edge { to, line, kind, is_spelled: kind != ImportKind::ThroughReexport });
    }

    fn outside(&mut self, module: &str, member: &str, line: u32) {
        let (modules, from) = self.graph.modules_of(self.file);
        if modules.is_of_project(from, module) {
            self.unresolved.push((line, module.to_owned()));
        }
        let prefix = self.graph.file(self.file).language.modules.standard_prefix;
        let name = format!("{}.{member}", module.strip_prefix(prefix).unwrap_or(module).replace('/', "."));
        self.add(ImportTarget::Outside(name.trim_end_matches('.').into()), line, ImportKind::Plain);
    }

    /// Adds the edges for an import of the style [`ImportStyle::File`].
    fn module(&mut self, import: &'g Import) {
        let named = match self.resolver.module(self.file, import).pop() {
            None => {
                let (modules, from) = self.graph.modules_of(self.file);
                modules.nearest(from, &import.module).map(NameTarget::from)
            }
            Some(module) if import.member.is_empty() => Some(module),
            Some(module) => self
                .graph
                .implicit_member(&module, &import.member)
                .filter(|inner| inner.file().is_some())
                .or(Some(module)),
        };
        let Some(named) = named.and_then(|named| named.file()) else {
            if import.module.starts_with('.') {
                self.unresolved.push((import.line, import.module.clone()));
            } else {
                self.outside(&import.module, &import.member, import.line);
            }
            return;
        };
        self.add(
            ImportTarget::File(named),
            import.line,
            if import.is_for_types { ImportKind::Types } else { ImportKind::Plain },
        );
        let meant = self.resolver.imported(self.file, import);
        for target in meant.iter().filter_map(NameTarget::file).filter(|target| *target != named) {
            self.add(ImportTarget::File(target), import.line, ImportKind::ThroughReexport);
        }
    }

    /// Adds the edges for an import of a package, or of a type in one. The types that a wildcard import brings in are
    /// found where they are used.
    fn package(&mut self, import: &Import) {
        let graph = self.graph;
        let Import { module, member, line, .. } = import;
        let (modules, from) = graph.modules_of(self.file);
        let files = match modules.resolve(from, import) {
            Some(Module::Package(package)) => self.packages.get(&*package),
            _ => None,
        };
        let Some(files) = files else { return self.outside(module, member, *line) };
        let class = member.split('.').next().unwrap_or_default();
        let holds = |file: &&u32| graph.named(class, Some(**file)).any(|id| graph.node(id).symbol == class);
        let meant = match files.iter().find(holds) {
            Some(file) => std::slice::from_ref(file),
            None if graph.file(self.file).language.modules.import_style == ImportStyle::Package => files,
            None => &files[..1],
        };
        for target in meant.iter() {
            self.add(ImportTarget::File(*target), *line, ImportKind::Plain);
        }
    }

    /// Adds the edge for a fully qualified name, following every re-export to its definition.
    fn path(&mut self, node: u32, name: &'g str, line: u32, is_import: bool) {
        let graph = self.graph;
        let from = self.graph.file(self.file);
        let style = from.language.modules.import_style;
        let steps = self.resolver.steps(GraphNode { file: self.file, node }, name);
        let steps: Vec<_> = steps.iter().filter_map(|step| step.first()).collect();
        let spelled = steps.iter().take_while(|step| step.node().is_none()).last().and_then(|step| step.file());
        let Some(to) = steps.iter().find_map(|step| step.node()).map(|id| id.file).or(spelled) else {
            let is_crate = style == ImportStyle::Path && name.contains('.') && name.starts_with(char::is_lowercase);
            if is_import || is_crate {
                self.outside(name, "", line);
            }
            return;
        };
        let (modules, _) = graph.modules_of(self.file);
        let kind =
            if modules.is_within(&graph.file(to).path, &from.path) { ImportKind::Inward } else { ImportKind::Plain };
        self.edges.push(Edge {
            to: ImportTarget::File(to),
            line,
            kind,
            is_spelled: style == ImportStyle::Type || spelled == Some(to),
        });
    }
}
