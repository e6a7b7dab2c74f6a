//! Makes the runs for the verdict on a search's state. The whole suite runs once, and meanwhile the gates judge the part that
//! the change reaches. Without footprints, a second whole run with probes goes on beside the first.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use switchback_cancel::Cancel;
use switchback_runners::{Report, Suite, TestPlan};
use switchback_state::State;

use crate::affected::Part;
use crate::base_runs::BaseRuns;
use crate::case::GateResults;
use crate::change::CodeChange;
use crate::error::Result;
use crate::experiments::ProbedRun;
use crate::footprints::Footprints;
use crate::gates::{COMMAND, RESULTS};
use crate::parallel::join;
use crate::splitting::{LONG_SUITE, has_no_surprise};
use crate::{Goal, Judge, StateVerdict, TestLayout};

/// A run with probes that takes this long starts beside the first run, although the state may then be rejected.
const SLOW_RUN: Duration = Duration::from_millis(600);

/// The footprints of the base that a search starts from. A judge that has them waits for [`SearchFootprints::record`].
#[derive(Default)]
pub struct SearchFootprints(OnceLock<Option<Footprints>>);

impl SearchFootprints {
    /// Records them, if the plain run that is just starting turns out to be long. That run fills in `plain`.
    pub fn record(&self, suite: &Suite, goal: &Goal, layout: &TestLayout, plain: &OnceLock<Report>, cancel: &Cancel) {
        let started = Instant::now();
        let plan = goal.first_run();
        let has_ended = || plain.get().is_some();
        let record = || -> Result<_> {
            cancel.after(LONG_SUITE).wait_until(has_ended);
            if has_ended() || cancel.is_cancelled() || suite.is_large() || suite.sandbox().settings().takes_turns() {
                return Ok(None);
            }
            let base = BaseRuns::new(suite, suite.base(), &plan, cancel);
            match base.known_footprints()? {
                None if base.is_worth_recording(layout) => base.record_beside(&has_ended, started),
                known => Ok(known.flatten()),
            }
        };
        // The plain run reports what is wrong with the suite.
        self.0.get_or_init(|| record().ok().flatten());
    }

    fn wait(&self, cancel: &Cancel) -> Option<&Footprints> {
        cancel.wait_until(|| self.0.get().is_some());
        self.0.get()?.as_ref()
    }
}

impl Judge<'_> {
    pub(crate) fn run_and_judge(&self, state: &State, cancel: &Cancel) -> Result<StateVerdict> {
        let timeouts = &self.baseline.timeouts;
        let change = &CodeChange::of_search(&self.baseline.state, state, self.test_layout);
        self.suite.warm(state, cancel)?;
        let stop = &cancel.child();
        std::thread::scope(|scope| {
            let plan = TestPlan { as_typed: true, ..TestPlan::whole(timeouts.clone()) };
            let whole = scope.spawn(move || Ok(self.suite.run(state, &plan, stop)?));
            let judge = || match self.judge_part(change, cancel) {
                _ if cancel.is_cancelled() => Ok(StateVerdict::Undecided),
                Err(error) => Err(error),
                Ok(Some((report, results))) if results.is_rejected(self.rules) => {
                    self.verdict_from((state, &report), Ok(results), cancel)
                }
                Ok(Some((_, results))) => {
                    let run = (state, &join(whole)?);
                    let last =
                        self.gates(run, None, Some(&results), &|gate| [RESULTS, COMMAND].contains(&gate.name), cancel);
                    self.verdict_from(run, last.map(|last| results.updated_by(last)), cancel)
                }
                Ok(None) => {
                    let probe = || ProbedRun::make(change, self.rules, self.suite, timeouts.clone(), cancel);
                    let probed = (self.baseline.report.elapsed >= SLOW_RUN).then(probe).transpose()?.flatten();
                    self.verdict_on(state, &join(whole)?, probed, cancel)
                }
            };
            let verdict = judge();
            stop.cancel();
            verdict
        })
    }

    /// The verdict, given the `report` of the suite's first run on the state.
    pub(crate) fn verdict_on(
        &self,
        state: &State,
        report: &Report,
        probed: Option<ProbedRun>,
        cancel: &Cancel,
    ) -> Result<StateVerdict> {
        self.verdict_from((state, report), self.gates((state, report), probed, None, &|_| true, cancel), cancel)
    }

    /// The first run of the part that the change reaches, and what the gates make of it. `None` if the suite is not split.
    fn judge_part(&self, change: &CodeChange<'_>, cancel: &Cancel) -> Result<Option<(Report, GateResults)>> {
        let baseline = self.baseline;
        let footprints = self.footprints.filter(|_| baseline.independent).and_then(|known| known.wait(cancel));
        let Some(footprints) = footprints else { return Ok(None) };
        let targets = Vec::from_iter(baseline.targets.iter().map(ToString::to_string));
        let part = Part::affected(footprints, change, self.suite, &targets).ok();
        let Some(part) = part.and_then(|part| part.worth_judging(&baseline.report, self.suite)) else {
            return Ok(None);
        };
        let suite = &self.suite.part(&part.tests, part.files.clone());
        let report = suite.run(change.after, &TestPlan::whole(baseline.timeouts.clone()), cancel)?;
        let narrow = baseline.with_report(part.results_in(&baseline.report, &report));
        if narrow.targets != baseline.targets || !has_no_surprise(&narrow.report, &report) {
            return Ok(None);
        }
        let judge = self.with_suite(suite, &narrow);
        let results = judge.gates((change.after, &report), None, None, &|gate| gate.name != COMMAND, cancel)?;
        Ok(Some((report, results)))
    }
}
