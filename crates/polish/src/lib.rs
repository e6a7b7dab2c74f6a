//! Makes an accepted fix smaller and tidier. Start at [`shrink`] and [`format`].
//!
//! Invariant: each result is only a proposal. The caller has the judge accept it before it replaces the fix.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod format;
mod shrink;

pub use format::format;
pub use shrink::shrink;
