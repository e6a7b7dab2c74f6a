use switchback_environment::{Env, Outcome};
use switchback_events::{Cancel, Result, Stop};

use crate::flight::Flight;
use crate::{Policy, Tuning};

pub struct Budget {
    /// Ends the looking. What is left until `deadline` goes to the judge.
    pub looking: Cancel,
    pub deadline: Cancel,
    pub calls: usize,
}

/// Runs `policy` until the judge accepts a whole fix, or the budget or the policy has nothing left. If a worker is
/// broken, that is the error.
pub fn search(env: &dyn Env, policy: &mut dyn Policy, budget: &Budget, tuning: Tuning) -> Result<Stop> {
    let stop = std::thread::scope(|scope| {
        let mut flight = Flight::new(scope, env, budget, tuning);
        loop {
            while flight.has_room() && !budget.looking.is_cancelled() {
                let Some(action) = policy.choose(flight.calls() < budget.calls) else { break };
                flight.launch(action);
            }
            if flight.is_empty() {
                return Ok(match () {
                    () if budget.looking.is_cancelled() => Stop::OutOfTime,
                    () if flight.calls() >= budget.calls.max(1) => Stop::OutOfCalls,
                    () => Stop::NoMoves,
                });
            }
            let Some(step) = flight.land()? else { continue };
            policy.learn(&step);
            match step.outcome {
                Outcome::Fixed => return Ok(Stop::Fixed),
                Outcome::Broken(error) => return Err(error),
                _ => {}
            }
        }
    })?;
    while let Some(action) = policy.last_word().filter(|_| stop != Stop::Fixed && !budget.deadline.is_cancelled()) {
        let step = env.step(&action, &budget.deadline)?;
        policy.learn(&step);
        if matches!(step.outcome, Outcome::Fixed) {
            return Ok(Stop::Fixed);
        }
    }
    Ok(stop)
}
