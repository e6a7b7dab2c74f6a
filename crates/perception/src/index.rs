use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_events::{Edit, NodeId, RepoPath, RepoPathBuf};
use switchback_languages::{Language, Node, Source};
use switchback_state::State;

use crate::catalog::ReadFor;
use crate::graph::{Graph, GraphLayer, GraphNode};
use crate::{DocsSource, LanguageServers};

/// The graphs of so many states are kept.
const GRAPHS: usize = 8;
/// So many edited files are kept parsed. The base's files all are.
const EDITED: usize = 64;

/// All that is known of the code of one base and its states. Nothing is read or started before it is needed.
#[derive(Default)]
pub struct CodeIndex {
    pub servers: Option<LanguageServers>,
    pub libraries: Vec<DocsSource>,
    /// Once it fires, answers may be incomplete.
    pub(crate) cancel: Cancel,
    sources: Mutex<HashMap<VersionKey, Option<Arc<Source>>>>,
    /// Those of `sources` that are not the base's, the oldest first.
    edited: Mutex<VecDeque<VersionKey>>,
    base: OnceLock<Arc<GraphLayer>>,
    graphs: Mutex<VecDeque<Arc<Graph>>>,
}

/// A path, and how its content differs from the base's.
type VersionKey = (RepoPathBuf, Option<Edit>);

/// A node, with the file that it is in.
#[derive(Clone)]
pub struct FoundNode {
    pub source: Arc<Source>,
    index: usize,
}

impl FoundNode {
    pub fn all(source: &Arc<Source>) -> impl Iterator<Item = Self> + use<> {
        let source = source.clone();
        (0..source.nodes.len()).map(move |index| Self { source: source.clone(), index })
    }

    pub fn node(&self) -> &Node {
        &self.source.nodes[self.index]
    }

    pub fn id(&self) -> NodeId {
        self.source.id(self.node())
    }
}

impl CodeIndex {
    /// What the user should know about the language servers.
    pub fn notes(&self) -> Vec<String> {
        self.servers.iter().flat_map(LanguageServers::notes).collect()
    }

    pub fn new(cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..Self::default() }
    }

    pub fn graph(&self, state: &State) -> Arc<Graph> {
        let base = self.base.get_or_init(|| Arc::new(GraphLayer::of(state.base(), ReadFor::Names, &self.cancel)));
        let mut graphs = self.graphs.lock();
        let known = graphs.iter().position(|graph| graph.state.id() == state.id()).and_then(|at| graphs.remove(at));
        graphs.truncate(GRAPHS - 1);
        graphs.push_front(known.unwrap_or_else(|| Arc::new(Graph::new(base.clone(), state, ReadFor::Names))));
        graphs[0].clone()
    }

    /// Any text file has one.
    pub fn source(&self, state: &State, path: &RepoPath) -> Option<Arc<Source>> {
        let version = (path.to_owned(), state.changes().iter().find(|edit| edit.path == path).cloned());
        if let Some(source) = self.sources.lock().get(&version) {
            return source.clone();
        }
        let parse = if Language::of(path).is_some() { Source::parse } else { Source::text_file };
        let source = state.read(path).and_then(|bytes| parse(path, bytes)).map(Arc::new);
        let mut sources = self.sources.lock();
        let mut edited = self.edited.lock();
        if version.1.is_some() || source.is_none() {
            edited.push_back(version.clone());
        }
        if let Some(oldest) = (edited.len() > EDITED).then(|| edited.pop_front()).flatten() {
            sources.remove(&oldest);
        }
        sources.entry(version).or_insert(source).clone()
    }

    /// [`Source::FILE`] is found for any file, even one that is yet to be written.
    pub fn find(&self, state: &State, id: &NodeId) -> Option<FoundNode> {
        if id.symbol == Source::FILE && id.nth == 0 {
            return FoundNode::all(&Source::whole(&id.path, state.read(&id.path).unwrap_or_default())?.into()).next();
        }
        FoundNode::all(&self.source(state, &id.path)?)
            .find(|found| found.node().symbol == id.symbol && found.node().nth == id.nth)
    }

    /// The smallest node on a line.
    pub fn at(&self, state: &State, path: &RepoPath, line: usize) -> Option<FoundNode> {
        let source = self.source(state, path)?;
        let index = source.nodes.iter().rposition(|node| node.lines.contains(&line))?;
        Some(FoundNode { source, index })
    }

    pub fn found(&self, graph: &Graph, id: GraphNode) -> Option<FoundNode> {
        self.find(&graph.state, &graph.node_id(id))
    }
}
