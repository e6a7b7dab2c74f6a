//! What one file depends on, however that is spelled.

use rustc_hash::{FxHashMap, FxHashSet};
use switchback_syntax::{Import, UseKind};

use crate::graph::{Graph, GraphNode};
use crate::modules::{self, NameTarget};
use crate::resolve::Resolver;

#[derive(Debug, Clone)]
pub struct Edge {
    pub to: ImportTarget,
    pub line: u32,
    pub tie: ImportKind,
    /// The import names that file itself, and does not reach it through a re-export.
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
    /// Only a type checker follows it.
    Types,
    /// From a module of Rust's to one inside it. What uses the outer one does not thereby use the inner.
    Inward,
    /// To where a name is defined that Python or JavaScript takes from another module.
    Behind,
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
    /// The line and name of each import into the project that leads to no file that was read.
    pub(super) unresolved: Vec<(u32, String)>,
}

/// The files of each package of Go and Java, without its tests.
pub(super) type PackageFiles<'g> = FxHashMap<&'g str, Vec<u32>>;

pub(super) fn packages(graph: &Graph) -> PackageFiles<'_> {
    let mut packages = PackageFiles::default();
    for (number, file) in graph.files().filter(|it| !it.1.package.is_empty() && !it.1.reading.facts.nodes.is_empty()) {
        packages.entry(&file.package).or_default().push(number);
    }
    for files in packages.values_mut() {
        files.sort_by_key(|it| &graph.file(*it).path);
    }
    packages
}

/// Each dependency once, at its first import or, failing that, its first use.
pub(super) fn of<'g>(
    graph: &'g Graph,
    resolver: &mut Resolver<'g>,
    packages: &PackageFiles<'_>,
    file: u32,
) -> FileImports {
    let facts = graph.facts(file);
    let family = graph.file(file).family;
    let mut finder = EdgeFinder { graph, resolver, packages, file, edges: Vec::new(), unresolved: Vec::new() };
    let is_code = |node: u32| family == "python" || facts.nodes.get(node as usize).is_none_or(|it| !it.test);
    let is_import = |it: &&Import| ![Import::PACKAGE, Import::EMBEDDED].contains(&&*it.alias) && is_code(it.node);
    let mut imports = facts.imports.iter().filter(is_import).peekable();
    while let Some(import) = imports.next() {
        match family {
            // `import a.b` binds `a`, and imports `a.b`.
            "python" if imports.peek().is_some_and(|next| next.at == import.at) => {}
            "rust" if import.module.is_empty() => finder.path(import.node, &import.member, import.line, true),
            "rust" if finder.resolver.module(file, import).is_empty() => {
                finder.unresolved.push((import.line, import.module.clone()));
            }
            "rust" => {}
            _ if import.module.is_empty() => {}
            "go" | "java" => finder.package(&import.module, &import.member, import.line),
            _ => finder.module(import),
        }
    }
    // Rust and Java can name anything in full, with no import.
    for used in facts.uses.iter().filter(|it| it.implied == 0 && it.how != UseKind::Instance && is_code(it.node)) {
        let name = facts.name(used);
        match (family, name.match_indices('.').find(|it| name[it.0 + 1..].starts_with(char::is_uppercase))) {
            _ if !name.starts_with(|c: char| c.is_alphabetic() || c == '_') => {}
            ("java", Some((at, _))) if name.starts_with(char::is_lowercase) => {
                finder.package(&name[..at], &name[at + 1..], used.line)
            }
            _ => finder.path(used.node, name, used.line, false),
        }
    }
    let mut edges = finder.edges;
    let mut seen = FxHashSet::default();
    edges.retain(|it| it.to != ImportTarget::File(file) && seen.insert((it.to.clone(), it.tie, it.is_spelled)));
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
    fn add(&mut self, to: ImportTarget, line: u32, tie: ImportKind) {
        self.edges.push(Edge { to, line, tie, is_spelled: tie != ImportKind::Behind });
    }

    fn outside(&mut self, module: &str, member: &str, line: u32) {
        if modules::is_of_project(self.graph, self.file, module) {
            self.unresolved.push((line, module.to_owned()));
        }
        let name = format!("{}.{member}", module.trim_start_matches("node:").replace('/', "."));
        self.add(ImportTarget::Outside(name.trim_end_matches('.').into()), line, ImportKind::Plain);
    }

    /// Python and JavaScript.
    fn module(&mut self, import: &'g Import) {
        let graph = self.graph;
        let from = self.graph.file(self.file);
        let module = self.resolver.module(self.file, import).pop();
        let inner = || match module.as_ref()? {
            NameTarget::Folder(folder) => modules::python::module_at(graph, folder, &import.member),
            package => modules::child(graph, package.file()?, &import.member),
        };
        // The last part may be a module that is compiled.
        let outer = || {
            modules::python::resolve(graph, &from.path, import.module.rsplit_once('.').filter(|it| !it.0.is_empty())?.0)
        };
        let named = match from.family {
            "python" if module.is_none() => outer(),
            "python" if !import.member.is_empty() => inner().filter(|it| it.file().is_some()).or(module),
            _ => module,
        };
        let Some(named) = named.and_then(|it| it.file()) else {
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
        for it in meant.iter().filter_map(NameTarget::file).filter(|it| *it != named) {
            self.add(ImportTarget::File(it), import.line, ImportKind::Behind);
        }
    }

    /// Go imports all of a package. What Java takes with a star is found where it is used.
    fn package(&mut self, module: &str, member: &str, line: u32) {
        let graph = self.graph;
        let package = modules::package(graph, graph.file(self.file).family, module);
        let Some(files) = package.and_then(|it| self.packages.get(&*it)) else {
            return self.outside(module, member, line);
        };
        let class = member.split('.').next().unwrap_or_default();
        let holds = |file: &&u32| graph.named(class, Some(**file)).any(|it| graph.node(it).symbol == class);
        let meant = match files.iter().find(holds) {
            Some(file) => std::slice::from_ref(file),
            None if graph.file(self.file).family == "go" => files,
            None => &files[..1],
        };
        for it in meant.iter() {
            self.add(ImportTarget::File(*it), line, ImportKind::Plain);
        }
    }

    /// A name of Rust's or Java's, followed through every re-export to where it is defined.
    fn path(&mut self, node: u32, name: &'g str, line: u32, is_import: bool) {
        let graph = self.graph;
        let from = self.graph.file(self.file);
        let steps = self.resolver.steps(GraphNode { file: self.file, node }, name);
        let steps: Vec<_> = steps.iter().filter_map(|it| it.first()).collect();
        let spelled = steps.iter().take_while(|it| it.node().is_none()).last().and_then(|it| it.file());
        let Some(to) = steps.iter().find_map(|it| it.node()).map(|it| it.file).or(spelled) else {
            let is_crate = from.family == "rust" && name.contains('.') && name.starts_with(char::is_lowercase);
            if is_import || is_crate {
                self.outside(name, "", line);
            }
            return;
        };
        let module = ["mod.rs", "lib.rs", "main.rs"].iter().find_map(|it| from.path.strip_suffix(it));
        let inside =
            module.filter(|it| it.is_empty() || it.ends_with('/')).map_or(from.path.replace(".rs", "/"), Into::into);
        let tie = if from.family == "rust" && graph.file(to).path.starts_with(&inside) {
            ImportKind::Inward
        } else {
            ImportKind::Plain
        };
        self.edges.push(Edge {
            to: ImportTarget::File(to),
            line,
            tie,
            is_spelled: from.family == "java" || spelled == Some(to),
        });
    }
}
