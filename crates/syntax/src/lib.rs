//! Parsing, nodes and validated edits, on bytes. Start at [`Source::parse`].
//!
//! Invariant: nothing here touches a file or guesses an encoding. An edit changes no byte outside its range, and the
//! lines that it adds follow the file's own indentation and line ends.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod bodies;
mod constants;
mod facts;
mod indent;
mod language;
mod languages;
mod measures;
mod outline;
mod reading;
mod rewrite;
mod shape;
mod source;
mod whole;

pub use bodies::Body;
pub use facts::{Facts, Import, Use, UseKind, is_call};
pub use language::{Idioms, Language, Role};
pub use measures::{FileMeasures, Function, Passage};
pub use outline::{Node, NodeKind};
pub use reading::{Lexeme, Token, TokenizedFile, calls, enclosed, spelling, split};
pub use rewrite::Refusal;
pub use source::{LARGEST, Source, descendants};
/// A node of the concrete syntax tree, finer than a [`Node`].
pub use tree_sitter::Node as Part;
