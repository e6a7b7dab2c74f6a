//! The code shared by the commands that perform a run: progress, approval prompts, `--apply` and the exit status.

use std::io::IsTerminal;

use serde_json::json;
use switchback_workflows::{
    Applied, Cancel, Result, ResumeOptions, Ruling, Run, Status, Stop, Subject, Workspace, decide, resume,
};

use crate::args::Args;
use crate::progress::ProgressDisplay;
use crate::terminal::escape_control;
use crate::{CommandOutput, NEEDS_A_PERSON, NEGATIVE, on_interrupt, report, terminal};

type Work<'a> = &'a dyn Fn(&Cancel, &(dyn Fn(&Run) + Sync)) -> Result<Run>;

pub(crate) struct EndedRun {
    pub(crate) output: CommandOutput,
    pub(crate) run: Run,
    /// A token that fires on a signal, for whatever the command does next.
    pub(crate) cancel: Cancel,
}

/// Runs `work` with a progress display. In a terminal, it prompts for each decision that the run stops for.
pub(crate) fn drive_run(workspace: &Workspace, args: &Args, applies: bool, work: Work<'_>) -> Result<EndedRun> {
    let cancel = on_interrupt()?;
    let watched = |work: Work<'_>| {
        let progress = ProgressDisplay::start();
        work(&cancel, &|run| progress.update(run))
    };
    let mut run = watched(work)?;
    let can_ask = !args.json && std::io::stdin().is_terminal() && terminal::is_interactive();
    while let Some(ruling) = (can_ask && run.stop == Some(Stop::Waiting)).then(|| ask(&run, &cancel)).flatten() {
        let decided =
            decide(workspace, &run, &ruling).inspect_err(|error| terminal::print_stderr(&report::error(error)));
        run = match decided {
            Ok(run) if run.plan.is_some() => {
                watched(&|cancel, progress| resume(workspace, &run, &ResumeOptions::default(), cancel, progress))?
            }
            decided => decided.unwrap_or(run),
        };
    }
    let outcome = (applies && run.can_apply() && run.status != Status::Review).then(|| workspace.apply(&run));
    let text = report::run(&run, &args.invocation(), outcome.as_ref().is_some_and(Result::is_ok));
    let status = match run.status {
        Status::Fixed | Status::NothingToFix | Status::Planned => 0,
        Status::Reverted if run.stop == Some(Stop::Fixed) => 0,
        Status::Review | Status::Reverted => NEEDS_A_PERSON,
        _ => NEGATIVE,
    };
    let mut output = CommandOutput { json: json!(run), text: text.into(), status };
    if let Some(outcome) = outcome {
        output = with_apply(output, outcome);
    }
    Ok(EndedRun { output, run, cancel })
}

/// Prompts for a decision on what the run is waiting for. `None` leaves the run waiting.
fn ask(run: &Run, cancel: &Cancel) -> Option<Ruling> {
    let waiting = run.waiting.as_ref()?;
    let mut ruling = Ruling::default();
    terminal::print_stdout(report::waiting(run).as_bytes());
    if waiting.about == Subject::Question {
        ruling.approves = true;
        ruling.reason = terminal::prompt("Your answer, or Enter to decide later: ", cancel)?;
        return Some(ruling);
    }
    loop {
        match &*terminal::prompt("Approve? y, n, or Enter to decide later: ", cancel)?.to_lowercase() {
            "y" | "yes" => ruling.approves = true,
            "n" | "no" => ruling.reason = terminal::prompt("Why not? ", cancel)?,
            _ => continue,
        }
        return Some(ruling);
    }
}

/// Adds the outcome of applying a patch to a command's output. A failure is a negative result rather than an error,
/// since the run itself is still valid.
pub(crate) fn with_apply(mut answer: CommandOutput, outcome: Result<Applied>) -> CommandOutput {
    answer.json["applied"] = outcome.is_ok().into();
    match outcome {
        Ok(Applied { merged, .. }) => {
            let said = format!(
                "Merged with your later changes to {}. The judge has accepted the result.\n",
                escape_control(&merged.join(", "))
            );
            answer.text.extend(said.bytes().filter(|_| !merged.is_empty()));
            answer.json["merged"] = merged.into();
        }
        Err(error) => {
            terminal::print_stderr(&report::error(&error));
            answer.json["error"] = json!(error);
            answer.status = NEGATIVE;
        }
    }
    answer
}
