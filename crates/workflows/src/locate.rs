use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use switchback_cancel::Cancel;
use switchback_environment::{StateAnalysis, StateExplorer};
use switchback_hints::{Error, Result};
use switchback_judge::{Baseline, Judge};
use switchback_perception::{CodeIndex, FoundNode, Signal, Skipped, add_signal, shorten_issue};
use switchback_runners::Suite;
use switchback_runs::WorkerOptions;
use switchback_session::{focus, workers};
use switchback_state::State;
use switchback_text as text;
use switchback_workers::{CallOptions, CommandWorker, ModelWorker, TaskRequest, Worker};
use switchback_workspace::caveats;

use crate::Workspace;
use crate::code::PinnedCode;

/// How many of the top suspects are compared by embedding. `RERANKED` is how many are shown to a worker.
const EMBEDDED: usize = 60;
const RERANKED: usize = 10;

/// The options of `switchback locate`. Start from the default, and set fields.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct LocateOptions {
    /// An issue, a stack trace or a log.
    pub text: String,
    /// Run the tests, and also rank by what the red ones do.
    pub failing: bool,
    pub tests: Vec<String>,
    pub command: Vec<String>,
    pub limit: usize,
    /// `PROVIDER/NAME` of a model that gives embeddings.
    pub embedding_model: Option<String>,
    pub embedding_url: Option<String>,
    /// Have the worker rerank the top suspects.
    pub rerank: bool,
    pub worker_command: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub effort: Option<String>,
    pub tools: Option<bool>,
    pub worker_timeout: Duration,
    /// Also return the request that a worker would be sent for this symbol or, if it is empty, for the top suspect.
    pub request: Option<String>,
    pub servers: bool,
}

impl Default for LocateOptions {
    fn default() -> Self {
        let worker_timeout = Duration::from_secs(120);
        Self {
            text: Default::default(),
            failing: false,
            tests: Default::default(),
            command: Default::default(),
            limit: 50,
            embedding_model: Default::default(),
            embedding_url: Default::default(),
            rerank: false,
            worker_command: Default::default(),
            model: Default::default(),
            base_url: Default::default(),
            effort: None,
            tools: None,
            worker_timeout,
            request: Default::default(),
            servers: true,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Location {
    /// The suspects, most likely first.
    pub suspects: Vec<Suspect>,
    /// The red tests. The next two fields are the files that they opened and the environment variables that they read.
    pub red: Vec<String>,
    pub opened: Vec<String>,
    pub variables: Vec<String>,
    pub request: Option<String>,
    pub notes: Vec<String>,
    pub skipped: Vec<Skipped>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Suspect {
    pub path: String,
    pub symbol: String,
    pub line: usize,
    pub end_line: usize,
    /// The score, scaled so that the top suspect has 1.
    pub score: f64,
    pub why: String,
    /// What each signal adds to the score. The set of signals may change.
    pub signals: BTreeMap<String, f64>,
}

/// Ranks the nodes that are likely to need a change, as `fix` does. `progress` is called with each step.
pub fn locate(
    workspace: &Workspace,
    options: &LocateOptions,
    cancel: &Cancel,
    progress: &dyn Fn(&str),
) -> Result<Location> {
    let (text, unread) = shorten_issue(&options.text);
    let text = &*text;
    let worker_timeout = &options.worker_timeout;
    let asked = WorkerOptions {
        worker_command: options.worker_command.clone(),
        model: options.model.clone(),
        base_url: options.base_url.clone(),
        effort: options.effort.clone(),
        tools: options.tools,
        worker_timeout: *worker_timeout,
        ..WorkerOptions::default()
    };
    let worker = workers::metered(&workspace.paths, &asked)?.pop();
    let embedder = options
        .embedding_model
        .as_ref()
        .map(|model| ModelWorker::new(model, options.embedding_url.as_deref(), *worker_timeout));
    let embedder = embedder.transpose()?;
    if text.is_empty() && !options.failing {
        return Err(Error::new("the issue is empty")
            .hint("describe the bug in it, or give no issue to start from the failing tests"));
    } else if options.rerank && worker.is_none() {
        return Err(Error::new("there is no worker to rerank with").hint("add --model or --worker-cmd"));
    }
    let code = PinnedCode::pin(workspace, cancel)?;
    let most = options.limit.max(EMBEDDED);
    let mut said = Vec::new();
    let PinnedCode { config, state, .. } = &code;
    let (index, mut analysis) = if options.failing {
        progress("running the tests");
        let specs = config.specs(&workspace.paths, &options.command)?;
        let set_up = if options.tests.is_empty() { Suite::starting_at } else { Suite::to_focus };
        let mut suite =
            set_up(State::of(state.base().clone()), specs.clone(), config.sandbox(workspace.backend), cancel)?;
        said.extend(caveats(state.base(), suite.sandbox()));
        let stopped = || Error::new("stopped before the tests had run").hint("run it again");
        let goal = config.goal(&options.tests);
        let part = focus::on_named_tests(&suite, &code.test_layout, &options.tests);
        let waiting = if part.is_some() { cancel.after(focus::patience(&suite)) } else { cancel.clone() };
        let mut report = suite.run(suite.base(), &goal.first_run(), &waiting)?;
        if let Some(part) = part.filter(|_| report.cancelled) {
            said.push(format!("the suite is long, so only {} ran", text::list_truncated(part.focus())));
            (suite, report) = focus::first_run(part, &goal, cancel)?;
        }
        let baseline = Baseline::after_run(&suite, suite.base(), report, &goal, cancel)?;
        let baseline = baseline.ok_or_else(stopped)?;
        let rules = config.rules();
        let test_layout = config.test_layout(state, &specs, &baseline.report)?;
        let index = config.code_index(state, suite.sandbox(), options.servers, cancel)?;
        said.extend(switchback_session::explain_unsteady_tests(&suite, &baseline, &index, cancel)?);
        if baseline.targets.is_empty() {
            said.push("no test is red".to_owned());
        }
        progress("ranking suspects");
        let judge = Judge::new(&suite, &baseline, &test_layout, &rules);
        let analysis = StateAnalysis::study(&judge, &index, state, text, Duration::from_secs(75), cancel)?;
        (index, analysis.ok_or_else(stopped)?)
    } else {
        let asking = options
            .request
            .as_ref()
            .map(|_| config.code_index(state, &code.sandbox(workspace)?, options.servers, cancel));
        let index = asking.unwrap_or_else(|| Ok(CodeIndex::new(cancel)))?;
        let analysis = StateAnalysis::of_text(&code.test_layout, &index, state, text, most);
        (index, analysis)
    };
    let question = text::cut(&analysis.described(text), 6000);
    let first = |analysis: &StateAnalysis, count: usize| -> Vec<FoundNode> {
        analysis.suspects.iter().take(count).map_while(|suspect| index.find(state, &suspect.node)).collect()
    };
    if let Some(embedder) = embedder.filter(|_| !analysis.suspects.is_empty()) {
        progress("comparing embeddings");
        let values = nearness(&embedder, &question, &first(&analysis, EMBEDDED), cancel)?;
        add_signal(&mut analysis.suspects, Signal::Embedding, &values);
    }
    if let Some(worker) = worker.as_ref().filter(|_| options.rerank && !analysis.suspects.is_empty()) {
        progress(&format!("asking {}", worker.name()));
        let values = preference(&**worker, &question, &first(&analysis, RERANKED), cancel)?;
        if values.iter().all(|value| *value == 0.0) {
            said.push(format!("{} picked no suspect, so the order stands", worker.name()));
        }
        add_signal(&mut analysis.suspects, Signal::Worker, &values);
    }
    let request = options.request.as_ref().map(|symbol| {
        let node = if symbol.is_empty() {
            first(&analysis, 1).pop()
        } else {
            code.find_definitions(&index, symbol)?.value.into_iter().next()
        };
        let node = node
            .ok_or_else(|| Error::new("there is no suspect to ask about").hint("name a symbol: --show-request=NAME"))?;
        let any = CommandWorker { line: String::new(), dir: Default::default(), timeout: *worker_timeout };
        let explorer = StateExplorer::new(&index, state, &code.test_layout);
        Ok::<_, Error>(analysis.preview(
            &explorer,
            &node,
            worker.as_deref().unwrap_or(&any),
            text,
            config.context_bytes(),
        ))
    });
    let location = Location {
        request: request.transpose()?,
        suspects: analysis.suspects.iter().take(options.limit).map(Suspect::from).collect(),
        red: analysis.red.iter().map(ToString::to_string).collect(),
        opened: analysis.inputs.files.iter().map(ToString::to_string).collect(),
        variables: analysis.inputs.variables.keys().cloned().collect(),
        notes: [said, index.notes()].concat(),
        skipped: unread.into_iter().chain(index.graph(state).skipped()).collect(),
    };
    Ok(cancel.unless_cancelled(location)?)
}

fn excerpt(found: &FoundNode, length: usize) -> String {
    format!(
        "{}\n{}",
        found.id(),
        text::cut(&String::from_utf8_lossy(&found.source.bytes[found.node().range.clone()]), length)
    )
}

/// Scores `nodes` by embedding similarity to `question`, from 0 for the furthest to 1 for the nearest.
fn nearness(model: &ModelWorker, question: &str, nodes: &[FoundNode], cancel: &Cancel) -> Result<Vec<f64>> {
    // Small models read no more than this.
    let texts = [text::cut(question, 1000)].into_iter().chain(nodes.iter().map(|node| excerpt(node, 800)));
    let vectors = model.embed(&texts.collect::<Vec<_>>(), cancel)?;
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum::<f64>();
    let near: Vec<_> =
        vectors[1..].iter().map(|vector| dot(vector, &vectors[0]) / dot(vector, vector).sqrt().max(1e-9)).collect();
    let (least, most) =
        near.iter().fold((f64::MAX, f64::MIN), |(least, most), value| (value.min(least), value.max(most)));
    Ok(near.iter().map(|value| (value - least) / (most - least).max(1e-9)).collect())
}

/// Asks the worker to rank `nodes`. The node that it names first scores 1, and each later one less.
fn preference(worker: &dyn Worker, question: &str, nodes: &[FoundNode], cancel: &Cancel) -> Result<Vec<f64>> {
    let source: String =
        (1..).zip(nodes).map(|(number, found)| format!("[{number}] {}\n\n", excerpt(found, 600))).collect();
    let context = "Which of these most likely has to change? Reply with their numbers only, the likeliest first.";
    let reply = worker
        .consult(
            &TaskRequest { task: "rank", source: &source, intent: question, context, ..TaskRequest::default() },
            &CallOptions::single(cancel),
        )
        .reply
        .into_text()?;
    let numbers =
        reply.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse::<usize>().ok()?.checked_sub(1));
    let mut values = vec![0.0; nodes.len()];
    for (rank, number) in (1..=5).zip(numbers.filter(|number| *number < nodes.len())) {
        values[number] = f64::max(values[number], 1.0 / f64::from(rank));
    }
    Ok(values)
}

impl From<&switchback_perception::RankedSuspect> for Suspect {
    fn from(suspect: &switchback_perception::RankedSuspect) -> Self {
        let name = |signal: &Signal| format!("{signal:?}").to_lowercase().replace("file", "file-");
        let signals =
            suspect.signals.iter().map(|(signal, value)| (name(signal), (value * 1e4).round() / 1e4)).collect();
        let (line, end_line) = suspect.outline.lines.clone().into_inner();
        Self {
            path: suspect.node.path.to_string(),
            symbol: suspect.node.symbol.clone(),
            line,
            end_line,
            score: suspect.score,
            why: suspect.why(),
            signals,
        }
    }
}
