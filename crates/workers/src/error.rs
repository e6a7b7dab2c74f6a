//! Why a worker cannot be set up or used. What goes wrong in one call is a [`crate::Reply`].

use switchback_error::{Problem, SystemError};
use switchback_sandbox::SandboxError;

pub(crate) type Result<T, E = WorkerError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum WorkerError {
    #[error("`{0}` is not PROVIDER/NAME with a known provider")]
    UnknownProvider(String),
    #[error("`{0}` is not an HTTP address")]
    BadAddress(String),
    #[error("{model} needs an address")]
    NoAddress { model: String, variable: &'static str },
    #[error("`{0}` is not a level of reasoning effort")]
    UnknownEffort(String),
    #[error("{model} needs a key")]
    NoKey { model: String, variable: String },
    #[error("{model} gave {got} embeddings for {asked} texts")]
    WrongEmbeddings { model: String, got: usize, asked: usize },
    #[error("there is no sandbox for agents")]
    NoAgentSandbox,
    /// The caller needed an answer, and got a fault.
    #[error("{0}")]
    NoAnswer(Problem),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    System(#[from] SystemError),
}
