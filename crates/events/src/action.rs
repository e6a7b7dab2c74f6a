use serde::{Deserialize, Serialize};

use crate::{Digest, NodeId, ProposalId, StateId};

/// All that a policy can do. Each action names the state that it acts on, so several can be under way at once.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case")]
pub enum Action {
    /// Read a node's source.
    Inspect { state: StateId, node: NodeId },
    /// List the nodes that a node uses.
    Definitions { state: StateId, node: NodeId },
    /// List the nodes that use a node.
    References { state: StateId, node: NodeId },
    /// List the places around a node that a stuck search may have missed: its users, its class, and the files that
    /// the red tests read.
    Widen { state: StateId, node: NodeId },
    /// Ask a worker what may be wrong, starting from a node.
    Diagnose { state: StateId, node: NodeId, worker: String, sample: u32 },
    /// Ask a worker for new versions of a node. `sample` tells repeats of one request apart.
    Rewrite {
        state: StateId,
        node: NodeId,
        worker: String,
        intent: Intent,
        sample: u32,
        /// The hypothesis to act on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        plan: Option<Digest>,
    },
    /// Propose to give a node another name, wherever it is used.
    Rename { state: StateId, node: NodeId, name: String },
    /// Fork the proposal's state, edit it, and run the red tests.
    Apply { proposal: ProposalId },
    /// Make a new state with the edits of two others, and run the red tests.
    Merge { state: StateId, other: StateId },
    /// Run the red tests of a state again.
    Run { state: StateId },
    /// Make a known state the current one: a branch or a rollback.
    Goto { state: StateId },
    /// Ask the judge.
    Submit { state: StateId },
    /// Weigh an accepted fix against its rivals, shrink and format the better one, and ask the judge again.
    Finish { state: StateId },
}

/// The kind of change that a worker is asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Intent {
    Repair,
    MissingCase,
    Rethink,
}

impl Intent {
    pub const ALL: [Self; 3] = [Self::Repair, Self::MissingCase, Self::Rethink];

    pub fn describe(self) -> &'static str {
        match self {
            Self::Repair => "Fix the bug that causes the failure, with the smallest change that is right in general.",
            Self::MissingCase => "Find the case that this code forgets or gets wrong, and handle it.",
            Self::Rethink => "Work out what this code is meant to do, and rewrite it so that it does that.",
        }
    }
}
