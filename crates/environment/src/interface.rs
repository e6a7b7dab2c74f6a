//! All that a policy sees.

use switchback_events::{Action, Cancel, Error, Failure, NodeId, ProposalId, Result, StateId, TestId};
use switchback_perception::Suspect;
use switchback_runners::Inputs;

pub trait Env: Sync {
    /// The state that was pinned. A search begins by going there.
    fn base(&self) -> StateId;

    /// Describes the current state.
    fn observe(&self) -> Result<Observation>;

    /// Carries out an action. One that is not legal changes nothing, and ends in [`Outcome::Illegal`].
    fn step(&self, action: &Action, cancel: &Cancel) -> Result<Step>;

    /// Whether an action is a call that counts against the budget.
    fn is_metered(&self, action: &Action) -> bool;
}

#[derive(Debug, Clone)]
pub struct Observation {
    pub state: StateId,
    /// The tests that are still to be mended, with their traces or the compiler's diagnostics.
    pub failing: Vec<(TestId, Failure)>,
    /// What they were seen to load and read.
    pub inputs: Inputs,
    /// From the base.
    pub diff: String,
    /// Best first.
    pub suspects: Vec<Suspect>,
    /// The legal actions in this state. An action's number is its index.
    pub actions: Vec<Action>,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub action: Action,
    pub outcome: Outcome,
    pub reward: f64,
}

#[derive(Debug, Clone)]
pub enum Outcome {
    Illegal(String),
    Cancelled,
    Source(String),
    Nodes(Vec<NodeId>),
    /// What a worker proposed, which may be nothing.
    Offers(Vec<Offer>),
    /// The worker wants to see more, and will if it is asked again.
    Asked,
    /// The worker cannot work until the user acts.
    Broken(Error),
    /// The edits were not run: they do not parse, touch what is protected, or lead to a known state.
    Invalid(String),
    /// The new state is no better, or does harm.
    Failed(String),
    /// A test ran out of time. The offer tests the same state with more; `promising` if other red tests passed.
    Slow {
        retry: ProposalId,
        promising: bool,
    },
    Advanced(Advance),
    Moved(Box<Observation>),
    /// The judge accepted a state that mends some of the red tests.
    Partial,
    Fixed,
    Rejected(String),
}

#[derive(Debug, Clone, Copy)]
pub struct Offer {
    pub proposal: ProposalId,
    /// How large and unlikely an edit it is.
    pub size: f64,
}

/// A state that is better than its parent, as far as a quick run can tell.
#[derive(Debug, Clone, Copy)]
pub struct Advance {
    pub state: StateId,
    /// Red tests of the base that pass. It is the same as its parent's if a test only gets further before it fails.
    pub mended: usize,
    pub remaining: usize,
    /// No test that is still red has to do with the edited node, so what remains is another bug.
    pub settled: bool,
}

impl Outcome {
    /// Each step costs a little, harm costs more, and a fix earns most. `gain` is the share of the red tests that the
    /// step mended.
    pub(crate) fn reward(&self, gain: f64) -> f64 {
        let earned = match self {
            Self::Fixed => 1.0,
            Self::Advanced(_) => gain,
            Self::Illegal(_) | Self::Invalid(_) => -0.1,
            Self::Rejected(_) => -1.0,
            _ => 0.0,
        };
        earned - 0.01
    }

    /// For the log.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Illegal(why) => format!("illegal: {why}"),
            Self::Cancelled => "cancelled".into(),
            Self::Source(text) => format!("{} lines", text.lines().count()),
            Self::Nodes(nodes) => format!("{} nodes", nodes.len()),
            Self::Offers(offers) => format!("{} proposals", offers.len()),
            Self::Asked => "asked for a symbol".into(),
            Self::Broken(error) => format!("broken: {error}"),
            Self::Invalid(why) => format!("invalid: {why}"),
            Self::Failed(why) => format!("failed: {why}"),
            Self::Slow { .. } => "out of time".into(),
            Self::Advanced(advance) => format!("{} mended, {} remain", advance.mended, advance.remaining),
            Self::Moved(observation) => format!("{} red", observation.failing.len()),
            Self::Partial => "accepted in part".into(),
            Self::Fixed => "accepted".into(),
            Self::Rejected(why) => format!("rejected: {why}"),
        }
    }
}
