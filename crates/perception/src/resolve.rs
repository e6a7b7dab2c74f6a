//! Resolves names, using the scopes and imports around them. Only a member of a value of unknown type is guessed by its
//! name, and such a link is marked as a guess.

use rustc_hash::{FxHashMap, FxHashSet};
use switchback_languages::{ClassScope, Import, ImportStyle, NodeKind, Use, UseKind};

use crate::graph::{Graph, GraphNode};
use crate::modules::NameTarget;

/// The maximum number of methods with the same name for which a guess is made. With more, the name says nothing about
/// which one is meant.
const MOST_NAMESAKES: usize = 8;
/// The method names of the languages' built-in strings and collections. A value of unknown type is far more likely to
/// be one of those than one of the project's types.
const STOCK: &str = "add append as_ref as_str clear clone close collect contains copy count decode encode equals \
    expect extend filter find format get index insert into is_empty items iter join keys len length lower map match next \
    pop push put read remove replace set size sort split strip to_string toString unwrap update values write";
/// The maximum length of a chain of re-exports or base classes.
const LONGEST_CHAIN: usize = 24;

/// One use of one definition.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reference {
    pub(crate) from: GraphNode,
    pub(crate) to: GraphNode,
    /// An offset at or shortly before the name.
    pub(crate) at: u32,
    pub(crate) line: u32,
    pub(crate) how: UseKind,
    /// For a guess, the number of definitions that the name could refer to. 0 if the link is certain.
    pub(crate) namesakes: u8,
}

impl Reference {
    pub(crate) fn weight(&self) -> f64 {
        if self.namesakes == 0 { 1.0 } else { 0.4 / f64::from(self.namesakes) }
    }
}

pub(crate) struct Resolver<'g> {
    graph: &'g Graph,
    known: FxHashMap<MemberQuery<'g>, Vec<NameTarget>>,
    /// The queries made while answering the outermost one. They are not repeated, which breaks cycles.
    asked: FxHashSet<MemberQuery<'g>>,
    depth: usize,
    /// Resolved modules, keyed by the importer's language and folder, and the module's name as written.
    modules: FxHashMap<[&'g str; 3], Vec<NameTarget>>,
    /// Cached guesses, keyed by language, name, and whether the name is called.
    guesses: FxHashMap<(&'g str, &'g str, bool), Vec<GraphNode>>,
}

/// A lookup of a member: its owner and its name.
type MemberQuery<'g> = (NameTarget, &'g str);

impl<'g> Resolver<'g> {
    pub(crate) fn new(graph: &'g Graph) -> Self {
        Self {
            graph,
            known: FxHashMap::default(),
            asked: FxHashSet::default(),
            depth: 0,
            modules: FxHashMap::default(),
            guesses: FxHashMap::default(),
        }
    }

    /// Returns a reference for everything that one node uses or imports.
    pub(crate) fn links(&mut self, from: GraphNode) -> Vec<Reference> {
        let graph = self.graph;
        let mut links = Vec::new();
        let facts = graph.facts(from.file);
        let line = *graph.node(from).lines.start() as u32;
        for used in facts.uses_in(from.node).filter(|usage| usage.how != UseKind::Instance) {
            let name = facts.name(used);
            let link = Reference { from, to: from, at: used.at, line: used.line, how: used.how, namesakes: 0 };
            let steps = self.steps(from, name);
            let last = name.matches('.').count();
            let is_special = name.starts_with([Use::OWN, Use::PARENT].map(|mark| mark.as_bytes()[0] as char));
            for (step, targets) in steps.iter().enumerate().skip(usize::from(used.implied).max(is_special.into())) {
                let how = if step == last { used.how } else { UseKind::Mention };
                links.extend(targets.iter().filter_map(NameTarget::node).map(|to| Reference { to, how, ..link }));
            }
            let is_own = name.starts_with(Use::UNKNOWN) || is_special || used.implied > 0;
            let is_of_value = steps.last().map_or(is_own, |step| step.iter().any(|target| target.node().is_some()));
            if steps.len() <= last && last > 0 && is_of_value {
                let member = name.rsplit('.').next().unwrap_or_default();
                let guesses = self.guess(from, member, used.how);
                let is_stock = !guesses.is_empty() && STOCK.split(' ').any(|part| part == member);
                let namesakes = if is_stock { u8::MAX } else { guesses.len() as u8 };
                links.extend(guesses.iter().map(|&to| Reference { to, namesakes, ..link }));
            }
        }
        for import in facts.imports.iter().filter(|import| import.node == from.node && import.alias != Import::PACKAGE)
        {
            let mut targets = self.imported(from.file, import);
            if graph.file(from.file).language.modules.has_default_export
                && import.member.is_empty()
                && import.alias != Import::ALL
            {
                targets = self.members(&targets, "default");
            }
            let how = if import.alias == Import::EMBEDDED { UseKind::Base } else { UseKind::Import };
            let link = |to| Reference { from, to, at: import.at, line, how, namesakes: 0 };
            links.extend(targets.iter().filter_map(NameTarget::node).map(link));
        }
        links
    }

    /// Returns the dotted names in a node that refer to imports from outside the repository, with aliases expanded.
    pub(crate) fn foreign(&mut self, id: GraphNode) -> Vec<String> {
        let facts = self.graph.facts(id.file);
        let mut names = Vec::new();
        for name in facts.uses_in(id.node).map(|usage| facts.name(usage)) {
            let (head, rest) = name.split_once('.').unwrap_or((name, ""));
            let import = facts.imports.iter().find(|import| import.alias == head);
            let parts = import.map_or([head, "", rest], |import| [&*import.module, &*import.member, rest]);
            let whole =
                parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".").replace('/', ".");
            let is_rooted = import.is_some() || !rest.is_empty() && head.starts_with(char::is_alphabetic);
            if is_rooted && self.visible(id, head).is_empty() && !names.contains(&whole) {
                names.push(whole);
            }
        }
        names
    }

    /// The files that a file imports, or takes a name from.
    pub(crate) fn imported_files(&mut self, file: u32) -> Vec<u32> {
        let imports = self.graph.facts(file).imports.iter().filter(|import| import.alias != Import::PACKAGE);
        imports.flat_map(|import| self.imported(file, import)).filter_map(|target| target.file()).collect()
    }

    fn guess(&mut self, from: GraphNode, name: &'g str, how: UseKind) -> &[GraphNode] {
        let graph = self.graph;
        let language = self.graph.file(from.file).language;
        let is_call = how == UseKind::Call;
        let is_member = |id: &GraphNode| {
            let node = graph.node(*id);
            let is_alike = graph.file(id.file).language == language;
            is_alike && !node.test && (!is_call || node.kind != NodeKind::Value) && node.symbol.contains('.')
        };
        self.guesses.entry((language.name, name, is_call)).or_insert_with(|| {
            let found: Vec<_> = graph.named(name, None).take(50).filter(is_member).take(MOST_NAMESAKES + 1).collect();
            if found.len() <= MOST_NAMESAKES { found } else { Vec::new() }
        })
    }

    /// Resolves each part of a dotted name in turn, stopping at the first that cannot be resolved.
    pub(crate) fn steps(&mut self, at: GraphNode, name: &'g str) -> Vec<Vec<NameTarget>> {
        let mut parts = name.split('.').take(LONGEST_CHAIN);
        let mut steps = Vec::new();
        let mut targets = self.visible(at, parts.next().unwrap_or_default());
        while !targets.is_empty() {
            let next = parts.next().map(|part| self.members(&targets, part));
            if next.is_none()
                && self.graph.file(at.file).language.modules.has_default_export
                && targets[0].node().is_none()
            {
                // `require` of a module that exports one thing.
                let exported = self.members(&targets, "default");
                targets.extend(exported);
            }
            steps.push(std::mem::replace(&mut targets, next.unwrap_or_default()));
        }
        steps
    }

    pub(crate) fn meaning(&mut self, at: GraphNode, name: &'g str) -> Vec<NameTarget> {
        self.steps(at, name).into_iter().nth(name.matches('.').count()).unwrap_or_default()
    }

    /// Resolves a name without dots, as seen from the node `at`.
    fn visible(&mut self, at: GraphNode, name: &'g str) -> Vec<NameTarget> {
        let graph = self.graph;
        let file = self.graph.file(at.file);
        let ancestors = || graph.facts(at.file).ancestors(at.node).map(|node| GraphNode { node, ..at });
        let module = ancestors().find(|ancestor| graph.node(*ancestor).kind == NodeKind::Module);
        let class =
            || [at].into_iter().chain(ancestors()).find(|ancestor| graph.node(*ancestor).kind == NodeKind::Type);
        match name {
            Use::UNKNOWN => return Vec::new(),
            Use::OWN => return class().map(NameTarget::Node).into_iter().collect(),
            Use::PARENT => return class().map(|own_class| self.bases(own_class)).unwrap_or_default(),
            _ => {}
        }
        let rules = &file.language.modules;
        let is_closed = rules.import_style == ImportStyle::Path;
        let own = module.filter(|_| is_closed).map_or(NameTarget::File(at.file), NameTarget::Node);
        let sees = |ancestor: &GraphNode| match (graph.node(*ancestor).kind, rules.class_scope) {
            (NodeKind::Module, _) => !is_closed,
            (_, ClassScope::None) => false,
            (_, ClassScope::Body) => graph.node(at).kind != NodeKind::Function,
            (_, ClassScope::Methods) => true,
        };
        let scopes = ancestors().filter(sees).map(NameTarget::Node).chain([own]);
        let package = (!file.package.is_empty()).then(|| NameTarget::Package(file.package.clone()));
        let found = scopes.chain(package).map(|scope| self.member(scope, name)).find(|members| !members.is_empty());
        found.unwrap_or_else(|| {
            let (modules, from) = graph.modules_of(at.file);
            modules.global(from, name).into_iter().map(NameTarget::from).collect()
        })
    }

    pub(crate) fn members(&mut self, targets: &[NameTarget], name: &'g str) -> Vec<NameTarget> {
        let mut found = Vec::new();
        for member in targets.iter().take(MOST_NAMESAKES).flat_map(|target| self.member(target.clone(), name)) {
            if !found.contains(&member) {
                found.push(member);
            }
        }
        found
    }

    pub(crate) fn member(&mut self, target: NameTarget, name: &'g str) -> Vec<NameTarget> {
        let question = (target, name);
        if let Some(known) = self.known.get(&question) {
            return known.clone();
        } else if self.depth > LONGEST_CHAIN || !self.asked.insert(question.clone()) {
            return Vec::new();
        }
        self.depth += 1;
        let found = match &question.0 {
            NameTarget::File(file) => self.in_module(*file, None, name),
            NameTarget::Node(id) if self.graph.node(*id).kind == NodeKind::Module => {
                self.in_module(id.file, Some(*id), name)
            }
            NameTarget::Node(id) => self.in_type(*id, name),
            folder @ NameTarget::Folder(_) => Vec::from_iter(self.graph.implicit_member(folder, name)),
            NameTarget::Package(package) => {
                let is_in = |id: &GraphNode| {
                    self.graph.file(id.file).package == *package && self.graph.node(*id).symbol == name
                };
                self.graph.named(name, None).filter(is_in).map(NameTarget::Node).collect()
            }
        };
        self.depth -= 1;
        if self.depth == 0 {
            self.asked.clear();
        }
        // Do not cache an empty result from a nested query: in a cycle, it may only mean that the answer is still being
        // computed.
        if self.depth == 0 || !found.is_empty() {
            self.known.insert(question, found.clone());
        }
        found
    }

    fn in_module(&mut self, file: u32, module: Option<GraphNode>, name: &'g str) -> Vec<NameTarget> {
        let graph = self.graph;
        let facts = self.graph.facts(file);
        let module_of =
            |node: u32| facts.ancestors(node).find(|ancestor| facts.nodes[*ancestor as usize].kind == NodeKind::Module);
        let has_paths = graph.file(file).language.modules.import_style == ImportStyle::Path;
        match (name, module) {
            ("self", _) if has_paths => return vec![module.map_or(NameTarget::File(file), NameTarget::Node)],
            ("super", Some(id)) => {
                return vec![
                    module_of(id.node)
                        .map_or(NameTarget::File(file), |node| NameTarget::Node(GraphNode { file, node })),
                ];
            }
            _ => {}
        }
        let scope = module.map_or("", |module| &graph.node(module).symbol);
        // An `impl` block bears the name of a type that it does not define.
        let is_here = |id: &GraphNode| owner(&graph.node(*id).symbol) == scope && !(has_paths && is_impl(graph, *id));
        let mut found: Vec<_> = graph.named(name, Some(file)).filter(is_here).map(NameTarget::Node).collect();
        let imports = |alias: &'g str| {
            let is_in_scope = move |import: &&Import| !has_paths || module_of(import.node) == module.map(|id| id.node);
            facts.imports.iter().filter(move |import| import.alias == alias).filter(is_in_scope)
        };
        if found.iter().filter_map(NameTarget::node).all(|id| graph.node(id).kind == NodeKind::Value) {
            found.extend(imports(name).take(MOST_NAMESAKES).flat_map(|import| self.imported(file, import)));
        }
        if found.is_empty() {
            found.extend(graph.implicit_member(&NameTarget::File(file), name));
        }
        for import in imports(Import::ALL).filter(|_| name != "default" && name != "super") {
            if found.is_empty() {
                let from = self.imported(file, import);
                found = self.members(&from, name);
            }
        }
        found
    }

    pub(crate) fn imported(&mut self, file: u32, import: &'g Import) -> Vec<NameTarget> {
        if import.module.is_empty() {
            return self.meaning(GraphNode { file, node: import.node }, &import.member);
        }
        let module = self.module(file, import);
        let parts = import.member.split('.').filter(|part| !part.is_empty());
        let found = parts.fold(module.clone(), |targets, part| self.members(&targets, part));
        // A default import of a CommonJS module is all that it exports.
        if found.is_empty() && import.member == "default" { module } else { found }
    }

    pub(crate) fn module(&mut self, file: u32, import: &'g Import) -> Vec<NameTarget> {
        let graph = self.graph;
        let from = self.graph.file(file);
        let resolve = || {
            let (modules, importer) = graph.modules_of(file);
            Vec::from_iter(modules.resolve(importer, import).map(NameTarget::from))
        };
        // Do not cache a path-style module: it depends on the exact place that declares it.
        if from.language.modules.import_style == ImportStyle::Path {
            return resolve();
        }
        self.modules.entry([from.language.name, from.path.folder(), &import.module]).or_insert_with(resolve).clone()
    }

    /// Looks up a member of a type, or of the type of a value or of a constructor's result.
    fn in_type(&mut self, id: GraphNode, name: &'g str) -> Vec<NameTarget> {
        let graph = self.graph;
        let node = self.graph.node(id);
        let file = self.graph.file(id.file);
        if node.kind == NodeKind::Function {
            let made = self.made_by(id);
            return self.members(&made, name);
        }
        let own = |id: &GraphNode| owner(&graph.node(*id).symbol) == node.symbol;
        let mut found: Vec<_> = graph.named(name, Some(id.file)).filter(own).map(NameTarget::Node).collect();
        if found.is_empty() && file.language.modules.has_methods_anywhere {
            let apart = graph.named(name, None).filter(|id| owner(&graph.node(*id).symbol).ends_with(node.name()));
            let meant = self.subject(id, node.name());
            for method in apart.take(50) {
                let block = graph.facts(method.file).ancestors(method.node).next();
                let of = owner(&graph.node(method).symbol).rsplit('.').next().unwrap_or_default();
                let subject = self.subject(GraphNode { node: block.unwrap_or(method.node), ..method }, of);
                if subject.iter().any(|target| meant.contains(target)) {
                    found.push(NameTarget::Node(method));
                }
            }
        }
        let blocks = graph.named(node.name(), Some(id.file)).filter(|other| graph.node(*other).symbol == node.symbol);
        for base in blocks.take(50).flat_map(|block| self.bases(block)).collect::<Vec<_>>() {
            if found.is_empty() {
                found = self.member(base, name);
            }
        }
        found
    }

    /// The type that a function makes, if its name shows it to be a constructor.
    pub(crate) fn made_by(&mut self, function: GraphNode) -> Vec<NameTarget> {
        let node = self.graph.node(function);
        let is_of_own_type = ["new", "default", "from", "with"].iter().any(|prefix| node.name().starts_with(prefix))
            || node.scope().rsplit('.').next() == Some(node.name());
        let made = node.name().strip_prefix("New").unwrap_or(if is_of_own_type { Use::OWN } else { Use::UNKNOWN });
        self.visible(function, made)
    }

    /// Resolves the type called `name` in a node, using the path that the node's heading gives for it, as in
    /// `impl a::B`.
    fn subject(&mut self, id: GraphNode, name: &'g str) -> Vec<NameTarget> {
        let written = in_heading(self.graph, id, name).filter(|_| self.graph.node(id).kind == NodeKind::Type);
        self.meaning(id, written.unwrap_or(name))
    }

    fn bases(&mut self, id: GraphNode) -> Vec<NameTarget> {
        self.base_names(id).into_iter().flat_map(|name| self.meaning(id, name)).collect()
    }

    /// The types that a node extends, embeds or is a value of, as it writes them.
    pub(crate) fn base_names(&self, id: GraphNode) -> Vec<&'g str> {
        let facts = self.graph.facts(id.file);
        let written = facts.uses_in(id.node).filter(|usage| matches!(usage.how, UseKind::Base | UseKind::Instance));
        let embedded = facts.imports.iter().filter(|import| import.node == id.node && import.alias == Import::EMBEDDED);
        let names = written.map(|usage| facts.name(usage)).chain(embedded.map(|import| &*import.member));
        names.filter(|name| !name.starts_with(Use::PARENT)).collect()
    }
}

/// Returns the symbol of the enclosing definition: `A.B` for `A.B.c`.
pub(crate) fn owner(symbol: &str) -> &str {
    symbol.rsplit_once('.').map_or("", |(owner, _)| owner)
}

/// Whether a node is an `impl` block, which is the only kind of type whose heading uses its own name.
pub(crate) fn is_impl(graph: &Graph, id: GraphNode) -> bool {
    graph.node(id).kind == NodeKind::Type && in_heading(graph, id, graph.node(id).name()).is_some()
}

fn in_heading<'g>(graph: &'g Graph, id: GraphNode, name: &str) -> Option<&'g str> {
    let facts = graph.facts(id.file);
    let uses = facts.uses_in(id.node).take_while(|usage| usage.at < facts.bodies[id.node as usize]);
    uses.map(|usage| facts.name(usage)).find(|written| written.rsplit('.').next() == Some(name))
}
