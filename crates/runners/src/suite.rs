use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use switchback_events::{Cancel, Digest, Error, Failure, Result};
use switchback_sandbox::{Backend, Exit, Output, Sandbox, Settings};
use switchback_state::{Base, Stat, State};

use crate::builds::Builds;
use crate::runner::detect;
use crate::{Mode, Plan, Report, Results, Runner, Spec};

/// The system's words, with or without a capital.
const PORT_TAKEN: &str = "ddress already in use";

/// A project's tests, ready to run on any state of one base.
pub struct Suite {
    runner: Box<dyn Runner>,
    base: State,
    builds: Builds,
    sandbox: Sandbox,
    /// Where views share the host's ports, a run that needs them to itself holds this for writing.
    ports: RwLock<()>,
}

impl Suite {
    /// Finds the runner, sets up the sandbox, and builds the base once so that later runs start warm.
    pub fn new(base: Arc<Base>, spec: Spec, settings: Settings, cancel: &Cancel) -> Result<Self> {
        // A project can configure its tools to run anything, so even questions to them are asked in a sandbox.
        let probe = Sandbox::new(base.clone(), settings)?;
        let runner = detect(&base, &mut probe.view(&State::of(base.clone()), None)?, spec)?;
        let mut settings = probe.settings().clone();
        drop(probe);
        runner.equip(&mut settings);
        if runner.compiles() {
            base.restamp()?;
        }
        let sandbox = Sandbox::new(base.clone(), settings)?;
        let base = State::of(base);
        let mut view = sandbox.view_to_keep(&base, None)?;
        runner.warm(&mut view, cancel)?;
        let cache = view.keep(&|path| runner.is_output(path))?;
        Ok(Self { runner, base, builds: Builds::new(cache), sandbox, ports: RwLock::default() })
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

    /// Builds a state once, for the runs of it and of its descendants that are to come.
    pub fn warm(&self, state: &State, cancel: &Cancel) -> Result<()> {
        // A portable slot is its own cache.
        let keeps = self.runner.compiles() && self.sandbox.settings().backend == Backend::Overlay;
        if keeps && self.builds.nearest(state).state().id() != state.id() {
            let mut view = self.sandbox.view_to_keep(state, Some(&self.builds.nearest(&self.base)))?;
            self.runner.warm(&mut view, cancel)?;
            let cache = view.keep(&|path| self.runner.is_output(path))?;
            if !cancel.is_cancelled() {
                self.builds.add(cache, self.sandbox.settings().limits.scratch);
            }
        }
        Ok(())
    }

    /// Results that were found with this command, environment and set of dependencies, and in the same `situation`.
    pub fn results(&self, situation: Digest) -> Results {
        let (base, spec) = (self.base.base(), self.runner.spec());
        let program = spec
            .argv
            .first()
            .and_then(|it| which::which_in(it, spec.var("PATH"), base.project.root.join(&spec.dir)).ok());
        let program = program.and_then(|it| Stat::at(&it.canonicalize().ok()?));
        let setting = format!("{spec:?} {program:?} {}", env!("CARGO_PKG_VERSION"));
        let parts = [situation, Digest::of([setting]), self.sandbox.fingerprint(), base.dependencies()];
        Results::open(&base.workshop.join("results"), Digest::of(parts.map(Digest::bytes)))
    }

    pub fn run(&self, state: &State, plan: &Plan, cancel: &Cancel) -> Result<Report> {
        self.minding_ports(lost_a_port, || {
            let start = Instant::now();
            let mut view = match plan.mode {
                Mode::Fast => self.sandbox.view_with_parked(state, Some(&self.builds.nearest(state)))?,
                Mode::Cold | Mode::Cover => self.sandbox.view(state, Some(&self.builds.nearest(state)))?,
            };
            let report = self.runner.run(&mut view, state, plan, cancel)?;
            Ok(Report { written: view.close()?, elapsed: start.elapsed(), cancelled: cancel.is_cancelled(), ..report })
        })
    }

    /// See [`Runner::run_variants`].
    pub fn run_variants(&self, state: &State, plan: &Plan, count: usize, cancel: &Cancel) -> Result<Vec<Report>> {
        let run = || {
            self.runner.run_variants(
                &mut self.sandbox.view(state, Some(&self.builds.nearest(state)))?,
                plan,
                count,
                cancel,
            )
        };
        self.minding_ports(|reports: &Vec<Report>| reports.iter().any(lost_a_port), run)
    }

    /// Runs the user's own command, started cold.
    pub fn run_plain(&self, state: &State, timeout: Duration, cancel: &Cancel) -> Result<Output> {
        let lost_a_port = |output: &Output| output.exit != Exit::Code(0) && output.text.contains(PORT_TAKEN);
        self.minding_ports(lost_a_port, || {
            let mut view = self.sandbox.view(state, Some(&self.builds.nearest(state)))?;
            let command = self.runner.plain(&view);
            view.run(&command, timeout, cancel)
        })
    }

    /// What in the sandbox caused a failure on the base, if that can be told.
    pub fn blame(&self, failure: &Failure) -> Option<Error> {
        let files = failure.frames.iter().take(5).filter_map(|frame| self.base.read(&frame.path));
        self.sandbox
            .blame(&failure.message, &files.map(|it| String::from_utf8_lossy(&it).into_owned()).collect::<String>())
    }

    /// Where views share the host's ports, a run that found one taken is repeated with no other run beside it.
    fn minding_ports<T>(&self, lost_a_port: impl Fn(&T) -> bool, run: impl Fn() -> Result<T>) -> Result<T> {
        let among_others = self.ports.read();
        let result = run()?;
        drop(among_others);
        if self.sandbox.settings().backend == Backend::Portable && lost_a_port(&result) {
            let _alone = self.ports.write();
            return run();
        }
        Ok(result)
    }
}

fn lost_a_port(report: &Report) -> bool {
    report.failures().any(|(_, failure)| failure.message.contains(PORT_TAKEN))
}
