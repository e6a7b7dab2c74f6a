use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_error::Context;
use switchback_hints::{Error, Result};
use switchback_runners::Report;
use switchback_sandbox::{Command, Exit, Limit, ProcessEvent, Sandbox};
use switchback_settings::Config;
use switchback_state::State;

use crate::{Backend, Workspace};

/// The options of `switchback exec`. Start from the default, and set fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ExecOptions {
    pub command: Vec<OsString>,
    /// A patch to lay over the work tree first.
    pub patch: Option<Vec<u8>>,
    /// The wall time limit. The default is an hour.
    pub timeout: Option<Duration>,
    pub cpu_time: Option<Duration>,
    /// The memory limit, in bytes.
    pub memory: Option<u64>,
    /// Environment variables to pass even though they look secret.
    pub pass_env: Vec<String>,
    /// Files and folders that the command sees as empty.
    pub hidden: Vec<std::path::PathBuf>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Executed {
    /// The command's exit code, or 128 plus its signal. It is 124 after a time limit, 137 after another limit, 127 if
    /// the command could not start, and 1 instead of 0 if it wrote a test file.
    pub exit_code: u8,
    /// The limit that ended the command: `wall-time`, `cpu-time`, `memory`, `processes`, `output` or `scratch`.
    pub limit: Option<String>,
    pub wrote_tests: Vec<String>,
    pub backend: Backend,
    /// What the user should know, a sentence each.
    pub notes: Vec<String>,
}

/// Runs a command in a throw-away view of the work tree. It reads this process's standard input.
pub fn exec(
    workspace: &Workspace,
    options: &ExecOptions,
    [stdout, stderr]: [&mut (dyn Write + Send); 2],
    cancel: &Cancel,
) -> Result<Executed> {
    let config = Config::read(workspace)?;
    let base = workspace.pin(cancel)?;
    let state =
        options.patch.as_ref().map_or_else(|| Ok(State::of(base.clone())), |patch| State::patched(&base, patch))?;
    let mut settings = config.sandbox(workspace.backend);
    settings.limits.memory = options.memory.unwrap_or(settings.limits.memory);
    settings.pass_env.extend(options.pass_env.iter().cloned());
    settings.hidden = options.hidden.iter().map(|path| workspace.paths.cwd.join(path)).collect();
    settings.build_dirs.extend(std::env::var_os("CARGO_TARGET_DIR").map(Into::into));
    let sandbox = Sandbox::new(Arc::clone(&base), settings)?;
    let mut view = sandbox.view(&state, None)?;
    // A set-up finds the project's tools as the command does.
    if let Some(problem) = view.start_services(&config.test.env, cancel)? {
        return Err(problem.into());
    }
    let most = sandbox.settings().limits.output;
    let mut notes = switchback_workspace::caveats(&base, &sandbox);

    let project = &workspace.paths;
    let dir = view.root().join(project.cwd.strip_prefix(&project.root).unwrap_or(&project.cwd));
    let command = Command::new(&options.command, dir.components().as_path()).env("UV_NO_SYNC", "1");
    let streams = || -> io::Result<_> { Ok((io::stdin().as_fd().try_clone_to_owned()?, io::pipe()?, io::pipe()?)) };
    let (stdin, (out, out_end), (err, err_end)) = streams().context("cannot make a pipe")?;
    let printed = AtomicU64::new(0);
    let exit = std::thread::scope(|scope| {
        scope.spawn(|| pass_on(out, stdout, &printed, most));
        scope.spawn(|| pass_on(err, stderr, &printed, most));
        let mut process = match view.start_on(&command, [stdin, OwnedFd::from(out_end), err_end.into()], cancel) {
            Ok(process) => process,
            Err(error) => {
                notes.push(format!("{}; check the name, and that it is installed", Error::from(error)));
                return Ok::<_, Error>(Exit::Code(127));
            }
        };
        let start = Instant::now();
        let timeout = options.timeout.unwrap_or(Duration::from_secs(3600));
        loop {
            if let ProcessEvent::Ended(exit) = process.next()? {
                return Ok(exit);
            }
            let limits = [
                (start.elapsed() > timeout, Limit::WallTime),
                (options.cpu_time.is_some_and(|most| process.cpu() > most), Limit::CpuTime),
                (printed.load(Ordering::Relaxed) > most, Limit::Output),
            ];
            for (is_exceeded, limit) in limits {
                if is_exceeded {
                    process.kill(Exit::Limit(limit))?;
                }
            }
        }
    })?;
    let exit = if printed.into_inner() > most { Exit::Limit(Limit::Output) } else { exit };

    notes.extend(view.dead_service()?.map(|problem| problem.to_string()));
    let mut wrote_tests = view.close()?;
    wrote_tests.retain(|path| state.mode(path).is_some() || base.mode(path).is_none());
    if !wrote_tests.is_empty() {
        let test_layout = config.test_layout(&State::of(base), &[], &Report::default())?;
        wrote_tests.retain(|path| test_layout.holds_tests(path));
    }
    if !wrote_tests.is_empty() {
        notes.push(format!(
            "tests are read-only, and the command wrote {}",
            switchback_text::list_truncated(&wrote_tests)
        ));
    }
    if !matches!(exit, Exit::Code(_)) {
        notes.push(format!("the command {exit}"));
    }
    let exit_code = match exit {
        Exit::Code(0) => u8::from(!wrote_tests.is_empty()),
        Exit::Code(code) => code as u8,
        Exit::Signal(signal) => 128 | signal as u8,
        Exit::Limit(Limit::WallTime | Limit::CpuTime) => 124,
        Exit::Limit(_) => 137,
        Exit::Cancelled => 130,
    };
    let limit = if let Exit::Limit(limit) = exit { Some(limit.name().to_owned()) } else { None };
    Ok(Executed {
        exit_code,
        limit,
        wrote_tests: wrote_tests.into_iter().map(String::from).collect(),
        backend: sandbox.settings().backend,
        notes,
    })
}

/// Copies a stream to `to`, dropping output once `printed` passes `most` bytes. It stops at the end of the stream, or
/// when nobody reads `to`; the command then sees a closed pipe, as it would outside.
fn pass_on(mut from: io::PipeReader, to: &mut (dyn Write + Send), printed: &AtomicU64, most: u64) -> io::Result<()> {
    let mut buffer = [0; 1 << 16];
    loop {
        let count = from.read(&mut buffer)?;
        let room = most.saturating_sub(printed.fetch_add(count as u64, Ordering::Relaxed));
        to.write_all(&buffer[..count.min(room as usize)])?;
        to.flush()?;
        if count == 0 {
            return Ok(());
        }
    }
}
