//! Reads and edits source code in any language, by the tables and functions that each [`crate::Language`] gives.

pub(crate) mod bodies;
mod component;
mod constants;
pub(crate) mod declarations;
pub(crate) mod facts;
mod indent;
pub(crate) mod measures;
pub(crate) mod outline;
pub(crate) mod rewrite;
mod shape;
pub(crate) mod signatures;
pub(crate) mod source;
pub(crate) mod steps;
pub(crate) mod tokens;
mod whole;
