//! What can go wrong with the run store.

use std::path::PathBuf;

use switchback_error::Reason;

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("cannot use the run store {}", path.display())]
    Unusable { path: PathBuf, source: Reason },
    #[error("{} was written by a newer switchback", path.display())]
    NewerFormat { path: PathBuf, source: Reason },
    #[error("run {0} is still running")]
    StillRunning(String),
    #[error("the log of run {run} is damaged at event {event}")]
    BrokenChain { run: String, event: usize, source: Reason },
}
