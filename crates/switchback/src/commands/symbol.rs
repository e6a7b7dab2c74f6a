//! `switchback symbol`.

use clap::ValueEnum;
use serde_json::json;
use switchback_workflows::{Question, Result, Workspace, symbol};

use crate::args::{Args, TARGET};
use crate::report::print_notes;
use crate::terminal::escape_control;
use crate::{CommandOutput, on_interrupt};

#[derive(clap::Args)]
pub(crate) struct SymbolArgs {
    #[arg(value_enum, ignore_case = true)]
    question: Asked,
    #[arg(help = TARGET)]
    target: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Asked {
    Source,
    Definition,
    References,
    Callers,
}

impl SymbolArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let question = match self.question {
            Asked::Source => Question::Source,
            Asked::Definition => Question::Definition,
            Asked::References => Question::References,
            Asked::Callers => Question::Callers,
        };
        let mut found = symbol(workspace, question, &self.target, !args.no_servers, &on_interrupt()?)?;
        if found.places.is_empty() {
            found.notes.push(format!("{} found none", found.answered_by));
        }
        print_notes(args, &found.notes, &found.skipped);
        let line = |mention: &switchback_workflows::Mention| {
            let gap = if question == Question::Source { "\n" } else { "  " };
            let doubt = if mention.certain { "" } else { " (perhaps)" };
            format!(
                "{}:{}:{}  {}{doubt}{gap}{}\n",
                mention.path,
                mention.line,
                mention.column,
                mention.symbol,
                mention.signature.as_ref().unwrap_or(&mention.text)
            )
        };
        Ok(CommandOutput {
            json: json!(found),
            text: escape_control(&found.places.iter().map(line).collect::<String>()).into(),
            status: 0,
        })
    }
}
