//! `switchback apply`.

use serde_json::json;
use switchback_workflows::{Result, Workspace};

use crate::CommandOutput;
use crate::args::RunArg;
use crate::running::with_apply;
use crate::terminal::escape_control;

pub(crate) fn run(which: &RunArg, workspace: &Workspace) -> Result<CommandOutput> {
    let run = which.read(workspace)?;
    let outcome = workspace.apply(&run);
    let text = outcome.as_ref().map(|applied| match &applied.written[..] {
        [] => format!("Nothing to write: the patch is already in {}\n", escape_control(&run.files.join(", "))),
        files => format!("Wrote {}\n", escape_control(&files.join(", "))),
    });
    Ok(with_apply(CommandOutput::of(json!(run), text.unwrap_or_default()), outcome))
}
