//! `switchback man`.

use clap::CommandFactory;
use switchback_error::Context;
use switchback_workflows::Result;

use crate::CommandOutput;
use crate::args::Args;

/// Renders one manual page, with a section for each command.
pub(crate) fn run() -> Result<CommandOutput> {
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
                .map(|line| if line.starts_with(".SH") { ".PP\n".into() } else { format!("{line}\n") })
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
    render().context("cannot write the manual page")?;
    Ok(CommandOutput::of_text(page))
}
