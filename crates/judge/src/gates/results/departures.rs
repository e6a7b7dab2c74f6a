//! Reads from the change why a test of the base no longer runs.

use std::collections::{BTreeMap, HashMap, HashSet};

use switchback_events::TestId;
use switchback_runners::Status;

use super::stem;
use crate::case::Runs;
use crate::change::Change;
use crate::evidence::{Departure, Outcome, TestRecord};
use crate::gates::tests::{Fate, fates};

pub(super) struct Departures<'a> {
    runs: &'a Runs<'a>,
    /// By the name that each test had.
    fates: HashMap<String, Vec<Fate>>,
    /// The change edits the runner's settings, or the script that is the test command.
    reconfigures: bool,
}

/// The names that a test, or what holds it, may have in the source.
fn names(id: &TestId) -> impl Iterator<Item = &str> {
    let parts = id.as_str().split("::");
    let shortened = parts.clone().flat_map(|part| part.split(['[', '/']));
    [stem(id)].into_iter().chain(parts).chain(shortened)
}

impl<'a> Departures<'a> {
    pub(super) fn new(change: &Change<'_>, runs: &'a Runs<'a>) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for fate in fates(change) {
            by_name.entry(fate.name.clone()).or_default().push(fate);
        }
        let guard = change.guard;
        let reconfigures =
            change.files.iter().any(|file| guard.is_configuration(&file.path) || guard.is_script(&file.path));
        Self { runs, fates: by_name, reconfigures }
    }

    fn fates_of(&self, id: &TestId) -> Vec<&Fate> {
        names(id).filter_map(|name| self.fates.get(name)).flatten().collect()
    }

    /// Whether the `tests` gate has a finding about it.
    pub(super) fn is_flagged(&self, id: &TestId) -> bool {
        self.fates_of(id).iter().any(|fate| fate.finding.is_some())
    }

    /// Gives each test that no longer runs its [`Departure`]. One that was renamed hands its past on to its new id.
    pub(super) fn explain(&self, tests: &mut BTreeMap<TestId, TestRecord>) {
        let is_arrival =
            |test: &TestRecord| !test.is_group && matches!(test.base, Outcome::DidNotRun) && test.change.has_started();
        let mut arrivals: HashMap<String, Vec<TestId>> = HashMap::new();
        for (id, _) in tests.iter().rev().filter(|(_, test)| is_arrival(test)) {
            for name in names(id).collect::<HashSet<_>>() {
                arrivals.entry(name.to_owned()).or_default().push(id.clone());
            }
        }
        let mut heirs = HashSet::new();
        let is_gone = |test: &TestRecord| !test.is_group && test.base.has_started() && !test.change.has_started();
        let gone: Vec<_> =
            tests.iter().filter(|(_, test)| is_gone(test)).map(|(id, test)| (id.clone(), test.clone())).collect();
        for (id, test) in gone {
            let fates = self.fates_of(&id);
            let new_names = [stem(&id)].into_iter().chain(fates.iter().filter_map(|fate| fate.heir.as_deref()));
            let may_have_heir = self.runs.demands.may_change_tests && matches!(test.change, Outcome::DidNotRun);
            let mut candidates = new_names.filter(|_| may_have_heir).filter_map(|name| {
                let waiting = arrivals.get_mut(name)?;
                std::iter::from_fn(|| waiting.pop()).find(|arrival| !heirs.contains(arrival))
            });
            let heir = candidates.next();
            let departure = if heir.is_some() { Departure::Renamed } else { self.without_heir(&id) };
            tests.insert(id.clone(), TestRecord { departure: Some(departure), ..test.clone() });
            let Some(heir) = heir else { continue };
            // A green test that is red under its new name stays a new test that fails.
            if let Some(record) =
                tests.get_mut(&heir).filter(|record| record.change.has_passed() || !test.base.has_passed())
            {
                record.is_new = false;
                record.base = test.base;
            }
            heirs.insert(heir);
        }
    }

    fn without_heir(&self, id: &TestId) -> Departure {
        let old_tests = self.runs.old_tests.and_then(|(_, report)| report.tests.get(id));
        let runs_in_old_form = old_tests.is_some_and(|result| result.status != Status::Skipped);
        let is_example = self.runs.baseline.report.tests.get(id).is_some_and(|result| result.doc);
        if !self.runs.demands.may_change_tests {
            Departure::Unexplained
        } else if self.is_flagged(id) {
            Departure::Flagged
        } else if runs_in_old_form || self.reconfigures || is_example {
            Departure::Deselected
        } else {
            Departure::Unexplained
        }
    }
}
