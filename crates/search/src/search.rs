//! The loop: choose an action, take the step, and learn from its reward and from what can then be observed.

use switchback_cancel::Cancel;
use switchback_environment::{Env, Outcome};
use switchback_events::{Action, Stop};
use switchback_hints::Result;

use crate::agenda::Agenda;
use crate::executor::Executor;
use crate::{Policy, Value};

pub struct Budget {
    /// Fires when exploring must stop. The time left until `deadline` goes to the judge.
    pub looking: Cancel,
    pub deadline: Cancel,
    pub calls: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    pub jobs: usize,
    /// Whether each candidate has to be compiled or needs services, so that a step takes a good part of a second.
    pub slow_steps: bool,
    /// How many steps templates get before a metered worker is asked, since they are free.
    pub head_start: usize,
    /// How many steps are made before the judge is asked about a fix that is only partial.
    pub first_judging: usize,
}

impl Tuning {
    pub fn new(jobs: usize, slow_steps: bool) -> Self {
        Self { jobs, slow_steps, head_start: if slow_steps { 12 } else { 200 }, first_judging: 0 }
    }
}

/// Searches until the judge accepts a complete fix, or the budget or the agenda runs out. Returns an error if a worker
/// is broken.
pub fn search(env: &dyn Env, policy: &'static Policy, value: Value, budget: &Budget, tuning: Tuning) -> Result<Stop> {
    let mut agenda = Agenda::new(env.base(), policy, value, tuning);
    let stop = std::thread::scope(|scope| {
        let mut executor = Executor::new(scope, env, budget, tuning);
        loop {
            while executor.has_room() && !budget.looking.is_cancelled() {
                let Some(action) = agenda.choose(executor.calls < budget.calls) else { break };
                executor.launch(action);
            }
            if executor.is_empty() {
                return Ok(if budget.looking.is_cancelled() {
                    Stop::OutOfTime
                } else if executor.calls >= budget.calls.max(1) {
                    Stop::OutOfCalls
                } else if agenda.is_short_of_money() {
                    Stop::OutOfMoney
                } else {
                    Stop::NoMoves
                });
            }
            let Some(step) = executor.next_step()? else { continue };
            agenda.learn(&step);
            if let (Action::Goto { state }, Outcome::Arrived) = (&step.action, &step.outcome) {
                agenda.observe(&env.observe(*state)?);
            }
            match step.outcome {
                Outcome::Fixed => executor.cancel_metered_calls(),
                Outcome::Unaffordable => executor.calls -= 1,
                Outcome::Broken(error) => return Err(error),
                _ => {}
            }
        }
    })?;
    while agenda.fix().is_none() && !budget.deadline.is_cancelled() {
        let Some(action) = agenda.last_submission() else { break };
        agenda.learn(&env.step(&action, &budget.deadline)?);
    }
    agenda.fix().map_or(Ok(stop), |state| env.step(&Action::Finish { state }, &budget.deadline).map(|_| Stop::Fixed))
}
