//! A file as a sequence of tokens, for checks whose answer must not depend on layout, comments or spelling. Tokens also
//! cover the inside of Rust's macros, which the syntax tree does not parse.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use crate::language::{Syntax, Tags};
use crate::syntax::constants::{number, unquoted};
use crate::syntax::source::walk;
use crate::{Part, Role, Source, Tag, descendants};

/// The maximum length, in tokens, of a definition that counts as an alias.
const LONGEST_ALIAS: usize = 24;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    pub kind: Lexeme,
    /// The token's text. A string has its quotes and escapes removed, and a number is in decimal.
    pub text: String,
    pub range: Range<usize>,
    pub(crate) tags: Tags,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lexeme {
    Word,
    Number,
    Text,
    Sign,
}

impl Token {
    /// A sign that is in no file, for building expressions.
    pub fn sign(text: &str) -> Self {
        Self { kind: Lexeme::Sign, text: text.into(), range: 0..0, tags: Tags::default() }
    }

    /// Whether the token is this word or operator. Always false for a string.
    pub fn is(&self, word: &str) -> bool {
        self.kind != Lexeme::Text && self.text == word
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn has(&self, tag: Tag) -> bool {
        self.tags.contains(tag)
    }

    pub fn has_any(&self, tags: &[Tag]) -> bool {
        tags.iter().any(|tag| self.has(*tag))
    }

    /// Whether the token names an assertion. In any language, most libraries start those names with one of a few verbs.
    pub fn asserts(&self) -> bool {
        const VERBS: &[&str] = &["assert", "debug_assert", "expect", "require", "verify", "should"];
        let starts_with_verb =
            VERBS.iter().any(|verb| self.text.starts_with(verb)) && !self.text.starts_with("expected");
        self.kind == Lexeme::Word && starts_with_verb || self.has(Tag::Assertion)
    }

    pub fn is_literal(&self) -> bool {
        matches!(self.kind, Lexeme::Number | Lexeme::Text)
    }

    /// 1 for an opening bracket, and -1 for a closing one.
    pub fn nesting(&self) -> i32 {
        i32::from(self.is_any(&["(", "[", "{", "${"])) - i32::from(self.is_any(&[")", "]", "}"]))
    }
}

pub struct TokenizedFile {
    pub source: Source,
    pub tokens: Vec<Token>,
    /// The token range of each simple statement and block heading, however it is spread over lines.
    pub clauses: Vec<Range<usize>>,
    /// Comments, and strings that stand alone as documentation.
    pub comments: Vec<Range<usize>>,
    /// For each name, the tokens of each value that it is given.
    pub(crate) definitions: HashMap<String, Vec<Range<usize>>>,
    /// For each imported name, the words that say where it is from.
    origins: HashMap<String, Vec<String>>,
}

impl TokenizedFile {
    pub fn of(source: Source) -> Self {
        let mut tokens = Vec::new();
        let mut comments = Vec::new();
        let is_string = |part: &Part<'_>| is_plain_string(&source.language.syntax, part);
        let is_whole = |part: &Part<'_>| is_string(part) || part.kind().ends_with("comment");
        for part in walk(source.root(), |part| !is_whole(part)).filter(|leaf| leaf.child_count() == 0 || is_whole(leaf))
        {
            let raw = String::from_utf8_lossy(&source.bytes[part.byte_range()]);
            let stands_alone = |statement: Part<'_>| {
                statement.kind() == "expression_statement" && statement.byte_range() == part.byte_range()
            };
            let (kind, text) = match raw.chars().next() {
                _ if part.kind().ends_with("comment")
                    || is_string(&part) && part.parent().is_some_and(stands_alone) =>
                {
                    comments.push(part.byte_range());
                    continue;
                }
                _ if raw.trim().is_empty() || part.kind() == "line_continuation" => continue,
                _ if is_string(&part) || part.kind().starts_with("string_") => {
                    (Lexeme::Text, unquoted(&raw, is_string(&part)))
                }
                Some(first) if first.is_alphabetic() || first == '_' => (Lexeme::Word, raw.into()),
                _ => number(&raw).map_or((Lexeme::Sign, raw.into()), |value| (Lexeme::Number, value.to_string())),
            };
            let tags = if kind == Lexeme::Text { Tags::default() } else { source.language.tags_of(&text) };
            tokens.push(Token { kind, text, range: part.byte_range(), tags });
        }
        let mut reading = Self {
            source,
            tokens,
            clauses: Vec::new(),
            comments,
            definitions: HashMap::new(),
            origins: HashMap::new(),
        };
        reading.clauses = reading.divide();
        reading.learn_names();
        reading
    }

    fn learn_names(&mut self) {
        let mut definitions = HashMap::<_, Vec<_>>::new();
        let mut origins = HashMap::<_, Vec<_>>::new();
        for part in self.source.with(Role::Definition, 0..self.source.bytes.len()) {
            let span = self.span(part.byte_range());
            let tokens = &self.tokens[span.clone()];
            let Some(sign) =
                tokens.iter().position(|token| token.has(Tag::Assign) || token.is_any(&["+=", "-=", "*="]))
            else {
                continue;
            };
            let target = ["name", "left", "pattern"].iter().find_map(|field| part.child_by_field_name(field));
            // Record an attribute under its last name, and give each name in a pattern the whole value.
            let names = target.map_or(&[][..], |target| self.within(target.byte_range()));
            let ends = names.iter().enumerate().filter(|(at, _)| !names.get(at + 1).is_some_and(|token| token.is(".")));
            for (_, name) in
                ends.filter(|(_, token)| token.kind == Lexeme::Word && !names.iter().any(|name| name.is("[")))
            {
                definitions.entry(name.text.clone()).or_default().push(span.start + sign + 1..span.end);
            }
        }
        let is_import = |part: &Part<'_>| self.source.language.syntax.import_kinds.contains(&part.kind());
        for tokens in descendants(self.source.root()).filter(is_import).map(|import| self.within(import.byte_range())) {
            let list = tokens.iter().rposition(|token| token.is_any(&["import", "{"])).unwrap_or(0);
            let module = tokens.iter().enumerate().filter(|(at, token)| *at < list || token.kind == Lexeme::Text);
            let module: Vec<_> = module.map(|(_, token)| token).collect();
            for item in tokens[list..].split(|token| token.is_any(&[",", "from"])) {
                let Some(name) = item.iter().rfind(|token| token.kind == Lexeme::Word) else { continue };
                let words = module
                    .iter()
                    .copied()
                    .chain(item)
                    .filter(|token| token.kind != Lexeme::Sign && !token.has(Tag::Import));
                origins.entry(name.text.clone()).or_default().extend(words.map(|token| self.without_prefix(token)));
            }
        }
        self.definitions = definitions;
        self.origins = origins;
    }

    /// Returns a token's text without the standard library's module prefix, such as `node:`.
    fn without_prefix(&self, token: &Token) -> String {
        token.text.strip_prefix(self.source.language.modules.standard_prefix).unwrap_or(&token.text).to_owned()
    }

    /// The indices of the tokens in a range of bytes.
    pub fn span(&self, bytes: Range<usize>) -> Range<usize> {
        let index = |at: usize| self.tokens.partition_point(|token| token.range.start < at);
        index(bytes.start)..index(bytes.end.max(bytes.start))
    }

    pub fn within(&self, bytes: Range<usize>) -> &[Token] {
        &self.tokens[self.span(bytes)]
    }

    fn divide(&self) -> Vec<Range<usize>> {
        let mut clauses = Vec::new();
        let mut open = Vec::new();
        let mut start = 0;
        for (at, token) in self.tokens.iter().enumerate() {
            match token.nesting() {
                1 => open.push(!token.is("{")),
                -1 => _ = open.pop(),
                _ => {}
            }
            let next = self.tokens.get(at + 1);
            let breaks = |next: &Token| {
                self.source.line_of(next.range.start) > self.source.line_of(token.range.end)
                    && !next.is_any(&[".", "?.", "&&", "||", "{"])
                    && !token.is_any(&[".", "=", "+"])
                    && !token.has_any(&[Tag::And, Tag::Or])
            };
            let is_enclosed = open.last() == Some(&true);
            if next.is_none()
                || !is_enclosed
                    && (token.is_any(&[";", "{", "}"]) || next.is_some_and(|next| breaks(next) || next.is("}")))
            {
                if self.tokens[start..=at].iter().any(|token| token.kind != Lexeme::Sign) {
                    clauses.push(start..at + 1);
                }
                start = at + 1;
            }
        }
        clauses
    }

    /// Returns the words and strings of `tokens`, plus those that each imported name and each short alias stands for.
    pub fn vocabulary(&self, tokens: &[Token]) -> BTreeSet<String> {
        let mut words = BTreeSet::new();
        let mut waiting = vec![(tokens, 0)];
        while let Some((tokens, depth)) = waiting.pop() {
            words.extend(self.constants(tokens).iter().map(|token| self.without_prefix(token)));
            for word in tokens.iter().filter(|token| token.kind == Lexeme::Word) {
                words.extend(self.origins.get(&word.text).into_iter().flatten().cloned());
                let value = self.definition(&word.text).filter(|value| value.len() <= LONGEST_ALIAS && depth < 2);
                waiting.extend(value.filter(|_| !words.contains(&word.text)).map(|value| (value, depth + 1)));
                words.insert(word.text.clone());
            }
        }
        words
    }

    /// Whether the [`Self::vocabulary`] of `tokens` has a word with `tag`.
    pub fn mentions_tag(&self, tokens: &[Token], tag: Tag) -> bool {
        self.vocabulary(tokens).iter().any(|word| self.source.language.tags_of(word).contains(tag))
    }

    /// Returns the value of a name that is assigned exactly once.
    pub fn definition(&self, name: &str) -> Option<&[Token]> {
        match self.definitions.get(name)?.as_slice() {
            [only] => Some(&self.tokens[only.clone()]),
            _ => None,
        }
    }

    /// Each value that a name is given, anywhere in the file.
    pub fn values_of(&self, name: &str) -> impl Iterator<Item = &[Token]> {
        self.definitions.get(name).into_iter().flatten().map(|value| &self.tokens[value.clone()])
    }

    /// The words that say where an imported name is from. Empty if it is not imported.
    pub fn origin(&self, name: &str) -> &[String] {
        self.origins.get(name).map_or(&[], Vec::as_slice)
    }

    /// The text that `tokens` were read from, on one line.
    pub fn quote(&self, tokens: &[Token]) -> String {
        let range = tokens.first().zip(tokens.last()).map_or(0..0, |(first, last)| first.range.start..last.range.end);
        let text = String::from_utf8_lossy(&self.source.bytes[range]);
        switchback_text::cut(&text.split_whitespace().collect::<Vec<_>>().join(" "), 200)
    }
}

fn is_plain_string(syntax: &Syntax, part: &Part<'_>) -> bool {
    let holds_code = || {
        part.children(&mut part.walk()).any(|child| matches!(child.kind(), "interpolation" | "template_substitution"))
    };
    syntax.string_kinds.contains(&part.kind()) && part.is_named() && !holds_code()
}

/// Returns a normal form of `tokens`, which is equal for any two sequences that a formatter could turn into each other.
pub fn spelling(tokens: &[Token]) -> String {
    let kept = tokens.iter().filter(|token| !token.is_any(&[",", ";", "(", ")", "{", "}"]));
    kept.flat_map(|token| [if token.kind == Lexeme::Text { " '" } else { " " }, &token.text]).collect()
}

/// Returns the tokens between the bracket at `open` and its matching bracket.
pub fn enclosed(tokens: &[Token], open: usize) -> &[Token] {
    let mut depth = 0;
    let length = tokens[open..].iter().position(|token| {
        depth += token.nesting();
        depth <= 0
    });
    &tokens[open + 1..length.map_or(tokens.len(), |length| open + length.max(1))]
}

/// Splits `tokens` at each separator that is not inside brackets.
pub fn split(tokens: &[Token], is_separator: impl Fn(&Token) -> bool) -> Vec<&[Token]> {
    let mut depth = 0;
    let parts = tokens.split(|token| {
        depth += token.nesting();
        depth == 0 && is_separator(token)
    });
    parts.filter(|part| !part.is_empty()).collect()
}

/// The arguments of a call, or the items of a list.
pub fn items(tokens: &[Token]) -> Vec<&[Token]> {
    split(tokens, |token| token.is(","))
}

/// Each call or macro in `tokens`: the index of its name, and its arguments.
pub fn calls(tokens: &[Token]) -> impl Iterator<Item = (usize, &[Token])> {
    (0..tokens.len()).filter_map(|at| {
        let open = at + 1 + usize::from(tokens.get(at + 1)?.is("!"));
        let is_name = tokens[at].kind == Lexeme::Word && (open > at + 1 || !tokens[at].has(Tag::Keyword));
        let is_heading = at > 0 && tokens[at - 1].has(Tag::Function);
        (is_name && !is_heading && tokens.get(open)?.is("(")).then(|| (at, enclosed(tokens, open)))
    })
}
