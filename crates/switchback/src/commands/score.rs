//! `switchback score`.

use serde_json::json;
use switchback_workflows::{Result, Score, Workspace, score};

use crate::CommandOutput;
use crate::report::BOLD;
use crate::terminal::paint;

#[derive(clap::Args)]
pub(crate) struct ScoreArgs {
    /// Ids of runs, or their starts [default: all of this repository's]
    runs: Vec<String>,
    /// The most worker calls for each problem
    #[arg(long, value_name = "N", default_value = "50", value_parser = clap::value_parser!(u16))]
    max_calls: u16,
}

impl ScoreArgs {
    pub(crate) fn run(&self, workspace: &Workspace) -> Result<CommandOutput> {
        let scores = score(workspace, &self.runs, self.max_calls.into())?;
        Ok(CommandOutput::of(json!({ "scores": scores }), table(&scores)))
    }
}

fn table(scores: &[Score]) -> String {
    let row = |score: &Score| {
        let fixed = format!("{} of {}", score.fixed, score.problems);
        format!("{:12}{:7}{fixed:>10}{:>7}{:>12}\n", score.policy, score.value, score.worker_calls, score.unrecorded)
    };
    format!(
        "{}\n{}",
        paint(BOLD, "policy      value       fixed  calls  unrecorded"),
        scores.iter().map(row).collect::<String>()
    )
}
