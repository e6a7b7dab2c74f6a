//! The options of a search that a flag, the environment, the project or the user can each set.

use std::num::NonZeroUsize;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use switchback_hints::{Error, Result};

use crate::values::{Models, dollars, models, seconds};

/// Each is the option of the same name. What is not set is left to the layer below, and an empty text unsets it.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Defaults {
    /// PROVIDER/NAME, or several.
    #[serde(deserialize_with = "models")]
    #[schemars(with = "Option<Models>")]
    pub model: Option<Vec<String>>,
    pub base_url: Option<String>,
    /// none, minimal, low, medium, high, xhigh or max.
    pub effort: Option<String>,
    pub tools: Option<bool>,
    pub worker_cmd: Option<String>,
    pub agent: Option<String>,
    pub acp_agent: Option<String>,
    pub templates: Option<bool>,
    pub policy: Option<String>,
    pub jobs: Option<NonZeroUsize>,
    /// In seconds.
    #[serde(deserialize_with = "seconds")]
    #[schemars(with = "Option<f64>")]
    pub time: Option<Duration>,
    /// In seconds.
    #[serde(deserialize_with = "seconds")]
    #[schemars(with = "Option<f64>")]
    pub worker_timeout: Option<Duration>,
    pub max_calls: Option<usize>,
    /// In US dollars.
    #[serde(deserialize_with = "dollars")]
    pub max_cost: Option<f64>,
}

/// The keys that choose who is sent the user's code and keys, or that start a program.
pub(crate) const WORKERS: &[&str] = &["model", "base_url", "worker_cmd", "agent", "acp_agent"];
const PLAIN: &[&str] = &["templates", "tools", "jobs", "time", "worker_timeout", "max_calls", "max_cost"];

impl Defaults {
    /// Reads the defaults from environment variables such as `SWITCHBACK_MODEL`.
    pub(crate) fn of_environment() -> Result<Self> {
        let mut table = toml::Table::new();
        let name = |key: &str| format!("SWITCHBACK_{}", key.to_uppercase());
        for key in WORKERS.iter().chain(PLAIN).chain(&["policy", "effort"]) {
            let Some(text) = std::env::var(name(key)).ok().filter(|text| !text.trim().is_empty()) else { continue };
            let value = match *key {
                "model" => Vec::from_iter(text.split(',').map(str::trim)).into(),
                _ if PLAIN.contains(key) => text.trim().to_lowercase().parse().unwrap_or(toml::Value::String(text)),
                _ => text.into(),
            };
            table.insert(key.to_string(), value);
        }
        serde_path_to_error::deserialize(table).map_err(|error| {
            Error::new(format!("{} has a bad value", name(&error.path().to_string())))
                .cause(error.inner().message())
                .hint("correct that variable, or unset it")
        })
    }
}
