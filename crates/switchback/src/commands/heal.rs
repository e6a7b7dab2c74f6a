//! `switchback heal`.

use serde_json::json;
use switchback_workflows::{Forge, HealOptions, PublishOptions, Result, Stop, Workspace, heal, publish};

use crate::args::{Args, FixArgs};
use crate::report::{self};
use crate::running::{EndedRun, drive_run};
use crate::terminal::{escape_control, print_stderr};
use crate::{COULD_NOT_RUN, CommandOutput};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback heal
  switchback heal --good v2.1.0 --test test_parse
  switchback heal --publish --model anthropic/claude-sonnet-5-5 --max-cost 1

Exit status: 0 mended or not red, 1 flaky, a broken environment or no fix, 2 could not run, 3 needs review or is only a revert.")]
pub(crate) struct HealArgs {
    /// A revision on which the tests are known to have passed [default: searched for]
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// The branch that is red [default: the one that is checked out]
    #[arg(long, value_name = "BRANCH")]
    target: Option<String>,
    /// Push, and open or update the pull request, or an issue if there is no fix; it uses `gh` or `glab`
    #[arg(long, visible_alias = "push")]
    publish: bool,
    /// Where to push [default: origin]
    #[arg(long, value_name = "NAME", requires = "publish")]
    remote: Option<String>,
    /// [default: by the remote's address]
    #[arg(long, value_enum, ignore_case = true, requires = "publish")]
    forge: Option<ForgeArg>,
    #[command(flatten)]
    fix: FixArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum ForgeArg {
    Github,
    Gitlab,
}

impl HealArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let search = self.fix.resolve(workspace, args, 900)?;
        let mut options = HealOptions::default();
        let mut how = PublishOptions::default();
        options.good = self.good.clone();
        options.target = self.target.clone();
        how.remote = self.remote.clone();
        how.forge = self.forge.map(|forge| if forge == ForgeArg::Gitlab { Forge::GitLab } else { Forge::GitHub });
        let EndedRun { output: mut answer, run, cancel } =
            drive_run(workspace, args, self.fix.search.apply, &|cancel, progress| {
                heal(workspace, &options, &search, cancel, progress)
            })?;
        if !self.publish || run.stop == Some(Stop::Interrupted) {
            return Ok(answer);
        }
        match publish(workspace, &run, &how, &cancel) {
            Ok(published) => {
                let said = published.iter().map(|item| {
                    format!(
                        "\n{} the {}: {}\n",
                        if item.updated { "Updated" } else { "Opened" },
                        item.kind,
                        escape_control(&item.url)
                    )
                });
                answer.text.extend(String::from_iter(said).bytes());
                answer.json["published"] = json!(published);
            }
            // Publishing failed, but the branch and the text still exist, so report the run too.
            Err(error) => {
                print_stderr(&report::error(&error));
                answer.json["error"] = json!(error);
                answer.status = COULD_NOT_RUN;
            }
        }
        Ok(answer)
    }
}
