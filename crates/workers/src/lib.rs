//! Things that propose edits: repair templates, the user's own command, and language models. Start at [`Worker`].
//!
//! Invariant: a worker is a function of its [`Request`], which describes one node of one state. It is told nothing of
//! other attempts, and it keeps nothing between calls.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod command;
mod model;
mod reply;
mod templates;
mod worker;

pub use command::CommandWorker;
pub use model::ModelWorker;
pub use templates::Templates;
pub use worker::{Answer, Errand, Files, Proposal, Reply, Request, Worker};
