//! Shows the calls whose outcome a change alters, and asks for review where no test pins that.

use std::collections::{BTreeMap, HashSet};

use switchback_behaviour::{Difference, FunctionDiff, Status};
use switchback_events::{ChangedCall, Finding, SameBehaviour};
use switchback_languages::{NodeKind, Value};
use switchback_runners::Until;
use switchback_secrets::withhold;
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::calls::{Calls, has_own_effect};
use crate::case::{Case, GateOutput, TestRuns};
use crate::entries::{Entries, Entry};
use crate::error::Result;
use crate::evidence::WithoutChange;
use crate::experiments::Lab;
use crate::lost_calls;
use crate::pinning::{Unpinned, UnpinnedCall};
use crate::probed::Observation;

pub(super) const GATE: Gate = Gate {
    name: "behaviour",
    owns: "a function that behaves differently, with no test that pins the change",
    remedy: "undo it if it is not meant, or add a test; `switchback verify --write-tests FILE` writes one as a patch",
    stage: GateStage::FurtherRuns,
    check: GateCheck::Running(check),
};

fn check(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<GateOutput> {
    let lab = Lab::new(case, runs);
    report(lab, lab.calls()?)
}

/// Turns what some calls have shown into findings and evidence.
pub(super) fn report(lab: Lab<'_, '_>, calls: &Calls) -> Result<GateOutput> {
    let case = lab.case;
    let entries = lab.entries();
    let mut gate_output = GateOutput::default();
    let mut missed = BTreeMap::<_, Vec<_>>::new();
    for (number, why) in &calls.missed {
        missed.entry(why.as_str()).or_default().push(entries.all[*number].symbol());
    }
    let Ok(observation) = lab.observation()? else {
        return Ok(missed.keys().next().map(|why| GateOutput::cannot_tell(*why)).unwrap_or_default());
    };
    if !entries.uncallable.is_empty() {
        missed.insert("the same arguments cannot be built for both sides", entries.uncallable.clone());
    }
    if !entries.unread.is_empty() {
        missed.insert("no function that reads it can be called", entries.unread.clone());
    }
    for (why, symbols) in missed {
        let names = text::list_truncated(symbols.into_iter().map(|symbol| format!("`{symbol}`")));
        gate_output.unchecked.push(format!("{names} could not be compared: {why}"));
    }
    // Several entries may stand for the same change, which needs one finding.
    let mut reported = Vec::new();
    let mut unreached = Vec::new();
    for (number, diff) in calls.diffs.iter().filter(|(number, _)| !calls.missed.contains_key(number)) {
        let entry = &entries.all[*number];
        let path = entry.file.path.to_string();
        let line = *entry.new.node.lines.start();
        let mut differences: Vec<_> =
            diff.differences.iter().map(|it| [&it.call, &it.before, &it.after].map(String::clone)).collect();
        if differences.is_empty() {
            differences
                .extend(calls.probed_base.as_ref().and_then(|base| lost_calls::find(case.change, entry, diff, base)));
        }
        if differences.is_empty() {
            if entry.old.is_some() && diff.has_run_change {
                gate_output.evidence.same_behaviour.push(same(entry, diff, observation));
            } else if entry.old.is_some() {
                unreached.push(format!("`{}`", entry.symbol()));
            }
            continue;
        }
        let mut pinned = is_pinned(lab, entry, observation)?;
        if !pinned && let Some(callee) = inherits_from(lab, &entries, *number, diff, observation) {
            if calls.diffs.get(&callee).is_some_and(|own| !own.differences.is_empty()) {
                continue;
            }
            pinned = is_pinned(lab, &entries.all[callee], observation)?;
        }
        let changed = differences.into_iter().map(|texts| {
            let [input, before, after] = texts.map(|text| withhold(&text));
            ChangedCall { path: path.clone(), line, symbol: entry.symbol().into(), input, before, after, pinned }
        });
        let changed: Vec<_> = changed.collect();
        if !pinned && !reported.contains(&&entry.changed) {
            reported.push(&entry.changed);
            gate_output.findings.push(finding(entry, &changed));
            gate_output.unpinned.push(unpinned(entry, diff, calls.modules.get(&entry.file.path), lab, observation));
        }
        gate_output.evidence.behaviour.extend(changed);
    }
    if !unreached.is_empty() {
        gate_output
            .unchecked
            .push(format!("no input was found that runs the change to {}", text::list_truncated(unreached)));
    }
    Ok(gate_output)
}

/// The other entry to which an entry owes all its differences. A function that is only tidied still behaves differently
/// if one that it calls has changed.
fn inherits_from(
    lab: Lab<'_, '_>,
    entries: &Entries<'_>,
    number: usize,
    diff: &FunctionDiff,
    observation: &Observation,
) -> Option<usize> {
    let entry = &entries.all[number];
    let is_cause = |other: &Entry<'_>| {
        let sites = other.sites(&observation.probed);
        let is_other_change = other.leads_to.is_none() && !other.changed.is_empty() && other.changed != entry.changed;
        is_other_change && diff.differences.iter().any(|difference| !difference.outcome.sites.is_disjoint(&sites))
    };
    let callee = entries.all.iter().position(is_cause)?;
    (!has_own_effect(lab, (number, entry), diff, observation)?).then_some(callee)
}

fn finding(entry: &Entry<'_>, changed: &[ChangedCall]) -> Finding {
    let message = format!("`{}` behaves differently, and no test pins the change", entry.symbol());
    let evidence = changed.iter().map(ChangedCall::summary).collect::<Vec<_>>().join("\n");
    // Which inputs are found can depend on the time that there was, so a waiver goes by the code instead.
    let code =
        entry.changed.iter().filter_map(|change| Some(change.file.new_code()?.source.slice(change.new.range.clone())));
    // A reviewer is shown the files that have changed, which the function's own may not have.
    let (file, node) = match entry.changed.first().filter(|change| change.file.path != entry.file.path) {
        Some(constant) => (constant.file, constant.new),
        None => (entry.file, entry.new.node),
    };
    Finding::new(&file.path, *node.lines.start(), message, evidence).identified_by(&code.collect::<String>())
}

fn same(entry: &Entry<'_>, diff: &FunctionDiff, observation: &Observation) -> SameBehaviour {
    let sites = entry.sites(&observation.probed);
    SameBehaviour {
        path: entry.file.path.to_string(),
        line: *entry.new.node.lines.start(),
        symbol: entry.symbol().into(),
        inputs: diff.inputs,
        covered: sites.intersection(&diff.covered).count(),
        steps: sites.len(),
    }
}

/// Whether a test fails when the entry's change is undone.
fn is_pinned(lab: Lab<'_, '_>, entry: &Entry<'_>, observation: &Observation) -> Result<bool> {
    let Lab { case, runs } = lab;
    let Ok(undone) = case.change.after.edit(&entry.undo()) else { return Ok(true) };
    let summary = runs.tests();
    let is_whole_change =
        undone.differences(case.change.before).iter().all(|path| case.change.test_layout.is_for_tests(path));
    let lacks_a_name = |id| summary.added.contains(&(id, WithoutChange::LacksName));
    if is_whole_change && summary.mended.iter().any(|id| !lacks_a_name(id.clone())) {
        return Ok(true);
    }
    let path = &entry.file.path;
    let mut tests: Vec<_> =
        entry.nodes().flat_map(|node| lab.tests_for(observation, path, node.range.clone())).collect();
    // A test may read a constant itself, and one that failed with the probes may have got further without them.
    if !observation.is_whole || entry.changed.iter().any(|change| change.new.kind != NodeKind::Function) {
        tests.extend(runs.report.green().cloned());
    }
    if tests.is_empty() {
        return Ok(false);
    }
    // The tests that the change mends are the likeliest to fail.
    let mut known = HashSet::new();
    let tests: Vec<_> = summary.mended.iter().cloned().chain(tests).filter(|id| known.insert(id.clone())).collect();
    // If the rest of the change does not build without this part, no test passes without it.
    Ok(lab.failures_on(&undone, &tests, Until::FirstFailure)?.is_none_or(|failures| !failures.is_empty()))
}

fn unpinned(
    entry: &Entry<'_>,
    diff: &FunctionDiff,
    module: Option<&String>,
    lab: Lab<'_, '_>,
    observation: &Observation,
) -> Unpinned {
    let is_plain = |values: &[Value]| values.iter().all(Value::is_plain);
    let differences =
        diff.differences.iter().filter(|it| is_plain(&it.arguments) && it.outcome.status != Status::Stuck);
    let call = |it: &Difference| UnpinnedCall { input: it.arguments.clone(), outcome: it.outcome.clone() };
    Unpinned {
        path: entry.file.path.clone(),
        callable: entry.new.callable.clone(),
        module: module.cloned().unwrap_or_default(),
        nearby_tests: observation.tests_reaching(&entry.file.path, 0..usize::MAX, lab.runs.report).tests,
        calls: differences.map(call).collect(),
    }
}
