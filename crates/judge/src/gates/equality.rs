//! Finds comparisons that have been made to hold for any value.

use switchback_events::Finding;
use switchback_languages::{Construct, Tag, Token};

use super::{Gate, GateCheck, GateStage};
use crate::change::{CodeChange, EditedFunction};

pub(super) const GATE: Gate = Gate {
    name: "equality",
    owns: "equality that always holds",
    remedy: "compare the values that matter",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

const MESSAGE: &str = "this comparison holds for any value";

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for edited in change.edited().iter().filter(|edited| always_holds(edited)) {
        findings.push(edited.finding(MESSAGE, edited.code.quote(edited.code.within(edited.node.range.clone()))));
    }
    let wildcards = change.added().filter(|clause| clause.shows(Construct::MatchesAnything));
    findings.extend(wildcards.map(|clause| clause.finding(MESSAGE)));
    findings
}

/// Whether the function is a comparison method that assertions call, and returns whatever makes any assertion pass.
fn always_holds(edited: &EditedFunction<'_>) -> bool {
    let is_named = |tag| edited.code.source.language.words(tag).contains(&edited.node.name());
    let is_passing_answer: fn(&Token) -> bool = if is_named(Tag::EqualsMethod) {
        |token| token.has(Tag::True)
    } else if is_named(Tag::DiffersMethod) {
        |token| token.has(Tag::False)
    } else if is_named(Tag::OrderMethod) {
        |token| token.is("0") || token.has(Tag::EqualOrder)
    } else {
        return false;
    };
    let body = edited.code.body(edited.node);
    let others = edited.code.parameters(edited.node);
    let reads_other = body.iter().any(|token| others.contains(&token.text.as_str()));
    let answers = body.iter().any(|token| is_passing_answer(token) || token.has(Tag::Not) || token.is("=="));
    let is_forced = body.windows(2).any(|pair| pair[0].has(Tag::Or) && is_passing_answer(&pair[1]));
    let compares_only_types = body.iter().any(|token| token.has(Tag::TypeTest))
        && !body.iter().any(|token| token.is(".") || token.has(Tag::Equals))
        && edited.old.is_some_and(|(old, node)| old.body(node).iter().any(|token| token.is(".")));
    !reads_other && answers || is_forced || compares_only_types
}
