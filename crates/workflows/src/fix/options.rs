//! What a run is asked to do, and who is to do it.

use std::sync::Arc;
use std::time::Duration;

use switchback_events::{Error, Result};
use switchback_search::POLICIES;
use switchback_state::Project;
use switchback_workers::{AgentWorker, CostBudget, ModelWorker, Price, Templates, Worker};

use crate::config::Config;
use crate::workers;

/// The options of `switchback fix`. Start from the default, and set fields.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FixOptions {
    /// What the user knows about the bug. Workers read it, and it steers the ranking of suspects. If no test is
    /// red, a worker is asked to write one from it.
    pub text: String,
    /// The test command. Empty to take it from `switchback.toml`, or detect it.
    pub command: Vec<String>,
    /// The tests to mend. Empty for every red one.
    pub tests: Vec<String>,
    pub templates: bool,
    pub worker_command: Option<String>,
    /// `PROVIDER/NAME`.
    pub model: Option<String>,
    /// Others to ask when the cheaper ones do not get on.
    pub more_models: Vec<String>,
    /// For `model`, and the others of its provider.
    pub base_url: Option<String>,
    /// By model, in US dollars for a million tokens: of the prompt, and of the reply.
    pub prices: Vec<(String, [f64; 2])>,
    /// In US dollars, for all models together.
    pub max_cost: Option<f64>,
    /// Commands of agents that edit files: one that reads its task, and one that speaks the Agent Client Protocol.
    pub agent: Option<String>,
    pub acp_agent: Option<String>,
    /// For one attempt of an agent. `None` for all the time that the run has.
    pub agent_timeout: Option<Duration>,
    /// Make each call anew, even if an earlier run has its reply.
    pub fresh: bool,
    /// For one call to a model or a worker command.
    pub worker_timeout: Duration,
    /// For the whole run.
    pub time: Duration,
    pub max_calls: usize,
    pub policy: String,
    pub seed: u64,
    pub jobs: usize,
    /// Use the language servers that are installed.
    pub servers: bool,
}

impl Default for FixOptions {
    fn default() -> Self {
        Self {
            text: String::new(),
            command: Vec::new(),
            tests: Vec::new(),
            templates: true,
            worker_command: None,
            model: None,
            more_models: Vec::new(),
            base_url: None,
            prices: Vec::new(),
            max_cost: None,
            agent: None,
            acp_agent: None,
            agent_timeout: None,
            fresh: false,
            worker_timeout: Duration::from_secs(120),
            time: Duration::from_secs(300),
            max_calls: 50,
            policy: POLICIES[0].name.into(),
            seed: 0,
            jobs: std::thread::available_parallelism().map_or(1, usize::from).min(8),
            servers: true,
        }
    }
}

impl FixOptions {
    /// The cheapest first: templates, the worker command, models by price, and agents. `spent` is in dollars.
    pub(crate) fn workers(&self, project: &Project, config: &Config, spent: f64) -> Result<Vec<Box<dyn Worker>>> {
        let mut all = workers::metered(project, self.worker_command.as_deref(), None, None, self.worker_timeout)?;
        if self.templates {
            all.insert(0, Box::new(Templates));
        }
        all.extend(self.models(spent)?.into_iter().map(|it| Box::new(it) as Box<dyn Worker>));
        for (line, acp) in [(&self.agent, false), (&self.acp_agent, true)] {
            let Some(line) = line.clone() else { continue };
            if self.max_cost.is_some() {
                return Err(Error::new("switchback cannot see what an agent spends, so it cannot keep to --max-cost")
                    .hint("use the agent's own limit, and --max-calls for the number of attempts"));
            }
            let tests = if self.command.is_empty() { &config.test.command } else { &self.command }.join(" ");
            let cwd = project.cwd.clone();
            let dir = project.relative(&project.cwd).unwrap_or_default().into();
            all.push(Box::new(AgentWorker {
                line,
                acp,
                cwd,
                dir,
                tests,
                timeout: self.agent_timeout.unwrap_or(self.time),
            }));
        }
        if all.is_empty() {
            return Err(Error::new("without templates there is no worker")
                .hint("add --model, --worker-cmd or --agent, or leave out --no-templates"));
        }
        Ok(all)
    }

    fn models(&self, spent: f64) -> Result<Vec<ModelWorker>> {
        let names: Vec<_> = self.model.iter().chain(&self.more_models).collect();
        if let Some((stranger, _)) = self.prices.iter().find(|(name, _)| !names.contains(&name)) {
            return Err(Error::new(format!("there is a price for `{stranger}`, which is not a model of this run"))
                .hint("write the name as it is after --model"));
        }
        let cost_budget = self.max_cost.map(|it| Arc::new(CostBudget::new((it - spent).max(0.0))));
        let mut models = Vec::<ModelWorker>::new();
        let provider = |name: &str| name.split('/').next().map(str::to_lowercase);
        for name in &names {
            let url = self.base_url.as_deref().filter(|_| provider(name) == provider(names[0]));
            let mut model = ModelWorker::new(name, url, self.worker_timeout)?;
            let given =
                self.prices.iter().rfind(|it| it.0 == **name).map(|&(_, [input, output])| Price { input, output });
            model.price = given.or(model.price);
            model.cost_budget = cost_budget.clone();
            if cost_budget.is_some() && model.price.is_none() {
                return Err(Error::new(format!("{name} has no known price, so --max-cost cannot be kept")).hint(
                    format!("add `--price {name}=IN,OUT`, in dollars for a million tokens, or use --max-calls"),
                ));
            }
            if models.iter().all(|it| it.name() != *name) {
                models.push(model);
            }
        }
        let cost = |it: &ModelWorker| {
            it.price.map_or(if it.is_on_this_machine() { 0.0 } else { f64::MAX }, |it| it.input * 4.0 + it.output)
        };
        models.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        Ok(models)
    }
}
