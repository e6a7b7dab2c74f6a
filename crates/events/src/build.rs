//! What a build has finished, and what people decide.

use serde::{Deserialize, Serialize};

use crate::{Digest, FileChange, Finding, RepoPathBuf, StateId, TestId, Unchecked};

/// A solution to a checkpoint, which the judge has accepted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Solution {
    /// A hash of everything that the plan says about the checkpoint.
    pub checkpoint: Digest,
    /// A hash of every file of the project, with this solution applied.
    pub state: Digest,
    /// The changes from the previous state. They include the frozen `tests`.
    pub files: Vec<FileChange>,
    pub tests: Vec<RepoPathBuf>,
    pub mended: Vec<TestId>,
    pub checked: Vec<String>,
    /// The findings that a person has to review.
    pub findings: Vec<Finding>,
    /// The tested state that the solution was derived from.
    #[serde(default)]
    pub from: Option<StateId>,
    #[serde(default)]
    pub unchecked: Vec<Unchecked>,
}

/// A decision that a run needs before it can continue.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Waiting {
    pub about: Subject,
    /// A hash of exactly what is to be decided. A decision is valid only for this hash.
    pub state: Digest,
    /// The checkpoint's title, or the question.
    pub text: String,
    pub patch: String,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Subject {
    Plan,
    /// A question that the spec leaves open. The reason given with an approval is the answer.
    Question,
    Checkpoint,
    /// The patch of a `fix`.
    Patch,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    pub about: Subject,
    pub state: Digest,
    pub approved: bool,
    pub by: String,
    pub reason: String,
}

impl Waiting {
    pub fn new(about: Subject, state: Digest, text: String) -> Self {
        Self { about, state, text, patch: String::new(), findings: Vec::new() }
    }

    pub fn decided(&self, approved: bool, by: String, reason: String) -> Decision {
        Decision { about: self.about, state: self.state, approved, by, reason }
    }
}
