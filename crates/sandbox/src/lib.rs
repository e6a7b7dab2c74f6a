//! Disposable views of states, and the contained processes that run in them. Start at [`Sandbox::view`].
//!
//! A sandbox keeps a pool of *cells*. A cell is a small helper process, the *warden*, that owns a set of namespaces and
//! is the parent of everything that runs in them. A step only swaps the overlay inside a cell, so it pays for no new
//! namespace, and a fork server can stay alive from one state to the next. Where the kernel refuses namespaces, a cell
//! has a *slot* instead: a copy of the tree that is reset by replacing only the files that differ.
//!
//! Invariant: a [`View`] shows exactly one state, nothing written in it outlives it except through [`View::keep`], and
//! no process outlives switchback.
//!
//! Internal to switchback; embed `switchback-workflows` instead.
#![allow(unsafe_code)]

mod blame;
mod cache;
mod cell;
mod dialogue;
mod error;
mod gradle_home;
mod guarantees;
mod guest;
mod heap;
mod layout;
mod limits;
mod neighbours;
mod probe;
mod process;
mod protocol;
mod relay;
mod sandbox;
mod saved_builds;
mod secrets;
mod service;
mod slot;
mod snapshot;
mod turn;
mod unconfined;
mod view;
mod warden;
mod workspace_links;

pub use cache::Cache;
pub use dialogue::Dialogue;
pub use error::SandboxError;
pub use guarantees::{ALLOW_NAMESPACES, MissingGuarantee};
pub use heap::trim_heap;
pub use limits::Limits;
pub use process::{Command, Exit, Limit, Output, Process, ProcessEvent};
pub use sandbox::{Backend, Sandbox, SandboxSettings, is_steady};
pub use service::{PORT_TAKEN, Service};
pub use snapshot::Snapshot;
pub use unconfined::run_unconfined;
pub use view::View;
