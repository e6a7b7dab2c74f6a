//! Policies, and the loop that runs one within a budget. Start at [`search`].
//!
//! Invariant: nothing here touches a file or a process, and a policy emits only actions. A policy learns of steps in
//! the order in which it chose them, so a search with the same seed and the same number of jobs repeats.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod agenda;
mod executor;
mod partial_fixes;
mod policies;
mod replay;
mod search;
mod tree;
mod value;

pub use policies::{POLICIES, Policy, policy};
pub use replay::{Recording, Replayed};
pub use search::{Budget, Tuning, search};
pub use value::{VALUES, Value};
