//! `switchback doctor`.

use serde_json::json;
use switchback_workflows::{Check, Health, Result, Workspace, doctor};

use crate::args::Args;
use crate::report::{self, GREEN, RED, YELLOW};
use crate::terminal::{self, escape_control, paint, print_stderr};
use crate::{CommandOutput, NEGATIVE, on_interrupt};

#[derive(clap::Args)]
pub(crate) struct DoctorArgs {
    /// Print the checks as Markdown, to paste into a bug report
    #[arg(long)]
    report: bool,
    /// The test command [default: from switchback.toml, or detected]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl DoctorArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let show = |check: &Check| {
            if args.json || self.report {
                print_stderr(&describe(check))
            } else {
                terminal::print_stdout(describe(check).as_bytes())
            }
        };
        let diagnosis = doctor(workspace, &self.command, &on_interrupt()?, &show)?;
        let status = if diagnosis.checks.iter().any(|check| check.status == Health::Failed) { NEGATIVE } else { 0 };
        let mut text = format!("\nThe {} back end is in use.\n", report::word(diagnosis.backend));
        if self.report {
            let lines = String::from_iter(diagnosis.checks.iter().map(describe)) + &text;
            let mut lines = switchback_secrets::mask_known(&anstream::adapter::strip_str(&lines).to_string());
            if let Some(home) = std::env::home_dir().filter(|home| home.parent().is_some()) {
                lines = lines.replace(&format!("{}/", home.display()), "~/");
            }
            text = format!("{}\n", switchback_text::fenced("text", lines.trim_end()).trim_end());
        }
        Ok(CommandOutput { json: json!(diagnosis), text: text.into(), status })
    }
}

fn describe(check: &Check) -> String {
    let (style, word) = match check.status {
        Health::Ok => (GREEN, "ok     "),
        Health::Warning => (YELLOW, "warning"),
        _ => (RED, "failed "),
    };
    let remedy =
        check.remedy.as_ref().map(|remedy| format!("{:27}{}\n", "", paint(report::DIM, remedy))).unwrap_or_default();
    format!("{} {:18} {}\n{remedy}", paint(style, word), check.name, escape_control(&check.detail))
}
