//! `switchback map`.

use std::path::PathBuf;

use serde_json::json;
use switchback_workflows::{MapOptions, Result, Workspace, map};

use crate::args::{Args, LONGEST_LOG, description};
use crate::report::print_notes;
use crate::terminal::escape_control;
use crate::{CommandOutput, on_interrupt};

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
        print_notes(args, &Vec::from_iter(why.map(String::from)), &map.skipped);
        Ok(CommandOutput { json: json!(map), text: escape_control(&map.map).into(), status: 0 })
    }
}
