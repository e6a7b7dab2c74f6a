//! Makes a [`Suite`]: finds its runners and build steps, and builds the base once.

use std::sync::Arc;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::{RepoPath, RepoPathBuf};
use switchback_sandbox::{Backend, Sandbox, SandboxSettings};
use switchback_state::{Base, State};

use super::Suite;
use crate::build::{self, Build};
use crate::build_caches::BuildCaches;
use crate::error::Result;
use crate::monorepo::Monorepo;
use crate::reported::any::is_java_output;
use crate::runner::detect;
use crate::{Focus, Spec, ignored, installed};

/// How long loading every test may take, if a search could start on a few of them instead.
const LONGEST_WARMING: Duration = Duration::from_secs(12);

impl Suite {
    /// Finds the runners, sets up the sandbox, and builds the base once so that later runs start warm.
    pub fn new(base: Arc<Base>, specs: Vec<Spec>, settings: SandboxSettings, cancel: &Cancel) -> Result<Self> {
        Self::starting_at(State::of(base), specs, settings, cancel)
    }

    /// Like `new`, but starts from `state`, which all later states must descend from.
    pub fn starting_at(state: State, specs: Vec<Spec>, settings: SandboxSettings, cancel: &Cancel) -> Result<Self> {
        Self::set_up(state.clone(), &[&state], specs, settings, false, cancel)
    }

    /// Like [`Suite::starting_at`], for a caller that can do with a few test files. It does not wait for a large suite
    /// to load.
    pub fn to_focus(state: State, specs: Vec<Spec>, settings: SandboxSettings, cancel: &Cancel) -> Result<Self> {
        Self::set_up(state.clone(), &[&state], specs, settings, true, cancel)
    }

    /// Like `new`, but for judging a change. `sides` are the states before and after it. The build steps come from the
    /// state before, or from the state after if the change introduces a build.
    pub fn for_change(
        sides: [&State; 2],
        specs: Vec<Spec>,
        settings: SandboxSettings,
        cancel: &Cancel,
    ) -> Result<Self> {
        Self::set_up(State::of(sides[0].base().clone()), &sides, specs, settings, false, cancel)
    }

    fn set_up(
        state: State,
        sides: &[&State],
        given: Vec<Spec>,
        settings: SandboxSettings,
        may_focus: bool,
        cancel: &Cancel,
    ) -> Result<Self> {
        let base = state.base().clone();
        let packages = installed::fingerprint(&base);
        // A project can configure its tools to run anything, so even queries to them run in a sandbox.
        let probe = Sandbox::new(base.clone(), settings)?;
        let runners = given.iter().map(|spec| detect(&state, &mut probe.view(&state, None)?, spec.clone(), 0));
        let mut runners = runners.collect::<Result<Vec<_>>>()?;
        let specs: Vec<_> = runners.iter().map(|runner| runner.spec().clone()).collect();
        let mut built_side = &state;
        let mut steps = Vec::new();
        for side in sides {
            if steps.is_empty() {
                built_side = side;
                steps = build::steps(side, &mut probe.view(side, None)?, &specs);
            }
        }
        let mut settings = probe.settings().clone();
        drop(probe);

        let mut runner = if runners.len() == 1 { runners.remove(0) } else { Box::new(Monorepo::new(runners)) };
        let mut ignored = ignored::roots(&base);
        ignored.retain(|path| !runner.is_output(&base.project.root.join(path)));
        if !steps.is_empty() {
            base.restamp()?;
        }
        let build = Build::try_steps(built_side, steps, &ignored, &settings, cancel)?;
        ignored.retain(|path| !build.products.contains(path));
        settings.rebuilt.clone_from(&build.products);
        if settings.backend == Backend::Portable {
            // A shared folder would be read-only there.
            settings.rebuilt.extend(base.shared.iter().filter(|path| is_java_output(&state, path)).cloned());
        }

        let after = sides[sides.len() - 1];
        let changed = Vec::from_iter(sides[0].differences(after));
        let mut passed_over = 0;
        loop {
            if runner.compiles() {
                base.restamp()?;
            }
            let mut settings = settings.clone();
            runner.configure_sandbox(&mut settings);
            let sandbox = Sandbox::new(base.clone(), settings)?;
            let mut view = sandbox.view_to_keep(&state, None)?;
            // A script may not get as far as its runner until the project is built.
            let warming = if may_focus && runner.can_select_files() && !runner.compiles() {
                cancel.after(LONGEST_WARMING)
            } else {
                cancel.clone()
            };
            let named = || Focus { files: tests_named_after(&changed, after), ..Focus::default() };
            let focus = runner.first_to_build(&changed).unwrap_or_else(named);
            let is_heard = runner.warm(&mut view, &focus, &warming)?
                || !build.steps.is_empty()
                    && build.run(&mut view, &state, cancel)?.is_none()
                    && runner.warm(&mut view, &Focus::default(), cancel)?;
            if is_heard || cancel.is_cancelled() {
                let builds = BuildCaches::new(view.keep(&|path| runner.is_output(path))?, runner.build_scope(&focus));
                return Ok(Self {
                    runner: runner.into(),
                    specs,
                    before: sides[0].clone(),
                    base: state,
                    setups: Arc::default(),
                    ids: Arc::default(),
                    build: build.into(),
                    builds: builds.into(),
                    build_records: Arc::default(),
                    ignored,
                    packages,
                    sandbox: sandbox.into(),
                    ports: Arc::default(),
                    also: Arc::default(),
                    focus: Focus::default(),
                    progress: Arc::default(),
                    is_large: warming.is_cancelled(),
                });
            }
            drop(view);
            passed_over += 1;
            runner = detect(&state, &mut sandbox.view(&state, None)?, given[0].clone(), passed_over)?;
        }
    }
}

/// A few test files that have a changed file's name in theirs. They load most of what a verdict runs more than once.
fn tests_named_after(changed: &[&RepoPath], state: &State) -> Vec<RepoPathBuf> {
    let is_named = |path: &&RepoPath| {
        let is_after = |other: &&RepoPath| path.extension() == other.extension() && path.stem().contains(other.stem());
        path.stem().contains("test") && changed.iter().any(is_after)
    };
    state.files().filter(is_named).take(4).map(RepoPath::to_owned).collect()
}
