//! `switchback diff`.

use serde_json::json;
use switchback_workflows::{Result, Workspace};

use crate::CommandOutput;
use crate::args::{Args, RunArg};
use crate::report::{self};
use crate::terminal::{self};

pub(crate) fn run(which: &RunArg, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
    let run = which.read(workspace)?;
    if run.patch.is_empty() {
        terminal::print_stderr(&format!("run {0} has no patch; `{1} show {0}` says why\n", run.run, args.invocation()));
    }
    let text = if terminal::is_interactive() { report::diff(&run.patch_bytes()).into() } else { run.patch_bytes() };
    Ok(CommandOutput::of(json!(run), text))
}
