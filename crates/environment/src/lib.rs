//! A repository as a decision process: observations, a closed set of actions, and rewards. Start at [`Env`].
//!
//! Invariant: an action is checked before it is carried out, and each is logged. A worker's request is built from one
//! state alone, and only the judge calls a state fixed.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod assignment;
mod batch;
mod coverage;
mod designer;
mod desk;
mod environment;
mod format;
mod hidden;
mod interface;
mod nearness;
mod past;
mod refactor;
mod request;
mod screen;
mod shrink;
mod situation;

pub use assignment::Assignment;
pub use designer::{Design, Designer};
pub use desk::Desk;
pub use environment::{Environment, Setup};
pub use hidden::hidden_input;
pub use interface::{Advance, Env, Lead, Miss, Observation, Offer, Outcome, Signs, Step};
pub use past::Past;
pub use refactor::{Indebted, refactor};
pub use situation::Situation;
pub use switchback_perception::Suspect;
