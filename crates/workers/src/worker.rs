use std::collections::BTreeMap;
use std::sync::Arc;

use switchback_events::secrets::mask;
use switchback_events::{Cancel, Edit, Error, Failure, Result};
use switchback_syntax::{Node, Source};

pub trait Worker: Send + Sync {
    fn name(&self) -> &str;

    /// Whether it reads text and its calls count against the budget. One that is not gives all that it has at once.
    fn is_metered(&self) -> bool;

    fn propose(&self, request: &Request<'_>, cancel: &Cancel) -> Answer;

    /// Exactly what a metered worker is sent for a request.
    fn preview(&self, request: &Request<'_>) -> String {
        let (source, code) = (request.source, request.code());
        let (language, path, symbol) = (source.language.name, &source.path, &request.node.symbol);
        let Request { intent, failure, context, .. } = request;
        Errand { task: "rewrite", language, path, symbol, source: &code, intent, failure, context }.line()
    }

    /// Does a task other than a rewrite. An empty answer means that it does not offer that one.
    fn consult(&self, _errand: &Errand<'_>, _cancel: &Cancel) -> Result<String> {
        Ok(String::new())
    }
}

/// What a worker command reads, for every task.
#[derive(Default, serde::Serialize)]
pub struct Errand<'a> {
    pub task: &'a str,
    pub language: &'a str,
    pub path: &'a str,
    pub symbol: &'a str,
    pub source: &'a str,
    pub intent: &'a str,
    pub failure: &'a str,
    pub context: &'a str,
}

impl Errand<'_> {
    /// As one line of JSON, with its secrets masked.
    pub(crate) fn line(&self) -> String {
        let [source, intent, failure, context] = &[self.source, self.intent, self.failure, self.context].map(mask);
        format!("{}\n", serde_json::json!(Errand { source, intent, failure, context, ..*self }))
    }
}

pub struct Request<'a> {
    pub source: &'a Source,
    pub node: &'a Node,
    /// How suspect each line is, for those that red tests ran. Empty if that is not known.
    pub lines: &'a BTreeMap<usize, f64>,
    /// This state's failures that bear on the node, the likeliest first.
    pub failures: &'a [&'a Failure],
    /// The same as text. These three are empty for a worker that is not metered.
    pub failure: String,
    pub intent: String,
    pub context: String,
    /// How often this request has been made before.
    pub sample: u32,
    pub seed: u64,
    pub files: &'a dyn Files,
}

/// The other files of the request's state.
pub trait Files {
    fn read(&self, path: &str) -> Option<Arc<[u8]>>;
    fn source(&self, path: &str) -> Option<Arc<Source>>;
    /// The files that define a name at their top level.
    fn defining(&self, name: &str) -> Vec<String>;
}

pub struct Answer {
    pub reply: Reply,
    pub tokens: u64,
    /// In US dollars. `None` if the price is not known.
    pub cost: Option<f64>,
}

#[derive(Debug)]
pub enum Reply {
    /// May be empty.
    Proposals(Vec<Proposal>),
    /// It wants to see this symbol first.
    Ask(String),
    /// This call gave nothing usable; the next may.
    Fault(Error),
    /// No call will succeed until the user acts.
    Fatal(Error),
}

/// Edits that are made together or not at all.
#[derive(Debug, Clone)]
pub struct Proposal {
    pub edits: Vec<Edit>,
    /// What it does, in a few words.
    pub label: String,
    /// How large and how unlikely a change it is. One more is about a third as likely to be the fix.
    pub size: f64,
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        Self { reply, tokens: 0, cost: Some(0.0) }
    }
}

impl Reply {
    /// For a task that has no second try.
    pub(crate) fn into_error(self) -> Error {
        match self {
            Self::Fault(error) | Self::Fatal(error) => error,
            _ => Error::new("the worker gave no answer"),
        }
    }
}

impl Request<'_> {
    /// The node as a metered worker sees it: at its own indentation, with plain line ends.
    pub(crate) fn code(&self) -> String {
        self.source.text(self.node).unwrap_or_default().replace("\r\n", "\n") + "\n"
    }
}
