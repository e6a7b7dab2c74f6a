//! `switchback verify`.

use std::path::{Path, PathBuf};

use switchback_workflows::{Result, VerifyOptions, Workspace, verify};

use crate::args::{Args, ChangeArgs, LONGEST_ISSUE, WorkerArgs, description};
use crate::progress::ProgressDisplay;
use crate::{CommandOutput, abandon, on_interrupt, verdict};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback verify
  switchback verify --affected
  switchback verify --base origin/main --sarif findings.sarif --markdown comment.md
  switchback verify --patch agent.diff --test test_parse

Exit status: 0 accepted, 1 rejected, 2 could not run, 3 needs review.")]
pub(crate) struct VerifyArgs {
    /// The task that the change is for; a model or a worker command then checks the one against the other
    text: Option<String>,
    /// A file that describes the task
    #[arg(long, value_name = "FILE")]
    issue: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) change: ChangeArgs,
    /// A test that must be green with the change; may be repeated
    #[arg(long = "test", value_name = "ID")]
    tests: Vec<String>,
    /// Run no test, and use only the gates that read
    #[arg(long = "static", conflicts_with = "tests")]
    static_only: bool,
    /// Run only the tests that the change can reach
    #[arg(long, conflicts_with = "static_only")]
    affected: bool,
    /// Write a patch with tests that pin the changes of behaviour that no test pins yet
    #[arg(long, value_name = "FILE", conflicts_with = "static_only")]
    write_tests: Option<PathBuf>,
    #[command(flatten)]
    workers: WorkerArgs,
    /// The test command [default: from the base's switchback.toml, or detected]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl VerifyArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let resolved = self.resolve(&args.dir)?;
        if resolved.static_only {
            let workspace = args.workspace()?;
            let outcome = abandon::on_signal(move |cancel| verify(&workspace, &resolved, cancel, &|_| {}))?;
            return verdict::answer(&outcome, &self.change, args);
        }
        let progress = ProgressDisplay::start();
        let outcome = verify(workspace, &resolved, &on_interrupt()?, &|phase| progress.say(phase));
        drop(progress);
        let mut outcome = outcome?;
        if let Some(path) = &self.write_tests {
            args.write(path, outcome.pinning_tests.as_deref().unwrap_or_default())?;
            outcome.notes.push(match outcome.pinning_tests {
                Some(_) => format!(
                    "{} has tests that expect what the change does; read them, and then `git apply` it",
                    path.display()
                ),
                None => format!(
                    "{} is empty: no unpinned call was found that a test can make with plain values",
                    path.display()
                ),
            });
        }
        verdict::answer(&outcome, &self.change, args)
    }

    fn resolve(&self, dir: &Path) -> Result<VerifyOptions> {
        let mut options = VerifyOptions::default();
        options.text = description(dir, &self.text, &self.issue, LONGEST_ISSUE)?;
        options.base = self.change.base.clone();
        options.patch = self.change.patch(dir)?;
        options.command = self.command.clone();
        options.tests = self.tests.clone();
        options.static_only = self.static_only;
        options.affected = self.affected;
        options.write_tests = self.write_tests.is_some();
        options.waivers = self.change.waive.clone();
        options.worker_command = self.workers.worker_cmd.clone();
        options.model = self.workers.only_model()?;
        options.base_url = self.workers.base_url.clone();
        options.effort = self.workers.effort.clone();
        options.worker_timeout = self.workers.worker_timeout;
        Ok(options)
    }
}
