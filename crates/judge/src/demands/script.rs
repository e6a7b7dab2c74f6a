//! A test as a tree of steps and assertions.

use std::ops::Range;

use switchback_languages::{Lexeme, NodeKind, Part, Relation, Role, Tag, Token, calls, enclosed, split};

use super::claims::{Claim, ClaimReader, Fact, Term};
use super::term::{bare, chain, is_operand, outer_positions};
use crate::change::ParsedFile;
use crate::meaning::NodeVersion;

/// Blocks and helpers that are nested deeper than this are compared as tokens.
const DEEPEST: usize = 12;
/// A variable is not expanded if its value has more tokens than this.
const LONGEST_VALUE: usize = 300;
/// The most calls of helpers that are expanded in one test.
const MOST_HELPER_CALLS: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expansion {
    None,
    /// Variables are replaced by their values, and calls of the file's helpers by their bodies.
    Full,
}

/// One statement.
#[derive(Default)]
pub(super) struct Step {
    /// Its tokens, without those of its blocks.
    pub(super) heading: Term,
    pub(super) blocks: Vec<Vec<Step>>,
    /// What it asserts. A step with blocks can only assert that they raise.
    pub(super) claims: Vec<Claim>,
    /// Whether the heading is a condition on which the test fails.
    is_failure_condition: bool,
}

impl Step {
    pub(super) fn of_test(test: NodeVersion<'_>, expansion: Expansion) -> Self {
        let claims = ClaimReader { language: test.code.source.language };
        let helper_calls = if expansion == Expansion::Full { MOST_HELPER_CALLS } else { 0 };
        let mut step = StepReader { code: test.code, claims, helper_calls }.with_blocks(test.node.range.clone(), 0);
        if let Some(at) = step.heading.iter().position(|token| test.is_title(token)) {
            step.heading.remove(at);
        }
        // A test may move into a class, or out of one.
        step.heading.retain(|token| !token.has(Tag::Receiver) && !token.is(","));
        if expansion == Expansion::Full {
            let mut fixed: Vec<_> = step.defined().into_iter().map(str::to_owned).collect();
            let all = fixed.clone();
            fixed.retain(|name| all.iter().filter(|other| *other == name).count() == 1 && !step.is_reassigned(name));
            for block in &mut step.blocks {
                expand_variables(block, &fixed, claims);
            }
        }
        let expected_error = take_expected_error(&mut step.heading, claims);
        step.read_claims(claims);
        if let Some(first) = step.blocks.first_mut() {
            first.splice(0..0, expected_error);
        }
        step
    }

    pub(super) fn is_assertion(&self) -> bool {
        !self.claims.is_empty() && self.blocks.is_empty()
    }

    /// The name and the value, if the step gives one variable a value.
    pub(super) fn definition(&self) -> Option<(&Token, &[Token])> {
        let tokens = &self.heading;
        let sign =
            outer_positions(tokens).find(|at| tokens[*at].has(Tag::Assign)).filter(|_| self.blocks.is_empty())?;
        let target = tokens[..sign].split(|token| token.is(":")).next()?;
        let is_plain =
            !target.iter().any(|token| token.is_any(&[".", ",", "(", "[", "{", "*"]) || token.has(Tag::Keyword));
        let name = target.last().filter(|name| is_plain && name.kind == Lexeme::Word)?;
        Some((name, bare(&tokens[sign + 1..])))
    }

    fn all(&self) -> Vec<&Self> {
        let inner = self.blocks.iter().flatten().flat_map(Self::all);
        [self].into_iter().chain(inner).collect()
    }

    pub(super) fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.all().into_iter().flat_map(|step| &step.heading)
    }

    fn defined(&self) -> Vec<&str> {
        self.all().into_iter().filter_map(|step| Some(step.definition()?.0.text.as_str())).collect()
    }

    /// Whether `name` is given a value in some way other than one plain definition.
    fn is_reassigned(&self, name: &str) -> bool {
        self.all().into_iter().any(|step| {
            let is_change = |token: &Token| {
                token.has_any(&[Tag::Assign, Tag::Step, Tag::Loop]) || token.is_any(&["-=", "*=", "--"])
            };
            let is_changing = outer_positions(&step.heading).any(|at| is_change(&step.heading[at]));
            is_changing && step.definition().is_none() && step.uses(name) > 0
        })
    }

    fn uses(&self, name: &str) -> usize {
        let count = |tokens: &[Token]| (0..tokens.len()).filter(|at| is_variable(tokens, *at, name)).count();
        self.all().into_iter().map(|step| count(&step.heading)).sum()
    }

    fn replace(&mut self, name: &str, value: &[Token]) {
        let old = std::mem::take(&mut self.heading);
        for (at, token) in old.iter().enumerate() {
            let is_whole_item = at > 0
                && old[at - 1].is_any(&["(", ","])
                && old.get(at + 1).is_some_and(|next| next.is_any(&[")", ","]));
            if !is_variable(&old, at, name) {
                self.heading.push(token.clone());
            } else if is_operand(value) || is_whole_item {
                self.heading.extend_from_slice(value);
            } else {
                self.heading.extend([&[Token::sign("(")], value, &[Token::sign(")")]].concat());
            }
        }
        for step in self.blocks.iter_mut().flatten() {
            step.replace(name, value);
        }
    }

    /// Gives the variables that only this version has the names of those that only `old` has, in order.
    pub(super) fn take_names_from(&mut self, old: &Self, claims: ClaimReader) {
        let own = |this: &Self, other: &Self| {
            let mut names: Vec<Token> = Vec::new();
            for (name, _) in this.all().into_iter().filter_map(Self::definition) {
                if other.uses(&name.text) == 0 && !names.iter().any(|known| known.text == name.text) {
                    names.push(name.clone());
                }
            }
            names
        };
        for (new_name, old_name) in own(self, old).iter().zip(own(old, self)) {
            self.replace(&new_name.text, &[old_name]);
        }
        self.read_claims(claims);
    }

    fn read_claims(&mut self, reader: ClaimReader) {
        if self.heading.is_empty() {
            return;
        }
        let is_raising = |claims: &Vec<Claim>| matches!(claims[..], [Claim { fact: Fact::Raises { .. }, .. }]);
        self.claims = if self.is_failure_condition {
            reader.of_condition(&self.heading, false, 0)
        } else if !self.blocks.is_empty() {
            // `with raises(Error) as caught:`
            let call = self.heading[1..].split(|token| token.has(Tag::Import)).next().unwrap_or_default();
            let call = call.split_last().filter(|(last, _)| last.is(":")).map_or(call, |(_, call)| call);
            Some(reader.of_statement(call)).filter(is_raising).unwrap_or_default()
        } else if let Some((_, value)) = self.definition() {
            Some(reader.of_statement(value)).filter(is_raising).unwrap_or_default()
        } else {
            reader.of_statement(&self.heading)
        };
        for step in self.blocks.iter_mut().flatten() {
            step.read_claims(reader);
        }
    }
}

fn is_variable(tokens: &[Token], at: usize, name: &str) -> bool {
    let before = at.checked_sub(1).map(|before| &tokens[before]);
    let is_label = before.is_some_and(|before| before.is_any(&["(", ",", "{"]))
        && tokens.get(at + 1).is_some_and(|next| next.is_any(&["=", ":"]));
    tokens[at].is(name) && !is_label && !before.is_some_and(|before| before.is_any(&[".", "::"]))
}

/// Takes an attribute such as `should_panic(expected = "x")` out of a test's heading, and returns it as an assertion.
fn take_expected_error(heading: &mut Term, reader: ClaimReader) -> Option<Step> {
    let at = (1..heading.len())
        .find(|at| heading[at - 1].is("[") && reader.relation(&heading[*at]) == Some(Relation::Raises))?;
    let length = enclosed(heading, at - 1).len();
    let details: Vec<_> = heading.drain(at + 1..at + length.max(1)).collect();
    let pattern = details.into_iter().filter(|token| token.kind == Lexeme::Text).collect();
    let fact = Fact::Raises { code: String::new(), error: Term::new(), pattern };
    Some(Step { claims: vec![Claim { fact, holds: true }], ..Step::default() })
}

/// Replaces each of the `fixed` variables by its value, where nothing can happen between its definition and its uses.
fn expand_variables(block: &mut Vec<Step>, fixed: &[String], reader: ClaimReader) {
    let mut at = 0;
    while at < block.len() {
        let (step, later) = block[at..].split_first_mut().expect("the index is in the block");
        let is_unused = |name: &Token| later.iter().all(|other| other.uses(&name.text) == 0);
        if let Some((_, value)) = step.definition().filter(|(name, _)| name.is("_") && is_unused(name)) {
            step.heading = value.to_vec();
        }
        let definition =
            step.definition().filter(|(name, value)| fixed.contains(&name.text) && value.len() <= LONGEST_VALUE);
        match definition.filter(|(name, value)| can_expand(&name.text, value, later, reader)) {
            Some((name, value)) => {
                for user in later {
                    user.replace(&name.text, value);
                }
                block.remove(at);
            }
            None => {
                for inner in &mut step.blocks {
                    expand_variables(inner, fixed, reader);
                }
                at += 1;
            }
        }
    }
}

fn can_expand(name: &str, value: &[Token], later: &[Step], reader: ClaimReader) -> bool {
    let Some(last_use) = later.iter().rposition(|step| step.uses(name) > 0) else { return false };
    if matches!(value, [only] if only.is_literal() || only.has_any(&[Tag::True, Tag::False, Tag::Null])) {
        return true;
    }
    let only_looks = |step: &Step| match step.definition() {
        Some((_, value)) => calls(value).next().is_none() && step.uses(name) == 0,
        None => step.is_failure_condition || step.blocks.is_empty() && !reader.of_statement(&step.heading).is_empty(),
    };
    later[..last_use].iter().all(only_looks)
        && later[last_use].blocks.is_empty()
        && !later[last_use].heading.iter().any(|token| token.is_any(&["=>", "->"]) || token.has(Tag::Function))
        && later[..=last_use].iter().all(|step| step.uses(name) <= 1)
}

struct StepReader<'a> {
    code: &'a ParsedFile,
    claims: ClaimReader,
    /// How many more calls of helpers may be expanded.
    helper_calls: usize,
}

impl<'a> StepReader<'a> {
    /// Reads the code in `range` as one step, with its outermost blocks.
    fn with_blocks(&mut self, range: Range<usize>, depth: usize) -> Step {
        let code = self.code;
        let mut step = Step::default();
        let mut blocks = code.source.with(Role::Block, range.clone());
        blocks.sort_by_key(|block| (block.start_byte(), std::cmp::Reverse(block.end_byte())));
        let mut read_to = range.start;
        // A class's only member has the same range as the block around it.
        for block in blocks
            .into_iter()
            .filter(|block| depth < DEEPEST && !code.within(range.start..block.start_byte()).is_empty())
        {
            if block.start_byte() >= read_to {
                step.heading.extend_from_slice(code.within(read_to..block.start_byte()));
                let statements: Vec<_> = block.named_children(&mut block.walk()).collect();
                step.blocks
                    .push(statements.into_iter().flat_map(|statement| self.steps(statement, depth + 1)).collect());
                read_to = block.end_byte();
            }
        }
        step.heading.extend_from_slice(code.within(read_to..range.end));
        step
    }

    fn steps(&mut self, statement: Part<'a>, depth: usize) -> Vec<Step> {
        let tokens = self.code.of(statement);
        let is_idle =
            calls(tokens).next().is_some() && calls(tokens).all(|(name, _)| tokens[name].has(Tag::HarmlessInTest));
        if tokens.is_empty()
            || is_idle && chain(bare(tokens)).is_some() && tokens.iter().take(3).any(|token| token.has(Tag::TestHandle))
        {
            return Vec::new();
        } else if let Some(body) = self.helper_body(tokens, depth) {
            return body;
        }
        let whole = Step { heading: tokens.to_vec(), ..Step::default() };
        let asserted = whole.definition().map_or(tokens, |(_, value)| value);
        if !self.claims.of_statement(asserted).is_empty() {
            return vec![whole];
        }
        let step = self.with_blocks(statement.byte_range(), depth);
        self.as_failure_condition(&step).unwrap_or(vec![step])
    }

    /// Reads `if got := f(); got != want { t.Error(…) }` as a definition and an assertion.
    fn as_failure_condition(&self, step: &Step) -> Option<Vec<Step>> {
        let ([block], [keyword, heading @ ..]) = (&step.blocks[..], &step.heading[..]) else { return None };
        let [only] = &block[..] else { return None };
        let links = chain(bare(&only.heading))?;
        let callee = links.last().filter(|_| links.len() <= 2)?.name;
        let fails = self.claims.relation(callee) == Some(Relation::Fails)
            || links[0].name.has(Tag::TestHandle) && callee.asserts();
        let heading = match heading {
            [condition @ .., open, close] if open.is("{") && close.is("}") => condition,
            [condition @ .., colon] if colon.is(":") => condition,
            condition => condition,
        };
        let mut steps: Vec<_> = split(heading, |token| token.is(";"))
            .into_iter()
            .map(|part| Step { heading: part.to_vec(), ..Step::default() })
            .collect();
        steps.last_mut()?.is_failure_condition = true;
        (keyword.has(Tag::If) && fails).then_some(steps)
    }

    /// The steps of a helper in the same file, if `tokens` are a call of it.
    fn helper_body(&mut self, tokens: &[Token], depth: usize) -> Option<Vec<Step>> {
        let code = self.code;
        let links = chain(bare(tokens)).filter(|_| self.helper_calls > 0)?;
        let (call, objects) = links.split_last()?;
        let arguments =
            call.arguments.as_ref().filter(|_| objects.iter().all(|object| object.name.has(Tag::Receiver)))?;
        let mut namesakes = code.nodes_named(&call.name.text);
        let helper = namesakes.next().filter(|node| node.kind == NodeKind::Function && namesakes.next().is_none())?;
        let parameters = code.parameters(helper);
        let is_plain =
            |token: &Token| !token.has_any(&[Tag::Return, Tag::AfterReturn]) && !token.is_any(&["@", "async"]);
        let is_positional = |argument: &&[Token]| outer_positions(argument).all(|at| !argument[at].is("="));
        let is_plain_helper =
            code.within(helper.range.clone()).iter().filter(|token| !token.has(Tag::Function)).all(is_plain);
        if parameters.len() != arguments.len() || !arguments.iter().all(is_positional) || !is_plain_helper {
            return None;
        }
        self.helper_calls -= 1;
        let mut body = self.with_blocks(helper.range.clone(), depth);
        // Two rounds, since an argument may mention a variable that has the name of a later parameter.
        for (index, parameter) in parameters.iter().enumerate() {
            body.replace(parameter, &[Token::sign(&format!("${index}"))]);
        }
        for (index, argument) in arguments.iter().enumerate() {
            body.replace(&format!("${index}"), argument);
        }
        body.blocks.pop().filter(|_| body.blocks.is_empty())
    }
}
