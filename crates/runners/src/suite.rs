use std::sync::Arc;
use std::time::{Duration, Instant};

use switchback_events::{Cancel, Result};
use switchback_sandbox::{Cache, Output, Sandbox, Settings};
use switchback_state::{Base, State};

use crate::runner::detect;
use crate::{Mode, Plan, Report, Runner, Spec};

/// A project's tests, ready to run on any state of one base.
pub struct Suite {
    runner: Box<dyn Runner>,
    base: State,
    cache: Cache,
    sandbox: Sandbox,
}

impl Suite {
    /// Finds the runner, sets up the sandbox, and builds the base once so that later runs start warm.
    pub fn new(base: Arc<Base>, spec: Spec, mut settings: Settings, cancel: &Cancel) -> Result<Self> {
        // A project can configure its tools to run anything, so even questions to them are asked in a sandbox.
        let runner = detect(
            &base,
            &mut Sandbox::new(base.clone(), settings.clone())?.view(&State::of(base.clone()), None)?,
            spec,
        )?;
        runner.equip(&mut settings);
        if runner.compiles() {
            base.restamp()?;
        }
        let sandbox = Sandbox::new(base.clone(), settings)?;
        let base = State::of(base);
        let mut view = sandbox.view_to_keep(&base, None)?;
        runner.warm(&mut view, cancel)?;
        let cache = view.keep(&|path| runner.is_output(path))?;
        Ok(Self { runner, base, cache, sandbox })
    }

    pub fn base(&self) -> &State {
        &self.base
    }

    pub fn runner(&self) -> &dyn Runner {
        &*self.runner
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub fn run(&self, state: &State, plan: &Plan, cancel: &Cancel) -> Result<Report> {
        let start = Instant::now();
        let mut view = match plan.mode {
            Mode::Fast => self.sandbox.view_with_parked(state, Some(&self.cache))?,
            Mode::Cold | Mode::Cover => self.sandbox.view(state, Some(&self.cache))?,
        };
        let report = self.runner.run(&mut view, state, plan, cancel)?;
        Ok(Report { written: view.close()?, elapsed: start.elapsed(), cancelled: cancel.is_cancelled(), ..report })
    }

    /// Runs the user's own command, started cold.
    pub fn run_plain(&self, state: &State, timeout: Duration, cancel: &Cancel) -> Result<Output> {
        let mut view = self.sandbox.view(state, Some(&self.cache))?;
        let command = self.runner.plain(&view);
        view.run(&command, timeout, cancel)
    }
}
