//! Finds imports of code or packages that `[[architecture.forbid]]` rules out.

use switchback_events::Severity;
use switchback_perception::{Edge, ImportTarget, Structure};

use crate::structure_diff::{Breach, StructureDiff, chains};
use crate::{ArchitectureRules, RuleCheck};

pub fn forbidden(diff: &StructureDiff<'_>) -> RuleCheck {
    diff.check_imports(!diff.rules.architecture().forbid.is_empty(), || diff.new_breaches(breaches))
}

pub(crate) fn breaches<'s>(rules: ArchitectureRules<'_>, structure: &'s Structure) -> Vec<Breach<'s>> {
    let mut breaches = Vec::new();
    for forbid in &rules.architecture().forbid {
        let dotted =
            |name: &str| name.trim_start_matches("node:").replace("::", ".").replace('/', ".").replace('-', "_");
        let packages: Vec<_> = forbid.packages.iter().map(|package| dotted(package) + ".").collect();
        let is_target = |file: u32| forbid.to.matches(rules.local(structure, file));
        let is_goal = |edge: &Edge| match &edge.to {
            ImportTarget::File(file) => is_target(*file),
            ImportTarget::Outside(name) => packages.iter().any(|package| (dotted(name) + ".").starts_with(package)),
        };
        let (sources, mut open): (Vec<_>, Vec<_>) = structure
            .files()
            .filter(|file| !is_target(*file))
            .partition(|file| forbid.from.matches(rules.local(structure, *file)));
        open.retain(|_| forbid.indirect);
        let reason = forbid.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let rule = format!("which is forbidden to {}{reason}", forbid.from);
        breaches.extend(chains(structure, &sources, &open, &is_goal).into_iter().map(|chain| Breach {
            chain,
            rule: rule.clone(),
            severity: Severity::Reject,
        }));
    }
    breaches
}
