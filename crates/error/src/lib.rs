//! What the errors of all crates are made of. Each library has an error type of its own, which says what failed and
//! keeps its cause; `switchback-hints` adds what the user can do about it.
//!
//! Invariant: a cause is masked as it is made, so no error carries a private value.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = SystemError> = std::result::Result<T, E>;

/// The cause of an error, in the words of the program or the library that reported it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Reason(String);

impl Reason {
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(switchback_secrets::mask_known(cause.to_string().trim_end()))
    }
}

/// A failed operation on a file, a process or the kernel, which no caller needs to tell apart from other such failures.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{what}")]
pub struct SystemError {
    what: String,
    source: Option<Reason>,
}

impl SystemError {
    pub fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), source: None }
    }
}

/// Makes any error the cause of a [`SystemError`] that says what was being done.
pub trait Context<T> {
    fn context(self, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn context(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| SystemError { what: what.to_string(), source: Some(Reason::new(cause)) })
    }
}

/// A failure that is reported as a result rather than an error, such as a worker's fault, or why a test could not run.
/// It is stored and shown, and no decision depends on its text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub message: String,
    pub cause: Option<String>,
    /// What the user can do about it.
    pub hint: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), cause: None, hint: None }
    }

    /// Converts an error into a problem, with all its causes as text.
    pub fn of(error: &dyn std::error::Error) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
        Self::new(error.to_string()).cause(causes.filter(|cause| !cause.is_empty()).collect::<Vec<_>>().join(": "))
    }

    pub fn cause(self, cause: impl fmt::Display) -> Self {
        let Reason(cause) = Reason::new(cause);
        Self { cause: Some(cause).filter(|cause| !cause.is_empty()), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Some(cause) => write!(f, "{}: {cause}", self.message),
            None => f.write_str(&self.message),
        }
    }
}
