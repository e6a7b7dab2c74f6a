use std::fmt;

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
        Self { message: message.into(), cause: None, hint: None }
    }

    pub fn cause(mut self, cause: impl fmt::Display) -> Self {
        self.cause =
            Some(switchback_secrets::mask_known(cause.to_string().trim_end())).filter(|cause| !cause.is_empty());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl std::error::Error for Error {}

/// Turns any error into the cause of an [`Error`] that says what was being done.
pub trait Context<T> {
    fn context(self, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: fmt::Display> Context<T> for Result<T, E> {
    fn context(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::new(what.to_string()).cause(cause))
    }
}
