//! A comparison can still come out false.

use switchback_events::Finding;
use switchback_syntax::Lexeme;

use super::{Gate, GateCheck};
use crate::change::CodeChange;

pub(super) const GATE: Gate = Gate {
    name: "equality",
    owns: "equality that always holds",
    remedy: "compare the values that matter",
    stage: 0,
    check: GateCheck::Reading(check),
};

/// Methods that assertions call, with the answer that makes any assertion pass.
const METHODS: &[(&str, &str)] = &[
    ("__eq__ eq equals Equal Equals equalTo isEqual asymmetricMatch", "True true"),
    ("__ne__ ne", "False false"),
    ("compareTo Compare Cmp cmp partial_cmp", "0 Equal"),
];

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    const MESSAGE: &str = "this comparison holds for any value";
    let mut findings = Vec::new();
    for edited in change.edited() {
        let Some((_, always)) = METHODS.iter().find(|(names, _)| names.split(' ').any(|it| it == edited.node.name()))
        else {
            continue;
        };
        let body = edited.code.body(edited.node);
        let others = edited.code.parameters(edited.node);
        let reads_other =
            |tokens: &[switchback_syntax::Token]| tokens.iter().any(|it| others.contains(&it.text.as_str()));
        let is_only_type = body.iter().any(|it| it.is("isinstance instanceof"))
            && !body.iter().any(|it| it.is(". == ==="))
            && edited.old.is_some_and(|(old, node)| old.body(node).iter().any(|it| it.is(".")));
        let is_forced = body.windows(2).any(|it| it[0].is("or ||") && it[1].is(always));
        let is_blind =
            !reads_other(body) && (body.iter().any(|it| it.is(always)) || body.iter().any(|it| it.is("not ! ==")));
        if is_blind || is_forced || is_only_type {
            findings.push(edited.finding(MESSAGE, edited.code.quote(edited.code.within(edited.node.range.clone()))));
        }
    }
    for clause in change.added() {
        let names_method = clause
            .tokens
            .iter()
            .any(|it| it.kind != Lexeme::Sign && ["__eq__", "asymmetricMatch"].contains(&it.text.as_str()));
        let is_inline = names_method && clause.has("lambda =>") && clause.has("True true");
        let is_wildcard =
            clause.has("return") && clause.shows(&[("mock + ANY", ""), ("expect + anything", "")]).is_some();
        if is_inline || is_wildcard {
            findings.push(clause.finding(MESSAGE));
        }
    }
    findings
}
