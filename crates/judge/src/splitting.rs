//! Decides whether the gates should judge only the [`Part`] of a suite that a change reaches, beside one whole run.

use std::collections::BTreeSet;
use std::time::Duration;

use switchback_events::TestId;
use switchback_runners::{Report, Suite, TestStatus};

use crate::affected::Part;

/// A suite that takes less than this is not worth splitting.
pub(crate) const LONG_SUITE: Duration = Duration::from_secs(3);
/// A part that takes at most this share of the suite's time is small.
pub(crate) const NEIGHBOURS_SHARE: f64 = 0.1;
/// The suite is not split for a part that takes more than this share of its time.
const PART_SHARE: f64 = 0.5;

impl Part {
    /// The part that the gates should judge, if that saves time. `report` is of the whole suite.
    pub(crate) fn worth_judging(self, report: &Report, suite: &Suite) -> Option<Self> {
        let share_of = time_shares(report);
        let share = |part: &Self| part.tests.iter().map(&share_of).sum::<f64>();
        // State that a test leaves behind is likeliest to upset the tests beside it.
        let part = Some(self.with_neighbours(report)).filter(|wider| share(wider) <= NEIGHBOURS_SHARE).unwrap_or(self);
        let saves_time = report.elapsed >= LONG_SUITE && take_long(&part.others(report), report, suite);
        tracing::debug!("the change reaches {} tests, {:.2} of the suite's time", part.tests.len(), share(&part));
        (saves_time && share(&part) <= PART_SHARE).then_some(part)
    }

    /// The same part with every test that shares a file with one of its own.
    fn with_neighbours(&self, report: &Report) -> Self {
        let scopes: BTreeSet<_> = self.tests.iter().map(TestId::scope).collect();
        let mut tests: Vec<_> = report.test_ids().filter(|id| scopes.contains(id.scope())).cloned().collect();
        tests.sort_by_key(|id| report.tests[id].order);
        Self { tests, files: self.files.clone(), likeliest: self.likeliest.clone() }
    }

    /// The `known` results of this part's tests, and of any others that have run with them in `run`.
    pub(crate) fn results_in(&self, known: &Report, run: &Report) -> Report {
        let chosen: BTreeSet<_> = self.tests.iter().collect();
        known.only(|id| chosen.contains(id) || run.tests.contains_key(id))
    }
}

/// Whether every test of `before` has run in `after`, and only those fail there that did before. Anything else may come of
/// running only a part.
pub(crate) fn has_no_surprise(before: &Report, after: &Report) -> bool {
    let has_run = |report: &Report, id| report.tests.get(id).is_some_and(|result| result.status != TestStatus::Skipped);
    after.trouble.is_none()
        && after.failures().all(|(id, _)| before.failure(id).is_some() && !after.tests[id].group)
        && before.test_ids().all(|id| !has_run(before, id) || has_run(after, id))
}

/// Whether leaving `tests` out would save time. A suite may be slow only to start.
pub(crate) fn take_long(tests: &[&TestId], report: &Report, suite: &Suite) -> bool {
    const MANY_STARTS: usize = 8;
    let time: Duration = tests.iter().map(|id| report.tests[id].took.wall).sum();
    let scopes: BTreeSet<_> = tests.iter().map(|id| id.scope()).collect();
    time >= LONG_SUITE / 2 || scopes.len() >= MANY_STARTS && !suite.runner().traces_in_one_process()
}

/// Estimates what share of a run's time each test takes. The time outside tests is spread evenly.
pub(crate) fn time_shares(report: &Report) -> impl Fn(&TestId) -> f64 {
    let took = |id: &TestId| report.tests.get(id).map_or(0.0, |result| result.took.wall.as_secs_f64());
    let in_tests: f64 = report.test_ids().map(took).sum();
    let whole = report.elapsed.max(Duration::from_millis(1)).as_secs_f64().max(in_tests);
    let outside = (whole - in_tests) / report.test_ids().count().max(1) as f64;
    move |id| (took(id) + outside) / whole
}
