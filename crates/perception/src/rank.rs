use std::collections::{BTreeMap, BTreeSet, HashSet};

use switchback_events::{Failure, FailureKind, Frame, NodeId, TestId};
use switchback_state::State;
use switchback_syntax::{Kind, Language};

use crate::{Found, Index, spectrum};

const MOST_SUSPECTS: usize = 200;
/// Red tests beyond this many add coverage, but no trace or call graph.
const MOST_FOLLOWED: usize = 20;

pub struct Evidence<'a> {
    pub red: Vec<RedTest<'a>>,
    /// The lines that each green test ran, by file.
    pub green: Vec<&'a BTreeMap<String, Vec<u32>>>,
    /// What the user said about the bug.
    pub text: &'a str,
    /// Whether a fix may change a node.
    pub editable: &'a dyn Fn(&Found) -> bool,
}

pub struct RedTest<'a> {
    pub id: &'a TestId,
    pub failure: &'a Failure,
    pub place: Option<&'a Frame>,
    pub covered: &'a BTreeMap<String, Vec<u32>>,
}

#[derive(Debug, Clone)]
pub struct Suspect {
    pub node: NodeId,
    /// 1 for the first suspect.
    pub score: f64,
    pub why: String,
    /// How suspect each of its lines is, up to 1, for those that red tests ran. Empty if that is not known.
    pub lines: BTreeMap<usize, f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Signal {
    Run,
    Read,
    Trace,
    Graph,
    Words,
    Near,
}

impl Signal {
    fn weight_and_reason(self) -> (f64, &'static str) {
        match self {
            Self::Run => (1.0, "red tests run it"),
            Self::Read => (0.9, "code that red tests run reads it"),
            Self::Trace => (0.5, "it is in a trace"),
            Self::Graph => (0.25, "a red test leads to it"),
            Self::Words => (0.3, "its name is in a test's name or failure"),
            Self::Near => (0.03, "it is in a file that a red test uses"),
        }
    }
}

struct Ranking<'a> {
    index: &'a Index,
    state: &'a State,
    evidence: &'a Evidence<'a>,
    nodes: BTreeMap<NodeId, Entry>,
}

struct Entry {
    found: Found,
    signals: BTreeMap<Signal, f64>,
    lines: BTreeMap<usize, f64>,
}

/// The nodes that a fix may change, most suspect first, from coverage, traces and the call graph.
pub fn rank(index: &Index, state: &State, evidence: &Evidence<'_>) -> Vec<Suspect> {
    let mut ranking = Ranking { index, state, evidence, nodes: BTreeMap::new() };
    ranking.coverage();
    let measured = !ranking.nodes.is_empty();
    ranking.values();
    for test in evidence.red.iter().take(MOST_FOLLOWED) {
        ranking.trace(test);
        ranking.graph(test);
    }
    ranking.neighbours();
    ranking.words();

    let all_measured = measured && evidence.red.iter().all(|test| !test.covered.is_empty());
    let mut suspects: Vec<_> =
        ranking.nodes.into_iter().map(|(node, entry)| suspect(node, entry, all_measured)).collect();
    suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
    suspects.truncate(MOST_SUSPECTS);
    let top = suspects.first().map_or(1.0, |first| first.score);
    suspects.iter_mut().for_each(|suspect| suspect.score /= top);
    suspects
}

fn suspect(node: NodeId, entry: Entry, all_measured: bool) -> Suspect {
    let has = |signal| entry.signals.contains_key(&signal);
    let prior = match entry.found.node().kind {
        Kind::Broken => 3.0,
        // It could still have run while the tests loaded.
        Kind::Function if all_measured && !has(Signal::Run) && !has(Signal::Trace) && !has(Signal::Read) => 0.2,
        Kind::Type | Kind::Module if !has(Signal::Trace) => 0.3,
        Kind::Import | Kind::Statement if !has(Signal::Trace) => 0.2,
        _ => 1.0,
    };
    let parts = entry.signals.iter().map(|(signal, value)| (signal.weight_and_reason(), value));
    let score = prior * parts.clone().map(|((weight, _), value)| weight * value).sum::<f64>();
    let why = parts.map(|((_, reason), _)| reason).take(2).collect::<Vec<_>>().join("; ");
    let top = entry.lines.values().fold(f64::MIN_POSITIVE, |top, score| top.max(*score));
    let lines = entry
        .lines
        .iter()
        .filter(|_| has(Signal::Run) && all_measured)
        .map(|(line, score)| (*line, score / top))
        .collect();
    Suspect { node, score, why, lines }
}

impl Ranking<'_> {
    /// Gives a node a signal, unless it has a stronger one of that kind. `None` if the node may not be changed.
    fn raise(&mut self, found: &Found, signal: Signal, value: f64) -> Option<&mut Entry> {
        let id = found.id();
        if !self.nodes.contains_key(&id) && !(self.evidence.editable)(found) {
            return None;
        }
        let entry = self.nodes.entry(id).or_insert_with(|| Entry {
            found: found.clone(),
            signals: BTreeMap::new(),
            lines: BTreeMap::new(),
        });
        entry.signals.entry(signal).and_modify(|known| *known = known.max(value)).or_insert(value);
        Some(entry)
    }

    fn coverage(&mut self) {
        for (path, lines) in spectrum::scores(self.evidence) {
            for (line, score) in lines {
                let found = self.index.at(self.state, path, line);
                if let Some(entry) = found.and_then(|found| self.raise(&found, Signal::Run, score)) {
                    entry.lines.insert(line, score);
                }
            }
        }
        let top = self.nodes.values().map(|entry| entry.signals[&Signal::Run]).fold(f64::MIN_POSITIVE, f64::max);
        for entry in self.nodes.values_mut() {
            // Of two nodes with an equally suspect line, the one with more to go wrong comes first.
            let size = 1.0 - 0.3 / (entry.lines.len() as f64).sqrt();
            entry.signals.values_mut().for_each(|score| *score *= size / top);
            entry.lines.values_mut().for_each(|score| *score /= top);
        }
    }

    /// Constants run while the tests load, so they take the suspicion of the lines that read them.
    fn values(&mut self) {
        let mut readers: Vec<_> =
            self.nodes.values().map(|entry| (entry.found.clone(), entry.lines.clone(), 0.0)).collect();
        let mut followed = HashSet::new();
        while let Some((reader, lines, inherited)) = readers.pop() {
            for (name, line) in reader.source.mentions(reader.node()) {
                let score = lines.get(&line).copied().unwrap_or(inherited);
                let read = if score > 0.0 {
                    self.index.definitions(self.state, name, &reader.source.path)
                } else {
                    Vec::new()
                };
                for found in read.iter().filter(|it| it.id() != reader.id()) {
                    match found.node().kind {
                        Kind::Value
                            if self.raise(found, Signal::Read, score * 0.8).is_some()
                                && followed.insert((found.id(), (score * 5.0) as u8)) =>
                        {
                            readers.push((found.clone(), BTreeMap::new(), score * 0.95));
                        }
                        // A function that computes a constant.
                        Kind::Function if inherited > 0.0 => _ = self.raise(found, Signal::Read, score * 0.4),
                        _ => {}
                    }
                }
            }
        }
    }

    fn trace(&mut self, test: &RedTest<'_>) {
        // A compiler's places are all equally wrong, and nothing else is known about code that does not load.
        let unloadable = test.failure.kind == FailureKind::Unloadable;
        let (mut score, decay) = if unloadable { (3.0, 0.7) } else { (1.0, 0.6) };
        for frame in &test.failure.frames {
            // Between nodes, a syntax error belongs to the code before it, and an example to the code that it documents.
            let near = |distance: usize| {
                if unloadable { frame.line.checked_sub(distance) } else { frame.line.checked_add(distance) }
            };
            let mut found = (0..60).filter_map(near).filter_map(|line| self.index.at(self.state, &frame.path, line));
            let found = found.find(|it| unloadable || !matches!(it.node().kind, Kind::Type | Kind::Module));
            if let Some(entry) = found.and_then(|found| self.raise(&found, Signal::Trace, score)) {
                entry.lines.entry(frame.line).and_modify(|line| *line += 0.3).or_insert(1.0);
                score *= decay;
            }
        }
    }

    fn graph(&mut self, test: &RedTest<'_>) {
        let mut level: Vec<_> =
            test.failure.frames.iter().filter_map(|it| self.index.at(self.state, &it.path, it.line)).collect();
        level.extend(definition_of(self.index, self.state, test));
        let mut seen = HashSet::new();
        for depth in 0..4 {
            level.retain(|found| seen.insert(found.id()));
            level.truncate(40);
            let mut used: Vec<_> = level.iter().flat_map(|user| self.index.uses(self.state, user)).collect();
            // Naming a class calls its constructor.
            let members: Vec<_> = used
                .iter()
                .flat_map(|class| {
                    Found::all(&class.source)
                        .filter(|it| class.node().contains(it.node()) && it.node().name().starts_with("__"))
                })
                .collect();
            used.extend(members);
            used.iter().for_each(|found| _ = self.raise(found, Signal::Graph, 0.6f64.powi(depth)));
            level = used;
        }
    }

    /// The rest of each file that has come up or that a failure names, or else of the whole project.
    fn neighbours(&mut self) {
        let mut paths: BTreeSet<String> = self.nodes.keys().map(|id| id.path.clone()).collect();
        let mut said = BTreeSet::new();
        for test in self.evidence.red.iter().take(MOST_FOLLOWED) {
            paths.extend(test.failure.frames.iter().map(|frame| frame.path.clone()));
            let source = test.place.and_then(|place| self.index.source(self.state, &place.path));
            let imports = source.iter().flat_map(Found::all).filter(|it| it.node().kind == Kind::Import);
            said.extend(imports.flat_map(|it| it.names().into_iter().map(str::to_owned).collect::<Vec<_>>()));
        }
        let project = &self.state.base().project;
        let code = || self.state.files().filter(|path| Language::of(path).is_some());
        let module = |path: &str| {
            path.trim_end_matches("/__init__.py")
                .rsplit('/')
                .next()
                .and_then(|name| name.split('.').next())
                .map(str::to_owned)
        };
        paths.extend(
            code().filter(|path| module(path).is_some_and(|name| said.contains(&name))).take(20).map(str::to_owned),
        );
        let rest = code().filter(|path| project.root.join(path).starts_with(&project.dir)).map(str::to_owned).collect();
        for paths in [paths.into_iter().take(60).collect::<Vec<_>>(), rest] {
            for source in paths.iter().take(300).filter_map(|path| self.index.source(self.state, path)) {
                Found::all(&source).for_each(|found| _ = self.raise(&found, Signal::Near, 1.0));
            }
            if !self.nodes.is_empty() {
                break;
            }
        }
    }

    fn words(&mut self) {
        let own_name = |test: &RedTest<'_>| {
            test.id.as_str().split('[').next().unwrap_or_default().rsplit('/').next().unwrap_or_default().to_owned()
        };
        let texts =
            self.evidence.red.iter().take(MOST_FOLLOWED).flat_map(|test| [own_name(test), test.failure.headline()]);
        let said: BTreeSet<_> = texts.chain([self.evidence.text.to_owned()]).flat_map(|text| words(&text)).collect();
        for entry in self.nodes.values_mut() {
            let own = words(entry.found.node().name());
            let shared = own.iter().filter(|word| said.contains(*word)).count();
            if shared > 0 {
                entry.signals.insert(Signal::Words, shared as f64 / own.len() as f64);
            }
        }
    }
}

/// The node that is a red test.
pub(crate) fn definition_of(index: &Index, state: &State, test: &RedTest<'_>) -> Option<Found> {
    let place = test.place?;
    let name = test.id.as_str().split('[').next()?.rsplit("::").next()?;
    let named = || index.definitions(state, name, &place.path).into_iter().next();
    named().or_else(|| index.at(state, &place.path, place.line).filter(|it| it.node().kind == Kind::Function))
}

/// The starts of the words in a text, in lower case, with identifiers taken apart.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, c) in [' '].into_iter().chain(text.chars()).zip(text.chars()).take(20_000) {
        spaced.extend((before.is_lowercase() && c.is_uppercase()).then_some(' ').into_iter().chain(c.to_lowercase()));
    }
    spaced
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| word.len() > 2)
        .map(|word| word.chars().take(5).collect())
        .collect()
}
