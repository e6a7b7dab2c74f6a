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

/// How many states' graphs are cached.
const GRAPHS: usize = 8;
/// How many parsed edited files are cached. Parsed files of the base are never evicted.
const EDITED: usize = 64;

/// An index of the code of one base and its states. Files are read, and servers started, only when they are needed.
#[derive(Default)]
pub struct CodeIndex {
    pub servers: Option<LanguageServers>,
    pub libraries: Vec<DocsSource>,
    /// After cancellation, answers may be incomplete.
    pub(crate) cancel: Cancel,
    sources: Mutex<HashMap<VersionKey, Option<Arc<Source>>>>,
    /// The keys in `sources` that are not files of the base, oldest first.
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

    /// Returns a file's parsed source. This works for any text file, even one in no known language.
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

    /// Finds a node by its id. [`Source::FILE`] is found for any file, even one that does not exist yet.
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
