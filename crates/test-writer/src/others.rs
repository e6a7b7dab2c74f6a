//! Further reproductions of an issue, which tell apart the fixes that pass the first. They are no part of the patch.

use std::sync::OnceLock;

use switchback_cancel::Cancel;
use switchback_environment::{OtherResults, OtherTests};
use switchback_hints::Result;
use switchback_judge::Baseline;
use switchback_runners::{Report, Suite, TestPlan};
use switchback_state::{State, patch};
use switchback_text as text;

use crate::{TRIES, TestWriter};

pub struct OtherReproductions<'a> {
    /// Its suite must be one that the search does not use. See [`Suite::detached`].
    writer: TestWriter<'a>,
    /// The base with the first reproduction.
    first: &'a State,
    /// They are written once there is a fix to try them on.
    written: OnceLock<Vec<Baseline>>,
}

impl<'a> OtherReproductions<'a> {
    /// The most calls that are made.
    pub const CALLS: usize = 2;

    pub fn new(writer: TestWriter<'a>, first: &'a State) -> Self {
        Self { writer: TestWriter { calls: 1, ..writer }, first, written: OnceLock::new() }
    }

    /// A worker that fails here only leaves fewer tests, since the first one is enough to judge a fix by.
    fn write(&self) -> Vec<Baseline> {
        let mut written = Vec::new();
        let mut earlier = vec![self.first.id()];
        for sample in (TRIES..).take(Self::CALLS) {
            if let Ok(Ok(red)) = self.writer.reproduction(sample..sample + 1, &earlier) {
                earlier.push(red.state.id());
                written.push(red);
            }
        }
        written
    }

    /// Runs the test of `red` with `fix`.
    fn report(&self, red: &Baseline, fix: &State, cancel: &Cancel) -> Result<Report> {
        let base = &self.writer.judge.baseline.state;
        let suite: Suite = self.writer.judge.suite.detached();
        suite.also_run(base.differences(&red.state).into_iter().map(ToOwned::to_owned).collect());
        let changed = self.first.differences(fix).into_iter();
        let state = red.state.with(changed.map(|path| (path.to_owned(), fix.file(path))).collect());
        Ok(suite.run(&state, &TestPlan::only(red.targets.iter().cloned(), red.timeouts.clone()), cancel)?)
    }
}

impl OtherTests for OtherReproductions<'_> {
    /// A test that is skipped, or does not get to run, counts neither way.
    fn run(&self, fix: &State, cancel: &Cancel) -> Result<OtherResults> {
        let base = &self.writer.judge.baseline.state;
        let mut results = OtherResults::default();
        for red in self.written.get_or_init(|| self.write()) {
            let report = self.report(red, fix, cancel)?;
            if report.cancelled {
                break;
            } else if let Some((id, failure)) = report.failures().next() {
                let test = text::cut(&patch::text(&base.changes_to(&red.state)), 3000);
                results.failures.push(format!("{id} fails: {}\n{test}", failure.headline()));
            } else if red.targets.iter().all(|id| report.passed(id)) {
                results.passed += 1;
            }
        }
        Ok(results)
    }
}
