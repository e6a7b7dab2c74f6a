//! The user's work tree as a value. Start at [`Base::pin`], then fork with [`State::edit`].
//!
//! Invariant: a [`State`] never changes, and two states with the same content have the same id. The user's tree is
//! read once, while pinning, and written only by [`apply`].
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod apply;
mod base;
mod branch;
mod git;
mod import;
pub mod patch;
mod pins;
mod project;
mod scan;
mod state;

pub use apply::{Applied, apply};
pub use base::{Base, Pinned};
pub use branch::Head;
pub use pins::{Freed, evict, remove_tree};
pub use project::Project;
pub use state::{State, Unwritable};
