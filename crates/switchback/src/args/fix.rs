//! The options of `fix`, and those that `build` shares.

use std::path::PathBuf;
use std::time::Duration;

use switchback_workflows::{FixOptions, Result};

use super::{Args, LONGEST_ISSUE, Workers, description, seconds};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchback fix
  switchback fix --apply -- uv run pytest tests/unit
  switchback fix --model anthropic/claude-sonnet-4-5 --max-calls 10
  switchback fix --model openai/local --base-url http://127.0.0.1:8080/v1
  switchback fix --issue bug.md --model openai/gpt-5-mini --model openai/gpt-5 --max-cost 0.50
  switchback fix --agent 'aider --yes-always --message-file \"$SWITCHBACK_TASK_FILE\"' --max-calls 4")]
pub(crate) struct FixArgs {
    /// What you know about the bug
    text: Option<String>,
    /// A file that describes the bug; if no test is red, a worker first writes one from it
    #[arg(long, value_name = "FILE")]
    issue: Option<PathBuf>,
    /// Mend only this test, or those in this file, class or module; may be repeated
    #[arg(long = "test", value_name = "ID")]
    tests: Vec<String>,
    #[command(flatten)]
    pub(crate) search: SearchArgs,
}

#[derive(clap::Args)]
pub(crate) struct SearchArgs {
    #[command(flatten)]
    workers: Workers,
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
    /// Time for the whole run [default: 300; for `build`, 1800]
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
    pub(crate) fn resolve(&self, args: &Args) -> Result<FixOptions> {
        let mut options = self.search.for_fix(args);
        options.text = description(&args.dir, &self.text, &self.issue, LONGEST_ISSUE)?;
        options.tests = self.tests.clone();
        Ok(options)
    }
}

impl SearchArgs {
    pub(crate) fn for_fix(&self, args: &Args) -> FixOptions {
        let usual = FixOptions::default();
        self.resolve(args, usual.time, usual.max_calls)
    }

    pub(crate) fn for_build(&self, args: &Args) -> FixOptions {
        self.resolve(args, Duration::from_secs(1800), 150)
    }

    /// `time` and `calls` are the defaults.
    fn resolve(&self, args: &Args, time: Duration, calls: usize) -> FixOptions {
        let mut options = FixOptions::default();
        options.servers = !args.no_servers;
        options.command = self.command.clone();
        options.templates = !self.no_templates;
        options.worker_command = self.workers.worker_cmd.clone();
        options.model = self.workers.model.first().cloned();
        options.more_models = self.workers.model.iter().skip(1).cloned().collect();
        options.prices = self.price.clone();
        options.max_cost = self.max_cost;
        options.agent = self.agent.clone();
        options.acp_agent = self.acp_agent.clone();
        options.agent_timeout = self.workers.worker_timeout;
        options.fresh = self.fresh;
        options.base_url = self.workers.base_url.clone();
        options.worker_timeout = self.workers.worker_timeout.unwrap_or(options.worker_timeout);
        options.time = self.time.unwrap_or(time);
        options.max_calls = self.max_calls.unwrap_or(calls);
        options.policy = self.policy.clone().unwrap_or(options.policy);
        options.seed = self.seed.unwrap_or(options.seed);
        options.jobs = self.jobs.map_or(options.jobs, usize::from);
        options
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
