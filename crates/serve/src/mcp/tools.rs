//! The tools. The comments on each one's arguments are what a model reads.

mod commands;
mod states;

use std::time::Duration;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_hints::{Error, Result};

use self::commands::{CheckTool, CompareTool, FixTool, LocateTool, MapTool, SymbolTool, VerifyTool};
use self::states::{BackTool, DiffTool, EditTool, ForkTool, ReadTool, RunTool, SubmitTool};
use super::McpServer;
use crate::rpc::parse;

/// A progress callback, which gets the id of the stored run, if there is one, and the current phase.
pub(super) type Progress<'a> = &'a (dyn Fn(Option<&str>, &str) + Sync);

pub(super) struct Work<'a> {
    pub(super) server: &'a McpServer<'a>,
    pub(super) cancel: &'a Cancel,
    pub(super) progress: Progress<'a>,
}

pub(super) struct Tool {
    pub(super) name: &'static str,
    /// Whether the tool may take longer than a client waits, and so can run in the background.
    pub(super) is_long: bool,
    may_write: bool,
    schema: fn() -> Value,
    pub(super) run: fn(&Work<'_>, Value) -> Result<Value>,
}

trait Arguments: DeserializeOwned + JsonSchema {
    const IS_LONG: bool = false;
    /// Whether the tool can write the user's files.
    const MAY_WRITE: bool = false;

    fn run(self, work: &Work<'_>) -> Result<Value>;
}

pub(super) const TOOLS: &[Tool] = &[
    tool::<MapTool>("map"),
    tool::<LocateTool>("locate"),
    tool::<SymbolTool>("symbol"),
    tool::<VerifyTool>("verify"),
    tool::<CompareTool>("compare"),
    tool::<CheckTool>("check"),
    tool::<FixTool>("fix"),
    tool::<ForkTool>("fork"),
    tool::<ReadTool>("read"),
    tool::<EditTool>("edit"),
    tool::<RunTool>("run"),
    tool::<DiffTool>("diff"),
    tool::<BackTool>("back"),
    tool::<SubmitTool>("submit"),
    tool::<StatusTool>("status"),
    tool::<CancelTool>("cancel"),
    tool::<MoreTool>("more"),
];

const fn tool<T: Arguments>(name: &'static str) -> Tool {
    let schema = || {
        SchemaSettings::draft2020_12()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator()
            .into_root_schema_for::<T>()
            .into()
    };
    let run = |work: &Work<'_>, arguments| {
        let wrong = |cause| Error::new("the arguments do not fit the tool").cause(cause).hint("see its `inputSchema`");
        parse::<T>(arguments).map_err(wrong)?.run(work)
    };
    Tool { name, is_long: T::IS_LONG, may_write: T::MAY_WRITE, schema, run }
}

impl Tool {
    pub(super) fn describe(&self) -> Value {
        let mut schema = (self.schema)();
        let about = schema
            .as_object_mut()
            .and_then(|fields| ["title", "$schema", "description"].map(|key| fields.remove(key))[2].take());
        if self.is_long {
            let description =
                "Return a `run` id at once, for `status` and `cancel`. Use it if this may take over a minute.";
            schema["properties"]["background"] = json!({ "type": "boolean", "description": description });
        }
        schema["properties"] = Some(schema["properties"].take()).filter(Value::is_object).unwrap_or(json!({}));
        let annotations = json!({ "readOnlyHint": !self.may_write, "openWorldHint": false });
        let description = about.as_ref().and_then(Value::as_str).map(|sentence| sentence.replace('\n', " "));
        json!({ "name": self.name, "description": description, "inputSchema": schema, "annotations": annotations })
    }
}

impl Work<'_> {
    fn say(&self, phase: &str) {
        (self.progress)(None, phase);
    }
}

fn seconds(seconds: Option<f64>) -> Result<Option<Duration>> {
    let time = |count: f64| Duration::try_from_secs_f64(count).ok().filter(|duration| duration.as_secs() <= 10_000_000);
    seconds
        .map(|count| {
            time(count)
                .ok_or_else(|| Error::new(format!("{count} is not a time")).hint("give seconds, up to ten million"))
        })
        .transpose()
}

/// Adds to `result` whether the patch was applied. A failure to apply it is reported in the result, not as an error.
fn applied(mut result: Value, outcome: Option<Result<()>>) -> Value {
    result["applied"] = outcome.as_ref().is_some_and(Result::is_ok).into();
    if let Some(Err(error)) = outcome {
        result["error"] = json!(error);
    }
    result
}

/// The result of a call that was started with `background`, or of any earlier run; or that it is still running.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StatusTool {
    run: String,
    /// Seconds to wait for it to end. 20 by default.
    wait: Option<f64>,
}

impl Arguments for StatusTool {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        let wait = work.cancel.after(seconds(self.wait)?.unwrap_or(Duration::from_secs(20)));
        let stored = || work.server.workspace.run(Some(&self.run)).map(|run| json!(run));
        work.server.jobs.status(&self.run, false, &wait).unwrap_or_else(stored)
    }
}

/// Stops a call that was started with `background`. A `fix` keeps the best patch that it has.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CancelTool {
    run: String,
}

impl Arguments for CancelTool {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        let unknown = || {
            Err(Error::new(format!("this server did not start `{:.40}`", self.run))
                .hint("give the `run` of a background call"))
        };
        work.server.jobs.status(&self.run, true, &work.cancel.after(Duration::from_secs(20))).unwrap_or_else(unknown)
    }
}

/// The next piece of the JSON text of a result that was cut.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MoreTool {
    /// From that result's `cut`, or from the piece before.
    cursor: String,
}

impl Arguments for MoreTool {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server.pages.page(&self.cursor)
    }
}
