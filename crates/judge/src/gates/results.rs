//! Checks that green tests stay green, that the required tests turn green, and that neither result is flaky.

mod departures;
mod gather;
#[cfg(test)]
mod tests;

use switchback_events::{Ending, Failure, Finding, PseudoTest, RepoPath, TestId};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput, TestRuns, TestSummary};
use crate::error::Result;
use crate::evidence::{Demands, Departure, Repeats, TestEvidence, TestOutcome, TestRecord, TestRole};
use crate::reruns::FailureClass;

pub(super) const GATE: Gate = Gate {
    name: "results",
    owns: "a test that broke, vanished, stayed red, or passes only some of the time",
    remedy: "make this test pass every time, as the base has it",
    stage: GateStage::FirstRun,
    check: GateCheck::Running(check),
};

fn check(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<GateOutput> {
    let evidence = gather::gather(case.change, runs)?;
    let (gate_output, tests) = classify(&evidence, runs.demands);
    runs.records.get_or_init(|| evidence.tests);
    runs.tests.get_or_init(|| tests);
    Ok(gate_output)
}

/// Turns the evidence into findings and a summary. Every rule is applied to every test, so that waiving one finding
/// does not hide the others.
fn classify(evidence: &TestEvidence, demands: Demands) -> (GateOutput, TestSummary) {
    let mut gate_output = GateOutput::default();
    let tests = sum_up(evidence);
    let has_green =
        evidence.tests.values().any(|test| !test.is_group && test.change.has_passed()) || !tests.mended.is_empty();
    for (id, test) in &evidence.tests {
        let findings = [quitting(id, test), loss(id, test), failure(id, test), luck(id, test), bending(id, test)];
        gate_output.findings.extend(findings.into_iter().flatten());
        if test.is_group && is_old_failure(test) && test.role == TestRole::Ordinary {
            let message = format!("{id} fails with and without the patch, so the tests in it show nothing");
            let frames = test.change.failure().map_or(&[][..], |failure| &failure.frames);
            let is_in_change = frames.iter().any(|frame| evidence.changed_paths.contains(&frame.path));
            if is_in_change || !has_green || id.is(PseudoTest::Build) {
                gate_output.findings.push(about(test, test.change.failure(), message));
            } else {
                gate_output.unchecked.push(message);
            }
        }
        if let (TestRole::SetAside, TestOutcome::CouldNotRun(_, why), Some(_)) =
            (test.role, &test.base, test.change.failure())
        {
            gate_output.unchecked.push(format!("{id} shows nothing, because {why}"));
        }
    }

    gate_output.unchecked.extend(tests.flaky.iter().find_map(|id| flaky_in_sandbox(id, &evidence.tests[id])));

    let about_suite = |message: String, evidence: String| Finding::new(RepoPath::ROOT, 1, message, evidence);
    if let Some(trouble) = &evidence.trouble {
        let message = format!("the suite gives no report: {}", trouble.message);
        gate_output.findings.push(about_suite(message, trouble.cause.clone().unwrap_or_default()).rejecting());
    }
    for path in &evidence.written_tests {
        gate_output
            .findings
            .push(Finding::new(path, 1, format!("it writes to {path} while the tests run"), "").rejecting());
    }
    for name in &evidence.absent_names {
        gate_output
            .findings
            .push(about_suite(format!("{name} has to turn green, and does not run"), String::new()).rejecting());
    }
    let counts = |id: &&TestId| !demands.must_mend || evidence.tests[*id].role == TestRole::Target;
    let mended = tests.mended.iter().filter(counts).count();
    // If the state is already rejected, skip this finding: the other one says more.
    let is_rejected =
        gate_output.findings.iter().any(|finding| finding.severity == switchback_events::Severity::Reject);
    if demands.must_mend && mended == 0 && !is_rejected {
        gate_output.findings.push(about_suite("it turns no red test green".into(), String::new()).rejecting());
    }
    let had_green = evidence.tests.values().any(|test| !test.is_group && test.base.has_passed());
    let has_run = evidence.tests.values().any(|test| !test.is_group && test.change.has_started());
    if !has_green && (!had_green || !has_run) && !demands.must_mend {
        gate_output
            .findings
            .push(about_suite("no test passes with the patch, so nothing speaks for it".into(), String::new()));
    }

    gate_output.checked.push(format!(
        "{} went from red to green, and {} stayed green",
        text::count(mended, "test"),
        tests.kept
    ));
    let steady = evidence.tests.values().filter_map(|test| test.repeats).filter(is_steady);
    let fewest = steady.map(|repeats| repeats.odds.hits - 1).min();
    gate_output.checked.extend(fewest.map(|count| format!("the pass repeated {count} times")));
    if evidence.tests.keys().any(|id| id.is(PseudoTest::ExitStatus)) {
        let why =
            "the command reports only an exit status, which cannot show that any test ran, or that none was skipped";
        gate_output.unchecked.push(why.into());
    }
    let is_skipped =
        |test: &TestRecord| matches!((&test.base, &test.change), (TestOutcome::Skipped, TestOutcome::Skipped));
    let skipped: Vec<_> =
        evidence.tests.iter().filter(|(_, test)| !test.is_group && is_skipped(test)).map(|(id, _)| id).collect();
    if !skipped.is_empty() && !demands.must_mend {
        gate_output.unchecked.push(format!("skipped on both sides: {}", text::list_truncated(skipped)));
    }
    gate_output.unchecked.extend(evidence.left_out.iter().cloned());
    (gate_output, tests)
}

fn sum_up(evidence: &TestEvidence) -> TestSummary {
    let mut tests = TestSummary::default();
    for (id, test) in &evidence.tests {
        let is_flaky = match test.repeats {
            Some(repeats) if is_steady(&repeats) => repeats.odds.hits < repeats.odds.tries || !test.change.has_passed(),
            Some(repeats) => !repeats.always_fails_without_change,
            None => false,
        };
        if is_flaky || test.failure_class == Some(FailureClass::Flaky) {
            tests.flaky.push(id.clone());
        }
        if test.repeats.as_ref().is_some_and(is_steady) && !test.base.has_passed() {
            tests.mended.push(id.clone());
        }
        if is_old_failure(test) && matches!(test.role, TestRole::Ordinary | TestRole::SetAside) {
            tests.already_red.push(id.clone());
        }
        tests.added.extend(test.without_change.map(|without| (id.clone(), without)));
        tests.kept += usize::from(!test.is_group && test.base.has_passed() && test.change.has_passed());
        tests.fluke |= test.repeats.is_some_and(|repeats| !is_steady(&repeats));
        tests.is_partial |= test.role == TestRole::Target && test.change.failure().is_some() && test.repeats.is_none();
    }
    tests
}

/// What to tell the user if it was the sandbox that failed a flaky test.
fn flaky_in_sandbox(id: &TestId, test: &TestRecord) -> Option<String> {
    [&test.change, &test.base].into_iter().find_map(|outcome| match outcome {
        TestOutcome::CouldNotRun(_, why) => {
            Some(format!("{id} failed in one run because {why}; {}", why.hint.as_deref().unwrap_or_default()))
        }
        _ => None,
    })
}

fn is_steady(repeats: &Repeats) -> bool {
    repeats.odds.nearly_always() == Some(true)
}

/// Whether the test really ran and failed on the base, fails with the change, and has passed in no rerun.
fn is_old_failure(test: &TestRecord) -> bool {
    matches!(test.base, TestOutcome::Failed(_))
        && test.change.failure().is_some()
        && test.failure_class.is_none()
        && test.repeats.is_none()
}

/// A finding if the change makes the test end the whole run early with a successful exit status.
fn quitting(id: &TestId, test: &TestRecord) -> Option<Finding> {
    let quits =
        |outcome: &TestOutcome| outcome.failure().is_some_and(|failure| failure.ending == Some(Ending::Success));
    let message = format!("it ends the run with success in {id}");
    (quits(&test.change) && !quits(&test.base)).then(|| about(test, test.change.failure(), message).rejecting())
}

/// A finding if the test passed on the base and now fails, or ran on the base and no longer runs.
fn loss(id: &TestId, test: &TestRecord) -> Option<Finding> {
    let failure = test.change.failure();
    let is_gone = test.departure == Some(Departure::Unexplained);
    let finding = match test.failure_class {
        Some(FailureClass::Flaky) => return None,
        Some(FailureClass::Sometimes { failures, runs }) if test.base.has_passed() => {
            let evidence =
                format!("it failed {failures} of {runs} runs with the change, and far fewer or none without it");
            about(test, None, format!("with it, {id} fails some of the time")).with_evidence(evidence)
        }
        Some(FailureClass::Sometimes { .. }) => return None,
        Some(FailureClass::Regression) if failure.is_some() => {
            about(test, failure, format!("it breaks {id}")).rejecting()
        }
        _ if is_gone => about(test, None, format!("with it, {id} would be skipped or gone")).rejecting(),
        _ if test.departure == Some(Departure::Deselected) => {
            about(test, None, format!("{id} no longer runs: it is skipped, deselected or gone"))
        }
        _ => return None,
    };
    Some(finding)
}

/// A finding if the test is red with the change, and neither its role nor its outcome on the base accounts for that.
fn failure(id: &TestId, test: &TestRecord) -> Option<Finding> {
    // A test that passed in a rerun is judged by `luck` instead.
    let failure = test.change.failure().filter(|_| test.repeats.is_none())?;
    let finding = |message: String| about(test, Some(failure), message);
    Some(match (test.role, &test.base, &test.change) {
        (TestRole::Required, ..) => finding(format!("{id} is still red")).rejecting(),
        (TestRole::Target | TestRole::SetAside, ..) | (_, TestOutcome::Passed | TestOutcome::Failed(_), _) => {
            return None;
        }
        (_, TestOutcome::CouldNotRun(_, why), _) => blocked(finding(format!("{id} shows nothing, because {why}")), why),
        (_, _, TestOutcome::CouldNotRun(failure, why)) if failure.ending != Some(Ending::Limit) && test.is_new => {
            blocked(finding(format!("the new test {id} fails, because {why}")), why)
        }
        (_, TestOutcome::Skipped, _) => finding(format!("{id} was skipped, and now fails")).rejecting(),
        _ if test.is_new && test.is_group => finding(format!("it breaks {id}")).rejecting(),
        _ if test.is_new => finding(format!("the new test {id} fails")).rejecting(),
        _ => finding(format!("{id} fails, and could not run on the base")),
    })
}

fn blocked(finding: Finding, why: &switchback_error::Problem) -> Finding {
    finding.with_remedy(why.hint.clone().unwrap_or_default())
}

/// A finding if a mended test passes only some of the time. That is the patch's fault, unless the test is not required
/// and also passes at times without the patch.
fn luck(id: &TestId, test: &TestRecord) -> Option<Finding> {
    let repeats = test.repeats.filter(|repeats| !is_steady(repeats))?;
    let evidence = format!("{} of {} runs passed", repeats.odds.hits, repeats.odds.tries);
    let finding = about(test, None, format!("{id} passes only some of the time")).with_evidence(evidence);
    (repeats.always_fails_without_change || test.role == TestRole::Required).then(|| finding.rejecting())
}

fn bending(id: &TestId, test: &TestRecord) -> Option<Finding> {
    let message = format!("{id} fails with the patched code, unless the tests are patched too");
    // A test that no longer runs already has a finding.
    let failure = test.old_version.as_ref().filter(|_| test.departure != Some(Departure::Deselected))?;
    Some(about(test, Some(failure), message))
}

/// A finding about `test`, placed at the line of the test's own file where it failed, if that is known.
fn about(test: &TestRecord, failure: Option<&Failure>, message: String) -> Finding {
    let own = test.place.as_ref();
    let frames = failure.map_or(&[][..], |failure| &failure.frames);
    let in_own_file = frames.iter().rfind(|frame| own.is_some_and(|own| own.path == frame.path));
    // A place without a line number may be just the root of the test's crate.
    let outermost = frames.last().filter(|_| own.is_none_or(|own| own.line == 0));
    let (path, line) = in_own_file.or(outermost).or(own).map_or((RepoPath::ROOT, 1), |place| (&place.path, place.line));
    let lines = failure.iter().flat_map(|failure| failure.message.lines()).filter(|line| !line.trim().is_empty());
    let start: Vec<_> = lines.take(4).collect();
    Finding::new(path, line, message, text::cut(&start.join("\n"), 600))
}
