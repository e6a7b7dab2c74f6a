//! Some tests have another id in each process, because the time or a random value is among their parameters. Such a test
//! keeps the first id that it was seen with.
//!
//! An id counts as unstable only once it has changed between two runs of one state. So a patch that replaces a test's
//! case with another is still seen to do that. An address in memory needs no second run, since it may be the same in each
//! run of one build, and another after any edit.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::LazyLock;

use parking_lot::Mutex;
use regex::Regex;
use switchback_cancel::Cancel;
use switchback_events::TestId;
use switchback_state::State;

use super::Suite;
use crate::error::Result;
use crate::{Report, TestPlan, Timeouts, Until};

/// The tests that have been seen, by [`TestId::family`].
#[derive(Default)]
pub(super) struct KnownIds {
    families: Mutex<HashMap<String, Family>>,
    /// The id that each renamed test has been given.
    renamed: Mutex<HashMap<TestId, TestId>>,
}

#[derive(Clone)]
struct Family {
    /// The state in which `ids` were first seen, in that order.
    state: State,
    ids: Vec<TestId>,
    is_unstable: bool,
    /// The ids whose coming or going has been looked into, and was due to a change of the state.
    explained: HashSet<TestId>,
}

impl Family {
    /// Whether an id has a number that looks like an address, and that is written in none of the project's files.
    fn has_address(&self) -> bool {
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"0x[0-9a-f]{6,}").expect("a valid pattern"));
        let is_written = |number: &str| {
            let pattern = regex::bytes::Regex::new(&format!(r"(?i-u){number}\b")).expect("a valid pattern");
            self.state.files().filter_map(|path| self.state.read(path)).any(|bytes| pattern.is_match(&bytes))
        };
        let mut numbers = self.ids.iter().flat_map(|id| NUMBER.find_iter(id.as_str()));
        numbers.any(|number| !is_written(number.as_str()))
    }
}

impl Suite {
    /// Calls `run`, and gives the tests in its report the ids that they are known by.
    pub(super) fn with_known_ids(
        &self,
        state: &State,
        plan: &TestPlan,
        cancel: &Cancel,
        mut run: impl FnMut(&TestPlan) -> Result<Report>,
    ) -> Result<Report> {
        let widened = self.ids.widen(plan);
        let mut report = run(&widened)?;
        self.find_unstable(self.ids.doubts(state, plan, &report), &plan.timeouts, cancel)?;
        let wider = self.ids.widen(plan);
        if wider.tests != widened.tests {
            report = run(&wider)?;
        }
        Ok(self.ids.rename(report, plan))
    }

    /// Takes in the report of a whole run that another process has made, so that later reports have the same ids.
    pub fn adopt(&self, state: &State, plan: &TestPlan, report: &Report, cancel: &Cancel) -> Result<Report> {
        self.with_known_ids(state, plan, cancel, |_| Ok(report.clone()))
    }

    /// Runs each of the `doubted` families again in the state that it was first seen in.
    fn find_unstable(&self, doubted: Vec<(String, Family)>, timeouts: &Timeouts, cancel: &Cancel) -> Result<()> {
        let mut by_state = BTreeMap::<_, Vec<_>>::new();
        for (name, family) in doubted {
            if family.has_address() {
                self.ids.families.lock().entry(name).and_modify(|known| known.is_unstable = true);
            } else {
                by_state.entry(family.state.id()).or_default().push((name, family));
            }
        }
        for doubted in by_state.values() {
            let tests = BTreeSet::from_iter(doubted.iter().flat_map(|(_, family)| &family.ids).map(all_cases_of));
            let plan = TestPlan::only(tests, timeouts.clone());
            let report = self.run_then(&doubted[0].1.state, &plan, cancel, &mut |_| Ok(()))?;
            let seen = by_family(&report);
            for (name, family) in doubted {
                let lacks_one = |ids: &[TestId], others: &[TestId]| others.iter().any(|id| !ids.contains(id));
                let has_changed =
                    seen.get(name).is_some_and(|ids| lacks_one(ids, &family.ids) && lacks_one(&family.ids, ids));
                if let Some(known) = self.ids.families.lock().get_mut(name) {
                    known.is_unstable |= has_changed;
                    known.explained.extend(family.explained.iter().filter(|_| !report.cancelled).cloned());
                }
            }
        }
        Ok(())
    }
}

impl KnownIds {
    /// The id that a test is known by, given the one that it had in some process.
    pub(super) fn of(&self, id: &str) -> Option<TestId> {
        self.renamed.lock().get(&TestId::from(id)).cloned()
    }

    /// `plan`, with all the cases of each unstable test that it selects.
    pub(super) fn widen(&self, plan: &TestPlan) -> TestPlan {
        let families = self.families.lock();
        let is_unstable =
            |id: &TestId| id.family().and_then(|name| families.get(&name)).is_some_and(|family| family.is_unstable);
        let widen = |id: &TestId| if is_unstable(id) { all_cases_of(id) } else { id.clone() };
        TestPlan { tests: plan.tests.as_ref().map(|tests| tests.iter().map(widen).collect()), ..plan.clone() }
    }

    /// Learns the new families in a report, and returns the known ones that may be unstable. Their `explained` has the
    /// ids that raise the doubt.
    fn doubts(&self, state: &State, plan: &TestPlan, report: &Report) -> Vec<(String, Family)> {
        let mut families = self.families.lock();
        let chosen = Vec::from_iter(plan.tests.iter().flatten().filter_map(|id| Some((id.family()?, id))));
        let chosen_families: HashSet<_> = chosen.iter().map(|(name, _)| name).collect();
        let mut strange = HashMap::<String, HashSet<TestId>>::new();
        for (name, ids) in by_family(report) {
            if let Some(family) = families.get(&name) {
                if family.ids.iter().any(|id| !report.tests.contains_key(id)) {
                    let known: HashSet<_> = family.ids.iter().collect();
                    strange.insert(name, ids.into_iter().filter(|id| !known.contains(id)).collect());
                }
            } else if plan.until == Until::End && !report.cancelled && !chosen_families.contains(&name) {
                families
                    .insert(name, Family { state: state.clone(), ids, is_unstable: false, explained: HashSet::new() });
            }
        }
        // A runner finds nothing under an id that another process has made.
        if report.failures().next().is_none() && report.trouble.is_none() && !report.cancelled {
            for (name, id) in chosen.iter().filter(|(_, id)| !report.tests.contains_key(id)) {
                strange.entry(name.clone()).or_default().insert((*id).clone());
            }
        }
        let doubt = |(name, ids): (String, HashSet<TestId>)| {
            let family =
                families.get(&name).filter(|family| !family.is_unstable && !ids.is_subset(&family.explained))?;
            Some((name, Family { explained: ids, ..family.clone() }))
        };
        strange.into_iter().filter_map(doubt).collect()
    }

    /// Pairs the new ids of each unstable family with its missing ones, in order, and drops the cases that `plan` does
    /// not ask for.
    fn rename(&self, mut report: Report, plan: &TestPlan) -> Report {
        let mut families = self.families.lock();
        if !families.values().any(|family| family.is_unstable) {
            return report;
        }
        for (name, ids) in by_family(&report) {
            let Some(family) = families.get_mut(&name).filter(|family| family.is_unstable) else { continue };
            let missing: Vec<_> = family.ids.iter().filter(|id| !ids.contains(id)).cloned().collect();
            let new: Vec<_> = ids.into_iter().filter(|id| !family.ids.contains(id)).collect();
            family.ids.extend(new.iter().skip(missing.len()).cloned());
            for (new, known) in new.into_iter().zip(missing) {
                if let Some(result) = report.tests.remove(&new) {
                    report.tests.insert(known.clone(), result);
                }
                self.renamed.lock().insert(new, known);
            }
            if let Some(chosen) = plan.tests.as_ref().filter(|chosen| chosen.iter().any(|id| family.ids.contains(id))) {
                report.tests.retain(|id, _| chosen.contains(id) || !family.ids.contains(id));
            }
        }
        report
    }
}

/// The id that selects a test with any parameters. A runner whose ids are titles runs the test's whole file anyway.
fn all_cases_of(id: &TestId) -> TestId {
    id.without_parameters().into()
}

/// The ids of a report that have a family, in the order in which they ran.
fn by_family(report: &Report) -> HashMap<String, Vec<TestId>> {
    let mut tests: Vec<_> = report.tests.iter().filter(|(_, result)| !result.group).collect();
    tests.sort_by_key(|(_, result)| result.order);
    let mut families = HashMap::<_, Vec<_>>::new();
    for (name, id) in tests.into_iter().filter_map(|(id, _)| Some((id.family()?, id))) {
        families.entry(name).or_default().push(id.clone());
    }
    families
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_the_project_spells_out_is_no_address() {
        let state = State::in_memory([("colours.go", "var colours = []int{0xFF00AA, 0x4f3a2011, \"4f3a20\"}")]);
        for (number, is_address) in [("0x4f3a20", true), ("0xc000012345", true), ("0xff00aa", false), ("0x1f", false)] {
            let ids = vec![format!(".::TestAll/{number}").into()];
            let family = Family { state: state.clone(), ids, is_unstable: false, explained: HashSet::new() };
            assert_eq!(family.has_address(), is_address, "{number}");
        }
    }
}
