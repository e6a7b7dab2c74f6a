//! Decides whether a module or a type is certain to lack a name that it had before the change.

use rustc_hash::FxHashMap;
use switchback_events::RepoPath;
use switchback_languages::{Exports, Import, ImportStyle, Language, Module, NodeKind, UseKind};

use super::UseSearch;
use super::losses::{LossKind, LostName};
use crate::graph::GraphNode;
use crate::modules::NameTarget;

/// The most modules and types that are searched for one name. With more, it is not certain to be missing.
const MOST_PROVIDERS: usize = 500;

/// Where a name is looked up from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Access {
    /// From within the scope, which sees its private names and its imports.
    Inside,
    Outside,
}

impl<'g> UseSearch<'g> {
    /// If none of `owners` can have `name`, and the change is why, returns the file that had it.
    pub(super) fn removed_from(
        &mut self,
        owners: &[NameTarget],
        name: &'g str,
        access: Access,
    ) -> Option<&'g RepoPath> {
        let question = (owners.to_vec(), name, access);
        if let Some(known) = self.removals.get(&question) {
            return *known;
        }
        let answer = self.find_removal(owners, name, access);
        self.removals.insert(question, answer);
        answer
    }

    fn find_removal(&mut self, owners: &[NameTarget], name: &'g str, access: Access) -> Option<&'g RepoPath> {
        let losses = self.losses;
        if losses.possibly_defined.contains(name) {
            return None;
        }
        let providers = self.providers(owners)?;
        let mut candidates = losses.names.get(name).into_iter().flatten();
        let lost = candidates.find(|lost| providers.iter().any(|provider| self.had(provider, lost)));
        let path = match lost {
            Some(lost) => lost.path.as_path(),
            None => providers.iter().find_map(|provider| self.removed_submodule(provider, name))?,
        };
        // A package can only bring in top-level names, so one from outside is no source of a type's lost member.
        let is_member = lost.is_some_and(|lost| !lost.scope.is_empty());
        for (index, provider) in providers.iter().enumerate() {
            let access = if index < owners.len() { access } else { Access::Outside };
            let may_have = match provider {
                NameTarget::Package(package) => !is_member && self.package_may_have(package, name, lost),
                NameTarget::Folder(_) => self.graph.implicit_member(provider, name).is_some(),
                NameTarget::File(file) => self.module_may_have(*file, "", name, access),
                NameTarget::Node(id) if self.graph.node(*id).kind == NodeKind::Module => {
                    self.module_may_have(id.file, &self.graph.node(*id).symbol, name, Access::Inside)
                }
                NameTarget::Node(id) => self.type_may_have(*id, name),
            };
            if may_have {
                return None;
            }
        }
        let types: Vec<_> = owners.iter().filter_map(NameTarget::node).collect();
        let relatives = if is_member { self.relatives(&types)? } else { Vec::new() };
        (!relatives.into_iter().any(|relative| self.type_may_have(relative, name))).then_some(path)
    }

    /// `owners`, and all that they take names from. `None` if any of that lies outside the graph.
    fn providers(&mut self, owners: &[NameTarget]) -> Option<Vec<NameTarget>> {
        let graph = self.graph;
        let mut providers = owners.to_vec();
        let mut next = 0;
        while let Some(provider) = providers.get(next).cloned() {
            next += 1;
            let more = match provider {
                NameTarget::File(file) => self.wildcards(file, "")?,
                NameTarget::Node(id) => match graph.node(id).kind {
                    NodeKind::Module => self.wildcards(id.file, &graph.node(id).symbol)?,
                    NodeKind::Type => self.blocks_and_bases(id)?.into_iter().map(NameTarget::Node).collect(),
                    _ => return None,
                },
                NameTarget::Folder(_) | NameTarget::Package(_) => Vec::new(),
            };
            for target in more {
                if !providers.contains(&target) {
                    providers.push(target);
                }
            }
            if providers.len() > MOST_PROVIDERS {
                return None;
            }
        }
        Some(providers)
    }

    /// What a file, or a module within it, imports all the names of.
    fn wildcards(&mut self, file: u32, scope: &str) -> Option<Vec<NameTarget>> {
        let facts = self.graph.facts(file);
        let has_scopes = self.graph.file(file).language.modules.import_style == ImportStyle::Path;
        let module_of = |import: &Import| {
            let mut around = facts.ancestors(import.node).map(|node| &facts.nodes[node as usize]);
            around.find(|node| node.kind == NodeKind::Module).map_or("", |module| &module.symbol)
        };
        let mut targets = Vec::new();
        for import in facts.imports.iter().filter(|import| import.alias == Import::ALL) {
            if !has_scopes || module_of(import) == scope {
                targets.extend(Some(self.resolver.imported(file, import)).filter(|found| !found.is_empty())?);
            }
        }
        Some(targets)
    }

    /// The direct bases of a type, and the other blocks that may add to it. `None` if a base is not in the graph.
    fn blocks_and_bases(&mut self, id: GraphNode) -> Option<Vec<GraphNode>> {
        let graph = self.graph;
        let language = graph.file(id.file).language;
        let within = (language.modules.import_style != ImportStyle::Path).then_some(id.file);
        let blocks = graph.named(graph.node(id).name(), within);
        let mut found: Vec<_> = blocks.filter(|block| graph.node(*block).kind == NodeKind::Type).collect();
        for name in self.resolver.base_names(id) {
            let bases = self.resolver.meaning(id, name);
            let is_plain = name.rsplit('.').next().is_some_and(|last| language.interface.plain_bases.contains(&last));
            if bases.is_empty() && !is_plain {
                return None;
            }
            for base in bases {
                found.push(base.node().filter(|base| graph.node(*base).kind == NodeKind::Type)?);
            }
        }
        Some(found)
    }

    /// The types that an object of one of `types` may really be of, and all their bases. `None` if some of those are not
    /// in the graph.
    pub(super) fn relatives(&mut self, types: &[GraphNode]) -> Option<Vec<GraphNode>> {
        let family = self.with_subtypes(types);
        let family: Vec<_> = family.into_iter().map(NameTarget::Node).collect();
        Some(self.providers(&family)?.iter().filter_map(NameTarget::node).collect())
    }

    pub(super) fn with_subtypes(&mut self, types: &[GraphNode]) -> Vec<GraphNode> {
        let graph = self.graph;
        let mut family: Vec<_> = types.iter().copied().filter(|id| graph.node(*id).kind == NodeKind::Type).collect();
        // A compiler goes by the declared type. Otherwise the object's own type decides.
        if !family.iter().any(|id| graph.file(id.file).language.modules.import_style == ImportStyle::File) {
            return family;
        }
        let resolver = &mut self.resolver;
        let subtypes = self.subtypes.get_or_insert_with(|| {
            let mut subtypes = FxHashMap::<_, Vec<_>>::default();
            for (file, _) in graph.files() {
                for usage in graph.facts(file).uses.iter().filter(|usage| usage.how == UseKind::Base) {
                    let id = GraphNode { file, node: usage.node };
                    for base in resolver.meaning(id, graph.facts(file).name(usage)).iter().filter_map(NameTarget::node)
                    {
                        subtypes.entry(base).or_default().push(id);
                    }
                }
            }
            subtypes
        });
        let mut next = 0;
        while let Some(id) = family.get(next).copied().filter(|_| family.len() <= MOST_PROVIDERS) {
            next += 1;
            let new: Vec<_> = subtypes.get(&id).into_iter().flatten().filter(|sub| !family.contains(sub)).collect();
            family.extend(new);
        }
        family
    }

    /// Whether `lost` was a name of `provider`.
    fn had(&self, provider: &NameTarget, lost: &LostName) -> bool {
        let graph = self.graph;
        match provider {
            NameTarget::File(file) => lost.scope.is_empty() && graph.file(*file).path == lost.path,
            NameTarget::Package(package) => {
                lost.scope.is_empty() && lost.package == *package && lost.kind == LossKind::Definition
            }
            NameTarget::Node(id) => {
                lost.scope == graph.node(*id).symbol && Language::of(&lost.path) == Some(graph.file(id.file).language)
            }
            NameTarget::Folder(_) => false,
        }
    }

    /// The removed file that was the module `name` within `provider`.
    fn removed_submodule(&self, provider: &NameTarget, name: &str) -> Option<&'g RepoPath> {
        let path = match provider {
            NameTarget::File(file) => &self.graph.file(*file).path,
            NameTarget::Folder(folder) => folder,
            _ => return None,
        };
        let resolvers = &self.before.layout().0;
        self.removed_file(resolvers.iter().find_map(|modules| modules.implicit_member(self.before, path, name))?)
    }

    /// The path of a module of the old state, if the change removes it and nothing can have taken its place.
    pub(super) fn removed_file(&self, module: Module) -> Option<&'g RepoPath> {
        let Module::File(file) = module else { return None };
        let path = self.losses.files.get(&self.before.file(file).path)?;
        let is_named = |part: &str| self.losses.possibly_defined.contains(part);
        let is_twin = |other: &RepoPath| other.folder() == path.folder() && other.stem() == path.stem();
        let is_source = |other: &RepoPath| !["md", "rst", "css", "scss", "html", "snap"].contains(&other.extension());
        let has_twin = self.graph.state.files().any(|other| is_twin(other) && is_source(other));
        (!has_twin && !is_named(path.stem()) && !is_named(path.folder().file_name())).then_some(path)
    }

    fn module_may_have(&mut self, file: u32, scope: &str, name: &str, access: Access) -> bool {
        let Some(parsed) = self.parse(file) else { return true };
        let declarations = &parsed.declarations;
        match &declarations.exports {
            Exports::Listed(names) if access == Access::Outside => names.contains(name),
            Exports::Unknown if access == Access::Outside => true,
            _ => {
                let is_it = |declared: &switchback_languages::Declared| {
                    declared.name == name
                        && (declared.scope == scope || declared.is_import && declared.scope.is_empty())
                };
                declarations.declared.iter().any(is_it)
                    || declarations.loose.contains(name)
                    || self.graph.implicit_member(&NameTarget::File(file), name).is_some()
                    || (parsed.code.source.language.interface.is_open)(&parsed.code, None)
            }
        }
    }

    fn package_may_have(&mut self, package: &str, name: &str, lost: Option<&LostName>) -> bool {
        let graph = self.graph;
        let files: Vec<_> = graph.files().filter(|(_, file)| file.package == package).collect();
        let Some(lost) = lost.filter(|lost| lost.package == package || !files.is_empty()) else { return true };
        // Another artifact can hold types of the same package.
        let is_shared = Language::of(&lost.path).is_some_and(|language| language.modules.names_file_after_type);
        if is_shared && self.losses.has_new_dependency {
            return true;
        }
        let mentions = |path: &RepoPath| {
            graph.state.read(path).is_some_and(|bytes| String::from_utf8_lossy(&bytes).contains(name))
        };
        let is_unread = |path: &&RepoPath| path.folder() == lost.path.folder() && graph.why_left_out(path).is_some();
        let is_declared = |search: &mut Self, file: u32| {
            search.parse(file).is_none_or(|parsed| {
                let mut declared = parsed.declarations.declared.iter();
                declared.any(|declared| declared.name == name && declared.scope.is_empty() && !declared.is_import)
                    || !is_shared && parsed.declarations.loose.contains(name)
            })
        };
        graph.state.files().filter(is_unread).any(mentions)
            || files.iter().any(|(number, file)| mentions(&file.path) && is_declared(self, *number))
    }

    fn type_may_have(&mut self, id: GraphNode, name: &'g str) -> bool {
        let language = self.graph.file(id.file).language;
        let node = self.graph.node(id);
        // A method that has gone to some other type may have gone to a trait that this one has.
        let may_be_lent = language.modules.import_style == ImportStyle::Path && self.losses.new_members.contains(name);
        may_be_lent
            || (language.interface.is_universal_member)(name)
            || !self.resolver.member(NameTarget::Node(id), name).is_empty()
            || self.parse(id.file).is_none_or(|parsed| {
                parsed.declarations.loose.contains(name) || (language.interface.is_open)(&parsed.code, Some(node))
            })
    }
}
