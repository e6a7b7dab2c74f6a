//! The rules of `[architecture]`: which code may import which, and how large and tangled it may get. Each function
//! here checks one rule against a [`StructureDiff`].
//!
//! Invariant: a change is blamed only for debt that is new. Debt that it has merely moved or renamed is not.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod budgets;
mod cycles;
mod forbidden;
mod layers;
mod private;
mod rules;
mod settings;
mod structure_diff;
mod unread;

pub use budgets::{complexity, duplication, erosion, size};
pub use cycles::cycles;
pub use forbidden::forbidden;
pub use layers::layers;
pub use private::private;
pub use rules::{ArchitectureRules, RuleCheck, SourceLayout, UnmatchedPatterns};
pub use settings::{Architecture, Patterns};
pub use structure_diff::{FilePair, FileSide, SourceChange, StructureDiff};
