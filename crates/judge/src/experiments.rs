//! The runs that several gates share: the change with probes in it, and the calls of its functions on both sides.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use switchback_events::{FailureKind, RepoPath, TestId};
use switchback_instrument::ProbedState;
use switchback_runners::{Mode, Report, TestPlan, TimeLimit, Until};
use switchback_state::State;

use crate::JudgeError;
use crate::calls::{Calls, call_entries};
use crate::case::{Case, TestRuns};
use crate::entries::Entries;
use crate::error::Result;
use crate::probed::{Observation, probe};

/// The gates that need the probes.
const PROBING_GATES: [&str; 4] = ["coverage", "mutants", "behaviour", "overfitting"];
/// Mutants and calls get as long as one run of the suite, and at least this long. The rest of the time that the
/// evidence may cost is for confirming what they have found.
const LEAST_TIME: Duration = Duration::from_secs(6);
/// A suite that is quicker than this is run whole against a mutant, whichever of its tests were seen to reach it.
const QUICK_SUITE: Duration = Duration::from_secs(1);

/// Each experiment is made when a gate first asks for it.
#[derive(Default)]
pub(crate) struct Experiments {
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
        *self
            .runs
            .experiments
            .deadline
            .get_or_init(|| Instant::now() + self.runs.report.elapsed.mul_f32(0.7).max(LEAST_TIME))
    }

    /// The report of [`TestRuns::second_plan`] on the change.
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
        let plan = runs.second_plan();
        let entries = self.entries();
        let files = entries.probes_of_change(case.change);
        let is_wanted = !runs.tests().is_partial && !PROBING_GATES.iter().all(|gate| case.rules.is_off(gate));
        let probed = |records_calls| probe(case.change.after, &files, records_calls).filter(|_| is_wanted);
        let steady: Vec<_> = runs.report.green().filter(|id| !runs.tests().flaky.contains(id)).collect();
        let passing = |report: &Report| steady.iter().filter(|id| report.passed(id)).count();
        let observe = |probed: ProbedState, plan: &TestPlan| -> Result<(Report, Observation)> {
            reruns.suite.warm(&probed.state, case.cancel)?;
            let (report, records) = reruns.suite.observe(&probed.state, plan, case.cancel)?;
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
        let Some(first) = probed(true).filter(|_| !steady.is_empty()) else {
            let report = reruns.run_plan(case.change.after, &plan)?;
            return Ok(SecondRun { report, observation: None, has_failed_probes: false });
        };
        let (mut with_probes, mut observation) = observe(first, &plan)?;
        if observation.is_whole {
            return Ok(SecondRun { report: with_probes, observation: Some(observation), has_failed_probes: false });
        }
        let report = reruns.run_plan(case.change.after, &plan)?;
        // Either the tests need their usual order or the ignored files, or recording the calls has upset them.
        let is_probes_fault = passing(&report) == steady.len();
        if let Some(again) =
            probed(!is_probes_fault).filter(|_| !is_probes_fault || passing(&with_probes) * 2 < steady.len())
        {
            (with_probes, observation) = observe(again, &TestPlan::whole(plan.timeouts))?;
        }
        let has_failed_probes = passing(&with_probes) == 0 && observation.is_empty();
        Ok(SecondRun { report, observation: Some(observation).filter(|_| !has_failed_probes), has_failed_probes })
    }

    /// Runs `tests` on a faulty form of the change, by the quickest means.
    pub(crate) fn run_faulty(self, faulty: &State, tests: &[TestId], until: Until) -> Result<Report> {
        let reruns = &self.runs.reruns;
        let plan = TestPlan {
            tests: reruns.independent.then(|| tests.to_vec()),
            until: if reruns.independent { until } else { Until::End },
            mode: Mode::Fast,
            ..TestPlan::whole(reruns.timeouts.with_base_limit(TimeLimit::seconds(1, 4)))
        };
        reruns.run_plan(faulty, &plan)
    }

    /// Which of `tests` fail on a faulty form of the change, apart from flaky ones. `None` if it does not build or load.
    pub(crate) fn failures_on(self, faulty: &State, tests: &[TestId], until: Until) -> Result<Option<Vec<TestId>>> {
        let runs = self.runs;
        let is_steady = |id: &&TestId| !runs.tests().flaky.contains(id) && !runs.baseline.flaky.contains(id);
        let tests: Vec<_> = tests.iter().filter(is_steady).cloned().collect();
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

    /// The tests to run against a fault in `range` of a file.
    pub(crate) fn tests_for(self, observation: &Observation, path: &RepoPath, range: Range<usize>) -> Vec<TestId> {
        let report = self.runs.report;
        let mut tests = observation.tests_reaching(path, range, report).tests;
        // A test can depend on code without running it, through a cache or a fixture.
        let time: Duration = report.tests.values().filter(|result| !result.group).map(|result| result.took.wall).sum();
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
