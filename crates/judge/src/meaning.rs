//! Whether a new version of a test still demands all that the old one did.

use std::collections::{HashMap, HashSet};

use switchback_languages::{
    Construct, Lexeme, Node, NodeKind, Part, Role, Skip, Statement, Tag, Token, calls, spelling,
};

use crate::change::ParsedFile;

/// Trees that are deeper than this are compared as tokens.
const DEEPEST: usize = 100;

/// One version of a node.
#[derive(Clone, Copy)]
pub(crate) struct NodeVersion<'a> {
    pub(crate) code: &'a ParsedFile,
    pub(crate) node: &'a Node,
}

impl<'a> NodeVersion<'a> {
    pub(crate) fn tokens(&self) -> &'a [Token] {
        self.code.within(self.node.range.clone())
    }

    /// The node's normal form, which does not depend on the test's name, its formatting, or the names of its variables.
    pub(crate) fn normalized(&self) -> String {
        let source = &self.code.source;
        let mut numbers = HashMap::new();
        let roles = source.roles(self.node.range.clone());
        let bound =
            roles.iter().filter(|(role, part)| *role == Role::Binding && !roles.contains(&(Role::Parameters, *part)));
        for name in bound.flat_map(|(_, part)| self.code.of(*part)).filter(|token| token.kind == Lexeme::Word) {
            let next = numbers.len();
            numbers.entry(&name.text).or_insert(next);
        }
        let mut tokens = self.tokens().to_vec();
        let mut is_named = false;
        for at in 0..tokens.len() {
            let is_variable = tokens[at].kind == Lexeme::Word && (at == 0 || !tokens[at - 1].is("."));
            if !is_named && self.is_title(&tokens[at]) {
                tokens[at].text = String::new();
                is_named = true;
            } else if let Some(number) = numbers.get(&tokens[at].text).filter(|_| is_variable) {
                tokens[at].text = format!("${number}");
            }
        }
        // A test may move into a class, or out of one.
        for token in tokens.iter_mut().filter(|token| token.has(Tag::Receiver)) {
            token.kind = Lexeme::Sign;
            token.text = ",".into();
        }
        // Record where each block ends, since that decides which statements are in it.
        let first = self.code.span(self.node.range.clone()).start;
        let blocks =
            roles.iter().filter(|(role, _)| *role == Role::Block).map(|(_, part)| self.code.span(part.byte_range()));
        let blocks = blocks.filter(|span| span.start > first).map(|span| span.end);
        let ends: Vec<_> = blocks
            .map(|end| {
                tokens[..(end - first).min(tokens.len())].iter().filter(|token| token.kind != Lexeme::Sign).count()
            })
            .collect();
        format!("{}{ends:?}", spelling(&tokens))
    }

    /// Whether a token is the test's own name. A statement has none, though its symbol is that of the group around it.
    pub(crate) fn is_title(&self, token: &Token) -> bool {
        let plain = |text: &str| text.replace(['\\', '"', '\'', '`'], "");
        self.node.test && self.node.kind != NodeKind::Statement && plain(&token.text) == plain(&self.node.title())
    }

    pub(crate) fn clauses(&self) -> Vec<&'a [Token]> {
        let span = self.code.span(self.node.range.clone());
        let rest = &self.code.clauses[self.code.clauses.partition_point(|clause| clause.start < span.start)..];
        let own = rest.iter().take_while(|clause| clause.start < span.end);
        own.map(|clause| &self.code.tokens[clause.clone()]).collect()
    }

    /// The first token in the node that skips a test, and which tests it skips.
    pub(crate) fn skip(&self) -> Option<(&'a Token, Skip)> {
        self.code.source.language.testing.skip(self.tokens())
    }

    /// The node's clauses that assert something.
    pub(crate) fn expectations(&self) -> Vec<&'a [Token]> {
        self.clauses().into_iter().filter(|tokens| tokens.iter().any(Token::asserts)).collect()
    }

    /// Whether this version of a test differs from `old` only in having more set-up. It has the same assertions under the
    /// same conditions, and every other token of `old` in order, apart from a qualifier that its file no longer uses.
    pub(crate) fn only_adds_set_up(&self, old: NodeVersion<'_>) -> bool {
        let asserted: HashSet<_> = old.expectations().into_iter().flatten().map(|token| token.text.as_str()).collect();
        let decides_outcome = |clause: &&[Token]| {
            let steers = [Tag::If, Tag::Switch, Tag::Loop, Tag::Try, Tag::Catch, Tag::AffectsLaterChecks];
            let target = clause.iter().position(|token| token.has_any(&[Tag::Assign, Tag::Step]) || token.is("("));
            let target = target.filter(|at| !clause[*at].is("(")).map_or(&[][..], |at| &clause[..at]);
            clause.iter().any(|token| token.asserts() || token.has_any(&steers) || token.has(Tag::Function))
                || target.last().is_some_and(|name| asserted.contains(name.text.as_str()))
        };
        let [was, now] = [old, *self].map(|side| side.clauses().into_iter().filter(decides_outcome));
        let is_dropped = |pair: &[Token]| pair[1].is(".") && !self.code.mentions(&pair[0].text);
        let mut kept = old.tokens().windows(2).filter(|pair| !is_dropped(pair)).map(|pair| &pair[0]);
        let mut rest = self.tokens().iter();
        !asserted.is_empty()
            && was.map(spelling).eq(now.map(spelling))
            && old.nesting_of_assertions() == self.nesting_of_assertions()
            && kept.all(|token| token.is(",") || rest.any(|own| own.text == token.text))
    }

    /// How many blocks are around each assertion.
    fn nesting_of_assertions(&self) -> Vec<usize> {
        let blocks = self.code.source.with(Role::Block, self.node.range.clone());
        let depth = |at: usize| blocks.iter().filter(|block| block.byte_range().contains(&at)).count();
        self.expectations().into_iter().map(|clause| depth(clause[0].range.start)).collect()
    }

    /// Whether this version is `old` with only additions: more cases in its tables, or more statements.
    pub(crate) fn extends(&self, old: NodeVersion<'_>) -> bool {
        let [old_parts, new_parts] = [old, *self].map(|side| side.parts());
        let codes = [old.code, self.code];
        let pair = NodePair {
            codes,
            roles: self.code.source.roles(self.node.range.clone()),
            start: self.node.range.start,
            old: old.tokens(),
        };
        (self.skip().is_none() || old.skip().is_some())
            && pair.rows(&old_parts, &new_parts, &|extra, _| pair.is_case_mark(extra), 0)
    }

    /// The outermost parts of the node: a definition, with any attributes before it.
    fn parts(&self) -> Vec<Part<'a>> {
        let mut parts: Vec<Part<'_>> = Vec::new();
        for part in
            self.code.source.parts(self.node).filter(|part| part.parent().is_some() && !self.code.of(*part).is_empty())
        {
            if parts.last().is_none_or(|last| part.start_byte() >= last.end_byte()) {
                parts.push(part);
            }
        }
        // Python's grammar gives a block the comments after it, so the definition itself may reach past the node.
        let outer = |part: &Part<'a>| {
            std::iter::successors(Some(*part), Part::parent)
                .take_while(|ancestor| {
                    ancestor.parent().is_some()
                        && self.code.span(ancestor.byte_range()).end <= self.code.span(self.node.range.clone()).end
                        && ancestor.start_byte() >= self.node.range.start
                })
                .last()
        };
        let mut parts: Vec<_> = parts.iter().filter_map(outer).collect();
        parts.dedup();
        // A class's only member has the same tokens as the block around it.
        parts
            .into_iter()
            .map(|part| if part.kind() == "block" { part.named_child(0).unwrap_or(part) } else { part })
            .collect()
    }
}

struct NodePair<'a> {
    codes: [&'a ParsedFile; 2],
    /// The roles of the new version's parts.
    roles: Vec<(Role, Part<'a>)>,
    start: usize,
    old: &'a [Token],
}

impl<'a> NodePair<'a> {
    fn embeds(&self, old: Part<'a>, new: Part<'a>, depth: usize) -> bool {
        let was = self.codes[0].of(old);
        let is = self.codes[1].of(new);
        if old.child_count() == 0 || was.len() == 1 || depth > DEEPEST {
            return spelling(was) == spelling(is);
        }
        let old_parts = self.children(0, old);
        let new_parts = self.children(1, new);
        match (old.kind(), new.kind()) {
            (a, b) if a == b => {}
            ("parenthesized_expression", _) => {
                return old_parts.len() == 1 && self.embeds(old_parts[0], new, depth + 1);
            }
            (_, "parenthesized_expression") => {
                return new_parts.len() == 1 && self.embeds(old, new_parts[0], depth + 1);
            }
            _ => return spelling(was) == spelling(is),
        }
        let is_block = self.roles.contains(&(Role::Block, new));
        let is_table = self.is_table(new);
        let may_add = |extra: Part<'a>, is_last: bool| {
            is_table || self.is_case_mark(extra) || is_block && (is_last || self.is_harmless(extra))
        };
        self.rows(&old_parts, &new_parts, &may_add, depth + 1)
    }

    /// Whether each part of `old` appears in `new`, in order, and `may_add` allows every other part of `new`.
    fn rows(&self, old: &[Part<'a>], new: &[Part<'a>], may_add: &dyn Fn(Part<'a>, bool) -> bool, depth: usize) -> bool {
        let mut waiting = old.iter().peekable();
        let fits = |part: &Part<'a>| {
            waiting.next_if(|candidate| self.embeds(**candidate, *part, depth)).is_some()
                || may_add(*part, waiting.peek().is_none())
        };
        new.iter().all(fits) && waiting.peek().is_none()
    }

    fn children(&self, side: usize, part: Part<'a>) -> Vec<Part<'a>> {
        let counts = |piece: &Part<'a>| {
            !spelling(self.codes[side].of(*piece)).is_empty()
                || piece.child_count() > 0 && !self.codes[side].of(*piece).is_empty()
        };
        part.children(&mut part.walk()).filter(counts).collect()
    }

    /// Whether `part` is a list of test cases, as opposed to a single value that is a list.
    fn is_table(&self, part: Part<'a>) -> bool {
        let around: Vec<_> = std::iter::successors(part.parent(), Part::parent)
            .take_while(|ancestor| {
                ancestor.start_byte() >= self.start
                    && ancestor.parent().is_some()
                    && !self.roles.contains(&(Role::Block, *ancestor))
            })
            .collect();
        let lead =
            around.last().map_or(&[][..], |outermost| self.codes[1].within(outermost.start_byte()..part.start_byte()));
        let is_nested = around.iter().any(|ancestor| self.roles.contains(&(Role::Collection, *ancestor)));
        let is_listed = calls(lead).any(|(at, _)| lead[at].has(Tag::ListOf)) && part.kind() == "argument_list";
        let is_list = self.roles.contains(&(Role::Collection, part))
            || is_listed
            || part.kind() == "token_tree" && self.codes[1].of(part)[0].is("[");
        let says = |words: &[&str]| {
            lead.iter().any(|token| {
                token.kind == Lexeme::Word && words.iter().any(|word| token.text.to_lowercase().contains(word))
            })
        };
        let has_rows = self.children(1, part).iter().any(|child| {
            self.codes[1].of(*child).iter().any(|token| token.is_any(&["(", "{"]))
                || self.codes[1].of(*child).len() > 1 && self.codes[1].of(*child)[0].is("[")
        });
        let is_iterated = says(&["param", "each", "case", "source", "table", "examples"])
            || lead.iter().any(|token| token.has(Tag::Loop));
        is_list
            && !is_nested
            && !lead.iter().any(Token::asserts)
            && (is_iterated || has_rows && !says(&["expect", "want"]))
    }

    /// Whether `part` is a decorator or attribute that adds a test case.
    fn is_case_mark(&self, part: Part<'a>) -> bool {
        Statement::new(self.codes[1], self.codes[1].of(part)).shows(Construct::AddsCase)
    }

    /// Whether an added statement leaves the test's meaning intact: it asserts, or touches nothing that the old test
    /// uses.
    fn is_harmless(&self, statement: Part<'a>) -> bool {
        let tokens = self.codes[1].of(statement);
        let is_known = |token: &Token| {
            token.kind == Lexeme::Word
                && !token.has_any(&[Tag::Receiver, Tag::TestHandle, Tag::Declare])
                && self.old.iter().any(|old_token| old_token.text == token.text)
        };
        let target = tokens
            .iter()
            .position(|token| token.has(Tag::Assign) || token.is_any(&["+=", "-=", "("]))
            .filter(|at| !tokens[*at].is("("));
        !tokens.iter().any(|token| token.has(Tag::AffectsLaterChecks))
            && match target {
                Some(sign) if !tokens[0].has(Tag::Keyword) => !tokens[..sign].iter().any(is_known),
                _ => {
                    tokens.iter().any(Token::asserts)
                        || !tokens.iter().any(is_known)
                        || tokens.iter().take(3).any(|token| token.has(Tag::HarmlessInTest))
                }
            }
    }
}
