//! Switchback as a library. Start at [`fix`], [`build`], [`verify`], [`check`] or [`locate`].
//!
//! ```no_run
//! use switchback_workflows::{Cancel, FixOptions, Status, Workspace, fix};
//!
//! let workspace = Workspace::open("my-project".as_ref())?;
//! let run = fix(&workspace, &FixOptions::default(), &Cancel::default(), &|run| eprintln!("{}", run.phase))?;
//! if run.status == Status::Fixed {
//!     workspace.apply(&run)?;
//! }
//! # Ok::<(), switchback_workflows::Error>(())
//! ```
//!
//! This is the one crate of switchback that other programs may depend on. Link it statically, as Cargo does by
//! default: the sandbox starts the program's own executable again as its helper, and takes over before `main`.
//!
//! Invariant: nothing here prints, and only [`init`], [`connect`] and the methods called `apply` write the user's files, besides
//! a plan, a report or results at a path that the user names.

mod applying;
mod arena;
mod batch;
mod blueprint;
mod check;
mod code;
mod compare;
mod connect;
mod decide;
mod doctor;
mod drift;
mod exec;
mod init;
mod locate;
mod options;
mod running;
mod verify;
mod workbench;
mod workspace;

pub use arena::{Arena, ArenaOptions, Episode, Move, Observation, QuickRun, Transition, arena};
pub use batch::{Batch, BatchOptions, TaskResult, batch};
pub use blueprint::{Blueprint, Imports, Part, blueprint};
pub use check::{CheckOptions, Measures, check};
pub use code::{Map, MapOptions, Mention, Places, Question, Renaming, map, rename, symbol};
pub use compare::{CompareOptions, Compared, Difference, GroupOutcome, RankedPatch, compare};
pub use connect::{CodingAgent, Connected, connect};
pub use decide::{Ruling, decide};
pub use doctor::{Check, Diagnosis, Health, doctor};
pub use drift::{DriftOptions, Point, drift};
pub use exec::{ExecOptions, Executed, exec};
pub use init::{InitOptions, Initialized, TriedSuite, init};
pub use locate::{LocateOptions, Location, Suspect, locate};
pub use options::FixOptions;
pub use running::{ResumeOptions, build, fix, heal, resume};
pub use switchback_cancel::Cancel;
pub use switchback_environment::Reward;
pub use switchback_events::{
    Cause, ChangedCall, Culprit, Decision, Evidence, Finding, Healing, LineRange, Phase, Remedy, SameBehaviour,
    Severity, Stop, Subject, Survivor, UntestedBranch, Waiting,
};
pub use switchback_heal::{Forge, PublishOptions, Published, publish};
pub use switchback_hints::{Error, Result};
pub use switchback_perception::{Measured, Skipped};
pub use switchback_runs::{
    Audit, BuildOptions, Checkpoint, HealOptions, Place, RedTest, Run, Score, Stage, Stats, Status, audit, report,
    score,
};
pub use switchback_sandbox::Backend;
pub use switchback_settings::{Defaults, settings_schema};
pub use switchback_state::Applied;
pub use switchback_workers::{Change, Lookup};
pub use switchback_workspace::Collected;
pub use verify::{AddedTest, GateEntry, GateMap, Verdict, Verification, VerifyOptions, gates, verify};
pub use workbench::{Position, ShellRun, TestRun, Workbench};
pub use workspace::Workspace;
