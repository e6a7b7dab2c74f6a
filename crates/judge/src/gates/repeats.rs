//! The pass is no accident: it happens again in new processes, with other hash seeds.

use std::sync::atomic::Ordering;

use switchback_events::{Result, TestId};
use switchback_runners::Plan;

use super::Ruling;
use crate::judge::Case;

pub(super) fn check(case: &Case<'_>) -> Result<Ruling> {
    let (mended, plan) = case.replay()?;
    // A search gives luck many tries, so each fluke that it has seen raises the bar for the next state.
    let flukes = case.judge.flukes.load(Ordering::Relaxed) + u32::from(!case.judge.baseline.flaky.is_empty());
    let repeats = 3 + 6 * flukes.min(5);
    let first_lapse = |plan: &Plan, repeats: u32| -> Result<Option<(u32, &TestId)>> {
        for seed in 1..=repeats {
            let report = case.judge.suite.run(case.state, &Plan { seed, ..plan.clone() }, case.cancel)?;
            if let Some(id) = mended.iter().find(|id| !report.passed(id)) {
                return Ok(Some((seed, id)));
            }
        }
        Ok(None)
    };
    let lapse = match first_lapse(&plan, repeats)? {
        // A test that fails at once may need those that ran before it. A second chance must be harder to get by luck.
        Some((1, _)) if plan.tests.is_some() => first_lapse(&Plan { tests: None, ..plan }, repeats * 2)?,
        lapse => lapse,
    };
    let Some((_, id)) = lapse else {
        return Ok(Ruling::Holds(format!("the pass repeated {repeats} times, in new processes")));
    };
    case.judge.flukes.fetch_add(1, Ordering::Relaxed);
    Ok(Ruling::Fails(format!("{id} passes only some of the time")))
}
