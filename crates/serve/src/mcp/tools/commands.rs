//! The tools that do what a command does.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use switchback_hints::Result;
use switchback_workflows as flows;

use super::{Arguments, Work, applied, seconds};

/// The definitions that matter most in the repository, or around some files, symbols or a text, as signatures.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct MapTool {
    /// Its size. 2048 by default.
    tokens: Option<usize>,
    files: Vec<String>,
    symbols: Vec<String>,
    text: String,
}

impl Arguments for MapTool {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        let mut options = flows::MapOptions::default();
        options.tokens = self.tokens.unwrap_or(options.tokens);
        options.files = self.files;
        options.symbols = self.symbols;
        options.text = self.text;
        flows::map(work.server.workspace, &options, work.cancel).map(|answer| json!(answer))
    }
}

/// Ranks the places that likely need a change, from an issue, a trace or a log, or from the failing tests.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct LocateTool {
    text: String,
    /// Also run the tests, and use what the red ones do. That is the default if there is no text.
    failing: bool,
    /// 50 by default.
    limit: Option<usize>,
}

impl Arguments for LocateTool {
    const IS_LONG: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let mut options = flows::LocateOptions::default();
        let usual = work.server.options;
        options.failing = self.failing || self.text.trim().is_empty();
        options.limit = self.limit.unwrap_or(options.limit);
        options.text = self.text;
        options.servers = usual.servers;
        options.command = usual.command.clone();
        work.say("reading the code");
        flows::locate(work.server.workspace, &options, work.cancel, &|phase| work.say(phase))
            .map(|answer| json!(answer))
    }
}

/// A symbol's source, definition, references or callers, in the work tree.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SymbolTool {
    /// `name`, `Class.name`, `path:name`, `path:line` or `path:line:column`.
    target: String,
    /// `source` by default.
    question: Option<SymbolQuestion>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum SymbolQuestion {
    Source,
    Definition,
    References,
    Callers,
}

impl Arguments for SymbolTool {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        let question = match self.question {
            None | Some(SymbolQuestion::Source) => flows::Question::Source,
            Some(SymbolQuestion::Definition) => flows::Question::Definition,
            Some(SymbolQuestion::References) => flows::Question::References,
            Some(SymbolQuestion::Callers) => flows::Question::Callers,
        };
        flows::symbol(work.server.workspace, question, &self.target, work.server.options.servers, work.cancel)
            .map(|places| json!(places))
    }
}

/// Judges the work tree's changes, or a patch: runs the tests in a sandbox, and looks for cheating and new debt. The
/// `verdict` is `accepted`, `rejected` or `review`, and each finding says what would clear it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct VerifyTool {
    /// The revision to compare with. The main branch by default.
    base: Option<String>,
    /// A unified diff to judge against the work tree, instead.
    patch: Option<String>,
    /// Tests that must be green with the change.
    tests: Vec<String>,
    /// Run only the tests that the change can reach. Use it between edits.
    affected: bool,
}

impl Arguments for VerifyTool {
    const IS_LONG: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let mut options = flows::VerifyOptions::default();
        options.base = self.base;
        options.patch = self.patch.map(Into::into);
        options.tests = self.tests;
        options.affected = self.affected;
        options.command = work.server.options.command.clone();
        work.say("reading the change");
        flows::verify(work.server.workspace, &options, work.cancel, &|phase| work.say(phase))
            .map(|answer| json!(answer))
    }
}

/// Judges several patches, shows the smallest calls on which they behave differently, and names the `best`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CompareTool {
    /// Unified diffs against the work tree. The answer names them by their position, from "1".
    patches: Vec<String>,
    /// Tests that must be green with a patch.
    #[serde(default)]
    tests: Vec<String>,
}

impl Arguments for CompareTool {
    const IS_LONG: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let mut options = flows::CompareOptions::default();
        options.patches = (1..).zip(self.patches).map(|(number, patch)| (format!("{number}"), patch.into())).collect();
        options.tests = self.tests;
        options.command = work.server.options.command.clone();
        flows::compare(work.server.workspace, &options, work.cancel, &|phase| work.say(phase))
            .map(|answer| json!(answer))
    }
}

/// As `verify`, but quick, with no test run: layers, cycles, budgets, secrets and dependencies.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CheckTool {
    base: Option<String>,
    patch: Option<String>,
    /// List old debt too.
    all: bool,
}

impl Arguments for CheckTool {
    const IS_LONG: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let mut options = flows::CheckOptions::default();
        options.base = self.base;
        options.patch = self.patch.map(Into::into);
        options.all = self.all;
        work.say("reading the change");
        flows::check(work.server.workspace, &options, work.cancel).map(|answer| json!(answer))
    }
}

/// Searches for a patch that turns the red tests green, and returns it if the judge accepts it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FixTool {
    /// What is known of the bug.
    text: String,
    /// The tests to mend. Every red one by default.
    tests: Vec<String>,
    /// Seconds. 300 by default.
    time: Option<f64>,
    seed: Option<u64>,
    /// Write the patch into the work tree.
    apply: bool,
}

impl Arguments for FixTool {
    const IS_LONG: bool = true;
    const MAY_WRITE: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let mut options = work.server.options.clone();
        let workspace = work.server.workspace;
        options.text = self.text;
        options.tests = self.tests;
        options.time = seconds(self.time)?.unwrap_or(options.time);
        options.seed = self.seed.unwrap_or(options.seed);
        let run = flows::fix(workspace, &options, work.cancel, &|run| (work.progress)(Some(&run.run), &run.phase))?;
        let applies =
            self.apply && run.can_apply() && run.status != flows::Status::Review && !work.cancel.is_cancelled();
        Ok(applied(json!(run), applies.then(|| workspace.apply(&run).map(drop))))
    }
}
