//! `switchback gc`.

use serde_json::json;
use switchback_workflows::{Result, Workspace};

use crate::CommandOutput;
use crate::report::count;

#[derive(clap::Args)]
pub(crate) struct GcArgs {
    /// Also forget this repository's runs, except the newest N
    #[arg(long, value_name = "N")]
    keep_runs: Option<usize>,
}

impl GcArgs {
    pub(crate) fn run(&self, workspace: &Workspace) -> Result<CommandOutput> {
        let collected = workspace.gc(self.keep_runs)?;
        let text = format!(
            "Freed {} of cached copies, and forgot {}.\n",
            bytesize::ByteSize(collected.bytes),
            count(collected.runs, "run")
        );
        Ok(CommandOutput::of(json!(collected), text))
    }
}
