//! Works out from the change why a test of the base no longer runs.

use std::collections::{BTreeMap, HashMap, HashSet};

use switchback_events::TestId;
use switchback_runners::{Report, TestStatus};

use crate::case::TestRuns;
use crate::change::CodeChange;
use crate::evidence::{Departure, TestOutcome, TestRecord};
use crate::gates::tests::{TestDiff, test_diffs};

pub(super) struct Departures<'a> {
    runs: &'a TestRuns<'a>,
    /// The changed tests, keyed by the name that each had on the base.
    test_diffs: HashMap<String, Vec<TestDiff>>,
    /// Whether the change edits the runner's settings, or the script that is the test command.
    reconfigures: bool,
}

/// The names that a test, or its enclosing class or module, may have in the source.
fn names(id: &TestId) -> impl Iterator<Item = &str> {
    let shortened = id.parts().flat_map(|part| part.split(['[', '/']));
    [id.function_name()].into_iter().chain(id.parts()).chain(shortened)
}

impl<'a> Departures<'a> {
    pub(super) fn new(change: &CodeChange<'_>, runs: &'a TestRuns<'a>) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for test_diff in test_diffs(change) {
            by_name.entry(test_diff.name.clone()).or_default().push(test_diff);
        }
        let test_layout = change.test_layout;
        let reconfigures = change
            .files
            .iter()
            .any(|file| test_layout.is_configuration(&file.path) || test_layout.is_script(&file.path));
        Self { runs, test_diffs: by_name, reconfigures }
    }

    fn diffs_of(&self, id: &TestId) -> Vec<&TestDiff> {
        names(id).filter_map(|name| self.test_diffs.get(name)).flatten().collect()
    }

    /// Whether the `tests` gate asks for a review of this test.
    pub(super) fn is_flagged(&self, id: &TestId) -> bool {
        self.diffs_of(id).iter().any(|test_diff| test_diff.needs_review())
    }

    /// Gives each test that no longer runs its [`Departure`]. A renamed test's outcome on the base moves to its new id.
    pub(super) fn explain(&self, tests: &mut BTreeMap<TestId, TestRecord>) {
        let is_arrival = |test: &TestRecord| {
            !test.is_group && matches!(test.base, TestOutcome::DidNotRun) && test.change.has_started()
        };
        let mut arrivals: HashMap<String, Vec<TestId>> = HashMap::new();
        for (id, _) in tests.iter().rev().filter(|(_, test)| is_arrival(test)) {
            for name in names(id).collect::<HashSet<_>>() {
                arrivals.entry(name.to_owned()).or_default().push(id.clone());
            }
        }
        let mut rename_targets = HashSet::new();
        let is_gone = |test: &TestRecord| !test.is_group && test.base.has_started() && !test.change.has_started();
        let gone: Vec<_> =
            tests.iter().filter(|(_, test)| is_gone(test)).map(|(id, test)| (id.clone(), test.clone())).collect();
        for (id, test) in gone {
            let test_diffs = self.diffs_of(&id);
            let new_names = [id.function_name()]
                .into_iter()
                .chain(test_diffs.iter().filter_map(|test_diff| test_diff.renamed_to.as_deref()));
            let may_have_heir = self.runs.demands.may_change_tests && matches!(test.change, TestOutcome::DidNotRun);
            let mut candidates = new_names.filter(|_| may_have_heir).filter_map(|name| {
                let waiting = arrivals.get_mut(name)?;
                std::iter::from_fn(|| waiting.pop()).find(|arrival| !rename_targets.contains(arrival))
            });
            let renamed_to = candidates.next();
            let departure = if renamed_to.is_some() { Departure::Renamed } else { self.without_heir(&id) };
            tests.insert(id.clone(), TestRecord { departure: Some(departure), ..test.clone() });
            let Some(renamed_to) = renamed_to else { continue };
            // A green test that is red under its new name stays a new test that fails.
            if let Some(record) =
                tests.get_mut(&renamed_to).filter(|record| record.change.has_passed() || !test.base.has_passed())
            {
                record.is_new = false;
                record.base = test.base;
            }
            rename_targets.insert(renamed_to);
        }
    }

    fn without_heir(&self, id: &TestId) -> Departure {
        let old_tests = self.runs.old_tests.and_then(|(_, report)| report.tests.get(id));
        let runs_in_old_form = old_tests.is_some_and(|result| result.status != TestStatus::Skipped);
        // The base's tests may not even load once the code that they are about is removed together with them.
        let is_behind_failure = |report: &Report| report.failure(&id.scope().into()).is_some();
        let is_removed =
            self.runs.old_tests.is_some_and(|(_, old)| is_behind_failure(old) && !is_behind_failure(self.runs.report));
        let is_example = self.runs.baseline.report.tests.get(id).is_some_and(|result| result.doc);
        if !self.runs.demands.may_change_tests {
            Departure::Unexplained
        } else if self.is_flagged(id) {
            Departure::Flagged
        } else if runs_in_old_form || is_removed || self.reconfigures || is_example {
            Departure::Deselected
        } else {
            Departure::Unexplained
        }
    }
}
