//! Whether one claim follows from another.

use switchback_languages::{
    Facts, Language, Lexeme, NodeKind, Relation, Source, Strictness, Token, UseKind, items, split,
};
use switchback_state::State;

use super::claims::{Claim, Fact, length_of};
use super::term::{Literal, bare, key, measured};

/// The longest chain of base classes that is followed.
const LONGEST_ANCESTRY: usize = 5;

impl Claim {
    pub(super) fn implies(&self, old: &Self, errors: &ErrorTypes<'_>) -> bool {
        self.is_same(old)
            || match (self.holds, old.holds) {
                (true, true) => self.fact.implies(&old.fact, errors),
                (true, false) => self.fact.rules_out(&old.fact),
                (false, false) => old.fact.implies(&self.fact, errors),
                (false, true) => false,
            }
    }
}

impl Fact {
    /// The literal that this fact says `value` is equal to.
    fn value_of(&self, value: &[Token]) -> Option<Literal<'_>> {
        let Self::Equal(left, right, strictness) = self else { return None };
        // All kinds of empty values are loosely equal to each other.
        other_side(left, right, value)
            .and_then(Literal::of)
            .filter(|literal| *strictness > Strictness::Loose || literal.is_truthy())
    }

    /// The number that this fact says `value` is, where `value` may be the length of something.
    fn number_of(&self, value: &[Token]) -> Option<f64> {
        let object = measured(value).or(match value {
            [open, inner @ .., _] if open.is("|") => Some(inner),
            _ => None,
        });
        let value = object.map_or(value.to_vec(), length_of);
        match (self.value_of(&value), object.and_then(|object| self.value_of(object))) {
            (Some(Literal::Number(number)), _) => Some(number),
            (_, Some(Literal::Collection(entries))) => Some(entries.len() as f64),
            (_, Some(Literal::Text(text))) if text.is_ascii() => Some(text.len() as f64),
            _ => None,
        }
    }

    fn implies(&self, old: &Self, errors: &ErrorTypes<'_>) -> bool {
        match (self, old) {
            (Self::Equal(a, b, strictness), _) => self.equality_implies([a, b], strictness, old),
            (Self::Near(a, b, tolerance), Self::Near(left, right, old)) => {
                is_same_pair([a, b], [left, right]) && tolerance == old
            }
            (
                Self::Less { smaller: low, larger: high, or_equal: may_touch },
                Self::Less { smaller, larger, or_equal },
            ) => {
                let slack = match (key(low) == key(smaller), key(high) == key(larger)) {
                    (true, true) => Some(0.0),
                    (true, false) => number(larger).zip(number(high)).map(|(old, new)| old - new),
                    (false, true) => number(low).zip(number(smaller)).map(|(new, old)| new - old),
                    (false, false) => None,
                };
                slack.is_some_and(|slack| slack > 0.0 || slack == 0.0 && (*or_equal || !may_touch))
            }
            (Self::Less { smaller, larger, or_equal }, Self::Truthy(value)) => {
                let is_it =
                    key(larger) == key(value) || measured(larger).is_some_and(|object| key(object) == key(value));
                is_it && number(smaller).is_some_and(|bound| bound > 0.0 || bound == 0.0 && !or_equal)
            }
            (Self::Has(whole, part, _), Self::Truthy(value)) => {
                key(whole) == key(value) && Literal::of(part).is_some_and(|part| part.is_truthy())
            }
            (Self::Has(whole, part, place), Self::Has(old_whole, old_part, old_place)) => {
                // In a list, a longer string is another item. Only a string has a start and an end.
                let is_longer = *place != Relation::Contains
                    && Literal::of(part).is_some_and(|part| has(&part, old_part, *old_place));
                key(whole) == key(old_whole)
                    && (place == old_place || *old_place == Relation::Contains)
                    && (key(part) == key(old_part) || is_longer)
            }
            (
                Self::Raises { code, error, pattern },
                Self::Raises { code: old_code, error: old_error, pattern: old_pattern },
            ) => code == old_code && errors.is_within(error, old_error) && is_narrower_pattern(pattern, old_pattern),
            _ => false,
        }
    }

    /// Whether `old` follows from this fact, which is that `a` and `b` are equal.
    fn equality_implies(&self, [a, b]: [&[Token]; 2], strictness: &Strictness, old: &Self) -> bool {
        match old {
            Self::Equal(left, right, needed) => {
                // Strings and numbers have no identity apart from their value.
                let is_plain =
                    |side: &[Token]| matches!(Literal::of(side), Some(Literal::Text(_) | Literal::Number(_)));
                let is_as_strict =
                    strictness >= needed || *strictness >= Strictness::Value && (is_plain(a) || is_plain(b));
                let has_length = |value: &[Token], length: &[Token]| {
                    value.first().is_some_and(|open| open.is("|"))
                        && number(length).is_some()
                        && self.number_of(value) == number(length)
                };
                is_same_pair([a, b], [left, right]) && is_as_strict
                    || has_length(left, right)
                    || has_length(right, left)
            }
            Self::Near(left, right, _) => is_same_pair([a, b], [left, right]),
            Self::Truthy(value) => {
                self.value_of(value).is_some_and(|literal| literal.is_truthy())
                    || self.number_of(&length_of(value)).is_some_and(|length| length > 0.0)
            }
            Self::Null(value) => matches!(self.value_of(value), Some(Literal::Null)),
            Self::Variant(value, name) => {
                matches!(self.value_of(value), Some(Literal::Built(built)) if built == *name)
            }
            Self::Has(whole, part, place) => self.value_of(whole).is_some_and(|whole| has(&whole, part, *place)),
            Self::Less { smaller, larger, or_equal } => {
                let bounds =
                    self.number_of(smaller).zip(number(larger)).or(number(smaller).zip(self.number_of(larger)));
                *or_equal && is_same_pair([a, b], [smaller, larger])
                    || bounds.is_some_and(|(low, high)| low < high || *or_equal && low == high)
            }
            _ => false,
        }
    }

    /// Whether `other` is false wherever this fact holds.
    fn rules_out(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Truthy(value) | Self::Has(value, ..), Self::Null(other))
            | (Self::Null(value), Self::Truthy(other)) => key(value) == key(other),
            (Self::Equal(..), Self::Null(value)) => {
                self.value_of(value).is_some_and(|literal| !matches!(literal, Literal::Null))
            }
            (Self::Equal(..), Self::Truthy(value)) => self.value_of(value).is_some_and(|literal| !literal.is_truthy()),
            (Self::Equal(..), Self::Equal(left, right, _)) => {
                [(left, right), (right, left)].into_iter().any(|(value, excluded)| {
                    match (self.value_of(value), Literal::of(excluded)) {
                        (Some(Literal::Number(a)), Some(Literal::Number(b))) => a != b,
                        (Some(Literal::Text(a)), Some(Literal::Text(b))) => a != b,
                        (Some(literal), Some(excluded)) => literal.is_truthy() && !excluded.is_truthy(),
                        _ => false,
                    }
                })
            }
            (Self::Equal(..), Self::Has(whole, part, place)) => {
                let is_plain = |tokens: &[Token]| matches!(bare(tokens), [only] if only.is_literal() && !only.text.starts_with('/'));
                self.value_of(whole).is_some_and(|whole| match &whole {
                    Literal::Text(_) => is_plain(part) && !has(&whole, part, *place),
                    Literal::Collection(entries) => {
                        entries.iter().all(|entry| is_plain(entry)) && is_plain(part) && !has(&whole, part, *place)
                    }
                    _ => false,
                })
            }
            _ => false,
        }
    }
}

fn other_side<'a>(left: &'a [Token], right: &'a [Token], value: &[Token]) -> Option<&'a [Token]> {
    [(left, right), (right, left)].into_iter().find(|(side, _)| key(side) == key(value)).map(|(_, other)| other)
}

fn is_same_pair(new: [&[Token]; 2], old: [&[Token]; 2]) -> bool {
    other_side(new[0], new[1], old[0]).is_some_and(|other| key(other) == key(old[1]))
}

fn number(tokens: &[Token]) -> Option<f64> {
    if let Some(Literal::Number(number)) = Literal::of(tokens) { Some(number) } else { None }
}

fn has(whole: &Literal<'_>, part: &[Token], place: Relation) -> bool {
    match (whole, Literal::of(part)) {
        (Literal::Text(whole), Some(Literal::Text(part))) => match place {
            Relation::StartsWith => whole.starts_with(part),
            Relation::EndsWith => whole.ends_with(part),
            _ => whole.contains(part) || plain_pattern(part).is_some_and(|plain| whole.contains(plain)),
        },
        (Literal::Collection(entries), _) if place == Relation::Contains => entries
            .iter()
            .any(|entry| split(entry, |token| token.is(":")).first().is_some_and(|item| key(item) == key(part))),
        _ => false,
    }
}

/// The text of a regular expression between slashes, if that matches only itself.
fn plain_pattern(pattern: &str) -> Option<&str> {
    let inner = pattern.strip_prefix('/')?.strip_suffix('/')?;
    inner.chars().all(|letter| letter.is_alphanumeric() || letter == ' ').then_some(inner)
}

fn is_narrower_pattern(new: &[Token], old: &[Token]) -> bool {
    old.is_empty()
        || key(new) == key(old)
        || matches!((Literal::of(new), Literal::of(old)), (Some(Literal::Text(new)), Some(Literal::Text(old)))
            if new.contains(plain_pattern(old).unwrap_or(old)) && !new.contains(['|', '?', '*', '{', '[']))
}

/// Knows which error types derive from which, in the standard library and in one state.
pub(super) struct ErrorTypes<'a> {
    pub(super) language: &'static Language,
    pub(super) state: &'a State,
}

impl ErrorTypes<'_> {
    /// Whether each type that `new` names is one that `old` names, or derives from it. With no name, any error will do.
    fn is_within(&self, new: &[Token], old: &[Token]) -> bool {
        let old_names = type_names(old);
        let new_names = type_names(new);
        let is_covered = |name: &&str| old_names.iter().any(|base| self.derives(name, base, LONGEST_ANCESTRY));
        old.is_empty() || key(new) == key(old) || !new_names.is_empty() && new_names.iter().all(is_covered)
    }

    fn derives(&self, name: &str, base: &str, steps: usize) -> bool {
        let families = self.language.checking.error_families;
        let rank = |name: &str| families.iter().position(|(parent, _)| *parent == name);
        let is_standard = rank(base).is_some_and(|at| match families[at].1 {
            "*" => rank(name).is_none_or(|own| own > at),
            children => children.split_whitespace().any(|child| child == name),
        });
        name == base
            || is_standard
            || steps > 0 && self.bases_of(name).iter().any(|parent| self.derives(parent, base, steps - 1))
    }

    fn bases_of(&self, name: &str) -> Vec<String> {
        let heading = format!("class {name}");
        for path in self.state.files().filter(|path| Language::of(path) == Some(self.language)) {
            let bytes = self.state.read(path).filter(|bytes| String::from_utf8_lossy(bytes).contains(&heading));
            let Some(facts) = bytes.and_then(|bytes| Facts::of(&Source::parse(path, bytes)?)) else { continue };
            let class = facts.nodes.iter().position(|node| node.kind == NodeKind::Type && node.name() == name);
            if let Some(class) = class {
                let bases = facts.uses_in(class as u32).filter(|usage| usage.how == UseKind::Base);
                return bases.filter_map(|usage| Some(facts.name(usage).rsplit('.').next()?.to_owned())).collect();
            }
        }
        Vec::new()
    }
}

/// The type names in `Error`, `errors.Error`, `Error.class` or `(A, B)`. Empty if one of them is no plain name.
fn type_names(tokens: &[Token]) -> Vec<&str> {
    let listed = match bare(tokens) {
        [open, inner @ .., _] if open.is("(") => items(inner),
        single => vec![single],
    };
    fn name(tokens: &[Token]) -> Option<&str> {
        let name = tokens.iter().rfind(|token| token.text.starts_with(char::is_uppercase))?;
        tokens.iter().all(|token| token.kind == Lexeme::Word || token.is(".")).then_some(&name.text)
    }
    listed.into_iter().map(name).collect::<Option<_>>().unwrap_or_default()
}
