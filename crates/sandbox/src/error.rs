//! Errors of the sandbox itself. A command that fails inside it is not an error; see [`crate::Exit`].

use switchback_error::{Reason, SystemError};
use switchback_state::StateError;

pub(crate) type Result<T, E = SandboxError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum SandboxError {
    #[error("this system refuses the overlay sandbox")]
    OverlayRefused(#[source] Reason),
    #[error("the portable sandbox cannot hide files")]
    CannotHideFiles,
    #[error("this system cannot keep an agent from writing your files")]
    CannotConfineAgents,
    #[error("cannot copy a state into the sandbox")]
    CannotCopyState(#[source] Reason),
    #[error("the sandbox's helper process died")]
    HelperDied(#[source] Reason),
    #[error(transparent)]
    State(#[from] StateError),
    #[error(transparent)]
    System(#[from] SystemError),
}
