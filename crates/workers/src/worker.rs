use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::{Digest, Edit, Failure, RepoPath, RepoPathBuf};
use switchback_languages::{Node, Source};
use switchback_sandbox::View;
use switchback_secrets::mask;

use crate::error::Result;
use crate::{Explorer, WorkerError};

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

    /// The most tokens that the worker can read at once, if that is known.
    fn window(&self) -> Option<usize> {
        None
    }

    /// Identifies the worker for caching: a hash of all that its replies depend on besides the request, and the files
    /// that they may depend on.
    fn identity(&self) -> (Digest, Vec<PathBuf>) {
        (Digest::of([self.name()]), Vec::new())
    }

    fn propose(&self, request: &Request<'_>, call: &CallOptions<'_>) -> WorkerAnswer;

    /// Exactly what a metered worker is sent for a request.
    fn preview(&self, request: &Request<'_>) -> String {
        format!("{}\n", request.json())
    }

    /// Exactly what a metered worker is sent for a task.
    fn preview_task(&self, task_request: &TaskRequest<'_>) -> String {
        format!("{}\n", task_request.json())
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
    /// How long to wait for a busy server. `None` waits until `cancel` fires.
    pub patience: Option<Duration>,
}

impl<'a> CallOptions<'a> {
    /// Options for a one-off call, whose messages are discarded.
    pub fn single(cancel: &'a Cancel) -> Self {
        Self { sample: 0, seed: 0, cancel, say: &drop, patience: Some(Duration::from_secs(120)) }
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
    pub suspects: &'a str,
    pub diff: &'a str,
    pub refusal: &'a str,
    /// Set if the worker may look around.
    #[serde(skip)]
    pub explorer: Option<&'a dyn Explorer>,
    /// Gives an agent a private copy of the project, in which it writes its answer to `path`.
    #[serde(skip)]
    pub copy: Option<&'a dyn ViewProvider>,
}

pub trait ViewProvider {
    fn view(&self) -> Result<View<'_>>;
}

impl TaskRequest<'_> {
    /// The request as JSON, with its secrets masked.
    pub(crate) fn json(&self) -> serde_json::Value {
        let [source, intent, failure, context] = &[self.source, self.intent, self.failure, self.context].map(mask);
        let [suspects, diff, refusal] = &[self.suspects, self.diff, self.refusal].map(mask);
        serde_json::json!(TaskRequest { source, intent, failure, context, suspects, diff, refusal, ..*self })
    }

    /// A paragraph about the test that the state has, and why it cannot be used. Empty if there is none.
    pub(crate) fn refused_test(&self) -> String {
        let Self { diff, refusal, .. } = self;
        if refusal.is_empty() {
            return String::new();
        }
        format!(
            "This test was tried, and taken out again:\n```diff\n{diff}```\nIt cannot be used, because {refusal}\n\n"
        )
    }
}

/// What is true of a request's state, besides its failures. Each text is empty if there is nothing to say.
#[derive(Default)]
pub struct Situation {
    /// The likeliest places, a line each, with the reasons.
    pub suspects: String,
    /// The diff from the base to this state.
    pub diff: String,
    /// Why the judge has not accepted this state.
    pub refusal: String,
}

impl Situation {
    pub(crate) fn changes(&self) -> String {
        if self.diff.is_empty() {
            return String::new();
        }
        format!("These changes are already in the code:\n```diff\n{}```\n\n", self.diff)
    }

    pub(crate) fn objections(&self) -> String {
        if self.refusal.is_empty() {
            return String::new();
        }
        format!("The code as it is now has not been accepted:\n{}\n\n", self.refusal)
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
    pub situation: Situation,
    pub files: &'a dyn StateFiles,
    /// Set if the worker may look around.
    pub explorer: Option<&'a dyn Explorer>,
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
    /// One proposal, of the edits that a worker has written itself.
    pub(crate) fn edited_by(worker: &str, edits: Vec<Edit>) -> Self {
        Self::Proposals(vec![Proposal { edits, label: format!("edited by {worker}"), size: 0.0 }])
    }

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
    /// The request that a worker command reads.
    pub(crate) fn json(&self) -> serde_json::Value {
        let request = TaskRequest {
            task: self.task(),
            language: self.source.dialect.name,
            path: &self.source.path,
            symbol: &self.node.symbol,
            source: &self.code(),
            intent: &self.whole_intent(),
            failure: &self.failure,
            context: &self.context,
            suspects: &self.situation.suspects,
            diff: &self.situation.diff,
            refusal: &self.situation.refusal,
            explorer: None,
            copy: None,
        };
        request.json()
    }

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
