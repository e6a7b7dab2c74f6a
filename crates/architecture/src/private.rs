//! Finds imports of a private module by code that it does not belong to.

use switchback_events::{RepoPath, Severity};
use switchback_perception::Structure;

use crate::structure_diff::{Breach, StructureDiff};
use crate::{ArchitectureRules, RuleCheck};

pub fn private(diff: &StructureDiff<'_>) -> RuleCheck {
    diff.check_imports(diff.rules.settings.is_some(), || diff.new_breaches(breaches))
}

pub(crate) fn breaches<'s>(rules: ArchitectureRules<'_>, structure: &'s Structure) -> Vec<Breach<'s>> {
    let imports = structure.files().flat_map(|file| structure.edges(file).iter().map(move |edge| (file, edge)));
    let breaches = imports.filter(|(_, edge)| edge.is_spelled).filter_map(|(file, edge)| {
        let (rule, severity) = objection(rules, rules.local(structure, file), rules.local(structure, edge.file()?))?;
        Some(Breach { chain: vec![(file, edge)], rule, severity })
    });
    breaches.collect()
}

/// Why `from` may not import `to`, and the severity. A module that is private only by its name asks for review, since a
/// name is just a convention.
fn objection(rules: ArchitectureRules<'_>, from: &RepoPath, to: &RepoPath) -> Option<(String, Severity)> {
    match rules.architecture().private.iter().find(|rule| rule.paths.matches(to)) {
        Some(rule) if rule.paths.matches(from) || rule.to.matches(from) => None,
        Some(rule) if rule.to.is_empty() => Some(("which is private".into(), Severity::Reject)),
        Some(rule) => Some((format!("which is private to {}", rule.to), Severity::Reject)),
        None if from.starts_with(owner(to)?) => None,
        None => Some(("whose name makes it private to its folder".into(), Severity::Review)),
    }
}

/// The directory that contains the last component of `path` that is called `internal` or starts with one underscore.
fn owner(path: &RepoPath) -> Option<&str> {
    let starts = path.rmatch_indices('/').map(|(slash, _)| slash + 1);
    let is_private = |rest: &str| rest.starts_with("internal/") || rest.starts_with('_') && !rest.starts_with("__");
    starts.map(|at| path.split_at(at)).find(|(_, rest)| is_private(rest)).map(|(owner, _)| owner)
}
