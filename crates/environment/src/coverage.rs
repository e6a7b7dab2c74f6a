//! Which lines each test runs. Python's runners measure that themselves, and Cargo's gives probes for a scratch state.
//! Any other command gets [`marks`].

mod marks;

use std::collections::BTreeMap;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::{Edit, Result, TestId};
use switchback_judge::Judge;
use switchback_perception::CodeIndex;
use switchback_runners::{Lines, Mode, TestPlan};
use switchback_state::State;
use switchback_syntax::{Language, NodeKind};

use crate::StateAnalysis;

/// All red tests are measured, and as many green ones as take this long without it.
const GREEN_TIME: Duration = Duration::from_secs(5);
/// The most files that get probes.
const MOST_PROBED: usize = 500;

#[derive(Default)]
pub(crate) struct Coverage {
    pub(crate) named: BTreeMap<TestId, Lines>,
    /// Of green tests whose names are not known.
    pub(crate) nameless: Vec<Lines>,
}

pub(crate) fn measure(
    analysis: &StateAnalysis,
    judge: &Judge<'_>,
    index: &CodeIndex,
    cancel: &Cancel,
) -> Result<Coverage> {
    let state = &analysis.state;
    let report = &analysis.report;
    let result = |id: &TestId| &report.tests[id];
    let red: Vec<_> = analysis.red.iter().filter(|id| !result(id).group).collect();
    // The green tests beside a red one tell most about what sets it apart.
    let file = |id: &TestId| result(id).place.as_ref().map(|place| &place.path);
    let mut green: Vec<_> = report.green().filter(|id| !result(id).doc).collect();
    green.sort_by_cached_key(|id| {
        (!red.iter().take(50).any(|red| file(red) == file(id)), result(id).took.wall.as_secs(), result(id).order)
    });
    let mut spent = Duration::ZERO;
    green.retain(|id| {
        spent += result(id).took.wall + Duration::from_millis(1);
        spent < GREEN_TIME
    });
    let plan = TestPlan { mode: Mode::Cover, ..analysis.plan(judge, red.iter().copied().chain(green)) };
    if let Some(marked) = marks::Marked::of(analysis, judge, index) {
        // A group has no name that its runner could select.
        let plan = TestPlan { tests: plan.tests.filter(|_| !red.is_empty()), ..plan };
        return Ok(marked.read(&judge.suite.observe(&marked.state, &plan, marks::NOTES, cancel)?));
    } else if red.is_empty() {
        return Ok(Coverage::default());
    }
    let tests = judge.suite.run(&probed(state, judge, index), &plan, cancel)?.tests;
    Ok(Coverage { named: tests.into_iter().map(|(id, it)| (id, it.covered)).collect(), nameless: Vec::new() })
}

/// The state with the runner's probes in it, if the runner has any.
fn probed(state: &State, judge: &Judge<'_>, index: &CodeIndex) -> State {
    let runner = judge.suite.runner();
    let mut edits = Vec::new();
    let paths = code(state, judge, |path| runner.probe(path, &[]).is_some());
    for source in paths.into_iter().filter_map(|path| index.source(state, path)) {
        let functions = source.nodes.iter().filter(|node| node.kind == NodeKind::Function && !node.test);
        for body in functions.flat_map(|node| source.bodies(node)) {
            let edit = |text: String| Edit {
                path: source.path.clone(),
                range: body.inside.start..body.inside.start,
                text: text.into(),
            };
            edits.extend(runner.probe(&source.path, &body.lines).map(edit));
        }
    }
    state.edit(&edits).unwrap_or_else(|_| state.clone())
}

/// The source files to probe: those of the user's folder first.
fn code<'a>(state: &'a State, judge: &Judge<'_>, is_wanted: impl Fn(&str) -> bool) -> Vec<&'a str> {
    let project = &state.base().project;
    let is_code =
        |path: &&str| Language::of(path).is_some() && is_wanted(path) && judge.test_layout.objection(path).is_none();
    let mut paths: Vec<_> = state.files().filter(is_code).collect();
    paths.sort_by_key(|path| !project.root.join(path).starts_with(&project.dir));
    paths.truncate(MOST_PROBED);
    paths
}
