//! Coverage for runners that do not measure it. In a scratch state, each body of code is marked to record that it ran.
//! The runner says which test ran it; if it cannot, marks around each test do.

use std::collections::{BTreeSet, HashMap};

use switchback_events::{FailureKind, NodeId, RepoPath, RepoPathBuf, TestId};
use switchback_instrument::{Instrumenter, Record, RecordKind, TestSpan, test_spans};
use switchback_judge::Judge;
use switchback_languages::{Language, Node, NodeKind};
use switchback_perception::{CodeIndex, definition_of};
use switchback_runners::Lines;
use switchback_state::State;

use super::Coverage;
use crate::StateAnalysis;

/// The most source files to mark, and separately the most test files.
const MOST_FILES: usize = 500;

pub(super) struct MarkedState {
    pub(super) state: State,
    /// The path and the lines of each body, by its site.
    bodies: HashMap<usize, (RepoPathBuf, Vec<usize>)>,
    /// The node of each marked test, by its site.
    tests: HashMap<usize, NodeId>,
    /// Each red test, with the test nodes that define it or appear in its trace.
    red: Vec<(TestId, BTreeSet<NodeId>)>,
}

impl MarkedState {
    /// Marks both the code and the tests. `None` unless some red test is in a language whose tests can be marked.
    pub(super) fn with_tests(analysis: &StateAnalysis, judge: &Judge<'_>, index: &CodeIndex) -> Option<Self> {
        let state = &analysis.state;
        let takes_marks = |node: &NodeId| {
            Language::of(&node.path).is_some_and(|language| language.instrumentation.tests.is_some())
                && judge.test_layout.is_test_file(&node.path)
        };
        let mut red = Vec::new();
        for test in analysis.red_tests(analysis.red.iter()) {
            let frames = test.failure.frames.iter().filter_map(|frame| index.at(state, &frame.path, frame.line));
            let nodes = frames.chain(definition_of(index, state, &test)).map(|found| found.id());
            let nodes: BTreeSet<_> = nodes.filter(takes_marks).collect();
            if test.failure.kind != FailureKind::Unloadable && !nodes.is_empty() {
                red.push((test.id.clone(), nodes));
            }
        }
        let language = Language::of(&red.first()?.1.first()?.path)?;
        let mut instrumenter = Instrumenter::default();
        let bodies = mark_code(&mut instrumenter, state, language, judge, index);

        let is_test_file =
            |path: &&RepoPath| Language::of(path) == Some(language) && judge.test_layout.is_test_file(path);
        let mut test_files: Vec<_> = state.files().filter(is_test_file).collect();
        test_files.sort_by_cached_key(|path| !red.iter().flat_map(|(_, nodes)| nodes).any(|node| node.path == *path));
        let mut tests = HashMap::new();
        for source in test_files.into_iter().take(MOST_FILES).filter_map(|path| index.source(state, path)) {
            for node in source.nodes.iter().filter(|node| holds_code(node)) {
                tests.extend(instrumenter.mark_tests(&source, node).map(|site| (site, source.id(node))));
            }
        }
        Some(Self { state: instrumenter.finish(state)?, bodies, tests, red })
    }

    /// Marks only the code, for a runner that reports which test each record belongs to.
    pub(super) fn without_tests(
        state: &State,
        language: &Language,
        judge: &Judge<'_>,
        index: &CodeIndex,
    ) -> Option<Self> {
        let mut instrumenter = Instrumenter::default();
        let bodies = mark_code(&mut instrumenter, state, language, judge, index);
        Some(Self { state: instrumenter.finish(state)?, bodies, tests: HashMap::new(), red: Vec::new() })
    }

    /// The lines that the `records` of one test show to have run.
    pub(super) fn lines_of(&self, records: &[Record]) -> Lines {
        self.lines(&records.iter().filter(|record| record.kind == RecordKind::Ran).map(|record| record.site).collect())
    }

    /// The coverage of all tests, from the `records` of a whole run.
    pub(super) fn coverage(&self, records: &[Record]) -> Coverage {
        let spans = test_spans(records);
        let mut coverage = Coverage::default();
        let mut is_red = vec![false; spans.len()];
        let mut by_nodes = HashMap::new();
        for (id, nodes) in &self.red {
            let covered = by_nodes.entry(nodes).or_insert_with(|| {
                let mut ran = BTreeSet::new();
                for span in self.red_spans(&spans, nodes) {
                    is_red[span] = true;
                    ran.extend(&spans[span].ran);
                }
                self.lines(&ran)
            });
            coverage.named.insert(id.clone(), covered.clone());
        }
        let green = spans.iter().zip(is_red).filter(|(span, is_red)| !is_red && !span.has_failed);
        coverage.nameless = green.map(|(span, _)| self.lines(&span.ran)).collect();
        coverage
    }

    /// The indices of the `spans` in which the red test with these `nodes` failed.
    fn red_spans(&self, spans: &[TestSpan], nodes: &BTreeSet<NodeId>) -> Vec<usize> {
        let is_own = |span: &usize| self.tests.get(&spans[*span].site).is_some_and(|node| nodes.contains(node));
        let own = (0..spans.len()).filter(is_own);
        let (failed, others): (Vec<_>, Vec<_>) =
            own.partition(|span| spans[*span].has_failed || !spans[*span].has_ended);
        // Some runners fail a test without throwing, and some only after its body has returned.
        if failed.is_empty() { others } else { failed }
    }

    fn lines(&self, sites: &BTreeSet<usize>) -> Lines {
        let mut lines = Lines::new();
        for (path, own) in sites.iter().filter_map(|site| self.bodies.get(site)) {
            lines.entry(path.clone()).or_default().extend(own.iter().map(|line| *line as u32));
        }
        lines
    }
}

fn holds_code(node: &Node) -> bool {
    matches!(node.kind, NodeKind::Function | NodeKind::Value | NodeKind::Statement)
}

/// Marks each body in a language's source files, starting with the project's directory. Returns each body's path and
/// lines by its site.
fn mark_code(
    instrumenter: &mut Instrumenter,
    state: &State,
    language: &Language,
    judge: &Judge<'_>,
    index: &CodeIndex,
) -> HashMap<usize, (RepoPathBuf, Vec<usize>)> {
    let project = &state.base().project;
    let is_code =
        |path: &&RepoPath| Language::of(path) == Some(language) && judge.test_layout.objection(path).is_none();
    let mut paths: Vec<_> = state.files().filter(is_code).collect();
    paths.sort_by_key(|path| !project.root.join(path).starts_with(&project.dir));
    let mut bodies = HashMap::new();
    for source in paths.into_iter().take(MOST_FILES).filter_map(|path| index.source(state, path)) {
        let is_test = |node: &Node| node.test && language.testing.has_marks;
        for body in
            source.nodes.iter().filter(|node| holds_code(node) && !is_test(node)).flat_map(|node| source.bodies(node))
        {
            bodies.insert(instrumenter.mark_body(&source, &body), (source.path.clone(), body.lines));
        }
    }
    bodies
}
