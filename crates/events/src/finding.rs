use serde::{Deserialize, Serialize};
use switchback_secrets::withhold_known;

use crate::{Digest, RepoPath};

/// One thing that a gate holds against a patch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The id by which a waiver refers to the finding. It depends on the gate, the file, the message and the evidence,
    /// but not on the line.
    pub id: String,
    pub gate: String,
    pub severity: Severity,
    /// The path, relative to the repository root. Empty if the finding is not about a file.
    pub path: String,
    /// The line, counting from 1, in the patched file or, if that was removed, in the base's.
    pub line: usize,
    pub message: String,
    /// The code or the test result that shows the problem.
    pub evidence: String,
    /// What would resolve the finding.
    pub remedy: String,
    /// The reason given, if a person has waived it.
    pub waived: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// The finding is worth seeing, but common in honest work. It has no effect on the verdict.
    Note,
    /// A person has to review the finding.
    Review,
    Reject,
}

impl Finding {
    pub fn new(path: &RepoPath, line: usize, message: impl Into<String>, evidence: impl Into<String>) -> Self {
        let path = path.to_string();
        let message = withhold_known(&message.into());
        let evidence = withhold_known(&evidence.into());
        Self {
            id: Default::default(),
            gate: Default::default(),
            severity: Severity::Review,
            path,
            line: line.max(1),
            message,
            evidence,
            remedy: Default::default(),
            waived: Default::default(),
        }
    }

    pub fn rejecting(self) -> Self {
        Self { severity: Severity::Reject, ..self }
    }

    /// Makes the finding a note.
    pub fn noting(self) -> Self {
        Self { severity: Severity::Note, ..self }
    }

    pub fn with_evidence(self, evidence: String) -> Self {
        Self { evidence: withhold_known(&evidence), ..self }
    }

    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    /// Makes the finding's id depend on `basis` instead of on its evidence, for evidence that may vary between runs.
    pub fn identified_by(self, basis: &str) -> Self {
        Self { id: Digest::of([basis]).to_string(), ..self }
    }

    /// The finding's place and message, on one line.
    pub fn summary(&self) -> String {
        if self.path.is_empty() {
            self.message.clone()
        } else {
            format!("{}:{}: {}", self.path, self.line, self.message)
        }
    }

    /// The same with its evidence, as a note is shown.
    pub fn summary_with_evidence(&self) -> String {
        if self.evidence.is_empty() {
            return self.summary();
        }
        format!("{}: {}", self.summary(), self.evidence.replace('\n', "; "))
    }

    /// Sets the finding's gate and id. `remedy` is the gate's default, which is used unless the finding has its own.
    pub fn by(self, gate: &str, remedy: &str) -> Self {
        let basis = if self.id.is_empty() { &self.evidence } else { &self.id };
        let id = Digest::of([gate, &self.path, &self.message, basis]).to_string()[..8].to_owned();
        let remedy = if self.remedy.is_empty() { remedy.into() } else { self.remedy.clone() };
        Self { id, gate: gate.into(), remedy, ..self }
    }
}
