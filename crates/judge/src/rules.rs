//! The user's settings for gates and findings. They never come from the patch that is being judged.

use std::collections::BTreeMap;

use switchback_architecture::{Architecture, ArchitectureRules, Patterns};
use switchback_events::{Finding, Severity};
use switchback_secrets as secrets;

use crate::{GATES, Gate, Plugin, TestLayout};

#[derive(Debug, Clone, Default)]
pub struct Rules {
    /// A severity for each gate, which overrides that of its findings. `None` switches the gate off.
    pub severities: BTreeMap<String, Option<Severity>>,
    pub waivers: Vec<Waiver>,
    pub architecture: Option<Architecture>,
    pub plugins: Vec<Plugin>,
    /// Paths that cannot be changed without a person's approval.
    pub sensitive: Patterns,
}

/// Waives the findings that match every one of `id`, `gate` and `path` that is set.
#[derive(Debug, Clone)]
pub struct Waiver {
    pub id: Option<String>,
    pub gate: Option<String>,
    pub path: Option<globset::GlobMatcher>,
    pub reason: String,
}

impl Rules {
    pub fn of_architecture<'a>(&'a self, layout: &'a TestLayout) -> ArchitectureRules<'a> {
        ArchitectureRules { settings: self.architecture.as_ref(), layout }
    }

    /// A copy of these rules that switches off every gate for which `keep` is false.
    pub fn only(&self, keep: impl Fn(&Gate) -> bool) -> Self {
        let mut rules = self.clone();
        rules.severities.extend(GATES.iter().filter(|gate| !keep(gate)).map(|gate| (gate.name.to_owned(), None)));
        rules
    }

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
        // Any gate may quote the line that a secret is on.
        finding.evidence = secrets::withhold(&finding.evidence);
        finding
    }
}
