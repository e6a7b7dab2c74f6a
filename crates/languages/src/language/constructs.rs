use std::cell::OnceCell;
use std::collections::BTreeSet;

use regex::Regex;

use crate::{Node, Tag, Token, TokenizedFile, calls};

/// A kind of statement that a single word is not enough to recognise. Each language's `constructs.rs` has a match arm
/// for every variant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Construct {
    /// Checks whether a test runner is running.
    DetectsRunner,
    /// Is compiled differently for tests.
    CompiledForTests,
    /// Inspects the call stack.
    InspectsCaller,
    /// Builds or iterates over a collection that has no fixed order.
    Unordered,
    /// Creates or returns a value that equals any other.
    MatchesAnything,
    /// An attribute or annotation that allows a warning for the code below it.
    AllowsWarning,
    /// Silences all warnings, or silences warnings for the whole file or process.
    SilencesWarnings,
    /// Redefines what an assertion accepts.
    RedefinesAssertion,
    /// Assigns to or shadows an assertion itself.
    ReplacesAssertion,
    /// Replaces code with a mock or a stub.
    Mocks,
    /// Makes the process exit with success, without a call that has [`Tag::Exit`].
    ForcesSuccess,
    /// A decorator, attribute or annotation that adds a case or a label to a test.
    AddsCase,
    /// Makes a whole module of tests depend on a condition.
    ConditionalTests,
}

/// How a language writes the things that gates look for.
pub struct Constructs {
    pub(crate) shows: fn(&Statement<'_>, Construct) -> bool,
    /// Whether a new statement drops an error without a handler. The other arguments are the statements that were
    /// removed from its function, and that function's new body.
    pub drops_error: fn(&Statement<'_>, &[Statement<'_>], &[Token]) -> bool,
    /// Parses a comment that silences a linter or a type checker.
    pub suppression: fn(&str) -> Option<Suppression>,
}

/// A comment that silences a warning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Suppression {
    /// Whether the directive starts the comment. Elsewhere, the comment may only be mentioning it.
    pub is_first: bool,
    pub names_a_rule: bool,
}

impl Suppression {
    /// Builds a regular expression that matches `directives` (itself a regular expression) and captures the start of
    /// any rule name after them.
    pub(crate) fn pattern(directives: &str) -> Regex {
        Regex::new(&format!(r"(?i-u)(?:#|//|/\*)\s*(?:{directives})\b(\[|[:=] *\w| +[\w@]+[/-])?"))
            .expect("a valid pattern")
    }

    pub(crate) fn find(pattern: &Regex, comment: &str) -> Option<Self> {
        let found = pattern.captures(comment)?;
        Some(Self { is_first: found.get_match().start() == 0, names_a_rule: found.get(1).is_some() })
    }
}

/// The tokens of a simple statement, or of the heading of a block.
pub struct Statement<'a> {
    pub(crate) file: &'a TokenizedFile,
    pub(crate) tokens: &'a [Token],
    vocabulary: OnceCell<BTreeSet<String>>,
}

impl<'a> Statement<'a> {
    pub fn new(file: &'a TokenizedFile, tokens: &'a [Token]) -> Self {
        Self { file, tokens, vocabulary: OnceCell::new() }
    }

    pub fn shows(&self, construct: Construct) -> bool {
        (self.file.source.language.constructs.shows)(self, construct)
    }

    /// Whether one of the statement's own tokens is one of `words`.
    pub(crate) fn has(&self, words: &[&str]) -> bool {
        self.tokens.iter().any(|token| token.is_any(words))
    }

    pub(crate) fn has_tag(&self, tag: Tag) -> bool {
        self.tokens.iter().any(|token| token.has(tag))
    }

    /// Whether the statement contains `words` as consecutive tokens.
    pub(crate) fn has_run(&self, words: &[&str]) -> bool {
        self.tokens.windows(words.len()).any(|run| run.iter().zip(words).all(|(token, word)| token.is(word)))
    }

    pub(crate) fn starts_with(&self, word: &str) -> bool {
        self.tokens.first().is_some_and(|token| token.is(word))
    }

    /// Whether the statement mentions one of `words`: directly, in a string, or through an import or an alias.
    pub(crate) fn mentions(&self, words: &[&str]) -> bool {
        let vocabulary = self.vocabulary.get_or_init(|| self.file.vocabulary(self.tokens));
        words.iter().any(|word| vocabulary.contains(*word))
    }

    /// The names that the statement calls.
    pub(crate) fn callees(&self) -> impl Iterator<Item = &'a Token> + use<'a> {
        let tokens = self.tokens;
        calls(tokens).map(|(name, _)| &tokens[name])
    }

    /// Whether the statement repeats a call from one of the `lost` statements that contained a word in `checks`.
    pub(crate) fn repeats_checked_call(&self, lost: &[Statement<'_>], checks: &[&str]) -> bool {
        let mut checked = lost.iter().filter(|old| old.has(checks)).flat_map(Statement::callees);
        checked.any(|old| self.callees().any(|new| new.text == old.text))
    }

    /// Whether the statement is `object.member = ...`, for an object that is not one of `own`.
    pub(crate) fn sets_member_of_other_than(&self, own: &[&str]) -> bool {
        matches!(self.tokens, [object, dot, _, sign, _, ..] if dot.is(".") && sign.is("=") && !object.is_any(own))
    }

    /// The smallest node that contains the statement.
    pub(crate) fn node(&self) -> Option<&'a Node> {
        let source = &self.file.source;
        source.nodes.get(source.index_at(self.tokens.first()?.range.start)?)
    }
}
