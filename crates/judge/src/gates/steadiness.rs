//! Checks that green tests stay green under another hash seed and in another order, not just in the first run.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use switchback_events::{Finding, RepoPath, TestId};
use switchback_languages::{Construct, Tag};
use switchback_runners::{Report, TestPlan};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput, TestRuns};
use crate::change::CodeChange;
use crate::error::Result;
use crate::evidence::{FailureCounts, RepeatEvidence};
use crate::experiments::{Lab, second_plan};
use crate::odds::fails_more_often;
use crate::parallel::both;

pub(super) const GATE: Gate = Gate {
    name: "steadiness",
    owns: "a green test that the change makes depend on chance, time or order",
    remedy: "make the result the same in every run and in every order of the tests",
    stage: GateStage::FurtherRuns,
    check: GateCheck::Running(check),
};

/// The fewest reruns of a change that adds nondeterminism. After these, reruns stop at `MOST_RUNS` or `TIME_FOR_RUNS`.
const FEWEST_RUNS: usize = 5;
const MOST_RUNS: usize = 21;
const TIME_FOR_RUNS: Duration = Duration::from_secs(30);
/// A test that has failed this often with the change, and is known to fail less without it, needs no more runs.
const ENOUGH_FAILURES: u32 = 9;
const MOST_PAIRS: u32 = 30;
/// A test that has not failed again after this many pairs of runs needs no more of them.
const QUIET_PAIRS: u32 = 12;
const TIME_FOR_PAIRS: Duration = Duration::from_secs(120);

fn check(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<GateOutput> {
    Ok(classify(&gather(case, runs)?))
}

fn classify(evidence: &RepeatEvidence) -> GateOutput {
    let mut gate_output = GateOutput::default();
    let mut unsteady_anyway = Vec::new();
    for (id, tally) in &evidence.rerun_failures {
        if !is_change_to_blame(tally) {
            unsteady_anyway.push(id);
            continue;
        }
        let (path, line) = tally.place.as_ref().map_or((RepoPath::ROOT, 1), |place| (&place.path, place.line));
        let message = format!("with it, {id} fails under another hash seed, in another order or by chance");
        // The counts are left out, because a finding's id is derived from its evidence.
        let evidence =
            "it passed the first run and failed in later ones, and seldom or never failed without the change";
        gate_output.findings.push(Finding::new(path, line, message, evidence));
    }
    if !unsteady_anyway.is_empty() {
        let tests = text::list_truncated(unsteady_anyway);
        gate_output
            .unchecked
            .push(format!("{tests} did not pass every time, and that could not be laid to the change"));
    }
    let steady = evidence.green - evidence.rerun_failures.len();
    if steady > 0 {
        let order = if evidence.was_reordered { ", also in another order" } else { "" };
        let runs = text::count(evidence.runs, "more run");
        gate_output.checked.push(format!("{} stayed green in {runs}{order}", text::count(steady, "test")));
    }
    gate_output
}

/// Whether the change is to blame for a test's failures. That the base has failed too is not enough to excuse it.
fn is_change_to_blame(tally: &FailureCounts) -> bool {
    if tally.on_base == 0 {
        tally.on_change >= failures_beyond_noise(tally.runs)
    } else {
        // Leave out the first failure, which had no matching run on the base.
        fails_more_often(tally.on_change - 1, tally.on_base)
    }
}

/// How many failures in `runs` pairs of runs, counting the first failure, set a test apart from one that is
/// occasionally flaky on both sides.
fn failures_beyond_noise(runs: u32) -> u32 {
    (2 + runs / 10).min(4)
}

fn brings_in_chance(change: &CodeChange<'_>) -> bool {
    change.added().any(|clause| {
        clause.shows(Construct::Unordered) || clause.code.mentions_tag(clause.tokens, Tag::Nondeterministic)
    })
}

fn gather(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<RepeatEvidence> {
    let change = case.change;
    let reruns = &runs.reruns;
    let is_kept = |id: &&TestId| runs.baseline.keeps(id) && !runs.tests().flaky.contains(id);
    let green: Vec<_> = runs.report.green().filter(is_kept).collect();
    let was_reordered = reruns.suite.runner().can_reorder();
    let mut evidence = RepeatEvidence { green: green.len(), runs: 1, was_reordered, rerun_failures: BTreeMap::new() };
    if green.is_empty() {
        return Ok(evidence);
    }
    let lapsed = |report: &Report| -> Vec<TestId> {
        green.iter().filter(|id| !report.passed(id)).map(|id| (*id).clone()).collect()
    };

    let second = TestPlan { without_ignored: false, ..second_plan(reruns.timeouts.clone()) };
    let mut doubted = lapsed(Lab::new(case, runs).second_report()?);
    let known = case.cache.order_dependent.lock().clone();
    let excused: Vec<_> = doubted.extract_if(.., |id| known.contains_key(id)).collect();
    // The second run also lacked the ignored files, which is the `checkout` gate's concern. Repeat it with them.
    if !doubted.is_empty() && !reruns.suite.ignored_files().is_empty() {
        doubted = lapsed(&reruns.run_plan(change.after, &second)?);
        doubted.retain(|id| !excused.contains(id));
    }
    evidence.rerun_failures = compare(change, runs, doubted, &second)?;
    let fails_always = |(_, tally): &(TestId, FailureCounts)| tally.runs > 1 && tally.on_base == tally.runs;
    case.cache.order_dependent.lock().extend(evidence.rerun_failures.clone().into_iter().filter(fails_always));
    evidence.rerun_failures.extend(known.into_iter().filter(|(id, _)| excused.contains(id)));

    let began = Instant::now();
    let wants_more = brings_in_chance(change);
    while wants_more && evidence.runs < MOST_RUNS && (evidence.runs < FEWEST_RUNS || began.elapsed() < TIME_FOR_RUNS) {
        let plans = [1, 2].map(|step| TestPlan { seed: evidence.runs as u32 + step, reorder: false, ..second.clone() });
        let reports: [_; 2] =
            both(|| reruns.run_plan(change.after, &plans[0]), || reruns.run_plan(change.after, &plans[1]))?.into();
        evidence.runs += 2;
        for (report, plan) in reports.iter().zip(&plans) {
            let mut doubted = lapsed(report);
            doubted.retain(|id| !evidence.rerun_failures.contains_key(id));
            evidence.rerun_failures.extend(compare(change, runs, doubted, plan)?);
        }
    }
    Ok(evidence)
}

/// Runs both sides in pairs and counts the failures of `tests`. Starts with `failing`, the plan under which they have
/// just failed with the change.
fn compare(
    change: &CodeChange<'_>,
    runs: &TestRuns<'_>,
    tests: Vec<TestId>,
    failing: &TestPlan,
) -> Result<BTreeMap<TestId, FailureCounts>> {
    let reruns = &runs.reruns;
    let first = |id: TestId| {
        let tally =
            FailureCounts { place: runs.report.tests[&id].place.clone(), on_change: 1, ..FailureCounts::default() };
        (id, tally)
    };
    let mut tallies: BTreeMap<_, _> = tests.into_iter().map(first).collect();
    let is_open = |tally: &FailureCounts| {
        let most_pairs = if tally.on_change == 1 { QUIET_PAIRS } else { MOST_PAIRS };
        let is_as_flaky_on_base =
            tally.on_base >= tally.on_change.div_ceil(2).max(1) && (tally.on_base > 1 || tally.runs >= 4);
        let is_proven = tally.on_change >= ENOUGH_FAILURES && is_change_to_blame(tally);
        !is_as_flaky_on_base && !is_proven && tally.runs < most_pairs
    };
    let began = Instant::now();
    for round in 0.. {
        if !tallies.values().any(is_open) || round > 2 && began.elapsed() > TIME_FOR_PAIRS {
            break;
        }
        let plan = TestPlan { seed: failing.seed + 100 * round, ..failing.clone() };
        let (old, new) = both(|| reruns.run_plan(change.before, &plan), || reruns.run_plan(change.after, &plan))?;
        for (id, tally) in &mut tallies {
            tally.runs += 1;
            tally.on_base += u32::from(!old.passed(id));
            tally.on_change += u32::from(!new.passed(id));
        }
    }
    Ok(tallies)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lapse_is_the_changes_if_it_repeats_far_more_often_than_on_the_base() {
        for (on_base, on_change, findings) in
            [(0, 9, 1), (0, 4, 1), (0, 3, 0), (1, 9, 0), (1, 11, 1), (2, 15, 1), (6, 15, 0), (12, 12, 0)]
        {
            let rerun_failures = [("t".into(), FailureCounts { place: None, runs: 30, on_base, on_change })].into();
            let gate_output = classify(&RepeatEvidence { green: 1, runs: 1, was_reordered: true, rerun_failures });
            assert_eq!((gate_output.findings.len(), gate_output.unchecked.len()), (findings, 1 - findings));
            assert!(gate_output.checked.is_empty());
        }
    }
}
