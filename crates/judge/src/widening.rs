//! Judges a fix by the whole suite, after a search that has run only a few of its files.
//!
//! The files that name the changed code run first, and then the rest. A fix is accepted only by the usual verdict on
//! the whole suite. If the time ends before that, it needs review.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::{AcceptedState, FailureKind, Finding, RepoPath, TestId};
use switchback_runners::{Progress, Report, Suite, TestPlan};
use switchback_state::State;
use switchback_text as text;

use crate::error::Result;
use crate::gates::RESULTS;
use crate::judge::reruns;
use crate::nearby_tests::NearbyTests;
use crate::reruns::FailureClass;
use crate::{Baseline, Goal, Judge, StateVerdict};

/// The most files that run before the rest.
const MOST_NEAR: usize = 8;
/// The most failures of one run that are tried on the base.
const MOST_COMPARED: usize = 100;

/// The suite that a search sees only a part of.
pub struct WholeSuite<'a> {
    pub suite: &'a Suite,
    /// Its results on the base, once the run in the background has ended.
    pub on_base: &'a OnceLock<Report>,
    /// Holds that run back until it is cancelled, if the run has not started yet.
    pub head_start: &'a Cancel,
    /// The counts of that run.
    pub progress: &'a Progress,
    pub time_left: &'a (dyn Fn() -> Duration + Sync),
    /// Shows the user what is going on.
    pub say: &'a (dyn Fn(String) + Sync),
}

impl Judge<'_> {
    /// Turns `so_far`, the verdict of the tests in focus, into that of the whole suite.
    pub(crate) fn widen(
        &self,
        whole: &WholeSuite<'_>,
        state: &State,
        so_far: AcceptedState,
        cancel: &Cancel,
    ) -> Result<StateVerdict> {
        let plan = TestPlan { as_typed: true, ..TestPlan::whole(self.baseline.timeouts.clone()) };
        // Some time is kept back, to find out whether the failures of an unfinished run are new.
        let time_left = (whole.time_left)();
        let running = cancel.after(time_left - (time_left / 8).min(Duration::from_secs(30)));
        let mut so_far = Unfinished { state: so_far, ran: BTreeSet::new(), failed: BTreeSet::new() };
        so_far.ran.extend(self.baseline.report.test_ids().cloned());

        let near = NearbyTests::of_change(&self.baseline.state, state, self.test_layout).files(MOST_NEAR);
        if !near.is_empty() {
            let near = whole.suite.focused_on(near);
            let (report, _) = whole.run(&near, "the tests nearest to the change", state, &plan, &running)?;
            if let Some(why) = self.regression(whole, &near, state, &report, &mut so_far, cancel)? {
                return Ok(StateVerdict::Rejected(why));
            }
        }

        let (report, planned) = whole.run(whole.suite, "the whole suite", state, &plan, &running)?;
        if let Some(why) = self.regression(whole, whole.suite, state, &report, &mut so_far, cancel)? {
            return Ok(StateVerdict::Rejected(why));
        }
        if !report.cancelled {
            (whole.say)("finishing the checks on the whole suite".into());
            match self.whole_verdict(whole, state, &report, cancel)? {
                StateVerdict::Undecided => {}
                verdict => return Ok(verdict),
            }
        }
        let on_base = whole.finished_on_base().map(|on_base| on_base.test_ids().count());
        let all = if report.cancelled { planned.or(whole.progress.planned()).or(on_base) } else { Some(0) };
        Ok(StateVerdict::Review(so_far.with_findings(whole.suite, all)))
    }

    /// Why the state is rejected, if a test that has failed in `report`, a run of `suite`, is shown to pass without the
    /// change. Otherwise the run is added to `so_far`.
    fn regression(
        &self,
        whole: &WholeSuite<'_>,
        suite: &Suite,
        state: &State,
        report: &Report,
        so_far: &mut Unfinished,
        cancel: &Cancel,
    ) -> Result<Option<String>> {
        let base = &self.baseline.state;
        let is_new = |id: &&TestId| !self.baseline.report.tests.contains_key(id) && !so_far.ran.contains(id);
        let mut failed: Vec<_> = report.failures().map(|(id, _)| id).filter(is_new).cloned().collect();
        // A test that timed out may only be slow, which the usual verdict finds out.
        let is_sure =
            |id: &&TestId| report.failure(id).is_some_and(|it| it.kind != FailureKind::Hung { proven: false });
        let mut suspects: Vec<_> = failed.iter().filter(is_sure).take(MOST_COMPARED).cloned().collect();
        so_far.ran.extend(report.test_ids().cloned());

        let reruns = reruns(suite, self.baseline, report, cancel);
        let mut compare = || {
            let rerun;
            let on_base = match whole.finished_on_base() {
                Some(on_base) => on_base,
                None if suspects.is_empty() => return Ok(None),
                None => {
                    rerun = reruns.run(base, Some(&suspects))?;
                    &rerun
                }
            };
            failed.retain(|id| on_base.failure(id).is_none());
            suspects.retain(|id| on_base.passed(id));
            for id in &suspects {
                let classes = reruns.compare(base, state, std::slice::from_ref(id))?;
                if classes.into_iter().any(|(_, class)| class == FailureClass::Regression) {
                    return Ok(report.failure(id).map(|failure| format!("it breaks {id}: {}", failure.headline())));
                }
                failed.retain(|other| other != id);
            }
            Ok(None)
        };
        let why: Result<_> = compare();
        so_far.failed.extend(failed);
        if cancel.is_cancelled() { Ok(None) } else { why }
    }

    /// The usual verdict, given the whole suite's `report` of the state.
    fn whole_verdict(
        &self,
        whole: &WholeSuite<'_>,
        state: &State,
        report: &Report,
        cancel: &Cancel,
    ) -> Result<StateVerdict> {
        whole.head_start.cancel();
        while whole.on_base.get().is_none() && !cancel.is_cancelled() {
            cancel.sleep(Duration::from_millis(100));
        }
        let Some(on_base) = whole.finished_on_base() else {
            return Ok(StateVerdict::Undecided);
        };
        let narrow = self.baseline;
        // The search may have started from the base with a written test.
        let mut on_base = on_base.clone();
        let written = whole.suite.base().differences(&narrow.state);
        on_base.tests.retain(|_, result| result.place.as_ref().is_none_or(|place| !written.contains(&*place.path)));
        on_base.tests.extend(narrow.report.tests.clone());
        let tests = narrow.targets.iter().map(ToString::to_string).collect();
        let goal = Goal { tests, ..narrow.goal.clone() };
        let mut baseline = Baseline::given(&narrow.state, on_base, narrow.timeouts.clone(), &goal);
        baseline.targets.clone_from(&narrow.targets);
        baseline.flaky.clone_from(&narrow.flaky);
        baseline.changed_tests.clone_from(&narrow.changed_tests);
        baseline.is_noisy = narrow.is_noisy;
        self.with_suite(whole.suite, &baseline).verdict_on(state, report, None, cancel)
    }
}

impl WholeSuite<'_> {
    fn finished_on_base(&self) -> Option<&Report> {
        self.on_base.get().filter(|on_base| !on_base.cancelled)
    }

    /// Runs `suite`, and shows how far it has come. Also returns how many tests it has, once that is known.
    fn run(
        &self,
        suite: &Suite,
        what: &str,
        state: &State,
        plan: &TestPlan,
        cancel: &Cancel,
    ) -> Result<(Report, Option<usize>)> {
        let progress = Arc::new(Progress::default());
        let show =
            |counts: String| (self.say)(format!("running {what}{counts}; {} s left", (self.time_left)().as_secs()));
        let report = progress.while_showing(&show, || suite.counting(&progress).run(state, plan, cancel))?;
        Ok((report, progress.planned()))
    }
}

/// A fix that has not been judged by the whole suite yet.
struct Unfinished {
    state: AcceptedState,
    ran: BTreeSet<TestId>,
    /// The tests that have failed, and that are not known to fail without the fix too.
    failed: BTreeSet<TestId>,
}

impl Unfinished {
    /// The state, with what is left to do. `all` is the number of tests in the suite, if that is known.
    fn with_findings(mut self, suite: &Suite, all: Option<usize>) -> AcceptedState {
        let command = shlex::try_join(suite.runner().spec().argv.iter().map(String::as_str)).unwrap_or_default();
        let remedy = format!("finish with `switchback apply && switchback verify --base HEAD -- {command}`");
        let mut add = |message: String, evidence: String| {
            self.state.findings.insert(0, Finding::new(RepoPath::ROOT, 1, message, evidence).by(RESULTS, &remedy));
        };
        if !self.failed.is_empty() {
            let tests = text::count(self.failed.len(), "test");
            add(format!("{tests} failed, and may pass without the patch"), text::list_truncated(&self.failed));
        }
        let message = match all.map(|all| all.saturating_sub(self.ran.len())) {
            Some(0) => "every test has run once, but the time ended before the whole suite was judged".into(),
            Some(left) => format!("the time ended with {} not run", text::count(left, "test")),
            None => "the time ended before the rest of the suite had been counted or run".into(),
        };
        add(message, format!("{} ran with the patch", text::count(self.ran.len(), "test")));
        self.state
    }
}
