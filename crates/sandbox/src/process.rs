use std::collections::VecDeque;
use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_error::{Context, SystemError};
use switchback_text as text;

use crate::cell::Cell;
use crate::error::Result;
use crate::protocol::{Program, WardenReply, WardenRequest};

/// How many bytes are kept from the start of a command's output, and again from its end.
const KEPT: usize = 4 << 20;

#[derive(Debug, Clone, Default)]
pub struct Command {
    pub argv: Vec<OsString>,
    pub dir: PathBuf,
    /// Changes to the environment; `None` removes a variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    /// Whether to give the command a pipe as its standard input, for [`Process::send`].
    pub input: bool,
}

impl Command {
    /// The command as one line, for the log.
    fn line(&self) -> String {
        let words: Vec<_> = self.argv.iter().map(|word| word.to_string_lossy()).collect();
        text::cut(&words.join(" ").replace('\n', " "), 400)
    }

    pub fn new<S: Into<OsString>>(argv: impl IntoIterator<Item = S>, dir: impl Into<PathBuf>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), dir: dir.into(), ..Self::default() }
    }

    /// Like [`Command::new`], but through a shell, so that a missing program is an exit status like any other.
    pub fn through_shell(argv: &[String], dir: impl Into<PathBuf>) -> Self {
        Self::new(["sh", "-c", r#"exec "$@""#, "sh"].into_iter().chain(argv.iter().map(String::as_str)), dir)
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), Some(value.into())));
        self
    }

    pub fn env_remove(mut self, name: impl Into<OsString>) -> Self {
        self.env.push((name.into(), None));
        self
    }
}

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    Limit(Limit),
    Cancelled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Limit {
    WallTime,
    CpuTime,
    Memory,
    Processes,
    Output,
    Scratch,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => match signal_hook::low_level::signal_name(signal) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
            Self::Limit(Limit::WallTime) => f.write_str("timed out: it hit the wall-time limit"),
            Self::Limit(limit) => write!(f, "hit the {} limit", limit.name()),
            Self::Cancelled => f.write_str("was stopped"),
        }
    }
}

impl Limit {
    pub fn name(self) -> &'static str {
        match self {
            Self::WallTime => "wall-time",
            Self::CpuTime => "cpu-time",
            Self::Memory => "memory",
            Self::Processes => "processes",
            Self::Output => "output",
            Self::Scratch => "scratch",
        }
    }
}

pub struct Output {
    pub exit: Exit,
    /// Standard output and standard error, interleaved. The middle of long output is replaced by a marker.
    pub text: String,
}

/// What [`Process::next`] saw.
pub enum ProcessEvent {
    /// A line on the view's channel.
    Line(String),
    /// Nothing happened before the wait ended.
    Tick,
    /// The command has ended. This comes after all of its lines.
    Ended(Exit),
}

pub(crate) struct Pipes {
    pid: i32,
    command_line: String,
    input: Option<File>,
    output: Option<File>,
}

/// A running command. Dropping it kills the command and every process that it started.
pub struct Process<'a> {
    cell: &'a mut Cell,
    pipes: Option<Pipes>,
    cancel: Cancel,
    began: Instant,
    cpu: Duration,
    exit: Option<Exit>,
    lines: VecDeque<u8>,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    printed: u64,
    output_limit: u64,
}

/// What the sandbox adds to a [`Command`].
pub(crate) struct Launch<'a> {
    pub(crate) env: &'a [(OsString, OsString)],
    pub(crate) view_env: Vec<(OsString, OsString)>,
    pub(crate) output_limit: u64,
    pub(crate) cancel: &'a Cancel,
}

impl Launch<'_> {
    /// The command as the warden of `cell` is to run it.
    fn program(&self, cell: &Cell, command: &Command) -> Program {
        let mut env = [self.env, &self.view_env].concat();
        for (name, value) in [("PWD".into(), Some(command.dir.clone().into()))].iter().chain(&command.env) {
            env.retain(|(known, _)| known != name);
            env.extend(value.clone().map(|value| (name.clone(), value)));
        }
        let mut argv = command.argv.clone();
        for slot in cell.slot.iter() {
            slot.redirect(&mut argv, &mut env);
        }
        Program { argv, env, dir: command.dir.clone().into() }
    }

    /// Starts a command that goes on beside later ones. Returns its pid, and the pipe that it prints to.
    pub(crate) fn spawn_service(&self, cell: &mut Cell, command: &Command) -> Result<(i32, File)> {
        let streams = || -> io::Result<_> { Ok((File::open("/dev/null")?, io::pipe()?)) };
        let (stdin, (output, stdout)) = streams().context("cannot make a pipe")?;
        let request = WardenRequest::SpawnService(self.program(cell, command));
        match cell.ask(&request, &[stdin.as_fd(), stdout.as_fd(), stdout.as_fd()])? {
            WardenReply::Started { pid } => Ok((pid, OwnedFd::from(output).into())),
            reply => Err(SystemError::new(format!("the sandbox answered {reply:?} to a service")).into()),
        }
    }
}

impl<'a> Process<'a> {
    /// Starts `command` on the given standard streams, or else on pipes that this value reads.
    pub(crate) fn start(
        cell: &'a mut Cell,
        command: &Command,
        stdio: Option<[OwnedFd; 3]>,
        launch: &Launch<'_>,
    ) -> Result<Self> {
        let (stdio, input, output) = match stdio {
            Some(stdio) => (stdio, None, None),
            None => pipes(command.input).context("cannot make a pipe")?,
        };
        let request = WardenRequest::Spawn(launch.program(cell, command));
        match cell.ask(&request, &stdio.each_ref().map(AsFd::as_fd))? {
            WardenReply::Started { pid } => {
                Ok(Self::new(cell, Pipes { pid, command_line: command.line(), input, output }, launch))
            }
            reply => Err(SystemError::new(format!("the sandbox answered {reply:?} to a command")).into()),
        }
    }

    pub(crate) fn resume(cell: &'a mut Cell, pipes: Pipes, launch: &Launch<'_>) -> Result<Self> {
        cell.tell(&WardenRequest::Resume { pid: pipes.pid }, &[])?;
        Ok(Self::new(cell, pipes, launch))
    }

    fn new(cell: &'a mut Cell, pipes: Pipes, launch: &Launch<'_>) -> Self {
        let pipes = Some(pipes);
        let cancel = launch.cancel.clone();
        let output_limit = launch.output_limit;
        Self {
            cell,
            pipes,
            cancel,
            began: Instant::now(),
            cpu: Duration::ZERO,
            exit: None,
            lines: Default::default(),
            head: Default::default(),
            tail: Default::default(),
            printed: 0,
            output_limit,
        }
    }

    /// Writes to the command's standard input. If it has died, [`Process::next`] will say so.
    pub fn send(&mut self, bytes: &[u8]) {
        if let Some(input) = self.pipes.as_mut().and_then(|pipes| pipes.input.as_mut()) {
            let _ = input.write_all(bytes);
        }
    }

    /// The CPU time of the command and its descendants, to within about 30 ms.
    pub fn cpu(&self) -> Duration {
        self.cpu
    }

    /// Waits for something to happen, for 25 ms at most.
    #[expect(clippy::should_implement_trait, reason = "it can fail, and it has no end")]
    pub fn next(&mut self) -> Result<ProcessEvent> {
        if let Some(progress) = self.ready() {
            return Ok(progress);
        }
        if self.cancel.is_cancelled() {
            self.kill(Exit::Cancelled)?;
        } else if self.printed > self.output_limit || self.lines.len() > 16 * KEPT {
            self.kill(Exit::Limit(Limit::Output))?;
        } else {
            let output = self.pipes.as_ref().and_then(|pipes| pipes.output.as_ref());
            let files = [output, self.cell.channel_dir.as_ref().map(|channel_dir| &channel_dir.channel)]
                .into_iter()
                .flatten()
                .map(AsFd::as_fd);
            let mut fds: Vec<_> = [self.cell.socket.as_fd()]
                .into_iter()
                .chain(files)
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                .collect();
            // A signal that ends the wait early does no harm.
            let _ = poll(&mut fds, Some(&Timespec { tv_sec: 0, tv_nsec: 25_000_000 }));
            let news = !fds[0].revents().is_empty();
            self.read();
            match news.then(|| self.cell.listen()).transpose()? {
                Some(WardenReply::Usage(cpu)) => self.cpu = self.cpu.max(cpu),
                Some(WardenReply::Exited(exit)) => self.kill(exit)?,
                _ => {}
            }
        }
        Ok(self.ready().unwrap_or(ProcessEvent::Tick))
    }

    fn ready(&mut self) -> Option<ProcessEvent> {
        let Some(end) = self.lines.iter().position(|&b| b == b'\n') else {
            return self.exit.map(ProcessEvent::Ended);
        };
        let line: Vec<u8> = self.lines.drain(..=end).take(end).collect();
        Some(ProcessEvent::Line(String::from_utf8_lossy(&line).into_owned()))
    }

    /// Reads what the pipes hold now, without blocking. Returns whether there was anything.
    fn read(&mut self) -> bool {
        let mut buffer = [0; 1 << 16];
        let sent = self
            .cell
            .channel_dir
            .as_mut()
            .and_then(|channel_dir| channel_dir.channel.read(&mut buffer).ok())
            .unwrap_or(0);
        self.lines.extend(&buffer[..sent]);
        let Some(output) = self.pipes.as_mut().map(|pipes| &mut pipes.output) else { return sent > 0 };
        let printed = output.as_mut().and_then(|output| output.read(&mut buffer).ok());
        output.take_if(|_| printed == Some(0));
        let printed = &buffer[..printed.unwrap_or(0)];
        let (head, tail) = printed.split_at(printed.len().min(KEPT - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(KEPT));
        self.printed += printed.len() as u64;
        sent + printed.len() > 0
    }

    /// Kills the command and its descendants, and records `exit` as its result. They are gone when this returns.
    pub fn kill(&mut self, exit: Exit) -> Result<()> {
        if self.exit.is_none() {
            self.exit = Some(exit);
            if let Some(pipes) = &self.pipes {
                tracing::info!("`{}` {exit} after {:.2?}", pipes.command_line, self.began.elapsed());
            }
            self.cell.parked.clear();
            self.cell.ask(&WardenRequest::Stop { parked_too: true }, &[])?;
            while self.read() {}
        }
        Ok(())
    }

    /// Leaves the command running in its cell, for [`crate::View::resume`] in this view or a later one. The processes
    /// that are alive the `first` time it is parked are kept; any started since then are killed.
    pub fn park(mut self, name: &str, first: bool) -> Result<()> {
        if self.exit.is_none() {
            let reply = self
                .cell
                .ask(&if first { WardenRequest::Park } else { WardenRequest::Stop { parked_too: false } }, &[])?;
            while self.read() {}
            self.exit = Some(Exit::Cancelled);
            tracing::debug!("the server `{name}` answered after {:.2?}", self.began.elapsed());
            match reply {
                WardenReply::Stopped { parked_alive: false } => self.cell.parked.clear(),
                _ => self.cell.parked.extend(self.pipes.take().map(|pipes| (name.to_owned(), pipes))),
            }
        }
        Ok(())
    }

    /// How many bytes the command has printed.
    pub fn printed(&self) -> u64 {
        self.printed
    }

    /// What the command has printed after its first `count` bytes, as far as that is kept.
    pub fn text_after(&self, count: u64) -> String {
        let kept = self.head.iter().chain(&self.tail);
        let skipped = (self.head.len() + self.tail.len()).saturating_sub(self.printed.saturating_sub(count) as usize);
        String::from_utf8_lossy(&Vec::from_iter(kept.skip(skipped).copied())).into_owned()
    }

    /// Standard output and error so far.
    pub fn text(&self) -> String {
        let cut = self.printed - (self.head.len() + self.tail.len()) as u64;
        let mark = if cut > 0 { format!("\n[… {cut} bytes cut …]\n") } else { String::new() };
        let (first, second) = self.tail.as_slices();
        String::from_utf8_lossy(&[&self.head[..], mark.as_bytes(), first, second].concat()).into_owned()
    }

    /// Waits up to `timeout` for the command to end, and passes each line of the channel to `on_line`.
    pub fn wait(mut self, timeout: Duration, on_line: &mut dyn FnMut(String)) -> Result<Output> {
        let start = Instant::now();
        loop {
            match self.next()? {
                ProcessEvent::Ended(exit) => return Ok(Output { exit, text: self.text() }),
                ProcessEvent::Line(line) => on_line(line),
                ProcessEvent::Tick => {}
            }
            if start.elapsed() > timeout {
                self.kill(Exit::Limit(Limit::WallTime))?;
            }
        }
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        // If the warden is gone, so is the command, and the cell is marked as broken.
        let _ = self.kill(Exit::Cancelled);
    }
}

type Ends = ([OwnedFd; 3], Option<File>, Option<File>);

fn pipes(input: bool) -> io::Result<Ends> {
    let (output, stdout) = io::pipe()?;
    rustix::io::ioctl_fionbio(&output, true)?;
    let (stdin, input): (OwnedFd, _) = if input {
        io::pipe().map(|(stdin, input)| (stdin.into(), Some(OwnedFd::from(input).into())))?
    } else {
        (File::open("/dev/null")?.into(), None)
    };
    Ok(([stdin, stdout.try_clone()?.into(), stdout.into()], input, Some(OwnedFd::from(output).into())))
}
