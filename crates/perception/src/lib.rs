//! Knows the code: what is defined where and used by what, which nodes are likely to be at fault, and what a worker
//! needs to see around one. Start at [`Index`], and then at [`rank`], [`map`] or [`context`]; or at
//! [`Survey`], for the architecture.
//!
//! Invariant: all that is said of a state comes from that state's own files and test results. A language server's
//! files never change, and its diagnostics are always asked for, so none is stale or of another state.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod catalog;
mod context;
mod graph;
mod index;
mod lore;
mod map;
mod modules;
mod navigate;
mod rank;
mod resolve;
mod servers;
mod structure;
mod words;

pub use context::{Subject, context};
pub use graph::{Graph, Id, Skipped};
pub use index::{Found, Index};
pub use lore::{Library, grounding};
pub use map::{Focus, Map, map};
pub use modules::join;
pub use navigate::{Answer, Site};
pub use rank::{Evidence, RedTest, Signal, Suspect, add_signal, definition_of, described, gist, rank};
pub use servers::{ServerSettings, Servers};
pub use structure::{Edge, Measured, Structure, Survey, Tie, To, replay};
