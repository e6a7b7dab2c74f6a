//! `serve`.

use switchback_serve::{Streams, acp, mcp};
use switchback_workflows::{Error, Result, Workspace};

use crate::args::{Args, SearchArgs};
use crate::{Answer, on_interrupt};

#[derive(clap::Args)]
#[command(
    after_help = "The options are those of each fix and build that a client starts. A client cannot choose a worker.

Examples:
  switchback serve mcp
  switchback serve acp --model anthropic/claude-sonnet-4-5 --max-cost 1"
)]
pub(crate) struct ServeArgs {
    #[arg(value_enum, ignore_case = true)]
    protocol: Protocol,
    #[command(flatten)]
    search: SearchArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Protocol {
    /// The Model Context Protocol, for coding agents
    Mcp,
    /// The Agent Client Protocol, for editors
    Acp,
}

impl ServeArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<Answer> {
        if self.search.apply {
            return Err(Error::new("a server writes a patch only when its client asks").hint("leave out --apply"));
        }
        let (cancel, fix, build) = (on_interrupt()?, self.search.for_fix(args), self.search.for_build(args));
        let streams = Streams { input: Box::new(std::io::stdin()), output: Box::new(std::io::stdout()) };
        match self.protocol {
            Protocol::Mcp => mcp(workspace, &fix, streams, &cancel),
            Protocol::Acp => acp(workspace.backend, [&fix, &build], streams, &cancel),
        }
        Ok(Answer { json: serde_json::Value::Null, text: Vec::new(), status: 0 })
    }
}
