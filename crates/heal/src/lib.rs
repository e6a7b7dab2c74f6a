//! A red commit: why it is red, since which commit, and a branch that mends it. Start at [`heal`].
//!
//! Invariant: only [`publish`] sends anything off this machine.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod bisect;
mod diagnosis;
mod forge;
mod heal;
mod report;
mod revert;

pub use forge::{Forge, PublishOptions, Published, publish};
pub use heal::heal;
