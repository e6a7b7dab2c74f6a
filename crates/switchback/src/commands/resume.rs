//! `switchback resume`.

use std::time::Duration;

use switchback_workflows::{Result, ResumeOptions, Workspace, resume};

use crate::CommandOutput;
use crate::args::{self, Args, RunArg};
use crate::running::drive_run;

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

impl ResumeArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let run = self.which.read(workspace)?;
        let mut limits = ResumeOptions::default();
        limits.time = self.time;
        limits.max_calls = self.max_calls;
        limits.max_cost = self.max_cost;
        drive_run(workspace, args, self.apply, &|cancel, progress| resume(workspace, &run, &limits, cancel, progress))
            .map(|ended| ended.output)
    }
}
