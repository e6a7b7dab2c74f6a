//! How a worker looks around its state within one call. The environment validates and logs each look-up.

use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_events::Edit;

use crate::{Change, Hypothesis, Reply};

/// The most times that a worker is run, or a model is sent a request, in one call.
pub(crate) const MOST_TURNS: usize = 30;

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "tool", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Lookup {
    /// Reads each `path`, `path:10-80`, `path:Class.name` or `Class.name`.
    Read { places: Vec<String> },
    /// Finds the lines under `path` that match a regular expression.
    Search {
        pattern: String,
        #[serde(default)]
        path: String,
    },
    /// Lists a folder's files, or a file's definitions.
    List {
        #[serde(default)]
        path: String,
    },
    /// Lists the definitions that a symbol uses.
    Definitions { symbol: String },
    /// Lists the places that use a symbol.
    References { symbol: String },
    /// Runs a shell command in a throw-away view of the state with `edits`.
    Run {
        command: String,
        #[serde(default)]
        edits: Vec<Change>,
    },
    /// Runs tests there. With no names, it runs the red ones.
    Test {
        #[serde(default)]
        tests: Vec<String>,
        #[serde(default)]
        edits: Vec<Change>,
    },
}

/// A worker's way into the state that it is asked about.
pub trait Explorer {
    /// Carries out a look-up. The result has at most about `room` bytes, and says so if nothing was found.
    fn look(&self, lookup: &Lookup, room: usize, cancel: &Cancel) -> String;

    /// The edits that make `changes`, one after the other. The error says why they cannot be proposed.
    fn edits(&self, changes: &[Change]) -> Result<Vec<Edit>, String>;

    /// The full name of the one node that `symbol` means, if a fix may change it.
    fn editable(&self, symbol: &str) -> Result<String, String>;
}

/// A worker's word that the fault is in another place.
#[derive(Deserialize)]
pub(crate) struct Move {
    pub(crate) symbol: String,
    #[serde(default)]
    pub(crate) why: String,
}

impl Move {
    pub(crate) fn into_reply(self, explorer: &dyn Explorer) -> Result<Reply, String> {
        let symbol = explorer.editable(&self.symbol)?;
        let cause = if self.why.trim().is_empty() { format!("the fault is in {symbol}") } else { self.why };
        let cause = switchback_text::cut(&cause, 1500);
        Ok(Reply::Hypotheses(vec![Hypothesis { cause, change: String::new(), symbols: vec![symbol] }]))
    }
}
