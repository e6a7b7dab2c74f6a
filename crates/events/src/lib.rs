//! The events of a run's log, and the ids, actions, edits and findings in them. Start at [`Event`].
//!
//! Invariant: everything here is a plain value. [`Event`] and all that it holds is also the stored format of a run,
//! so a field may be added with a default, but never renamed or removed.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod action;
mod build;
mod edit;
mod event;
mod evidence;
mod failure;
mod finding;
mod healing;
mod id;
mod phase;
mod repo_path;
mod test_id;
mod unchecked;

pub use action::{Action, Intent};
pub use build::{Decision, Solution, Subject, Waiting};
pub use edit::{Edit, FileChange};
pub use event::{AcceptedState, Event, Exchange, LookupRecord, Origin, RankedNode, RedResult, Stop};
pub use evidence::{ChangedCall, Evidence, LineRange, SameBehaviour, Survivor, UntestedBranch};
pub use failure::{Ending, Failure, FailureKind, Frame, Suggestion};
pub use finding::{Finding, Severity};
pub use healing::{Cause, Culprit, Healing, Remedy};
pub use id::{Digest, NodeId, ProposalId, StateId};
pub use phase::Phase;
pub use repo_path::{RepoPath, RepoPathBuf};
pub use test_id::{PseudoTest, TestId};
pub use unchecked::Unchecked;
