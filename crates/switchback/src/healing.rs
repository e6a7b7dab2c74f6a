//! `heal`.

use serde_json::json;
use switchback_workflows::{Forge, HealOptions, PublishOptions, Result, Stop, Workspace, heal, publish};

use crate::args::{Args, FixArgs};
use crate::running::conduct;
use crate::terminal::{complain, harmless};
use crate::{Answer, COULD_NOT_RUN, report};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback heal
  switchback heal --good v2.1.0 --test test_parse
  switchback heal --publish --model anthropic/claude-sonnet-4-5 --max-cost 1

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
    forge: Option<Service>,
    #[command(flatten)]
    fix: FixArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Service {
    Github,
    Gitlab,
}

impl HealArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<Answer> {
        let (search, mut options, mut how) =
            (self.fix.resolve(workspace, args, 900)?, HealOptions::default(), PublishOptions::default());
        (options.good, options.target, how.remote) = (self.good.clone(), self.target.clone(), self.remote.clone());
        how.forge = self.forge.map(|it| if it == Service::Gitlab { Forge::GitLab } else { Forge::GitHub });
        let (mut answer, run, cancel) = conduct(workspace, args, self.fix.search.apply, &|cancel, progress| {
            heal(workspace, &options, &search, cancel, progress)
        })?;
        if !self.publish || run.stop == Some(Stop::Interrupted) {
            return Ok(answer);
        }
        match publish(workspace, &run, &how, &cancel) {
            Ok(published) => {
                let said = published.iter().map(|it| {
                    format!(
                        "\n{} the {}: {}\n",
                        if it.updated { "Updated" } else { "Opened" },
                        it.kind,
                        harmless(&it.url)
                    )
                });
                answer.text.extend(String::from_iter(said).bytes());
                answer.json["published"] = json!(published);
            }
            // The branch and the text are still there.
            Err(error) => {
                complain(&report::error(&error));
                (answer.json["error"], answer.status) = (json!(error), COULD_NOT_RUN);
            }
        }
        Ok(answer)
    }
}
