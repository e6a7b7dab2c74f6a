//! A repository as a decision process: observations, a closed set of actions, and rewards. Start at [`Env`].
//!
//! Invariant: an action is checked before it is carried out, and each is logged. A worker's request is built from one
//! state alone, and only the judge calls a state fixed.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod batch;
mod environment;
mod hidden;
mod interface;
mod request;
mod screen;
mod situation;

pub use environment::{Environment, Setup};
pub use hidden::hidden_input;
pub use interface::{Advance, Env, Observation, Offer, Outcome, Step};
pub use situation::Situation;
pub use switchback_perception::Suspect;
