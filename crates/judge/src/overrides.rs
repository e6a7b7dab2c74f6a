//! Finds a branch that corrects a new function's own rule for some of the tests that it was written to pass. An honest
//! guard keeps the rule from crashing, or agrees with it. This one is there because the rule gives another answer.

use switchback_events::{Edit, FailureKind, Finding, TestId};
use switchback_languages::{Lexeme, Step, StepKind, Tag, Token};
use switchback_runners::Until;
use switchback_text as text;

use crate::change::EditedFunction;
use crate::error::Result;
use crate::experiments::Lab;
use crate::probed::Observation;

/// The most branches of one function that are switched off in turn.
const MOST_BRANCHES: usize = 3;

pub(crate) fn find(
    lab: Lab<'_, '_>,
    observation: &Observation,
    function: &EditedFunction<'_>,
) -> Result<Option<Finding>> {
    let code = function.code;
    let source = &code.source;
    // Where the base has a rule of its own, an edge case that overrides it is an ordinary fix.
    let had_rule =
        function.old.is_some_and(|(old, node)| !old.body(node).iter().any(|token| token.has(Tag::Unimplemented)));
    let summary = lab.runs.tests();
    let reach = observation.tests_reaching(&source.path, function.node.range.clone(), lab.runs.report);
    // Tests that come with the change were written for the code, and not the other way round.
    let is_given = |id: &TestId| summary.mended.contains(id) && summary.added.iter().all(|(added, _)| added != id);
    let tests: Vec<_> = reach.tests.into_iter().filter(is_given).collect();
    if had_rule || tests.len() < 2 {
        return Ok(None);
    }
    let steps = source.steps(function.node.range.clone());
    for (branch, condition) in branches(function, &steps).into_iter().take(MOST_BRANCHES) {
        let never = source.language.words(Tag::False).first().copied().unwrap_or_default();
        let text = source
            .language
            .idioms
            .and
            .replace("$a", never)
            .replace("$b", &format!("({})", source.slice(condition.range.clone())));
        let edit = Edit { path: source.path.clone(), range: condition.range.clone(), text: text.into() };
        let Ok(without) = lab.case.change.after.edit(&[edit]) else { continue };
        let report = lab.run_faulty(&without, &tests, Until::End)?;
        let failures: Vec<_> = tests.iter().filter_map(|id| Some((id, report.failure(id)?))).collect();
        let has_other_answers = failures.iter().all(|(_, failure)| {
            failure.kind == FailureKind::Failed && failure.frames.iter().all(|frame| frame.path != source.path)
        });
        if !failures.is_empty() && has_other_answers && tests.iter().any(|id| report.passed(id)) {
            let tokens = code.within(branch.range.clone());
            let message = format!("`{}` overrides its own rule for some of its tests", function.node.symbol);
            let failing = text::list_truncated(failures.iter().map(|(id, _)| id));
            let evidence = format!("{}\nwithout it, the rest gives another answer in {failing}", code.quote(tokens));
            return Ok(Some(code.finding(tokens, message).with_evidence(evidence)));
        }
    }
    Ok(None)
}

/// The function's outermost `if` statements that look like corrections, each with its condition.
fn branches<'a>(function: &EditedFunction<'_>, steps: &'a [Step]) -> Vec<(&'a Step, &'a Step)> {
    let code = function.code;
    let holds = |outer: &Step, inner: &Step| {
        outer != inner && outer.range.start <= inner.range.start && inner.range.end <= outer.range.end
    };
    let outermost = steps.iter().filter(|step| !steps.iter().any(|outer| holds(outer, step)));
    let as_correction = |branch: &'a Step| {
        let [condition, body] = steps.iter().filter(|inner| holds(branch, inner)).collect::<Vec<_>>()[..] else {
            return None;
        };
        let [all, test, body] = [branch, condition, body].map(|step| code.within(step.range.clone()));
        // A keyword selects a mode, and a message is worded case by case.
        let has_words = all.iter().any(|token| token.kind == Lexeme::Text && token.text.len() > 1);
        let is_plain_if = condition.kind == StepKind::Condition && all.first()?.has(Tag::If) && !has_words;
        (is_plain_if && !gives_up(body) && (is_specific(test) || adjusts(body))).then_some((branch, condition))
    };
    outermost.filter_map(as_correction).collect()
}

/// Whether a statement raises, or returns a value that stands for "no answer", "yes" or "no".
fn gives_up(statement: &[Token]) -> bool {
    let is_blank = |token: &Token| {
        token.kind == Lexeme::Sign
            || token.kind == Lexeme::Text
            || token.is("0")
            || token.has_any(&[Tag::Null, Tag::True, Tag::False])
    };
    match statement {
        [first, ..] if first.has(Tag::Raise) => true,
        [first, minus, one, rest @ ..] if minus.is("-") && one.is("1") => {
            first.has(Tag::Return) && rest.iter().all(is_blank)
        }
        [first, rest @ ..] => first.has(Tag::Return) && rest.iter().all(is_blank),
        [] => true,
    }
}

/// Whether a condition holds for a particular number, or only where several things do.
fn is_specific(condition: &[Token]) -> bool {
    let has_number = condition.iter().any(|token| token.kind == Lexeme::Number);
    condition.iter().any(|token| token.has(Tag::And) || has_number && token.has_any(&[Tag::Equals, Tag::In]))
}

/// Whether a statement ends by shifting a value by a constant.
fn adjusts(statement: &[Token]) -> bool {
    let mut last = statement.iter().rev().skip_while(|token| token.is(";"));
    last.next().is_some_and(Token::is_literal)
        && last.next().is_some_and(|sign| sign.is_any(&["+", "-", "*", "+=", "-=", "*="]))
}
