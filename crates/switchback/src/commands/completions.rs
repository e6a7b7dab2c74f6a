//! `switchback completions`.

use clap::CommandFactory;
use switchback_workflows::Result;

use crate::CommandOutput;
use crate::args::Args;

#[derive(clap::Args)]
pub(crate) struct CompletionsArgs {
    #[arg(value_enum, ignore_case = true)]
    shell: clap_complete::Shell,
}

impl CompletionsArgs {
    pub(crate) fn run(&self) -> Result<CommandOutput> {
        let mut text = Vec::new();
        clap_complete::generate(self.shell, &mut Args::command(), "switchback", &mut text);
        Ok(CommandOutput::of_text(text))
    }
}
