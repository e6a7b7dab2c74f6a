//! The constants in a piece of code, however they are written.

use crate::language::Tags;
use crate::{Lexeme, Tag, Token, TokenizedFile};

/// How many names deep a constant is followed.
const DEEPEST: usize = 3;
/// Names are no longer expanded once there are this many tokens.
const MOST: usize = 2000;

impl TokenizedFile {
    /// Returns the numbers and strings in `tokens`, in order. Names are replaced by their constant values, and
    /// arithmetic and string concatenation are folded.
    pub fn constants(&self, tokens: &[Token]) -> Vec<Token> {
        let mut expanded = Vec::new();
        self.expand(tokens, 0, &mut expanded);
        let mut folded: Vec<Token> = Vec::new();
        for (at, token) in expanded.iter().enumerate() {
            folded.push(token.clone());
            while let Some((count, value)) = fold(&folded, expanded.get(at + 1)) {
                let range = folded[folded.len() - count].range.start..token.range.end;
                folded.truncate(folded.len() - count);
                folded.push(Token { range, ..value });
            }
        }
        folded.retain(Token::is_literal);
        folded
    }

    /// Whether `tokens` depend on no variable.
    pub fn is_constant(&self, tokens: &[Token]) -> bool {
        self.is_constant_within(tokens, 0)
    }

    fn is_constant_within(&self, tokens: &[Token], depth: usize) -> bool {
        tokens.iter().enumerate().filter(|(_, token)| token.kind == Lexeme::Word).all(|(at, word)| {
            let is_key = tokens.get(at + 1).is_some_and(|token| token.is_any(&[":", "="]))
                && at > 0
                && tokens[at - 1].is_any(&["{", "(", ","]);
            // A name such as `BigDecimal` builds a value too.
            let is_type = word.text.starts_with(char::is_uppercase) && word.text.contains(char::is_lowercase);
            is_key || is_type || word.has(Tag::Builder) || self.value_of(word, depth).is_some()
        })
    }

    fn value_of(&self, word: &Token, depth: usize) -> Option<&[Token]> {
        let value = self.definition(&word.text).filter(|value| depth < DEEPEST && value.len() < MOST)?;
        let has_content = || value.iter().any(|token| token.kind != Lexeme::Sign && !token.has(Tag::EmptyBuilder));
        (has_content() && self.is_constant_within(value, depth + 1)).then_some(value)
    }

    fn expand(&self, tokens: &[Token], depth: usize, into: &mut Vec<Token>) {
        for (at, token) in tokens.iter().enumerate() {
            let is_use = token.kind == Lexeme::Word
                && !tokens.get(at + 1).is_some_and(|token| token.has(Tag::Assign) || token.is("("));
            match (is_use && into.len() < MOST).then(|| self.value_of(token, depth)).flatten() {
                Some(value) => self.expand(
                    value
                        .strip_suffix(&value[value.len() - 1..])
                        .filter(|_| value[value.len() - 1].is(";"))
                        .unwrap_or(value),
                    depth + 1,
                    into,
                ),
                None => into.push(token.clone()),
            }
        }
    }
}

/// Folds the last few `tokens` into one constant, if possible. Returns how many tokens it replaces, and the constant.
fn fold(tokens: &[Token], next: Option<&Token>) -> Option<(usize, Token)> {
    let value = |token: &Token| token.text.parse::<f64>().ok().filter(|_| token.kind == Lexeme::Number);
    let make = |kind, text: String| Token { kind, text, range: 0..0, tags: Tags::default() };
    let is_operand =
        |token: &Token| token.is_any(&[")", "]"]) || token.kind != Lexeme::Sign && !token.has(Tag::Keyword);
    match tokens {
        [.., left, plus, right] if plus.is("+") && left.kind == Lexeme::Text && right.kind == Lexeme::Text => {
            Some((3, make(Lexeme::Text, format!("{}{}", left.text, right.text))))
        }
        [.., left, right] if left.kind == Lexeme::Text && right.kind == Lexeme::Text => {
            Some((2, make(Lexeme::Text, format!("{}{}", left.text, right.text))))
        }
        [.., name, open, code, close] if name.has(Tag::Character) && open.is("(") && close.is(")") => {
            Some((4, make(Lexeme::Text, char::from_u32(value(code)? as u32)?.into())))
        }
        [.., before, open, only, close]
            if open.is("(") && close.is(")") && only.is_literal() && !is_operand(before) =>
        {
            Some((3, only.clone()))
        }
        [rest @ .., left, sign, right] if value(left).is_some() && binds_first(rest.last(), sign, next) => {
            let a = value(left)?;
            let b = value(right)?;
            let result = match sign.text.as_str() {
                "+" => a + b,
                "-" => a - b,
                "*" => a * b,
                "**" => a.powf(b),
                "<<" => a * b.exp2(),
                "^" => (a as i64 ^ b as i64) as f64,
                "|" => (a as i64 | b as i64) as f64,
                "/" | "//" => a / b,
                _ => return None,
            };
            Some((3, make(Lexeme::Number, result.to_string())))
        }
        [rest @ .., minus, number] if minus.is("-") && !rest.last().is_some_and(is_operand) => {
            Some((2, make(Lexeme::Number, (-value(number)?).to_string())))
        }
        _ => None,
    }
}

/// Whether the operator `sign` takes both its operands before the operators on either side of it do.
fn binds_first(previous: Option<&Token>, sign: &Token, next: Option<&Token>) -> bool {
    const LOOSEST_FIRST: [&[&str]; 7] =
        [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/", "//", "%"], &["**"]];
    let precedence = |token: &Token| LOOSEST_FIRST.iter().position(|signs| token.is_any(signs));
    let own = precedence(sign);
    // In `x + 1 + 2` the order makes no difference.
    let is_associative = previous
        .is_some_and(|previous| previous.is("+") && sign.is_any(&["+", "-"]) || previous.is("*") && sign.is("*"));
    let takes_left = previous.and_then(precedence) < own || is_associative || sign.is("**");
    let takes_right = next.and_then(precedence) <= own && !next.is_some_and(|next| next.is("**"));
    own.is_some() && takes_left && takes_right
}

pub(crate) fn number(raw: &str) -> Option<f64> {
    let plain = raw.replace('_', "").to_lowercase();
    let radix = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(start, _)| plain.starts_with(start));
    let digits = plain.split(['u', 'i', 'l', 'n']).next()?;
    match radix {
        Some((_, radix)) => u128::from_str_radix(&digits[2..], radix).ok().map(|number| number as f64),
        None => digits.split(['f', 'd']).next()?.parse().ok(),
    }
}

/// The content of a string literal, or of a piece of one.
pub(crate) fn unquoted(raw: &str, is_whole: bool) -> String {
    let quotes = ['"', '\'', '`'];
    let quoted = raw.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '#').trim_end_matches('#');
    let width = if quoted.len() >= 6 && (quoted.starts_with("\"\"\"") || quoted.starts_with("'''")) { 3 } else { 1 };
    let content = match quoted.starts_with(quotes) {
        true => quoted.get(width..quoted.len().saturating_sub(width)).unwrap_or_default(),
        false if is_whole => raw,
        false => raw.trim_matches(quotes),
    };
    let mut pieces = content.split('\\');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        let code = |digits: usize| {
            char::from_u32(u32::from_str_radix(piece.get(1..=digits)?, 16).ok()?).map(|letter| (letter, digits))
        };
        let escaped = if piece.starts_with('x') { code(2) } else { code(4).filter(|_| piece.starts_with('u')) };
        match escaped {
            Some((c, digits)) => format!("{text}{c}{}", &piece[digits + 1..]),
            None if piece.starts_with(quotes) => text + piece,
            None => text + "\\" + piece,
        }
    })
}
