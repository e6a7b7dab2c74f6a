//! The definitions of one state. A state's graph is its base's, with a layer for the files that differ.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_events::{NodeId, RepoPath, RepoPathBuf};
use switchback_languages::{Facts, Language, Node};
use switchback_state::{Base, State};

use crate::catalog::{self, FileSummary, ReadFor, SkipReason, SummaryResult};
use crate::modules::ModuleLayout;

/// A node of one [`Graph`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GraphNode {
    pub(crate) file: u32,
    pub(crate) node: u32,
}

/// A source file that is not in the graph, or not all of it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    pub path: String,
    pub reason: String,
}

pub(crate) struct GraphFile {
    pub(crate) path: RepoPathBuf,
    pub(crate) language: &'static Language,
    pub(crate) reading: Arc<FileSummary>,
    /// The file's package, whose files see each other's names. Empty if the language has no such packages.
    pub(crate) package: String,
    names: NameHashes,
}

pub struct Graph {
    pub(crate) state: State,
    base: Arc<GraphLayer>,
    own: GraphLayer,
    layout: OnceLock<Arc<ModuleLayout>>,
}

/// Definitions with the hashes of their names, sorted by hash. Each file has its own table, so that a lookup in a file
/// costs the same however large the repository is.
type NameHashes = Vec<(u64, GraphNode)>;

#[derive(Default)]
pub(crate) struct GraphLayer {
    /// The files, sorted by path and numbered from `first`.
    files: Vec<GraphFile>,
    first: u32,
    names: NameHashes,
    numbers: FxHashMap<RepoPathBuf, Option<u32>>,
    /// The hashes of the names of the files and their folders, without extensions.
    stems: FxHashSet<u64>,
    left_out: Vec<(RepoPathBuf, SkipReason)>,
}

fn hash(name: &str) -> u64 {
    std::hash::BuildHasher::hash_one(&FxBuildHasher, name)
}

impl GraphLayer {
    pub(crate) fn of(base: &Base, read_for: ReadFor<'_>, cancel: &Cancel) -> Self {
        Self::new(catalog::survey(base, read_for, cancel), 0)
    }

    pub(crate) fn new(outcomes: Vec<(RepoPathBuf, SummaryResult)>, first: u32) -> Self {
        let mut layer = Self { first, ..Self::default() };
        for (path, outcome) in outcomes {
            let file = first + layer.files.len() as u32;
            layer.numbers.insert(path.clone(), outcome.is_ok().then_some(file));
            layer.stems.extend(path.folder().split('/').chain([path.stem()]).map(hash));
            match (outcome, Language::of(&path)) {
                (Ok(reading), Some(language)) => {
                    let defined = (0..).zip(&reading.facts.nodes).filter(|(_, node)| node.defines());
                    let mut names: NameHashes = defined
                        .map(|(node, defined_node)| (hash(defined_node.name()), GraphNode { file, node }))
                        .collect();
                    names.sort_unstable();
                    layer.names.extend(&names);
                    let package = (language.modules.package_of)(&path, &reading.facts).unwrap_or_default();
                    layer.files.push(GraphFile { path, language, reading, package, names });
                }
                (outcome, _) => layer.left_out.extend(outcome.err().map(|why| (path, why))),
            }
        }
        layer.names.par_sort_unstable();
        layer
    }
}

impl Graph {
    pub(crate) fn new(base: Arc<GraphLayer>, state: &State, read_for: ReadFor<'_>) -> Self {
        let changed = state.changes().iter().map(|change| &change.path).filter(|path| Language::of(path).is_some());
        let read = |path: &RepoPathBuf| catalog::read(path, state.read(path).ok_or(SkipReason::Unreadable)?, read_for);
        let outcomes = Vec::from_iter(changed).into_par_iter().map(|path| (path.clone(), read(path)));
        let own = GraphLayer::new(outcomes.collect(), base.files.len() as u32);
        Self { state: state.clone(), base, own, layout: OnceLock::new() }
    }

    /// Builds a graph of files that do not belong to a state. No file may be read through the graph's `state`.
    pub(crate) fn apart(layer: GraphLayer, layout: Arc<ModuleLayout>, state: &State) -> Self {
        let own = GraphLayer::new(Vec::new(), layer.files.len() as u32);
        Self { state: state.clone(), base: layer.into(), own, layout: layout.into() }
    }

    pub(crate) fn file(&self, file: u32) -> &GraphFile {
        let layer = if file < self.own.first { &*self.base } else { &self.own };
        &layer.files[(file - layer.first) as usize]
    }

    /// An exclusive upper bound on the file numbers.
    pub(crate) fn file_bound(&self) -> u32 {
        self.own.first + self.own.files.len() as u32
    }

    pub(crate) fn is_current(&self, file: u32) -> bool {
        self.own.numbers.is_empty() || file >= self.own.first || !self.own.numbers.contains_key(&self.file(file).path)
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = (u32, &GraphFile)> {
        (0..self.file_bound()).filter(|number| self.is_current(*number)).map(|number| (number, self.file(number)))
    }

    pub(crate) fn number(&self, path: &RepoPath) -> Option<u32> {
        *self.own.numbers.get(path).or_else(|| self.base.numbers.get(path))?
    }

    /// Whether any source file lies under a folder.
    pub(crate) fn has_folder(&self, folder: &RepoPath) -> bool {
        let start = format!("{folder}/");
        [&*self.base, &self.own].iter().any(|layer| {
            let next = layer.files.get(layer.files.partition_point(|file| file.path.as_str() < start.as_str()));
            next.is_some_and(|next| next.path.starts_with(&start))
        })
    }

    pub(crate) fn may_have_name(&self, name: &str) -> bool {
        [&*self.base, &self.own].iter().any(|layer| layer.stems.contains(&hash(name)))
    }

    pub(crate) fn facts(&self, file: u32) -> &Facts {
        &self.file(file).reading.facts
    }

    pub(crate) fn layout(&self) -> &ModuleLayout {
        self.layout.get_or_init(|| ModuleLayout::of(self.state.files(), &|path| self.state.read(path)).into())
    }

    pub(crate) fn nodes(&self, file: u32) -> impl Iterator<Item = GraphNode> + use<> {
        (0..self.facts(file).nodes.len() as u32).map(move |node| GraphNode { file, node })
    }

    pub fn node(&self, id: GraphNode) -> &Node {
        &self.facts(id.file).nodes[id.node as usize]
    }

    pub fn path(&self, id: GraphNode) -> &RepoPath {
        &self.file(id.file).path
    }

    pub(crate) fn node_id(&self, id: GraphNode) -> NodeId {
        NodeId { path: self.path(id).to_owned(), symbol: self.node(id).symbol.clone(), nth: self.node(id).nth }
    }

    pub fn find(&self, wanted: &NodeId) -> Option<GraphNode> {
        let is_it = |id: &GraphNode| self.node(*id).nth == wanted.nth && self.node(*id).symbol == wanted.symbol;
        self.nodes(self.number(&wanted.path)?).find(is_it)
    }

    /// The smallest node on a line.
    pub fn at(&self, path: &RepoPath, line: usize) -> Option<GraphNode> {
        self.nodes(self.number(path)?).filter(|node| self.node(*node).lines.contains(&line)).last()
    }

    /// The definitions whose symbol ends in `name`, in one file or in all.
    pub(crate) fn named(&self, name: &str, file: Option<u32>) -> impl Iterator<Item = GraphNode> + use<'_> {
        let hash = hash(name);
        let tables = file.map_or([&self.base.names[..], &self.own.names], |file| [&self.file(file).names, &[]]);
        let [first, second] = tables.map(|names| {
            names[names.partition_point(|(name_hash, _)| *name_hash < hash)..]
                .iter()
                .take_while(move |(name_hash, _)| *name_hash == hash)
                .map(|(_, id)| *id)
        });
        first.chain(second).filter(|id| self.is_current(id.file))
    }

    /// The definitions that a person may mean by `name`, `Class.name`, `module.name` or `path:Class.name`.
    pub fn look_up(&self, text: &str) -> Vec<GraphNode> {
        let text = text.trim().trim_end_matches("()").replace("::", ".");
        let (path, symbol) = text.rsplit_once(':').map_or((None, &*text), |(path, symbol)| (Some(path), symbol));
        let ends = |whole: &str, end: &str, mark: char| {
            whole.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with(mark))
        };
        let mut found: Vec<_> = self.named(symbol.rsplit('.').next().unwrap_or_default(), None).collect();
        found.retain(|id| path.is_none_or(|path| ends(self.path(*id), path.trim_start_matches("./"), '/')));
        found.retain(|id| ends(&format!("{}.{}", dotted(self.path(*id)), self.node(*id).symbol), symbol, '.'));
        for is_closer in [&(|id| Some(self.path(id).as_str()) == path) as &dyn Fn(GraphNode) -> bool, &|id| {
            self.node(id).symbol == symbol
        }] {
            if found.iter().any(|id| is_closer(*id)) {
                found.retain(|id| is_closer(*id));
            }
        }
        found
    }

    /// The defined names that `text` may be a misspelling of, the closest first.
    pub fn resembling(&self, text: &str) -> Vec<&str> {
        let name = text.rsplit(['.', ':']).next().unwrap_or_default().to_lowercase();
        let all =
            self.files().flat_map(|(_, file)| &file.reading.facts.nodes).filter(|node| node.defines()).map(Node::name);
        let near = all.filter(|known| known.len().abs_diff(name.len()) < 3 && name.len() < 100);
        let distances = near.map(|known| (strsim::osa_distance(&known.to_lowercase(), &name), known));
        let close: std::collections::BTreeSet<_> =
            distances.filter(|(distance, _)| *distance <= (name.len() / 3).min(2)).collect();
        close.into_iter().map(|(_, name)| name).collect()
    }

    pub(crate) fn why_left_out(&self, path: &RepoPath) -> Option<&'static str> {
        let layer = if self.own.numbers.contains_key(path) { &self.own } else { &*self.base };
        if layer.numbers.get(path).is_some_and(Option::is_some) {
            return None;
        }
        layer.left_out.iter().find(|(left_out, _)| *left_out == path).map(|(_, reason)| reason.describe())
    }

    pub fn skipped(&self) -> Vec<Skipped> {
        let left_out = self.base.left_out.iter().filter(|(path, _)| !self.own.numbers.contains_key(path));
        let left_out = left_out.chain(&self.own.left_out).map(|(path, why)| (path, why.describe()));
        let broken = self.files().filter(|(_, file)| file.reading.facts.is_broken);
        let broken = broken.map(|(_, file)| {
            (&file.path, "syntax errors, or syntax newer than the parser; the parts that parse are read")
        });
        left_out.chain(broken).map(|(path, reason)| Skipped { path: path.to_string(), reason: reason.into() }).collect()
    }
}

/// Converts a file's path to a dotted module name.
pub(crate) fn dotted(path: &RepoPath) -> String {
    let stem = path.rsplit_once('.').map_or(path.as_str(), |(stem, _)| stem);
    let folder_files = Language::of(path).map_or(&[][..], |language| language.modules.folder_files);
    let folder = stem.rsplit_once('/').filter(|(_, name)| folder_files.contains(name));
    folder.map_or(stem, |(folder, _)| folder).replace('/', ".")
}
