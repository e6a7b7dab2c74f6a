//! Starts a driver in a view of each side, and sends it calls.

use std::sync::mpsc::{Receiver, channel};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_events::{RepoPathBuf, TestId};
use switchback_instrument::{parse_value, write_value};
use switchback_languages::{GroupKind, Value};
use switchback_runners::{Mode, Report, RunnerError, Suite, TestPlan, TimeLimit, Timeouts};
use switchback_sandbox::Dialogue;
use switchback_state::State;

use crate::{Function, Input, Outcome, Sides, Status};

/// A runtime stops a call that takes too long by itself. This is for when it cannot.
const TIME_TO_REPLY: Duration = Duration::from_secs(3);
/// How often a driver is started again after a call has ended it or hung it.
const MOST_RECOVERIES: usize = 2;
/// How long a warm runner is given to end a driver's test, after which it is killed and has to start again.
const TIME_TO_END: Duration = Duration::from_secs(1);
/// The test that hosts a driver is ended from outside, so it has no timeout to speak of.
const UNLIMITED: TimeLimit = TimeLimit::seconds(3600, 3600);

/// How to start the driver for one file of one side.
pub struct DriverSetup {
    /// The probed state, in which `test` starts the driver.
    pub state: State,
    /// `None` if the runner cannot select a test, so that the whole command has to run.
    pub test: Option<TestId>,
    pub path: RepoPathBuf,
    pub time_to_start: Duration,
}

pub struct Driver<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    suite: &'env Suite,
    setup: &'env DriverSetup,
    cancel: &'env Cancel,
    process: Option<DriverProcess<'scope>>,
    starts: u32,
    recoveries: usize,
    /// Whether a warm runner may host the driver. It may not once one has failed to.
    may_be_warm: bool,
    /// The name by which the driver found the file's module.
    pub module: String,
    /// Why the driver cannot be used.
    pub trouble: Option<String>,
}

struct DriverProcess<'scope> {
    stop: Cancel,
    is_warm: bool,
    run: Option<ScopedJoinHandle<'scope, Result<Report, RunnerError>>>,
    /// Gives the pipes, and is closed when the run ends.
    connection: Receiver<Dialogue>,
    /// The pipes, once the driver has said that it is ready.
    dialogue: Option<Dialogue>,
}

impl Drop for DriverProcess<'_> {
    fn drop(&mut self) {
        // A driver ends when its pipes are closed, and its runner can then host the next.
        let was_ready = self.dialogue.take().is_some();
        if was_ready && self.is_warm {
            let _ = self.connection.recv_timeout(TIME_TO_END);
        }
        self.stop.cancel();
    }
}

impl DriverProcess<'_> {
    /// The next line, or `None` if the process has ended or `patience` has fired.
    fn line(&self, dialogue: &mut Dialogue, patience: &Cancel) -> Option<String> {
        loop {
            let is_over = self.run.as_ref().is_none_or(ScopedJoinHandle::is_finished) || patience.is_cancelled();
            let line = dialogue.receive();
            if line.is_some() || is_over {
                return line;
            }
        }
    }

    /// Ends the process, and says why it never answered.
    fn cause_of_silence(&mut self) -> String {
        self.stop.cancel();
        match self.run.take().and_then(|run| run.join().ok()) {
            Some(Ok(report)) => {
                let failure = report.failures().next().map(|(_, failure)| failure.message.clone());
                tracing::debug!("a driver did not start: {:?} {failure:?}", report.trouble);
                "the test command did not load it".into()
            }
            Some(Err(error)) => error.to_string(),
            None => "its driver broke".into(),
        }
    }
}

impl<'scope, 'env> Driver<'scope, 'env> {
    /// Starts the driver without waiting for it.
    pub fn start(
        scope: &'scope Scope<'scope, 'env>,
        suite: &'env Suite,
        setup: &'env DriverSetup,
        cancel: &'env Cancel,
    ) -> Self {
        let mut driver = Self {
            scope,
            suite,
            setup,
            cancel,
            process: None,
            starts: 0,
            recoveries: 0,
            may_be_warm: true,
            module: String::new(),
            trouble: None,
        };
        driver.restart();
        driver
    }

    /// Replaces the process or realm with a new one, which has another hash seed.
    fn restart(&mut self) {
        let Self { suite, setup, .. } = *self;
        self.process = None;
        let stop = self.cancel.child();
        let (connect, connection) = channel();
        let plan = TestPlan {
            tests: setup.test.clone().map(|test| vec![test]),
            seed: self.starts,
            ..TestPlan::whole(Timeouts::new(UNLIMITED, UNLIMITED, UNLIMITED))
        };
        let is_warm = self.may_be_warm && suite.can_repeat(&setup.state, &plan);
        let plan = TestPlan { mode: if is_warm { Mode::Host } else { Mode::Cold }, ..plan };
        let cancel = stop.clone();
        let run = self.scope.spawn(move || {
            if !is_warm {
                suite.part(setup.test.as_slice(), Vec::new()).warm(&setup.state, &cancel)?;
            }
            suite.run_driver(&setup.state, &plan, &setup.path, |dialogue| _ = connect.send(dialogue), &cancel)
        });
        self.starts += 1;
        self.process = Some(DriverProcess { stop, is_warm, run: Some(run), connection, dialogue: None });
    }

    /// Waits until the driver can take a request, and returns whether it can.
    fn is_ready(&mut self) -> bool {
        let Some(process) = self.process.as_mut().filter(|_| self.trouble.is_none()) else { return false };
        if process.dialogue.is_none() {
            let patience = self.cancel.after(self.setup.time_to_start);
            let mut dialogue = process.connection.recv_timeout(self.setup.time_to_start).ok();
            let greeting = dialogue.as_mut().and_then(|dialogue| process.line(dialogue, &patience)).unwrap_or_default();
            match greeting.split_once(' ').unwrap_or((&greeting, "")) {
                ("ready", module) => self.module = module.into(),
                ("unfit", why) => self.trouble = Some(why.into()),
                _ if process.is_warm && !self.cancel.is_cancelled() => {
                    self.may_be_warm = false;
                    self.restart();
                    return self.is_ready();
                }
                _ => self.trouble = Some(process.cause_of_silence()),
            }
            process.dialogue = dialogue;
        }
        self.trouble.is_none()
    }

    fn send(&mut self, request: &str) {
        if let Some(dialogue) = self.process.as_mut().and_then(|process| process.dialogue.as_mut()) {
            dialogue.send(request);
        }
    }

    /// The reply, with the root of the driver's view. `None` if there is none, in which case the driver is replaced.
    fn receive(&mut self) -> Option<(String, String)> {
        let process = self.process.as_mut()?;
        let mut dialogue = process.dialogue.take()?;
        if let Some(line) = process.line(&mut dialogue, &self.cancel.after(TIME_TO_REPLY)) {
            let root = dialogue.root.clone();
            process.dialogue = Some(dialogue);
            return Some((line, root));
        }
        self.recoveries += 1;
        if self.recoveries > MOST_RECOVERIES || self.cancel.is_cancelled() {
            self.process = None;
            self.trouble = Some("calls kept hanging or crashing".into());
        } else {
            self.restart();
        }
        None
    }
}

/// One driver for each version of a function.
pub struct Drivers<'a, 'scope, 'env>(pub &'a mut [Driver<'scope, 'env>]);

impl<'scope, 'env> Drivers<'_, 'scope, 'env> {
    /// The drivers that have a function. The base lacks a new one.
    fn of(&mut self, function: &Function<'_>) -> &mut [Driver<'scope, 'env>] {
        let first = self.0.len().saturating_sub(function.versions.len());
        &mut self.0[first..]
    }
}

impl Sides for Drivers<'_, '_, '_> {
    fn is_ready(&mut self) -> bool {
        self.0.iter_mut().all(Driver::is_ready)
    }

    fn call(&mut self, function: &Function<'_>, input: &[Value]) -> Option<Vec<Outcome>> {
        let drivers = self.of(function);
        if !drivers.iter_mut().all(Driver::is_ready) {
            return None;
        }
        for (side, driver) in drivers.iter_mut().enumerate() {
            let arguments = Value::group(GroupKind::Tuple, function.arguments(side, input));
            driver.send(&format!("{} {}", function.number, write_value(&arguments)));
        }
        let outcome = |(side, driver): (usize, &mut Driver<'_, '_>)| {
            let Some((line, root)) = driver.receive() else { return Outcome::of(Status::Stuck) };
            let outcome = Outcome::parse(&line, &root).unwrap_or(Outcome::of(Status::Unfit));
            Outcome { arguments: function.input_of(side, &outcome.arguments), ..outcome }
        };
        Some(drivers.iter_mut().enumerate().map(outcome).collect())
    }

    fn sample(&mut self, function: &Function<'_>) -> Option<Input> {
        let first = self.of(function).first_mut()?;
        first.is_ready().then(|| first.send(&format!("{} sample", function.number)))?;
        let input = parse_value(&first.receive()?.0)?.items().to_vec();
        (input.len() == function.callable().parameters.len()).then_some(input)
    }

    fn start_afresh(&mut self) {
        for driver in self.0.iter_mut().filter(|driver| driver.trouble.is_none()) {
            driver.restart();
        }
    }
}
