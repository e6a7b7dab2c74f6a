//! What a run was asked to do. This is stored in the log, so a field may only be added, with a default.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchback_search::POLICIES;

/// Everything needed to start or resume a run. With neither `build` nor `heal`, it is a run of `fix`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunOptions {
    pub cwd: PathBuf,
    #[serde(rename = "options")]
    pub common: CommonOptions,
    pub build: Option<BuildOptions>,
    pub heal: Option<HealOptions>,
}

/// The options that every kind of run has.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CommonOptions {
    #[serde(flatten)]
    pub task: TaskOptions,
    #[serde(flatten)]
    pub workers: WorkerOptions,
    #[serde(flatten)]
    pub limits: RunLimits,
    #[serde(flatten)]
    pub search: SearchOptions,
}

/// Options that say what to mend.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskOptions {
    /// What the user knows about the bug.
    pub text: String,
    /// The test command. Empty to take it from the settings, or detect it.
    pub command: Vec<String>,
    /// The tests to mend. If empty, every red test is to be mended.
    pub tests: Vec<String>,
    /// Whether to have a test written from `text` even if others are red. Those may then stay red.
    pub reproduce: bool,
}

/// Options for the workers that propose edits.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerOptions {
    pub templates: bool,
    pub worker_command: Option<String>,
    pub model: Option<String>,
    pub more_models: Vec<String>,
    /// The API address for `model`, and for other models of the same provider.
    pub base_url: Option<String>,
    /// How hard the models reason, if not as their providers have set it.
    pub effort: Option<String>,
    /// Whether the models get tools. `None` goes by each model.
    pub tools: Option<bool>,
    /// Prices by model, as `[input, output]` in US dollars per million tokens.
    pub prices: Vec<(String, [f64; 2])>,
    pub agent: Option<String>,
    pub acp_agent: Option<String>,
    /// The timeout for an agent. `None` gives it the run's whole time limit.
    pub agent_timeout: Option<Duration>,
    pub worker_timeout: Duration,
    /// Whether to make each call again, even if an earlier run has cached its reply.
    pub fresh: bool,
}

/// The limits of a whole run, over all the times that it is resumed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct RunLimits {
    pub time: Duration,
    pub max_calls: usize,
    /// The cost limit, in US dollars.
    pub max_cost: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct SearchOptions {
    pub policy: String,
    pub seed: u64,
    pub jobs: usize,
    /// Whether to use the language servers that are installed.
    pub servers: bool,
}

/// The options that `switchback build` adds to those of `fix`. Start from the default, and set fields.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct BuildOptions {
    /// The spec to build, in Markdown.
    pub spec: String,
    /// The plan file, which is read if it exists and written otherwise. By default it is kept with the run.
    pub plan: Option<PathBuf>,
    /// Whether to stop once there is a plan.
    pub plan_only: bool,
}

/// The options that `switchback heal` adds to those of `fix`. Start from the default, and set fields.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HealOptions {
    /// A revision on which the tests are known to have passed.
    pub good: Option<String>,
    /// The branch that is red. By default it is the one that is checked out, or that the CI service names.
    pub target: Option<String>,
}

impl Default for WorkerOptions {
    fn default() -> Self {
        Self {
            templates: true,
            worker_command: None,
            model: None,
            more_models: Vec::new(),
            base_url: None,
            effort: None,
            tools: None,
            prices: Vec::new(),
            agent: None,
            acp_agent: None,
            agent_timeout: None,
            worker_timeout: Duration::from_secs(120),
            fresh: false,
        }
    }
}

impl Default for RunLimits {
    fn default() -> Self {
        Self { time: Duration::from_secs(300), max_calls: 50, max_cost: None }
    }
}

impl Default for SearchOptions {
    fn default() -> Self {
        let jobs = std::thread::available_parallelism().map_or(1, usize::from).min(8);
        Self { policy: POLICIES[0].name.into(), seed: 0, jobs, servers: true }
    }
}
