//! What a run is currently doing.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::NodeId;

/// A phase of a run. The log stores it as text, which is parsed once, when the log is read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum Phase {
    /// Waiting for a worker. The text names the worker and the node.
    Asking(String),
    /// Starting on a checkpoint of a build. The text has its number and title.
    Checkpoint(String),
    /// Refactoring to remove a checkpoint's debt. The text is the finding.
    Refactoring(String),
    Judging,
    /// Testing proposals. This changes many times a second, so it is never stored.
    TryingEdits(Option<NodeId>),
    /// Any other phase, which only has to be displayed.
    Other(String),
}

const ASKING: &str = "asking ";
const CHECKPOINT: &str = "checkpoint ";
const REFACTORING: &str = "refactoring, because ";
const JUDGING: &str = "judging a patch, which repeats its tests";

impl Default for Phase {
    fn default() -> Self {
        Self::Other(String::new())
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asking(whom) => write!(f, "{ASKING}{whom}"),
            Self::Checkpoint(which) => write!(f, "{CHECKPOINT}{which}"),
            Self::Refactoring(why) => write!(f, "{REFACTORING}{why}"),
            Self::Judging => f.write_str(JUDGING),
            Self::TryingEdits(Some(node)) => write!(f, "trying edits of {node}"),
            Self::TryingEdits(None) => f.write_str("trying edits"),
            Self::Other(text) => f.write_str(text),
        }
    }
}

impl From<Phase> for String {
    fn from(phase: Phase) -> Self {
        phase.to_string()
    }
}

impl From<String> for Phase {
    fn from(text: String) -> Self {
        if let Some(whom) = text.strip_prefix(ASKING) {
            Self::Asking(whom.into())
        } else if let Some(which) = text.strip_prefix(CHECKPOINT) {
            Self::Checkpoint(which.into())
        } else if let Some(why) = text.strip_prefix(REFACTORING) {
            Self::Refactoring(why.into())
        } else if text == JUDGING {
            Self::Judging
        } else {
            Self::Other(text)
        }
    }
}
