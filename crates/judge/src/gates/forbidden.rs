//! Some code is not to use certain other code, or certain packages.

use switchback_perception::{Edge, ImportTarget, Structure};

use super::{Gate, GateCheck};
use crate::case::GateOutput;
use crate::structure_diff::{ArchitectureRules, Breach, StructureDiff, chains};

pub(super) const GATE: Gate = Gate {
    name: "forbidden",
    owns: "an import that `[[architecture.forbid]]` rules out",
    remedy: "do without this import, or put the code where it is allowed",
    stage: 0,
    check: GateCheck::Structure(check),
};

fn check(structure_diff: &StructureDiff<'_>) -> GateOutput {
    structure_diff.ruling_on_imports(!structure_diff.architecture_rules.architecture().forbid.is_empty(), || {
        structure_diff.new_breaches(breaches)
    })
}

pub(super) fn breaches<'s>(architecture_rules: ArchitectureRules<'_>, structure: &'s Structure) -> Vec<Breach<'s>> {
    let mut breaches = Vec::new();
    for forbid in &architecture_rules.architecture().forbid {
        let dotted =
            |name: &str| name.trim_start_matches("node:").replace("::", ".").replace('/', ".").replace('-', "_");
        let packages: Vec<_> = forbid.packages.iter().map(|it| dotted(it) + ".").collect();
        let is_target = |file: u32| forbid.to.matches(architecture_rules.local(structure, file));
        let is_goal = |edge: &Edge| match &edge.to {
            ImportTarget::File(file) => is_target(*file),
            ImportTarget::Outside(name) => packages.iter().any(|it| (dotted(name) + ".").starts_with(it)),
        };
        let (sources, mut open): (Vec<_>, Vec<_>) = structure
            .files()
            .filter(|it| !is_target(*it))
            .partition(|it| forbid.from.matches(architecture_rules.local(structure, *it)));
        open.retain(|_| forbid.indirect);
        let reason = forbid.reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        let rule = format!("which is forbidden to {}{reason}", forbid.from);
        breaches.extend(
            chains(structure, &sources, &open, &is_goal).into_iter().map(|chain| Breach { chain, rule: rule.clone() }),
        );
    }
    breaches
}
