use std::borrow::Cow;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

use switchback_events::{Edit, NodeId, RepoPath, RepoPathBuf};
use tree_sitter::{InputEdit, ParseOptions, ParseState, Parser, Point, QueryCursor, StreamingIterator, Tree};

use super::{component, outline};
use crate::{Dialect, Language, Node, Part, Role, plain_text};

/// The size limit for parsing, in bytes. Larger files are generated or vendored.
pub const LARGEST: usize = 2 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// One version of one file, parsed.
pub struct Source {
    pub path: RepoPathBuf,
    pub bytes: Arc<[u8]>,
    pub language: &'static Language,
    pub dialect: &'static Dialect,
    pub nodes: Vec<Node>,
    tree: Tree,
    errors: Vec<Range<usize>>,
    line_starts: Vec<usize>,
}

impl Source {
    /// Parses a file. Returns `None` if it has no grammar, is too large, or takes too long to parse.
    pub fn parse(path: &RepoPath, bytes: Arc<[u8]>) -> Option<Self> {
        let (language, dialect) = Dialect::of(path)?;
        Self::parse_as(path, language, dialect, bytes)
    }

    /// Parses code that is meant for this file. For a component, that is code without markup around it.
    pub(crate) fn parse_code(&self, code: &str) -> Option<Self> {
        let (language, own) = Dialect::of(&self.path)?;
        let plain = language.dialects.iter().find(|dialect| dialect.name == own.name).filter(|_| own.is_component);
        Self::parse_as(&self.path, language, plain.unwrap_or(own), code.as_bytes().into())
    }

    fn parse_as(
        path: &RepoPath,
        language: &'static Language,
        dialect: &'static Dialect,
        bytes: Arc<[u8]>,
    ) -> Option<Self> {
        let tree = parse(dialect, &for_grammar(language, dialect, &bytes), None)?;
        let mut source = Self::new(path, language, dialect, tree, bytes);
        source.nodes = outline::nodes(&source);
        Some(source)
    }

    /// A file that has no grammar, as regions of lines. `None` if it is large, or is not text.
    pub fn text_file(path: &RepoPath, bytes: Arc<[u8]>) -> Option<Self> {
        if bytes.len() > LARGEST || bytes.contains(&0) {
            return None;
        }
        let mut source = Self::new(
            path,
            &plain_text::LANGUAGE,
            &plain_text::DIALECT,
            parse(&plain_text::DIALECT, b"", None)?,
            bytes,
        );
        source.nodes = outline::regions(&source);
        Some(source)
    }

    fn new(
        path: &RepoPath,
        language: &'static Language,
        dialect: &'static Dialect,
        tree: Tree,
        bytes: Arc<[u8]>,
    ) -> Self {
        let first = if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let text = with_line_feeds(language, &bytes);
        let later = text.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(at, _)| at + 1);
        let line_starts = [first].into_iter().chain(later).collect();
        let errors = outline::errors(tree.root_node());
        Self { path: path.to_owned(), bytes, language, dialect, nodes: Vec::new(), tree, errors, line_starts }
    }

    pub fn root(&self) -> Part<'_> {
        self.tree.root_node()
    }

    /// Where the file does not parse.
    pub fn errors(&self) -> &[Range<usize>] {
        &self.errors
    }

    /// Whether the file parses after `edits`. Existing errors away from the edits are tolerated: the file may have two
    /// faults, or use syntax newer than the grammar.
    pub fn parses_after(&self, edits: &[Edit]) -> bool {
        let Some(new) = Edit::apply(&self.bytes, edits) else { return false };
        if *self.language == plain_text::LANGUAGE {
            return true;
        }
        let [before, new] = [&self.bytes[..], &new[..]].map(|bytes| for_grammar(self.language, self.dialect, bytes));
        let change = Edit::between(&self.path, &before, &new);
        let start = change.range.start;
        let old_end = change.range.end;
        let new_end = change.range.start + change.text.len();
        let mut old = self.tree.clone();
        old.edit(&InputEdit {
            start_byte: start,
            old_end_byte: old_end,
            new_end_byte: new_end,
            start_position: point(&before[..start]),
            old_end_position: point(&before[..old_end]),
            new_end_position: point(&new[..new_end]),
        });
        // Parse incrementally only if the old tree has no errors, since the results of error recovery must not be
        // reused.
        let Some(tree) = parse(self.dialect, &new, self.errors.is_empty().then_some(&old)) else { return false };
        let errors = outline::errors(tree.root_node());
        errors.len() <= self.errors.len() && !errors.iter().any(|error| error.start <= new_end && start <= error.end)
    }

    pub fn id(&self, node: &Node) -> NodeId {
        NodeId { path: self.path.clone(), symbol: node.symbol.clone(), nth: node.nth }
    }

    /// Decodes a range of bytes as text. The decoding is lossy, so the result must not be written back.
    pub fn slice(&self, range: Range<usize>) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes[range])
    }

    /// A node's text, if it is UTF-8.
    pub fn text(&self, node: &Node) -> Option<&str> {
        str::from_utf8(&self.bytes[node.range.clone()]).ok()
    }

    /// A function's signature without its layout.
    pub fn compact_signature(&self, node: &Node) -> Option<String> {
        Some(self.signature(node)?.split('{').next()?.split_whitespace().collect())
    }

    /// The lines of a node up to where its body starts.
    pub fn signature(&self, node: &Node) -> Option<String> {
        let lines: Vec<_> = self.text(node)?.lines().collect();
        let end = lines.iter().position(|line| line.trim_end().ends_with([':', '{'])).unwrap_or(0);
        Some(lines.get(..=end)?.join("\n"))
    }

    /// The index of the smallest node that holds a byte.
    pub fn index_at(&self, offset: usize) -> Option<usize> {
        let before = &self.nodes[..self.nodes.partition_point(|node| node.range.start <= offset)];
        before.iter().rposition(|node| node.range.contains(&offset))
    }

    /// Every part that lies in a node, outer ones first.
    pub fn parts(&self, node: &Node) -> impl Iterator<Item = Part<'_>> {
        let range = node.range.clone();
        let mut cursor = self.root().walk();
        // Jump to the first child that reaches the node, since a file can have thousands before it.
        let touching = std::iter::successors(Some(self.root()), move |_| {
            let mut has_moved = if cursor.node().start_byte() < range.start {
                cursor.goto_first_child_for_byte(range.start).is_some()
            } else {
                cursor.goto_first_child()
            };
            while !has_moved {
                has_moved = cursor.goto_next_sibling();
                if !has_moved && !cursor.goto_parent() {
                    return None;
                }
            }
            Some(cursor.node()).filter(|part| part.start_byte() <= range.end)
        });
        let range = node.range.clone();
        touching.filter(move |part| range.start <= part.start_byte() && part.end_byte() <= range.end)
    }

    /// The parts within `range` that play a role, by position. Only [`Source::steps`] has statements.
    pub fn roles(&self, range: Range<usize>) -> Vec<(Role, Part<'_>)> {
        self.captures(range, false)
    }

    pub(crate) fn captures(&self, range: Range<usize>, with_steps: bool) -> Vec<(Role, Part<'_>)> {
        let (query, roles) = self.dialect.query(&self.language.syntax, with_steps);
        let mut cursor = QueryCursor::new();
        cursor.set_byte_range(range.clone()).set_max_start_depth(Some(200));
        let mut matches = cursor.matches(query, self.root(), &*self.bytes);
        let mut found = Vec::new();
        while let Some(matched) = matches.next() {
            found.extend(
                matched.captures().iter().filter_map(|capture| Some((roles[capture.index as usize]?, capture.node))),
            );
        }
        found.retain(|(_, part)| range.start <= part.start_byte() && part.end_byte() <= range.end && !part.is_extra());
        found.sort_by_key(|(role, part)| (part.start_byte(), part.end_byte(), part.id(), *role as u8));
        found.dedup_by_key(|(role, part)| (*role, part.id()));
        found
    }

    /// The parts within `range` that play one role.
    pub fn with(&self, role: Role, range: Range<usize>) -> Vec<Part<'_>> {
        self.roles(range).into_iter().filter(|(found, _)| *found == role).map(|(_, part)| part).collect()
    }

    /// The runnable examples in the file's documentation.
    pub fn examples(&self) -> Vec<String> {
        (self.language.testing.examples)(&String::from_utf8_lossy(&self.bytes))
    }

    pub fn line_count(&self) -> usize {
        self.line_starts.len()
    }

    /// Returns the number of the line that contains `offset`. Lines count from 1.
    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset).max(1)
    }

    pub fn line_start(&self, line: usize) -> usize {
        self.line_starts.get(line.saturating_sub(1)).copied().unwrap_or(self.bytes.len())
    }

    /// The offset of the line's end, before `\n`, `\r\n` or `\r`.
    pub fn line_end(&self, line: usize) -> usize {
        self.line_start(line) + self.line(line).len()
    }

    pub fn line(&self, line: usize) -> &[u8] {
        let whole = &self.bytes[self.line_start(line)..self.line_start(line.max(1) + 1)];
        let line = whole.strip_suffix(b"\n").unwrap_or(whole);
        line.strip_suffix(b"\r").unwrap_or(line)
    }

    pub fn indent_of(&self, line: usize) -> &str {
        let line = self.line(line);
        str::from_utf8(&line[..line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()]).unwrap_or_default()
    }

    /// The line ending that the file uses at `line`.
    pub fn newline_at(&self, line: usize) -> &'static str {
        let ended = line.min(self.line_count() - 1);
        if self.bytes[self.line_end(ended)..].starts_with(b"\r\n") { "\r\n" } else { "\n" }
    }

    /// One level of indentation, as the file has it from `line` on, or else anywhere.
    pub fn indent_unit(&self, line: usize) -> &str {
        let opens = |line: &usize| {
            self.line(*line).trim_ascii_end().ends_with(b":") || self.line(*line).trim_ascii_end().ends_with(b"{")
        };
        let step = |line: usize| {
            let next = (line + 1..=self.line_count()).find(|next| !self.line(*next).trim_ascii().is_empty())?;
            self.indent_of(next).strip_prefix(self.indent_of(line)).filter(|step| !step.is_empty())
        };
        (line..=self.line_count()).chain(1..line).filter(opens).find_map(step).unwrap_or("    ")
    }

    /// Indents `code` to match `line`, using the file's line endings. In `code`, each leading tab is one more level
    /// than that line has.
    pub fn styled(&self, line: usize, code: &str) -> String {
        let indent = self.indent_of(line);
        let unit = self.indent_unit(line);
        code.lines()
            .map(|line| format!("{indent}{}", line.replace('\t', unit)))
            .collect::<Vec<_>>()
            .join(self.newline_at(line))
    }
}

/// What the grammar is given of a file. Offsets and lines are the same in both.
fn for_grammar<'a>(language: &Language, dialect: &Dialect, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    let mut text = with_line_feeds(language, bytes);
    if dialect.is_component && text.len() <= LARGEST {
        component::blank_markup(text.to_mut());
    }
    text
}

/// `bytes` with a line feed in place of each carriage return that ends a line by itself. The grammars know only line
/// feeds, and would take the code after `# comment\r` for more of the comment.
fn with_line_feeds<'a>(language: &Language, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    let mut text = Cow::Borrowed(bytes);
    if language.syntax.cr_ends_line && bytes.contains(&b'\r') {
        for at in (0..bytes.len()).filter(|at| bytes[*at] == b'\r' && bytes.get(at + 1) != Some(&b'\n')) {
            text.to_mut()[at] = b'\n';
        }
    }
    text
}

fn parse(dialect: &Dialect, bytes: &[u8], old: Option<&Tree>) -> Option<Tree> {
    if bytes.len() > LARGEST {
        return None;
    }
    let mut parser = Parser::new();
    parser.set_language(&(dialect.grammar)()).ok()?;
    let start = Instant::now();
    let mut watch = |_: &ParseState| {
        if start.elapsed() > Duration::from_secs(5) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut watch);
    parser.parse_with_options(&mut |at, _| bytes.get(at..).unwrap_or_default(), old, Some(options))
}

/// Returns the row and column at the end of `before`.
fn point(before: &[u8]) -> Point {
    let column = before.iter().rev().take_while(|byte| **byte != b'\n').count();
    Point::new(before.iter().filter(|byte| **byte == b'\n').count(), column)
}

/// `part` and all below it, outer ones first. It does not recurse, so no depth of nesting overflows the stack.
pub fn descendants(part: Part<'_>) -> impl Iterator<Item = Part<'_>> {
    walk(part, |_| true)
}

pub(crate) fn walk<'t>(part: Part<'t>, enter: impl Fn(&Part<'t>) -> bool) -> impl Iterator<Item = Part<'t>> {
    let mut cursor = part.walk();
    std::iter::successors(Some(part), move |current| {
        if !(enter(current) && cursor.goto_first_child()) {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return None;
                }
            }
        }
        Some(cursor.node())
    })
}
