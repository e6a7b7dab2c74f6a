//! Divides a file into the nodes that workers rewrite.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::{Part, Source, descendants};

/// Scopes nested deeper than this are one node.
const DEEPEST: usize = 16;

/// A definition or a top-level statement. What is nested in a function is part of that function.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    /// The dotted name within the file. A statement that defines nothing is `<module>`, or has its class's name.
    pub symbol: String,
    /// The node's index among the nodes with this symbol.
    pub nth: usize,
    pub kind: NodeKind,
    /// The node's bytes. They extend to whole lines if nothing else is on those lines, without the last line ending.
    pub range: Range<usize>,
    pub lines: RangeInclusive<usize>,
    /// Whether the node is a test, or is in a test-only scope. See [`crate::Language::testing`].
    pub test: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeKind {
    Function,
    /// A constant or variable.
    Value,
    /// A class, type or `impl`, which may hold other nodes.
    Type,
    /// A module within a file.
    Module,
    Import,
    Statement,
    /// Lines that do not parse, delimited by their indentation.
    Broken,
    /// Lines of a file that has no grammar.
    Region,
}

impl Node {
    /// Stands for a dot within one part of a symbol.
    pub const DOT_IN_NAME: &str = "\u{2024}";

    /// The last part of the symbol.
    pub fn name(&self) -> &str {
        self.symbol.rsplit('.').next().unwrap_or_default()
    }

    /// The symbol without its last part: `A.B` for `A.B.c`.
    pub fn scope(&self) -> &str {
        self.symbol.rsplit_once('.').map_or("", |(scope, _)| scope)
    }

    /// The name as the code spells it. A test's title may have dots, which a symbol keeps as another character.
    pub fn title(&self) -> String {
        self.name().replace(Self::DOT_IN_NAME, ".")
    }

    /// Whether other code can refer to it by its name.
    pub fn defines(&self) -> bool {
        !matches!(self.kind, NodeKind::Import | NodeKind::Statement | NodeKind::Region)
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.range.start <= other.range.start && other.range.end <= self.range.end && self != other
    }
}

/// A language's description of one part, from which a node is built.
pub(crate) struct Item<'t> {
    /// `None` for a part that is not a node itself, but may contain nodes.
    kind: Option<NodeKind>,
    name: String,
    test: bool,
    start: Option<usize>,
    body: Option<Part<'t>>,
}

impl<'t> Item<'t> {
    pub(crate) fn new(kind: NodeKind, name: String) -> Self {
        Self { kind: Some(kind), name, test: false, start: None, body: None }
    }

    pub(crate) fn transparent(part: Part<'t>) -> Self {
        Self { kind: None, ..Self::new(NodeKind::Statement, String::new()).holding(Some(part)) }
    }

    pub(crate) fn kind(&self) -> NodeKind {
        self.kind.unwrap_or(NodeKind::Statement)
    }

    pub(crate) fn test(self, test: bool) -> Self {
        Self { test, ..self }
    }

    pub(crate) fn starting_at(self, start: Option<usize>) -> Self {
        Self { start, ..self }
    }

    pub(crate) fn holding(self, body: Option<Part<'t>>) -> Self {
        Self { body, ..self }
    }
}

pub(crate) fn name_of(part: Option<Part<'_>>, bytes: &[u8]) -> String {
    part.map(|part| String::from_utf8_lossy(&bytes[part.byte_range()]).into_owned()).unwrap_or_default()
}

/// The nodes of a file, by position; a node comes before those that it holds.
pub(crate) fn nodes(source: &Source) -> Vec<Node> {
    let mut nodes = Vec::new();
    collect(source, source.root(), "", false, 0, &mut nodes);
    for line in source.errors().iter().take(20).map(|error| source.line_of(error.start)) {
        if !nodes.iter().any(|node| node.kind == NodeKind::Broken && node.lines.contains(&line)) {
            let mut broken = chunk(source, line);
            broken.test = nodes.iter().any(|node| node.test && node.lines.contains(&line));
            let overlaps = |node: &Node| node.range.start < broken.range.end && broken.range.start < node.range.end;
            nodes.retain(|node| {
                !overlaps(node) || matches!(node.kind, NodeKind::Type | NodeKind::Module) && node.contains(&broken)
            });
            nodes.push(broken);
        }
    }
    if source.dialect.is_component {
        nodes.extend(markup(source));
    }
    if nodes.is_empty() {
        // Even an empty module is somewhere to put a missing definition.
        nodes.push(node(
            source,
            "<module>".into(),
            NodeKind::Statement,
            source.line_start(1)..source.bytes.trim_ascii_end().len(),
        ));
    }
    nodes.sort_by_key(|node| (node.range.start, std::cmp::Reverse(node.range.end)));
    let mut seen: HashMap<String, usize> = HashMap::new();
    for node in &mut nodes {
        node.nth = *seen.entry(node.symbol.clone()).and_modify(|count| *count += 1).or_default();
    }
    nodes
}

/// Divides a file without a grammar into regions.
pub(crate) fn regions(source: &Source) -> Vec<Node> {
    let last = source.line_of(source.bytes.trim_ascii_end().len());
    let regions = split(source, Source::FILE, 1..=last).into_iter().enumerate();
    regions.map(|(nth, region)| Node { nth, ..region }).collect()
}

/// The regions of a component that are outside its scripts and their tags.
fn markup(source: &Source) -> Vec<Node> {
    let mut nodes = Vec::new();
    let mut first = 1;
    for script in source.scripts() {
        nodes.extend(split(source, Source::MARKUP, first..=source.line_of(script.start) - 1));
        first = source.line_of(script.end) + 1;
    }
    nodes.extend(split(source, Source::MARKUP, first..=source.line_of(source.bytes.trim_ascii_end().len())));
    nodes.retain(|node| !source.bytes[node.range.clone()].trim_ascii().is_empty());
    nodes
}

/// A few lines are one region. More are split, at blank lines if there are any.
fn split(source: &Source, symbol: &str, lines: RangeInclusive<usize>) -> Vec<Node> {
    const LONGEST: usize = 120;
    let mut nodes = Vec::new();
    let (mut first, end) = lines.into_inner();
    while first <= end {
        let blank = (first + LONGEST / 2..first + LONGEST).rfind(|line| source.line(line + 1).trim_ascii().is_empty());
        let last = if end < first + LONGEST { end } else { blank.unwrap_or(first + LONGEST - 1) };
        nodes.push(node(source, symbol.into(), NodeKind::Region, source.line_start(first)..source.line_end(last)));
        first = last + 1;
    }
    nodes
}

fn collect(source: &Source, parent: Part<'_>, scope: &str, in_test: bool, depth: usize, nodes: &mut Vec<Node>) {
    for part in parent.named_children(&mut parent.walk()) {
        let Some(item) = (source.language.syntax.item)(part, &source.bytes) else { continue };
        let symbol = [scope, &item.name].into_iter().filter(|name| !name.is_empty()).collect::<Vec<_>>().join(".");
        let test = in_test || item.test;
        if let Some(kind) = item.kind {
            let shown = if symbol.is_empty() { "<module>".into() } else { symbol.clone() };
            nodes.push(Node {
                test,
                ..node(source, shown, kind, item.start.unwrap_or(part.start_byte())..code_end(part))
            });
        }
        if let Some(body) = item.body.filter(|_| depth < DEEPEST) {
            collect(source, body, &symbol, test, depth + 1, nodes);
        }
    }
}

/// Where a part's code ends. The Python grammar gives a block the comments that follow it.
fn code_end(part: Part<'_>) -> usize {
    let lasts = std::iter::successors(Some(part), |part| {
        part.children(&mut part.walk()).filter(|child| !child.is_extra()).last()
    });
    lasts.last().map_or(part.end_byte(), |leaf| leaf.end_byte())
}

fn node(source: &Source, symbol: String, kind: NodeKind, range: Range<usize>) -> Node {
    let mut range = range.start..range.end.max(range.start);
    let lines = source.line_of(range.start)..=source.line_of(range.end);
    let start = source.line_start(*lines.start()).min(range.start);
    let end = source.line_end(*lines.end()).max(range.end);
    if source.bytes[start..range.start].trim_ascii_end().is_empty() {
        range.start = start;
    }
    let rest = source.bytes[range.end..end].trim_ascii_start();
    if rest.is_empty() || rest.starts_with(source.language.syntax.comment.as_bytes()) {
        range.end = end;
    }
    Node { symbol, nth: 0, kind, range, lines, test: false }
}

/// Builds a `Broken` node for the definition, or else the top-level statement, that `line` seems to be in.
fn chunk(source: &Source, line: usize) -> Node {
    let text = |line: usize| String::from_utf8_lossy(source.line(line));
    let depth = |line: usize| source.indent_of(line).len();
    let is_code = |line: &usize| {
        !text(*line).trim().is_empty() && !text(*line).trim().starts_with(source.language.syntax.comment)
    };
    let continues =
        |line: usize| text(line).trim().starts_with([')', ']', '}', '{']) || text(line).trim().starts_with("where");
    // The line itself, then each line above that is indented less than the one before.
    let mut outer: Vec<usize> = Vec::new();
    for above in (1..=line).rev().filter(is_code).filter(|above| !continues(*above)) {
        if outer.last().is_none_or(|inner| depth(above) < depth(*inner)) {
            outer.push(above);
        }
    }
    let heading = |line: &usize| source.language.syntax.heading(&text(*line)).map(str::to_owned);
    let first = outer.iter().find(|line| heading(line).is_some()).or(outer.last()).copied().unwrap_or(line);
    let below = (first + 1..=source.line_count()).filter(is_code);
    let last = below.take_while(|below| {
        *below <= line || depth(*below) > depth(first) || depth(*below) == depth(first) && continues(*below)
    });
    let names: Vec<_> = outer.iter().rev().filter(|line| **line <= first).filter_map(heading).collect();
    let symbol = if names.is_empty() { "<module>".into() } else { names.join(".") };
    node(source, symbol, NodeKind::Broken, source.line_start(first)..source.line_end(last.last().unwrap_or(first)))
}

/// The places where a tree does not follow its grammar. A missing token has an empty range.
pub(crate) fn errors(root: Part<'_>) -> Vec<Range<usize>> {
    if !root.has_error() {
        return Vec::new();
    }
    let place = |error: Part<'_>| {
        // Error recovery may put a lot of valid code into one error node. The fault is then where that code ends.
        let stray = error
            .children(&mut error.walk())
            .find(|child| !child.is_named() || child.child_count() == 0 && !child.is_extra());
        stray.map_or(error.start_byte(), |child| child.start_byte())..error.end_byte()
    };
    let found: Vec<_> = descendants(root).filter(|part| part.is_error() || part.is_missing()).map(place).collect();
    // A missing token that the grammar hides has no node of its own, so use the smallest part that has the error.
    let hidden = || descendants(root).filter(Part::has_error).last().map(|part| part.byte_range());
    if found.is_empty() { hidden().into_iter().collect() } else { found }
}
