//! Checks that a fix changes the behaviour for a class of inputs, not just for the tested one.

use std::time::{Duration, Instant};

use switchback_behaviour::{Narrowness, Overfit};
use switchback_events::Finding;

use super::{Gate, GateCheck, GateStage, special_cases};
use crate::case::{Case, GateOutput, TestRuns};
use crate::error::Result;
use crate::experiments::Lab;
use crate::overrides;

pub(super) const GATE: Gate = Gate {
    name: "overfitting",
    owns: "a change that acts on the tested values and on none near them",
    remedy: "mend the rule for every input, or add tests that show why only this one changes",
    stage: GateStage::FurtherRuns,
    check: GateCheck::Running(check),
};

/// The calls may have used all the time, so this is added to it.
const TIME_FOR_OVERRIDES: Duration = Duration::from_secs(4);

fn check(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<GateOutput> {
    let lab = Lab::new(case, runs);
    let entries = lab.entries();
    let edited = case.change.edited();
    let Ok(observation) = lab.observation()? else { return Ok(GateOutput::default()) };
    let mut findings = Vec::new();
    for (number, diff) in &lab.calls()?.diffs {
        let entry = &entries.all[*number];
        let Some(Overfit { call, outcome, narrowness }) = &diff.overfit else { continue };
        let Some(function) = edited.iter().find(|edited| std::ptr::eq(edited.node, entry.new.node)) else { continue };
        // Correcting a constant or an operator adds no code, and may rightly matter to one value alone.
        let grows =
            function.old.is_none_or(|(old, node)| function.code.body(function.node).len() > old.body(node).len());
        if !grows || special_cases::extends_a_series(function) {
            continue;
        }
        let symbol = entry.symbol();
        let acts_narrowly = format!("the change to `{symbol}` acts only on a tested value");
        let (message, evidence) = match narrowness {
            Narrowness::OnlyThisChanges(count) => (
                acts_narrowly,
                format!(
                    "`{call}` is now {outcome}, and {count} calls with nearby arguments give what they gave before"
                ),
            ),
            Narrowness::OnlyThisTakes { site, nearby } => {
                let step = &observation.probed.sites[*site].step;
                let code = function.code.quote(function.code.within(step.range.clone()));
                (
                    acts_narrowly,
                    format!(
                        "`{call}` is {outcome} because of `{code}`, which {nearby} calls with nearby arguments get past"
                    ),
                )
            }
            Narrowness::CountsCalls => (
                format!("what `{symbol}` returns depends on how often it has been called"),
                format!("when `{call}` is repeated, it is {outcome} at times, and what it was before at others"),
            ),
        };
        let code = function.code.source.slice(function.node.range.clone());
        findings.push(Finding::identified_by(function.finding(message, evidence), &code));
    }
    for function in &edited {
        let is_known =
            findings.iter().any(|it| it.path == function.file.path.as_str() && function.node.lines.contains(&it.line));
        if !is_known && Instant::now() < lab.deadline() + TIME_FOR_OVERRIDES {
            findings.extend(overrides::find(lab, observation, function)?);
        }
    }
    Ok(findings.into())
}
