//! Checks that a fix changes the behaviour for a class of inputs, not just for the tested one. The calls in the mended
//! tests are repeated with nearby arguments, on the base and on the patch.

use std::collections::BTreeSet;

use switchback_events::Finding;
use switchback_runners::TestPlan;
use switchback_state::State;
use switchback_text as text;

use super::{Gate, GateCheck, GateStage, special_cases};
use crate::case::{Case, GateOutput, TestRuns};
use crate::change::EditedFunction;
use crate::error::Result;
use crate::examples;
use crate::nearby_calls::NearbyCalls;
use crate::reruns::both;

pub(super) const GATE: Gate = Gate {
    name: "overfitting",
    owns: "a change that acts on the tested values and on none near them",
    remedy: "mend the rule for every input, or add tests that show why only this one changes",
    stage: GateStage::FurtherRuns,
    check: GateCheck::Running(check),
};

fn check(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<GateOutput> {
    let change = case.change;
    // Moving a boundary or swapping a name adds no code, and may rightly matter to one value alone.
    let grows = |edited: &EditedFunction<'_>| {
        edited.old.is_some_and(|(old, node)| edited.code.body(edited.node).len() > old.body(node).len() + 4)
    };
    let edited: Vec<_> = change
        .edited()
        .into_iter()
        .filter(|edited| grows(edited) && !special_cases::is_narrow_by_design(edited))
        .collect();
    let mended = runs.tests.get().map_or(&[][..], |tests| &tests.mended);
    let Some(first) = edited.first().filter(|_| !mended.is_empty()) else { return Ok(GateOutput::default()) };
    let callees: BTreeSet<_> = edited.iter().flat_map(examples::names).collect();
    let nearby = NearbyCalls::new(change.test_layout, runs.report, mended, &callees, &first.code.source.path);
    let plan = TestPlan {
        tests: runs.reruns.independent.then(|| mended.to_vec()),
        ..TestPlan::whole(runs.reruns.timeouts.with_base_limit(switchback_runners::TimeLimit::seconds(3, 10)))
    };
    let observe = |state: &State| nearby.observe(runs.reruns.suite, state, &plan, case.cancel);
    let (old, new) = both(|| observe(&change.with_old_code()), || observe(change.after))?;
    let mut tried = 0;
    for (before, after) in old.iter().zip(&new).filter(|(before, after)| before.text == after.text) {
        let call = &after.text;
        let rounds = before.rounds.iter().zip(&after.rounds);
        for (was, now) in rounds.filter(|(was, now)| was.len() == now.len() && was[0] != now[0]) {
            let answered = now[1..].iter().filter(|outcome| !outcome.starts_with('!')).count();
            if was[1..] == now[1..] && answered >= 3 {
                let [was, now, count] = [text::cut(&was[0], 80), text::cut(&now[0], 80), (now.len() - 1).to_string()];
                let evidence = format!(
                    "`{call}` went from {was} to {now}, and {count} calls with nearby arguments give what they gave before"
                );
                let culprit = edited.iter().find(|function| call.contains(function.node.name())).unwrap_or(first);
                let finding: Finding = culprit
                    .finding(format!("the change to `{}` acts only on a tested value", culprit.node.symbol), evidence);
                return Ok(vec![finding].into());
            }
            tried += usize::from(was[1..] != now[1..]);
        }
    }
    Ok(match tried {
        0 => GateOutput::cannot_tell("the mended tests make no direct call whose arguments can be varied"),
        _ => GateOutput::holds("the change also acts on inputs near the tested ones"),
    })
}
