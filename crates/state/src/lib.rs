//! The user's work tree as a value. Start at [`Base::pin`], then fork with [`State::edit`].
//!
//! Invariant: a [`State`] never changes, and two states with the same content have the same id. The user's tree is
//! read once, while pinning, and written only by [`apply`].
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod apply;
mod base;
mod branch;
mod checkout;
mod conversion;
mod copy;
mod error;
mod git;
mod history;
mod hunks;
mod import;
mod merge;
pub mod patch;
mod pins;
mod project;
mod repository;
mod revision;
mod scan;
mod stat;
mod state;
mod timeline;
mod tree;
mod work_tree;

pub use apply::{Applied, apply, apply_unmerged, rebase, write_atomically};
pub use base::Base;
pub use branch::{COMMITTER, Head, NewCommit, point_branch};
pub use checkout::UnrepresentableChange;
pub use error::{GitUse, StateError};
pub use hunks::hunks;
pub use import::Patched;
pub use merge::merge;
pub use pins::{Freed, disk_usage, evict, remove_tree};
pub use project::Project;
pub use revision::{Ancestry, Revision};
pub use scan::{TreeEntry, made_by_tool};
pub use stat::Stat;
pub use state::{FileContents, State, Unwritable};
pub use timeline::{Timeline, TimelineStep};
