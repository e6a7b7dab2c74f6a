//! Stored runs. A run is its log, and everything here is a fold over that. Start at [`find_run`].
//!
//! Invariant: nothing here appends to a log, and a log that a released version wrote is read whole.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod audit;
mod checkpoints;
mod detail;
mod fold;
mod options;
mod page;
mod run;
mod score;

pub use audit::{Audit, audit};
pub use checkpoints::{Checkpoint, CheckpointLog, Stage};
pub use fold::RunFold;
pub use options::{
    BuildOptions, CommonOptions, HealOptions, RunLimits, RunOptions, SearchOptions, TaskOptions, WorkerOptions,
};
pub use page::report;
pub use run::{Place, RedTest, Run, RunRecord, Stats, Status};
pub use score::{Score, score};
use switchback_hints::Result;
use switchback_store::Events;
use switchback_workspace::OpenProject;

/// The run whose id starts with `prefix`, or the latest.
pub fn find_run(project: &OpenProject, prefix: Option<&str>) -> Result<Run> {
    let store = project.store()?;
    Ok(RunFold::read(&store, &project.find_run(&store, prefix)?, Events::All)?.run)
}

/// All runs, newest first. Their [`Stats`] do not count steps or candidates.
pub fn list_runs(project: &OpenProject) -> Result<Vec<Run>> {
    let store = project.store()?;
    store.runs()?.iter().map(|entry| Ok(RunFold::read(&store, entry, Events::WithoutSteps)?.run)).collect()
}
