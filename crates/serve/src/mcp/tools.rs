//! The tools. The comments on each one's arguments are what a model reads.

use std::time::Duration;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use switchback_events::{Cancel, Error, Result};
use switchback_workflows as flows;

use super::Server;
use crate::rpc::parse;

/// Hears the id of the stored run, if there is one, and what is being done.
pub(super) type Progress<'a> = &'a (dyn Fn(Option<&str>, &str) + Sync);

pub(super) struct Work<'a> {
    pub(super) server: &'a Server<'a>,
    pub(super) cancel: &'a Cancel,
    pub(super) progress: Progress<'a>,
}

pub(super) struct Tool {
    pub(super) name: &'static str,
    /// It may take longer than a client waits, and so can run in the background.
    pub(super) is_long: bool,
    may_write: bool,
    schema: fn() -> Value,
    pub(super) run: fn(&Work<'_>, Value) -> Result<Value>,
}

trait Arguments: DeserializeOwned + JsonSchema {
    const IS_LONG: bool = false;
    /// It can write the user's files.
    const MAY_WRITE: bool = false;

    fn run(self, work: &Work<'_>) -> Result<Value>;
}

pub(super) const TOOLS: &[Tool] = &[
    tool::<Map>("map"),
    tool::<Locate>("locate"),
    tool::<Symbol>("symbol"),
    tool::<Verify>("verify"),
    tool::<Check>("check"),
    tool::<Fix>("fix"),
    tool::<Fork>("fork"),
    tool::<Read>("read"),
    tool::<Edit>("edit"),
    tool::<Run>("run"),
    tool::<Diff>("diff"),
    tool::<Back>("back"),
    tool::<Submit>("submit"),
    tool::<Status>("status"),
    tool::<Stop>("cancel"),
    tool::<More>("more"),
];

const fn tool<T: Arguments>(name: &'static str) -> Tool {
    let schema = || {
        SchemaSettings::draft2020_12()
            .with(|it| it.inline_subschemas = true)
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
            .and_then(|it| ["title", "$schema", "description"].map(|key| it.remove(key))[2].take());
        if self.is_long {
            let description =
                "Return a `run` id at once, for `status` and `cancel`. Use it if this may take over a minute.";
            schema["properties"]["background"] = json!({ "type": "boolean", "description": description });
        }
        schema["properties"] = Some(schema["properties"].take()).filter(Value::is_object).unwrap_or(json!({}));
        let annotations = json!({ "readOnlyHint": !self.may_write, "openWorldHint": false });
        let description = about.as_ref().and_then(Value::as_str).map(|it| it.replace('\n', " "));
        json!({ "name": self.name, "description": description, "inputSchema": schema, "annotations": annotations })
    }
}

impl Work<'_> {
    fn say(&self, phase: &str) {
        (self.progress)(None, phase);
    }
}

fn seconds(seconds: Option<f64>) -> Result<Option<Duration>> {
    let time = |it: f64| Duration::try_from_secs_f64(it).ok().filter(|it| it.as_secs() <= 10_000_000);
    seconds
        .map(|it| {
            time(it).ok_or_else(|| Error::new(format!("{it} is not a time")).hint("give seconds, up to ten million"))
        })
        .transpose()
}

/// The definitions that matter most in the repository, or around some files, symbols or a text, as signatures.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Map {
    /// Its size. 2048 by default.
    tokens: Option<usize>,
    files: Vec<String>,
    symbols: Vec<String>,
    text: String,
}

impl Arguments for Map {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        let mut options = flows::MapOptions::default();
        (options.tokens, options.files) = (self.tokens.unwrap_or(options.tokens), self.files);
        (options.symbols, options.text) = (self.symbols, self.text);
        flows::map(work.server.workspace, &options, work.cancel).map(|it| json!(it))
    }
}

/// Ranks the places that likely need a change, from an issue, a trace or a log, or from the failing tests.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Locate {
    #[serde(alias = "issue")]
    text: String,
    /// Also run the tests, and use what the red ones do. That is the default if there is no text.
    failing: bool,
    /// 50 by default.
    limit: Option<usize>,
}

impl Arguments for Locate {
    const IS_LONG: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let (mut options, usual) = (flows::LocateOptions::default(), work.server.options);
        (options.failing, options.limit) =
            (self.failing || self.text.trim().is_empty(), self.limit.unwrap_or(options.limit));
        (options.text, options.servers, options.command) = (self.text, usual.servers, usual.command.clone());
        work.say("reading the code");
        flows::locate(work.server.workspace, &options, work.cancel, &|it| work.say(it)).map(|it| json!(it))
    }
}

/// A symbol's source, definition, references or callers, in the work tree.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Symbol {
    /// `name`, `Class.name`, `path:name`, `path:line` or `path:line:column`.
    #[serde(alias = "symbol", alias = "name")]
    target: String,
    /// `source` by default.
    question: Option<Question>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Question {
    Source,
    Definition,
    References,
    Callers,
}

impl Arguments for Symbol {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        let question = match self.question {
            None | Some(Question::Source) => flows::Question::Source,
            Some(Question::Definition) => flows::Question::Definition,
            Some(Question::References) => flows::Question::References,
            Some(Question::Callers) => flows::Question::Callers,
        };
        flows::symbol(work.server.workspace, question, &self.target, work.server.options.servers, work.cancel)
            .map(|it| json!(it))
    }
}

/// Judges the work tree's changes, or a patch: runs the tests in a sandbox, and looks for cheating and new debt. The
/// `verdict` is `accepted`, `rejected` or `review`, and each finding says what would clear it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Verify {
    /// The revision to compare with. The main branch by default.
    base: Option<String>,
    /// A unified diff to judge against the work tree, instead.
    patch: Option<String>,
    /// Tests that must be green with the change.
    tests: Vec<String>,
}

impl Arguments for Verify {
    const IS_LONG: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let mut options = flows::VerifyOptions::default();
        (options.base, options.patch, options.tests) = (self.base, self.patch.map(Into::into), self.tests);
        options.command = work.server.options.command.clone();
        work.say("reading the change");
        flows::verify(work.server.workspace, &options, work.cancel, &|it| work.say(it)).map(|it| json!(it))
    }
}

/// As `verify`, but quick, with no test run: layers, cycles, budgets, secrets and dependencies.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Check {
    base: Option<String>,
    patch: Option<String>,
    /// List old debt too.
    all: bool,
}

impl Arguments for Check {
    const IS_LONG: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let mut options = flows::CheckOptions::default();
        (options.base, options.patch, options.all) = (self.base, self.patch.map(Into::into), self.all);
        work.say("reading the change");
        flows::check(work.server.workspace, &options, work.cancel).map(|it| json!(it))
    }
}

/// Searches for a patch that turns the red tests green, and returns it if the judge accepts it.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Fix {
    /// What is known of the bug.
    #[serde(alias = "issue")]
    text: String,
    /// The tests to mend. Every red one by default.
    tests: Vec<String>,
    /// Seconds. 300 by default.
    time: Option<f64>,
    seed: Option<u64>,
    /// Write the patch into the work tree.
    apply: bool,
}

impl Arguments for Fix {
    const IS_LONG: bool = true;
    const MAY_WRITE: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let (mut options, workspace) = (work.server.options.clone(), work.server.workspace);
        (options.text, options.tests) = (self.text, self.tests);
        (options.time, options.seed) = (seconds(self.time)?.unwrap_or(options.time), self.seed.unwrap_or(options.seed));
        let run = flows::fix(workspace, &options, work.cancel, &|run| (work.progress)(Some(&run.run), &run.phase))?;
        let applies =
            self.apply && run.can_apply() && run.status != flows::Status::Review && !work.cancel.is_cancelled();
        Ok(applied(json!(run), applies.then(|| workspace.apply(&run).map(drop))))
    }
}

/// A patch that cannot be written is still a result.
fn applied(mut result: Value, outcome: Option<Result<()>>) -> Value {
    result["applied"] = outcome.as_ref().is_some_and(Result::is_ok).into();
    if let Some(Err(error)) = outcome {
        result["error"] = json!(error);
    }
    result
}

/// Takes the work tree as it is now as a state to experiment on, and makes it current. States never change, cost
/// almost nothing, and never touch the user's files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Fork {}

impl Arguments for Fork {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server.bench.fork(work.cancel).map(|it| json!(it))
    }
}

/// A file of a state, or one symbol in it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Read {
    /// From the top of the repository.
    path: String,
    symbol: Option<String>,
    /// The current one by default.
    state: Option<String>,
}

impl Arguments for Read {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server
            .bench
            .read(self.state.as_deref(), &self.path, self.symbol.as_deref())
            .map(|it| json!({ "text": it }))
    }
}

/// Makes a new state from another with all of the edits, or with none, and makes it current. Code that would not parse
/// is refused.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Edit {
    edits: Vec<flows::Change>,
    /// The current one by default.
    state: Option<String>,
}

impl Arguments for Edit {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server.bench.edit(self.state.as_deref(), &self.edits).map(|it| json!(it))
    }
}

/// Runs the tests on a state, or any command, in a sandbox with no network. What it writes is thrown away.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Run {
    /// The current one by default.
    state: Option<String>,
    /// Ids of tests, as a run lists them. All by default.
    tests: Vec<String>,
    /// A line for `sh`, in place of the tests.
    command: Option<String>,
    /// Seconds for the command. 600 by default.
    timeout: Option<f64>,
}

impl Arguments for Run {
    const IS_LONG: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let (bench, state, timeout) = (&work.server.bench, self.state.as_deref(), seconds(self.timeout)?);
        work.say("running");
        match self.command {
            Some(line) => {
                bench.shell(state, &line, timeout.unwrap_or(Duration::from_secs(600)), work.cancel).map(|it| json!(it))
            }
            None => bench.test(state, &self.tests, work.cancel).map(|it| json!(it)),
        }
    }
}

/// The patch from the forked work tree to a state.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Diff {
    /// The current one by default.
    state: Option<String>,
}

impl Arguments for Diff {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server.bench.diff(self.state.as_deref()).map(|it| json!({ "patch": it }))
    }
}

/// Makes an earlier state current. No state is lost by that.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Back {
    /// By default the one that the current state was made from.
    state: Option<String>,
}

impl Arguments for Back {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server.bench.back(self.state.as_deref()).map(|it| json!(it))
    }
}

/// Puts a state before the judge, as `verify` does a patch.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Submit {
    /// The current one by default.
    state: Option<String>,
    /// Tests that must be green in it.
    tests: Vec<String>,
    /// If it is accepted, write it into the work tree.
    apply: bool,
}

impl Arguments for Submit {
    const IS_LONG: bool = true;
    const MAY_WRITE: bool = true;

    fn run(self, work: &Work<'_>) -> Result<Value> {
        let bench = &work.server.bench;
        work.say("judging");
        // Another call may make another state current meanwhile.
        let state = Some(bench.place(self.state.as_deref())?.state);
        let outcome = bench.submit(state.as_deref(), &self.tests, work.cancel)?;
        let applies = self.apply && outcome.verdict == Some(flows::Verdict::Accepted) && !work.cancel.is_cancelled();
        let mut result = applied(json!(outcome), applies.then(|| bench.apply(state.as_deref())));
        result["patch"] = bench.diff(state.as_deref())?.into();
        Ok(result)
    }
}

/// The result of a call that was started with `background`, or of any earlier run; or that it is still running.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {
    run: String,
    /// Seconds to wait for it to end. 20 by default.
    wait: Option<f64>,
}

impl Arguments for Status {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        let wait = work.cancel.after(seconds(self.wait)?.unwrap_or(Duration::from_secs(20)));
        let stored = || work.server.workspace.run(Some(&self.run)).map(|it| json!(it));
        work.server.jobs.status(&self.run, false, &wait).unwrap_or_else(stored)
    }
}

/// Stops a call that was started with `background`. A `fix` keeps the best patch that it has.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Stop {
    run: String,
}

impl Arguments for Stop {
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
struct More {
    /// From that result's `cut`, or from the piece before.
    cursor: String,
}

impl Arguments for More {
    fn run(self, work: &Work<'_>) -> Result<Value> {
        work.server.pages.page(&self.cursor)
    }
}
