//! Reads what an assertion claims, whichever library it is written for.

use switchback_languages::{Language, Lexeme, Relation, Strictness, Tag, Token, items, split};

use super::term::{Link, bare, chain, is_operand, key, last_link, measured, outer_positions};

pub(super) type Term = Vec<Token>;

/// The deepest nesting of negations and conjunctions that is taken apart.
const DEEPEST: usize = 8;

#[derive(Clone)]
pub(super) struct Claim {
    pub(super) fact: Fact,
    /// Whether the fact is claimed to hold, rather than not to.
    pub(super) holds: bool,
}

#[derive(Clone)]
pub(super) enum Fact {
    Truthy(Term),
    Null(Term),
    Equal(Term, Term, Strictness),
    /// Two values, and the tolerance as it is written.
    Near(Term, Term, String),
    Less {
        smaller: Term,
        larger: Term,
        or_equal: bool,
    },
    /// A value, a part of it, and where: [`Relation::Contains`], [`Relation::StartsWith`] or [`Relation::EndsWith`].
    Has(Term, Term, Relation),
    Variant(Term, &'static str),
    Raises {
        code: String,
        error: Term,
        pattern: Term,
    },
    Called(Term),
    /// An assertion that is known only by its text.
    Other(String),
}

impl Claim {
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.holds == other.holds && self.fact.key() == other.fact.key()
    }
}

impl Fact {
    fn key(&self) -> String {
        match self {
            Self::Truthy(value) => format!("truthy{}", key(value)),
            Self::Null(value) => format!("null{}", key(value)),
            Self::Equal(left, right, strictness) => format!("{strictness:?}{}\n{}", key(left), key(right)),
            Self::Near(left, right, tolerance) => format!("near{}\n{}\n{tolerance}", key(left), key(right)),
            Self::Less { smaller, larger, or_equal } => format!("less {or_equal}{}\n{}", key(smaller), key(larger)),
            Self::Has(whole, part, place) => format!("{place:?}{}\n{}", key(whole), key(part)),
            Self::Variant(value, name) => format!("variant {name}{}", key(value)),
            Self::Raises { code, error, pattern } => format!("raises{code}\n{}\n{}", key(error), key(pattern)),
            Self::Called(mock) => format!("called{}", key(mock)),
            Self::Other(text) => format!("other{text}"),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct ClaimReader {
    pub(super) language: &'static Language,
}

impl ClaimReader {
    pub(super) fn relation(self, name: &Token) -> Option<Relation> {
        (self.language.checking.relation)(&name.text).filter(|_| name.kind != Lexeme::Text)
    }

    /// What a statement claims. Empty if it is no assertion.
    pub(super) fn of_statement(self, statement: &[Token]) -> Vec<Claim> {
        let statement = bare(statement);
        let Some(first) = statement.first() else { return Vec::new() };
        if first.asserts() && first.has(Tag::Keyword) {
            let condition = items(&statement[1..]).first().copied().unwrap_or_default();
            return self.of_condition(condition, true, 0);
        }
        let Some(links) = chain(statement) else { return Vec::new() };
        let Some(first_call) = links.iter().position(|link| link.arguments.is_some()) else { return Vec::new() };
        if !links[..=first_call].iter().any(|link| link.name.asserts()) {
            return Vec::new();
        }
        let other = Claim { fact: Fact::Other(key(statement)), holds: true };
        let read = match self.relation(links[first_call].name) {
            Some(Relation::Subject) => self.of_matchers(&links[first_call..], &other),
            Some(Relation::Called | Relation::CalledSo) => {
                let mock = last_link(statement).map_or(&[][..], |(mock, _)| mock);
                self.of_matcher(mock, &links[first_call], true, &other)
            }
            Some(relation) if first_call + 1 == links.len() => {
                let mut operands = links[first_call].arguments.clone().unwrap_or_default();
                if matches!(operands.first(), Some([handle]) if handle.has(Tag::TestHandle)) {
                    operands.remove(0);
                }
                self.of_relation(relation, &operands, true, 0)
            }
            _ => None,
        };
        read.filter(|claims| !claims.is_empty()).unwrap_or(vec![other])
    }

    /// Reads `expect(a).not.toBe(b)` or `assertThat(a).contains(b).hasSize(2)`.
    fn of_matchers(self, links: &[Link<'_>], whole: &Claim) -> Option<Vec<Claim>> {
        let (subject, matchers) = links.split_first()?;
        let subject = *subject.arguments.as_ref()?.first()?;
        let mut claims = Vec::new();
        let mut holds = true;
        for matcher in matchers {
            match self.relation(matcher.name)? {
                Relation::Filler => {}
                Relation::Not => holds = !holds,
                _ => claims.extend(self.of_matcher(subject, matcher, holds, whole)?),
            }
        }
        Some(claims)
    }

    fn of_matcher(self, subject: &[Token], matcher: &Link<'_>, holds: bool, whole: &Claim) -> Option<Vec<Claim>> {
        let called = Claim { fact: Fact::Called(subject.to_vec()), holds };
        let arguments = matcher.arguments.as_ref()?;
        match self.relation(matcher.name)? {
            Relation::Called => Some(vec![called]),
            Relation::CalledSo => holds.then(|| vec![called, whole.clone()]),
            // A matcher takes no message, so a second argument is a second operand.
            relation if arguments.len() > 1 && relation != Relation::Near => None,
            relation => self.of_relation(relation, &[&[subject], &arguments[..]].concat(), holds, 0),
        }
    }

    /// What it means for a condition to be true or, if not `holds`, to be false.
    pub(super) fn of_condition(self, condition: &[Token], holds: bool, depth: usize) -> Vec<Claim> {
        let condition = bare(condition);
        let read = (depth < DEEPEST).then(|| self.take_apart(condition, holds, depth + 1)).flatten();
        read.unwrap_or_else(|| vec![Claim { fact: Fact::Truthy(condition.to_vec()), holds }])
    }

    fn take_apart(self, condition: &[Token], holds: bool, depth: usize) -> Option<Vec<Claim>> {
        let outer = || outer_positions(condition).map(|at| (at, &condition[at]));
        let (joining, other) = if holds { (Tag::And, Tag::Or) } else { (Tag::Or, Tag::And) };
        let is_choice = |token: &Token| token.has(Tag::If) || token.is_any(&["?", "=>", ":"]);
        let has = |tag| outer().any(|(_, token)| token.has(tag));
        if outer().any(|(_, token)| is_choice(token)) || has(Tag::Or) && holds || has(other) && !has(joining) {
            return None;
        } else if has(joining) {
            let parts = split(condition, |token| token.has(joining));
            return Some(parts.into_iter().flat_map(|part| self.of_condition(part, holds, depth)).collect());
        }
        let (first, rest) = condition.split_first()?;
        if first.has(Tag::Not) && (first.kind == Lexeme::Word || is_operand(rest)) {
            return Some(self.of_condition(rest, !holds, depth));
        }
        let operators: Vec<_> = outer().filter_map(|(at, token)| Some((at, self.operator(token)?))).collect();
        if let [(at, relation)] = operators[..] {
            let left = &condition[..at];
            let right = &condition[at + 1..];
            let is_word_not = |token: &Token| token.has(Tag::Not) && token.kind == Lexeme::Word;
            return match (left.split_last()?, right.split_first()?) {
                ((last, left), _) if is_word_not(last) => self.of_relation(relation, &[left, right], !holds, depth),
                (_, (first, right)) if is_word_not(first) => self.of_relation(relation, &[left, right], !holds, depth),
                _ => self.of_relation(relation, &[left, right], holds, depth),
            };
        }
        let (object, link) = last_link(condition).filter(|_| is_operand(condition))?;
        let arguments = link.arguments?;
        // With two arguments, the name before the dot is a package, as in `strings.Contains(a, b)`.
        let operands = if arguments.len() == 2 && object.len() <= 1 && link.name.text.starts_with(char::is_uppercase) {
            arguments
        } else if arguments.len() <= 1 {
            [&[object], &arguments[..]].concat()
        } else {
            return None;
        };
        self.of_relation(self.relation(link.name)?, &operands, holds, depth)
    }

    fn operator(self, token: &Token) -> Option<Relation> {
        let is_operator = token.kind == Lexeme::Sign || token.has_any(&[Tag::Equals, Tag::In]);
        self.relation(token).filter(|_| is_operator).or(match token.text.as_str() {
            _ if token.kind != Lexeme::Sign => None,
            "==" => Some(Relation::Equal(Strictness::Value)),
            "!=" => Some(Relation::Differs(Strictness::Value)),
            "<" => Some(Relation::Less),
            "<=" => Some(Relation::AtMost),
            ">" => Some(Relation::Greater),
            ">=" => Some(Relation::AtLeast),
            _ => None,
        })
    }

    fn of_relation(self, relation: Relation, operands: &[&[Token]], holds: bool, depth: usize) -> Option<Vec<Claim>> {
        let one = |fact, holds| Some(vec![Claim { fact, holds }]);
        if matches!(relation, Relation::Raises | Relation::RaisesMatching | Relation::Throws) {
            return one(raising(relation, operands), holds);
        }
        let is_unary = matches!(
            relation,
            Relation::True | Relation::False | Relation::Null | Relation::NotNull | Relation::Variant(_)
        );
        let (used, rest) = operands.split_at_checked(if is_unary { 1 } else { 2 })?;
        let first = bare(used[0]).to_vec();
        let second = bare(used[used.len() - 1]).to_vec();
        if !is_message(rest, &first) || relation == Relation::Near {
            // Besides a message, an assertion of equality can only take a tolerance.
            let is_tolerance = relation == Relation::Near
                || matches!((relation, rest), (Relation::Equal(_), [[number]]) if number.kind == Lexeme::Number);
            let tolerance = rest.iter().map(|operand| key(operand)).collect();
            return one(Fact::Near(first, second, tolerance), holds).filter(|_| is_tolerance);
        }
        let less = |smaller: Term, larger: Term, or_equal: bool| match holds {
            true => one(Fact::Less { smaller, larger, or_equal }, true),
            false => one(Fact::Less { smaller: larger, larger: smaller, or_equal: !or_equal }, true),
        };
        match relation {
            Relation::True => Some(self.of_condition(&first, holds, depth + 1)),
            Relation::False => Some(self.of_condition(&first, !holds, depth + 1)),
            Relation::Null => one(Fact::Null(first), holds),
            Relation::NotNull => one(Fact::Null(first), !holds),
            Relation::Variant(name) => one(Fact::Variant(first, name), holds),
            Relation::Equal(strictness) => one(self.equality(first, second, strictness), holds),
            Relation::Differs(strictness) => one(self.equality(first, second, strictness), !holds),
            Relation::HasLength => one(self.equality(length_of(&first), second, Strictness::Value), holds),
            Relation::Less => less(first, second, false),
            Relation::AtMost => less(first, second, true),
            Relation::Greater => less(second, first, false),
            Relation::AtLeast => less(second, first, true),
            Relation::Contains | Relation::StartsWith | Relation::EndsWith => {
                one(Fact::Has(first, second, relation), holds)
            }
            Relation::Lacks => one(Fact::Has(first, second, Relation::Contains), !holds),
            Relation::In => one(Fact::Has(second, first, Relation::Contains), holds),
            Relation::NotIn => one(Fact::Has(second, first, Relation::Contains), !holds),
            _ => None,
        }
    }

    fn equality(self, left: Term, right: Term, strictness: Strictness) -> Fact {
        let has_one_null = self.language.words(Tag::Null).len() == 1;
        for (value, other) in [(&left, &right), (&right, &left)] {
            if has_one_null && matches!(&other[..], [null] if null.has(Tag::Null)) {
                return Fact::Null(value.clone());
            }
            let Some((_, link)) = last_link(other).filter(|_| is_operand(other)) else { continue };
            let arguments = link.arguments.filter(|_| self.relation(link.name) == Some(Relation::Approximately));
            if let Some((near, tolerance)) = arguments.as_ref().and_then(|arguments| arguments.split_first()) {
                return Fact::Near(value.clone(), near.to_vec(), tolerance.iter().map(|part| key(part)).collect());
            }
        }
        let [left, right] = [left, right].map(|side| measured(&side).map_or(side.clone(), length_of));
        Fact::Equal(left, right, strictness)
    }
}

/// One spelling for the length of a value, in every language.
pub(super) fn length_of(value: &[Token]) -> Term {
    [&[Token::sign("|")], value, &[Token::sign("|")]].concat()
}

/// Whether the operands after those that a relation needs are only a message. If the first operand is a string, that may
/// be the message instead.
fn is_message(rest: &[&[Token]], first: &[Token]) -> bool {
    let is_text = |tokens: &[Token]| tokens.iter().take(3).any(|token| token.kind == Lexeme::Text);
    rest.first().is_none_or(|message| is_text(message) && !matches!(first, [only] if only.kind == Lexeme::Text))
}

fn raising(relation: Relation, operands: &[&[Token]]) -> Fact {
    let operand = |at: usize| operands.get(at).map(|operand| operand.to_vec()).unwrap_or_default();
    let code = |from: usize| operands.iter().skip(from).map(|operand| key(operand)).collect();
    match (relation, operands) {
        (Relation::Throws, [_, [name], ..])
            if name.kind == Lexeme::Word && name.text.starts_with(char::is_uppercase) =>
        {
            Fact::Raises { code: key(&operand(0)), error: operand(1), pattern: Term::new() }
        }
        (Relation::Throws, _) => Fact::Raises { code: key(&operand(0)), error: Term::new(), pattern: operand(1) },
        (Relation::RaisesMatching, _) => Fact::Raises { code: code(2), error: operand(0), pattern: operand(1) },
        (_, [_, [_, sign, pattern @ ..]]) if sign.is("=") => {
            Fact::Raises { code: String::new(), error: operand(0), pattern: pattern.to_vec() }
        }
        _ => Fact::Raises { code: code(1), error: operand(0), pattern: Term::new() },
    }
}
