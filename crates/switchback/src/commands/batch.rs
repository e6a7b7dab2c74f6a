//! `switchback batch`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use switchback_workflows::{BatchOptions, Error, Result, Workspace, batch};

use crate::args::{self, Args, SearchArgs};
use crate::progress::ProgressDisplay;
use crate::report::{MOST, section};
use crate::terminal::escape_control;
use crate::{CommandOutput, NEGATIVE, on_interrupt};

#[derive(clap::Args)]
#[command(after_help = "--time, --max-calls and --max-cost are for each task. Run the same command again to go on.

Example:
  switchback batch tasks.jsonl --out results --model openai/gpt-6-luna --total-cost 20")]
pub(crate) struct BatchArgs {
    /// JSON Lines, a task each: id, repository, revision, setup, issue, tests; or SWE-bench's names
    file: PathBuf,
    /// The folder for results.jsonl and predictions.jsonl [default: kept with the runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A folder of clones, each named owner/name or owner__name
    #[arg(long, value_name = "DIR")]
    repos: Option<PathBuf>,
    /// Time for all tasks together
    #[arg(long, value_name = "SECS", value_parser = args::seconds)]
    total_time: Option<Duration>,
    /// The same for calls
    #[arg(long, value_name = "N")]
    total_calls: Option<usize>,
    /// The same for US dollars
    #[arg(long, value_name = "USD", value_parser = args::dollars)]
    total_cost: Option<f64>,
    /// For a task that names no tests, write one for its issue even if others are red
    #[arg(long)]
    reproduce: bool,
    /// Run nothing; write the results of what has been run
    #[arg(long)]
    collect: bool,
    #[command(flatten)]
    search: SearchArgs,
}

impl BatchArgs {
    pub(crate) fn run(&self, workspace: &Workspace, args: &Args) -> Result<CommandOutput> {
        if self.search.apply {
            return Err(Error::new("each task of a batch has a clone that is thrown away").hint("leave out --apply"));
        }
        let mut options = BatchOptions::default();
        let from_here = |path: &PathBuf| args.dir.join(path);
        options.file = args.dir.join(&self.file);
        options.out = self.out.as_ref().map(from_here);
        options.repositories = self.repos.as_ref().map(from_here);
        options.time = self.total_time;
        options.calls = self.total_calls;
        options.cost = self.total_cost;
        options.collect = self.collect;
        let progress = ProgressDisplay::start();
        let last = Mutex::new(String::new());
        let say = |number: usize, count: usize, id: &str, phase: &str| {
            let line = format!("task {number} of {count}, {id}: {phase}");
            let mut last = last.lock();
            if *last != line && !phase.is_empty() {
                progress.say(&line);
                *last = line;
            }
        };
        let mut each = self.search.for_fix(workspace, args)?;
        each.reproduce = self.reproduce;
        let done = batch(workspace, &options, &each, &on_interrupt()?, &say)?;
        let mut counts = BTreeMap::new();
        for result in done.results.iter() {
            *counts.entry(&*result.status).or_insert(0) += 1;
        }
        let errors = done.results.iter().filter_map(|result| {
            let error = result.error.as_ref()?;
            Some(format!("{}: {error}\n({})", result.id, error.hint.as_deref().unwrap_or("run it alone with `fix`")))
        });
        let tally = Vec::from_iter(counts.iter().map(|(status, count)| format!("{count} {status}"))).join(", ");
        let text = section("Errors", errors.collect(), MOST)
            + &escape_control(&format!("{tally}. The results are in {}\n", done.out.display()));
        let status = if counts.keys().all(|key| ["fixed", "nothing-to-fix"].contains(key)) { 0 } else { NEGATIVE };
        Ok(CommandOutput { json: json!(done), text: text.into(), status })
    }
}
