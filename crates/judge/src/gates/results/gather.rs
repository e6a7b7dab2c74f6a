//! Gathers the evidence for the `results` gate, rerunning tests where the first runs are inconclusive. It makes no
//! findings.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use switchback_error::Problem;
use switchback_events::{Ending, FailureKind, RepoPathBuf, TestId};
use switchback_languages::Language;
use switchback_runners::{Report, Suite, TestStatus};
use switchback_state::State;

use super::departures::Departures;
use crate::case::TestRuns;
use crate::change::CodeChange;
use crate::error::Result;
use crate::evidence::{Departure, Repeats, TestEvidence, TestOutcome, TestRecord, TestRole, WithoutChange};
use crate::reruns::FailureClass;

/// A test that is red on both sides is rerun only if it takes less than this. At most `MOST_OLD_FAILURES` are rerun.
const QUICK: Duration = Duration::from_secs(2);
const MOST_OLD_FAILURES: usize = 50;

struct Gathering<'a> {
    change: &'a CodeChange<'a>,
    runs: &'a TestRuns<'a>,
    tests: BTreeMap<TestId, TestRecord>,
}

pub(super) fn gather(change: &CodeChange<'_>, runs: &TestRuns<'_>) -> Result<TestEvidence> {
    let before = &runs.baseline.report;
    let after = runs.report;
    let departures = Departures::new(change, runs);
    let mut gathering = Gathering { change, runs, tests: first_runs(change, runs) };
    departures.explain(&mut gathering.tests);
    let settled = gathering.take_settled();
    gathering.repeat_new_failures()?;
    gathering.try_old_versions(&departures)?;
    gathering.confirm_gains()?;
    gathering.repeat_departures()?;
    gathering.tests.extend(settled);

    // A suite that rewrites its own data does so on the base too.
    let is_written_test = |path: &&RepoPathBuf| {
        !before.written.contains(path)
            && change.test_layout.holds_tests(path)
            && change.after.mode(path) == change.before.mode(path)
    };
    let runs_with_change = |name: &String| {
        gathering.tests.iter().any(|(id, test)| id.is_named_by(name) && !test.is_group && test.change.has_started())
    };
    let required = runs.baseline.goal.tests.iter().filter(|_| !runs.demands.must_mend);
    let members = runs.reruns.suite.runner().left_out();
    let members = (!members.is_empty())
        .then(|| format!("the test command leaves out these members of the workspace: {}", members.join(", ")));
    Ok(TestEvidence {
        trouble: after.trouble.clone(),
        written_tests: after.written.iter().filter(is_written_test).cloned().collect(),
        absent_names: required.filter(|name| !runs_with_change(name)).cloned().collect(),
        left_out: runs.left_out.iter().cloned().chain(members).collect(),
        changed_paths: change.files.iter().map(|file| file.path.clone()).collect(),
        tests: gathering.tests,
    })
}

fn first_runs(change: &CodeChange<'_>, runs: &TestRuns<'_>) -> BTreeMap<TestId, TestRecord> {
    let before = &runs.baseline.report;
    let after = runs.report;
    // Any failure may have kept other tests from starting.
    let is_base_whole = before.trouble.is_none() && before.failures().next().is_none();
    let touches_tests = touches_tests(change);
    let mut tests = BTreeMap::new();
    for (id, result) in after.tests.iter().chain(&before.tests) {
        tests.entry(id.clone()).or_insert_with(|| TestRecord {
            is_group: result.group,
            place: result.place.clone(),
            role: role(id, runs),
            base: outcome(id, before, runs.reruns.suite),
            change: outcome(id, after, runs.reruns.suite),
            is_new: !before.tests.contains_key(id) && (touches_tests || is_base_whole),
            ..TestRecord::default()
        });
    }
    tests
}

fn role(id: &TestId, runs: &TestRuns<'_>) -> TestRole {
    let baseline = runs.baseline;
    let is_named = |name: &str| id.is_named_by(name);
    if !runs.demands.must_mend {
        if baseline.goal.tests.iter().any(|name| is_named(name)) { TestRole::Required } else { TestRole::Ordinary }
    } else if baseline.wants(id, runs.report) {
        TestRole::Target
    } else if baseline.report.failure(id).is_some() || baseline.goal.excused.iter().any(|test| is_named(test.as_str()))
    {
        TestRole::SetAside
    } else {
        TestRole::Ordinary
    }
}

fn outcome(id: &TestId, report: &Report, suite: &Suite) -> TestOutcome {
    let failure = match report.tests.get(id).map(|result| &result.status) {
        None => return TestOutcome::DidNotRun,
        Some(TestStatus::Passed) => return TestOutcome::Passed,
        Some(TestStatus::Skipped) => return TestOutcome::Skipped,
        Some(TestStatus::Failed(failure)) => failure.clone(),
    };
    if failure.kind == (FailureKind::Hung { proven: false }) {
        let why =
            Problem::new("it was stopped at the time limit").hint("if it is only slow, raise `timeout` under `[test]`");
        return TestOutcome::CouldNotRun(switchback_events::Failure { ending: Some(Ending::Limit), ..failure }, why);
    }
    let at_limit = (failure.ending == Some(Ending::Limit))
        .then(|| Problem::new("it hit a limit of the sandbox").hint("raise that limit under `[sandbox]`"));
    match at_limit.or_else(|| suite.blame(&failure)) {
        Some(why) => TestOutcome::CouldNotRun(failure, why),
        None => TestOutcome::Failed(failure),
    }
}

fn touches_tests(change: &CodeChange<'_>) -> bool {
    change.files.iter().any(|file| {
        let has_new_test =
            |code: &crate::change::ParsedFile| code.unmatched(0..usize::MAX).any(|clause| code.is_test(clause.at()));
        file.for_tests || file.new_code().is_some_and(has_new_test)
    })
}

/// Whether the test ran to its end and failed, as opposed to hanging or crashing. Such a test is cheap to rerun.
fn fails_plainly(outcome: &TestOutcome) -> bool {
    matches!(outcome, TestOutcome::Failed(failure) if failure.kind == FailureKind::Failed)
}

/// How an added test has ended in `report`, a run of the base's code.
fn without_change(id: &TestId, report: &Report) -> WithoutChange {
    static MISSING: LazyLock<Regex> = LazyLock::new(|| {
        let names = Language::any_pattern(|language| language.messages.unknown_name);
        let modules = Language::any_pattern(|language| language.messages.unknown_module);
        Regex::new(&format!("{names}|{modules}")).expect("a valid pattern")
    });
    let Some(failure) = report.failure(id) else {
        // A test that never started was in a file that did not load or build.
        return if report.passed(id) { WithoutChange::Passes } else { WithoutChange::LacksName };
    };
    // The same error in the tested code is a real bug, such as an attribute of `None`.
    let is_in_test =
        failure.frames.first().zip(failure.frames.last()).is_none_or(|(inner, outer)| inner.path == outer.path);
    if is_in_test && MISSING.is_match(&failure.headline()) { WithoutChange::LacksName } else { WithoutChange::Fails }
}

impl Gathering<'_> {
    fn ids(&self, wanted: impl Fn(&TestRecord) -> bool) -> Vec<TestId> {
        self.tests.iter().filter(|(_, test)| wanted(test)).map(|(id, _)| id.clone()).collect()
    }

    /// Takes out the tests that have ended as they did in a part of the suite, and returns what was found of them there.
    fn take_settled(&mut self) -> Vec<(TestId, TestRecord)> {
        let ending = |test: &TestRecord| [&test.base, &test.change].map(std::mem::discriminant);
        let is_alike = |(id, earlier): &(&TestId, &TestRecord)| {
            !earlier.is_group && self.tests.get(*id).is_some_and(|test| ending(test) == ending(earlier))
        };
        let settled = self.runs.settled.into_iter().flatten().filter(is_alike);
        let settled: Vec<_> = settled.map(|(id, earlier)| (id.clone(), earlier.clone())).collect();
        for (id, _) in &settled {
            self.tests.remove(id);
        }
        settled
    }

    fn update(&mut self, id: &TestId, update: impl FnOnce(&mut TestRecord)) {
        if let Some(test) = self.tests.get_mut(id) {
            update(test);
        }
    }

    fn rerun(&self, state: &State, tests: &[TestId]) -> Result<Report> {
        let reruns = &self.runs.reruns;
        if tests.is_empty() { Ok(Report::default()) } else { reruns.run(state, reruns.independent.then_some(tests)) }
    }

    fn compare(&mut self, tests: &[TestId]) -> Result<()> {
        for (id, failure_class) in self.runs.reruns.compare(self.change.before, self.change.after, tests)? {
            self.update(&id, |test| test.failure_class = Some(failure_class));
        }
        Ok(())
    }

    /// Reruns, on both sides, each test that is red with the change and has passed on the base.
    fn repeat_new_failures(&mut self) -> Result<()> {
        let mut suspects = self.ids(|test| test.base.has_passed() && test.change.failure().is_some());
        // A test that is red on both sides may have failed on the base by chance.
        let old = self.ids(|test| {
            test.role == TestRole::Ordinary && fails_plainly(&test.base) && test.change.failure().is_some()
        });
        suspects.extend(self.runs.reruns.passing_now(self.change.before, old)?);
        self.compare(&suspects)
    }

    /// Reruns each test that passed on the base and no longer runs, unless a failure that is judged separately explains
    /// its absence.
    fn repeat_departures(&mut self) -> Result<()> {
        let stops_others = |test: &TestRecord| {
            let is_judged = test.failure_class == Some(FailureClass::Regression)
                || test.is_new && test.role == TestRole::Ordinary && test.repeats.is_none();
            test.is_group && test.change.failure().is_some() && is_judged
        };
        let is_cut_short = self.runs.report.trouble.is_some() || self.tests.values().any(stops_others);
        let may_hide = |test: &TestRecord| {
            test.change.failure().is_some_and(|failure| test.is_group || failure.kind != FailureKind::Failed)
        };
        let may_be_hidden = self.tests.values().any(may_hide);
        for test in self.tests.values_mut() {
            let is_open = matches!(test.departure, Some(Departure::Unexplained | Departure::Deselected));
            let was_red = test.departure == Some(Departure::Unexplained) && !test.base.has_passed();
            if is_open && is_cut_short && matches!(test.change, TestOutcome::DidNotRun) || was_red && may_be_hidden {
                test.departure = Some(Departure::BehindFailure);
            }
        }
        self.compare(&self.ids(|test| test.departure == Some(Departure::Unexplained) && test.base.has_passed()))
    }

    /// Records the tests whose base version fails on the patched code, while the patched version does not.
    fn try_old_versions(&mut self, departures: &Departures<'_>) -> Result<()> {
        let Some((state, old)) = self.runs.old_tests else { return Ok(()) };
        let is_bent = |id: &&TestId| {
            let is_known = self.runs.baseline.report.tests.contains_key(id);
            is_known && self.runs.report.failure(id).is_none() && !departures.is_flagged(id)
        };
        let bent: Vec<_> = old.failures().map(|(id, _)| id).filter(is_bent).cloned().collect();
        let again = self.rerun(state, &bent)?;
        let once_more = self.rerun(state, &bent)?;
        for id in bent.iter().filter(|id| !again.passed(id) && !once_more.passed(id)) {
            self.update(id, |test| test.old_version = old.failure(id).cloned());
        }
        Ok(())
    }

    /// Reruns each test that the change appears to mend or add, to check that it passes reliably.
    fn confirm_gains(&mut self) -> Result<()> {
        let old_code = self.change.with_old_code();
        if touches_tests(self.change) {
            let added = self.ids(|test| test.is_new && !test.is_group && test.change.has_started());
            let without = self.rerun(&old_code, &added)?;
            for id in &added {
                self.update(id, |test| test.without_change = Some(without_change(id, &without)));
            }
        }
        let before = &self.runs.baseline.report;
        let was_hidden = before.trouble.is_some() || before.failures().next().is_some();
        let is_gain = |test: &TestRecord| match test.base {
            _ if test.role == TestRole::Required => true,
            TestOutcome::DidNotRun => {
                let fails = test.without_change.map(|without| without != WithoutChange::Passes);
                fails.unwrap_or(test.is_new || was_hidden && test.departure.is_none())
            }
            _ => test.base.failure().is_some(),
        };
        let mut claimed = self.ids(|test| !test.is_group && test.change.has_passed() && is_gain(test));
        claimed.extend(self.passing_after_all()?);

        let reruns = &self.runs.reruns;
        let odds = reruns.steadiness(self.change.after, &claimed, true)?;
        let unsteady: Vec<_> =
            odds.iter().filter(|(_, odds)| odds.nearly_always() != Some(true)).map(|(id, _)| id.clone()).collect();
        let red_without = reruns.steadiness(&old_code, &unsteady, false)?;
        for (id, odds) in odds {
            let always_fails_without_change =
                red_without.get(&id).is_some_and(|odds| odds.nearly_always() == Some(true));
            self.update(&id, |test| test.repeats = Some(Repeats { odds, always_fails_without_change }));
        }
        Ok(())
    }

    /// The tests that failed in the first run with the change, but pass when rerun.
    fn passing_after_all(&self) -> Result<Vec<TestId>> {
        let reruns = &self.runs.reruns;
        let is_owed = |test: &TestRecord| match test.role {
            TestRole::Required => test.failure_class != Some(FailureClass::Regression),
            TestRole::Target => test.failure_class.is_none(),
            TestRole::Ordinary => !test.base.has_started(),
            TestRole::SetAside => false,
        };
        // A single failure may be chance too. But passing alone does not rule out a failure that other tests cause, so
        // a pass is confirmed with the whole suite.
        let mut owed = self.ids(|test| fails_plainly(&test.change) && is_owed(test));
        let alone = self.rerun(self.change.after, &owed)?;
        let second = if owed.iter().any(|id| alone.passed(id)) { reruns.run(self.change.after, None)? } else { alone };
        owed.retain(|id| second.passed(id));

        // A fix that works half the time looks like no fix in the other half, so rerun tests that were already red.
        let is_old = |test: &TestRecord| {
            test.role == TestRole::Ordinary && test.failure_class.is_none() && test.base.failure().is_some()
        };
        let mut old = self.ids(|test| is_old(test) && !test.is_new && fails_plainly(&test.change));
        old.retain(|id| self.runs.report.tests[id].took.wall < QUICK);
        old.truncate(MOST_OLD_FAILURES);
        let odds = reruns.steadiness(self.change.after, &old, false)?;
        owed.extend(odds.into_iter().filter(|(_, odds)| odds.hits < odds.tries).map(|(id, _)| id));
        Ok(owed)
    }
}
