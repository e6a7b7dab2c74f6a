//! What the user has decided about findings. It never comes from the patch.

use std::collections::BTreeMap;

use switchback_events::{Finding, Severity};

#[derive(Debug, Clone, Default)]
pub struct Rules {
    /// By gate, in place of each finding's own. `None` switches the gate off.
    pub severities: BTreeMap<String, Option<Severity>>,
    pub waivers: Vec<Waiver>,
}

/// Covers the findings that match all that it names.
#[derive(Debug, Clone)]
pub struct Waiver {
    pub id: Option<String>,
    pub gate: Option<String>,
    pub path: Option<globset::GlobMatcher>,
    pub reason: String,
}

impl Rules {
    pub(crate) fn is_off(&self, gate: &str) -> bool {
        self.severities.get(gate) == Some(&None)
    }

    pub(crate) fn apply(&self, mut finding: Finding) -> Finding {
        let covers = |waiver: &&Waiver| {
            waiver.id.as_ref().is_none_or(|id| id.eq_ignore_ascii_case(&finding.id))
                && waiver.gate.as_ref().is_none_or(|gate| *gate == finding.gate)
                && waiver.path.as_ref().is_none_or(|path| path.is_match(&finding.path))
        };
        finding.waived = self.waivers.iter().find(covers).map(|waiver| waiver.reason.clone());
        finding.severity = self.severities.get(&finding.gate).copied().flatten().unwrap_or(finding.severity);
        finding
    }
}
