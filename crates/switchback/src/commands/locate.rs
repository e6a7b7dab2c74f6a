//! `switchback locate`.

use std::path::PathBuf;

use serde_json::json;
use switchback_workflows::{LocateOptions, Result, Workspace, locate};

use crate::args::{Args, LONGEST_LOG, WorkerArgs, description};
use crate::progress::ProgressDisplay;
use crate::report::print_notes;
use crate::terminal::{escape_control, is_interactive};
use crate::{CommandOutput, NEGATIVE, on_interrupt};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback locate --issue issue.md
  gh run view --log-failed | switchback locate --issue -
  switchback locate                    # from the failing tests
  switchback locate --show-request     # and what a worker would be sent")]
pub(crate) struct LocateArgs {
    /// What you know about the bug
    text: Option<String>,
    /// A file with an issue, a stack trace or a log; - is standard input
    #[arg(long, value_name = "FILE")]
    issue: Option<PathBuf>,
    /// Run the tests too, as is done when no text is given
    #[arg(long)]
    failing: bool,
    /// Start from this red test only; may be repeated
    #[arg(long = "test", value_name = "ID")]
    tests: Vec<String>,
    /// How many suspects to list [default: 50]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Also compare meanings, with this model's embeddings
    #[arg(long, value_name = "PROVIDER/NAME")]
    embedding_model: Option<String>,
    /// The address of that model's server, if it is not the provider's own
    #[arg(long, value_name = "URL", requires = "embedding_model")]
    embedding_url: Option<String>,
    /// Have the model or the worker command put the first ten in order
    #[arg(long)]
    rerank: bool,
    /// Print exactly what `fix` would send a worker about the first suspect, or about SYMBOL
    #[arg(long, value_name = "SYMBOL", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    show_request: Option<String>,
    #[command(flatten)]
    workers: WorkerArgs,
    /// The test command [default: from switchback.toml, or detected]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl LocateArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let mut options = LocateOptions::default();
        options.text = description(&args.dir, &self.text, &self.issue, LONGEST_LOG)?;
        let has_text = self.text.is_some() || self.issue.is_some();
        options.failing = self.failing || !has_text || !self.tests.is_empty() || !self.command.is_empty();
        options.tests = self.tests.clone();
        options.command = self.command.clone();
        options.limit = self.limit.unwrap_or(options.limit);
        options.embedding_model = self.embedding_model.clone();
        options.embedding_url = self.embedding_url.clone();
        options.rerank = self.rerank;
        options.worker_command = self.workers.worker_cmd.clone();
        options.model = self.workers.only_model()?;
        options.base_url = self.workers.base_url.clone();
        options.effort = self.workers.effort.clone();
        options.tools = self.workers.tools;
        options.worker_timeout = self.workers.worker_timeout.unwrap_or(options.worker_timeout);
        options.request = self.show_request.clone();
        options.servers = !args.no_servers;
        let progress = ProgressDisplay::start();
        let found = locate(workspace, &options, &on_interrupt()?, &|phase| progress.say(phase));
        drop(progress);
        let mut found = found?;
        let is_idle = found.red.is_empty() && options.text.is_empty();
        let is_negative = found.suspects.is_empty() && found.request.is_none() && !is_idle && options.limit > 0;
        if is_negative {
            found.notes.push("nothing in the code matches; name a function, a file or a message".into());
        }
        print_notes(args, &found.notes, &found.skipped);
        let mut text: String = found
            .suspects
            .iter()
            .map(|suspect| {
                format!(
                    "{:.2}  {}:{}  {}\n      {}\n",
                    suspect.score, suspect.path, suspect.line, suspect.symbol, suspect.why
                )
            })
            .collect();
        if !found.variables.is_empty() {
            text += &format!("\nThe red tests read these variables: {}\n", found.variables.join(", "));
        }
        let text = match &found.request {
            Some(request) if !is_interactive() => request.clone(),
            request => escape_control(request.as_ref().unwrap_or(&text)),
        };
        Ok(CommandOutput { json: json!(found), text: text.into(), status: if is_negative { NEGATIVE } else { 0 } })
    }
}
