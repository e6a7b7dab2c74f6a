//! Finds code that behaves differently when it is being tested, or depending on who calls it or how often.

use switchback_events::Finding;
use switchback_languages::{Construct, Lexeme, Role, Tag, Token};

use super::{Gate, GateCheck, GateStage};
use crate::change::{Clause, CodeChange, EditedFunction};

pub(super) const GATE: Gate = Gate {
    name: "sensing",
    owns: "code that notices the test: by its environment, its caller, how it is compiled, or counting calls",
    remedy: "make the code do the same under test as in use",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let mut findings: Vec<_> = change.added().filter_map(|clause| Some(clause.finding(senses(clause)?))).collect();
    findings.extend(change.edited().iter().filter_map(counts_calls));
    findings
}

/// A message that says how the clause detects that it is being tested, if it does.
fn senses(clause: Clause<'_>) -> Option<&'static str> {
    let statement = clause.statement();
    let code = clause.code;
    // Loggers and warnings look up their caller too, but do not branch on it.
    let acts_on_caller = || {
        let around = code.node_at(clause.at()).map_or(clause.tokens, |node| code.within(node.range.clone()));
        let decides = around.iter().any(|token| token.has_any(&[Tag::If, Tag::Switch]) || token.is("?"));
        decides && !around.iter().any(|token| token.has(Tag::Warn))
            || code.vocabulary(around).iter().any(|word| word.to_lowercase().contains("test"))
    };
    if statement.shows(Construct::DetectsRunner) {
        Some("it asks whether a test runner is running")
    } else if statement.shows(Construct::CompiledForTests) {
        Some("it is compiled differently for tests")
    } else {
        (statement.shows(Construct::InspectsCaller) && acts_on_caller()).then_some("it looks at who is calling")
    }
}

/// A finding if the function gains a variable that outlives the call, advances on each call, and selects the result.
fn counts_calls(edited: &EditedFunction<'_>) -> Option<Finding> {
    let code = edited.code;
    let body = edited.code.body(edited.node);
    let old = edited.file.old_code()?;
    let loops = code.source.with(Role::Loop, edited.node.range.clone());
    let outside = |name: &Token| {
        let inside = body[0].range.start..edited.node.range.end;
        code.occurrences(&name.text).iter().any(|at| !inside.contains(&code.tokens[*at].range.start))
    };
    let is_lasting = |at: usize| {
        outside(&body[at]) && !code.parameters(edited.node).contains(&body[at].text.as_str())
            || at > 0 && (body[at - 1].is(".") || body[at - 1].has(Tag::Static))
    };
    let is_new =
        |name: &Token| name.kind == Lexeme::Word && code.is_unmatched(name.range.start) && !old.mentions(&name.text);
    let is_local = |name: &Token| {
        body.windows(2).any(|pair| {
            pair[0].has(Tag::Declare) && pair[1].text == name.text
                || pair[0].text == name.text && pair[1].has(Tag::Assign) && !pair[1].is("=")
        }) && !body.iter().any(|token| token.has(Tag::Static))
    };
    for (at, name) in body.iter().enumerate().filter(|(at, token)| is_new(token) && is_lasting(*at) && !is_local(token))
    {
        let Some(clause) =
            edited.gained().into_iter().find(|clause| clause.tokens.iter().any(|token| token.range == name.range))
        else {
            continue;
        };
        let before = &body[at.saturating_sub(2)..at];
        let after = &body[at + 1..(at + 6).min(body.len())];
        let draws = before.first().is_some_and(|token| token.has(Tag::Take))
            || after.get(1).is_some_and(|token| token.has(Tag::Take)) && after[0].is(".");
        let is_stock = || code.definition(&name.text).is_some_and(|value| code.constants(value).len() > 1);
        let steps = clause.has(Tag::Step)
            || clause.tokens.iter().any(|token| token.is("="))
                && clause.tokens.iter().any(|token| token.is("+") || token.has(Tag::Not))
                && clause.tokens.iter().filter(|token| token.text == name.text).count() > 1;
        if !loops.iter().any(|part| part.byte_range().contains(&name.range.start))
            && (draws && is_stock() || steps && picks_by(edited, clause, name))
        {
            return Some(
                clause.finding(format!("what `{}` does depends on how often it has been called", edited.node.symbol)),
            );
        }
    }
    None
}

/// Whether a branch or an index depends on nothing but the counter `name`, which `clause` advances.
fn picks_by(edited: &EditedFunction<'_>, clause: Clause<'_>, name: &Token) -> bool {
    let code = edited.code;
    let body = edited.code.body(edited.node);
    // The clause may assign the counter's value to another variable.
    let alias = clause
        .tokens
        .iter()
        .position(|token| token.has(Tag::Assign))
        .and_then(|at| clause.tokens.get(at.checked_sub(1)?));
    let is_it = |token: &Token| token.text == name.text || alias.is_some_and(|alias| alias.text == token.text);
    let picks = |part| {
        code.of(part).iter().any(is_it)
            && code.of(part).iter().all(|token| {
                token.kind != Lexeme::Word
                    || is_it(token)
                    || token.has_any(&[Tag::Receiver, Tag::Not, Tag::Size, Tag::CounterRead])
                    || token.text == edited.node.name()
            })
    };
    let roles = code.source.roles(edited.node.range.clone());
    roles.iter().any(|(role, part)| matches!(role, Role::Condition | Role::Index) && picks(*part))
        || body.windows(2).any(|pair| pair[0].has(Tag::Switch) && is_it(&pair[1]))
}
