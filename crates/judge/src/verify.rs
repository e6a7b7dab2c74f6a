//! Judges anyone's patch, in the order in which the work can decide the verdict.
//!
//! The whole suite starts on the change at once, and runs once. Meanwhile:
//!
//! 1. the tests that are likeliest to fail run, and a regression among them ends it all;
//! 2. the base's results and [`Footprints`] are recalled or recorded, and what fails in the whole run is looked into at once;
//! 3. the gates judge the part of the suite that the change can reach, with all the runs that they need.
//!
//! Only the `results` and `command` gates are then left for the whole run. A suite that is quick, or that the change reaches
//! most of, is its own part.

mod early;
mod part;

use std::sync::Arc;
use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

use switchback_cancel::Cancel;
use switchback_events::Unchecked;
use switchback_runners::{Progress, Report, Suite, TestPlan, TimeLimit, Timeouts};
use switchback_state::State;

use self::early::WholeRunMeanwhile;
use self::part::PartOutcome;
use crate::affected::{Part, is_self_contained_test_file};
use crate::base_runs::BaseRuns;
use crate::case::{Case, GateResults, TestRuns};
use crate::change::CodeChange;
use crate::error::Result;
use crate::evidence::Demands;
use crate::experiments::ProbedRun;
use crate::footprints::Footprints;
use crate::gates::{COMMAND, Gate, RESULTS};
use crate::judge::reruns;
use crate::parallel::{both, join};
use crate::splitting::{LONG_SUITE, take_long};
use crate::yielding::YieldingRun;
use crate::{Baseline, Goal, JudgeError, Judgement, Patch, TestLayout, baseline, pinning};

/// A generous timeout, since waiting for a hung test costs only time here.
const UNHURRIED: TimeLimit = TimeLimit::seconds(60, 120);
/// How long the likeliest tests may take if they are chosen by their names alone.
const TIME_FOR_GUESSES: Duration = Duration::from_secs(15);

/// Runs every gate on `patch`. The tests that `goal` names must be green with the patch.
pub fn verify(patch: &Patch<'_>, suite: &Suite, goal: &Goal, cancel: &Cancel) -> Result<Judgement> {
    let limit = goal.timeout.map_or(UNHURRIED, TimeLimit::from);
    let timeouts = Timeouts::new(limit, goal.timeout.map_or(TimeLimit::seconds(10, 20), |_| limit), UNHURRIED);
    let plan = &TestPlan { as_typed: true, ..TestPlan::whole(timeouts) };
    let cancel = &cancel.child();
    let verifier = Verifier {
        patch,
        suite,
        goal,
        plan,
        base: BaseRuns::new(suite, patch.before, plan, cancel),
        whole: YieldingRun::default(),
        progress: Arc::default(),
        cancel,
    };
    let judgement = match patch.only_affected.then(|| verifier.affected_tests()).transpose()? {
        Some(Ok(judgement)) => judgement,
        Some(Err(why)) => Judgement { why_all_ran: Some(why), ..verifier.all_tests()? },
        None => verifier.all_tests()?,
    };
    suite.check_packages()?;
    Ok(judgement)
}

struct Verifier<'a> {
    patch: &'a Patch<'a>,
    suite: &'a Suite,
    goal: &'a Goal,
    plan: &'a TestPlan,
    base: BaseRuns<'a>,
    whole: YieldingRun,
    /// That of the whole run.
    progress: Arc<Progress>,
    /// Also fires once the verdict is sure, which ends all other work.
    cancel: &'a Cancel,
}

/// The run of the whole suite on the change.
type WholeRun<'scope> = ScopedJoinHandle<'scope, Result<Report>>;

/// See [`TestRuns::old_tests`].
type OldTests = (State, Report);

/// The first runs of a suite or a part, from which the gates start.
struct FirstRuns<'a> {
    suite: &'a Suite,
    before: &'a Report,
    after: &'a Report,
    old_tests: Option<OldTests>,
    probed: Option<ProbedRun>,
}

impl Verifier<'_> {
    fn all_tests(&self) -> Result<Judgement> {
        let suite = &self.suite.counting(&self.progress);
        let run = |cancel: &Cancel| self.run(suite, self.patch.after, self.plan, cancel);
        std::thread::scope(|scope| {
            let judgement = self.beside(scope.spawn(|| self.whole.run(self.cancel, run)));
            self.cancel.cancel();
            judgement
        })
    }

    fn beside(&self, whole: WholeRun<'_>) -> Result<Judgement> {
        let started = Instant::now();
        let plain = self.base.known_report()?;
        let recalled = self.base.known_footprints()?;
        let is_recorded = recalled.is_some();
        let mut footprints = recalled.flatten();
        let known = plain.as_ref().or(footprints.as_ref().map(|footprints| &footprints.report)).cloned();
        let mut is_long = known.as_ref().is_none_or(|report| {
            report.elapsed >= LONG_SUITE && take_long(&Vec::from_iter(report.green()), report, self.suite)
        });
        let mut part = footprints.as_ref().map(|footprints| self.part_to_judge(footprints)).transpose()?.flatten();
        let runs_side_by_side = !self.suite.sandbox().settings().takes_turns();
        if is_long && runs_side_by_side {
            let began = Instant::now();
            let first = self.run_likeliest(footprints.as_ref(), part.as_ref())?;
            let has_failed = first.as_ref().is_some_and(|(_, report)| report.failures().next().is_some());
            // If the whole run ends about as soon, the suite is quick, and the verdict may as well list every failure.
            let grace = if has_failed { Duration::from_secs(1) } else { began.elapsed() / 3 };
            let soon = self.cancel.after(grace.min(LONG_SUITE.saturating_sub(started.elapsed())));
            is_long = known.is_some() || !soon.wait_until(|| whole.is_finished());
            if let Some((suite, report)) = first.filter(|_| is_long)
                && let Some(judgement) =
                    self.reject_early(&suite, &report, known.as_ref(), WholeRunMeanwhile::Yields)?
            {
                return Ok(judgement);
            }
        }
        let is_watched = is_long && runs_side_by_side && part.is_none();
        let rest = || {
            if is_long && !is_recorded && self.base.is_worth_recording(&self.test_layout(&Report::default())?) {
                footprints = self.base.record_beside(&|| whole.is_finished(), started)?;
                part = footprints.as_ref().map(|footprints| self.part_to_judge(footprints)).transpose()?.flatten();
            }
            self.judge(whole, plain, footprints, part)
        };
        if is_watched { self.unless_a_failure_rejects(known.as_ref(), started, rest) } else { rest() }
    }

    /// The verdict of `judge`, unless a test that fails in the whole run rejects the patch first.
    fn unless_a_failure_rejects(
        &self,
        known: Option<&Report>,
        started: Instant,
        judge: impl FnOnce() -> Result<Judgement>,
    ) -> Result<Judgement> {
        std::thread::scope(|scope| {
            let watching = scope.spawn(|| {
                // `judge` reports any error.
                let rejection = self.watch_whole_run(known, started).unwrap_or(None);
                if rejection.is_some() {
                    self.cancel.cancel();
                }
                Ok(rejection)
            });
            let judgement = judge();
            self.cancel.cancel();
            join(watching)?.map_or(judgement, Ok)
        })
    }

    /// Makes all the runs that the gates need, on the `part` if there is one, and waits for the whole run.
    fn judge(
        &self,
        whole: WholeRun<'_>,
        mut plain: Option<Report>,
        footprints: Option<Footprints>,
        part: Option<Part>,
    ) -> Result<Judgement> {
        if let Some((footprints, part)) = footprints.as_ref().zip(part) {
            match self.judge_part(&part, plain.as_ref(), footprints)? {
                PartOutcome::Rejected(judgement) => return Ok(judgement),
                PartOutcome::Judged(results, before) => return self.conclude(whole, plain, before, results),
                PartOutcome::Unclear => {}
            }
        }
        let marked = footprints.map(|footprints| footprints.report).filter(is_green);
        if plain.is_none() && marked.is_none() {
            plain = Some(self.base.run()?);
        }
        let known = plain.as_ref().or(marked.as_ref()).cloned().unwrap_or_default();
        let (old_tests, probed) =
            self.side_runs(self.suite, &known, known.elapsed >= LONG_SUITE && !whole.is_finished())?;
        let after = &join(whole)?;
        let before = &if plain.is_some() || is_green(after) { known } else { self.base.run()? };
        let runs = FirstRuns { suite: self.suite, before, after, old_tests, probed };
        Ok(self.gates(runs, self.goal, None, &|_| true)?.judgement(self.patch.rules))
    }

    /// Adds the whole run to the `results` of a part. `marked` stands for the base, unless a test fails.
    fn conclude(
        &self,
        whole: WholeRun<'_>,
        plain: Option<Report>,
        marked: Report,
        results: GateResults,
    ) -> Result<Judgement> {
        // A test that is red with the change will need the base's own results.
        let has_red = results.records.values().any(|test| test.change.failure().is_some());
        let plain = if plain.is_none() && has_red { Some(self.base.run()?) } else { plain };
        let after = &join(whole)?;
        let before = &plain.map_or_else(|| if is_green(after) { Ok(marked) } else { self.base.run() }, Ok)?;
        let runs = FirstRuns { suite: self.suite, before, after, old_tests: None, probed: None };
        let last = self.gates(runs, self.goal, Some(&results), &|gate| [RESULTS, COMMAND].contains(&gate.name))?;
        Ok(results.updated_by(last).judgement(self.patch.rules))
    }

    fn test_layout(&self, report: &Report) -> Result<TestLayout> {
        TestLayout::new(self.patch.before, self.patch.specs, report, self.patch.protected)
    }

    fn run(&self, suite: &Suite, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<Report> {
        suite.warm(state, cancel)?;
        let report = suite.run(state, plan, cancel)?;
        if self.cancel.is_cancelled() { Err(JudgeError::Cancelled) } else { Ok(report) }
    }

    /// The runs that need not wait for the first: the base's tests on the changed code, and the run with probes.
    fn side_runs(&self, suite: &Suite, known: &Report, probes: bool) -> Result<(Option<OldTests>, Option<ProbedRun>)> {
        let test_layout = self.test_layout(known)?;
        let change = &CodeChange::of(self.patch, &test_layout);
        let old_tests = || {
            let Some(state) = change.with_old_tests() else { return Ok(None) };
            // The other files' tests are the same as the change's own.
            let edited: Vec<_> =
                change.files.iter().filter(|file| state.file(&file.path) != change.after.file(&file.path)).collect();
            let are_apart = known.elapsed >= LONG_SUITE
                && self.suite.runner().can_select_files()
                && edited.iter().all(|file| is_self_contained_test_file(change, file));
            let files = edited.iter().map(|file| file.path.clone()).filter(|path| are_apart && state.has_file(path));
            let narrowed = self.suite.focused_on(files.collect());
            let report =
                self.run(if narrowed.is_whole() { suite } else { &narrowed }, &state, self.plan, self.cancel)?;
            Ok(Some((state, report)))
        };
        let timeouts = self.plan.timeouts.clone().with_timings_from(known);
        let probed =
            || probes.then(|| ProbedRun::make(change, self.patch.rules, suite, timeouts, self.cancel)).transpose();
        both(old_tests, probed).map(|(old_tests, probed)| (old_tests, probed.flatten()))
    }

    /// Runs the gates that are `wanted`. The tests in the `earlier` results are not repeated, if they have ended alike.
    fn gates(
        &self,
        first: FirstRuns<'_>,
        goal: &Goal,
        earlier: Option<&GateResults>,
        wanted: &(dyn Fn(&Gate) -> bool + Sync),
    ) -> Result<GateResults> {
        let patch = self.patch;
        let FirstRuns { suite, before, after, old_tests, probed } = first;
        let goal = &goal.with_docstrings_resolved(patch.after, after);
        if after.tests.values().any(|result| !result.group) || suite.is_whole() {
            baseline::check(&[before, after], suite, goal)?;
        }
        let baseline = &Baseline::given(patch.before, before.clone(), self.plan.timeouts.clone(), goal);
        let test_layout = self.test_layout(before)?;
        let mut runs = TestRuns::new(reruns(suite, baseline, after, self.cancel), baseline, after, Demands::OF_PATCH);
        runs.old_tests = old_tests.as_ref().map(|(state, report)| (state, report));
        runs.left_out = patch.left_out;
        runs.settled = earlier.map(|earlier| &earlier.records);
        runs.experiments.probed = probed.into();
        let change = CodeChange::of(patch, &test_layout);
        let case = Case {
            runs: Some(runs),
            sandbox: Some(suite.sandbox()),
            intent: patch.intent,
            ..Case::new(&change, patch.rules, patch.cache, self.cancel)
        };
        let mut results = case.gate_results(wanted)?;
        if let Some(runs) = case.runs.as_ref().filter(|_| patch.wants_tests) {
            results.pinning_tests = pinning::write(&case, runs, &results.take_unpinned())?;
        }
        Ok(results)
    }
}

fn is_green(report: &Report) -> bool {
    report.trouble.is_none() && report.failures().next().is_none()
}

fn add_unchecked(judgement: &mut Judgement, reason: String) {
    judgement.unchecked.push(Unchecked { gate: RESULTS.into(), reason });
}
