//! The small faults that are put into code to see whether tests notice them.

use std::ops::Range;

use switchback_events::Edit;
use switchback_languages::{Lexeme, Node, Part, Role, Step, StepKind, Tag, Token, calls};
use switchback_text as text;

use crate::change::ParsedFile;

/// Each operator, with the one that a slip most often puts in its place.
const SLIPS: &[[&str; 2]] = &[
    ["<", "<="],
    ["<=", "<"],
    [">", ">="],
    [">=", ">"],
    ["==", "!="],
    ["!=", "=="],
    ["===", "!=="],
    ["!==", "==="],
    ["+", "-"],
    ["-", "+"],
    ["*", "+"],
    ["/", "*"],
    ["%", "*"],
    ["+=", "-="],
    ["-=", "+="],
];

#[derive(Clone)]
pub(crate) struct Mutant {
    pub(crate) edit: Edit,
    pub(crate) line: usize,
    /// What it does to the code, for a report.
    pub(crate) description: String,
}

/// The faults for one statement, the most telling first. `is_own` says which of its bytes may be changed.
pub(crate) fn of_statement(code: &ParsedFile, step: &Step, is_own: &dyn Fn(usize) -> bool) -> Vec<Mutant> {
    let tokens = code.within(step.range.clone());
    let own: Vec<_> = tokens.iter().filter(|token| is_own(token.range.start)).cloned().collect();
    // No test should have to check what is logged.
    let logs = calls(&own).any(|(name, _)| own[name].has_any(&[Tag::Log, Tag::Warn]));
    if logs || own.is_empty() {
        return Vec::new();
    }
    let maker = Maker { code, step };
    let roles = code.source.roles(step.range.clone());
    let with = |wanted: Role| {
        roles.iter().filter(move |(role, part)| *role == wanted && is_own(part.start_byte())).map(|(_, part)| *part)
    };
    let guards_only_logging = own[0].has(Tag::If) && is_only_logging(code, step);
    if guards_only_logging {
        return Vec::new();
    }
    let mut mutants = Vec::from_iter(maker.deletion(&roles, tokens));
    // Nor should one have to check how an error is worded.
    if own[0].has(Tag::Raise) {
        return mutants;
    }
    mutants.extend(with(Role::Operation).filter_map(|part| maker.other_operator(part)));
    mutants.extend(with(Role::Condition).map(|part| maker.negation(part)));
    mutants.extend(own.iter().filter_map(|token| maker.other_truth(token)));
    mutants.extend(with(Role::Number).filter_map(|part| maker.other_number(part)));
    if mutants.is_empty() && with(Role::Result).next().is_some() && step.kind == StepKind::Statement {
        let function = code.node_at(step.range.start);
        mutants.extend(function.into_iter().flat_map(|function| early_returns(code, function, step)).take(1));
    }
    mutants
}

/// Faults that make a function return a wrong result when it comes to `step`.
pub(crate) fn early_returns(code: &ParsedFile, function: &Node, step: &Step) -> Vec<Mutant> {
    let source = &code.source;
    let probing = &source.language.probing;
    let own = code.quote(code.within(step.range.clone()));
    let mutant = |statement: String| {
        let [first, last] = (probing.before)(source, step, &statement)?;
        let text = [first.as_bytes(), &source.bytes[step.range.clone()], last.as_bytes()].concat();
        Some(Mutant {
            edit: Edit { path: source.path.clone(), range: step.range.clone(), text },
            line: source.line_of(step.range.start),
            description: format!("`{statement}` before `{}`", text::cut(&own, 60)),
        })
    };
    let statements = (probing.wrong_returns)(source, function).into_iter();
    statements.filter(|statement| !statement.contains(own.trim_end_matches(';'))).filter_map(mutant).collect()
}

/// Whether all the statements within `step` are calls that log.
fn is_only_logging(code: &ParsedFile, step: &Step) -> bool {
    let steps = code.source.steps(step.range.clone());
    let mut inner =
        steps.iter().filter(|inner| inner.kind != StepKind::Condition && inner.range != step.range).peekable();
    let logs = |inner: &Step| {
        let tokens = code.within(inner.range.clone());
        calls(tokens).any(|(name, _)| tokens[name].has(Tag::Log))
    };
    inner.peek().is_some() && inner.all(logs)
}

struct Maker<'a> {
    code: &'a ParsedFile,
    step: &'a Step,
}

impl Maker<'_> {
    /// The fault that puts `new` in the place of `range`. Its description quotes `context`.
    fn replacement(&self, context: Range<usize>, range: Range<usize>, new: &str) -> Mutant {
        let source = &self.code.source;
        let shown = |text: &str| text::cut(&text.split_whitespace().collect::<Vec<_>>().join(" "), 80);
        let after = [&source.slice(context.start..range.start), new, &source.slice(range.end..context.end)].concat();
        Mutant {
            line: source.line_of(range.start),
            description: format!("`{}` → `{}`", shown(&source.slice(context)), shown(&after)),
            edit: Edit { path: source.path.clone(), range, text: new.into() },
        }
    }

    /// The part of the statement that is on the same line as `range`.
    fn line_around(&self, range: &Range<usize>) -> Range<usize> {
        let source = &self.code.source;
        let line = source.line_of(range.start);
        let on_line = self
            .code
            .within(source.line_start(line).max(self.step.range.start)..source.line_end(line).min(self.step.range.end));
        on_line
            .first()
            .zip(on_line.last())
            .map_or(range.clone(), |(first, last)| first.range.start.min(range.start)..last.range.end.max(range.end))
    }

    /// Leaves out a statement that is there for its effect: a call, a raise, or an assignment to a field.
    fn deletion(&self, roles: &[(Role, Part<'_>)], tokens: &[Token]) -> Option<Mutant> {
        let range = &self.step.range;
        let is_whole = |wanted: Role| {
            let fills = |part: &Part<'_>| {
                part.start_byte() <= tokens[tokens.len().min(2) - 1].range.start && part.end_byte() + 1 >= range.end
            };
            roles.iter().any(|(role, part)| *role == wanted && part.start_byte() == range.start && fills(part))
        };
        let sets_field = is_whole(Role::Assignment) && tokens.get(1).is_some_and(|token| token.is_any(&[".", "["]));
        let is_result = roles.iter().any(|(role, part)| *role == Role::Result && part.start_byte() == range.start);
        let is_statement = self.step.part_kind.ends_with("_statement") && !is_result;
        let source = &self.code.source;
        let skipping = source.language.probing.skipping.replace("$a", &source.slice(range.clone()));
        (is_statement && (is_whole(Role::Call) || sets_field || tokens[0].has(Tag::Raise))).then(|| Mutant {
            description: format!("`{}` is left out", text::cut(&self.code.quote(tokens), 80)),
            ..self.replacement(range.clone(), range.clone(), &skipping)
        })
    }

    fn other_operator(&self, operation: Part<'_>) -> Option<Mutant> {
        let operator = operation.children(&mut operation.walk()).find(|child| !child.is_named())?;
        let token = self.code.of(operator).first()?;
        let words = |tag| self.code.source.language.words(tag).first().copied();
        let joins_text = self.code.of(operation).iter().any(|token| token.kind == Lexeme::Text);
        let new = match SLIPS.iter().find(|[old, _]| token.is(old)) {
            _ if token.has(Tag::And) => words(Tag::Or)?,
            _ if token.has(Tag::Or) => words(Tag::And)?,
            Some(["+" | "+=" | "%" | "*", _]) if joins_text => return None,
            found => found?[1],
        };
        Some(self.replacement(operation.byte_range(), token.range.clone(), new))
    }

    fn negation(&self, condition: Part<'_>) -> Mutant {
        let source = &self.code.source;
        let negated = source.language.idioms.not.replace("$a", &format!("({})", source.slice(condition.byte_range())));
        self.replacement(condition.byte_range(), condition.byte_range(), &negated)
    }

    fn other_truth(&self, token: &Token) -> Option<Mutant> {
        let other = [(Tag::True, Tag::False), (Tag::False, Tag::True)].into_iter().find(|(own, _)| token.has(*own))?.1;
        let new = self.code.source.language.words(other).first()?;
        Some(self.replacement(self.line_around(&token.range), token.range.clone(), new))
    }

    fn other_number(&self, number: Part<'_>) -> Option<Mutant> {
        let range = number.byte_range();
        let value: u32 = self.code.source.slice(range.clone()).parse().ok()?;
        Some(self.replacement(self.line_around(&range), range, &(u64::from(value) + 1).to_string()))
    }
}
