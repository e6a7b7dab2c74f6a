//! `switchback build`.

use std::path::PathBuf;

use switchback_workflows::{BuildOptions, Result, Workspace, build};

use crate::CommandOutput;
use crate::args::{self, Args, SearchArgs};
use crate::running::drive_run;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback build spec.md --model anthropic/claude-sonnet-5-5 --max-cost 2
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

impl BuildArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let mut spec = BuildOptions::default();
        let options = self.search.for_build(workspace, args)?;
        spec.spec = args::read_spec(&args.dir, &self.spec)?;
        spec.plan = self.plan.clone();
        spec.plan_only = self.plan_only;
        drive_run(workspace, args, self.search.apply, &|cancel, progress| {
            build(workspace, &spec, &options, cancel, progress)
        })
        .map(|ended| ended.output)
    }
}
