//! Turns a worker's new text for a node into edits of the file.

use std::fmt;
use std::ops::RangeInclusive;

use switchback_events::Edit;

use crate::syntax::indent::{reindent, with_line_ends};
use crate::{Language, Node, NodeKind, Source};

/// Why a worker's text is not used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    DoesNotParse,
    NotADefinition,
    NotUtf8,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DoesNotParse => "it does not parse",
            Self::NotADefinition => "it holds no definition",
            Self::NotUtf8 => "the file is not UTF-8, so there is no telling how to write that text in it",
        })
    }
}

/// One definition, import or statement of a reply.
struct ReplyNode<'a> {
    fragment: &'a Source,
    node: &'a Node,
}

impl Source {
    /// Replaces `node` with `reply`, which may be at any indentation and may bring imports and helpers along. An
    /// empty reply deletes the node. The edits are known to parse.
    pub fn rewrite(&self, node: &Node, reply: &str) -> Result<Vec<Edit>, Refusal> {
        let old = self.text(node).ok_or(Refusal::NotUtf8)?;
        if !reply.is_ascii() && str::from_utf8(&self.bytes).is_err() {
            return Err(Refusal::NotUtf8);
        }
        let lines = reply.trim_start_matches('\u{feff}').trim_end().lines().skip_while(|line| line.trim().is_empty());
        let reply = lines.collect::<Vec<_>>().join("\n");
        let is_whole_file = node.kind == NodeKind::Region && node.symbol == Self::FILE;
        if is_whole_file && (Language::of(&self.path).is_some() || self.bytes.is_empty()) {
            return self.merge_reply(&reply);
        } else if node.kind == NodeKind::Region {
            let text = with_line_ends(&reply, old, self.newline_at(*node.lines.start())).into();
            return Ok(vec![self.narrowed(Edit { path: self.path.clone(), range: node.range.clone(), text })]);
        }
        // If the reply was trimmed, only its first line has lost its indentation. Try it both ways, and keep the one
        // that changes least.
        let indent = self.indent_of(*node.lines.start());
        let untrimmed = (!indent.is_empty() && !reply.starts_with([' ', '\t'])).then(|| format!("{indent}{reply}"));
        let kept = |edits: &Vec<Edit>| {
            let lines = edits.iter().flat_map(|edit| edit.text.split(|byte| *byte == b'\n'));
            lines.filter(|line| old.lines().any(|old| old.as_bytes() == line.trim_ascii_end())).count()
        };
        let edits = match (self.place(node, &reply), untrimmed.and_then(|reply| self.place(node, &reply).ok())) {
            (Ok(plain), Some(other)) if kept(&other) > kept(&plain) => other,
            (Err(_), Some(other)) => other,
            (plain, _) => plain?,
        };
        Ok(edits
            .into_iter()
            .map(|edit| self.narrowed(edit))
            .filter(|edit| !edit.range.is_empty() || !edit.text.is_empty())
            .collect())
    }

    /// Adds `code` after `node`, at its indentation.
    pub fn insert_after(&self, node: &Node, code: &str) -> Result<Vec<Edit>, Refusal> {
        let fragment = self.fragment(code.trim_matches(['\r', '\n']))?;
        let line = *node.lines.start();
        let text = self.fit(&fragment, body(&fragment), line, "");
        let gap = "\n".repeat(if self.indent_of(line).is_empty() { self.language.syntax.gap } else { 1 } + 1);
        self.checked(vec![self.insertion(node.range.end, line, &format!("{gap}{text}"))])
    }

    /// Adds a line among the imports that come before `node`.
    pub fn import(&self, node: &Node, statement: &str) -> Edit {
        let nodes = || self.nodes.iter().filter(|node| node.kind != NodeKind::Region);
        let top = |top_level: &&Node| {
            self.indent_of(*top_level.lines.start()).is_empty() && top_level.range.start <= node.range.start
        };
        let leading = nodes().filter(top).take_while(|other| other.kind == NodeKind::Import && *other != node).last();
        match (leading, nodes().next()) {
            (Some(last), _) => self.insertion(last.range.end, *last.lines.end(), &format!("\n{statement}")),
            (None, first) => {
                let line = first.map_or(1, |first| self.lead_start(first));
                let gap = if first.is_some_and(|first| first.kind == NodeKind::Import) {
                    0
                } else {
                    self.language.syntax.gap
                };
                self.insertion(self.line_start(line), line, &format!("{statement}{}", "\n".repeat(gap + 1)))
            }
        }
    }

    fn place(&self, node: &Node, reply: &str) -> Result<Vec<Edit>, Refusal> {
        if reply.is_empty() {
            let range =
                self.line_start(self.lead_start(node)).min(node.range.start)..self.line_start(node.lines.end() + 1);
            return self.checked(vec![Edit { path: self.path.clone(), range, text: Vec::new() }]);
        }
        let fragments = self.fragments(node, reply)?;
        let pieces: Vec<_> = fragments.iter().flat_map(|fragment| pieces(fragment, node)).collect();
        let mut edits = Vec::new();
        let is_definition = matches!(node.kind, NodeKind::Function | NodeKind::Type | NodeKind::Module);
        // In a module within a file, the file's imports are out of scope.
        let in_module = self.ancestors(node).any(|ancestor| ancestor.kind == NodeKind::Module);
        let hoisted = if node.kind == NodeKind::Import {
            0
        } else {
            pieces.iter().take_while(|piece| piece.node.kind == NodeKind::Import).count()
        };
        let (imports, rest) = pieces.split_at(hoisted);
        for piece in imports.iter() {
            let statement = reindent(piece.fragment, piece.node.lines.clone(), "", self.indent_unit(1), "");
            if !self
                .nodes
                .iter()
                .any(|node| node.kind == NodeKind::Import && self.text(node).map(str::trim) == Some(&statement))
            {
                edits.push(if in_module { self.helper(node, piece) } else { self.import(node, &statement) });
            }
        }
        if let (false, Some(last)) = (is_definition, fragments.last()) {
            let (own, helpers): (Vec<_>, Vec<_>) = rest.iter().partition(|piece| std::ptr::eq(piece.fragment, last));
            let first = own.first().ok_or(Refusal::NotADefinition)?;
            let start = if hoisted == 0 { *body(last).start() } else { last.lead_start(first.node) };
            edits.extend(helpers.iter().map(|piece| self.helper(node, piece)));
            edits.push(self.replacement(node, last, start..=*body(last).end()));
            return self.checked(edits);
        }
        // If the worker renamed the node, use the reply's last definition of the same kind.
        let same_kind = |piece: &ReplyNode<'_>| piece.node.kind == node.kind;
        let main = rest
            .iter()
            .rposition(|piece| same_kind(piece) && piece.node.name() == node.name())
            .or(rest.iter().rposition(same_kind));
        let main = main.ok_or(Refusal::NotADefinition)?;
        for (index, piece) in
            rest.iter().enumerate().filter(|(index, piece)| *index <= main || piece.node.kind == NodeKind::Function)
        {
            let namesakes: Vec<_> =
                self.nodes.iter().filter(|other| other.symbol == self.symbol_for(node, piece)).collect();
            match namesakes[..] {
                _ if index == main => edits.push(self.replacement(
                    node,
                    piece.fragment,
                    piece.fragment.lead_start(piece.node)..=*piece.node.lines.end(),
                )),
                [known] if known != node && !known.contains(node) && known.kind == piece.node.kind => {
                    edits.push(self.replacement(known, piece.fragment, piece.node.lines.clone()));
                }
                _ => edits.push(self.helper(node, piece)),
            }
        }
        self.checked(edits)
    }

    /// Parses the reply as one fragment, or as two if the node is indented more than the helpers before it.
    fn fragments(&self, node: &Node, reply: &str) -> Result<Vec<Source>, Refusal> {
        let whole = self.fragment(reply);
        let holds_node = |parsed: &Source| parsed.nodes.iter().any(|other| other.name() == node.name());
        let lines: Vec<_> = reply.lines().collect();
        let heading = lines.iter().position(|line| match node.kind {
            NodeKind::Value => line.trim_start().starts_with(node.name()),
            _ => {
                self.language.syntax.may_define(line) == Some(node.name())
                    && (self.language.syntax.heading(line).is_some() || line.contains('(') && !line.contains('='))
            }
        });
        let depth = |line: &str| line.len() - line.trim_start().len();
        let Some(heading) =
            heading.filter(|at| !whole.as_ref().is_ok_and(holds_node) || depth(lines[*at]) != depth(lines[0]))
        else {
            return Ok(vec![whole?]);
        };
        let is_lead = |line: &&&str| {
            self.language.syntax.preamble_prefixes.iter().any(|lead| line.trim_start().starts_with(lead))
        };
        let (before, after) = lines.split_at(heading - lines[..heading].iter().rev().take_while(is_lead).count());
        match (self.fragment(&before.join("\n")), self.fragment(&after.join("\n"))) {
            _ if whole.as_ref().is_ok_and(|whole| whole.nodes.iter().any(|other| other.symbol == node.symbol)) => {
                Ok(vec![whole?])
            }
            (Ok(before), Ok(after)) => Ok(vec![before, after]),
            _ => Ok(vec![whole?]),
        }
    }

    /// Parses `code` on its own, after an added first line that makes its indentation legal.
    fn fragment(&self, code: &str) -> Result<Source, Refusal> {
        let opening = if code.starts_with([' ', '\t']) && !self.language.syntax.indented.is_empty() {
            self.language.syntax.indented
        } else {
            "\n"
        };
        let parse = |opening: &str, closing: &str| {
            let text = format!("{opening}{}{closing}", code.replace("\r\n", "\n"));
            self.parse_code(&text).filter(|parsed| parsed.errors().is_empty())
        };
        // `name(a) {…}` may also parse as a call and a block.
        let is_loose = |parsed: &Source| parsed.nodes.iter().all(|node| node.kind == NodeKind::Statement);
        let as_member = || parse(&format!("{}\n", self.language.syntax.class_opening?), "\n}");
        match parse(opening, "") {
            Some(plain) if is_loose(&plain) => as_member()
                .filter(|parsed| parsed.nodes.iter().any(|node| node.kind == NodeKind::Function))
                .or(Some(plain)),
            plain => plain.or_else(as_member),
        }
        .ok_or(Refusal::DoesNotParse)
    }

    fn ancestors<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(move |other| other.contains(node))
    }

    /// Whether a helper goes beside the node. Beside a method, only other methods do.
    fn is_sibling(&self, node: &Node, piece: &ReplyNode<'_>) -> bool {
        let signature = piece.fragment.signature(piece.node).unwrap_or_default();
        let is_method =
            ["(self", "(cls", "&self", "mut self", "Self", "staticmethod"].iter().any(|mark| signature.contains(mark));
        is_method
            || !self.language.syntax.free_functions
            || piece.node.symbol.contains('.')
            || self.ancestors(node).all(|ancestor| ancestor.kind != NodeKind::Type)
    }

    fn symbol_for(&self, node: &Node, piece: &ReplyNode<'_>) -> String {
        // If neither is inside a class, the piece's own symbol is already complete.
        if self.ancestors(node).next().is_none() && piece.fragment.ancestors(piece.node).next().is_none() {
            return piece.node.symbol.clone();
        }
        let scope = node.symbol.strip_suffix(node.name()).filter(|_| self.is_sibling(node, piece));
        format!("{}{}", scope.unwrap_or_default(), piece.node.name())
    }

    /// Puts a piece before the node, or before the class around it.
    fn helper(&self, node: &Node, piece: &ReplyNode<'_>) -> Edit {
        let anchor = if self.is_sibling(node, piece) { node } else { self.ancestors(node).last().unwrap_or(node) };
        let line = self.lead_start(anchor);
        let text = self.fit(piece.fragment, piece.fragment.lead_start(piece.node)..=*piece.node.lines.end(), line, "");
        let gap = if self.indent_of(line).is_empty() { self.language.syntax.gap } else { 1 };
        self.insertion(self.line_start(line), line, &format!("{text}{}", "\n".repeat(gap + 1)))
    }

    fn replacement(&self, node: &Node, fragment: &Source, lines: RangeInclusive<usize>) -> Edit {
        let line = *node.lines.start();
        let old = self.text(node).unwrap_or_default();
        // Comments and attributes that the file already has above the node are not repeated.
        let above: Vec<_> = (self.lead_start(node)..line).map(|number| self.line(number).trim_ascii()).collect();
        let first =
            lines.clone().find(|line| !above.contains(&fragment.line(*line).trim_ascii())).unwrap_or(*lines.start());
        let text = self.fit(fragment, first..=*lines.end(), line, &old.replace("\r\n", "\n"));
        let text = if node.range.start == self.line_start(line) { &text } else { text.trim_start() };
        Edit {
            path: self.path.clone(),
            range: node.range.clone(),
            text: with_line_ends(text, old, self.newline_at(line)).into(),
        }
    }

    fn fit(&self, fragment: &Source, lines: RangeInclusive<usize>, at: usize, original: &str) -> String {
        reindent(fragment, lines, self.indent_of(at), self.indent_unit(at), original)
    }

    fn insertion(&self, at: usize, line: usize, text: &str) -> Edit {
        Edit { path: self.path.clone(), range: at..at, text: text.replace('\n', self.newline_at(line)).into() }
    }

    /// Returns the first line of the comments and attributes directly above a node. A shebang, an encoding line or a
    /// `//!` comment belongs to the file, and is not included.
    pub(crate) fn lead_start(&self, node: &Node) -> usize {
        let is_lead = |line: &usize| {
            let text = String::from_utf8_lossy(self.line(*line));
            let of_file =
                ["#!", "//!"].iter().any(|mark| text.starts_with(mark)) || *line <= 2 && text.contains("coding");
            !of_file && self.language.syntax.preamble_prefixes.iter().any(|lead| text.trim_start().starts_with(lead))
        };
        (1..*node.lines.start()).rev().take_while(is_lead).last().unwrap_or(*node.lines.start())
    }

    fn narrowed(&self, edit: Edit) -> Edit {
        let inner = Edit::between(&self.path, &self.bytes[edit.range.clone()], &edit.text);
        Edit { range: edit.range.start + inner.range.start..edit.range.start + inner.range.end, ..inner }
    }

    fn checked(&self, edits: Vec<Edit>) -> Result<Vec<Edit>, Refusal> {
        if self.parses_after(&edits) { Ok(edits) } else { Err(Refusal::DoesNotParse) }
    }
}

/// The lines of a fragment after its opening.
fn body(fragment: &Source) -> RangeInclusive<usize> {
    2..=fragment.line_count() - usize::from(fragment.line(1).ends_with(b"{"))
}

/// Returns the outermost nodes of a fragment. If the fragment repeats the class around `target`, returns that class's
/// members instead.
fn pieces<'a>(fragment: &'a Source, target: &Node) -> Vec<ReplyNode<'a>> {
    let is_wrapper = |node: &Node| {
        *node.lines.start() == 1
            || matches!(node.kind, NodeKind::Type | NodeKind::Module)
                && target.symbol.starts_with(&format!("{}.", node.symbol))
    };
    let nodes: Vec<_> = fragment.nodes.iter().filter(|node| !is_wrapper(node)).collect();
    let outermost = nodes.iter().filter(|node| !nodes.iter().any(|other| other.contains(node)));
    outermost.map(|node| ReplyNode { fragment, node }).collect()
}
