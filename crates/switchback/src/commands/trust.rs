//! `switchback trust`.

use serde_json::json;
use switchback_workflows::{Result, Workspace};

use crate::CommandOutput;
use crate::args::Args;
use crate::report::section;
use crate::terminal::print_stderr;

#[derive(clap::Args)]
pub(crate) struct TrustArgs {
    /// Trust no version of it any longer
    #[arg(long)]
    revoke: bool,
}

impl TrustArgs {
    pub(crate) fn run(&self, workspace: &Workspace) -> Result<CommandOutput> {
        let settings = if self.revoke { Vec::new() } else { workspace.untrusted()? };
        workspace.trust(!self.revoke)?;
        let said = if self.revoke {
            "switchback.toml is no longer trusted.\n"
        } else {
            "switchback.toml is trusted until a setting in it changes.\n"
        };
        let text = section("Now in effect", settings.clone(), usize::MAX) + said;
        Ok(CommandOutput {
            json: json!({ "trusted": !self.revoke, "settings": settings }),
            text: text.into(),
            status: 0,
        })
    }
}

/// Warns about settings that are ignored because the file is not trusted. If the file cannot be read, the command
/// itself reports that.
pub(crate) fn warn_of_untrusted(workspace: &Workspace, args: &Args) {
    let listed = section(
        "switchback.toml is not trusted, so these have no effect",
        workspace.untrusted().unwrap_or_default(),
        usize::MAX,
    );
    if !listed.is_empty() {
        print_stderr(&format!("{listed}Read the file, and run `{} trust`.\n", args.invocation()));
    }
}
