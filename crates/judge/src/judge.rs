use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;

use switchback_events::{Best, Cancel, Error, Red, Result, TestId};
use switchback_runners::{Plan, Report, Suite};
use switchback_state::State;

use crate::gates::{self, Ruling};
use crate::{Baseline, Guard};

pub struct Judge<'a> {
    pub suite: &'a Suite,
    pub baseline: &'a Baseline,
    pub guard: &'a Guard,
    /// How many states have passed once and then failed.
    pub(crate) flukes: AtomicU32,
}

#[derive(Debug)]
pub enum Verdict {
    /// It mends the tests that it says, and does no harm. It is a whole fix if none remain.
    Accepted(Best),
    Rejected(String),
    /// Cancelled.
    Undecided,
}

/// One state before the judge.
pub(crate) struct Case<'a> {
    pub(crate) judge: &'a Judge<'a>,
    pub(crate) state: &'a State,
    pub(crate) cancel: &'a Cancel,
    report: OnceLock<Report>,
}

impl<'a> Judge<'a> {
    pub fn new(suite: &'a Suite, baseline: &'a Baseline, guard: &'a Guard) -> Self {
        Self { suite, baseline, guard, flukes: AtomicU32::new(0) }
    }

    /// What can be held against a state without running it.
    pub fn objection(&self, state: &State) -> Option<String> {
        gates::objection(self.guard, state)
    }

    pub fn verdict(&self, state: &State, cancel: &Cancel) -> Result<Verdict> {
        let case = Case { judge: self, state, cancel, report: OnceLock::new() };
        let mut checked = Vec::new();
        for stage in gates::STAGES {
            let rulings: Vec<_> = std::thread::scope(|scope| {
                let running: Vec<_> = stage.iter().map(|gate| scope.spawn(|| gate(&case))).collect();
                running
                    .into_iter()
                    .map(|gate| gate.join().unwrap_or_else(|_| Err(Error::new("a gate broke"))))
                    .collect()
            });
            for ruling in rulings {
                match ruling? {
                    _ if cancel.is_cancelled() => return Ok(Verdict::Undecided),
                    Ruling::Holds(what) => checked.push(what),
                    Ruling::Fails(why) => return Ok(Verdict::Rejected(why)),
                    Ruling::DoesNotApply => {}
                }
            }
        }
        let report = case.report()?;
        let (mended, remaining) = self.baseline.tally(report);
        let red = |test: TestId| {
            Red::new(test.clone(), report.failure(&test).map_or("it did not run".into(), |it| it.headline()))
        };
        let remaining = remaining.into_iter().map(red).collect();
        Ok(Verdict::Accepted(Best { state: state.id(), mended, remaining, checked, files: state.file_changes() }))
    }
}

impl Case<'_> {
    /// The whole suite on this state, started cold.
    pub(crate) fn report(&self) -> Result<&Report> {
        if let Some(report) = self.report.get() {
            return Ok(report);
        }
        self.judge.suite.warm(self.state, self.cancel)?;
        let report =
            self.judge.suite.run(self.state, &Plan::whole(self.judge.baseline.patience.clone()), self.cancel)?;
        Ok(self.report.get_or_init(|| report))
    }

    /// A plan that runs the mended tests again, with the others if they depend on them.
    pub(crate) fn replay(&self) -> Result<(Vec<TestId>, Plan)> {
        let (baseline, report) = (self.judge.baseline, self.report()?);
        let mut mended = baseline.tally(report).0;
        mended.sort_by_key(|id| report.tests[id].order);
        let whole = Plan::whole(baseline.patience.clone().informed_by(report));
        Ok((mended.clone(), Plan { tests: baseline.independent.then_some(mended), ..whole }))
    }
}
