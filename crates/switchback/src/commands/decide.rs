//! `switchback approve` and `switchback reject`.

use serde_json::json;
use switchback_workflows::{Result, ResumeOptions, Ruling, Workspace, decide, resume};

use crate::CommandOutput;
use crate::args::{Args, RunArg};
use crate::report::{self};
use crate::running::drive_run;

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
            return drive_run(workspace, args, false, &|cancel, progress| {
                resume(workspace, &run, &limits, cancel, progress)
            })
            .map(|ended| ended.output);
        }
        Ok(CommandOutput::of(json!(run), report::decided(&run, &args.invocation())))
    }
}
