//! Ranks several states that pass the same tests, by how each behaves on inputs near the tested ones.

use std::collections::BTreeSet;

use switchback_cancel::Cancel;
use switchback_runners::{TestPlan, TimeLimit};
use switchback_state::State;
use switchback_text as text;

use crate::change::CodeChange;
use crate::error::Result;
use crate::nearby_calls::{self, NearbyCalls};
use crate::{Judge, examples};

/// A state that passes the whole suite, and how it behaves on inputs near the tested ones.
pub struct Rival {
    pub state: State,
    /// A description of a call on which this state's result differs from the first state's.
    pub difference: Option<String>,
    /// How many nearby calls succeed on the base and fail here, and whether all their results are unchanged. Lower is
    /// more trusted.
    doubt: (usize, bool),
}

impl Judge<'_> {
    /// Returns the `states` that pass the suite, most trusted first; ties keep their order. The first state must be
    /// known to pass. The result is empty if no other state passes, or if cancelled.
    pub fn compare(&self, states: &[State], cancel: &Cancel) -> Result<Vec<Rival>> {
        let baseline = self.baseline;
        let mut passing = Vec::from_iter(states.first());
        let timeouts = baseline.timeouts.with_base_limit(TimeLimit::seconds(1, 4));
        let mut report = None;
        for state in states.iter().skip(1).filter(|state| self.objection(state).is_none()) {
            let ran = self.suite.run(state, &TestPlan::whole(timeouts.clone()), cancel)?;
            if baseline.tally(&ran).1.is_empty()
                && baseline.report.green().all(|id| ran.passed(id) || !baseline.keeps(id))
            {
                passing.push(state);
                report = Some(ran);
            }
        }
        let Some(report) = report else { return Ok(Vec::new()) };
        let changes: Vec<_> =
            passing.iter().map(|state| CodeChange::of_search(&baseline.state, state, self.test_layout)).collect();
        let edited: Vec<_> = changes.iter().flat_map(CodeChange::edited).collect();
        let callees: BTreeSet<_> = edited.iter().flat_map(examples::names).collect();
        let mended = baseline.tally(&report).0;
        let nearby = NearbyCalls::new(
            self.test_layout,
            &report,
            &mended,
            &callees,
            edited.first().map_or("", |function| &function.code.source.path),
        );
        let plan = TestPlan { tests: baseline.independent.then(|| mended.clone()), ..TestPlan::whole(timeouts) };
        let observe = |state: &State| nearby.observe(self.suite, state, &plan, cancel);
        let old = observe(&baseline.state)?;
        let mut first: Option<Vec<_>> = None;
        let mut rivals = Vec::new();
        for state in passing {
            let calls = observe(state)?;
            let against_base = nearby_calls::pairs(&old, &calls);
            let fails = |outcome: &str| outcome.starts_with('!');
            let doubt = (
                against_base.iter().filter(|(_, was, now)| !fails(was) && fails(now)).count(),
                against_base.iter().all(|(_, was, now)| was == now),
            );
            let mut against_first = nearby_calls::pairs(first.as_deref().unwrap_or_default(), &calls).into_iter();
            let difference = against_first.find(|(_, one, other)| one != other).map(|(call, one, other)| {
                let [one, other] = [one, other].map(|result| text::cut(&result.replacen('!', "an error ", 1), 60));
                format!("near `{call}`, one gives {one} and the other {other}")
            });
            first.get_or_insert(calls);
            rivals.push(Rival { state: state.clone(), difference, doubt });
        }
        rivals.sort_by_key(|rival| rival.doubt);
        Ok(if cancel.is_cancelled() { Vec::new() } else { rivals })
    }
}
