use std::ops::Range;

use crate::RepoPathBuf;
use serde::{Deserialize, Serialize};

/// Why one test is red.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// The trace, innermost frame first. Only frames inside the repository are kept.
    pub frames: Vec<Frame>,
    /// Edits that the compiler offered.
    pub suggestions: Vec<Suggestion>,
    /// Set if the test's process ended before the test did.
    #[serde(default)]
    pub ending: Option<Ending>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FailureKind {
    /// An assertion failed, or the test raised or panicked.
    Failed,
    /// The code did not compile or import, so this entry stands for every test that could not start.
    Unloadable,
    /// The test timed out. `proven` means that it was seen to repeat a loop with nothing changing.
    Hung { proven: bool },
    /// The process died, or hit a limit other than time.
    Crashed,
}

/// How a process ended in the middle of a test.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// With status 0, so the test command would look like a success.
    Success,
    /// With another status, or by a signal.
    Error,
    /// The sandbox ended it, at one of its limits.
    Limit,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The path, relative to the repository root.
    pub path: RepoPathBuf,
    /// The line, counting from 1.
    pub line: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suggestion {
    pub path: RepoPathBuf,
    pub replacements: Vec<(Range<usize>, String)>,
}

impl Failure {
    /// Creates a failure. Secrets in the message are masked here, so that none reaches the log, a template or a report.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: switchback_secrets::mask_known(&message.into()),
            frames: Vec::new(),
            suggestions: Vec::new(),
            ending: None,
        }
    }

    /// The first line of the message, short enough for a list.
    pub fn headline(&self) -> String {
        switchback_text::cut(self.message.lines().find(|line| !line.trim().is_empty()).unwrap_or_default().trim(), 160)
    }
}
