//! `switchback rename`.

use serde_json::json;
use switchback_workflows::{Result, Workspace, rename};

use crate::args::{Args, TARGET};
use crate::report::{self, print_notes};
use crate::terminal::{escape_control, is_interactive};
use crate::{CommandOutput, on_interrupt};

#[derive(clap::Args)]
pub(crate) struct RenameArgs {
    #[arg(help = TARGET)]
    target: String,
    /// The new name
    name: String,
    /// Write the change into the work tree
    #[arg(long)]
    apply: bool,
}

impl RenameArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let renaming = rename(workspace, &self.target, &self.name, !args.no_servers, &on_interrupt()?)?;
        print_notes(args, &renaming.notes, &[]);
        let mut json = json!(renaming);
        json["applied"] = self.apply.into();
        let text = match self.apply {
            true => renaming
                .apply(workspace)
                .map(|()| format!("Renamed it in {}.\n", report::count(renaming.files.len(), "file")))?,
            false if is_interactive() => escape_control(&renaming.patch),
            false => renaming.patch,
        };
        Ok(CommandOutput { json, text: text.into(), status: 0 })
    }
}
