//! `switchback.toml`. Keys may be added, but never renamed or removed.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use switchback_architecture::{Architecture, Patterns};
use switchback_events::Severity;
use switchback_judge::{Goal, Plugin, Rules, TestLayout, Waiver};
use switchback_perception::ServerSettings;
use switchback_runners::{Report, Spec};
use switchback_sandbox::{Backend, Limits, SandboxSettings};
use switchback_state::State;

use crate::servers::ServersTable;
use crate::services::services;
use crate::values::{WrittenWaiver, command, levels, levels_schema, patterns, ports, seconds, size, waivers};
use crate::{Defaults, FILE, ServiceTable};

/// The JSON Schema of `switchback.toml`.
pub fn settings_schema() -> serde_json::Value {
    let mut schema = schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Config>();
    schema.insert("title".into(), FILE.into());
    schema.into()
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub test: TestTable,
    /// For the options of `fix`, `build`, `heal`, `batch` and `serve`.
    defaults: Defaults,
    /// The limits of a test command, and what it may reach.
    sandbox: SandboxTable,
    /// The test suites of a monorepo, in place of `test.command`.
    pub(crate) suite: Vec<SuiteTable>,
    /// The servers that the tests need. Each view of the sandbox starts its own.
    #[serde(deserialize_with = "services")]
    pub service: Vec<ServiceTable>,
    /// What each gate's findings do.
    #[serde(deserialize_with = "levels")]
    #[schemars(schema_with = "levels_schema")]
    gates: BTreeMap<String, Option<Severity>>,
    /// Each clears the findings that match it.
    #[serde(deserialize_with = "waivers")]
    #[schemars(with = "Vec<WrittenWaiver>")]
    waiver: Vec<Waiver>,
    /// The commands of language servers; `[]` for none.
    servers: ServersTable,
    /// What a worker is shown.
    pub(crate) context: ContextTable,
    /// Layers and budgets.
    architecture: Option<Architecture>,
    /// Gates of your own.
    plugin: Vec<Plugin>,
    pub approval: Approval,
    /// The repository's file names a test command, and the user has not trusted it.
    #[serde(skip)]
    pub has_untrusted_command: bool,
    /// The repository root, and the folder of the file relative to it.
    #[serde(skip)]
    pub(crate) place: (PathBuf, PathBuf),
}

/// Where a person must decide.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    pub plan: bool,
    pub checkpoints: bool,
    paths: Patterns,
    /// Unless it is set, `build` stops for a review and `fix` only reports one.
    pub review: Option<bool>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ContextTable {
    tokens: Option<u32>,
    pub(crate) source: Vec<ContextSource>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenSource")]
#[schemars(with = "WrittenSource")]
pub(crate) enum ContextSource {
    Repository(String),
    Mcp { command: Vec<String>, tool: String, argument: String },
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WrittenSource {
    repository: Option<String>,
    #[serde(deserialize_with = "command")]
    mcp: Vec<String>,
    tool: Option<String>,
    argument: Option<String>,
}

impl TryFrom<WrittenSource> for ContextSource {
    type Error = &'static str;

    fn try_from(WrittenSource { repository, mcp, tool, argument }: WrittenSource) -> Result<Self, Self::Error> {
        match (repository, mcp.is_empty(), tool) {
            (Some(path), true, None) => Ok(Self::Repository(path)),
            (None, false, Some(tool)) => {
                Ok(Self::Mcp { command: mcp, tool, argument: argument.unwrap_or("query".into()) })
            }
            _ => Err("a source has either a `repository`, or an `mcp` command and its `tool`"),
        }
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SuiteTable {
    pub(crate) name: Option<String>,
    pub(crate) dir: PathBuf,
    #[serde(deserialize_with = "command")]
    pub(crate) command: Vec<String>,
    /// Makes what the tests load, in each state. By default it is detected; `[]` for none.
    pub(crate) build: Option<Vec<String>>,
    pub(crate) env: BTreeMap<String, String>,
    #[serde(deserialize_with = "patterns")]
    pub(crate) paths: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TestTable {
    /// A list of words. By default it is detected.
    #[serde(deserialize_with = "command")]
    pub command: Vec<String>,
    /// Makes what the tests load, in each state. By default it is detected; `[]` for none.
    pub(crate) build: Option<Vec<String>>,
    pub env: BTreeMap<String, String>,
    /// In seconds.
    #[serde(deserialize_with = "seconds")]
    #[schemars(with = "Option<f64>")]
    pub timeout: Option<Duration>,
    /// More paths that count as tests, and that no patch may change.
    #[serde(deserialize_with = "patterns")]
    pub protected: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct SandboxTable {
    /// Such as "2 GiB".
    #[serde(deserialize_with = "size")]
    #[schemars(extend("type" = ["string", "integer"]))]
    memory: Option<u64>,
    /// Such as "2 GiB".
    #[serde(deserialize_with = "size")]
    #[schemars(extend("type" = ["string", "integer"]))]
    output: Option<u64>,
    /// Such as "2 GiB".
    #[serde(deserialize_with = "size")]
    #[schemars(extend("type" = ["string", "integer"]))]
    scratch: Option<u64>,
    processes: Option<NonZeroUsize>,
    /// Variables to pass although they look secret.
    pass_env: Vec<String>,
    /// TCP ports of this machine that tests may reach.
    #[serde(deserialize_with = "ports")]
    host_ports: BTreeSet<NonZeroU16>,
}

impl Config {
    pub fn sandbox(&self, backend: Backend) -> SandboxSettings {
        let ours = &self.sandbox;
        let default = Limits::default();
        let limits = Limits {
            memory: ours.memory.unwrap_or(default.memory),
            processes: ours.processes.map_or(default.processes, usize::from),
            output: ours.output.unwrap_or(default.output),
            scratch: ours.scratch.unwrap_or(default.scratch),
        };
        let host_ports = ours.host_ports.iter().map(|port| port.get()).collect();
        let (root, top) = &self.place;
        let services = self.service.iter().map(|table| table.service(root, top)).collect();
        SandboxSettings {
            backend,
            limits,
            host_ports,
            services,
            pass_env: ours.pass_env.clone(),
            ..SandboxSettings::default()
        }
    }

    /// A service and a port of it that `host_ports` gives to the machine's own server.
    pub(crate) fn port_clash(&self) -> Option<(String, u16)> {
        let is_hosts = |port: &u16| self.sandbox.host_ports.iter().any(|own| own.get() == *port);
        self.service.iter().find_map(|service| Some((service.label(), service.port().filter(is_hosts)?)))
    }

    pub fn servers(&self) -> ServerSettings {
        ServerSettings { commands: self.servers.commands.clone(), timeout: self.servers.timeout }
    }

    /// The budget in bytes for a worker's context, besides the node and the failure. `None` leaves it to the
    /// worker's window.
    pub fn context_bytes(&self) -> Option<usize> {
        self.context.tokens.map(|tokens| tokens as usize * 3)
    }

    /// Returns the goal of making `tests` pass, or every red test if `tests` is empty.
    pub fn goal(&self, tests: &[String]) -> Goal {
        Goal { tests: tests.to_vec(), timeout: self.test.timeout, ..Goal::default() }
    }

    pub fn test_layout(&self, state: &State, specs: &[Spec], report: &Report) -> switchback_hints::Result<TestLayout> {
        Ok(TestLayout::new(state, specs, report, &self.test.protected)?)
    }

    pub fn rules(&self) -> Rules {
        Rules {
            severities: self.gates.clone(),
            waivers: self.waiver.clone(),
            architecture: self.architecture.clone(),
            plugins: self.plugin.clone(),
            sensitive: self.approval.paths.clone(),
        }
    }
}
