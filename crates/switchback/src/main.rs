//! The command line. Start at [`Subcommands::run`].
//!
//! Invariant: only this crate prints. With `--json`, standard output is exactly one JSON object, whatever happens.

mod abandon;
mod args;
mod commands;
mod logging;
mod progress;
mod report;
mod running;
mod svg;
mod terminal;
mod verdict;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::Parser;
use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use switchback_secrets as secrets;
use switchback_workflows::{Cancel, Error, Result};

use crate::args::Args;
use crate::commands::Subcommands;

/// A command's output, as JSON for scripts and as text for people, with its exit status.
struct CommandOutput {
    json: serde_json::Value,
    text: Vec<u8>,
    status: u8,
}

impl CommandOutput {
    /// A successful output that is only text. The JSON has it under `text`.
    fn of_text(text: Vec<u8>) -> Self {
        Self::of(json!({ "text": String::from_utf8_lossy(&text) }), text)
    }

    /// A successful output, with exit status 0.
    fn of(json: serde_json::Value, text: impl Into<Vec<u8>>) -> Self {
        Self { json, text: text.into(), status: 0 }
    }
}

/// The JSON fields that are never masked: those that scripts act on, and the output of `exec`.
const EXACT_FIELDS: &[&str] =
    &["patch", "path", "file", "files", "branch", "command", "url", "out", "stdout", "stderr"];

const NEGATIVE: u8 = 1;
const COULD_NOT_RUN: u8 = 2;
const NEEDS_A_PERSON: u8 = 3;

fn main() -> ExitCode {
    let (json, result) = match Args::try_parse_from(args::words()) {
        Ok(args) => (
            args.json && !matches!(args.command, Subcommands::Serve(_)),
            logging::start(args.verbose).and_then(|()| args.command.run(&args)),
        ),
        Err(error)
            if error.use_stderr() && std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json") =>
        {
            let message = error.to_string();
            (true, Err(Error::new(message.trim_start_matches("error: ").trim()).hint("see `switchback --help`")))
        }
        Err(error) if error.use_stderr() => error.exit(),
        Err(help) => {
            terminal::note_failure(help.print().and_then(|()| std::io::stdout().flush()));
            return status_after_output(0);
        }
    };
    let mut answer = result.unwrap_or_else(|error| {
        terminal::print_stderr(&report::error(&error));
        CommandOutput { json: json!({ "status": "error", "error": error }), text: Vec::new(), status: COULD_NOT_RUN }
    });
    secrets::mask_known_in(&mut answer.json, EXACT_FIELDS);
    terminal::print_stdout(&if json { format!("{}\n", answer.json).into_bytes() } else { answer.text });
    status_after_output(answer.status)
}

/// Returns `status` as the exit code, or reports an error if writing to standard output failed.
fn status_after_output(status: u8) -> ExitCode {
    let Some(cause) = terminal::failure() else { return ExitCode::from(status) };
    let error = Error::new("cannot write to standard output").cause(cause).hint("if the disk is full, free some space");
    terminal::print_stderr(&report::error(&error));
    ExitCode::from(COULD_NOT_RUN)
}

/// Returns a token that fires on SIGINT or SIGTERM. A second Ctrl-C exits at once.
fn on_interrupt() -> Result<Cancel> {
    let flag = Arc::new(AtomicBool::new(false));
    let register = || -> std::io::Result<()> {
        signal_hook::flag::register_conditional_shutdown(SIGINT, 130, flag.clone())?;
        [SIGINT, SIGTERM].into_iter().try_for_each(|signal| signal_hook::flag::register(signal, flag.clone()).map(drop))
    };
    register().map_err(|cause| Error::new("cannot handle signals").cause(cause))?;
    Ok(flag.into())
}
