//! Why there is no verdict.

use switchback_error::{Problem, SystemError};
use switchback_events::TestId;
use switchback_runners::RunnerError;
use switchback_sandbox::SandboxError;
use switchback_state::StateError;

pub(crate) type Result<T, E = JudgeError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum JudgeError {
    /// The test command ran, and gave no account of any test.
    #[error("{0}")]
    NoReport(Problem),
    #[error("no tests were collected by `{command}`")]
    NoTests { command: String },
    /// `red` and `all` are the tests that there are.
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
