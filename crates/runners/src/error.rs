//! Why the tests cannot be run at all. Tests that fail, or a command that reports none, are in a [`crate::Report`].

use std::path::PathBuf;

use switchback_error::{Problem, Reason, SystemError};
use switchback_sandbox::{Exit, SandboxError};
use switchback_state::StateError;

pub(crate) type Result<T, E = RunnerError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum RunnerError {
    #[error("no test command found in {}", dir.display())]
    NoCommand { dir: PathBuf, source: Reason },
    #[error("cannot start the test command `{program}`")]
    NoProgram { program: String, source: Reason },
    /// A tool that the runner needs in order to query the project could not be started.
    #[error("cannot start `{program}`")]
    NoToolchain { toolchain: &'static str, program: &'static str, source: Reason },
    /// A tool that the runner used to query the project started, but failed.
    #[error("`{command}` {exit}")]
    ToolFailed { command: String, exit: Exit, source: Reason },
    /// The Python environment is missing. Running `command` would create it.
    #[error("the project's Python environment has not been created")]
    NoPythonEnvironment { command: String },
    #[error("the project's packages were reinstalled while its tests ran, so there is no verdict")]
    PackagesReinstalled,
    /// A service fails without the change too, so the change cannot be judged.
    #[error("{0}")]
    Service(Problem),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    State(#[from] StateError),
    #[error(transparent)]
    System(#[from] SystemError),
}

impl RunnerError {
    /// Turns a failure to start `program` into an error that names the missing toolchain. Other errors are unchanged.
    pub(crate) fn blame_missing_toolchain(self, toolchain: &'static str, program: &'static str) -> Self {
        match self {
            Self::Sandbox(SandboxError::System(error)) => {
                let source = Reason::new(Problem::of(&error).cause.unwrap_or_default());
                Self::NoToolchain { toolchain, program, source }
            }
            other => other,
        }
    }
}
