//! `init`, `trust`, `completions` and `man`.

use clap::CommandFactory;
use serde_json::json;
use switchback_events::Context;
use switchback_workflows::{Error, InitOptions, Result, TriedSuite, Workspace, init};

use crate::args::Args;
use crate::progress::ProgressDisplay;
use crate::report::section;
use crate::terminal::{complain, escape_control};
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
        let why = |it: &Error| format!("{it}\n({})", it.hint.as_deref().unwrap_or("see `switchback doctor`"));
        let tried = |it: &TriedSuite| {
            let outcome = it
                .error
                .as_ref()
                .map_or(format!("{} green and {} red, in {:.1} s", it.green, it.red, it.seconds), |it| {
                    format!("left out: {}", why(it))
                });
            let blocked = it.blocked.iter().map(|it| format!("\nsome fail because of the sandbox: {}", why(it)));
            let slow = (it.seconds > 30.0)
                .then(|| "\neach verdict runs it several times, so name a quicker command if there is one".into());
            format!("`{}` in {}: {outcome}{}", it.command.join(" "), it.dir, String::from_iter(blocked.chain(slow)))
        };
        let next = if done.suites.iter().any(|it| it.red > 0) {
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

pub(crate) fn trust(workspace: &Workspace, revoke: bool) -> Result<CommandOutput> {
    let settings = if revoke { Vec::new() } else { workspace.untrusted()? };
    workspace.trust(!revoke)?;
    let said = if revoke {
        "switchback.toml is no longer trusted.\n"
    } else {
        "switchback.toml is trusted until a setting in it changes.\n"
    };
    let text = section("Now in effect", settings.clone(), usize::MAX) + said;
    Ok(CommandOutput { json: json!({ "trusted": !revoke, "settings": settings }), text: text.into(), status: 0 })
}

/// A file that cannot be read is for the command itself to complain of.
pub(crate) fn warn_of_untrusted(workspace: &Workspace, args: &Args) {
    let listed = section(
        "switchback.toml is not trusted, so these have no effect",
        workspace.untrusted().unwrap_or_default(),
        usize::MAX,
    );
    if !listed.is_empty() {
        complain(&format!("{listed}Read the file, and run `{} trust`.\n", args.invocation()));
    }
}

pub(crate) fn completions(shell: clap_complete::Shell) -> CommandOutput {
    let mut text = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "switchback", &mut text);
    printed(text)
}

/// One page, with a section for each command.
pub(crate) fn man() -> Result<CommandOutput> {
    let mut top = Args::command().disable_help_subcommand(true);
    let mut page = Vec::new();
    top.build();
    let mut render = || -> std::io::Result<()> {
        let whole = clap_mangen::Man::new(top.clone());
        whole.render_title(&mut page)?;
        whole.render_name_section(&mut page)?;
        whole.render_synopsis_section(&mut page)?;
        whole.render_options_section(&mut page)?;
        for command in [&top].into_iter().chain(top.get_subcommands()) {
            let own = |arg: clap::Arg| if arg.is_global_set() || arg.get_id() == "help" { arg.hide(true) } else { arg };
            let man = clap_mangen::Man::new(command.clone().mut_args(own));
            let mut part = Vec::new();
            man.render_description_section(&mut part)?;
            if !command.has_subcommands() {
                man.render_synopsis_section(&mut part)?;
                man.render_options_section(&mut part)?;
            }
            part.extend(b".PP\n.nf\n");
            man.render_extra_section(&mut part)?;
            let lines = String::from_utf8_lossy(&part)
                .lines()
                .map(|it| if it.starts_with(".SH") { ".PP\n".into() } else { format!("{it}\n") })
                .collect::<String>();
            let title = if command.has_subcommands() {
                "DESCRIPTION".into()
            } else {
                format!("\"switchback {}\"", command.get_name())
            };
            page.extend(format!(".SH {title}\n{lines}.fi\n").bytes());
        }
        Ok(())
    };
    render().context("cannot write the manual page").map(|()| printed(page))
}

fn printed(text: Vec<u8>) -> CommandOutput {
    CommandOutput { json: json!({ "text": String::from_utf8_lossy(&text) }), text, status: 0 }
}
