//! A user's project, and the folders outside it that hold its runs and its copies. Start at [`OpenProject`].
//!
//! Invariant: nothing here writes inside the project, and its local secrets are known before any of its text is shown.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod caveats;
pub mod git;
mod local_settings;
mod open_project;
pub mod other_versions;

pub use caveats::caveats;
pub use local_settings::dotenv;
pub use open_project::{Collected, OpenProject};
