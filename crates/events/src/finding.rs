use serde::{Deserialize, Serialize};
use switchback_secrets::withhold_known;

use crate::{Digest, RepoPath};

/// One thing that a gate holds against a patch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Names it for a waiver. It follows the gate, the file and the evidence, but not the line.
    pub id: String,
    pub gate: String,
    pub severity: Severity,
    /// From the root of the repository. Empty if it is about no file.
    pub path: String,
    /// From 1: in the patched file or, if that is gone, in the base's.
    pub line: usize,
    pub message: String,
    /// The code or the result that shows it.
    pub evidence: String,
    /// What would clear it.
    pub remedy: String,
    /// The reason given, if a person has waived it.
    pub waived: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// A person has to look.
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

    pub fn with_evidence(self, evidence: String) -> Self {
        Self { evidence, ..self }
    }

    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    /// Names the gate that found it and, unless it has a remedy of its own, what clears that gate's findings.
    pub fn by(self, gate: &str, remedy: &str) -> Self {
        let id = Digest::of([gate, &self.path, &self.message, &self.evidence]).to_string()[..8].to_owned();
        let remedy = if self.remedy.is_empty() { remedy.into() } else { self.remedy.clone() };
        Self { id, gate: gate.into(), remedy, ..self }
    }
}
