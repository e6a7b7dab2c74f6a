//! The options of `fix`, and those that `build` shares.

use std::path::PathBuf;
use std::time::Duration;

use switchback_workflows::{Defaults, FixOptions, Result, Workspace};

use super::{Args, LONGEST_ISSUE, WorkerArgs, description, seconds};

#[derive(clap::Args)]
pub(crate) struct FixArgs {
    /// What you know about the bug
    text: Option<String>,
    /// A file that describes the bug; if no test is red, a worker first writes one from it
    #[arg(long, value_name = "FILE")]
    issue: Option<PathBuf>,
    /// Mend only this test, or those in this file, class or module; may be repeated
    #[arg(long = "test", value_name = "ID")]
    tests: Vec<String>,
    /// Write a test for the described bug even if others are red; those may stay red
    #[arg(long, conflicts_with = "tests")]
    reproduce: bool,
    #[command(flatten)]
    pub(crate) search: SearchArgs,
}

#[derive(clap::Args)]
pub(crate) struct SearchArgs {
    #[command(flatten)]
    workers: WorkerArgs,
    /// Let an agent edit a private copy; it gets the task on standard input, and in $SWITCHBACK_TASK
    #[arg(long, value_name = "CMD")]
    agent: Option<String>,
    /// The same for an agent that speaks the Agent Client Protocol
    #[arg(long, value_name = "CMD")]
    acp_agent: Option<String>,
    /// The most that calls to models may cost, in US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<f64>,
    /// A model's dollars for a million tokens of prompt and of reply; may be repeated
    #[arg(long, value_name = "MODEL=IN,OUT", value_parser = price)]
    price: Vec<(String, [f64; 2])>,
    /// Make each call anew, even if an earlier run has its reply
    #[arg(long)]
    fresh: bool,
    /// Do not try the built-in repair templates
    #[arg(long)]
    no_templates: bool,
    /// Time for the whole run [default: 300; for `heal`, 900; for `build`, 1800]
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    time: Option<Duration>,
    /// The most calls to models, a worker command and agents [default: 50; for `build`, 150]
    #[arg(long, value_name = "N")]
    max_calls: Option<usize>,
    /// How to search: mcts, best-first or best-of-n [default: mcts]
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    /// The same seed repeats a search [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// States to test at once [default: one for each core, up to 8]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
    /// Write the patch into the work tree
    #[arg(long)]
    pub(crate) apply: bool,
    /// The test command [default: from switchback.toml, or detected]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl FixArgs {
    /// Builds the options of a fix from the flags and the settings. `time` is the default time limit, in seconds.
    pub(crate) fn resolve(&self, workspace: &Workspace, args: &Args, time: u64) -> Result<FixOptions> {
        let mut options = self.search.resolve(workspace, args, time, FixOptions::default().max_calls)?;
        options.text = description(&args.dir, &self.text, &self.issue, LONGEST_ISSUE)?;
        options.tests = self.tests.clone();
        options.reproduce = self.reproduce;
        Ok(options)
    }
}

impl SearchArgs {
    pub(crate) fn for_fix(&self, workspace: &Workspace, args: &Args) -> Result<FixOptions> {
        let usual = FixOptions::default();
        self.resolve(workspace, args, usual.time.as_secs(), usual.max_calls)
    }

    pub(crate) fn for_build(&self, workspace: &Workspace, args: &Args) -> Result<FixOptions> {
        self.resolve(workspace, args, 1800, 150)
    }

    pub(crate) fn names_a_worker(&self) -> bool {
        [self.workers.model.first(), self.workers.worker_cmd.as_ref(), self.agent.as_ref(), self.acp_agent.as_ref()]
            .iter()
            .any(Option::is_some)
    }

    /// Builds the options of a search. `time` (in seconds) and `calls` are the limits to use if no flag or setting
    /// gives them.
    fn resolve(&self, workspace: &Workspace, args: &Args, time: u64, calls: usize) -> Result<FixOptions> {
        let mut usual = FixOptions::default();
        let mut flags = Defaults::default();
        usual.time = Duration::from_secs(time);
        usual.max_calls = calls;
        usual.servers = !args.no_servers;
        usual.command = self.command.clone();
        usual.prices = self.price.clone();
        usual.fresh = self.fresh;
        usual.seed = self.seed.unwrap_or(usual.seed);
        flags.templates = self.no_templates.then_some(false);
        flags.model = Some(self.workers.model.clone()).filter(|models| !models.is_empty());
        flags.base_url = self.workers.base_url.clone();
        flags.effort = self.workers.effort.clone();
        flags.tools = self.workers.tools;
        flags.worker_cmd = self.workers.worker_cmd.clone();
        flags.worker_timeout = self.workers.worker_timeout;
        flags.agent = self.agent.clone();
        flags.acp_agent = self.acp_agent.clone();
        flags.time = self.time;
        flags.max_calls = self.max_calls;
        flags.max_cost = self.max_cost;
        flags.policy = self.policy.clone();
        flags.jobs = self.jobs.and_then(|jobs| usize::from(jobs).try_into().ok());
        workspace
            .options(usual, &flags)
            .and_then(|option| self.workers.address_fits(option.model.as_ref()).map(|()| option))
    }
}

pub(crate) fn dollars(text: &str) -> Result<f64, String> {
    match text.trim().trim_start_matches('$').parse() {
        Ok(dollars @ 0.0..=1e6) => Ok(dollars),
        _ => Err("expected US dollars, such as 0.50".into()),
    }
}

fn price(text: &str) -> Result<(String, [f64; 2]), String> {
    let parts = text.rsplit_once('=').and_then(|(model, prices)| Some((model, prices.split_once(',')?)));
    let (model, (input, output)) = parts.ok_or("expected a model and two prices, such as openai/mine=0.5,2")?;
    Ok((model.trim().into(), [dollars(input)?, dollars(output)?]))
}
