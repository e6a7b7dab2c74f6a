//! Goes through the imports and uses of a state, and finds those of a name that is gone.

use rustc_hash::FxHashSet;
use switchback_events::RepoPath;
use switchback_languages::{ClassScope, Import, ImportStyle, Importer, NodeKind, Use, UseKind};

use super::absence::Access;
use super::losses::{LossKind, LostName};
use super::{BrokenUse, Fault, UseSearch, WithdrawnName};
use crate::graph::GraphNode;
use crate::modules::NameTarget;

/// How far after the start of a dotted name, or of an import, its parts are looked for. It counts tokens.
const REACH: usize = 50;

impl<'g> UseSearch<'g> {
    pub(super) fn broken_uses(&mut self) -> Vec<BrokenUse> {
        let graph = self.graph;
        let losses = self.losses;
        let modules = losses.files.iter().flat_map(|path| [path.stem(), path.folder().file_name()]);
        let gone: FxHashSet<_> = losses.names.keys().map(String::as_str).chain(modules).collect();
        let called = self.names_with_new_parameters();
        let mut broken = Vec::new();
        for (file, _) in graph.files() {
            let facts = graph.facts(file);
            for import in facts.imports.iter().filter(|import| import.alias != Import::PACKAGE) {
                broken.extend(self.import_of_removed_file(file, import));
                if import.member.split('.').any(|part| gone.contains(part)) {
                    broken.extend(self.import_of_removed_name(file, import));
                }
            }
            for usage in facts.uses.iter().filter(|usage| usage.how != UseKind::Instance) {
                let name = facts.name(usage);
                if name.split('.').any(|part| gone.contains(part)) {
                    let at = GraphNode { file, node: usage.node };
                    broken.extend(self.removed_in_path(at, usage.at as usize, name, usage.implied.into()));
                }
                if name.rsplit('.').next().is_some_and(|last| called.contains(last)) {
                    broken.extend(self.mismatched_call(file, usage));
                }
            }
        }
        broken.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
        broken
    }

    fn import_of_removed_file(&mut self, file: u32, import: &'g Import) -> Option<BrokenUse> {
        if self.losses.files.is_empty() || import.module.is_empty() {
            return None;
        }
        let graph = self.graph;
        let language = graph.file(file).language;
        let found = self.resolver.module(file, import);
        if !found.is_empty() {
            return None;
        }
        let (modules, importer) = graph.modules_of(file);
        let old_modules = self.before.layout().of_language(language);
        let path = self.removed_file(old_modules.resolve(Importer { tree: self.before, ..importer }, import)?)?;
        let is_relative = import.module.starts_with('.') || language.modules.import_style == ImportStyle::Path;
        if !is_relative && !modules.is_of_project(importer, &import.module) && self.may_be_installed(import, path) {
            return None;
        }
        let parsed = self.parse(file)?;
        parsed.needed_part(parsed.code.span(import.at as usize..usize::MAX).start)?;
        Some(self.broken_use(&parsed, import.at as usize, &import.module, path, Fault::Removed))
    }

    /// Whether an import whose top-level module was at `path` may now find another of that name.
    fn may_be_installed(&self, import: &Import, path: &RepoPath) -> bool {
        let Some(language) = switchback_languages::Language::of(path) else { return true };
        let state = &self.graph.state;
        let top = import.module.split(['.', '/']).next().unwrap_or_default();
        let is_package = |folder: &RepoPath| {
            let mut names = language.modules.folder_files.iter();
            names.any(|name| state.has_file(folder.join(&format!("{name}.{}", path.extension()))))
        };
        // The folder of a module that is in no package may be put on the search path.
        let is_namesake = |other: &RepoPath| {
            let mut places = other.folders().chain([other]);
            places.any(|place| place.stem() == top && !is_package(place.folder()))
        };
        let is_dependency = |other: &RepoPath| {
            let is_manifest = language.manifests.names.contains(&other.file_name()) || other.contains("requirements");
            let content = is_manifest.then(|| crate::modules::read(state, other)).flatten().unwrap_or_default();
            let listed = (language.manifests.dependencies)(other, &content);
            listed.iter().any(|dependency| dependency.name.replace('-', "_").contains(&top.to_lowercase()))
        };
        (language.interface.is_standard_module)(top)
            || self.losses.has_new_dependency
            || self.graph.files().any(|(_, other)| other.language == language && is_namesake(&other.path))
            || state.files().any(is_dependency)
    }

    fn import_of_removed_name(&mut self, file: u32, import: &'g Import) -> Option<BrokenUse> {
        let at = GraphNode { file, node: import.node };
        self.graph.facts(file).nodes.get(import.node as usize)?;
        if import.module.is_empty() {
            return self.removed_in_path(at, import.at as usize, &import.member, 0);
        }
        let mut owners = self.resolver.module(file, import);
        for part in import.member.split('.') {
            if let Some(path) = self.removed_from(&owners, part, Access::Outside) {
                return self.use_at(file, import.at as usize, part, path);
            }
            owners = self.resolver.members(&owners, part);
        }
        None
    }

    /// Checks each part of a dotted name. The first `implied` parts are not written at `offset`.
    fn removed_in_path(&mut self, at: GraphNode, offset: usize, name: &'g str, implied: usize) -> Option<BrokenUse> {
        let steps = self.resolver.steps(at, name);
        let mut parts = name.split('.');
        let head = parts.next()?;
        if steps.is_empty() {
            let path = (implied == 0).then(|| self.removed_from_scope(at, head)).flatten()?;
            return self.use_at(at.file, offset, head, path);
        }
        if self.is_test_title(&steps[0]) {
            return None;
        }
        // The default export of a module is some value, whose members are not the module's.
        let imports = &self.graph.facts(at.file).imports;
        let is_default = imports.iter().any(|import| import.alias == head && import.member == "default");
        for (index, (owners, part)) in steps.iter().zip(parts).enumerate().skip(implied.saturating_sub(1)) {
            let is_module = owners.iter().any(|owner| owner.node().is_none());
            let is_found = index + 1 < steps.len();
            if is_module && is_default || is_found && !is_module || !self.may_be_gone(part) {
                continue;
            }
            let owners = self.types_of(owners);
            if let Some(path) = self.removed_from(&owners, part, Access::Outside) {
                return self.use_at(at.file, offset, part, path);
            }
        }
        None
    }

    /// Whether a name was resolved to a test, whose title may only repeat the name of what it tests.
    pub(super) fn is_test_title(&self, targets: &[NameTarget]) -> bool {
        let mut nodes = targets.iter().filter_map(NameTarget::node).map(|id| self.graph.node(id));
        nodes.any(|node| node.test && matches!(node.kind, NodeKind::Function | NodeKind::Module))
    }

    fn may_be_gone(&self, name: &str) -> bool {
        self.losses.names.contains_key(name) || !self.losses.files.is_empty()
    }

    /// Replaces each value, or function that makes one, by its type.
    pub(super) fn types_of(&mut self, targets: &[NameTarget]) -> Vec<NameTarget> {
        let graph = self.graph;
        let mut types = Vec::new();
        for target in targets {
            let mut found = vec![target.clone()];
            if let Some(id) = target.node().filter(|id| graph.node(*id).kind == NodeKind::Value) {
                let written = graph.facts(id.file).uses_in(id.node).filter(|usage| usage.how == UseKind::Instance);
                let names: Vec<_> = written.map(|usage| graph.facts(id.file).name(usage)).collect();
                found = if let [only] = names[..] { self.resolver.meaning(id, only) } else { Vec::new() };
            }
            if found.is_empty() {
                return Vec::new();
            }
            for target in found {
                match target.node().filter(|id| graph.node(*id).kind == NodeKind::Function) {
                    Some(function) => types.extend(self.resolver.made_by(function)),
                    None => types.push(target),
                }
            }
        }
        types
    }

    /// If a name without dots is no longer in scope at a node, returns the file that had it.
    fn removed_from_scope(&mut self, at: GraphNode, name: &'g str) -> Option<&'g RepoPath> {
        let graph = self.graph;
        let file = graph.file(at.file);
        if [Use::OWN, Use::PARENT, Use::UNKNOWN].contains(&name) || (file.language.interface.is_predeclared)(name) {
            return None;
        }
        self.losses.names.get(name)?;
        let around = [at.node].into_iter().chain(graph.facts(at.file).ancestors(at.node));
        let is_scope = |id: &GraphNode| match graph.node(*id).kind {
            NodeKind::Module => true,
            NodeKind::Type => file.language.modules.class_scope == ClassScope::Methods,
            _ => false,
        };
        let mut scopes: Vec<_> =
            around.map(|node| GraphNode { node, ..at }).filter(is_scope).map(NameTarget::Node).collect();
        scopes.push(NameTarget::File(at.file));
        scopes.extend((!file.package.is_empty()).then(|| NameTarget::Package(file.package.clone())));
        let path = self.removed_from(&scopes, name, Access::Inside)?;
        let parsed = self.parse(at.file)?;
        (!parsed.declarations.may_bind_within(&parsed.code, graph.node(at), name)).then_some(path)
    }

    fn use_at(&mut self, file: u32, offset: usize, name: &str, defined_in: &RepoPath) -> Option<BrokenUse> {
        let parsed = self.parse(file)?;
        let start = parsed.code.span(offset..usize::MAX).start;
        let distance = parsed.code.tokens[start..].iter().take(REACH).position(|token| token.is(name));
        let part = parsed.needed_part(start + distance.unwrap_or(0))?;
        // An assignment gives the name back.
        let is_assigned = parsed.declarations.assigned.contains(name);
        (!is_assigned).then(|| self.broken_use(&parsed, part.start_byte(), name, defined_in, Fault::Removed))
    }

    pub(super) fn withdrawn(&mut self, broken: &[BrokenUse]) -> Vec<WithdrawnName> {
        let losses = self.losses;
        let used: FxHashSet<_> = broken.iter().map(|usage| usage.name.as_str()).collect();
        let is_missed =
            |path: &RepoPath| losses.files.contains(path) && broken.iter().any(|usage| usage.defined_in == path);
        let mut withdrawn = Vec::new();
        for (name, all) in losses.names.iter().filter(|(name, _)| !used.contains(name.as_str())) {
            for lost in all.iter().filter(|lost| !is_missed(&lost.path)) {
                // The members of a type that is gone go without saying.
                let is_implied =
                    losses.names.get(&lost.scope).is_some_and(|types| types.iter().any(|of| of.path == lost.path));
                if let Some(line) = lost.public_at.filter(|_| !is_implied && !self.is_still_offered(name, lost)) {
                    let symbol = if lost.scope.is_empty() { name.clone() } else { format!("{}.{name}", lost.scope) };
                    withdrawn.push(WithdrawnName { path: lost.path.clone(), line, symbol });
                }
            }
        }
        let changed = losses.signatures.iter().filter(|(name, _)| !used.contains(name.as_str()));
        for old in changed.flat_map(|(_, all)| all) {
            let at = |line| WithdrawnName { path: old.path.clone(), line, symbol: old.symbol.clone() };
            withdrawn.extend(old.public_at.map(at));
        }
        withdrawn.sort_by(|a, b| (&a.path, a.line, &a.symbol).cmp(&(&b.path, b.line, &b.symbol)));
        withdrawn.dedup_by(|a, b| (&a.path, &a.symbol) == (&b.path, &b.symbol));
        withdrawn
    }

    /// Whether a lost name is still found in its old place: in another file of its package, a base type or a re-export.
    fn is_still_offered(&mut self, name: &'g str, lost: &'g LostName) -> bool {
        let file = self.graph.number(&lost.path).map(NameTarget::File);
        let package = (!lost.package.is_empty()).then(|| NameTarget::Package(lost.package.clone()));
        let mut owners = Vec::from_iter(package.or(file));
        if lost.kind == LossKind::Export {
            return !owners.is_empty() && self.removed_from(&owners, name, Access::Outside).is_none();
        }
        for part in lost.scope.split('.').filter(|part| !part.is_empty()) {
            owners = self.resolver.members(&owners, part);
        }
        !self.resolver.members(&owners, name).is_empty()
    }
}
