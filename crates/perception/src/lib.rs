//! Finds the nodes that are likely to be at fault, and what a worker needs to see around one. Start at [`rank`].
//!
//! Invariant: all that is said of a state comes from that state's own files and test results.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod context;
mod index;
mod rank;
mod spectrum;

pub use context::context;
pub use index::{Found, Index};
pub use rank::{Evidence, RedTest, Suspect, rank};
