//! The servers that tests need, such as a database. Each view starts its own, and they end with it.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_error::{Context, Problem, SystemError};
use switchback_text as text;

use crate::error::Result;
use crate::protocol::{WardenReply, WardenRequest};
use crate::{Backend, Command, Exit, View, turn};

/// The system's error message for a port in use, without its first letter, which may be in either case.
pub const PORT_TAKEN: &str = "ddress already in use";
/// How many bytes are kept from the end of a service's output.
const LOG_BYTES: usize = 1500;
const LONGEST_SETUP: Duration = Duration::from_secs(3600);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// The exit status with which a shell says that it found no such program.
const NOT_FOUND: Exit = Exit::Code(127);

#[derive(Debug, Clone)]
pub struct Service {
    pub name: String,
    /// Starts the server. It may stay in the foreground, or leave a daemon and exit with 0.
    pub command: Vec<String>,
    /// Exits with 0 once the server answers.
    pub ready: Vec<String>,
    /// Fills the server, with migrations for instance. It may be empty.
    pub setup: Vec<String>,
    /// Where the three commands run, relative to the repository root.
    pub dir: PathBuf,
    /// Variables for every command of the view.
    pub env: BTreeMap<String, String>,
    pub port: Option<u16>,
    /// How long it may take to get ready.
    pub timeout: Duration,
    /// How to install the server, if switchback knows it. It then reads nothing of the project, apart from `setup`.
    pub how_to_install: Option<&'static str>,
}

/// A service that has been started in a view.
pub(crate) struct RunningService {
    service: Service,
    pid: i32,
    log: Arc<Mutex<VecDeque<u8>>>,
    reader: JoinHandle<()>,
}

impl View<'_> {
    /// Makes the view ready for tests: waits for its turn at the ports that it shares with others, starts each service,
    /// and runs its set-up unless the view has a snapshot. Services' commands also get the variables in `env`. Returns
    /// what went wrong with a service, if anything did.
    pub fn start_services(&mut self, env: &BTreeMap<String, String>, cancel: &Cancel) -> Result<Option<Problem>> {
        let settings = self.sandbox.settings();
        self.turn = turn::take(settings, cancel).context("cannot wait for a turn at the shared ports")?;
        self.restore_snapshot()?;
        for (name, value) in settings.services.iter().flat_map(|service| &service.env) {
            self.set_env(name, value);
        }
        for service in &settings.services {
            let mut problem = self.start_service(service, env, cancel)?;
            if problem.is_none() && self.snapshot.is_none() {
                problem = self.set_up(service, env, cancel)?;
            }
            if problem.is_some() {
                return Ok(problem);
            }
        }
        Ok(None)
    }

    /// The first service that has ended by itself, with the end of its log.
    pub fn dead_service(&mut self) -> Result<Option<Problem>> {
        if self.services.is_empty() {
            return Ok(None);
        }
        let WardenReply::Ended(ended) = self.cell()?.ask(&WardenRequest::EndedServices, &[])? else {
            return Err(SystemError::new("the sandbox did not say which services have ended").into());
        };
        let exit_of = |running: &RunningService| ended.iter().find(|(pid, _)| *pid == running.pid);
        let dead = self.services.iter().find_map(|running| Some((running, exit_of(running)?.1)));
        Ok(dead.map(|(running, exit)| running.death(exit, self.sandbox.settings().backend)))
    }

    /// Ends the services. With `gently`, they get time to write their data and to free what they hold.
    pub(crate) fn stop_services(&mut self, gently: bool) -> Result<()> {
        if !std::mem::take(&mut self.services).is_empty() {
            self.cell()?.ask(&WardenRequest::StopServices { gently }, &[])?;
        }
        Ok(())
    }

    fn start_service(
        &mut self,
        service: &Service,
        env: &BTreeMap<String, String>,
        cancel: &Cancel,
    ) -> Result<Option<Problem>> {
        let ready = self.command_of(service, &service.ready, env);
        // Where the machine's own servers are in reach, the set-up and the tests must not write to one of those.
        let is_exposed = self.sandbox.settings().open || self.sandbox.lacks().iter().any(|lack| lack.name == "network");
        if is_exposed && self.run(&ready, service.timeout, cancel)?.exit == Exit::Code(0) {
            let message = format!("a server answers for the service `{}` before it is started", service.name);
            return Ok(Some(Problem::new(message).hint(SHARED_PORTS)));
        }
        let command = self.command_of(service, &service.command, env);
        let (pid, output) = self.spawn_service(&command)?;
        self.services.push(RunningService::reading(service, pid, output));

        let began = Instant::now();
        let mut pause = Duration::from_millis(4);
        loop {
            let answer = self.run(&ready, service.timeout, cancel)?;
            if let Some(problem) = self.dead_service()? {
                return Ok(Some(problem));
            } else if answer.exit == Exit::Code(0) {
                tracing::info!("the service `{}` was ready after {:.2?}", service.name, began.elapsed());
                return Ok(None);
            } else if answer.exit == NOT_FOUND {
                return Ok(Some(service.not_installed(&answer.text)));
            } else if began.elapsed() >= service.timeout || cancel.is_cancelled() {
                let log = self.services.last().map(RunningService::log).unwrap_or_default();
                let message = format!("the service `{}` is not ready after {:?}", service.name, service.timeout);
                let cause = format!("{log}\n`ready` {}\n{}", answer.exit, text::cut(&answer.text, 400));
                let hint = "check its `command` and `ready` in switchback.toml, or raise its `timeout`";
                return Ok(Some(Problem::new(message).cause(cause.trim()).hint(hint)));
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 5 / 4);
        }
    }

    fn set_up(
        &mut self,
        service: &Service,
        env: &BTreeMap<String, String>,
        cancel: &Cancel,
    ) -> Result<Option<Problem>> {
        if service.setup.is_empty() {
            return Ok(None);
        }
        let output = self.run(&self.command_of(service, &service.setup, env), LONGEST_SETUP, cancel)?;
        let failure = (output.exit != Exit::Code(0)).then(|| {
            let command = service.setup.join(" ");
            let said = output.text.replace(&*self.root().to_string_lossy(), ".");
            let end = &said[said.floor_char_boundary(said.len().saturating_sub(LOG_BYTES))..];
            Problem::new(format!("`{command}`, the set-up of the service `{}`, {}", service.name, output.exit))
                .cause(end.trim())
                .hint("mend it so that it works on an empty server; `switchback exec -- true` tries it")
        });
        Ok(self.dead_service()?.or(failure))
    }

    fn command_of(&self, service: &Service, argv: &[String], env: &BTreeMap<String, String>) -> Command {
        let command = Command::through_shell(argv, self.root().join(&service.dir).components().as_path());
        let command = command.env("UV_NO_SYNC", "1").env("UV_OFFLINE", "1").env("npm_config_offline", "true");
        env.iter().chain(&service.env).fold(command, |command, (name, value)| command.env(name, value))
    }
}

const SHARED_PORTS: &str = "the portable back end shares this machine's ports, so stop the server that has this one, \
                            or give the service another `port`";

impl Service {
    fn not_installed(&self, said: &str) -> Problem {
        let hint = self.how_to_install.unwrap_or("install it, or correct the command in switchback.toml");
        Problem::new(format!("the service `{}` is not installed", self.name)).cause(said.trim()).hint(hint)
    }
}

impl RunningService {
    fn reading(service: &Service, pid: i32, output: File) -> Self {
        let log = Arc::new(Mutex::new(VecDeque::new()));
        let written = log.clone();
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 1 << 14];
            while let Ok(count @ 1..) = rustix::io::retry_on_intr(|| rustix::io::read(&output, &mut buffer)) {
                let mut log = written.lock();
                log.extend(&buffer[..count]);
                let excess = log.len().saturating_sub(LOG_BYTES);
                log.drain(..excess);
            }
        });
        Self { service: service.clone(), pid, log, reader }
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(self.log.lock().make_contiguous()).trim().to_owned()
    }

    fn death(&self, exit: Exit, backend: Backend) -> Problem {
        // Its last words may still be in the pipe.
        let soon = Cancel::default().after(Duration::from_millis(500));
        while !self.reader.is_finished() && !soon.is_cancelled() {
            std::thread::sleep(Duration::from_millis(1));
        }
        let log = self.log();
        if exit == NOT_FOUND {
            return self.service.not_installed(&log);
        }
        let hint = match (log.contains(PORT_TAKEN), backend) {
            (true, Backend::Portable) => SHARED_PORTS,
            (true, _) => "another service, or `host_ports`, has its port; give each a port of its own",
            _ if log.contains("root") && rustix::process::geteuid().is_root() => "run switchback as an ordinary user",
            _ => "see its log above; `switchback exec -- true` starts it alone",
        };
        Problem::new(format!("the service `{}` {exit}", self.service.name)).cause(log).hint(hint)
    }
}
