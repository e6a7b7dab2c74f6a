//! Finds errors that used to propagate and are now caught and dropped.

use switchback_events::Finding;
use switchback_languages::{Lexeme, Part, Role, Tag, Token, calls};

use super::{Gate, GateCheck, GateStage};
use crate::change::{Clause, CodeChange, EditedFunction, ParsedFile};

pub(super) const GATE: Gate = Gate {
    name: "swallowing",
    owns: "an error that is caught and dropped",
    remedy: "mend the cause, or catch just the error that is expected and handle it",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for edited in change.edited().iter().filter(|edited| edited.old.is_some()) {
        let code = edited.code;
        let message = format!("`{}` now drops errors that it used to pass on", edited.node.symbol);
        let count = |code: &ParsedFile, range| {
            code.source.with(Role::Handler, range).into_iter().filter(|handler| swallows(code, *handler)).count()
        };
        let before = edited.old.map_or(0, |(old, node)| count(old, node.range.clone()));
        let handlers = code.source.with(Role::Handler, edited.node.range.clone());
        let new = handlers
            .into_iter()
            .rfind(|handler| swallows(code, *handler))
            .filter(|_| count(code, edited.node.range.clone()) > before);
        findings.extend(new.map(|handler| code.finding(code.of(handler), &message)));
        findings.extend(
            edited
                .gained()
                .into_iter()
                .filter(|clause| discards(edited, *clause))
                .map(|clause| clause.finding(&message)),
        );
    }
    findings
}

fn swallows(code: &ParsedFile, handler: Part<'_>) -> bool {
    let block = handler.named_children(&mut handler.walk()).filter(|child| !child.is_extra()).last();
    let (head, body) =
        code.of(handler).split_at(code.of(handler).len() - block.map_or(0, |block| code.of(block).len()));
    let types: Vec<_> = code
        .vocabulary(head)
        .into_iter()
        .filter(|word| word.starts_with(char::is_uppercase) || word == "error")
        .collect();
    let is_broad = types.is_empty() || code.mentions_tag(head, Tag::BroadError);
    // A narrow handler also defeats a check, if this file's code in the `try` block raises that error on purpose.
    let tried = handler.parent().map_or(&[][..], |parent| code.within(parent.start_byte()..handler.start_byte()));
    let raises = |tokens: &[Token]| {
        tokens
            .windows(3)
            .any(|pair| pair[0].has(Tag::Raise) && pair[1..].iter().any(|token| types.contains(&token.text)))
    };
    let mut callees = calls(tried).flat_map(|(at, _)| code.nodes_named(&tried[at].text));
    let is_own = raises(tried) || callees.any(|node| raises(code.within(node.range.clone())));
    let is_broad = is_broad || is_own && body.iter().all(|token| token.kind == Lexeme::Sign || token.has(Tag::Filler));
    // Logging an error and carrying on counts as dropping it. Passing it to other code does not.
    let name = head
        .iter()
        .rfind(|token| token.kind == Lexeme::Word)
        .filter(|token| !token.has(Tag::Catch) && !types.contains(&token.text));
    let logs = |callee: &Token| {
        super::has_part(&callee.text, &["log", "print", "warn", "debug", "info", "error", "exception", "str"])
    };
    let is_handed_on = name.is_some_and(|name| {
        body.iter().any(|token| token.text == name.text)
            && (calls(body).any(|(at, _)| !logs(&body[at])) || calls(body).next().is_none())
    });
    is_broad && !is_handed_on && !body.iter().any(|word| word.has(Tag::Raise))
}

/// Whether a clause drops an error in a way that needs no handler.
fn discards(edited: &EditedFunction<'_>, clause: Clause<'_>) -> bool {
    let lost: Vec<_> = edited.lost().iter().map(Clause::statement).collect();
    let drops_error = edited.code.source.language.constructs.drops_error;
    drops_error(&clause.statement(), &lost, edited.code.body(edited.node))
}
