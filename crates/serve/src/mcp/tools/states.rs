//! The tools that fork the work tree, and edit, run and judge its states.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use switchback_hints::Result;
use switchback_workflows as flows;

use super::{Arguments, Work, applied, seconds};

/// Takes the work tree as it is now as a state to experiment on, and makes it current. States never change, cost
/// almost nothing, and never touch the user's files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ForkTool {}

impl Arguments for ForkTool {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server.bench.fork(work.cancel).map(|position| json!(position))
    }
}

/// A file of a state, or one symbol in it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadTool {
    /// From the top of the repository.
    path: String,
    symbol: Option<String>,
    /// The current one by default.
    state: Option<String>,
}

impl Arguments for ReadTool {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server
            .bench
            .read(self.state.as_deref(), &self.path, self.symbol.as_deref())
            .map(|text| json!({ "text": text }))
    }
}

/// Makes a new state from another with all of the edits, or with none, and makes it current. Code that would not parse
/// is refused.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct EditTool {
    edits: Vec<flows::Change>,
    /// The current one by default.
    state: Option<String>,
}

impl Arguments for EditTool {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server.bench.edit(self.state.as_deref(), &self.edits).map(|position| json!(position))
    }
}

/// Runs the tests on a state, or any command, in a sandbox with no network. What it writes is thrown away.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RunTool {
    /// The current one by default.
    state: Option<String>,
    /// Ids of tests, as a run lists them. All by default.
    tests: Vec<String>,
    /// A line for `sh`, in place of the tests.
    command: Option<String>,
    /// Seconds for the command. 600 by default.
    timeout: Option<f64>,
}

impl Arguments for RunTool {
    const IS_LONG: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let bench = &work.server.bench;
        let state = self.state.as_deref();
        let timeout = seconds(self.timeout)?;
        work.say("running");
        match self.command {
            Some(line) => bench
                .shell(state, &line, timeout.unwrap_or(Duration::from_secs(600)), work.cancel)
                .map(|ran| json!(ran)),
            None => bench.test(state, &self.tests, work.cancel).map(|report| json!(report)),
        }
    }
}

/// The patch from the forked work tree to a state.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DiffTool {
    /// The current one by default.
    state: Option<String>,
}

impl Arguments for DiffTool {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server.bench.diff(self.state.as_deref()).map(|patch| json!({ "patch": patch }))
    }
}

/// Makes an earlier state current. No state is lost by that.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct BackTool {
    /// By default the one that the current state was made from.
    state: Option<String>,
}

impl Arguments for BackTool {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server.bench.back(self.state.as_deref()).map(|position| json!(position))
    }
}

/// Puts a state before the judge, as `verify` does a patch.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SubmitTool {
    /// The current one by default.
    state: Option<String>,
    /// Tests that must be green in it.
    tests: Vec<String>,
    /// If it is accepted, write it into the work tree.
    apply: bool,
}

impl Arguments for SubmitTool {
    const IS_LONG: bool = true;
    const MAY_WRITE: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let bench = &work.server.bench;
        work.say("judging");
        // Resolve the state once, since another call may change the current state in the meantime.
        let state = Some(bench.place(self.state.as_deref())?.state);
        let outcome = bench.submit(state.as_deref(), &self.tests, work.cancel)?;
        let applies = self.apply && outcome.verdict == Some(flows::Verdict::Accepted) && !work.cancel.is_cancelled();
        let mut result = applied(json!(outcome), applies.then(|| bench.apply(state.as_deref())));
        result["patch"] = bench.diff(state.as_deref())?.into();
        Ok(result)
    }
}
