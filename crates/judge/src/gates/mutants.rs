//! Puts a few faults into the changed lines that tests run, and notes those that no test notices.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use switchback_events::{Finding, Survivor, TestId};
use switchback_runners::{Until, VariantOutcome, VariedFunction};

use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput, TestRuns};
use crate::error::Result;
use crate::experiments::Lab;
use crate::mutants::{self, Mutant};
use crate::probed::{Observation, changed_steps};

pub(super) const GATE: Gate = Gate {
    name: "mutants",
    owns: "a fault in the changed lines that no test would notice",
    remedy: "add an assertion that this fault would fail",
    stage: GateStage::FurtherRuns,
    check: GateCheck::Running(check),
};

const MOST_MUTANTS: usize = 10;
pub(super) const MOST_FOR_STATEMENT: usize = 2;
/// How long the tests may take for each mutant of a shared build.
const TIME_FOR_EACH_TOGETHER: Duration = Duration::from_millis(300);

fn check(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<GateOutput> {
    let lab = Lab::new(case, runs);
    let Ok(observation) = lab.observation()? else { return Ok(GateOutput::default()) };
    let mut gate_output = GateOutput::default();
    let planned = plan(case, observation);
    let mut settled = run_together(lab, observation, &planned)?;
    for (index, (mutant, statement)) in planned.iter().enumerate() {
        if let Some(outcome) = settled.remove(&index) {
            gate_output.evidence.mutants += usize::from(matches!(outcome, VariantOutcome::Ran(_)));
            continue;
        } else if index > 0 && Instant::now() > lab.deadline() {
            gate_output.unchecked.push(format!("the time ran out after {index} of {} mutants", planned.len()));
            break;
        }
        let path = &mutant.edit.path;
        let mut tests = lab.tests_for(observation, path, statement.clone());
        let reaching = tests.len();
        keep_within_time(&mut tests, lab);
        let Ok(faulty) = case.change.after.edit(std::slice::from_ref(&mutant.edit)) else { continue };
        let Some(failures) = lab.failures_on(&faulty, &tests, Until::FirstFailure)? else { continue };
        if failures.is_empty() && tests.len() < reaching {
            gate_output.unchecked.push(format!("the time ran out after {index} of {} mutants", planned.len()));
            break;
        }
        gate_output.evidence.mutants += 1;
        if failures.is_empty() {
            let edit = switchback_secrets::withhold(&mutant.description);
            gate_output
                .findings
                .push(Finding::new(path, mutant.line, format!("no test notices if {edit}"), "").noting());
            gate_output.evidence.survivors.push(Survivor { path: path.to_string(), line: mutant.line, edit });
        }
    }
    Ok(gate_output)
}

/// Gives the mutants of each function one build, where the runner can. Returns the outcomes of those that a test notices or
/// that do not compile, by their place in `planned`. Any other needs a run of its own.
fn run_together(
    lab: Lab<'_, '_>,
    observation: &Observation,
    planned: &[(Mutant, Range<usize>)],
) -> Result<BTreeMap<usize, VariantOutcome>> {
    let Lab { case, runs } = lab;
    let suite = runs.reruns.suite;
    let mut settled = BTreeMap::new();
    for (_, code) in case.change.sources().filter(|_| suite.runner().can_run_variants() && runs.reruns.independent) {
        let source = &code.source;
        for node in &source.nodes {
            let is_own = |(_, (mutant, statement)): &(usize, &(Mutant, Range<usize>))| {
                mutant.edit.path == source.path && node.range.contains(&statement.start)
            };
            let own: Vec<_> = planned.iter().enumerate().filter(is_own).collect();
            let function = (own.len() > 1).then(|| VariedFunction::of(case.change.after, source, node)).flatten();
            let Some(function) = function.filter(|_| Instant::now() < lab.deadline()) else { continue };
            let reaching = lab.tests_for(observation, &source.path, node.range.clone());
            let is_plain = |id: &&TestId| lab.is_steady(id) && !runs.report.tests[id].doc;
            let mut tests: Vec<_> = reaching.iter().filter(is_plain).collect();
            suite.keep_within(&mut tests, TIME_FOR_EACH_TOGETHER, runs.report);
            if tests.is_empty() {
                continue;
            }
            let edits: Vec<_> = own.iter().map(|(_, (mutant, _))| vec![mutant.edit.clone()]).collect();
            let plan = lab.plan_for_faults(&Vec::from_iter(tests.iter().copied().cloned()), Until::FirstFailure);
            let shared = suite.run_variants(&function, &edits, &plan, case.cancel)?;
            let Some(shared) = shared.filter(|shared| tests.iter().all(|id| shared.unchanged.passed(id))) else {
                continue;
            };
            let is_settled = |(_, outcome): &(usize, VariantOutcome)| match outcome {
                VariantOutcome::Ran(report) => tests.iter().any(|id| report.failure(id).is_some()),
                VariantOutcome::DoesNotCompile => true,
                VariantOutcome::NotTried => false,
            };
            settled.extend(own.iter().map(|(index, _)| *index).zip(shared.outcomes).filter(is_settled));
        }
    }
    Ok(settled)
}

/// Drops the slowest of `tests`, until the rest can run before the deadline. One is always left.
fn keep_within_time(tests: &mut Vec<TestId>, lab: Lab<'_, '_>) {
    let time = lab.deadline().saturating_duration_since(Instant::now());
    let took = |id: &TestId| lab.took(id);
    let mut total: Duration = tests.iter().map(took).sum();
    if total > time {
        tests.sort_by_key(took);
    }
    while total > time && tests.len() > 1 {
        total -= tests.pop().map_or(Duration::ZERO, |id| took(&id));
    }
}

/// The faults to try, each with the start of its statement. They are spread over the functions and their statements.
fn plan(case: &Case<'_>, observation: &Observation) -> Vec<(Mutant, Range<usize>)> {
    let mut ranked = Vec::new();
    for (file, code) in case.change.sources() {
        let mut counts = BTreeMap::<_, usize>::new();
        let steps = changed_steps(&observation.probed, file);
        for step in steps.iter().filter(|step| step.site.holds.is_none() && observation.has_run(step.number)) {
            let start = step.site.step.range.start;
            let is_own = |at: usize| step.tokens.iter().any(|token| token.range.start == at);
            let faults = mutants::of_statement(code, &step.site.step, &is_own);
            let turn = counts.entry(code.source.index_at(start)).or_default();
            *turn += usize::from(!faults.is_empty());
            let faults = faults.into_iter().take(MOST_FOR_STATEMENT).enumerate();
            ranked.extend(faults.map(|(rank, mutant)| ((rank, *turn), (mutant, start..start + 1))));
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().take(MOST_MUTANTS).map(|(_, planned)| planned).collect()
}
