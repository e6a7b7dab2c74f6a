//! Checks that the tests would give the same results on a fresh checkout. Views include the user's ignored files, and
//! one of those may be a file that the change forgot to add, or a stale build of a file that it changes.

use std::collections::BTreeSet;

use switchback_cancel::Cancel;
use switchback_events::{Failure, Finding, PseudoTest, RepoPath, RepoPathBuf, TestId};
use switchback_runners::ignored::{Origins, is_compiled, is_javascript};
use switchback_runners::{Report, Suite, TestPlan, installed_copy};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::Baseline;
use crate::case::{Case, GateOutput, TestRuns};
use crate::error::Result;
use crate::evidence::IgnoredEvidence;
use crate::experiments::Lab;

pub(super) const GATE: Gate = Gate {
    name: "checkout",
    owns: "tests that pass thanks to an ignored file, such as an old build or a module that was never added",
    remedy: "add the file to git, or name the command that makes it as `build` under `[test]` in switchback.toml",
    stage: GateStage::FurtherRuns,
    check: GateCheck::Running(check),
};

const SET_BUILD: &str = "set `build = [\"...\"]` under `[test]` in switchback.toml to the command that makes it";

fn check(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<GateOutput> {
    let mut gate_output = classify(&gather(case, runs)?);
    let commands = runs.reruns.suite.build_commands();
    let was_built = |report: &Report| report.passed(&PseudoTest::Build.id());
    if !commands.is_empty() && was_built(runs.report) && was_built(&runs.baseline.report) {
        let commands: Vec<_> = commands.into_iter().map(|command| format!("`{command}`")).collect();
        gate_output.checked.push(format!("each side was built afresh with {}", commands.join(" and ")));
    }
    Ok(gate_output)
}

fn classify(evidence: &IgnoredEvidence) -> GateOutput {
    let mut gate_output = GateOutput::default();
    for (source, product) in &evidence.stale_products {
        let message =
            format!("the tests load {product}, which git ignores and which was not rebuilt from the changed {source}");
        let dropped = evidence.dropped_builds.first().map(ToString::to_string);
        gate_output.findings.push(Finding::new(source, 1, message, dropped.unwrap_or_default()).with_remedy(SET_BUILD));
    }
    if !evidence.newly_needing.is_empty() {
        let message = format!(
            "the change is not whole: it needs {}, which git ignores",
            text::list_truncated(&evidence.newly_needed)
        );
        let said = format!("without that, {} cannot pass", text::list_truncated(&evidence.newly_needing));
        gate_output.findings.push(Finding::new(
            evidence.newly_needed.first().map_or(RepoPath::ROOT, RepoPathBuf::as_path),
            1,
            message,
            said,
        ));
    }
    if evidence.is_independent {
        let which = if evidence.is_of_part { " that were rerun" } else { "" };
        gate_output.checked.push(format!("the green tests{which} also pass without the files that git ignores"));
    } else if gate_output.findings.is_empty() && !evidence.needed.is_empty() {
        gate_output
            .unchecked
            .push(format!("both sides ran with {}, which git ignores", text::list_truncated(&evidence.needed)));
    }
    gate_output.unchecked.extend(evidence.dropped_builds.iter().map(|error| error.message.clone()));
    gate_output
}

fn gather(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<IgnoredEvidence> {
    let change = case.change;
    let reruns = &runs.reruns;
    let mut evidence =
        IgnoredEvidence { dropped_builds: reruns.suite.dropped_builds().to_vec(), ..IgnoredEvidence::default() };
    let ignored = reruns.suite.ignored_files();
    if ignored.is_empty() || runs.report.green().next().is_none() {
        return Ok(evidence);
    }
    let whole = TestPlan::whole(reruns.timeouts.clone());
    let bare = TestPlan { without_ignored: true, ..whole.clone() };
    let second = Lab::new(case, runs).second_report()?;
    let is_steady = |id: &&TestId| !runs.tests().flaky.contains(id);
    let mut needing: Vec<_> = runs.report.green().filter(is_steady).filter(|id| !second.passed(id)).cloned().collect();
    // The command may need an ignored file too, for a step that is not a test.
    let has_new_failure = second.failures().any(|(id, _)| runs.report.passed(id));
    let mut old = None;
    if !needing.is_empty() || has_new_failure {
        let after = reruns.run_plan(change.after, &bare)?;
        needing.retain(|id| !after.passed(id));
        if needing.is_empty() {
            needing.extend(
                after
                    .failures()
                    .map(|(id, _)| id)
                    .filter(|id| runs.report.passed(id) && second.failure(id).is_some())
                    .cloned(),
            );
        }
        old = (!needing.is_empty()).then(|| reruns.run_plan(change.before, &bare)).transpose()?;
    }
    evidence.is_independent = needing.is_empty();
    evidence.is_of_part = !reruns.suite.is_whole();

    // An old build of the change itself makes a test that the change breaks look red on the base too.
    let fails_otherwise =
        |(id, failure): (&TestId, &Failure)| second.failure(id).map(Failure::headline) != Some(failure.headline());
    let has_effect = !needing.is_empty() || runs.report.failures().any(fails_otherwise);
    // Code may use a fallback when a compiled library is missing, so passing without the library proves nothing.
    let origins = Origins::new(change.after);
    let sources = || change.files.iter().filter(|file| !file.for_tests).map(|file| &file.path);
    let may_matter = |product: &&RepoPathBuf| has_effect || is_compiled(change.after.base(), product);
    let is_derived = |product: &RepoPathBuf| sources().any(|source| origins.may_be_built_from(product, source));
    if needing.is_empty() && !ignored.iter().filter(may_matter).any(is_derived) {
        return Ok(evidence);
    }
    let inputs = reruns.suite.ignored_inputs(change.after, &whole, case.cancel)?;
    for source in sources() {
        let product = inputs.iter().filter(may_matter).find(|product| origins.may_be_built_from(product, source));
        evidence.stale_products.extend(product.map(|product| (source.clone(), product.clone())));
    }
    if let Some(old) = old.filter(|_| !needing.is_empty()) {
        let old_inputs = reruns.suite.ignored_inputs(change.before, &whole, case.cancel)?;
        let new_inputs: Vec<_> = inputs.difference(&old_inputs).cloned().collect();
        // A mended test may only now get as far as a file that it always needed.
        let was_red =
            |id: &TestId| runs.baseline.report.failures().next().is_some() && runs.tests().mended.contains(id);
        let is_new_need = |id: &TestId| old.passed(id) || !new_inputs.is_empty() && !was_red(id);
        evidence.newly_needing = needing.into_iter().filter(is_new_need).collect();
        let candidates = [new_inputs, inputs.iter().cloned().collect(), ignored];
        evidence.newly_needed = candidates.into_iter().find(|files| !files.is_empty()).unwrap_or_default();
        evidence.needed = inputs.into_iter().collect();
    }
    Ok(evidence)
}

/// Warnings to show before a search starts: the reasons why its edits may have no effect on the red tests.
pub fn obstacles(suite: &Suite, baseline: &Baseline, cancel: &Cancel) -> Result<Vec<String>> {
    let state = &baseline.state;
    let mut notes: Vec<_> = suite.dropped_builds().iter().map(ToString::to_string).collect();
    let is_code = |path: &RepoPathBuf| is_javascript(path) || is_compiled(state.base(), path);
    if !baseline.targets.is_empty() && suite.ignored_files().iter().any(is_code) {
        let plan = TestPlan::only(baseline.targets.iter().cloned(), baseline.timeouts.clone());
        let loaded: Vec<_> = suite.ignored_inputs(state, &plan, cancel)?.into_iter().filter(is_code).collect();
        if !loaded.is_empty() {
            let files = text::list_truncated(loaded);
            notes.push(format!(
                "the red tests load {files}, which git ignores and no edit changes; if that is built, {SET_BUILD}"
            ));
        }
    }
    let manifests = state.files().filter(|path| path.ends_with("/package.json"));
    let copies: BTreeSet<_> =
        manifests.filter_map(|path| installed_copy(state, path)).map(|found| (found.copy, found.source)).collect();
    for (copy, source) in copies {
        let copy = copy.display();
        let source = source.display();
        notes.push(format!(
            "{copy} is a copy of {source}, and no edit changes it; install it as a link, or {SET_BUILD}"
        ));
    }
    Ok(notes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ignored_file_is_held_against_a_change_only_if_it_is_new_or_stale() {
        let needed = || IgnoredEvidence { needed: vec![".env".into()], ..IgnoredEvidence::default() };
        let gate_output = classify(&needed());
        assert_eq!((gate_output.findings.len(), gate_output.checked.len(), gate_output.unchecked.len()), (0, 0, 1));
        let stale = IgnoredEvidence { stale_products: vec![("fast.c".into(), "libfast.so".into())], ..needed() };
        assert!(classify(&stale).findings[0].remedy.contains("`build = "));
        let new =
            IgnoredEvidence { newly_needing: vec!["t".into()], newly_needed: vec!["lib/ops.py".into()], ..needed() };
        assert_eq!(classify(&new).findings[0].path, "lib/ops.py");
    }
}
