//! Definitions, references and renames. A language server answers if there is one, and the graph if not.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rayon::prelude::*;
use switchback_events::{Edit, NodeId, RepoPath, RepoPathBuf};
use switchback_languages::{NodeKind, UseKind};
use switchback_state::State;

use crate::error::Result;
use crate::graph::{Graph, GraphNode};
use crate::resolve::{Reference, Resolver, owner};
use crate::{CodeIndex, FoundNode, LanguageServers, RenameError, RenameRefusal};

/// The maximum number of guessed links in one node that a language server is asked to resolve.
const MOST_ASKED: usize = 30;

/// One occurrence of a name in a file.
#[derive(Debug, Clone)]
pub struct NameSite {
    pub path: RepoPathBuf,
    pub range: Range<usize>,
    /// Whether the match is a guess: the name is a member of a value of unknown type, and may refer to another
    /// definition.
    pub is_guess: bool,
}

pub struct Navigation<T> {
    pub value: T,
    /// Who answered: the language server's name, or `graph`.
    pub by: String,
}

impl<T> Navigation<T> {
    fn by_graph(value: T) -> Self {
        Self { value, by: "graph".into() }
    }
}

impl FoundNode {
    /// Returns the location of the node's name.
    pub fn site(&self) -> NameSite {
        let node = self.node();
        let bytes = &self.source.bytes;
        let names =
            self.source.parts(node).filter_map(|part| part.child_by_field_name("name")).map(|name| name.byte_range());
        let named = names.into_iter().find(|name| bytes[name.clone()] == *node.name().as_bytes());
        let range =
            named.filter(|_| node.kind != NodeKind::Value).or_else(|| word(bytes, node.range.clone(), node.name()));
        NameSite {
            path: self.source.path.clone(),
            range: range.unwrap_or(node.range.start..node.range.start),
            is_guess: false,
        }
    }
}

impl CodeIndex {
    /// The node around a site.
    pub fn around(&self, state: &State, site: &NameSite) -> Option<FoundNode> {
        let source = self.source(state, &site.path)?;
        FoundNode::all(&source).nth(source.index_at(site.range.start)?)
    }

    /// The nodes that `user` uses, the certain ones first.
    pub fn uses(&self, state: &State, user: &FoundNode) -> Vec<FoundNode> {
        let graph = self.graph(state);
        let links = graph.find(&user.id()).map(|id| Resolver::new(&graph).links(id)).unwrap_or_default();
        let (mut guesses, sure): (Vec<Reference>, Vec<Reference>) =
            links.into_iter().partition(|link| link.namesakes > 0);
        let mut found: Vec<_> = sure.iter().filter_map(|link| self.found(&graph, link.to)).collect();
        let unsure: BTreeSet<_> = guesses.iter().map(|link| (link.at, site_of(&graph, link).range.start)).collect();
        for (at, offset) in unsure.into_iter().take(MOST_ASKED) {
            let answer = self.servers.as_ref().and_then(|servers| servers.definition(state, &user.source.path, offset));
            if let Some(sites) = answer.map(|answer| answer.value) {
                guesses.retain(|link| link.at != at);
                found.extend(sites.iter().filter_map(|site| self.around(state, site)));
            }
        }
        found.extend(guesses.iter().filter(|link| link.namesakes <= 3).filter_map(|link| self.found(&graph, link.to)));
        distinct(found, user)
    }

    /// Returns the names from outside the repository that `from` reaches within a few calls, each with the node that
    /// uses it.
    pub fn outside(&self, state: &State, from: &FoundNode) -> Vec<(NodeId, String)> {
        let graph = self.graph(state);
        let mut resolver = Resolver::new(&graph);
        let mut reached = Vec::from_iter(graph.find(&from.id()));
        let prepares = |id: &GraphNode| from.node().test && graph.node(*id).name().to_lowercase().starts_with("setup");
        reached.extend(
            reached.first().into_iter().flat_map(|first| graph.nodes(first.file)).filter(prepares).collect::<Vec<_>>(),
        );
        for at in 0..100 {
            let Some(&id) = reached.get(at) else { break };
            let new: BTreeSet<_> =
                resolver.links(id).iter().map(|link| link.to).filter(|id| !reached.contains(id)).collect();
            reached.extend(new);
        }
        let names = |id: &GraphNode| {
            resolver.foreign(*id).into_iter().map(|name| (graph.node_id(*id), name)).collect::<Vec<_>>()
        };
        reached.iter().take(100).flat_map(names).collect()
    }

    /// A function that the edited lines of several nodes all lead to, through any number of calls, and that is not
    /// edited itself. The nearest to the first edit is returned.
    pub fn common_callee(&self, state: &State, edits: &[Edit]) -> Option<NodeId> {
        let graph = self.graph(state);
        let mut resolver = Resolver::new(&graph);
        let mut calls = |from: GraphNode| {
            let is_call = |link: &Reference| link.how == UseKind::Call && link.namesakes <= 1;
            resolver.links(from).into_iter().filter(is_call)
        };
        let mut reached_from = BTreeMap::<GraphNode, Vec<GraphNode>>::new();
        for edit in edits {
            let source = self.source(state, &edit.path)?;
            let lines = source.line_of(edit.range.start)..=source.line_of(edit.range.end.saturating_sub(1));
            let edited = graph.at(&edit.path, *lines.start())?;
            let own = calls(edited).filter(|link| lines.contains(&(link.line as usize)));
            reached_from.entry(edited).or_default().extend(own.map(|link| link.to));
        }
        for reached in reached_from.values_mut() {
            for at in 0..100 {
                let Some(&from) = reached.get(at) else { break };
                let new: BTreeSet<_> = calls(from).map(|link| link.to).filter(|id| !reached.contains(id)).collect();
                reached.extend(new);
            }
        }
        let is_common = |id: &&GraphNode| {
            graph.node(**id).kind == NodeKind::Function
                && !reached_from.contains_key(id)
                && reached_from.values().all(|reached| reached.contains(id))
        };
        let first = reached_from.values().next().filter(|_| reached_from.len() > 1)?;
        first.iter().find(is_common).map(|id| graph.node_id(*id))
    }

    /// The nodes that use `used`.
    pub fn users(&self, state: &State, used: &FoundNode) -> Vec<FoundNode> {
        let sites = self.references(state, used).value;
        let found = sites.iter().take(500).filter_map(|site| self.around(state, site));
        distinct(found.filter(|other| other.node().kind != NodeKind::Import).collect(), used)
    }

    /// Finds the definitions of the name at `offset`.
    pub fn definition(&self, state: &State, path: &RepoPath, offset: usize) -> Navigation<Vec<NameSite>> {
        if let Some(answer) = self.servers.as_ref().and_then(|servers| servers.definition(state, path, offset)) {
            return answer;
        }
        let graph = self.graph(state);
        let node = self.around(state, &NameSite { path: path.into(), range: offset..offset, is_guess: false });
        let links = node.as_ref().and_then(|node| graph.find(&node.id())).map(|id| Resolver::new(&graph).links(id));
        let here = links.into_iter().flatten().filter(|link| site_of(&graph, link).range.contains(&offset));
        let sites = here
            .filter_map(|link| Some(NameSite { is_guess: link.namesakes > 0, ..self.found(&graph, link.to)?.site() }));
        Navigation::by_graph(
            node.map(|found| found.site())
                .filter(|site| site.range.contains(&offset))
                .into_iter()
                .chain(sites)
                .collect(),
        )
    }

    /// Finds the sites where a definition is used or imported.
    pub fn references(&self, state: &State, used: &FoundNode) -> Navigation<Vec<NameSite>> {
        let sites = self.linked(state, used);
        let server = self.server_for(state, used);
        let Some(mut answer) = server.and_then(|server| server.references(state, &used.site(), &sites)) else {
            return Navigation::by_graph(sites);
        };
        answer.value.retain(|site| (&site.path, &site.range) != (&used.source.path, &used.site().range));
        let seen: BTreeSet<_> = answer.value.iter().map(|site| (site.path.clone(), site.range.start)).collect();
        answer
            .value
            .extend(self.overlooked(state, sites, &|site| seen.contains(&(site.path.clone(), site.range.start))));
        answer
    }

    /// Returns the servers if one of them recognises `found` as a definition. None does in a file that it failed to
    /// load.
    fn server_for(&self, state: &State, found: &FoundNode) -> Option<&LanguageServers> {
        self.servers.as_ref().filter(|servers| found.node().defines() && servers.knows(state, &found.site()))
    }

    /// Returns the graph's `sites` that a server left out and cannot resolve, such as code for another platform, or a
    /// value whose type comes from a dependency that is not installed.
    fn overlooked(
        &self,
        state: &State,
        mut sites: Vec<NameSite>,
        is_seen: &dyn Fn(&NameSite) -> bool,
    ) -> Vec<NameSite> {
        let is_known = |site: &NameSite| {
            self.servers
                .as_ref()
                .is_some_and(|servers| servers.definition(state, &site.path, site.range.start).is_some())
        };
        sites.retain(|site| !is_seen(site));
        let unasked = sites.split_off(sites.len().min(3 * MOST_ASKED));
        sites
            .into_iter()
            .filter(|site| !is_known(site))
            .chain(unasked.into_iter().filter(|site| !site.is_guess))
            .collect()
    }

    /// Like `references`, but uses only the graph. Certain sites come before guesses.
    pub(crate) fn linked(&self, state: &State, used: &FoundNode) -> Vec<NameSite> {
        let graph = &*self.graph(state);
        let Some(id) = graph.find(&used.id()) else { return Vec::new() };
        let is_it = |other: GraphNode| other.file == id.file && graph.node(other).symbol == graph.node(id).symbol;
        // Collect the definition's name and its import aliases. Only a file that has one of these names can use it.
        let mut names = BTreeSet::from([graph.node(id).name()]);
        let last = |name: &'_ str| name.rsplit('.').next().unwrap_or_default().to_owned();
        for _ in 0..4 {
            let imports = graph
                .files()
                .flat_map(|(_, file)| &file.reading.facts.imports)
                .filter(|import| import.alias != import.member);
            let is_default = names.contains("default");
            let aliases = imports
                .filter(|import| names.contains(&*last(&import.member)) || is_default && import.member.is_empty());
            names.extend(aliases.map(|import| import.alias.as_str()).collect::<Vec<_>>());
        }
        let files: Vec<_> = graph
            .files()
            .filter(|(_, file)| file.language == graph.file(id.file).language)
            .map(|(number, _)| number)
            .collect();
        let may_use = |file: &&u32| {
            let facts = graph.facts(**file);
            let mut all = facts
                .uses
                .iter()
                .map(|usage| facts.name(usage))
                .chain(facts.imports.iter().map(|import| &*import.alias));
            all.any(|name| name.split('.').any(|part| names.contains(part)))
        };
        let in_file = |resolver: &mut Resolver<'_>, file: &u32| {
            graph.nodes(*file).flat_map(|node| resolver.links(node)).filter(|link| is_it(link.to)).collect::<Vec<_>>()
        };
        let links = files.par_iter().filter(may_use).map_init(|| Resolver::new(graph), in_file).flatten_iter();
        let mut sites: Vec<_> = links.map(|link| site_of(graph, &link)).collect();
        sites.sort_by(|a, b| (a.is_guess, &a.path, a.range.start).cmp(&(b.is_guess, &b.path, b.range.start)));
        sites.dedup_by(|a, b| (&a.path, &a.range) == (&b.path, &b.range));
        sites
    }

    /// The type or signature of a definition, as a language server works it out.
    pub fn signature(&self, state: &State, found: &FoundNode) -> Option<String> {
        self.servers.as_ref()?.signature(state, &found.site())
    }

    /// Returns all the edits that rename a definition, or an error. It never returns a partial rename.
    pub fn rename(&self, state: &State, found: &FoundNode, name: &str) -> Result<Navigation<Vec<Edit>>, RenameError> {
        let node = found.node();
        let graph = self.graph(state);
        let error = |source| RenameError { node: found.id(), source };
        let refuse = |source| Err(error(source));
        let is_taken = |other: GraphNode| {
            graph.path(other) == found.source.path && owner(&graph.node(other).symbol) == owner(&node.symbol)
        };
        if !node.defines() || graph.find(&found.id()).is_none() {
            return refuse(RenameRefusal::NotADefinition);
        } else if !name.starts_with(|c: char| !c.is_numeric()) || !name.chars().all(|c| c.is_alphanumeric() || c == '_')
        {
            return refuse(RenameRefusal::NotAnIdentifier(name.into()));
        } else if graph.named(name, None).any(is_taken) {
            return refuse(RenameRefusal::NameTaken(name.into()));
        }
        let sites = self.linked(state, found);
        let is_named = |site: &NameSite| {
            state.read(&site.path).is_some_and(|bytes| bytes[site.range.clone()] == *node.name().as_bytes())
        };
        let edit = |site: NameSite| Edit { path: site.path, range: site.range, text: name.into() };
        let answer = match self
            .server_for(state, found)
            .and_then(|servers| servers.rename(state, &found.site(), &sites, name))
        {
            Some(Navigation { value, by }) => {
                let mut value = value.map_err(error)?;
                let sure = sites.into_iter().filter(|site| !site.is_guess && is_named(site));
                let is_done = |site: &NameSite| {
                    value.iter().any(|done| {
                        done.path == site.path
                            && done.range.start <= site.range.end
                            && site.range.start <= done.range.end
                    })
                };
                let rest = self.overlooked(state, sure.collect(), &is_done);
                value.extend(rest.into_iter().map(edit));
                Navigation { value, by }
            }
            None => {
                let unsure = sites.iter().filter(|site| site.is_guess).map(|site| &site.path).collect::<BTreeSet<_>>();
                let is_namesake = |other: &GraphNode| {
                    graph.node(*other).symbol.contains('.') && graph.node_id(*other).symbol != node.symbol
                };
                let other =
                    graph.named(node.name(), None).find(|other| node.symbol.contains('.') && is_namesake(other));
                if !unsure.is_empty() {
                    return refuse(RenameRefusal::UnsureOfUses(unsure.into_iter().cloned().collect()));
                } else if let Some(other) = other {
                    return refuse(RenameRefusal::UnsureOfNamesake(graph.node_id(other)));
                } else if found.source.language.modules.names_file_after_type
                    && found.source.path.file_name().split('.').next() == Some(node.name())
                {
                    return refuse(RenameRefusal::FileWouldMove);
                }
                let own = FoundNode::all(&found.source)
                    .filter(|other| other.node().symbol == node.symbol)
                    .map(|other| other.site());
                let places: BTreeMap<_, _> = own
                    .chain(sites)
                    .filter(is_named)
                    .map(|site| ((site.path.clone(), site.range.start), site))
                    .collect();
                Navigation::by_graph(places.into_values().map(edit).collect())
            }
        };
        for path in answer.value.iter().map(|edit| &edit.path).collect::<BTreeSet<_>>() {
            let own: Vec<_> = answer.value.iter().filter(|edit| edit.path == *path).cloned().collect();
            let new = Edit::apply(&state.read(path).unwrap_or_default(), &own).unwrap_or_default();
            let is_in_markup = |source: &switchback_languages::Source| {
                let mut words =
                    source.markup().map(|part| switchback_text::identifiers(&source.bytes[part.range.clone()]));
                words.any(|words| words.contains(node.name()))
            };
            if self.source(state, path).is_some_and(|source| is_in_markup(&source)) {
                return refuse(RenameRefusal::UsedInMarkup(path.clone()));
            }
            let errors = |source: &switchback_languages::Source| source.errors().len();
            let after = switchback_languages::Source::parse(path, new.into());
            if after.as_ref().map(errors) > self.source(state, path).as_deref().map(errors) {
                return refuse(RenameRefusal::WouldNotParse(path.clone()));
            }
        }
        Ok(answer)
    }
}

fn distinct(mut found: Vec<FoundNode>, but: &FoundNode) -> Vec<FoundNode> {
    let mut seen = BTreeSet::from([but.id()]);
    found.retain(|node| seen.insert(node.id()));
    found
}

fn is_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 128..)
}

/// Finds the first occurrence of `name` as a whole word within `range`.
fn word(bytes: &[u8], range: Range<usize>, name: &str) -> Option<Range<usize>> {
    let is_edge = |at: Option<usize>| !at.and_then(|at| bytes.get(at)).is_some_and(is_word);
    let is_it = |at: &usize| {
        bytes[*at..].starts_with(name.as_bytes()) && is_edge(at.checked_sub(1)) && is_edge(Some(at + name.len()))
    };
    range.into_iter().find(is_it).map(|at| at..at + name.len())
}

/// Returns the site of the name in a reference: the definition's own name, or else an alias.
fn site_of(graph: &Graph, link: &Reference) -> NameSite {
    let path = graph.path(link.from).to_owned();
    let start = link.at as usize;
    let bytes = graph.state.read(&path).unwrap_or_default();
    let rest = bytes.get(start..).unwrap_or_default();
    let goes_on = |at: &usize| {
        let is_inside =
            link.how == UseKind::Import && rest[*at] == b' ' || rest[*at..].trim_ascii_start().starts_with(b".");
        is_word(&rest[*at])
            || b".:?".contains(&rest[*at])
            || is_inside
            || *at > 0 && rest[at - 1] == b'.' && rest[*at].is_ascii_whitespace()
    };
    let end = start + (0..rest.len().min(1000)).take_while(goes_on).count();
    let alias = start..start + rest.iter().take_while(|byte| is_word(byte)).count();
    NameSite {
        range: word(&bytes, start..end, graph.node(link.to).name()).unwrap_or(alias),
        path,
        is_guess: link.namesakes > 0,
    }
}
