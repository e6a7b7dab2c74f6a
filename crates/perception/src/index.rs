use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use switchback_events::{Edit, NodeId, lock};
use switchback_state::State;
use switchback_syntax::{Kind, Language, Node, Source};

/// A name that more files than this define says nothing about which one is meant.
const MOST_NAMESAKES: usize = 12;

/// The parsed files of one base and its states, and a call graph by name. Files are parsed when first needed.
#[derive(Default)]
pub struct Index {
    sources: Mutex<HashMap<Version, Option<Arc<Source>>>>,
    /// The files of the base that may define each name.
    definers: OnceLock<HashMap<String, Vec<String>>>,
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
    pub fn all(source: &Arc<Source>) -> impl Iterator<Item = Self> {
        (0..source.nodes.len()).map(|index| Self { source: source.clone(), index })
    }

    pub fn node(&self) -> &Node {
        &self.source.nodes[self.index]
    }

    pub fn id(&self) -> NodeId {
        self.source.id(self.node())
    }

    /// The names that it mentions, each once.
    pub(crate) fn names(&self) -> BTreeSet<&str> {
        self.source.mentions(self.node()).into_iter().map(|(name, _)| name).collect()
    }
}

impl Index {
    pub fn source(&self, state: &State, path: &str) -> Option<Arc<Source>> {
        let version = (path.to_owned(), state.changes().iter().find(|edit| edit.path == path).cloned());
        if let Some(source) = lock(&self.sources).get(&version) {
            return source.clone();
        }
        let source = Language::of(path).and_then(|_| Source::parse(path, state.read(path)?)).map(Arc::new);
        lock(&self.sources).entry(version).or_insert(source).clone()
    }

    pub fn find(&self, state: &State, id: &NodeId) -> Option<Found> {
        Found::all(&self.source(state, &id.path)?).find(|it| it.node().symbol == id.symbol && it.node().nth == id.nth)
    }

    /// The smallest node on a line.
    pub fn at(&self, state: &State, path: &str, line: usize) -> Option<Found> {
        let source = self.source(state, path)?;
        let index = source.nodes.iter().rposition(|node| node.lines.contains(&line))?;
        Some(Found { source, index })
    }

    /// The nodes that a name may mean when it is used in the file `from`. That file's own hide all others.
    pub fn definitions(&self, state: &State, name: &str, from: &str) -> Vec<Found> {
        let named = |path: &str| -> Vec<Found> {
            let source = self
                .source(state, path)
                .filter(|source| Language::of(from).is_none_or(|it| it.family == source.language.family));
            source
                .iter()
                .flat_map(Found::all)
                .filter(|it| it.node().name() == name && !matches!(it.node().kind, Kind::Import | Kind::Statement))
                .collect()
        };
        let own = named(from);
        let listed = self.definers(state).get(name).filter(|paths| paths.len() <= MOST_NAMESAKES);
        let paths = listed
            .into_iter()
            .flatten()
            .map(String::as_str)
            .chain(state.changes().iter().map(|edit| edit.path.as_str()));
        if own.is_empty() { paths.collect::<BTreeSet<_>>().into_iter().flat_map(named).collect() } else { own }
    }

    /// The nodes that `user` may use.
    pub fn uses(&self, state: &State, user: &Found) -> Vec<Found> {
        let found = user.names().into_iter().flat_map(|name| self.definitions(state, name, &user.source.path));
        found.filter(|it| it.id() != user.id()).collect()
    }

    /// The nodes that mention the name of `used`, in the first files that do.
    pub fn references(&self, state: &State, used: &Found) -> Vec<Found> {
        let name = used.node().name();
        let holds = |path: &&str| {
            Language::of(path).is_some()
                && state.read(path).is_some_and(|it| String::from_utf8_lossy(&it).contains(name))
        };
        let sources: Vec<_> =
            state.files().filter(holds).take(50).filter_map(|path| self.source(state, path)).collect();
        sources.iter().flat_map(Found::all).filter(|it| it.id() != used.id() && it.names().contains(name)).collect()
    }

    fn definers(&self, state: &State) -> &HashMap<String, Vec<String>> {
        self.definers.get_or_init(|| {
            let mut definers: HashMap<String, Vec<String>> = HashMap::new();
            for (path, language) in state.base().files().filter_map(|path| Some((path, Language::of(path)?))) {
                let bytes = state.base().read(path).unwrap_or_default();
                let text = String::from_utf8_lossy(&bytes);
                for name in text
                    .trim_start_matches('\u{feff}')
                    .lines()
                    .filter_map(|line| language.may_define(line))
                    .collect::<BTreeSet<_>>()
                {
                    definers.entry(name.to_owned()).or_default().push(path.to_owned());
                }
            }
            definers
        })
    }
}
