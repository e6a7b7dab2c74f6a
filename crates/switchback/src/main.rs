//! The command line. Start at [`run`].
//!
//! Invariant: only this crate prints. With `--json`, standard output is exactly one JSON object, whatever happens.

mod architecture;
mod args;
mod batch;
mod progress;
mod reading;
mod report;
mod running;
mod serving;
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
use switchback_workflows::{Cancel, Check, Error, Health, Result, Run, Workspace, doctor, exec, gates, score, verify};

use crate::args::{Args, Command, ExecArgs, VerifyArgs};
use crate::progress::Progress;

/// What a command has to say, to scripts and to people.
struct Answer {
    json: serde_json::Value,
    text: Vec<u8>,
    status: u8,
}

const NEGATIVE: u8 = 1;
const COULD_NOT_RUN: u8 = 2;
const NEEDS_A_PERSON: u8 = 3;

fn main() -> ExitCode {
    let (json, result) = match Args::try_parse_from(args::words()) {
        Ok(args) => (args.json && !matches!(args.command, Command::Serve(_)), run(&args)),
        Err(error)
            if error.use_stderr() && std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json") =>
        {
            let message = error.to_string();
            (true, Err(Error::new(message.trim_start_matches("error: ").trim()).hint("see `switchback --help`")))
        }
        Err(error) => error.exit(),
    };
    let answer = result.unwrap_or_else(|error| {
        terminal::complain(&report::error(&error));
        Answer { json: json!({ "status": "error", "error": error }), text: Vec::new(), status: COULD_NOT_RUN }
    });
    terminal::say(&if json { format!("{}\n", answer.json).into_bytes() } else { answer.text });
    ExitCode::from(answer.status)
}

fn run(args: &Args) -> Result<Answer> {
    let workspace = args.workspace()?;
    let invocation = args.invocation();
    let about = |run: &Run, text: Vec<u8>| Answer { json: json!(run), text, status: 0 };
    match &args.command {
        Command::Fix(options) => options.run(&workspace, args),
        Command::Build(options) => options.run(&workspace, args),
        Command::Resume(options) => options.run(&workspace, args),
        Command::Approve(options) => options.run(&workspace, args, true),
        Command::Reject(options) => options.run(&workspace, args, false),
        Command::Verify(options) => judge(&workspace, args, options),
        Command::Check(options) => options.run(&workspace, args),
        Command::Drift(options) => options.run(&workspace, args),
        Command::Serve(options) => options.run(&workspace, args),
        Command::Batch(options) => options.run(&workspace, args),
        Command::Gates => Ok(Answer { json: json!(gates()), text: verdict::map(&gates()).into(), status: 0 }),
        Command::Locate(options) => options.run(&workspace, args),
        Command::Map(options) => options.run(&workspace, args),
        Command::Symbol(options) => options.run(&workspace, args),
        Command::Rename(options) => options.run(&workspace, args),
        Command::Exec(options) => execute(&workspace, args, options),
        Command::Doctor { command } => {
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
            Ok(Answer {
                text: format!("\nThe {} back end is in use.\n", json["backend"].as_str().unwrap_or_default()).into(),
                json,
                status,
            })
        }
        Command::Gc { keep_runs } => {
            let collected = workspace.gc(*keep_runs)?;
            let text = format!(
                "Freed {} of cached copies, and forgot {}.\n",
                bytesize::ByteSize(collected.bytes),
                report::count(collected.runs, "run")
            );
            Ok(Answer { json: json!(collected), text: text.into(), status: 0 })
        }
        Command::Score { runs, max_calls } => {
            let scores = score(&workspace, runs, (*max_calls).into())?;
            Ok(Answer { json: json!({ "scores": scores }), text: report::scores(&scores).into(), status: 0 })
        }
        Command::Runs => {
            let runs = workspace.runs()?;
            let entry = |run: &Run| json!({ "run": run.run, "status": run.status, "started": report::started(run).to_string(), "branch": run.branch, "files": run.files });
            Ok(Answer {
                json: json!({ "runs": runs.iter().map(entry).collect::<Vec<_>>() }),
                text: report::runs(&runs).into(),
                status: 0,
            })
        }
        Command::Show(which) => {
            let run = workspace.run(which.run.as_deref())?;
            Ok(about(&run, report::run(&run, &invocation, false).into()))
        }
        Command::Diff(which) => {
            let run = workspace.run(which.run.as_deref())?;
            if run.patch.is_empty() {
                terminal::complain(&format!("run {0} has no patch; `{invocation} show {0}` says why\n", run.run));
            }
            Ok(about(
                &run,
                if terminal::is_interactive() { report::diff(&run.patch_bytes()).into() } else { run.patch_bytes() },
            ))
        }
        Command::Apply(which) => {
            let run = workspace.run(which.run.as_deref())?;
            let outcome = workspace.apply(&run);
            let text = outcome.as_ref().map(|written| report::applied(&run, *written)).unwrap_or_default();
            Ok(with_apply(about(&run, text.into()), outcome))
        }
    }
}

fn judge(workspace: &Workspace, args: &Args, options: &VerifyArgs) -> Result<Answer> {
    let progress = Progress::start();
    let outcome = verify(workspace, &options.resolve(&args.dir)?, &on_interrupt()?, &|phase| progress.say(phase));
    drop(progress);
    verdict::answer(&outcome?, &options.change, args)
}

fn execute(workspace: &Workspace, args: &Args, options: &ExecArgs) -> Result<Answer> {
    let (mut out, mut err, mut stdout, mut stderr) = (Vec::new(), Vec::new(), std::io::stdout(), std::io::stderr());
    let streams: [&mut (dyn Write + Send); 2] =
        if args.json { [&mut out, &mut err] } else { [&mut stdout, &mut stderr] };
    let executed = exec(workspace, &options.resolve(&args.dir)?, streams, &on_interrupt()?)?;
    executed.notes.iter().for_each(|note| terminal::complain(&format!("switchback: {}\n", terminal::harmless(note))));
    let mut json = json!(executed);
    (json["stdout"], json["stderr"]) = (String::from_utf8_lossy(&out).into(), String::from_utf8_lossy(&err).into());
    Ok(Answer { json, text: Vec::new(), status: executed.exit_code })
}

/// A patch that cannot be applied is a negative result: the run itself stands.
fn with_apply(mut answer: Answer, outcome: Result<bool>) -> Answer {
    answer.json["applied"] = outcome.is_ok().into();
    if let Err(error) = outcome {
        terminal::complain(&report::error(&error));
        (answer.json["error"], answer.status) = (json!(error), NEGATIVE);
    }
    answer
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
