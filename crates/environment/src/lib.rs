//! A repository as a decision process: observations, a closed set of actions, and rewards. Start at [`Env`].
//!
//! Invariant: an action is checked before it is carried out, and each is logged. A worker's request is built from one
//! state alone, and only the judge calls a state fixed.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod analysis;
mod assignment;
mod batch;
mod coverage;
mod environment;
mod explorer;
mod hidden;
mod interface;
mod nearness;
mod request;
mod resume_cache;
mod reward;
mod screen;
mod states;
mod worker_calls;

pub use analysis::StateAnalysis;
pub use assignment::Assignment;
pub use environment::{Environment, EnvironmentParts, HiddenTests, OtherResults, OtherTests};
pub use explorer::StateExplorer;
pub use hidden::hidden_input;
pub use interface::{Candidate, Env, Improvement, Metrics, Miss, Outcome, ProposalOffer, StateObservation, Step};
pub use resume_cache::ResumeCache;
pub use reward::Reward;
pub use states::{StateTree, read_text, short_name, with_changes};
pub use switchback_perception::RankedSuspect;
pub use worker_calls::WorkerCalls;
