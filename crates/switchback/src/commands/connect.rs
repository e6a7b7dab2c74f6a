//! `switchback connect`, and `switchback hook`, which the settings that it writes call.

use std::io::Read;

use serde_json::{Value, json};
use switchback_workflows::{CodingAgent, Result, Verdict, VerifyOptions, Workspace, connect, verify};

use crate::report::{self, section};
use crate::{CommandOutput, on_interrupt, verdict};

/// The most bytes of a hook's input that are read.
const LONGEST_EVENT: u64 = 16 << 20;

#[derive(clap::Args)]
pub(crate) struct AgentArg {
    #[arg(ignore_case = true)]
    agent: Agent,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Agent {
    #[value(alias = "claude-code")]
    Claude,
    Codex,
    Cursor,
}

impl AgentArg {
    pub(crate) fn connect(&self, workspace: &Workspace) -> Result<CommandOutput> {
        let (agent, next) = match self.agent {
            Agent::Claude => (CodingAgent::ClaudeCode, "Start Claude Code here, and approve the server."),
            Agent::Codex => (CodingAgent::Codex, "Start Codex here, and trust the project and its hook."),
            Agent::Cursor => (CodingAgent::Cursor, "Open this folder in Cursor, and enable the server."),
        };
        let done = connect(workspace, agent)?;
        let names = |paths: &[std::path::PathBuf]| paths.iter().map(|path| path.display().to_string()).collect();
        let text = [
            section("Written", names(&done.written), usize::MAX),
            section("Set up already", names(&done.unchanged), usize::MAX),
            format!("{next} It needs `switchback` on its PATH.\n"),
        ];
        Ok(CommandOutput::of(json!(done), text.concat()))
    }

    /// Answers the agent's stop event. The answer is in the JSON, so the exit status is always 0.
    pub(crate) fn hook(&self, workspace: &Workspace) -> Result<CommandOutput> {
        let mut input = Vec::new();
        // An event that cannot be read is taken as a first stop.
        let _ = std::io::stdin().take(LONGEST_EVENT).read_to_end(&mut input);
        let event: Value = serde_json::from_str(&switchback_text::decode(&input)).unwrap_or_default();
        let is_excused =
            event["stop_hook_active"] == true || event["status"].as_str().is_some_and(|status| status != "completed");
        let objection = if is_excused { None } else { objection(workspace) };
        let answer = match objection {
            None => json!({}),
            Some(reason) if self.agent == Agent::Cursor => json!({ "followup_message": reason }),
            Some(reason) => json!({ "decision": "block", "reason": reason }),
        };
        Ok(CommandOutput::of(answer.clone(), format!("{answer}\n")))
    }
}

/// What the agent is told, unless `verify` accepts the work tree or finds no change.
fn objection(workspace: &Workspace) -> Option<String> {
    let mut options = VerifyOptions::default();
    options.affected = true;
    let text = match on_interrupt().and_then(|cancel| verify(workspace, &options, &cancel, &|_| {})) {
        Ok(outcome) if matches!(outcome.verdict, None | Some(Verdict::Accepted)) => return None,
        Ok(outcome) => format!(
            "`switchback verify` does not accept this change. Mend the code, or tell the user why a finding is wrong.\n\n{}",
            verdict::text(&outcome)
        ),
        Err(error) => {
            format!("`switchback verify` could not judge this change. Tell the user.\n\n{}", report::error(&error))
        }
    };
    Some(switchback_secrets::mask_known(&anstream::adapter::strip_str(&text).to_string()))
}
