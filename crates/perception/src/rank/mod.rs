//! Ranks the nodes that may be at fault. Each signal gives a node a value up to 1; its score is their weighted sum,
//! times how likely a node of its kind and size is to be the place of a fix at all. With both an issue and coverage, the
//! two are multiplied instead; see [`product`].

mod clues;
mod failures;
mod history;
mod product;
mod shorten;
mod spectrum;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use switchback_events::{Failure, Frame, NodeId, RepoPath, RepoPathBuf, TestId};
use switchback_languages::{Node, NodeKind};
use switchback_state::State;

pub use self::failures::{definition_of, described};
pub use self::shorten::shorten_issue;
use crate::CodeIndex;
use crate::graph::Graph;

pub struct Evidence<'a> {
    pub red: Vec<FailingTest<'a>>,
    /// The lines that each green test ran, by file.
    pub green: Vec<&'a BTreeMap<RepoPathBuf, Vec<u32>>>,
    /// The files that the red tests opened.
    pub opened: &'a BTreeSet<RepoPathBuf>,
    /// An issue, a trace or a log.
    pub text: &'a str,
    /// Whether a fix may change a node of the file at a path.
    pub editable: &'a dyn Fn(&RepoPath, &Node) -> bool,
}

pub struct FailingTest<'a> {
    pub id: &'a TestId,
    pub failure: &'a Failure,
    pub place: Option<&'a Frame>,
    pub covered: &'a BTreeMap<RepoPathBuf, Vec<u32>>,
    /// The values of the variables at the failure, as text.
    pub values: &'a str,
}

#[derive(Debug, Clone)]
pub struct RankedSuspect {
    pub node: NodeId,
    pub outline: Node,
    /// The score, scaled so that the top suspect has 1.
    pub score: f64,
    /// What each signal adds to the score.
    pub signals: BTreeMap<Signal, f64>,
    /// A score up to 1 for each of the node's lines that red tests ran. Empty without coverage.
    pub lines: BTreeMap<usize, f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    Coverage,
    Constant,
    Failure,
    Reached,
    Opened,
    Near,
    Words,
    FileWords,
    Title,
    Name,
    Class,
    FileNames,
    Path,
    Trace,
    Message,
    Graph,
    Tests,
    History,
    Embedding,
    Worker,
    Planned,
    Edited,
}

impl Signal {
    fn weight_and_reason(self) -> (f64, &'static str) {
        match self {
            Self::Coverage => (1.0, "red tests run it"),
            Self::Constant => (0.9, "code that red tests run reads it"),
            Self::Failure => (0.5, "it is in the trace of a red test"),
            Self::Reached => (0.25, "a red test leads to it"),
            Self::Opened => (0.8, "red tests load this file, though no import names it"),
            Self::Near => (0.03, "it is in a file that a red test uses"),
            Self::Words => (0.42, "it shares rare words with the text"),
            Self::FileWords => (0.25, "its file shares rare words with the text"),
            Self::Title => (0.22, "its name is made of words of the title"),
            Self::Name => (0.11, "the text names it"),
            Self::Class => (0.07, "the text names its class"),
            Self::FileNames => (0.04, "the text names other things in its file"),
            Self::Path => (0.22, "the text names its file"),
            Self::Trace => (0.35, "it is in a trace in the text"),
            Self::Message => (0.42, "it holds a message that the text quotes"),
            Self::Graph => (0.13, "other suspects use it"),
            Self::Tests => (0.08, "tests that resemble the text use it"),
            Self::History => (0.05, "recent or similar commits changed its file"),
            Self::Embedding => (0.3, "its meaning is near the text's"),
            Self::Worker => (0.5, "the worker picked it"),
            Self::Edited => (1.0, "the patch changes it"),
            Self::Planned => (1.0, "the plan names it"),
        }
    }
}

impl RankedSuspect {
    /// Describes the suspect's strongest signals in words.
    pub fn why(&self) -> String {
        let mut signals: Vec<_> = self.signals.iter().collect();
        signals.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        // These signals are the most informative to a person, even if they add little to the score.
        let is_plain =
            |signal: &Signal| matches!(signal, Signal::Name | Signal::Trace | Signal::Message | Signal::Worker);
        let top = signals.first().map_or(0.0, |&(_, value)| *value);
        signals.retain(|&(signal, value)| *value * if is_plain(signal) { 8.0 } else { 4.0 } >= top);
        signals.sort_by_key(|&(signal, _)| !is_plain(signal));
        signals.iter().take(3).map(|(signal, _)| signal.weight_and_reason().1).collect::<Vec<_>>().join("; ")
    }
}

struct Ranking<'a> {
    index: &'a CodeIndex,
    state: &'a State,
    evidence: &'a Evidence<'a>,
    nodes: BTreeMap<NodeId, RankedSuspect>,
    /// The functions in red tests' traces that only check a result, or report that it is wrong.
    assertions: BTreeSet<NodeId>,
}

/// The prior of such a function. Only red tests run it to its end, but that is the symptom, and not the cause.
const ASSERTION_HELPER: f64 = 0.1;

/// The nodes that a fix may change, most suspect first.
pub fn rank(index: &CodeIndex, state: &State, evidence: &Evidence<'_>, most: usize) -> Vec<RankedSuspect> {
    let mut ranking = Ranking { index, state, evidence, nodes: BTreeMap::new(), assertions: BTreeSet::new() };
    let is_measured = ranking.follow_failures();
    // A test runner's output says much less about the cause than a person's description.
    let trust = if evidence.text.is_empty() { 0.4 } else { 1.0 };
    let has_both = is_measured && !evidence.text.trim().is_empty();
    ranking.read(&described(evidence.text, if has_both { &[] } else { &evidence.red }), trust);

    let mut suspects: Vec<_> = ranking.nodes.into_values().collect();
    let graph = index.graph(state);
    for suspect in &mut suspects {
        let prior = if has_both { 1.0 } else { prior(&graph, suspect, !evidence.red.is_empty(), is_measured) };
        let prior = prior * if ranking.assertions.contains(&suspect.node) { ASSERTION_HELPER } else { 1.0 };
        for (signal, value) in suspect.signals.iter_mut() {
            *value *= prior * signal.weight_and_reason().0;
        }
        let top = suspect.lines.values().fold(f64::MIN_POSITIVE, |top, score| top.max(*score));
        suspect.lines.retain(|_, _| is_measured && suspect.signals.contains_key(&Signal::Coverage));
        for score in suspect.lines.values_mut() {
            *score /= top;
        }
    }
    if has_both {
        product::multiply(&mut suspects, evidence.text, &|suspect| prior(&graph, suspect, false, false));
    }
    order(&mut suspects);
    if evidence.red.is_empty() {
        // List overloads once, since a person sees them as one place.
        let mut named = BTreeSet::new();
        suspects.retain(|suspect| named.insert(suspect.node.to_string()));
        // Discount each further suspect from the same file: if the earlier ones were not at fault, the rest are less
        // likely to be.
        let mut seen: BTreeMap<RepoPathBuf, f64> = BTreeMap::new();
        for suspect in &mut suspects {
            let rank = seen.entry(suspect.node.path.clone()).and_modify(|count| *count += 1.0).or_insert(1.0);
            for value in suspect.signals.values_mut() {
                *value *= rank.powf(-0.06);
            }
        }
        order(&mut suspects);
    }
    suspects.truncate(most);
    suspects
}

/// Adds a signal that was computed only for the top suspects, and sorts them again.
pub fn add_signal(suspects: &mut Vec<RankedSuspect>, signal: Signal, values: &[f64]) {
    for (suspect, value) in suspects.iter_mut().zip(values).filter(|&(_, value)| *value > 0.0) {
        suspect.signals.insert(signal, value * signal.weight_and_reason().0);
    }
    order(suspects);
}

fn order(suspects: &mut Vec<RankedSuspect>) {
    for suspect in suspects.iter_mut() {
        suspect.score = suspect.signals.values().sum();
    }
    suspects.retain(|suspect| suspect.score > 0.0);
    suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
    let top = suspects.first().map_or(1.0, |first| first.score);
    for suspect in suspects {
        for value in suspect.signals.values_mut().chain([&mut suspect.score]) {
            *value /= top;
        }
    }
}

fn prior(graph: &Graph, suspect: &RankedSuspect, has_tests: bool, is_measured: bool) -> f64 {
    const ASIDE: &[&str] = &["doc", "docs", "example", "examples", "tutorials", "bench", "benches", "benchmarks"];
    let has = |signals: &[Signal]| signals.iter().any(|signal| suspect.signals.contains_key(signal));
    let is_traced = has(&[Signal::Failure, Signal::Trace]);
    let kind = match suspect.outline.kind {
        NodeKind::Broken if has_tests => 3.0,
        // A function without coverage could still have run while the tests loaded.
        NodeKind::Function if is_measured && !has(&[Signal::Coverage, Signal::Failure, Signal::Constant]) => 0.2,
        NodeKind::Type | NodeKind::Module if !is_traced => {
            if has_tests {
                0.3
            } else {
                0.7
            }
        }
        NodeKind::Import | NodeKind::Statement if !has(&[Signal::Failure]) => 0.2,
        NodeKind::Value if !has_tests => 0.75,
        _ => 1.0,
    };
    let is_aside = suspect.node.path.folder().split('/').take(2).any(|part| ASIDE.contains(&part));
    // Measure a function by the number of names that it uses, not by its lines, since a long docstring holds no bug.
    let size = || {
        let function = graph.find(&suspect.node).filter(|_| suspect.outline.kind == NodeKind::Function);
        function.map_or(5, |id| graph.facts(id.file).uses_in(id.node).take(150).count()) as f64 + 3.0
    };
    if has_tests { kind } else { kind * size().powf(0.15) * if is_aside { 0.5 } else { 1.0 } }
}

impl Ranking<'_> {
    /// Sets a node's `signal` to `value`, unless it is already higher. Returns `None` if the value is not positive or
    /// the node may not be changed.
    fn raise_signal(&mut self, path: &RepoPath, node: &Node, signal: Signal, value: f64) -> Option<&mut RankedSuspect> {
        let id = NodeId { path: path.into(), symbol: node.symbol.clone(), nth: node.nth };
        if value <= 0.0 || !self.nodes.contains_key(&id) && !(self.evidence.editable)(path, node) {
            return None;
        }

        let new = |id: &NodeId| RankedSuspect {
            node: id.clone(),
            outline: node.clone(),
            score: 0.0,
            signals: Default::default(),
            lines: Default::default(),
        };
        let entry = self.nodes.entry(id).or_insert_with_key(new);
        entry.signals.entry(signal).and_modify(|known| *known = known.max(value)).or_insert(value);
        Some(entry)
    }
}
