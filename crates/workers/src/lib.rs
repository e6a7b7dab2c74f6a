//! Things that propose edits: repair templates, the user's own command, language models and agents. Start at [`Worker`].
//!
//! Invariant: a worker is a function of its [`Request`], which describes one state. Within a call it can look around
//! that state, through an [`Explorer`]. It is told nothing of other attempts, and it keeps nothing between calls.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod agent;
mod change;
mod command;
mod error;
mod lookup;
mod model;
mod reply;
mod templates;
mod worker;

pub use agent::AgentWorker;
pub use change::Change;
pub use command::CommandWorker;
pub use error::WorkerError;
pub use lookup::{Explorer, Lookup};
pub use model::{CostBudget, Listing, ModelWorker, Price};
pub use templates::Templates;
pub use worker::{
    CallOptions, Hypothesis, Proposal, Reply, Request, Situation, StateFiles, TaskRequest, ViewProvider, Worker,
    WorkerAnswer,
};
