//! `switchback serve`.

use switchback_serve::{Streams, acp, env, mcp};
use switchback_workflows::{ArenaOptions, Error, Result, Workspace};

use crate::args::{Args, SearchArgs};
use crate::terminal::{self};
use crate::{CommandOutput, on_interrupt};

#[derive(clap::Args)]
#[command(
    after_help = "The options are those of each fix and build that a client starts. A client cannot choose a worker.

Examples:
  switchback serve mcp
  switchback serve env --hide tests/test_secret.py
  switchback serve acp --model anthropic/claude-sonnet-5-5 --max-cost 1"
)]
pub(crate) struct ServeArgs {
    #[arg(value_enum, ignore_case = true)]
    protocol: Protocol,
    /// For `env`: what the policy's task is; it steers the ranking of suspects
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    text: Option<String>,
    /// For `env`: test files that only the judge sees; may be repeated
    #[arg(long, value_name = "PATTERN")]
    hide: Vec<String>,
    #[command(flatten)]
    search: SearchArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Protocol {
    /// The Model Context Protocol, for coding agents
    Mcp,
    /// The Agent Client Protocol, for editors
    Acp,
    /// The environment, for your own policy
    Env,
}

impl ServeArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        if self.search.apply {
            return Err(Error::new("a server writes a patch only when its client asks").hint("leave out --apply"));
        }
        let cancel = on_interrupt()?;
        let fix = self.search.for_fix(workspace, args)?;
        let build = self.search.for_build(workspace, args)?;
        let streams = Streams { input: Box::new(std::io::stdin()), output: Box::new(terminal::Stdout) };
        match self.protocol {
            Protocol::Env if self.search.names_a_worker() => {
                return Err(Error::new("the environment has no worker but the templates")
                    .hint("send your model's edits with `step`"));
            }
            Protocol::Env => {
                let mut options = ArenaOptions::default();
                options.text = self.text.clone().unwrap_or_default();
                options.hidden = self.hide.clone();
                options.command = build.command;
                env(workspace, &options, streams, &cancel)?;
            }
            _ if self.text.is_some() || !self.hide.is_empty() => {
                return Err(Error::new("--text and --hide are for `serve env`").hint("leave them out"));
            }
            Protocol::Mcp => mcp(workspace, &fix, streams, &cancel),
            Protocol::Acp => acp(workspace.backend, [&fix, &build], streams, &cancel),
        }
        Ok(CommandOutput { json: serde_json::Value::Null, text: Vec::new(), status: 0 })
    }
}
