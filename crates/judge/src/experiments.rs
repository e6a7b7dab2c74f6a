//! The runs that several gates share: the change with probes in it, and the calls of its functions on both sides.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_events::{FailureKind, RepoPath, TestId};
use switchback_instrument::{ProbedState, Record};
use switchback_runners::{Mode, Report, Suite, TestPlan, TimeLimit, Timeouts, Until};
use switchback_state::State;

use crate::calls::{Calls, call_entries};
use crate::case::{Case, TestRuns};
use crate::change::CodeChange;
use crate::entries::Entries;
use crate::error::Result;
use crate::probed::{Observation, probe};
use crate::splitting::LONG_SUITE;
use crate::{JudgeError, Rules};

/// The gates that need the probes.
const PROBING_GATES: [&str; 4] = ["coverage", "mutants", "behaviour", "overfitting"];
/// Mutants and calls get this share of the time that the suite takes, and at least `LEAST_TIME`. What they have found is
/// confirmed after that.
const TIME_SHARE: f32 = 0.2;
const LEAST_TIME: Duration = Duration::from_secs(6);
/// A suite that is quicker than this is run whole against a mutant, whichever of its tests were seen to reach it.
const QUICK_SUITE: Duration = Duration::from_secs(1);

/// Each experiment is made when a gate first asks for it.
#[derive(Default)]
pub(crate) struct Experiments {
    /// The second run, if it was made beside the first.
    pub(crate) probed: Mutex<Option<ProbedRun>>,
    /// For each test that has failed on a faulty form in a warm runner, whether it passes there on the change itself.
    passes_warm: Mutex<HashMap<TestId, bool>>,
    second_run: OnceLock<Result<SecondRun>>,
    calls: OnceLock<Result<Calls>>,
    deadline: OnceLock<Instant>,
}

struct SecondRun {
    report: Report,
    observation: Option<Observation>,
    /// Whether there were probes, and the tests could not run with them.
    has_failed_probes: bool,
}

/// A run of the change with probes in it.
pub(crate) struct ProbedRun {
    probed: ProbedState,
    report: Report,
    records: Vec<Record>,
}

impl ProbedRun {
    /// Makes the second run with probes. `None` if there is nothing to probe.
    pub(crate) fn make(
        change: &CodeChange<'_>,
        rules: &Rules,
        suite: &Suite,
        timeouts: Timeouts,
        cancel: &Cancel,
    ) -> Result<Option<Self>> {
        let probed = with_probes(change, rules, true);
        probed.map(|probed| Self::of(probed, suite, &second_plan(timeouts), cancel)).transpose()
    }

    fn of(probed: ProbedState, suite: &Suite, plan: &TestPlan, cancel: &Cancel) -> Result<Self> {
        suite.warm(&probed.state, cancel)?;
        let (report, records) = suite.observe(&probed.state, plan, cancel)?;
        Ok(Self { probed, report, records })
    }
}

fn with_probes(change: &CodeChange<'_>, rules: &Rules, records_calls: bool) -> Option<ProbedState> {
    let is_wanted = !PROBING_GATES.iter().all(|gate| rules.is_off(gate));
    is_wanted.then(|| probe(change.after, &Entries::of(change).probes_of_change(change), records_calls))?
}

/// The plan for a run that differs from the first in ways that should not matter: hash seed, test order, and no ignored
/// files. If everything stays green, this one run serves the `steadiness` and `checkout` gates, and the probes in it serve
/// those that gather evidence.
pub(crate) fn second_plan(timeouts: Timeouts) -> TestPlan {
    TestPlan { seed: 1, reorder: true, without_ignored: true, ..TestPlan::whole(timeouts) }
}

/// The experiments of one case.
#[derive(Clone, Copy)]
pub(crate) struct Lab<'a, 'c> {
    pub(crate) case: &'a Case<'c>,
    pub(crate) runs: &'a TestRuns<'a>,
}

impl<'a, 'c> Lab<'a, 'c> {
    pub(crate) fn new(case: &'a Case<'c>, runs: &'a TestRuns<'a>) -> Self {
        Self { case, runs }
    }

    pub(crate) fn entries(self) -> Entries<'a> {
        Entries::of(self.case.change)
    }

    /// When the search for evidence has to end. The time starts once the probes have run.
    pub(crate) fn deadline(self) -> Instant {
        let time = self.runs.baseline.report.elapsed.mul_f32(TIME_SHARE).max(LEAST_TIME);
        *self.runs.experiments.deadline.get_or_init(|| Instant::now() + time)
    }

    /// The report of [`second_plan`] on the change.
    pub(crate) fn second_report(self) -> Result<&'a Report> {
        Ok(&self.second_run()?.report)
    }

    /// What the probes have recorded. The error is the reason why there is nothing, if that is worth saying.
    pub(crate) fn observation(self) -> Result<Result<&'a Observation, Option<&'static str>>> {
        let second = self.second_run()?;
        let why = second.has_failed_probes.then_some("the tests do not run with probes in the changed code");
        Ok(second.observation.as_ref().ok_or(why))
    }

    fn second_run(self) -> Result<&'a SecondRun> {
        self.runs.experiments.second_run.get_or_init(|| self.run_again()).as_ref().map_err(JudgeError::clone)
    }

    /// Makes the second run with probes. If any green test then fails, the probes may be to blame, so it is made again
    /// without them.
    fn run_again(self) -> Result<SecondRun> {
        let Self { case, runs } = self;
        let reruns = &runs.reruns;
        let plan = second_plan(reruns.timeouts.clone());
        let steady: Vec<_> = runs.report.green().filter(|id| !runs.tests().flaky.contains(id)).collect();
        let passing = |report: &Report| steady.iter().filter(|id| report.passed(id)).count();
        let observe = |ProbedRun { probed, report, records }| -> Result<(Report, Observation)> {
            let is_whole = passing(&report) == steady.len();
            if !is_whole {
                tracing::debug!(
                    "with probes: {:?}",
                    report.failures().find(|(id, _)| runs.report.failure(id).is_none())
                );
            }
            if report.cancelled {
                Err(JudgeError::Cancelled)
            } else {
                Ok((report, Observation::new(probed, records, is_whole)))
            }
        };
        let first = match runs.experiments.probed.lock().take() {
            _ if runs.tests().is_partial || steady.is_empty() => None,
            None => ProbedRun::make(case.change, case.rules, reruns.suite, reruns.timeouts.clone(), case.cancel)?,
            made => made,
        };
        let Some(first) = first else {
            let report = reruns.run_plan(case.change.after, &plan)?;
            return Ok(SecondRun { report, observation: None, has_failed_probes: false });
        };
        let (mut probed_report, mut observation) = observe(first)?;
        if observation.is_whole {
            return Ok(SecondRun { report: probed_report, observation: Some(observation), has_failed_probes: false });
        }
        let known = case.cache.order_dependent.lock().clone();
        let is_expected = steady.iter().all(|id| probed_report.passed(id) || known.contains_key(id));
        let report = if is_expected { probed_report.clone() } else { reruns.run_plan(case.change.after, &plan)? };
        // Either the tests need their usual order or the ignored files, or recording the calls has upset them.
        let is_probes_fault = passing(&report) == steady.len();
        if let Some(again) = with_probes(case.change, case.rules, !is_probes_fault)
            .filter(|_| !is_probes_fault || passing(&probed_report) * 2 < steady.len())
        {
            (probed_report, observation) =
                observe(ProbedRun::of(again, reruns.suite, &TestPlan::whole(plan.timeouts), case.cancel)?)?;
        }
        let has_failed_probes = passing(&probed_report) == 0 && observation.is_empty();
        Ok(SecondRun { report, observation: Some(observation).filter(|_| !has_failed_probes), has_failed_probes })
    }

    pub(crate) fn is_steady(self, id: &TestId) -> bool {
        !self.runs.tests().flaky.contains(id) && !self.runs.baseline.flaky.contains(id)
    }

    pub(crate) fn plan_for_faults(self, tests: &[TestId], until: Until) -> TestPlan {
        let reruns = &self.runs.reruns;
        TestPlan {
            tests: reruns.independent.then(|| tests.to_vec()),
            until: if reruns.independent { until } else { Until::End },
            mode: Mode::Fast,
            may_load_all: reruns.suite.is_whole() && self.runs.baseline.report.elapsed < LONG_SUITE,
            ..TestPlan::whole(reruns.timeouts.with_base_limit(TimeLimit::seconds(1, 4)))
        }
    }

    /// Runs `tests` on a faulty form of the change, by the quickest means.
    pub(crate) fn run_faulty(self, faulty: &State, tests: &[TestId], until: Until) -> Result<Report> {
        let reruns = &self.runs.reruns;
        let plan = self.plan_for_faults(tests, until);
        let report = reruns.run_plan(faulty, &plan)?;
        // A test may fail only because the runner is a warm one.
        for (id, _) in report.failures().filter(|(id, _)| tests.contains(id)).take(3) {
            let alone = TestPlan { tests: Some(vec![id.clone()]), ..plan.clone() };
            if reruns.suite.can_repeat(faulty, &alone) && !self.passes_warm(id, &alone)? {
                return reruns.run_plan(faulty, &TestPlan { mode: Mode::Cold, ..plan });
            }
        }
        Ok(report)
    }

    fn passes_warm(self, id: &TestId, plan: &TestPlan) -> Result<bool> {
        let known = &self.runs.experiments.passes_warm;
        if let Some(passes) = known.lock().get(id) {
            return Ok(*passes);
        }
        let passes = self.runs.reruns.run_plan(self.case.change.after, plan)?.passed(id);
        known.lock().insert(id.clone(), passes);
        Ok(passes)
    }

    /// Which of `tests` fail on a faulty form of the change, apart from flaky ones. `None` if it does not build or load.
    pub(crate) fn failures_on(self, faulty: &State, tests: &[TestId], until: Until) -> Result<Option<Vec<TestId>>> {
        let tests: Vec<_> = tests.iter().filter(|id| self.is_steady(id)).cloned().collect();
        if tests.is_empty() {
            return Ok(Some(tests));
        }
        let report = self.run_faulty(faulty, &tests, until)?;
        let has_started = tests.iter().any(|id| report.tests.contains_key(id));
        let is_cut_short = report
            .failures()
            .any(|(_, failure)| matches!(failure.kind, FailureKind::Hung { .. } | FailureKind::Crashed));
        // A test that never started may be in a file that now fails to load.
        let is_behind_failure = report.failures().next().is_some();
        let fails = |id: &TestId| report.failure(id).is_some() || is_behind_failure && !report.tests.contains_key(id);
        Ok((has_started || is_cut_short).then(|| tests.into_iter().filter(fails).collect()))
    }

    /// How long a test takes. The first run may know only an upper bound, and the second has probes.
    pub(crate) fn took(self, id: &TestId) -> Duration {
        let reports = [self.runs.report].into_iter().chain(self.second_report().ok());
        reports.filter_map(|report| Some(report.tests.get(id)?.took.wall)).min().unwrap_or_default()
    }

    /// The tests to run against a fault in `range` of a file.
    pub(crate) fn tests_for(self, observation: &Observation, path: &RepoPath, range: Range<usize>) -> Vec<TestId> {
        let report = self.runs.report;
        let mut tests = observation.tests_reaching(path, range, report).tests;
        // A test can depend on code without running it, through a cache or a fixture.
        let time: Duration = report.green().map(|id| self.took(id)).sum();
        if !tests.is_empty() && time < QUICK_SUITE {
            let known: BTreeSet<_> = tests.iter().cloned().collect();
            tests.extend(report.green().filter(|id| !known.contains(id)).cloned());
        }
        tests
    }

    pub(crate) fn calls(self) -> Result<&'a Calls> {
        self.runs.experiments.calls.get_or_init(|| call_entries(self, None)).as_ref().map_err(JudgeError::clone)
    }
}
