//! `switchback.toml`, laid over the user's own settings. Start at [`Config::read`].
//!
//! Invariant: a project's file that the user has not trusted names no worker, raises no limit and opens no way out of
//! the sandbox. See [`trust`].
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod code_index;
mod config;
mod defaults;
mod file;
mod layers;
mod reach;
mod servers;
mod services;
mod suites;
pub mod trust;
mod values;

pub use config::{Config, settings_schema};
pub use defaults::Defaults;
pub use file::FILE;
pub use services::{KNOWN_SERVERS, KnownServer, ServiceTable};
