//! Further reproductions of an issue, which tell apart the fixes that pass the first. They are no part of the patch.

use std::sync::OnceLock;

use switchback_cancel::Cancel;
use switchback_environment::{OtherResults, OtherTests};
use switchback_hints::Result;
use switchback_judge::Baseline;
use switchback_runners::{Suite, TestPlan};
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

    /// The test of `red` and its failure, if it still fails with `fix`.
    fn failure(&self, red: &Baseline, fix: &State, cancel: &Cancel) -> Result<Option<String>> {
        let base = &self.writer.judge.baseline.state;
        let suite: Suite = self.writer.judge.suite.detached();
        suite.also_run(base.differences(&red.state).into_iter().map(ToOwned::to_owned).collect());
        let changed = self.first.differences(fix).into_iter();
        let state = red.state.with(changed.map(|path| (path.to_owned(), fix.file(path))).collect());
        let report = suite.run(&state, &TestPlan::only(red.targets.iter().cloned(), red.timeouts.clone()), cancel)?;
        let Some((id, failure)) = report.failures().next().filter(|_| !report.cancelled) else { return Ok(None) };
        let test = text::cut(&patch::text(&base.changes_to(&red.state)), 3000);
        Ok(Some(format!("{id} fails: {}\n{test}", failure.headline())))
    }
}

impl OtherTests for OtherReproductions<'_> {
    fn run(&self, fix: &State, cancel: &Cancel) -> Result<OtherResults> {
        let written = self.written.get_or_init(|| self.write());
        let mut failures = Vec::new();
        for red in written {
            failures.extend(self.failure(red, fix, cancel)?);
        }
        let passed = if cancel.is_cancelled() { 0 } else { written.len() - failures.len() };
        Ok(OtherResults { passed, failures })
    }
}
