//! `switchback init`.

use serde_json::json;
use switchback_workflows::{Error, InitOptions, Result, TriedSuite, Workspace, init};

use crate::args::Args;
use crate::progress::ProgressDisplay;
use crate::report::section;
use crate::terminal::escape_control;
use crate::{CommandOutput, on_interrupt};

#[derive(clap::Args)]
pub(crate) struct InitArgs {
    /// Replace switchback.toml if there is one
    #[arg(long)]
    force: bool,
    /// The test command [default: detected]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl InitArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let mut options = InitOptions::default();
        let progress = ProgressDisplay::start();
        options.command = self.command.clone();
        options.force = self.force;
        let done = init(workspace, &options, &on_interrupt()?, &|phase| progress.say(phase))?;
        let path = escape_control(&done.path.to_string_lossy());
        let program = args.invocation();
        let why = |error: &Error| format!("{error}\n({})", error.hint.as_deref().unwrap_or("see `switchback doctor`"));
        let tried = |suite: &TriedSuite| {
            let outcome =
                suite.error.as_ref().map_or(
                    format!("{} green and {} red, in {:.1} s", suite.green, suite.red, suite.seconds),
                    |error| format!("left out: {}", why(error)),
                );
            let blocked =
                suite.blocked.iter().map(|error| format!("\nsome fail because of the sandbox: {}", why(error)));
            let slow = (suite.seconds > 30.0)
                .then(|| "\neach verdict runs it several times, so name a quicker command if there is one".into());
            format!(
                "`{}` in {}: {outcome}{}",
                suite.command.join(" "),
                suite.dir,
                String::from_iter(blocked.chain(slow))
            )
        };
        let next = if done.suites.iter().any(|suite| suite.red > 0) {
            "fix` mends the red tests"
        } else {
            "verify` judges your next change"
        };
        let text = if done.written {
            format!(
                "{}\nWrote {path}. Commit it; `{program} {next}.\n",
                section("Suites", done.suites.iter().map(tried).collect(), usize::MAX)
            )
        } else {
            format!(
                "{path} is there already, and is left as it is. `{program} doctor` tries it, and --force replaces it.\n"
            )
        };
        Ok(CommandOutput { json: json!(done), text: text.into(), status: 0 })
    }
}
