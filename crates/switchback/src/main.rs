//! The command line. Start at [`run`].
//!
//! Invariant: only this crate prints. With `--json`, standard output is exactly one JSON object, whatever happens.

mod abandon;
mod architecture;
mod args;
mod batch;
mod healing;
mod progress;
mod reading;
mod records;
mod report;
mod running;
mod serving;
mod setting_up;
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
use switchback_workflows::{
    Cancel, Check, Error, Health, Result, Workspace, doctor, exec, gates, score, settings_schema, verify,
};

use crate::args::{Args, ExecArgs, Subcommands, VerifyArgs};
use crate::progress::ProgressDisplay;

/// What a command has to say, to scripts and to people.
struct CommandOutput {
    json: serde_json::Value,
    text: Vec<u8>,
    status: u8,
}

impl CommandOutput {
    /// A success.
    fn of(json: serde_json::Value, text: impl Into<Vec<u8>>) -> Self {
        Self { json, text: text.into(), status: 0 }
    }
}

/// What scripts act on, and the output of `exec`, in which nothing is masked.
const EXACT_FIELDS: &[&str] =
    &["patch", "path", "file", "files", "branch", "command", "url", "out", "stdout", "stderr"];

const NEGATIVE: u8 = 1;
const COULD_NOT_RUN: u8 = 2;
const NEEDS_A_PERSON: u8 = 3;

fn main() -> ExitCode {
    let (json, result) = match Args::try_parse_from(args::words()) {
        Ok(args) => (args.json && !matches!(args.command, Subcommands::Serve(_)), run(&args)),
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
        terminal::complain(&report::error(&error));
        CommandOutput { json: json!({ "status": "error", "error": error }), text: Vec::new(), status: COULD_NOT_RUN }
    });
    secrets::mask_known_in(&mut answer.json, EXACT_FIELDS);
    terminal::say(&if json { format!("{}\n", answer.json).into_bytes() } else { answer.text });
    status_after_output(answer.status)
}

/// `status`, unless some output was lost.
fn status_after_output(status: u8) -> ExitCode {
    let Some(cause) = terminal::failure() else { return ExitCode::from(status) };
    let error = Error::new("cannot write to standard output").cause(cause).hint("if the disk is full, free some space");
    terminal::complain(&report::error(&error));
    ExitCode::from(COULD_NOT_RUN)
}

fn run(args: &Args) -> Result<CommandOutput> {
    let workspace = args.workspace()?;
    if let Subcommands::Fix(_)
    | Subcommands::Build(_)
    | Subcommands::Heal(_)
    | Subcommands::Batch(_)
    | Subcommands::Serve(_)
    | Subcommands::Verify(_)
    | Subcommands::Resume(_)
    | Subcommands::Locate(_)
    | Subcommands::Exec(_)
    | Subcommands::Doctor { .. } = args.command
    {
        setting_up::warn_of_untrusted(&workspace, args);
    }
    match &args.command {
        Subcommands::Init(options) => options.run(&workspace, args),
        Subcommands::Heal(options) => options.run(&workspace, args),
        Subcommands::Fix(options) => options.run(&workspace, args),
        Subcommands::Build(options) => options.run(&workspace, args),
        Subcommands::Resume(options) => options.run(&workspace, args),
        Subcommands::Approve(options) => options.run(&workspace, args, true),
        Subcommands::Reject(options) => options.run(&workspace, args, false),
        Subcommands::Verify(options) => judge(&workspace, args, options),
        Subcommands::Check(options) => options.run(&workspace, args),
        Subcommands::Drift(options) => options.run(&workspace, args),
        Subcommands::Serve(options) => options.run(&workspace, args),
        Subcommands::Batch(options) => options.run(&workspace, args),
        Subcommands::Gates => Ok(CommandOutput::of(json!(gates()), verdict::map(&gates()))),
        Subcommands::Locate(options) => options.run(&workspace, args),
        Subcommands::Map(options) => options.run(&workspace, args),
        Subcommands::Symbol(options) => options.run(&workspace, args),
        Subcommands::Rename(options) => options.run(&workspace, args),
        Subcommands::Exec(options) => execute(&workspace, args, options),
        Subcommands::Doctor { command } => {
            let show = |check: &Check| {
                if args.json {
                    terminal::complain(&report::check(check))
                } else {
                    terminal::say(report::check(check).as_bytes())
                }
            };
            let diagnosis = doctor(&workspace, command, &on_interrupt()?, &show)?;
            let status = if diagnosis.checks.iter().any(|check| check.status == Health::Failed) { NEGATIVE } else { 0 };
            let json = json!(diagnosis);
            Ok(CommandOutput {
                text: format!("\nThe {} back end is in use.\n", json["backend"].as_str().unwrap_or_default()).into(),
                json,
                status,
            })
        }
        Subcommands::Gc { keep_runs } => {
            let collected = workspace.gc(*keep_runs)?;
            let text = format!(
                "Freed {} of cached copies, and forgot {}.\n",
                bytesize::ByteSize(collected.bytes),
                report::count(collected.runs, "run")
            );
            Ok(CommandOutput::of(json!(collected), text))
        }
        Subcommands::Score { runs, max_calls } => {
            let scores = score(&workspace, runs, (*max_calls).into())?;
            Ok(CommandOutput::of(json!({ "scores": scores }), report::scores(&scores)))
        }
        Subcommands::Runs => records::runs(&workspace),
        Subcommands::Show(which) => which.show(&workspace, args),
        Subcommands::Diff(which) => which.diff(&workspace, args),
        Subcommands::Apply(which) => which.apply(&workspace),
        Subcommands::Report { which, out } => which.report(&workspace, args, out.as_deref()),
        Subcommands::Audit { which, expect } => which.audit(&workspace, expect.as_deref()),
        Subcommands::Trust { revoke } => setting_up::trust(&workspace, *revoke),
        Subcommands::Schema => Ok(CommandOutput::of(settings_schema(), format!("{:#}\n", settings_schema()))),
        Subcommands::Completions { shell } => Ok(setting_up::completions(*shell)),
        Subcommands::Man => setting_up::man(),
    }
}

fn judge(workspace: &Workspace, args: &Args, options: &VerifyArgs) -> Result<CommandOutput> {
    let resolved = options.resolve(&args.dir)?;
    if resolved.static_only {
        let workspace = args.workspace()?;
        let outcome = abandon::on_signal(move |cancel| verify(&workspace, &resolved, cancel, &|_| {}))?;
        return verdict::answer(&outcome, &options.change, args);
    }
    let progress = ProgressDisplay::start();
    let outcome = verify(workspace, &resolved, &on_interrupt()?, &|phase| progress.say(phase));
    drop(progress);
    verdict::answer(&outcome?, &options.change, args)
}

fn execute(workspace: &Workspace, args: &Args, options: &ExecArgs) -> Result<CommandOutput> {
    let mut out = Vec::new();
    let mut err = Vec::new();
    let mut stdout = terminal::Stdout;
    let mut stderr = std::io::stderr();
    let streams: [&mut (dyn Write + Send); 2] =
        if args.json { [&mut out, &mut err] } else { [&mut stdout, &mut stderr] };
    let executed = exec(workspace, &options.resolve(&args.dir)?, streams, &on_interrupt()?)?;
    for note in executed.notes.iter() {
        terminal::complain(&format!("switchback: {}\n", terminal::escape_control(note)));
    }
    let mut json = json!(executed);
    json["stdout"] = String::from_utf8_lossy(&out).into();
    json["stderr"] = String::from_utf8_lossy(&err).into();
    Ok(CommandOutput { json, text: Vec::new(), status: executed.exit_code })
}

/// The first signal asks the run to stop, and a second Ctrl-C does not wait for that.
fn on_interrupt() -> Result<Cancel> {
    let flag = Arc::new(AtomicBool::new(false));
    let register = || -> std::io::Result<()> {
        signal_hook::flag::register_conditional_shutdown(SIGINT, 130, flag.clone())?;
        [SIGINT, SIGTERM].into_iter().try_for_each(|signal| signal_hook::flag::register(signal, flag.clone()).map(drop))
    };
    register().map_err(|cause| Error::new("cannot handle signals").cause(cause))?;
    Ok(flag.into())
}
