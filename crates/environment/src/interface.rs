//! The interface between the environment and a policy. A policy sees nothing else.

use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_events::{Action, Digest, Failure, NodeId, ProposalId, StateId, TestId};
use switchback_hints::{Error, Result};
use switchback_perception::RankedSuspect;
use switchback_runners::Inputs;

use crate::Reward;

pub trait Env: Sync {
    /// The state that was pinned. A search begins by going there.
    fn base(&self) -> StateId;

    /// Describes a state. The policy must have gone to it first.
    fn observe(&self, state: StateId) -> Result<StateObservation>;

    /// Carries out an action. An illegal action changes nothing, and ends in [`Outcome::Illegal`].
    fn step(&self, action: &Action, cancel: &Cancel) -> Result<Step>;

    /// Whether an action is a call that counts against the budget.
    fn is_metered(&self, action: &Action) -> bool;
}

#[derive(Debug, Clone)]
pub struct StateObservation {
    pub state: StateId,
    /// The tests that are still to be mended, with their traces or the compiler's diagnostics.
    pub failing: Vec<(TestId, Failure)>,
    /// What the failing tests were seen to load and read.
    pub inputs: Inputs,
    /// The diff from the base to this state.
    pub diff: String,
    /// The nodes that may hold the bug, most suspect first.
    pub suspects: Vec<RankedSuspect>,
    /// The first request to each worker about each suspect, and the renames that the failures suggest.
    pub candidates: Vec<Candidate>,
    /// The legal actions in this state. An action's number is its index.
    pub actions: Vec<Action>,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub action: Action,
    pub outcome: Outcome,
    pub reward: Reward,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Outcome {
    Illegal(String),
    Cancelled,
    Source(String),
    Nodes(Vec<NodeId>),
    /// The state is now the current one, and can be observed.
    Arrived,
    /// New requests: about the code around a node, or following from a worker's hypotheses.
    #[serde(rename = "Leads")]
    Candidates(Vec<Candidate>),
    /// What a worker proposed, which may be nothing.
    Offers(Vec<ProposalOffer>),
    /// The worker cannot work until the user acts.
    Broken(Error),
    /// Another call could exceed the cost limit.
    Unaffordable,
    /// Nothing was run: the reply is unusable, or the edits do not parse, conflict, or touch what is protected.
    Invalid(String),
    /// The edits lead to a known state, or to one that differs from it only in layout, comments and local names.
    Repeat,
    /// The new state is no better, or does harm.
    Failed(Miss),
    /// A test timed out. Applying `retry` tests the same state with a longer timeout. `promising` says whether other
    /// red tests passed.
    Slow {
        retry: ProposalId,
        promising: bool,
    },
    Advanced(Improvement),
    /// The judge accepted a state that mends some of the red tests.
    Partial,
    Fixed,
    /// The state mends every red test, but a person has to clear its findings.
    Review(String),
    /// The judge accepts the state as a complete fix, but another test that was written for the issue fails.
    Disputed(String),
    Rejected(String),
}

/// The first request of its kind for a node.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Candidate {
    pub action: Action,
    /// How suspect the node is, up to 1. `rank` is its position among the suspects.
    pub score: f64,
    pub rank: usize,
    /// The worker's position among the metered ones, with 0 for the cheapest. `None` if the action is free.
    pub tier: Option<usize>,
    /// Whether the worker is an agent, which may edit any node.
    #[serde(rename = "roams")]
    pub is_agent: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProposalOffer {
    pub proposal: ProposalId,
    /// A measure of how large and how unlikely the edit is.
    pub size: f64,
    /// The node that the proposal edits, if it leaves the one that was asked about as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elsewhere: Option<NodeId>,
}

/// What a quick run shows of a state.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Metrics {
    /// How many of the base's red tests pass. `remaining` counts the tests that are red, and `broken` those of them
    /// that were green on the base.
    pub mended: usize,
    pub remaining: usize,
    pub broken: usize,
    /// The share of the red tests that get further before failing than on the parent. Also relative to the parent,
    /// `nearer` is how much closer their values are to the expected ones, from -1 to 1, and `errors_shed` is how many
    /// compiler errors have gone.
    pub further: f64,
    pub nearer: f64,
    pub errors_shed: i64,
    /// The size of the patch, in bytes.
    pub size: usize,
    /// Whether this state is the first to change one of a checkpoint's files. That counts as progress even if the tests
    /// fail as before.
    #[serde(default)]
    pub has_begun_a_file: bool,
    /// A hash that is equal for states that fail in the same way.
    #[serde(rename = "idea")]
    pub failure_hash: Digest,
}

/// A state that is better than its parent, as far as a quick run can tell.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Improvement {
    pub state: StateId,
    #[serde(rename = "signs")]
    pub metrics: Metrics,
    /// Whether the edited node is done with: no test that is still red reaches it, so what remains is another bug.
    pub settled: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Miss {
    pub why: String,
    #[serde(rename = "signs")]
    pub metrics: Metrics,
    /// The state, if it is kept for merging. A template's state is not kept.
    pub state: Option<StateId>,
    /// Whether the edit changes a function's signature, and the failure is in one of its callers.
    pub has_callers_to_mend: bool,
}

impl StateObservation {
    /// An observation with only candidates, for an environment that knows nothing else about the state.
    pub fn of_candidates(state: StateId, candidates: Vec<Candidate>) -> Self {
        let actions = candidates.iter().map(|candidate| candidate.action.clone()).collect();
        Self {
            state,
            failing: Vec::new(),
            inputs: Inputs::default(),
            diff: String::new(),
            suspects: Vec::new(),
            candidates,
            actions,
        }
    }
}

impl Outcome {
    pub fn describe(&self) -> String {
        match self {
            Self::Illegal(why) => format!("illegal: {why}"),
            Self::Cancelled => "cancelled".into(),
            Self::Source(text) => format!("{} lines", text.lines().count()),
            Self::Nodes(nodes) => format!("{} nodes", nodes.len()),
            Self::Offers(offers) => format!("{} proposals", offers.len()),
            Self::Broken(error) => format!("broken: {error}"),
            Self::Invalid(why) => format!("invalid: {why}"),
            Self::Unaffordable => "no money for the call".into(),
            Self::Repeat => "that state has been tested already".into(),
            Self::Failed(miss) => format!("failed: {}", miss.why),
            Self::Slow { .. } => "out of time".into(),
            Self::Advanced(advance) => {
                format!("{} mended, {} remain", advance.metrics.mended, advance.metrics.remaining)
            }
            Self::Arrived => "arrived".into(),
            Self::Candidates(candidates) => format!("{} candidates", candidates.len()),
            Self::Partial => "accepted in part".into(),
            Self::Fixed => "accepted".into(),
            Self::Review(why) => format!("needs review: {why}"),
            Self::Disputed(why) => format!("accepted, but {why}"),
            Self::Rejected(why) => format!("rejected: {why}"),
        }
    }
}
