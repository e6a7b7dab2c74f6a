use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, OnceLock};

use switchback_events::{Cancel, Edit, NodeId, lock};
use switchback_state::State;
use switchback_syntax::{Language, Node, Source};

use crate::catalog::Lens;
use crate::graph::{Graph, Id, Layer};
use crate::{Library, Servers};

/// The graphs of so many states are kept.
const GRAPHS: usize = 8;
/// So many edited files are kept parsed. The base's files all are.
const EDITED: usize = 64;

/// All that is known of the code of one base and its states. Nothing is read or started before it is needed.
#[derive(Default)]
pub struct Index {
    pub servers: Option<Servers>,
    pub libraries: Vec<Library>,
    /// Once it fires, answers may be incomplete.
    pub(crate) cancel: Cancel,
    sources: Mutex<HashMap<Version, Option<Arc<Source>>>>,
    /// Those of `sources` that are not the base's, the oldest first.
    edited: Mutex<VecDeque<Version>>,
    base: OnceLock<Arc<Layer>>,
    graphs: Mutex<VecDeque<Arc<Graph>>>,
}

/// A path, and how its content differs from the base's.
type Version = (String, Option<Edit>);

/// A node, with the file that it is in.
#[derive(Clone)]
pub struct Found {
    pub source: Arc<Source>,
    index: usize,
}

impl Found {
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

impl Index {
    pub fn new(cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..Self::default() }
    }

    pub fn graph(&self, state: &State) -> Arc<Graph> {
        let base = self.base.get_or_init(|| Arc::new(Layer::of(state.base(), Lens::Names, &self.cancel)));
        let mut graphs = lock(&self.graphs);
        let known = graphs.iter().position(|it| it.state.id() == state.id()).and_then(|at| graphs.remove(at));
        graphs.truncate(GRAPHS - 1);
        graphs.push_front(known.unwrap_or_else(|| Arc::new(Graph::new(base.clone(), state, Lens::Names))));
        graphs[0].clone()
    }

    /// Any text file has one.
    pub fn source(&self, state: &State, path: &str) -> Option<Arc<Source>> {
        let version = (path.to_owned(), state.changes().iter().find(|edit| edit.path == path).cloned());
        if let Some(source) = lock(&self.sources).get(&version) {
            return source.clone();
        }
        let parse = if Language::of(path).is_some() { Source::parse } else { Source::text_file };
        let source = state.read(path).and_then(|bytes| parse(path, bytes)).map(Arc::new);
        let (mut sources, mut edited) = (lock(&self.sources), lock(&self.edited));
        if version.1.is_some() || source.is_none() {
            edited.push_back(version.clone());
        }
        if let Some(oldest) = (edited.len() > EDITED).then(|| edited.pop_front()).flatten() {
            sources.remove(&oldest);
        }
        sources.entry(version).or_insert(source).clone()
    }

    /// [`Source::FILE`] is found for any file, even one that is yet to be written.
    pub fn find(&self, state: &State, id: &NodeId) -> Option<Found> {
        if id.symbol == Source::FILE && id.nth == 0 {
            return Found::all(&Source::whole(&id.path, state.read(&id.path).unwrap_or_default())?.into()).next();
        }
        Found::all(&self.source(state, &id.path)?).find(|it| it.node().symbol == id.symbol && it.node().nth == id.nth)
    }

    /// The smallest node on a line.
    pub fn at(&self, state: &State, path: &str, line: usize) -> Option<Found> {
        let source = self.source(state, path)?;
        let index = source.nodes.iter().rposition(|node| node.lines.contains(&line))?;
        Some(Found { source, index })
    }

    pub fn found(&self, graph: &Graph, id: Id) -> Option<Found> {
        self.find(&graph.state, &graph.node_id(id))
    }
}
