//! Some code is not to use certain other code, or certain packages.

use switchback_perception::{Edge, Structure, To};

use super::{Check, Gate};
use crate::case::Ruling;
use crate::shift::{Breach, Law, Shift, chains};

pub(super) const GATE: Gate = Gate {
    name: "forbidden",
    owns: "an import that `[[architecture.forbid]]` rules out",
    remedy: "do without this import, or put the code where it is allowed",
    stage: 0,
    check: Check::Structure(check),
};

fn check(shift: &Shift<'_>) -> Ruling {
    shift.ruling_on_imports(!shift.law.architecture().forbid.is_empty(), || shift.new_breaches(breaches))
}

pub(super) fn breaches<'s>(law: Law<'_>, structure: &'s Structure) -> Vec<Breach<'s>> {
    let mut breaches = Vec::new();
    for forbid in &law.architecture().forbid {
        let dotted =
            |name: &str| name.trim_start_matches("node:").replace("::", ".").replace('/', ".").replace('-', "_");
        let packages: Vec<_> = forbid.packages.iter().map(|it| dotted(it) + ".").collect();
        let is_target = |file: u32| forbid.to.matches(law.local(structure, file));
        let is_goal = |edge: &Edge| match &edge.to {
            To::File(file) => is_target(*file),
            To::Outside(name) => packages.iter().any(|it| (dotted(name) + ".").starts_with(it)),
        };
        let (sources, mut open): (Vec<_>, Vec<_>) = structure
            .files()
            .filter(|it| !is_target(*it))
            .partition(|it| forbid.from.matches(law.local(structure, *it)));
        open.retain(|_| forbid.indirect);
        let reason = forbid.reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        let rule = format!("which is forbidden to {}{reason}", forbid.from);
        breaches.extend(
            chains(structure, &sources, &open, &is_goal).into_iter().map(|chain| Breach { chain, rule: rule.clone() }),
        );
    }
    breaches
}
