//! One search of a run, within a share of its budget.

use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_environment::{Assignment, Environment, EnvironmentParts, OtherTests, WorkerCalls};
use switchback_events::Stop;
use switchback_hints::Result;
use switchback_judge::Judge;
use switchback_perception::CodeIndex;
use switchback_sandbox::Sandbox;
use switchback_search::{Budget, Tuning, VALUES, policy, search};

use crate::Session;

/// On a long suite, coverage is cut short so that a worker is asked by about this time.
const FIRST_REQUEST: Duration = Duration::from_secs(45);
const SHORTEST_COVERAGE: Duration = Duration::from_secs(8);
const COSTLY_SUITE: Duration = Duration::from_secs(10);
const STEPS_BEFORE_COSTLY_VERDICT: usize = 100;

/// The inputs that differ from one search of a run to the next.
pub struct SearchInputs<'a> {
    pub judge: &'a Judge<'a>,
    pub index: &'a CodeIndex,
    pub worker_calls: &'a WorkerCalls<'a>,
    pub agent_sandbox: Option<&'a Sandbox>,
    pub text: &'a str,
    pub assignment: Option<&'a Assignment>,
    pub other_tests: Option<&'a dyn OtherTests>,
}

impl SearchInputs<'_> {
    /// Searches for at most `time`, the last part of which is reserved for the judge.
    pub fn search(&self, session: &Session<'_>, calls: usize, time: Duration, cancel: &Cancel) -> Result<Stop> {
        session.log.phase("ranking suspects")?;
        let options = &session.options.search;
        let usual =
            Tuning::new(options.jobs.clamp(1, 256), self.judge.suite.is_built() || self.judge.suite.has_services());
        let mut tuning = if self.is_hurried(session) { Tuning { head_start: 0, ..usual } } else { usual };
        // A verdict takes the cores from templates, but not from a model.
        if self.judge.baseline.report.elapsed >= COSTLY_SUITE
            && !session.workers.iter().any(|worker| worker.is_metered())
        {
            tuning.first_judging = STEPS_BEFORE_COSTLY_VERDICT;
        }
        let for_the_judge = (self.judge.baseline.report.elapsed * 4 + Duration::from_secs(4)).min(time / 6);
        let budget = Budget { looking: cancel.after(time - for_the_judge), deadline: cancel.clone(), calls };
        let (_, default_value) = VALUES[0];
        search(&Environment::new(self.parts(session)), policy(&options.policy)?, default_value, &budget, tuning)
    }

    /// Whether a worker should be asked soon, since the judge will need the rest of the time for a long suite.
    fn is_hurried(&self, session: &Session<'_>) -> bool {
        self.judge.whole.is_some() && session.workers.iter().any(|worker| worker.is_metered())
    }

    fn coverage_time(&self, session: &Session<'_>) -> Duration {
        let usual = session.time_left() / 4;
        let hurried = FIRST_REQUEST.saturating_sub(session.log.elapsed()).max(SHORTEST_COVERAGE);
        if self.is_hurried(session) { usual.min(hurried) } else { usual }
    }

    pub fn parts<'a>(&'a self, session: &'a Session<'_>) -> EnvironmentParts<'a> {
        EnvironmentParts {
            judge: self.judge,
            index: self.index,
            workers: &session.workers,
            worker_calls: self.worker_calls,
            agent_sandbox: self.agent_sandbox,
            text: self.text,
            assignment: self.assignment,
            hidden_tests: None,
            other_tests: self.other_tests,
            context_bytes: session.config.context_bytes(),
            coverage_time: self.coverage_time(session),
        }
    }
}
