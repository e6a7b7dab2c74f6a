//! Views in which a state has been built.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::{Failure, RepoPath, RepoPathBuf, StateId, TestId};
use switchback_sandbox::{Backend, Cache, Snapshot, View};
use switchback_state::State;

use super::Suite;
use super::needed_steps::{StepFiles, Steps};
use crate::error::Result;
use crate::runner::script_output;
use crate::{Mode, ignored};

/// What was learned from the cached builds.
#[derive(Default)]
pub(super) struct BuildRecords {
    /// The failure of each state whose build failed.
    failures: Mutex<HashMap<StateId, Failure>>,
    /// The files of each step, once the suite's starting state has been built.
    pub(super) steps: OnceLock<Vec<StepFiles>>,
    /// For each test that has been looked into, the number of steps up to the last whose output it may load.
    pub(super) loaded_steps: Mutex<HashMap<TestId, usize>>,
}

pub(super) struct BuiltView<'a> {
    pub(super) view: View<'a>,
    /// Why the state does not build. Its tests may still run.
    pub(super) failure: Option<Failure>,
    /// The mode to run in. It is the requested one, unless the runner's shortcuts would use another state's build.
    pub(super) mode: Mode,
    /// The paths that were written in the view before any test ran.
    pub(super) written: Vec<RepoPathBuf>,
    /// Why a service is not ready, once they have been started.
    pub(super) service_problem: Option<Problem>,
}

impl<'a> BuiltView<'a> {
    fn new(view: View<'a>, mode: Mode) -> Self {
        Self { view, failure: None, mode, written: Vec::new(), service_problem: None }
    }
}

impl Suite {
    /// Builds a state and caches the output, for later runs of that state and its descendants. A part of a suite
    /// compiles only what it needs.
    pub fn warm(&self, state: &State, cancel: &Cancel) -> Result<()> {
        let has_steps = !self.build.steps.is_empty();
        let scope = self.runner.build_scope(&self.focus);
        let is_in_base = !has_steps && state.id() == self.base.id() && self.builds.base_covers(&scope);
        let is_kept = is_in_base || self.builds.has(state, &scope);
        // The portable backend needs no separate cache: its slot keeps the build.
        if is_kept || !self.is_built() || self.sandbox.settings().backend != Backend::Overlay {
            return Ok(());
        }
        let mut view = self.sandbox.view_to_keep(state, Some(self.builds.base()))?;
        self.build_afresh(&mut view, state, cancel)?;
        if self.runner.compiles() {
            self.runner.warm(&mut view, &self.focus, cancel)?;
        }
        // A state's edits are layered over its cache, so they would hide the build's changes to the same files.
        let written = if has_steps { view.written()? } else { Vec::new() };
        let rewrites_an_edit = written.iter().any(|path| state.changes().iter().any(|edit| edit.path == *path));
        let cache = view.keep(&|path| has_steps || self.runner.is_output(path))?;
        if !cancel.is_cancelled() && !rewrites_an_edit {
            self.builds.add(cache, scope, self.sandbox.settings().limits.scratch);
        }
        Ok(())
    }

    /// Opens a view of `state` in which `steps` have run, and whose services would start from `snapshot`.
    pub(super) fn open_built(
        &self,
        steps: Steps,
        state: &State,
        mode: Mode,
        snapshot: Option<&Snapshot>,
        cancel: &Cancel,
    ) -> Result<BuiltView<'_>> {
        let view_over = |cache: &Cache, mode: Mode| match snapshot {
            Some(snapshot) => self.sandbox.view_with_snapshot(state, cache, snapshot),
            None if mode.may_be_warm() => self.sandbox.view_with_parked(state, Some(cache)),
            None => self.sandbox.view(state, Some(cache)),
        };
        if self.build.steps.is_empty() {
            let view = view_over(&self.builds.nearest(state), mode)?;
            return Ok(BuiltView::new(view, mode));
        }
        let (built, further_steps) = match steps {
            Steps::All => (state, 0..0),
            Steps::OnBase(steps) => (&self.base, steps),
        };
        if mode != Mode::Fast {
            self.warm(built, cancel)?;
        }
        let known_failure = || self.build_records.failures.lock().get(&built.id()).cloned();
        let cold = if mode == Mode::Fast { Mode::Cold } else { mode };
        let cache = self.builds.of(built);
        if let Some(cache) = cache.as_ref().filter(|_| further_steps.is_empty()) {
            let mode = if built.id() == self.base.id() { mode } else { cold };
            return Ok(BuiltView { failure: known_failure(), ..BuiltView::new(view_over(cache, mode)?, mode) });
        }
        let mut view = view_over(cache.as_ref().unwrap_or(self.builds.base()), cold)?;
        let mut is_restored = cache.is_some();
        if !is_restored {
            ignored::remove(&mut view, &self.build.products, cancel)?;
            is_restored = view.restore_build(built)?;
        }
        if !is_restored && built.id() != state.id() {
            // Each copy of the tree keeps its own builds, and the one that was just used is the next to be taken.
            drop(view);
            drop(self.open_built(Steps::All, built, Mode::Cold, None, cancel)?);
            view = view_over(self.builds.base(), cold)?;
            ignored::remove(&mut view, &self.build.products, cancel)?;
            is_restored = view.restore_build(built)?;
        }
        let failure = if is_restored {
            self.build.run_some(further_steps, &mut view, state, cancel)?.or_else(known_failure)
        } else {
            let failure = self.build_afresh(&mut view, state, cancel)?;
            if !cancel.is_cancelled() {
                view.save_build()?;
            }
            failure
        };
        Ok(BuiltView { written: view.written()?, failure, ..BuiltView::new(view, cold) })
    }

    /// Opens a view that looks like a fresh checkout with the dependencies installed, and starts its services.
    pub(super) fn open_without_ignored(&self, state: &State, mode: Mode, cancel: &Cancel) -> Result<BuiltView<'_>> {
        let cache = if self.build.steps.is_empty() { self.builds.nearest(state) } else { self.builds.base().clone() };
        let mut view = self.sandbox.view(state, Some(&cache))?;
        ignored::remove(&mut view, &[&self.ignored[..], &self.build.products].concat(), cancel)?;
        let failure = self.build.run(&mut view, state, cancel)?;
        let written = view.written()?;
        let service_problem = self.start_services(&mut view, cancel)?;
        Ok(BuiltView { view, failure, mode, written, service_problem })
    }

    /// Builds a state, and returns the files of it that the build writes, with their new contents.
    pub fn rebuilt_files(&self, state: &State, cancel: &Cancel) -> Result<Vec<(RepoPathBuf, Vec<u8>)>> {
        if self.build.steps.is_empty() {
            return Ok(Vec::new());
        }
        let mut view = self.sandbox.view(state, Some(self.builds.base()))?;
        ignored::remove(&mut view, &self.build.products, cancel)?;
        if self.build.run(&mut view, state, cancel)?.is_some() {
            return Ok(Vec::new());
        }
        let written = view.written()?;
        let mut files = Vec::new();
        for path in state.files().filter(|path| written.iter().any(|top| path.is_in(top))) {
            let digits = script_output(&mut view, r#"od -An -v -tx1 "./$1""#, &[path.as_std_path()])?;
            let bytes = digits.split_whitespace().filter_map(|byte| u8::from_str_radix(byte, 16).ok());
            files.push((path.to_owned(), bytes.collect()));
        }
        Ok(files)
    }

    /// Runs the build steps without the output of any other build, and records the outcome.
    fn build_afresh(&self, view: &mut View<'_>, state: &State, cancel: &Cancel) -> Result<Option<Failure>> {
        if self.build.steps.is_empty() {
            return Ok(None);
        }
        ignored::remove(view, &self.build.products, cancel)?;
        let is_first_of_base = state.id() == self.base.id() && self.build_records.steps.get().is_none();
        let failure =
            if is_first_of_base { self.build_base(view, cancel)? } else { self.build.run(view, state, cancel)? };
        if cancel.is_cancelled() {
            return Ok(failure);
        }
        let mut failures = self.build_records.failures.lock();
        if let Some(failure) = &failure {
            failures.insert(state.id(), failure.clone());
        } else {
            failures.remove(&state.id());
        }
        Ok(failure)
    }
}

/// Whether `state` has the same files as `other`, and differs in none that was `read`. `None` stands for every file.
pub(super) fn differs_only_in_unread(state: &State, other: &State, read: Option<&BTreeSet<RepoPathBuf>>) -> bool {
    let is_unread =
        |path: &&RepoPath| read.is_some_and(|read| !read.contains(*path)) && state.mode(path) == other.mode(path);
    state.differences(other).iter().all(is_unread)
}
