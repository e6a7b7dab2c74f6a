//! Measures which lines each test runs. Python's runners do that themselves; for other runners, see [`marks`].

mod marks;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::TestId;
use switchback_hints::Result;
use switchback_judge::Judge;
use switchback_perception::CodeIndex;
use switchback_runners::{Lines, Mode, Report, Suite, TestPlan};
use switchback_state::State;

use self::marks::MarkedState;
use crate::StateAnalysis;

/// The time budget for green tests, going by how long they take without coverage. Red tests are always measured.
const GREEN_TIME: Duration = Duration::from_secs(5);
/// Coverage can make tests ten times as slow, so the green ones are stopped after this time.
const LONGEST_GREEN_TIME: Duration = Duration::from_secs(8);
/// Among many green tests, one that is this slow adds too little for its time.
const SLOW_TEST: Duration = Duration::from_secs(1);
const MANY_TESTS: usize = 20;

#[derive(Default)]
pub(crate) struct Coverage {
    pub(crate) named: BTreeMap<TestId, Lines>,
    /// The coverage of green tests whose names are not known.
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
    // Green tests in the same file as a red one show best what is different about it, so they go first.
    let file = |id: &TestId| result(id).place.as_ref().map(|place| &place.path);
    let mut green: Vec<_> = report.green().filter(|id| !result(id).doc).collect();
    green.sort_by_cached_key(|id| {
        (!red.iter().take(50).any(|red| file(red) == file(id)), result(id).took.wall.as_secs(), result(id).order)
    });
    if green.len() > MANY_TESTS {
        green.retain(|id| result(id).took.wall < SLOW_TEST);
    }
    if report.elapsed > GREEN_TIME {
        judge.suite.keep_within_build(&mut green, &red);
    }
    judge.suite.keep_within(&mut green, GREEN_TIME, report);
    let plan = TestPlan { mode: Mode::Cover, ..analysis.plan(judge, red.iter().copied().chain(green)) };
    if let Some(marked) = MarkedState::with_tests(analysis, judge, index) {
        // A group has no name that its runner could select.
        let plan = TestPlan { tests: plan.tests.filter(|_| !red.is_empty()), ..plan };
        return Ok(marked.coverage(&judge.suite.observe(&marked.state, &plan, cancel)?.1));
    } else if red.is_empty() {
        return Ok(Coverage::default());
    }
    let recorded_language = judge.suite.runner().directly_recorded_language();
    let marked = recorded_language.and_then(|language| MarkedState::without_tests(state, language, judge, index));
    let report = run_in_time(judge.suite, marked.as_ref().map_or(state, |marked| &marked.state), &plan, &red, cancel)?;
    let mut coverage = Coverage::default();
    for (id, mut result) in report.tests {
        result.covered.extend(marked.iter().flat_map(|marked| marked.lines_of(&result.records)));
        coverage.named.insert(id, result.covered);
    }
    Ok(coverage)
}

/// Runs the plan, up to [`LONGEST_GREEN_TIME`] after the last of the `red` tests has failed.
fn run_in_time(suite: &Suite, state: &State, plan: &TestPlan, red: &[&TestId], cancel: &Cancel) -> Result<Report> {
    let progress = Arc::default();
    let suite = suite.counting(&progress);
    let stop = cancel.child();
    let have_failed = || {
        let failures = progress.failures();
        red.iter().all(|id| failures.contains(id))
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            stop.wait_until(have_failed);
            stop.sleep(LONGEST_GREEN_TIME);
            stop.cancel();
        });
        let report = suite.run(state, plan, &stop);
        stop.cancel();
        Ok(report?)
    })
}
