//! A private module is imported only by those that it belongs to.

use switchback_events::Severity;
use switchback_perception::Structure;

use super::{Gate, GateCheck};
use crate::case::GateOutput;
use crate::structure_diff::{ArchitectureRules, Breach, StructureDiff};

pub(super) const GATE: Gate = Gate {
    name: "private",
    owns: "an import of a private module from outside",
    remedy: "use what its package offers in public",
    stage: 0,
    check: GateCheck::Structure(check),
};

const BY_NAME: &str = "whose name makes it private to its folder";

fn check(structure_diff: &StructureDiff<'_>) -> GateOutput {
    structure_diff.ruling_on_imports(structure_diff.architecture_rules.rules.architecture.is_some(), || {
        let mut findings = structure_diff.new_breaches(breaches);
        for it in findings.iter_mut().filter(|it| it.message.ends_with(BY_NAME)) {
            it.severity = Severity::Review;
        }
        findings
    })
}

pub(super) fn breaches<'s>(architecture_rules: ArchitectureRules<'_>, structure: &'s Structure) -> Vec<Breach<'s>> {
    let rule =
        |from: &str, to: &str| match architecture_rules.architecture().private.iter().find(|it| it.paths.matches(to)) {
            Some(it) if it.paths.matches(from) || it.to.matches(from) => None,
            Some(it) if it.to.is_empty() => Some("which is private".into()),
            Some(it) => Some(format!("which is private to {}", it.to)),
            None => owner(to).filter(|it| !from.starts_with(it)).map(|_| BY_NAME.into()),
        };
    let imports = structure.files().flat_map(|file| structure.edges(file).iter().map(move |edge| (file, edge)));
    let breaches = imports.filter(|it| it.1.is_spelled).filter_map(|(file, edge)| {
        let rule = rule(architecture_rules.local(structure, file), architecture_rules.local(structure, edge.file()?))?;
        Some(Breach { chain: vec![(file, edge)], rule })
    });
    breaches.collect()
}

/// The folder that holds the last part of `path` that is called `internal` or starts with one underscore.
fn owner(path: &str) -> Option<&str> {
    let starts = path.rmatch_indices('/').map(|it| it.0 + 1);
    let is_private = |rest: &str| rest.starts_with("internal/") || rest.starts_with('_') && !rest.starts_with("__");
    starts.map(|at| path.split_at(at)).find(|it| is_private(it.1)).map(|it| it.0)
}
