use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::{Digest, Edit, Failure, RepoPath, RepoPathBuf};
use switchback_languages::{Node, Source};
use switchback_sandbox::View;
use switchback_secrets::mask;

use crate::WorkerError;
use crate::error::Result;

pub trait Worker: Send + Sync {
    fn name(&self) -> &str;

    /// Whether the worker reads text and its calls count against the budget. An unmetered worker gives all its
    /// proposals in one call.
    fn is_metered(&self) -> bool {
        true
    }

    /// Whether the worker explores the project by itself, so that a request's node is only a hint.
    fn is_agent(&self) -> bool {
        false
    }

    /// Identifies the worker for caching: a hash of all that its replies depend on besides the request, and the files
    /// that they may depend on.
    fn identity(&self) -> (Digest, Vec<PathBuf>) {
        (Digest::of([self.name()]), Vec::new())
    }

    fn propose(&self, request: &Request<'_>, call: &CallOptions<'_>) -> WorkerAnswer;

    /// Exactly what a metered worker is sent for a request.
    fn preview(&self, request: &Request<'_>) -> String {
        let source = request.source;
        let code = request.code();
        let intent = &request.whole_intent();
        let language = source.dialect.name;
        let path = &source.path;
        let symbol = &request.node.symbol;
        let Request { failure, context, .. } = request;
        TaskRequest {
            task: request.task(),
            language,
            path,
            symbol,
            source: &code,
            intent,
            failure,
            context,
            copy: None,
        }
        .line()
    }

    /// Exactly what a metered worker is sent for a task.
    fn preview_task(&self, task_request: &TaskRequest<'_>) -> String {
        task_request.line()
    }

    /// Does a task other than editing a node, such as planning or writing tests. An empty text means that the worker
    /// does not support the task.
    fn consult(&self, _task_request: &TaskRequest<'_>, _call: &CallOptions<'_>) -> WorkerAnswer {
        Reply::Text(String::new()).into()
    }
}

/// What sets one call apart from others with the same request.
#[derive(Clone, Copy)]
pub struct CallOptions<'a> {
    /// How often the request has been made before.
    pub sample: u32,
    pub seed: u64,
    pub cancel: &'a Cancel,
    /// A callback that tells the user about a delay or a warning.
    pub say: &'a (dyn Fn(String) + Sync),
}

impl<'a> CallOptions<'a> {
    /// Options for a one-off call, whose messages are discarded.
    pub fn single(cancel: &'a Cancel) -> Self {
        Self { sample: 0, seed: 0, cancel, say: &drop }
    }
}

/// The request that a worker command reads, whatever the task.
#[derive(Default, Serialize)]
pub struct TaskRequest<'a> {
    pub task: &'a str,
    pub language: &'a str,
    pub path: &'a RepoPath,
    pub symbol: &'a str,
    pub source: &'a str,
    pub intent: &'a str,
    pub failure: &'a str,
    pub context: &'a str,
    /// Gives an agent a private copy of the project, in which it writes its answer to `path`.
    #[serde(skip)]
    pub copy: Option<&'a dyn ViewProvider>,
}

pub trait ViewProvider {
    fn view(&self) -> Result<View<'_>>;
}

impl TaskRequest<'_> {
    /// The request as one line of JSON, with its secrets masked.
    pub(crate) fn line(&self) -> String {
        let [source, intent, failure, context] = &[self.source, self.intent, self.failure, self.context].map(mask);
        format!("{}\n", serde_json::json!(TaskRequest { source, intent, failure, context, ..*self }))
    }
}

pub struct Request<'a> {
    pub source: &'a Source,
    pub node: &'a Node,
    /// How suspect each line is, for the lines that red tests ran. Empty if that is not known.
    pub lines: &'a BTreeMap<usize, f64>,
    /// This state's failures that relate to the node, most relevant first.
    pub failures: &'a [&'a Failure],
    /// The failures as text. This and `context` are empty for a worker that is not metered.
    pub failure: String,
    pub context: String,
    /// What the user said about the bug, or what the checkpoint is to do.
    pub text: &'a str,
    /// What the worker is asked to do. `plan` is the hypothesis to act on, if any.
    pub intent: &'a str,
    pub plan: Option<&'a Hypothesis>,
    /// Whether the request asks for hypotheses rather than edits.
    pub diagnose: bool,
    /// Whether `text` describes something to build rather than a bug.
    pub is_building: bool,
    pub files: &'a dyn StateFiles,
}

/// The other files of the request's state.
pub trait StateFiles {
    fn read(&self, path: &RepoPath) -> Option<Arc<[u8]>>;
    fn source(&self, path: &RepoPath) -> Option<Arc<Source>>;
    /// The files that define a name at their top level.
    fn defining(&self, name: &str) -> Vec<RepoPathBuf>;
    /// Runs `work` in a private copy of the state. Returns its edits, without those to files that a fix must not
    /// change.
    fn lend(&self, work: &mut dyn FnMut(&mut View<'_>) -> Result<()>) -> Result<Vec<Edit>>;
}

/// A guess at what is wrong.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hypothesis {
    pub cause: String,
    pub change: String,
    /// The symbols that need to be changed.
    pub symbols: Vec<String>,
}

pub struct WorkerAnswer {
    pub reply: Reply,
    pub tokens: u64,
    /// The call's cost in US dollars. `None` if the price is not known.
    pub cost: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The proposed edits, of which there may be none.
    Proposals(Vec<Proposal>),
    Hypotheses(Vec<Hypothesis>),
    Text(String),
    /// The worker wants to see this symbol first.
    Ask(String),
    /// This call gave nothing usable; the next may.
    Fault(Problem),
    /// No call will succeed until the user acts.
    Fatal(Problem),
    /// The call was not made, since it could have exceeded the cost limit.
    Unaffordable,
}

/// Edits that are made together or not at all.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub edits: Vec<Edit>,
    /// What the edits do, in a few words.
    pub label: String,
    /// How large and how unlikely the change is. Adding 1 makes it about a third as likely to be the fix.
    pub size: f64,
}

impl From<Reply> for WorkerAnswer {
    fn from(reply: Reply) -> Self {
        Self { reply, tokens: 0, cost: Some(0.0) }
    }
}

impl Reply {
    /// The reply for a worker that could not even be run.
    pub(crate) fn broken(error: impl std::error::Error) -> Self {
        Self::Fatal(Problem::of(&error))
    }

    /// The reply's text, or an error for any other reply. For tasks that are not retried.
    pub fn into_text(self) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Fault(problem) | Self::Fatal(problem) => Err(WorkerError::NoAnswer(problem)),
            _ => Err(WorkerError::NoAnswer(Problem::new("the worker gave no answer"))),
        }
    }
}

impl Request<'_> {
    pub(crate) fn task(&self) -> &'static str {
        match self.diagnose {
            true => "diagnose",
            false if self.is_building && self.node.symbol == Source::FILE && !self.failures.is_empty() => "create",
            false => "rewrite",
        }
    }

    /// The user's description, after a line that introduces it. `None` if it is empty.
    pub(crate) fn description(&self) -> Option<String> {
        let lead = if self.is_building { "What is being built" } else { "The user describes the bug so" };
        (!self.text.is_empty()).then(|| format!("{lead}:\n{}", self.text))
    }

    /// The intent, followed by the plan if there is one.
    pub(crate) fn planned_intent(&self) -> String {
        let Some(Hypothesis { cause, change, symbols }) = self.plan else { return self.intent.to_owned() };
        let parts = [("cause", cause), ("change", change), ("where", &symbols.join(", "))];
        let lines: String = parts
            .iter()
            .filter(|(_, content)| !content.is_empty())
            .map(|(name, content)| format!("\n- {name}: {content}"))
            .collect();
        format!("{}\nFollow this plan:{lines}", self.intent)
    }

    /// The intent and the plan, followed by the user's description.
    pub(crate) fn whole_intent(&self) -> String {
        self.description().into_iter().fold(self.planned_intent(), |intent, text| format!("{intent}\n{text}"))
    }

    /// The node's source as a metered worker sees it: at its own indentation, with `\n` line endings.
    pub(crate) fn code(&self) -> String {
        let code = self.source.text(self.node).unwrap_or_default().replace("\r\n", "\n");
        if code.is_empty() || code.ends_with('\n') { code } else { code + "\n" }
    }
}
