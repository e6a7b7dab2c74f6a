//! The boundary between the libraries and the user. A library's typed error becomes an [`Error`] here, and gets a hint
//! that says what to do next. The commands in higher crates make an [`Error`] directly, since they know their own
//! flags.
//!
//! Invariant: an [`Error`] is only shown or stored. Any decision is made earlier, on the typed error.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

mod catalog;

use std::fmt;

use switchback_error::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why switchback could not go on. A failing test is a value, never an `Error`.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Error {
    /// What failed.
    pub message: String,
    /// The lower-level reason, in the words of whatever reported it.
    pub cause: Option<String>,
    /// What the user can do next.
    pub hint: Option<String>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Problem::new(message).into()
    }

    pub fn cause(self, cause: impl fmt::Display) -> Self {
        Problem::from(self).cause(cause).into()
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Problem::from(self.clone()).fmt(f)
    }
}

impl std::error::Error for Error {}

impl From<Problem> for Error {
    fn from(Problem { message, cause, hint }: Problem) -> Self {
        Self { message, cause, hint }
    }
}

/// The error that ends a run is stored in its log.
impl From<Error> for Problem {
    fn from(Error { message, cause, hint }: Error) -> Self {
        Self { message, cause, hint }
    }
}
