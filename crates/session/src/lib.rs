//! The steps that `fix`, `build` and `heal` share: starting a run, searching in it, and leaving a branch. Start at
//! [`start_run`].
//!
//! Invariant: all that a run finds goes through its [`RunLog`], and its result is read back from there.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod branch;
mod convention;
pub mod focus;
mod log;
mod mend;
mod search;
mod session;
pub mod workers;

pub use branch::{Delivery, make_branch};
pub use convention::CommitConvention;
pub use log::{ProgressFn, RunLog};
pub use mend::{USING_PORTABLE, explain_unsteady_tests, mend, needs_portable};
pub use search::SearchInputs;
pub use session::{Session, start_run};
