//! The commands that read the code: `map`, `locate`, `symbol` and `rename`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::ValueEnum;
use serde_json::json;
use switchback_workflows::{
    LocateOptions, MapOptions, Question, Result, Skipped, Workspace, locate, map, rename, symbol,
};

use crate::args::{Args, WorkerArgs, description};
use crate::progress::ProgressDisplay;
use crate::terminal::{complain, escape_control, is_interactive};
use crate::{CommandOutput, NEGATIVE, on_interrupt, report};

const LONGEST_LOG: u64 = 64 << 20;
const TARGET: &str = "NAME, Class.NAME, PATH:NAME, PATH:LINE, or PATH:LINE:COLUMN of a use";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback map --tokens 1000
  switchback map --file src/parser.py --symbol Lexer.next
  switchback map \"dates lose their zone\"")]
pub(crate) struct MapArgs {
    /// Focus on what this text is about
    text: Option<String>,
    /// Focus on what this file's text is about
    #[arg(long, value_name = "FILE")]
    issue: Option<PathBuf>,
    /// Focus on this file or folder; may be repeated
    #[arg(long = "file", value_name = "PATH")]
    files: Vec<String>,
    /// Focus on this definition; may be repeated
    #[arg(long = "symbol", value_name = "NAME")]
    symbols: Vec<String>,
    /// The most tokens that the map may take [default: 2048]
    #[arg(long, value_name = "N")]
    tokens: Option<usize>,
}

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

/// On standard error, so that the answer can be piped.
fn remark(args: &Args, notes: &[String], skipped: &[Skipped]) {
    let mut reasons: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for it in skipped.iter() {
        reasons.entry(&it.reason).or_default().push(it.path.as_str());
    }
    let listed = reasons.iter().map(|(reason, paths)| match &paths[..] {
        [a, b, rest @ ..] if rest.len() > 1 => format!("skipped {a}, {b} and {} more: {reason}", rest.len()),
        few => format!("skipped {}: {reason}", few.join(", ")),
    });
    let lines = notes.iter().cloned().chain(listed).filter(|_| !args.json);
    for line in lines {
        complain(&format!("switchback: {}\n", escape_control(&line)));
    }
}

impl MapArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let mut options = MapOptions::default();
        options.text = description(&args.dir, &self.text, &self.issue, LONGEST_LOG)?;
        options.files = self.files.clone();
        options.symbols = self.symbols.clone();
        options.tokens = self.tokens.unwrap_or(options.tokens);
        let map = map(workspace, &options, &on_interrupt()?)?;
        let why = match (map.shown, map.definitions) {
            (_, 0) => Some("no file outside the tests defines anything in a language that switchback parses"),
            (0, _) => Some("no definition fits; raise --tokens"),
            _ => None,
        };
        remark(args, &Vec::from_iter(why.map(String::from)), &map.skipped);
        Ok(CommandOutput { json: json!(map), text: escape_control(&map.map).into(), status: 0 })
    }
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
        remark(args, &found.notes, &found.skipped);
        let mut text: String = found
            .suspects
            .iter()
            .map(|it| format!("{:.2}  {}:{}  {}\n      {}\n", it.score, it.path, it.line, it.symbol, it.why))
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
        remark(args, &found.notes, &found.skipped);
        let line = |it: &switchback_workflows::Mention| {
            let gap = if question == Question::Source { "\n" } else { "  " };
            let doubt = if it.certain { "" } else { " (perhaps)" };
            format!(
                "{}:{}:{}  {}{doubt}{gap}{}\n",
                it.path,
                it.line,
                it.column,
                it.symbol,
                it.signature.as_ref().unwrap_or(&it.text)
            )
        };
        Ok(CommandOutput {
            json: json!(found),
            text: escape_control(&found.places.iter().map(line).collect::<String>()).into(),
            status: 0,
        })
    }
}

impl RenameArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let renaming = rename(workspace, &self.target, &self.name, !args.no_servers, &on_interrupt()?)?;
        remark(args, &renaming.notes, &[]);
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
