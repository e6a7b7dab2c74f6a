//! The options of a run, as one flat struct for programs that embed switchback.

use std::time::Duration;

use switchback_runs::{CommonOptions, RunLimits, SearchOptions, TaskOptions, WorkerOptions};
use switchback_settings::Defaults;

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
    /// Whether to have a test written from `text` even if others are red. Those may then stay red.
    pub reproduce: bool,
    pub templates: bool,
    pub worker_command: Option<String>,
    /// The model, as `PROVIDER/NAME`.
    pub model: Option<String>,
    /// Further models to ask when the cheaper ones make no progress.
    pub more_models: Vec<String>,
    /// The API's base URL for `model`, and for other models of the same provider.
    pub base_url: Option<String>,
    /// How hard the models reason: `none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`.
    pub effort: Option<String>,
    /// Whether the models get tools to look around with. With `None`, all but small ones do.
    pub tools: Option<bool>,
    /// Each model's prices in US dollars per million tokens: for the prompt, and for the reply.
    pub prices: Vec<(String, [f64; 2])>,
    /// The cost limit in US dollars, for all models together.
    pub max_cost: Option<f64>,
    /// The command of an agent that reads its task and edits files. `acp_agent` is the command of one that speaks the
    /// Agent Client Protocol.
    pub agent: Option<String>,
    pub acp_agent: Option<String>,
    /// The timeout for one attempt by an agent. With `None`, it may use all of the run's time.
    pub agent_timeout: Option<Duration>,
    /// Make every call again, even if an earlier run has cached its reply.
    pub fresh: bool,
    /// The timeout for one call to a model or a worker command.
    pub worker_timeout: Duration,
    /// The time limit for the whole run.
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
        let CommonOptions { task, workers, limits, search } = CommonOptions::default();
        Self {
            text: task.text,
            command: task.command,
            tests: task.tests,
            reproduce: task.reproduce,
            templates: workers.templates,
            worker_command: workers.worker_command,
            model: workers.model,
            more_models: workers.more_models,
            base_url: workers.base_url,
            effort: workers.effort,
            tools: workers.tools,
            prices: workers.prices,
            agent: workers.agent,
            acp_agent: workers.acp_agent,
            agent_timeout: workers.agent_timeout,
            worker_timeout: workers.worker_timeout,
            fresh: workers.fresh,
            time: limits.time,
            max_calls: limits.max_calls,
            max_cost: limits.max_cost,
            policy: search.policy,
            seed: search.seed,
            jobs: search.jobs,
            servers: search.servers,
        }
    }
}

impl FixOptions {
    /// Converts these options into the grouped form that a run stores.
    pub(crate) fn grouped(self) -> CommonOptions {
        CommonOptions {
            task: TaskOptions { text: self.text, command: self.command, tests: self.tests, reproduce: self.reproduce },
            workers: WorkerOptions {
                templates: self.templates,
                worker_command: self.worker_command,
                model: self.model,
                more_models: self.more_models,
                base_url: self.base_url,
                effort: self.effort,
                tools: self.tools,
                prices: self.prices,
                agent: self.agent,
                acp_agent: self.acp_agent,
                agent_timeout: self.agent_timeout,
                worker_timeout: self.worker_timeout,
                fresh: self.fresh,
            },
            limits: RunLimits { time: self.time, max_calls: self.max_calls, max_cost: self.max_cost },
            search: SearchOptions { policy: self.policy, seed: self.seed, jobs: self.jobs, servers: self.servers },
        }
    }

    /// Overrides each option that `defaults` sets.
    pub(crate) fn take(&mut self, defaults: &Defaults) {
        if let Some(models) = &defaults.model {
            let mut models = models.iter().filter(|model| !model.is_empty()).cloned();
            let provider = |model: &Option<String>| Some(model.as_ref()?.split('/').next()?.to_lowercase());
            let earlier = std::mem::replace(&mut self.model, models.next());
            // If the provider changes, drop the base URL, so that one provider's key is not sent to another's address.
            self.base_url.take_if(|_| earlier.is_some() && provider(&earlier) != provider(&self.model));
            self.more_models = models.collect();
        }
        for (ours, theirs) in [
            (&defaults.base_url, &mut self.base_url),
            (&defaults.effort, &mut self.effort),
            (&defaults.worker_cmd, &mut self.worker_command),
            (&defaults.agent, &mut self.agent),
            (&defaults.acp_agent, &mut self.acp_agent),
        ] {
            *theirs = ours.clone().or(theirs.take()).filter(|value| !value.is_empty());
        }
        self.tools = defaults.tools.or(self.tools);
        self.templates = defaults.templates.unwrap_or(self.templates);
        self.policy = defaults.policy.clone().unwrap_or(self.policy.clone());
        self.jobs = defaults.jobs.map_or(self.jobs, usize::from);
        self.time = defaults.time.unwrap_or(self.time);
        self.worker_timeout = defaults.worker_timeout.unwrap_or(self.worker_timeout);
        self.agent_timeout = defaults.worker_timeout.or(self.agent_timeout);
        self.max_calls = defaults.max_calls.unwrap_or(self.max_calls);
        self.max_cost = defaults.max_cost.or(self.max_cost);
    }
}
