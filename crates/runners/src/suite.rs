use std::path::Path;
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use switchback_events::{Cancel, Digest, Error, Failure, Result};
use switchback_sandbox::{Backend, Exit, Output, Sandbox, Settings};
use switchback_state::{Base, Stat, State};

use crate::builds::Builds;
use crate::runner::{detect, fetch};
use crate::several::Several;
use crate::{Inputs, Mode, Plan, Report, Results, Runner, Spec};

/// The system's words, with or without a capital.
const PORT_TAKEN: &str = "ddress already in use";

/// A project's tests, ready to run on any state of one base.
pub struct Suite {
    runner: Box<dyn Runner>,
    base: State,
    builds: Builds,
    sandbox: Arc<Sandbox>,
    /// Where views share the host's ports, a run that needs them to itself holds this for writing.
    ports: RwLock<()>,
}

impl Suite {
    /// Finds the runners, sets up the sandbox, and builds the base once so that later runs start warm.
    pub fn new(base: Arc<Base>, specs: Vec<Spec>, settings: Settings, cancel: &Cancel) -> Result<Self> {
        Self::starting_at(State::of(base), specs, settings, cancel)
    }

    /// The same for a state that all later ones descend from.
    pub fn starting_at(state: State, specs: Vec<Spec>, settings: Settings, cancel: &Cancel) -> Result<Self> {
        let base = state.base().clone();
        // A project can configure its tools to run anything, so even questions to them are asked in a sandbox.
        let probe = Sandbox::new(base.clone(), settings)?;
        let runners = specs.iter().map(|spec| detect(&state, &mut probe.view(&state, None)?, spec.clone(), 0));
        let (mut runners, settings) = (runners.collect::<Result<Vec<_>>>()?, probe.settings().clone());
        drop(probe);
        let mut runner = if runners.len() == 1 { runners.remove(0) } else { Box::new(Several::new(runners)) };
        let mut passed_over = 0;
        loop {
            if runner.compiles() {
                base.restamp()?;
            }
            let mut settings = settings.clone();
            runner.equip(&mut settings);
            let sandbox = Sandbox::new(base.clone(), settings)?;
            let mut view = sandbox.view_to_keep(&state, None)?;
            if runner.warm(&mut view, cancel)? || cancel.is_cancelled() {
                let builds = Builds::new(view.keep(&|path| runner.is_output(path))?);
                return Ok(Self { runner, base: state, builds, sandbox: sandbox.into(), ports: RwLock::default() });
            }
            drop(view);
            passed_over += 1;
            runner = detect(&state, &mut sandbox.view(&state, None)?, specs[0].clone(), passed_over)?;
        }
    }

    pub fn base(&self) -> &State {
        &self.base
    }

    pub fn runner(&self) -> &dyn Runner {
        &*self.runner
    }

    pub fn sandbox(&self) -> &Arc<Sandbox> {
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

    /// Runs tests to see what they depend on.
    pub fn watch(&self, state: &State, plan: Plan, cancel: &Cancel) -> Result<Inputs> {
        let (mut view, plan) =
            (self.sandbox.view(state, Some(&self.builds.nearest(state)))?, Plan { mode: Mode::Cover, ..plan });
        let (Report { mut inputs, .. }, opened) = view.watching(|view| self.runner.run(view, state, &plan, cancel))?;
        inputs.files.extend(opened);
        inputs.files.retain(|path| state.mode(path).is_some());
        Ok(inputs)
    }

    /// Runs tests, and returns what they wrote to the file `name` of the temporary folder.
    pub fn observe(&self, state: &State, plan: &Plan, name: &str, cancel: &Cancel) -> Result<String> {
        let mut view = self.sandbox.view(state, Some(&self.builds.nearest(state)))?;
        self.runner.run(&mut view, state, plan, cancel)?;
        fetch(&mut view, r#"cat "${TMPDIR:-/tmp}/$1""#, &[name.as_ref()])
    }

    /// What a shell script prints when it runs at the top of a state.
    pub fn ask(&self, state: &State, script: &str, args: &[&Path]) -> Result<String> {
        fetch(&mut self.sandbox.view(state, None)?, script, args)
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
            let mut output = Output { exit: Exit::Code(0), text: String::new() };
            for command in self.runner.plain(&view) {
                output = if output.exit == Exit::Code(0) { view.run(&command, timeout, cancel)? } else { output };
            }
            Ok(output)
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
