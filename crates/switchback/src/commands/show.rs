//! `switchback show`.

use serde_json::json;
use switchback_workflows::{Result, Workspace};

use crate::CommandOutput;
use crate::args::{Args, RunArg};
use crate::report::{self};

pub(crate) fn run(which: &RunArg, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
    which.read(workspace).map(|run| CommandOutput::of(json!(run), report::run(&run, &args.invocation(), false)))
}
