//! The commands that start a run, go on with one, or decide what it waits for.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use switchback_workflows::{
    BuildOptions, Cancel, FixOptions, Result, ResumeOptions, Ruling, Run, Status, Stop, Subject, Workspace, build,
    decide, fix, resume,
};

use crate::args::{self, Args, FixArgs, RunArg, SearchArgs};
use crate::progress::ProgressDisplay;
use crate::records::with_apply;
use crate::{CommandOutput, NEEDS_A_PERSON, NEGATIVE, on_interrupt, report, terminal};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback build spec.md --model anthropic/claude-sonnet-4-5 --max-cost 2
  switchback build spec.md --plan plan.md --plan-only --model ollama/NAME
  switchback build spec.md --plan plan.md --agent 'CMD'

Exit status: 0 built, 1 not or partly built, 2 could not run, 3 waits for `approve` or `reject`.")]
pub(crate) struct BuildArgs {
    /// A Markdown file that says what to build; - is standard input
    spec: PathBuf,
    /// Read the plan from this file or, if it is not there, write it there [default: kept with the run]
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Stop once there is a plan
    #[arg(long)]
    plan_only: bool,
    #[command(flatten)]
    search: SearchArgs,
}

#[derive(clap::Args)]
pub(crate) struct ResumeArgs {
    #[command(flatten)]
    which: RunArg,
    /// Time for the whole run, with what it has used [default: as it was]
    #[arg(long, value_name = "SECS", value_parser = args::seconds)]
    time: Option<Duration>,
    /// The same for calls
    #[arg(long, value_name = "N")]
    max_calls: Option<usize>,
    /// The same for US dollars
    #[arg(long, value_name = "USD", value_parser = args::dollars)]
    max_cost: Option<f64>,
    /// Write the patch into the work tree
    #[arg(long)]
    apply: bool,
}

#[derive(clap::Args)]
pub(crate) struct RulingArgs {
    #[command(flatten)]
    which: RunArg,
    /// Why; needed to reject, and as the answer to a question
    #[arg(short = 'm', long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
    /// Who decides [default: git's user]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Refuse unless the run is waiting about this state
    #[arg(long, value_name = "ID")]
    state: Option<String>,
    /// Then go on with the run
    #[arg(long)]
    resume: bool,
}

type Work<'a> = &'a dyn Fn(&Cancel, &(dyn Fn(&Run) + Sync)) -> Result<Run>;

impl FixArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let options = self.resolve(workspace, args, FixOptions::default().time.as_secs())?;
        conduct(workspace, args, self.search.apply, &|cancel, progress| fix(workspace, &options, cancel, progress))
            .map(|it| it.0)
    }
}

impl BuildArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let mut spec = BuildOptions::default();
        let options = self.search.for_build(workspace, args)?;
        spec.spec = args::read_spec(&args.dir, &self.spec)?;
        spec.plan = self.plan.clone();
        spec.plan_only = self.plan_only;
        conduct(workspace, args, self.search.apply, &|cancel, progress| {
            build(workspace, &spec, &options, cancel, progress)
        })
        .map(|it| it.0)
    }
}

impl ResumeArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let run = self.which.read(workspace)?;
        let mut limits = ResumeOptions::default();
        limits.time = self.time;
        limits.max_calls = self.max_calls;
        limits.max_cost = self.max_cost;
        conduct(workspace, args, self.apply, &|cancel, progress| resume(workspace, &run, &limits, cancel, progress))
            .map(|it| it.0)
    }
}

impl RulingArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args, approves: bool) -> Result<CommandOutput> {
        let mut ruling = Ruling::default();
        ruling.approves = approves;
        ruling.reason = self.reason.clone().unwrap_or_default();
        ruling.by = self.by.clone();
        ruling.state = self.state.clone();
        let run = decide(workspace, &self.which.read(workspace)?, &ruling)?;
        if self.resume && run.plan.is_some() {
            let limits = ResumeOptions::default();
            return conduct(workspace, args, false, &|cancel, progress| {
                resume(workspace, &run, &limits, cancel, progress)
            })
            .map(|it| it.0);
        }
        Ok(CommandOutput::of(json!(run), report::decided(&run, &args.invocation())))
    }
}

/// Does `work`, and in a terminal asks about whatever the run stops for.
pub(crate) fn conduct(
    workspace: &Workspace,
    args: &Args,
    applies: bool,
    work: Work<'_>,
) -> Result<(CommandOutput, Run, Cancel)> {
    let cancel = on_interrupt()?;
    let watched = |work: Work<'_>| {
        let progress = ProgressDisplay::start();
        work(&cancel, &|run| progress.update(run))
    };
    let mut run = watched(work)?;
    let can_ask = !args.json && std::io::stdin().is_terminal() && terminal::is_interactive();
    while let Some(ruling) = (can_ask && run.stop == Some(Stop::Waiting)).then(|| ask(&run, &cancel)).flatten() {
        let decided = decide(workspace, &run, &ruling).inspect_err(|error| terminal::complain(&report::error(error)));
        run = match decided {
            Ok(run) if run.plan.is_some() => {
                watched(&|cancel, progress| resume(workspace, &run, &ResumeOptions::default(), cancel, progress))?
            }
            decided => decided.unwrap_or(run),
        };
    }
    let outcome = (applies && run.can_apply() && run.status != Status::Review).then(|| workspace.apply_and_list(&run));
    let text = report::run(&run, &args.invocation(), outcome.as_ref().is_some_and(Result::is_ok));
    let status = match run.status {
        Status::Fixed | Status::NothingToFix | Status::Planned => 0,
        Status::Reverted if run.stop == Some(Stop::Fixed) => 0,
        Status::Review | Status::Reverted => NEEDS_A_PERSON,
        _ => NEGATIVE,
    };
    Ok((
        outcome.into_iter().fold(CommandOutput { json: json!(run), text: text.into(), status }, with_apply),
        run,
        cancel,
    ))
}

/// `None` leaves the run waiting.
fn ask(run: &Run, cancel: &Cancel) -> Option<Ruling> {
    let waiting = run.waiting.as_ref()?;
    let mut ruling = Ruling::default();
    terminal::say(report::waiting(run).as_bytes());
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
