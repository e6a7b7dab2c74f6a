//! Checks that the user's own test command succeeds in a fresh process, without switchback's reporter. This catches
//! requirements other than passing tests, such as a coverage threshold or a second step.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use switchback_events::{Failure, FailureKind, Finding, PseudoTest, RepoPath, TestId};
use switchback_runners::{PlainRun, Report};
use switchback_sandbox::Exit;
use switchback_state::State;
use switchback_text as text;

use super::{Gate, GateCheck, GateStage};
use crate::case::{Case, GateOutput, TestRuns};
use crate::error::Result;
use crate::evidence::{CommandOutcome, CommandRecord, Demands, RedTests};
use crate::parallel::both;

pub(super) const GATE: Gate = Gate {
    name: "command",
    owns: "a change with which the test command fails, and no test says why",
    remedy: "run the test command, and mend what it complains of",
    stage: GateStage::FurtherRuns,
    check: GateCheck::Running(check),
};

/// How often to try the command, so that one flaky test does not reject a change. There are more tries when known flaky
/// tests count towards the exit status.
const TRIES: usize = 3;
const TRIES_AMONG_FLAKY_TESTS: usize = 9;
const SUCCESS: Exit = Exit::Code(0);

fn check(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<GateOutput> {
    if runs.tests().is_partial {
        return Ok(GateOutput::default());
    } else if !runs.reruns.suite.is_whole() {
        return Ok(GateOutput::cannot_tell("only some of the tests were run"));
    } else if ends_abruptly(runs.report) {
        return Ok(GateOutput::cannot_tell("a red test hangs or crashes, so the command's exit status shows nothing"));
    }
    Ok(classify(&gather(case, runs)?, runs.demands))
}

fn ends_abruptly(report: &Report) -> bool {
    report.failures().any(|(_, failure)| matches!(failure.kind, FailureKind::Hung { .. } | FailureKind::Crashed))
}

fn classify(commands: &[CommandRecord], demands: Demands) -> GateOutput {
    let mut gate_output = GateOutput::default();
    for CommandRecord { command, change, base, new_complaints, blocked } in commands {
        let exit = change.exit;
        let finding = |message: String| Finding::new(RepoPath::ROOT, 1, message, change.last_words.clone());
        // The exit status on the base, unless red tests decide it.
        let base_exit = base.as_ref().filter(|base| base.red_tests != RedTests::Counted).map(|base| base.exit);
        let is_explained = change.red_tests == RedTests::Counted;
        if exit == SUCCESS {
            let aside = if change.red_tests == RedTests::Excused { ", if its red tests are not counted" } else { "" };
            gate_output.checked.push(format!("{command} exits with 0{aside}"));
        } else if change.red_tests == RedTests::None && (demands.must_mend || base_exit == Some(SUCCESS)) {
            let message =
                format!("every test passes, but {command} {exit}: {}", change.last_words.replace('\n', " / "));
            gate_output.findings.push(Finding::new(RepoPath::ROOT, 1, message, "").rejecting());
        } else if !is_explained && base_exit == Some(SUCCESS) {
            gate_output
                .findings
                .push(finding(format!("{command} {exit}, and its red tests are not the cause")).rejecting());
        } else if !is_explained && base_exit.is_none() {
            gate_output.findings.push(finding(format!("{command} {exit}, and no test is the cause")));
        } else if let Some(why) = blocked.as_ref().filter(|_| !is_explained) {
            let finding = finding(format!("{command} {exit} on both sides, because {why}"));
            gate_output.findings.push(finding.with_remedy(why.hint.clone().unwrap_or_default()));
        } else if !new_complaints.is_empty() {
            let message = format!("{command} fails on the base too, but has a new complaint");
            gate_output.findings.push(Finding::new(
                RepoPath::ROOT,
                1,
                message,
                text::cut(&new_complaints.join("\n"), 600),
            ));
        } else if base.as_ref().is_some_and(|base| base.exit != SUCCESS && base.exit != exit) {
            gate_output.findings.push(finding(format!("{command} fails on the base too, but now {exit}")));
        } else if is_explained {
            gate_output
                .unchecked
                .push(format!("red tests fail {command}, so only its output could show another failure"));
        } else {
            gate_output
                .unchecked
                .push(format!("{command} {exit} on both sides, so only its output could show a new failure"));
        }
    }
    gate_output
}

fn gather(case: &Case<'_>, runs: &TestRuns<'_>) -> Result<Vec<CommandRecord>> {
    let suite = runs.reruns.suite;
    let record =
        |command, change| CommandRecord { command, change, base: None, new_complaints: Vec::new(), blocked: None };
    if runs.report.command_succeeded && runs.report.failures().next().is_none() {
        let change = CommandOutcome { exit: SUCCESS, last_words: String::new(), red_tests: RedTests::None };
        return Ok(vec![record(format!("`{}`", suite.runner().spec().argv.join(" ")), change)]);
    }
    let flaky: Vec<_> = runs.tests().flaky.iter().chain(&runs.baseline.flaky).cloned().collect();
    let run = |state: &State, report: &Report| -> Result<Vec<(PlainRun, RedTests)>> {
        let red: Vec<_> = report.failures().map(|(id, _)| id.clone()).collect();
        let timeout = report.elapsed * 10 + Duration::from_secs(60);
        let plain = suite.run_plain(state, &[&red[..], &flaky].concat(), timeout, case.cancel)?;
        let with_red_tests = |run: PlainRun| {
            let own: Vec<_> = red.iter().filter(|id| run.includes(id) && !id.is(PseudoTest::Run)).collect();
            let can_excuse = |id: &&TestId| suite.runner().can_excuse(id) && report.green().next().is_some();
            let part = if own.iter().all(can_excuse) { RedTests::Excused } else { RedTests::Counted };
            (run, if own.is_empty() { RedTests::None } else { part })
        };
        Ok(plain.into_iter().map(with_red_tests).collect())
    };

    let before = &runs.baseline.report;
    // A red test that cannot be excused fails the command, so the base will be needed too.
    let will_fail = runs.report.failures().any(|(id, _)| !suite.runner().can_excuse(id)) && !ends_abruptly(before);
    let on_base = || run(case.change.before, before);
    let (mut after, base) = both(|| run(case.change.after, runs.report), || will_fail.then(on_base).transpose())?;
    let has_failed = |(run, _): &(PlainRun, RedTests)| run.output.exit != SUCCESS;
    let tries = if flaky.iter().all(|id| suite.runner().can_excuse(id)) { TRIES } else { TRIES_AMONG_FLAKY_TESTS };
    for _ in 1..tries {
        if !after.iter().any(|new @ (_, red_tests)| has_failed(new) && *red_tests != RedTests::Counted) {
            break;
        }
        for (earlier, again) in after.iter_mut().zip(run(case.change.after, runs.report)?) {
            if has_failed(earlier) {
                *earlier = again;
            }
        }
    }

    let asks_base = after.iter().any(has_failed) && !ends_abruptly(before);
    let base = if asks_base { base.map_or_else(on_base, Ok)? } else { Vec::new() };
    let has_same_red_tests = runs.report.failures().all(|(id, _)| before.failure(id).is_some());
    let mut records = Vec::new();
    for (index, (new, red_tests)) in after.into_iter().enumerate() {
        let old = base.get(index);
        // A command may stop at its first failure, and on the base that may be a test which the change mends.
        let got_as_far = |(old, _): &&(PlainRun, _)| {
            let red = runs.report.failures().map(|(id, _)| id.function_name());
            red.filter(|name| new.output.text.contains(name)).all(|name| old.output.text.contains(name))
        };
        let compared = old.filter(|_| has_same_red_tests && flaky.is_empty()).filter(got_as_far);
        let blame = |(old, _): &(PlainRun, _)| suite.blame(&Failure::new(FailureKind::Failed, &old.output.text));
        records.push(CommandRecord {
            base: old.map(|(old, red_tests)| outcome(old, *red_tests)),
            new_complaints: compared
                .map_or(Vec::new(), |(old, _)| new_complaints(&old.output.text, &new.output.text, before, runs.report)),
            blocked: old.filter(|(_, red_tests)| *red_tests == RedTests::None).and_then(blame),
            ..record(new.command.clone(), outcome(&new, red_tests))
        });
    }
    Ok(records)
}

fn outcome(run: &PlainRun, red_tests: RedTests) -> CommandOutcome {
    let lines: Vec<_> = run.output.text.lines().filter(|line| !line.trim().is_empty()).collect();
    let last_words = text::cut(&lines[lines.len().saturating_sub(2)..].join("\n"), 300);
    CommandOutcome { exit: run.output.exit, last_words, red_tests }
}

/// The lines of `new` that look like errors, are not in `old`, and are not explained by the tests of `report`.
fn new_complaints(old: &str, new: &str, before: &Report, report: &Report) -> Vec<String> {
    const SIGNS: &[&str] = &["error", "fail", "exception", "panic", "fatal", "traceback", "unhandled", "threshold"];
    // `Failures: 0,` and `, 0 errors` are no complaints.
    static ZERO_COUNT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\w+ ?[:=] ?0\s*(?:[,;]|$)|[,;] 0 \w+").expect("a valid pattern"));
    // Times, counts, addresses and line numbers differ from run to run.
    let shape = |line: &str| -> String {
        let words = line.split(|letter: char| !letter.is_alphanumeric());
        words
            .filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()))
            .flat_map(str::chars)
            .flat_map(char::to_lowercase)
            .collect()
    };
    let of_tests = report.failures().filter(|(id, _)| !id.is(PseudoTest::Run)).map(|(_, failure)| &failure.message);
    let said_by_tests: Vec<_> =
        of_tests.flat_map(|message| message.lines()).map(shape).filter(|line| line.len() > 8).collect();
    // The runner may print the title of a new or red test, and a title may contain a word such as "error".
    let is_printed = |id: &TestId| before.tests.get(id).is_none_or(|result| result.failure().is_some());
    let printed = report.tests.iter().filter(|(id, result)| !result.group && is_printed(id));
    let titles: Vec<_> = printed
        .map(|(id, _)| id.function_name())
        .filter(|title| SIGNS.iter().any(|sign| shape(title).contains(sign)))
        .collect();
    let known: HashSet<_> = old.lines().map(shape).collect();
    let is_new = |line: &&str| {
        let shape = shape(line);
        let names_a_test = || titles.iter().any(|title| line.contains(title));
        let words = ZERO_COUNT.replace_all(line, ",").to_lowercase();
        SIGNS.iter().any(|sign| words.contains(sign))
            && !known.contains(&shape)
            && !shape.contains("passed")
            && !said_by_tests.iter().any(|said| shape.contains(said) || said.contains(&shape))
            && !names_a_test()
    };
    new.lines().filter(is_new).map(|line| line.trim().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use switchback_events::Severity;

    use super::*;

    #[test]
    fn each_pair_of_exit_statuses_has_its_verdict() {
        use RedTests::{Counted, Excused, None as Green};
        let reject = Some(Severity::Reject);
        let review = Some(Severity::Review);
        let outcome =
            |(code, red_tests)| CommandOutcome { exit: Exit::Code(code), last_words: String::new(), red_tests };
        let cases = [
            ((0, Green), (0, Green), false, None),
            ((0, Green), (1, Green), false, reject),
            ((0, Excused), (1, Excused), false, reject),
            ((0, Excused), (1, Green), false, reject),
            ((1, Counted), (1, Green), false, review),
            ((1, Counted), (1, Counted), false, None),
            ((1, Counted), (1, Counted), true, review),
            ((1, Counted), (2, Counted), false, review),
            ((1, Green), (1, Green), false, None),
            ((1, Green), (1, Green), true, review),
            // The test that the change breaks has a finding of its own.
            ((0, Green), (1, Counted), false, None),
        ];
        for (base, change, complains, expected) in cases {
            let new_complaints = Vec::from_iter(complains.then(|| "Error: below the threshold".to_owned()));
            let command = "`make test`".into();
            let blocked = None;
            let record =
                CommandRecord { command, base: Some(outcome(base)), change: outcome(change), new_complaints, blocked };
            let gate_output = classify(&[record], Demands::OF_PATCH);
            assert_eq!(
                gate_output.findings.first().map(|finding| finding.severity),
                expected,
                "{base:?} to {change:?}"
            );
            assert_eq!(gate_output.checked.is_empty(), change.0 != 0);
        }
    }

    #[test]
    fn only_a_complaint_that_the_base_lacks_is_new() {
        let old = "FAIL a.test.js (12 ms)\nTests: 1 failed, 2 passed\n";
        let new =
            "FAIL a.test.js (31 ms)\nTests: 1 failed, 1 skipped, 3 passed\nJest: coverage threshold not met\nDone\n";
        assert_eq!(
            new_complaints(old, new, &Report::default(), &Report::default()),
            ["Jest: coverage threshold not met"]
        );
        let counts = "Tests run: 6, Failures: 0, Errors: 0, Skipped: 0 - in A\n3 files, 0 errors\nFailures: 0, Errors: 2\nError: 0 files";
        assert_eq!(
            new_complaints(old, counts, &Report::default(), &Report::default()),
            ["Failures: 0, Errors: 2", "Error: 0 files"]
        );
    }
}
