//! `switchback report`.

use std::path::PathBuf;

use serde_json::json;
use switchback_workflows::{Result, Workspace};

use crate::CommandOutput;
use crate::args::{Args, RunArg};
use crate::terminal::escape_control;

#[derive(clap::Args)]
pub(crate) struct ReportArgs {
    #[command(flatten)]
    which: RunArg,
    /// The file to write [default: kept with the run]
    #[arg(short, long, visible_alias = "output", value_name = "FILE")]
    out: Option<PathBuf>,
}

impl ReportArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let run = self.which.read(workspace)?;
        let out: Option<PathBuf> = self.out.as_ref().map(|path| args.dir.join(path).components().collect());
        let path = switchback_workflows::report(workspace, &run, out.as_deref())?;
        let path = path.to_string_lossy();
        // The page itself may be going to standard output.
        let text = if path.starts_with("/dev/") { String::new() } else { escape_control(&path) + "\n" };
        Ok(CommandOutput::of(json!({ "run": run.run, "path": path }), text))
    }
}
