//! Knows the code: what is defined where and used by what, which nodes are likely to be at fault, and what a worker
//! needs to see around one. Start at [`CodeIndex`], and then at [`rank`], [`map`] or [`context`]; or at
//! [`StructureCache`], for the architecture.
//!
//! Invariant: all that is said of a state comes from that state's own files and test results. A language server's
//! files never change, and its diagnostics are always asked for, so none is stale or of another state.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod breakage;
mod catalog;
mod context;
mod error;
mod graph;
mod index;
mod map;
mod modules;
mod navigate;
mod project_docs;
mod rank;
mod resolve;
mod servers;
mod structure;
mod words;

pub use breakage::{Breakage, BrokenUse, Fault, FileVersions, WithdrawnName, breakage};
pub use context::{ContextInputs, context};
pub use error::{RenameError, RenameRefusal, ServerError};
pub use graph::{Graph, GraphNode, Skipped};
pub use index::{CodeIndex, FoundNode};
pub use map::{Focus, RepositoryMap, map};
pub use navigate::{NameSite, Navigation};
pub use project_docs::{DocsSource, grounding};
pub use rank::{
    Evidence, FailingTest, RankedSuspect, Signal, add_signal, definition_of, described, rank, shorten_issue,
};
pub use servers::{LanguageServers, ServerSettings};
pub use structure::{Edge, ImportKind, ImportTarget, Measured, Structure, StructureCache, replay};
