//! Finds the build steps that a candidate needs: those that read a file which it changes, up to the last one whose
//! output its tests load. The base's build shows what each step reads and writes.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use switchback_cancel::Cancel;
use switchback_events::{Failure, RepoPathBuf};
use switchback_sandbox::View;
use switchback_state::State;

use super::Suite;
use super::built::differs_only_in_unread;
use crate::error::Result;
use crate::runner::{mark_time, script_output};
use crate::{Mode, TestPlan, Until};

const LIST_WRITTEN: &str = r#"find . \( -name node_modules -o -name .git -o -name .venv -o -name __pycache__ \) -prune -o \
    -type f -cnewer "${TMPDIR:-/tmp}/.step-start" -print"#;

/// The steps of the build that are run for a view.
pub(super) enum Steps {
    /// Every step, from nothing.
    All,
    /// These steps, on top of the base's build. Only a fast run may do with that.
    OnBase(Range<usize>),
}

/// What one step has done in the base's build.
pub(super) struct StepFiles {
    /// `None` if the system could not tell.
    read: Option<BTreeSet<RepoPathBuf>>,
    written: BTreeSet<RepoPathBuf>,
}

impl Suite {
    /// Builds the base in `view`, and records the files of each step if all succeed.
    pub(super) fn build_base(&self, view: &mut View<'_>, cancel: &Cancel) -> Result<Option<Failure>> {
        let mut steps = Vec::new();
        for index in 0..self.build.steps.len() {
            mark_time(view, ".step-start")?;
            let (failure, read) =
                view.watching(&[], |view| self.build.run_some(index..index + 1, view, &self.base, cancel))?;
            if failure.is_some() {
                return Ok(failure);
            }
            let listing = script_output(view, LIST_WRITTEN, &[])?;
            let written = listing.lines().filter_map(|line| line.strip_prefix("./")).map(RepoPathBuf::from);
            steps.push(StepFiles { read: read.map(BTreeSet::from_iter), written: written.collect() });
        }
        self.build_records.steps.get_or_init(|| steps);
        Ok(None)
    }

    pub(super) fn steps_for(&self, state: &State, plan: &TestPlan, cancel: &Cancel) -> Result<Steps> {
        if plan.mode != Mode::Fast || self.build.steps.is_empty() {
            return Ok(Steps::All);
        }
        self.warm(&self.base, cancel)?;
        let Some(steps) = self.build_records.steps.get() else { return Ok(Steps::All) };
        let is_alike = |step: &&StepFiles| differs_only_in_unread(state, &self.base, step.read.as_ref());
        let first = steps.iter().take_while(is_alike).count();
        let end = if first < steps.len() { self.steps_loaded_by(steps, plan, cancel)? } else { first };
        tracing::debug!("the edit first matters to step {first} of the build, and the tests need {end} steps");
        Ok(Steps::OnBase(first..end.max(first)))
    }

    /// The number of steps up to the last whose output the plan's tests may load.
    fn steps_loaded_by(&self, steps: &[StepFiles], plan: &TestPlan, cancel: &Cancel) -> Result<usize> {
        let is_unwatched = |product: &PathBuf| self.base.base().shared.iter().any(|dir| product.starts_with(dir));
        let can_tell = !self.runner.compiles() && !self.build.products.iter().any(is_unwatched);
        let tests = plan.tests.as_ref().filter(|tests| can_tell && tests.iter().all(|id| id.split_scope().is_some()));
        let Some(tests) = tests else { return Ok(steps.len()) };
        // The lock keeps other candidates from finding out the same.
        let mut known = self.build_records.loaded_steps.lock();
        let unknown: Vec<_> = tests.iter().filter(|id| !known.contains_key(*id)).cloned().collect();
        if !unknown.is_empty() && tests.iter().all(|id| known.get(id) != Some(&steps.len())) {
            let plan = TestPlan { tests: Some(unknown.clone()), mode: Mode::Cold, until: Until::End, ..plan.clone() };
            let count = self.watch_loads(steps, &plan, cancel)?;
            known.extend(unknown.into_iter().filter(|_| !cancel.is_cancelled()).map(|id| (id, count)));
        }
        Ok(tests.iter().map(|id| known.get(id).copied().unwrap_or(steps.len())).max().unwrap_or(0))
    }

    fn watch_loads(&self, steps: &[StepFiles], plan: &TestPlan, cancel: &Cancel) -> Result<usize> {
        let mut view = self.open(&self.base, Mode::Cold, cancel)?.view;
        // Python does not open a module whose bytecode is up to date.
        let modules = steps.iter().flat_map(|step| &step.written).filter(|path| path.ends_with(".py"));
        crate::ignored::remove_bytecode(&mut view, &Vec::from_iter(modules.map(PathBuf::from)), cancel)?;
        let output = steps.iter().flat_map(|step| &step.written);
        let folders = BTreeSet::from_iter(output.map(|path| PathBuf::from(path.folder())));
        let (report, opened) =
            view.watching(&Vec::from_iter(folders), |view| self.run_in(view, &self.base, plan, cancel))?;
        // A test that was cut short may not have come to the build's output yet.
        let has_ended = |id| report.tests.get(id).is_some_and(|result| !result.was_cut_short());
        let Some(opened) = opened.filter(|_| plan.tests.iter().flatten().all(has_ended)) else {
            tracing::debug!("it is not known which of the build's files the tests load");
            return Ok(steps.len());
        };
        let is_loaded = |step: &StepFiles| opened.iter().any(|path| step.written.contains(path));
        Ok(steps.iter().rposition(is_loaded).map_or(0, |last| last + 1))
    }
}
