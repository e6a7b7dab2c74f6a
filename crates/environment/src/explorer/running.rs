//! The look-ups that run code, each in a view that is thrown away.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::TestId;
use switchback_judge::Judge;
use switchback_languages::Language;
use switchback_runners::{Report, TestPlan};
use switchback_text as text;
use switchback_workers::Change;

use super::StateExplorer;
use crate::request::said_once;

const LONGEST_COMMAND: Duration = Duration::from_secs(60);
const LONGEST_TEST_RUN: Duration = Duration::from_secs(120);
const LONGEST_OUTPUT: usize = 12_000;
/// How many failures are shown in full.
const SHOWN: usize = 3;

impl StateExplorer<'_> {
    pub(super) fn run(&self, command: &str, changes: &[Change], cancel: &Cancel) -> Result<String, String> {
        let suite = self.judge()?.suite;
        if let Some(danger) = suite.sandbox().danger_of_made_up_calls() {
            return Err(format!("Commands are not run here, since {danger}. Tests can be run."));
        }
        // Ignored source stays, since the code may need it, as it does a generated file with its version.
        let ignored = suite.ignored_files();
        let ignored = ignored.iter().map(|path| path.as_path()).filter(|path| Language::of(path).is_none());
        let ignored = ignored.filter(|path| !path.split('/').any(|folder| folder.ends_with(".egg-info")));
        let hidden: Vec<_> = ignored.chain(self.private_files()).map(|path| PathBuf::from(path.as_str())).collect();
        let output = suite.run_shell(&self.changed(changes)?, command, &hidden, LONGEST_COMMAND, cancel);
        let output = output.map_err(|error| error.to_string())?;
        let printed = if output.text.trim().is_empty() { "It printed nothing." } else { output.text.trim_end() };
        Ok(format!("{}\nThe command {}.\n", text::cut(printed, LONGEST_OUTPUT), output.exit))
    }

    pub(super) fn test(&self, names: &[String], changes: &[Change], cancel: &Cancel) -> Result<String, String> {
        let Judge { suite, baseline, .. } = self.judge()?;
        let state = self.changed(changes)?;
        let reports = [Some(&baseline.report), self.analysis.map(|analysis| &analysis.report)];
        let known: BTreeSet<_> = reports.into_iter().flatten().flat_map(|report| report.tests.keys()).collect();
        let mut tests: Vec<TestId> = Vec::new();
        for name in names {
            let named: Vec<_> = known.iter().copied().filter(|id| id.is_named_by(name)).cloned().collect();
            // A file that the edits add has no known tests, and neither has a new test in an old file.
            let is_edited = |id: &TestId| state.read(id.scope()) != self.state.read(id.scope());
            let id = TestId::from(name);
            if is_edited(&id) {
                tests.push(id);
            } else if named.is_empty() {
                return Err(format!("The test command runs no test named `{name}`."));
            } else {
                tests.extend(named);
            }
        }
        if names.is_empty() {
            let red = self.analysis.map(|analysis| analysis.red.clone()).filter(|red| !red.is_empty());
            tests = red.unwrap_or_else(|| baseline.targets.iter().cloned().collect());
        }
        if tests.is_empty() {
            return Err("No test is red, so name the tests to run.".into());
        }
        let plan = TestPlan::only(tests, baseline.timeouts.clone());
        let report = suite.run(&state, &plan, &cancel.after(LONGEST_TEST_RUN)).map_err(|error| error.to_string())?;
        Ok(describe(&report))
    }

    fn judge(&self) -> Result<&Judge<'_>, String> {
        self.judge.ok_or("Nothing can be run here.".into())
    }
}

fn describe(report: &Report) -> String {
    let failures: Vec<_> = report.failures().collect();
    let mut paragraphs = vec![format!("{} passed, and {} failed.", report.green().count(), failures.len())];
    if report.cancelled {
        paragraphs
            .push(format!("The run was stopped after {} s, so some tests did not run.", report.elapsed.as_secs()));
    }
    paragraphs.extend(report.trouble.iter().map(ToString::to_string));
    let (shown, others) = failures.split_at(failures.len().min(SHOWN));
    for (id, failure) in shown {
        paragraphs.push(format!("{id}\n{}", text::cut(&said_once(failure), LONGEST_OUTPUT / shown.len())));
    }
    if !others.is_empty() {
        paragraphs.push(format!("Also failing: {}", text::list_truncated(others.iter().map(|(id, _)| id))));
    }
    paragraphs.join("\n\n") + "\n"
}
