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

    /// Whether it reads text and its calls count against the budget. One that is not gives all that it has at once.
    fn is_metered(&self) -> bool {
        true
    }

    /// Whether it finds its own way through the project, so that a request's node is only a hint.
    fn is_agent(&self) -> bool {
        false
    }

    /// Names all that its replies depend on besides the request, and lists the files that they may depend on.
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

    /// The same for a task.
    fn preview_task(&self, task_request: &TaskRequest<'_>) -> String {
        task_request.line()
    }

    /// Does a task that is about no node. An empty text means that it does not offer that one.
    fn consult(&self, _errand: &TaskRequest<'_>, _call: &CallOptions<'_>) -> WorkerAnswer {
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
    /// Tells the user of a wait or a doubt.
    pub say: &'a (dyn Fn(String) + Sync),
}

impl<'a> CallOptions<'a> {
    /// The only call of its kind, with nobody to tell.
    pub fn single(cancel: &'a Cancel) -> Self {
        Self { sample: 0, seed: 0, cancel, say: &drop }
    }
}

/// What a worker command reads, for every task.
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
    /// As one line of JSON, with its secrets masked.
    pub(crate) fn line(&self) -> String {
        let [source, intent, failure, context] = &[self.source, self.intent, self.failure, self.context].map(mask);
        format!("{}\n", serde_json::json!(TaskRequest { source, intent, failure, context, ..*self }))
    }
}

pub struct Request<'a> {
    pub source: &'a Source,
    pub node: &'a Node,
    /// How suspect each line is, for those that red tests ran. Empty if that is not known.
    pub lines: &'a BTreeMap<usize, f64>,
    /// This state's failures that bear on the node, the likeliest first.
    pub failures: &'a [&'a Failure],
    /// The same as text. This and `context` are empty for a worker that is not metered.
    pub failure: String,
    pub context: String,
    /// What the user said about the bug, or what the checkpoint is to do.
    pub text: &'a str,
    /// What is wanted, and the hypothesis to act on.
    pub intent: &'a str,
    pub plan: Option<&'a Hypothesis>,
    /// It asks for hypotheses, not for edits.
    pub diagnose: bool,
    /// The text describes something to build, not a bug.
    pub is_building: bool,
    pub files: &'a dyn StateFiles,
}

/// The other files of the request's state.
pub trait StateFiles {
    fn read(&self, path: &RepoPath) -> Option<Arc<[u8]>>;
    fn source(&self, path: &RepoPath) -> Option<Arc<Source>>;
    /// The files that define a name at their top level.
    fn defining(&self, name: &str) -> Vec<RepoPathBuf>;
    /// Lets `work` loose in a private copy of the state. Returns what it changed that a fix may change.
    fn lend(&self, work: &mut dyn FnMut(&mut View<'_>) -> Result<()>) -> Result<Vec<Edit>>;
}

/// A guess at what is wrong.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hypothesis {
    pub cause: String,
    pub change: String,
    /// Where the change goes.
    pub symbols: Vec<String>,
}

pub struct WorkerAnswer {
    pub reply: Reply,
    pub tokens: u64,
    /// In US dollars. `None` if the price is not known.
    pub cost: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// May be empty.
    Proposals(Vec<Proposal>),
    Hypotheses(Vec<Hypothesis>),
    Text(String),
    /// It wants to see this symbol first.
    Ask(String),
    /// This call gave nothing usable; the next may.
    Fault(Problem),
    /// No call will succeed until the user acts.
    Fatal(Problem),
    /// The call was not made, since it could have passed the limit on cost.
    Unaffordable,
}

/// Edits that are made together or not at all.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub edits: Vec<Edit>,
    /// What it does, in a few words.
    pub label: String,
    /// How large and how unlikely a change it is. One more is about a third as likely to be the fix.
    pub size: f64,
}

impl From<Reply> for WorkerAnswer {
    fn from(reply: Reply) -> Self {
        Self { reply, tokens: 0, cost: Some(0.0) }
    }
}

impl Reply {
    /// The worker could not even be run.
    pub(crate) fn broken(error: impl std::error::Error) -> Self {
        Self::Fatal(Problem::of(&error))
    }

    /// For a task that has no second try.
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

    /// The user's words, after a line that says what they are.
    pub(crate) fn description(&self) -> Option<String> {
        let lead = if self.is_building { "What is being built" } else { "The user describes the bug so" };
        (!self.text.is_empty()).then(|| format!("{lead}:\n{}", self.text))
    }

    /// What is wanted, with the plan.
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

    /// The same, with the user's words.
    pub(crate) fn whole_intent(&self) -> String {
        self.description().into_iter().fold(self.planned_intent(), |intent, text| format!("{intent}\n{text}"))
    }

    /// The node as a metered worker sees it: at its own indentation, with plain line ends.
    pub(crate) fn code(&self) -> String {
        let code = self.source.text(self.node).unwrap_or_default().replace("\r\n", "\n");
        if code.is_empty() || code.ends_with('\n') { code } else { code + "\n" }
    }
}
