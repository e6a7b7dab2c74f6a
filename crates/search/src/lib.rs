//! Policies, and the loop that runs one within a budget. Start at [`search`].
//!
//! Invariant: nothing here touches a file or a process, and a policy emits only actions. A policy learns of steps in
//! the order in which it chose them, so a search with the same seed and the same number of jobs repeats.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod best_first;
mod flight;
mod policy;
mod search;

pub use policy::{Policy, Tuning, policy};
pub use search::{Budget, search};
