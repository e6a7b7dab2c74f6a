use serde::{Deserialize, Serialize};
use switchback_error::Problem;

use crate::{
    Action, Decision, Digest, Edit, Evidence, FileChange, Finding, Healing, NodeId, Phase, Solution, StateId, TestId,
    Unchecked, Waiting,
};

/// One entry in the log of a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    /// The first event of every run.
    Started {
        /// The folder that the tests run in.
        project: String,
        workers: Vec<String>,
        policy: String,
        seed: u64,
        jobs: usize,
        seconds: f64,
        max_calls: usize,
        /// The options that are needed to resume the run.
        #[serde(default, rename = "orders")]
        options: serde_json::Value,
        /// Who started the run. `version` is the version of switchback that they used.
        #[serde(default)]
        by: String,
        #[serde(default)]
        version: String,
    },
    /// A run that had ended was resumed.
    Resumed {
        #[serde(rename = "orders")]
        options: serde_json::Value,
    },
    /// A build has read its plan. Each checkpoint has a hash of everything that the plan says about it, and a title.
    Planned {
        path: String,
        checkpoints: Vec<(Digest, String)>,
    },
    /// The judge has accepted a solution to a checkpoint.
    Solved(Solution),
    /// The finished checkpoints, each with the state of its solution.
    Standing {
        checkpoints: Vec<(Digest, Digest)>,
    },
    /// Why a build has not reached a checkpoint.
    Blocked {
        checkpoint: Digest,
        why: String,
        red: Vec<RedResult>,
    },
    Waiting(Waiting),
    Decided(Decision),
    Phase {
        #[serde(rename = "text")]
        phase: Phase,
    },
    /// The suite's results before any change. `red` are the tests to mend.
    Baseline {
        state: StateId,
        command: Vec<String>,
        green: usize,
        red: Vec<RedResult>,
    },
    /// The most suspect nodes of a state, best first.
    Suspects {
        state: StateId,
        nodes: Vec<RankedNode>,
    },
    /// A worker that is paid by the call was called once.
    Called {
        worker: String,
        node: NodeId,
        tokens: u64,
        cost: Option<f64>,
        fault: Option<Problem>,
        /// The reply is from an earlier run, so nothing was paid.
        #[serde(default)]
        cached: bool,
        #[serde(default)]
        exchange: Option<Exchange>,
    },
    /// The tests ran on a new state.
    Tested {
        state: StateId,
        parent: StateId,
        node: NodeId,
        label: String,
        edits: Vec<Edit>,
        mended: usize,
        /// The result is cached from an earlier run.
        #[serde(default)]
        cached: bool,
        /// The change from the parent, as a patch.
        #[serde(default)]
        diff: String,
        #[serde(default)]
        origin: Origin,
    },
    /// An action ended.
    Step {
        action: Action,
        outcome: String,
        reward: f64,
        /// All that the policy was told, for replay. Its shape is not part of the stored format.
        #[serde(default)]
        record: serde_json::Value,
    },
    /// A state came closer to a fix than any before it, but is not one.
    Closest {
        state: StateId,
        text: String,
        /// Whether the state fails tests that were green.
        #[serde(default)]
        breaks_tests: bool,
    },
    /// The judge accepted a state that mends more than any before it, or a better form of that state.
    Best(AcceptedState),
    /// Something that the user should know.
    Note {
        text: String,
    },
    /// The last event of a run that ended without an error.
    Finished {
        stop: Stop,
        branch: Option<String>,
    },
    /// The result of `heal` for a red commit.
    Healed(Healing),
    /// The patch was written into the work tree.
    Applied {
        by: String,
        /// The files that had changed, and so are not quite what the judge saw.
        merged: Vec<String>,
    },
    /// The last event of a run that could not go on.
    Failed {
        error: Problem,
    },
}

/// What a worker was sent, and what it answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    /// The call's id, which is the same if a resumed run makes the same call.
    pub id: Digest,
    /// The kind of task, as in a worker command's request, or `refactor`.
    pub task: String,
    /// The request as it was sent, with its secrets masked.
    pub request: String,
    /// The reply, or null if the call is worth making again. Its shape is not part of the stored format.
    pub reply: serde_json::Value,
    /// A hash of the files that the reply is about, as they were at the time.
    pub files: Digest,
    /// What the worker looked up before it answered, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<LookupRecord>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LookupRecord {
    /// The look-up, as a worker command would write it.
    pub lookup: serde_json::Value,
    /// What it found, with its secrets masked.
    pub result: String,
}

/// Where a state's edits come from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub worker: String,
    /// The id of the [`Exchange`] that proposed the edits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<Digest>,
    /// The two states that were merged to make this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged: Option<(StateId, StateId)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RedResult {
    pub test: TestId,
    pub message: String,
}

impl RedResult {
    pub fn new(test: TestId, message: String) -> Self {
        Self { test, message }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankedNode {
    pub node: NodeId,
    pub score: f64,
    pub why: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AcceptedState {
    pub state: StateId,
    pub mended: Vec<TestId>,
    /// The tests that are still red. Empty for a complete fix.
    pub remaining: Vec<RedResult>,
    /// What the judge established, a sentence each.
    pub checked: Vec<String>,
    pub files: Vec<FileChange>,
    /// The findings that a person has to review before this counts as a fix.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// The tested state that this one was shrunk, formatted or refactored from.
    #[serde(default)]
    pub from: Option<StateId>,
    /// The gates that did not apply, each with the reason.
    #[serde(default)]
    pub unchecked: Vec<Unchecked>,
    #[serde(default)]
    pub evidence: Evidence,
    /// The findings that have no effect on the verdict.
    #[serde(default)]
    pub notes: Vec<Finding>,
}

/// Why a search ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Stop {
    Fixed,
    NothingToFix,
    /// Every legal action was tried.
    NoMoves,
    OutOfTime,
    OutOfCalls,
    Interrupted,
    /// Another call could have exceeded the cost limit.
    OutOfMoney,
    /// No test was red, and none could be written that shows the bug.
    NotReproduced,
    /// A person has to decide.
    Waiting,
    /// A checkpoint could not be reached.
    Blocked,
    /// Only a plan was asked for.
    Planned,
    /// The tests are flaky, or their environment is broken, so nothing was searched.
    NotTheCode,
}
