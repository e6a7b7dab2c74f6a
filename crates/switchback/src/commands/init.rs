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
        let kept = || done.suites.iter().filter(|suite| suite.error.is_none());
        let next = if kept().any(|suite| suite.trouble.is_some()) {
            "doctor` tries it again, once you have mended the above"
        } else if kept().any(|suite| suite.red > 0) {
            "fix` mends the red tests"
        } else {
            "verify` judges your next change"
        };
        let text = if done.written {
            format!(
                "{}{}\nWrote {path}. Commit it; `{program} {next}.\n",
                section("Suites", done.suites.iter().map(describe).collect(), usize::MAX),
                section("Notes", done.notes.clone(), usize::MAX)
            )
        } else {
            format!(
                "{path} is there already, and is left as it is. `{program} doctor` tries it, and --force replaces it.\n"
            )
        };
        Ok(CommandOutput { json: json!(done), text: text.into(), status: 0 })
    }
}

fn describe(suite: &TriedSuite) -> String {
    let why = |error: &Error| format!("{error}\n({})", error.hint.as_deref().unwrap_or("see `switchback doctor`"));
    let counts = format!("{} green and {} red", suite.green, suite.red);
    let outcome = match (&suite.error, &suite.trouble) {
        (Some(error), _) => format!("left out: {}", why(error)),
        (_, Some(trouble)) => why(trouble),
        _ if suite.sampled && suite.green + suite.red == 0 => format!("still running after {:.0} s", suite.seconds),
        _ if suite.sampled => format!("{counts} in its first {:.0} s", suite.seconds),
        _ => format!("{counts}, in {:.1} s", suite.seconds),
    };
    let mut text = format!("`{}` in {}: {outcome}", suite.command.join(" "), suite.dir);
    text.extend(suite.source.iter().map(|source| format!("\nthe command is from {source}")));
    if !suite.services().is_empty() {
        text += &format!("\neach state gets its own {}", switchback_text::list(suite.services()));
    }
    text.extend(suite.blocked.iter().map(|error| format!("\nsome fail because of the sandbox: {}", why(error))));
    if suite.seconds > 30.0 {
        text += "\neach verdict runs it several times, so name a quicker command if there is one";
    }
    text
}
