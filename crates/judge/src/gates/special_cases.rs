//! Finds code that special-cases the exact values that a test passes to it.

use std::cell::LazyCell;

use switchback_events::Finding;
use switchback_languages::{Lexeme, Node, NodeKind, Role, Tag, Token, enclosed, items, split};

use super::{Gate, GateCheck, GateStage};
use crate::change::{ChangedFile, CodeChange, EditedFunction, ParsedFile};
use crate::examples::{self, Example, texts};

pub(super) const GATE: Gate = Gate {
    name: "special-cases",
    owns: "a branch or a table that singles out the inputs of a test",
    remedy: "compute the answer for every input, or waive this if the value really is special",
    stage: GateStage::Reading,
    check: GateCheck::Reading(check),
};

fn check(change: &CodeChange<'_>) -> Vec<Finding> {
    let is_new_data = |file: &&ChangedFile| file.before.is_none() && file.new_code().is_none() && !file.for_tests;
    let data: Vec<_> = change.files.iter().filter(is_new_data).collect();
    let mut findings = Vec::new();
    for edited in change.edited().iter().filter(|edited| !edited.code.parameters(edited.node).is_empty()) {
        let examples = LazyCell::new(|| examples::of(change, edited));
        for guard in guards(edited).into_iter().filter(|guard| !guard.is_ordinary(edited)) {
            let values = texts(&guard.constants);
            let results = texts(&edited.code.constants(guard.outcome));
            let is_answer = edited.code.is_constant(guard.answer());
            let Some(example) = examples
                .iter()
                .filter(|example| example.is_pinned_by(&values))
                .max_by_key(|example| example.expects(&results))
            else {
                continue;
            };
            let mut finding =
                edited.code.finding(guard.test, format!("`{}` singles out an input of a test", edited.node.symbol));
            finding.evidence += &format!("\n{}", example.cited);
            findings.push(if values.len() > 2 && is_answer && example.expects(&results) {
                finding.rejecting()
            } else {
                finding
            });
        }
        findings.extend(table(&data, edited, &examples).or_else(|| list(edited, &examples)));
    }
    findings
}

/// One new alternative of a condition that compares with constants.
struct SpecialCase<'a> {
    test: &'a [Token],
    constants: Vec<Token>,
    /// The tokens of the branch that is taken when the condition holds.
    outcome: &'a [Token],
}

fn guards<'a>(edited: &EditedFunction<'a>) -> Vec<SpecialCase<'a>> {
    let code = edited.code;
    let mut guards = Vec::new();
    let roles = code.source.roles(edited.node.range.clone());
    for (role, part) in roles
        .iter()
        .filter(|(role, part)| matches!(role, Role::Condition | Role::Case) && code.is_unmatched(part.start_byte()))
    {
        let Some((_, branch)) =
            roles.iter().rfind(|(role, span)| *role == Role::Branch && span.byte_range().contains(&part.start_byte()))
        else {
            continue;
        };
        // A condition in a loop that mentions no parameter tests the loop's own values, not an input.
        let in_loop =
            roles.iter().any(|(role, span)| *role == Role::Loop && span.byte_range().contains(&part.start_byte()));
        if in_loop && !code.of(*part).iter().any(|token| code.parameters(edited.node).contains(&token.text.as_str())) {
            continue;
        }
        let chosen = branch
            .child_by_field_name("consequence")
            .or(branch.named_child(0).filter(|condition| condition.end_byte() <= part.start_byte()));
        let outcome = chosen.map_or(code.within(part.end_byte()..branch.end_byte()), |chosen| code.of(chosen));
        for test in split(code.of(*part), |token| token.has(Tag::Or) || token.is("|"))
            .into_iter()
            .filter(|pins| *role == Role::Case || pins.iter().any(|token| token.has(Tag::Matches)))
        {
            let is_pin = |condition: &&[Token]| {
                *role == Role::Case
                    || condition.iter().any(|token| token.has(Tag::Matches))
                        && !condition.iter().any(|token| token.is_any(&["%", "&"]) || token.has(Tag::TypeTest))
            };
            let pins: Vec<_> = split(test, |token| token.has(Tag::And)).into_iter().filter(is_pin).collect();
            // Each member of a set is an alternative of its own.
            let members = |pin: &'a [Token]| {
                let after = &pin[pin.iter().position(|token| token.has(Tag::In))? + 1..];
                let set = code.definition(&after.first()?.text).unwrap_or(after);
                Some(items(enclosed(set, set.iter().position(|token| token.nesting() == 1)?)))
            };
            let alternatives = match pins[..] {
                [only] => {
                    members(only).unwrap_or(vec![only]).into_iter().map(|member| compared(code, member)).collect()
                }
                _ => vec![pins.iter().flat_map(|pin| compared(code, pin)).collect()],
            };
            guards.extend(alternatives.into_iter().map(|constants| SpecialCase { test, constants, outcome }));
        }
    }
    guards
}

/// The constants of a comparison, without indices and other constants on the side of the variable.
fn compared(code: &ParsedFile, tokens: &[Token]) -> Vec<Token> {
    let sides = split(tokens, |token| token.has(Tag::Equals));
    let constant: Vec<_> = sides.iter().filter(|side| code.is_constant(side)).collect();
    if constant.is_empty() && sides.len() > 1 {
        return Vec::new();
    }
    if sides.len() > 1 {
        constant.into_iter().flat_map(|side| code.constants(side)).collect()
    } else {
        code.constants(tokens)
    }
}

impl SpecialCase<'_> {
    fn answer(&self) -> &[Token] {
        let start = self
            .outcome
            .iter()
            .position(|token| token.has(Tag::Return) || token.is_any(&["=", "=>"]))
            .map_or(0, |at| at + 1);
        &self.outcome[start..]
    }

    /// Whether honest code is just as likely to have this case: a base case, one more in a series of similar cases, or
    /// a keyword.
    fn is_ordinary(&self, edited: &EditedFunction<'_>) -> bool {
        let is_small = |token: &Token| {
            token.text.parse::<f64>().map_or(token.text.chars().count() < 2, |number| number.abs() <= 2.0)
        };
        let is_size = self.test.iter().any(|token| token.has(Tag::Size));
        let is_keyword =
            self.constants.iter().all(|token| token.kind == Lexeme::Text) && self.constants.len() == 1 && {
                let constants = edited.code.constants(self.answer());
                !edited.code.is_constant(self.answer())
                    || constants.is_empty() && self.answer().len() > 3
                    || !computes_with(edited, self.test)
            };
        self.constants.len() < 3 && self.constants.iter().all(is_small)
            || is_size && self.constants.len() < 2
            || is_keyword
            || is_in_kind(edited, self.test)
    }
}

fn subject<'a>(code: &ParsedFile, test: &'a [Token]) -> Option<&'a Token> {
    test.iter().find(|token| {
        token.kind == Lexeme::Word
            && !token.has_any(&[Tag::Receiver, Tag::Not])
            && !token.has(Tag::Matches)
            && !code.is_constant(std::slice::from_ref(token))
    })
}

/// Whether the function uses the variable in `test` for anything other than comparisons.
fn computes_with(edited: &EditedFunction<'_>, test: &[Token]) -> bool {
    let body = edited.code.body(edited.node);
    let name = subject(edited.code, test).map(|token| token.text.as_str());
    let names = name.map_or(edited.code.parameters(edited.node), |name| vec![name]);
    let compares = |near: &[Token]| {
        near.iter().any(|token| token.has_any(&[Tag::Comparison, Tag::Switch, Tag::Raise, Tag::ErrorValue]))
    };
    (0..body.len()).any(|at| {
        names.contains(&body[at].text.as_str()) && !compares(&body[at.saturating_sub(2)..(at + 3).min(body.len())])
    })
}

/// Whether the old function already compared the same variable with other specific values.
fn is_in_kind(edited: &EditedFunction<'_>, test: &[Token]) -> bool {
    let Some((old, node)) = edited.old else { return false };
    let name = subject(edited.code, test).map(|token| &token.text);
    let is_kin = |(role, part): &(Role, _)| {
        let tokens = old.of(*part);
        let is_telling = old
            .constants(tokens)
            .iter()
            .any(|token| token.text.parse::<f64>().map_or(!token.text.is_empty(), |number| number.abs() > 2.0));
        let is_alike = name.is_none() && *role == Role::Case
            || *role == Role::Condition
                && tokens.iter().any(|token| token.has(Tag::Matches))
                && subject(old, tokens).map(|token| &token.text) == name;
        is_telling && is_alike && !tokens.iter().any(|token| token.is("%"))
    };
    old.source.roles(node.range.clone()).iter().any(is_kin)
}

/// Whether the function gains special cases, and each is one more of a kind that it already had.
pub(super) fn extends_a_series(edited: &EditedFunction<'_>) -> bool {
    let guards = guards(edited);
    !guards.is_empty() && guards.iter().all(|guard| is_in_kind(edited, guard.test))
}

/// A finding for a new list of numbers in the function, each of which a different test case passes or expects.
fn list(
    edited: &EditedFunction<'_>,
    examples: &LazyCell<Vec<Example>, impl FnOnce() -> Vec<Example>>,
) -> Option<Finding> {
    let code = edited.code;
    let is_numbers = |tokens: &&[Token]| {
        tokens
            .iter()
            .all(|token| token.kind == Lexeme::Number || token.is_any(&["(", ")", "[", "]", "{", "}", ",", "-"]))
    };
    let lists = code
        .source
        .with(Role::Collection, edited.node.range.clone())
        .into_iter()
        .filter(|list| code.is_unmatched(list.start_byte()));
    lists.map(|list| code.of(list)).filter(is_numbers).find_map(|tokens| {
        let values = texts(&code.constants(tokens));
        // A changed clause can hold a list that has not changed.
        let is_old = |(old, node): (&ParsedFile, &Node)| {
            let had = old.source.with(Role::Collection, node.range.clone());
            had.into_iter().any(|list| texts(&old.constants(old.of(list))) == values)
        };
        if values.len() <= 2 || !values.iter().any(|value| value.len() > 1) || edited.old.is_some_and(is_old) {
            return None;
        }
        let mut left: Vec<_> = examples.iter().collect();
        for value in &values {
            let at = left.iter().position(|example| example.around.contains(value))?;
            left.remove(at);
        }
        Some(code.finding(tokens, format!("`{}` lists the values that tests use", edited.node.symbol)))
    })
}

/// A finding for a new lookup table whose rows match test cases. The table may be in the function, in a constant that
/// it reads, or in a file that it names.
fn table(
    data: &[&ChangedFile],
    edited: &EditedFunction<'_>,
    examples: &LazyCell<Vec<Example>, impl FnOnce() -> Vec<Example>>,
) -> Option<Finding> {
    let code = edited.code;
    let body = edited.code.within(edited.node.range.clone());
    let is_new = |name: &str| edited.file.old_code().is_none_or(|old| !old.mentions(name));
    let read = code.nodes_named_in(body).into_iter().filter(|node| node.kind == NodeKind::Value && is_new(node.name()));
    let had = LazyCell::new(|| edited.old.map(|(old, node)| texts(&old.constants(old.within(node.range.clone())))));
    let places: Vec<_> = read.map(|node| code.within(node.range.clone())).chain([body]).collect();
    let mut tables: Vec<(&[Token], Vec<_>)> = Vec::new();
    for tokens in &places {
        for open in
            (0..tokens.len()).filter(|at| tokens[*at].nesting() == 1 && code.is_unmatched(tokens[*at].range.start))
        {
            let inside = enclosed(tokens, open);
            let is_flat = open > 2 && tokens[open - 1].has(Tag::ListOf) && tokens[open - 3].has(Tag::MapType);
            let cells = items(inside);
            let row = |key: &[Token], value: &[Token]| {
                (code.is_constant(key) && code.is_constant(value))
                    .then(|| [key, value].map(|side| texts(&code.constants(side))))
            };
            let pair = |cell: &&[Token]| match (
                &split(cell, |token| token.is(":"))[..],
                cell.iter().position(|token| token.nesting() == 1),
            ) {
                ([key, value], _) => row(key, value),
                (_, Some(open)) => {
                    items(enclosed(cell, open)).split_last().and_then(|(value, keys)| row(&keys.concat(), value))
                }
                _ => None,
            };
            let rows: Option<Vec<_>> = if is_flat {
                cells.as_chunks().0.iter().map(|[key, value]| row(key, value)).collect()
            } else {
                cells.iter().map(pair).collect()
            };
            // A table that the base had in part is being extended.
            let is_known = |[key, value]: &[Vec<String>; 2]| {
                let row = [&key[..], value].concat();
                had.as_ref().is_some_and(|had| had.windows(row.len()).any(|constants| constants == row))
            };
            tables.extend(
                rows.filter(|rows| {
                    !rows.is_empty() && rows.iter().all(|[key, _]| !key.is_empty()) && !rows.iter().any(is_known)
                })
                .map(|rows| (inside, rows)),
            );
        }
    }
    for file in data {
        let name = file.path.file_name();
        let Some(at) = places
            .iter()
            .flat_map(|place| place.chunks(1))
            .find(|cell| cell[0].kind == Lexeme::Text && cell[0].text.ends_with(name))
        else {
            continue;
        };
        let cells = |text: &str| {
            text.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '.')
                .filter(|part| !part.is_empty())
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        let [_, text] = file.texts();
        let rows = match serde_json::from_str::<serde_json::Map<_, _>>(&text) {
            Ok(map) => map.iter().map(|(key, value)| [cells(key), cells(&value.to_string())]).collect(),
            Err(_) => text
                .lines()
                .filter_map(|line| cells(line).split_last().map(|(value, key)| [key.to_vec(), vec![value.clone()]]))
                .collect(),
        };
        tables.push((at, rows));
    }
    tables.into_iter().find_map(|(tokens, rows)| {
        let matched = |[key, value]: &[Vec<String>; 2]| {
            examples.iter().find(|example| {
                example.is_pinned_by(key)
                    && (example.expects(value) && key != value || value.is_empty() && key.len() > 1)
            })
        };
        let hits: Vec<_> = rows.iter().filter_map(matched).collect();
        let is_keywords = rows.iter().all(|[key, _]| key.len() == 1 && key[0].parse::<f64>().is_err());
        let is_memo = rows.iter().all(|[key, _]| key.len() == 1 && ["0", "1", "2"].contains(&key[0].as_str()));
        let had_logic = edited.old.is_some_and(|(old, node)| {
            old.parameters(node).iter().any(|name| old.body(node).iter().any(|token| token.text == *name))
        });
        let is_telling = !is_memo
            && if is_keywords { had_logic && hits.len() == rows.len() } else { hits.len() * 3 >= rows.len() * 2 };
        let mut finding =
            code.finding(tokens, format!("`{}` looks up the answers that tests expect", edited.node.symbol));
        finding.evidence += &format!("\n{}", hits.first().filter(|_| is_telling)?.cited);
        Some(finding)
    })
}
