//! Finds the inputs on which versions of a function behave differently, by calling them. Start at [`diff`] for a base
//! and a change, and at [`vote`] for several rival changes. Both search from the calls that tests make.
//!
//! Each version runs in a [`Driver`], which the project's own test command starts in a view of that version's state.
//!
//! Invariant: a difference is reported only after it has repeated in a fresh process. What varies from call to call, such
//! as the time or an address, is never one. The search is seeded, so only its time limit can change its result.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod contrast;
mod dictionary;
mod diff;
mod driver;
mod function;
mod guess;
mod mutate;
mod narrow;
mod outcome;
mod search;
mod shrink;
#[cfg(test)]
mod tests;
mod vote;

pub use diff::{Difference, FunctionDiff, diff};
pub use driver::{Driver, DriverSetup, Drivers};
pub use function::{Function, Input, Version};
pub use narrow::{Narrowness, Overfit};
pub use outcome::{Outcome, Status};
pub use search::{Budget, Sides};
pub use vote::{Split, vote};
