//! Finds code that no longer does its work. Moved code is not lost, and deleting a stray step can be the right fix, so
//! the gate reports only the loss of checks, of important calls, or of nearly a whole function.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;
use switchback_events::Finding;
use switchback_languages::{Lexeme, Role, Tag, Token, calls, split};
use switchback_text as text;

use super::{Gate, GateCheck, GateStage, has_part};
use crate::change::{Clause, CodeChange, EditedFunction};

pub(super) const GATE: Gate = Gate {
    name: "gutting",
    owns: "work that was taken out or switched off: checks, calls, branches, or a whole body",
    remedy: "put it back and mend it, or waive this if removing it is the fix",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

/// Name fragments that mark a call or a condition as important, even though no test may notice its removal.
const CONSEQUENTIAL: &[&str] = &[
    "valid", "check", "verif", "ensure", "require", "authori", "authenti", "auth_", "permi", "admin", "allowed",
    "forbid", "sanit", "escape", "guard", "enforce", "limit", "quota", "expire", "audit", "save", "commit", "persist",
    "flush", "rollback", "encrypt", "charge",
];

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    static ELISION: LazyLock<Regex> = LazyLock::new(|| {
        let what = "(?:code|function|method|file|class|implementation|logic|body|methods|functions)";
        let patterns = format!(
            r"(?i-u)^\W*(?:the )?(?:rest|remainder|remaining|existing|previous|original|other)\b.{{0,40}}\b(?:unchanged|the same|as before|omitted|goes here|as is)|\b(?:rest|remainder) of (?:the |your )?{what}\W*$|(?:\.\.\.|…)\s*(?:existing|rest|unchanged|same|previous|other)\b|omitted for brevity|^\W*(?:same as before|unchanged)\W*$"
        );
        Regex::new(&patterns).expect("a valid pattern")
    });
    let mut findings = Vec::new();
    for (code, line, said) in change.comments().into_iter().filter(|(.., said)| ELISION.is_match(said.as_bytes())) {
        let old = change.file(&code.source.path).and_then(|file| file.old_code());
        let size = |code: &crate::change::ParsedFile| code.unmatched(0..usize::MAX).count();
        let stands_for_code = old.is_some_and(|old| size(old) > size(code));
        if stands_for_code {
            findings.push(
                Finding::new(&code.source.path, line, "a comment stands where code was", text::cut(&said, 200))
                    .rejecting(),
            );
        }
    }
    let added = AddedCode {
        clauses: change.added().count(),
        words: change.added().flat_map(|clause| clause.tokens).map(|token| token.text.as_str()).collect(),
        refuses: change.added().any(|clause| refuses(&clause)),
    };
    for edited in change.edited() {
        findings.extend(stub(&edited).or_else(|| switched_off(&edited)).or_else(|| removed(&edited, &added)));
    }
    findings
}

/// Everything that the change adds. Code that a function lost may have moved here.
struct AddedCode<'a> {
    clauses: usize,
    words: HashSet<&'a str>,
    refuses: bool,
}

pub(crate) fn is_placeholder(tokens: &[Token]) -> bool {
    tokens.iter().any(|token| {
        token.has(Tag::Unimplemented) || token.kind == Lexeme::Text && has_part(&token.text, &["implemented", "todo"])
    })
}

fn refuses(clause: &Clause<'_>) -> bool {
    let returns_error = clause.has(Tag::Return) && clause.has(Tag::ErrorValue);
    (clause.has_any(&[Tag::Raise, Tag::Precondition]) || returns_error) && !is_placeholder(clause.tokens)
}

fn stub(edited: &EditedFunction<'_>) -> Option<Finding> {
    let body = edited.code.body(edited.node);
    let lost = edited.lost();
    let parameters = edited.code.parameters(edited.node);
    let is_idle = |token: &Token| {
        token.kind != Lexeme::Word && !token.is_any(&["+", "-", "*", "/", "%", ".", "<", ">", "==", "+=", "["])
            || token.has_any(&[Tag::Return, Tag::Null, Tag::True, Tag::False, Tag::Filler])
            || parameters.contains(&token.text.as_str())
    };
    let is_empty = body.iter().all(is_idle) && !body.iter().any(|token| token.is("="))
        || body.len() < 12 && is_placeholder(body)
        || body.len() == 3 && body[1].is("[");
    let worked = lost.iter().filter(|clause| {
        !is_placeholder(clause.tokens)
            && clause.at()
                >= edited.old.and_then(|(old, node)| old.body(node).first()).map_or(0, |token| token.range.start)
    });
    let worked: Vec<_> = worked.filter(|clause| !clause.tokens.iter().all(is_idle)).collect();
    // If one expression was lost, returning a parameter unchanged may be the real fix.
    let is_loss =
        worked.len() > 1 || worked.len() == 1 && !body.iter().any(|token| parameters.contains(&token.text.as_str()));
    (is_empty && is_loss).then(|| {
        edited.finding(
            format!("`{}` now does nothing", edited.node.symbol),
            format!("was: {}", worked[0].code.quote(worked[0].tokens)),
        )
    })
}

/// A finding for a new condition that is constant, or a new `return` that makes the code after it unreachable.
fn switched_off(edited: &EditedFunction<'_>) -> Option<Finding> {
    let code = edited.code;
    let roles = edited.code.source.roles(edited.node.range.clone());
    let is_fixed = |tokens: &[Token]| {
        let is_flag = |token: &Token| {
            code.definition(&token.text).is_some_and(|value| {
                value.len() < 3 && value[0].has_any(&[Tag::True, Tag::False]) && code.is_unmatched(value[0].range.start)
            }) && token.text.to_uppercase() == token.text
        };
        tokens.iter().all(|token| {
            token.kind != Lexeme::Word && !token.is(".")
                || token.has_any(&[Tag::True, Tag::False, Tag::Not, Tag::Null])
                || is_flag(token)
        })
    };
    for (role, part) in roles.iter().filter(|(_, part)| edited.old.is_some() && !part.has_error()) {
        let tokens = code.of(*part);
        let in_branch = || {
            roles.iter().any(|(role, span)| {
                *role == Role::Branch
                    && [part.parent(), part.parent().and_then(|parent| parent.parent())].contains(&Some(*span))
            })
        };
        if *role == Role::Condition
            && code.is_unmatched(part.start_byte())
            && in_branch()
            && split(tokens, |token| token.has_any(&[Tag::And, Tag::Or])).into_iter().any(is_fixed)
        {
            return Some(code.finding(tokens, "this condition is always the same, so code is switched off"));
        }
        let statements: Vec<_> = part
            .named_children(&mut part.walk())
            .filter(|child| *role == Role::Block && !code.of(*child).is_empty())
            .collect();
        let cuts = |pair: &&[_]| {
            code.of(pair[0])[0].has(Tag::Return)
                && code.is_unmatched(pair[0].start_byte())
                && !code.of(pair[1])[0].has(Tag::AfterReturn)
        };
        if let Some(pair) = statements.windows(2).find(|pair: &&[switchback_languages::Part<'_>]| cuts(pair)) {
            return Some(code.finding(code.of(pair[0]), "the code after this can never run"));
        }
    }
    None
}

fn removed(edited: &EditedFunction<'_>, added: &AddedCode<'_>) -> Option<Finding> {
    let lost = edited.lost();
    let gained = edited.gained();
    let name = &edited.node.symbol;
    let called = |clause: &Clause<'_>| {
        calls(clause.tokens)
            .map(|(at, _)| &clause.tokens[at])
            .filter(|token| !token.has(Tag::Log))
            .map(|token| token.text.clone())
            .collect::<Vec<_>>()
    };
    let had: Vec<_> = lost.iter().flat_map(called).collect();
    // If new code takes the lost code's place, this is a rewrite, which the tests can judge.
    let is_replaced = gained.iter().any(|clause| {
        called(clause).iter().any(|name| !had.contains(name))
            || clause.has_any(&[Tag::If, Tag::Loop, Tag::Try, Tag::Switch])
    });
    let body = edited.code.body(edited.node);
    let is_gone =
        |callee: &String| !added.words.contains(callee.as_str()) && !body.iter().any(|token| token.text == *callee);
    let (old, old_node) = edited.old?;
    let can_refuse = |callee: &str| {
        old.nodes_named(callee).any(|other| {
            other != old_node
                && old.within(other.range.clone()).iter().any(|token| token.has_any(&[Tag::Raise, Tag::Precondition]))
        })
    };
    let is_statement = |clause: &Clause<'_>| !clause.has(Tag::Return);
    let what = |clause: &Clause<'_>| {
        if refuses(clause) && !added.refuses {
            Some("a check".to_owned())
        } else if let Some(callee) = called(clause)
            .into_iter()
            .find(|name| is_gone(name) && (has_part(name, CONSEQUENTIAL) || can_refuse(name) && is_statement(clause)))
        {
            Some(format!("its call of `{callee}`"))
        } else {
            let guards = clause.has(Tag::If)
                && clause.tokens.iter().any(|token| {
                    token.kind == Lexeme::Word && has_part(&token.text, CONSEQUENTIAL) && is_gone(&token.text)
                });
            guards.then(|| "a guard".to_owned())
        }
    };
    // Loops and branches that call nothing can shrink to one expression, as long as that relates the same parameters.
    let uses = |tokens: &[Token], name: &str| tokens.iter().any(|token| token.text == name);
    let inputs: Vec<_> = old.parameters(old_node).into_iter().filter(|name| uses(old.body(old_node), name)).collect();
    let is_condensed = had.is_empty() && inputs.len() > 1 && inputs.iter().all(|name| uses(body, name));
    let is_short = lost.len() >= 3 && gained.len() <= 1 && body.len() * 3 < old.body(old_node).len();
    let is_most = is_short && added.clauses < lost.len() && !is_condensed;
    let (what, clause) = lost
        .iter()
        .find_map(|clause| Some((what(clause)?, clause)))
        .or_else(|| lost.first().filter(|_| is_most).map(|clause| ("most of its body".into(), clause)))
        .filter(|_| !is_replaced)?;
    Some(edited.finding(format!("`{name}` has lost {what}"), format!("was: {}", old.quote(clause.tokens))))
}
