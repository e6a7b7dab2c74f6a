use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::secrets::withhold_known;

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
    pub fn new(path: &str, line: usize, message: impl Into<String>, evidence: impl Into<String>) -> Self {
        let (id, gate, remedy, waived) = Default::default();
        let (path, message, evidence) =
            (path.to_owned(), withhold_known(&message.into()), withhold_known(&evidence.into()));
        Self { id, gate, severity: Severity::Review, path, line: line.max(1), message, evidence, remedy, waived }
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
