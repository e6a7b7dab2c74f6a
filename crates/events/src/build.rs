//! What a build has finished, and what people decide.

use serde::{Deserialize, Serialize};

use crate::{Digest, FileChange, Finding, RepoPathBuf, StateId, TestId, Unchecked};

/// One way to reach a checkpoint, which the judge has passed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Solution {
    /// Names all that the plan says of the checkpoint.
    pub checkpoint: Digest,
    /// Names every file of the project as it is with this solution.
    pub state: Digest,
    /// From the state before. The frozen `tests` are among them.
    pub files: Vec<FileChange>,
    pub tests: Vec<RepoPathBuf>,
    pub mended: Vec<TestId>,
    pub checked: Vec<String>,
    /// What a person has to look at.
    pub findings: Vec<Finding>,
    /// The tested state that it comes from.
    #[serde(default)]
    pub from: Option<StateId>,
    #[serde(default)]
    pub unchecked: Vec<Unchecked>,
}

/// What a run cannot go on without.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Waiting {
    pub about: Subject,
    /// Names exactly what is to be decided. A decision holds for nothing else.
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
    /// One that the spec leaves open. The reason of an approval is the answer.
    Question,
    Checkpoint,
    /// That of a `fix`.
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
