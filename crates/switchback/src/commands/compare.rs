//! `switchback compare`.

use std::path::PathBuf;

use serde_json::json;
use switchback_text as text;
use switchback_workflows::{CompareOptions, Compared, Difference, RankedPatch, Result, Verdict, Workspace, compare};

use crate::args::{Args, read_patch};
use crate::progress::ProgressDisplay;
use crate::report::{BOLD, DIM, MOST, count, section, word};
use crate::terminal::{escape_control, paint};
use crate::{CommandOutput, on_interrupt, verdict};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback compare claude.diff codex.diff cursor.diff
  switchback compare a.diff b.diff --test test_parse -- pytest tests/unit

Exit status: that of `verify` for the best patch.")]
pub(crate) struct CompareArgs {
    /// The patches, each of which applies to the work tree
    #[arg(required = true, value_name = "PATCH")]
    patches: Vec<PathBuf>,
    /// A test that must be green with a patch; may be repeated
    #[arg(long = "test", value_name = "ID")]
    tests: Vec<String>,
    /// The test command [default: from switchback.toml, or detected]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl CompareArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        let mut options = CompareOptions::default();
        for path in &self.patches {
            options.patches.push((path.to_string_lossy().into_owned(), read_patch(&args.dir, path)?));
        }
        options.tests = self.tests.clone();
        options.command = self.command.clone();
        let progress = ProgressDisplay::start();
        let compared = compare(workspace, &options, &on_interrupt()?, &|phase| progress.say(phase));
        drop(progress);
        let compared = compared?;
        let status = verdict::status(compared.ranking.first().map(|best| best.verdict));
        Ok(CommandOutput { json: json!(compared), text: describe(&compared).into(), status })
    }
}

fn describe(compared: &Compared) -> String {
    let width = compared.ranking.iter().map(|patch| patch.patch.chars().count()).max().unwrap_or(0);
    let row = |patch: &RankedPatch| {
        let finding = patch.verification.as_ref().and_then(|it| it.findings.first()).map(|finding| finding.summary());
        let why = finding.or(patch.error.as_ref().map(ToString::to_string)).unwrap_or_default();
        let row = format!("group {}  {:width$}  {:8}  {why}", patch.group, patch.patch, word(patch.verdict));
        row.trim_end().to_owned()
    };
    let difference = |difference: &Difference| {
        let outcomes = difference.outcomes.iter().map(|it| format!("\n{}: {}", text::list(&it.patches), it.outcome));
        format!("{} in {}{}", difference.input, difference.path, outcomes.collect::<String>())
    };
    let running = compared.ranking.iter().filter(|patch| patch.verdict != Verdict::Rejected).count();
    let agreement = (running > 1 && compared.inputs > 0 && compared.differences.is_empty())
        .then(|| format!("The patches that are not rejected give the same on {}.\n", count(compared.inputs, "input")));
    let headline = match &compared.best {
        Some(best) => format!("Best: {}", escape_control(best)),
        None => "Every patch is rejected".into(),
    };
    let parts = [
        section("Ranking", compared.ranking.iter().map(row).collect(), MOST),
        section("Where they differ", compared.differences.iter().map(difference).collect(), 3),
        agreement.unwrap_or_default(),
        section("Not checked", compared.unchecked.clone(), MOST),
        format!("{} {}\n", paint(BOLD, &headline), paint(DIM, &format!("({:.1} s)", compared.seconds))),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}
