//! Expressions, as rows of tokens.

use switchback_languages::{Lexeme, Tag, Token, enclosed, items, split};

/// A text that is equal for two expressions if they differ only in layout.
pub(super) fn key(tokens: &[Token]) -> String {
    let tokens = bare(tokens);
    let is_trailing = |at: usize| tokens[at].is(",") && tokens.get(at + 1).is_some_and(|next| next.nesting() < 0);
    let kept = (0..tokens.len()).filter(|at| !tokens[*at].is(";") && !is_trailing(*at)).map(|at| &tokens[at]);
    kept.flat_map(|token| [if token.kind == Lexeme::Text { " '" } else { " " }, &token.text]).collect()
}

/// An expression without a final `;`, and without brackets around all of it.
pub(super) fn bare(mut tokens: &[Token]) -> &[Token] {
    while let [rest @ .., last] = tokens
        && last.is(";")
    {
        tokens = rest;
    }
    while tokens.first().is_some_and(|first| first.is("(")) && enclosed(tokens, 0).len() + 2 == tokens.len() {
        let inner = enclosed(tokens, 0);
        if !outer_positions(inner).all(|at| !inner[at].is(",")) {
            break;
        }
        tokens = inner;
    }
    tokens
}

/// The indices of the tokens that are not inside brackets, without the brackets themselves.
pub(super) fn outer_positions(tokens: &[Token]) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    (0..tokens.len()).filter(move |at| {
        depth += tokens[*at].nesting();
        depth == 0 && tokens[*at].nesting() == 0
    })
}

/// Whether an expression has no operator outside brackets, so that it needs none around it.
pub(super) fn is_operand(tokens: &[Token]) -> bool {
    outer_positions(tokens).all(|at| {
        let token = &tokens[at];
        let is_macro_call = token.is("!") && at > 0;
        token.is_any(&[".", "::", "?."]) || is_macro_call || token.kind != Lexeme::Sign && !token.has(Tag::Keyword)
    })
}

/// One part of `a.b(c).d`: a name, and its arguments if it is called.
pub(super) struct Link<'a> {
    pub(super) name: &'a Token,
    pub(super) arguments: Option<Vec<&'a [Token]>>,
}

/// The parts of an expression that is only names, calls and dots.
pub(super) fn chain(tokens: &[Token]) -> Option<Vec<Link<'_>>> {
    split(tokens, |token| token.is_any(&[".", "::"])).into_iter().map(link).collect()
}

pub(super) fn link(tokens: &[Token]) -> Option<Link<'_>> {
    let (name, rest) = tokens.split_first().filter(|(name, _)| name.kind == Lexeme::Word)?;
    let rest = if rest.first().is_some_and(|sign| sign.is("!")) { &rest[1..] } else { rest };
    if rest.is_empty() {
        return Some(Link { name, arguments: None });
    }
    let inner = enclosed(rest, 0);
    (rest[0].is("(") && inner.len() + 2 == rest.len()).then(|| Link { name, arguments: Some(items(inner)) })
}

/// Splits `a.b.f(c)` into `a.b` and the call. The first is empty if there is no dot.
pub(super) fn last_link(tokens: &[Token]) -> Option<(&[Token], Link<'_>)> {
    match outer_positions(tokens).filter(|at| tokens[*at].is(".")).last() {
        Some(dot) => Some((&tokens[..dot], link(&tokens[dot + 1..])?)),
        None => Some((&[], link(tokens)?)),
    }
}

/// What an expression is, if that can be read from it.
pub(super) enum Literal<'a> {
    Null,
    Boolean(bool),
    Number(f64),
    Text(&'a str),
    /// The items of a list or a set, or the entries of a map.
    Collection(Vec<&'a [Token]>),
    /// An object or a variant, made by the constructor of this name.
    Built(&'a str),
}

impl<'a> Literal<'a> {
    pub(super) fn of(tokens: &'a [Token]) -> Option<Self> {
        let tokens = bare(tokens);
        match tokens {
            [only] if only.has(Tag::Null) => return Some(Self::Null),
            [only] if only.has_any(&[Tag::True, Tag::False]) => return Some(Self::Boolean(only.has(Tag::True))),
            [only] if only.kind == Lexeme::Text => return Some(Self::Text(&only.text)),
            [only] if only.kind == Lexeme::Number => return only.text.parse().ok().map(Self::Number),
            [minus, number] if minus.is("-") && number.kind == Lexeme::Number => {
                return number.text.parse().ok().map(|value: f64| Self::Number(-value));
            }
            _ => {}
        }
        let mut depth = 0;
        let open = tokens.iter().rposition(|token| {
            depth += token.nesting();
            depth == 0
        })?;
        let (maker, brackets) = tokens.split_at(open);
        if brackets[0].nesting() != 1 || !is_operand(maker) {
            return None;
        }
        let is_collection = match maker.last() {
            None => true,
            Some(last) => {
                last.has(Tag::ListOf) || last.is("!") && brackets[0].is("[") || maker[0].is("[") && brackets[0].is("{")
            }
        };
        if is_collection {
            let entries = items(enclosed(brackets, 0));
            let is_computed = |entry: &&[Token]| {
                entry[0].is_any(&["*", "**", "..."]) || entry.iter().any(|token| token.has(Tag::Loop) || token.is(";"))
            };
            return (!entries.iter().any(is_computed)).then_some(Self::Collection(entries));
        }
        let name = maker.last().filter(|name| name.text.starts_with(char::is_uppercase) && !brackets[0].is("["))?;
        Some(Self::Built(&name.text))
    }

    pub(super) fn is_truthy(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Boolean(value) => *value,
            Self::Number(value) => *value != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::Collection(entries) => !entries.is_empty(),
            Self::Built(_) => true,
        }
    }
}

/// The `x` of `len(x)`, `x.len()` or `x.length`.
pub(super) fn measured(tokens: &[Token]) -> Option<&[Token]> {
    let (object, link) = last_link(bare(tokens)).filter(|(_, link)| link.name.has(Tag::Size))?;
    match link.arguments.as_deref() {
        Some([only]) if object.is_empty() => Some(only),
        None | Some([]) if !object.is_empty() => Some(object),
        _ => None,
    }
}
