//! The errors that prevent a verdict.

use switchback_error::{Problem, SystemError};
use switchback_events::TestId;
use switchback_runners::RunnerError;
use switchback_sandbox::SandboxError;
use switchback_state::StateError;

pub(crate) type Result<T, E = JudgeError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum JudgeError {
    /// The test command ran, but reported no test results.
    #[error("{0}")]
    NoReport(Problem),
    #[error("no tests were collected by `{command}`")]
    NoTests { command: String },
    /// The goal names a test that does not exist. `red` lists the failing tests, and `all` lists every test.
    #[error("no test is named `{name}`")]
    UnknownTest { name: String, red: Vec<TestId>, all: Vec<TestId> },
    /// The model or the program that was to review the change gave no answer.
    #[error("{0}")]
    NoReview(Problem),
    #[error("the gate `{0}` broke")]
    GatePanicked(&'static str),
    #[error("interrupted before there was a verdict")]
    Cancelled,
    #[error(transparent)]
    Runner(#[from] RunnerError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    State(#[from] StateError),
    #[error(transparent)]
    System(#[from] SystemError),
}
