//! Builds a spec, one verified checkpoint after another. Start at [`build`].
//!
//! Invariant: a checkpoint's tests are red before any code for it is written, and no worker changes them afterwards.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod checkpoint;
mod checkpoints;
mod obstacle;
mod plan;
mod planning;
mod refactor;
mod scaffold;

pub use checkpoints::build;
pub use plan::Plan;
