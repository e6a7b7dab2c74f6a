//! The places where a statement can be added so that it runs whenever the code there does.

use std::borrow::Cow;
use std::ops::Range;

use crate::{Insertion, Node, NodeKind, Part, Role, Source};

/// A sequence of statements, or the single expression of an arrow function.
pub struct Body<'a> {
    pub part: Part<'a>,
    /// The byte range from the first to the last position at which a statement can be inserted.
    pub inside: Range<usize>,
    /// Whether the body is a bare expression, which needs braces and a `return` before it can take a statement.
    pub is_bare: bool,
    /// The lines that run when this body does: all of its lines that are not wholly inside a nested body.
    pub lines: Vec<usize>,
}

impl Body<'_> {
    /// The insertions that make `statement` the first of a body with braces, or of a bare one.
    pub(crate) fn starting_with(&self, statement: &str) -> Vec<Insertion> {
        if self.is_bare {
            vec![(self.inside.start, format!("{{{statement} return ")), (self.inside.end, "}".into())]
        } else {
            vec![(self.inside.start, statement.into())]
        }
    }
}

impl Source {
    /// The outermost body of each function, in order, except for those evaluated at compile time.
    pub fn function_bodies(&self) -> Vec<Body<'_>> {
        let constants = self.with(Role::Constant, 0..self.bytes.len());
        let body_of = |node: &Node| {
            let function = self.parts(node).find(|part| self.language.syntax.functions.contains(&part.kind()))?;
            let part = function.child_by_field_name("body")?;
            let is_constant = constants.iter().any(|constant| constant.byte_range().contains(&part.start_byte()));
            let is_block = part.kind().ends_with("block") || part.kind().ends_with("body");
            self.body(part, !is_block).filter(|_| !is_constant)
        };
        self.nodes.iter().filter(|node| node.kind == NodeKind::Function).filter_map(body_of).collect()
    }

    /// The file's lines without its [`Source::function_bodies`], the `left_out` nodes and blank lines. Two versions for
    /// which this is equal differ only in what their functions do.
    pub fn outside_bodies(&self, left_out: &[&Node]) -> Vec<String> {
        let mut cuts: Vec<_> = self.function_bodies().iter().map(|body| body.part.byte_range()).collect();
        cuts.extend(left_out.iter().map(|node| node.range.clone()));
        cuts.sort_by_key(|cut| cut.start);
        let mut text = String::new();
        let mut at = 0;
        for cut in cuts {
            text += &self.slice(at..cut.start.max(at));
            at = at.max(cut.end);
        }
        text += &self.slice(at..self.bytes.len());
        text.lines().map(str::trim_end).filter(|line| !line.is_empty()).map(String::from).collect()
    }

    /// Returns the bodies in a node, outer ones first, except for those evaluated at compile time. Only for languages
    /// with braces.
    pub fn bodies(&self, node: &Node) -> Vec<Body<'_>> {
        let roles = self.roles(node.range.clone());
        let is_constant =
            |at| roles.iter().any(|(role, span)| *role == Role::Constant && span.byte_range().contains(&at));
        let is_arrow = |part: Part<'_>| part.parent().is_some_and(|parent| parent.kind() == "arrow_function");
        let mut bodies: Vec<_> = roles
            .iter()
            .filter(|(role, part)| *role == Role::Block || *role == Role::Result && is_arrow(*part))
            .filter(|(_, part)| !is_constant(part.start_byte()))
            .filter_map(|(role, part)| self.body(*part, *role == Role::Result))
            .collect();
        bodies.sort_by_key(|body| (body.part.start_byte(), std::cmp::Reverse(body.part.end_byte())));
        for at in 0..bodies.len() {
            let (body, later) = bodies[at..].split_first_mut().expect("it is in range");
            let nested: Vec<_> = later.iter().take_while(|other| other.inside.start < body.inside.end).collect();
            body.lines.retain(|line| {
                let start = self.line_start(*line);
                let text = self.line(*line);
                let first = start + self.indent_of(*line).len();
                let last = start + text.trim_ascii_end().len();
                !nested.iter().any(|other| other.inside.start <= first && last <= other.inside.end)
            });
        }
        bodies
    }

    /// The function whose outermost body this is.
    pub(crate) fn function_of<'a>(&self, body: &Body<'a>) -> Option<Part<'a>> {
        let mut above = std::iter::successors(body.part.parent(), Part::parent);
        above.find(|part| part.kind() != "block").filter(|part| self.language.syntax.functions.contains(&part.kind()))
    }

    /// If a body's function is an argument, the text of that call up to the body.
    pub(crate) fn call_before(&self, body: &Body<'_>) -> Option<Cow<'_, str>> {
        let call = self.function_of(body)?.parent()?.parent().filter(|part| part.kind() == "call_expression")?;
        Some(self.slice(call.start_byte()..body.part.start_byte()))
    }

    fn body<'a>(&self, part: Part<'a>, is_bare: bool) -> Option<Body<'a>> {
        let text = |part: Part<'_>| self.bytes[part.byte_range()].trim_ascii_end();
        let mut inside = part.start_byte()..part.start_byte() + text(part).len();
        let lines = (self.line_of(inside.start)..=self.line_of(inside.end)).collect();
        if !is_bare && part.child(0)?.kind() == "{" {
            inside = inside.start + 1..part.end_byte() - 1;
        }
        // A constructor call such as `super()`, an inner attribute or a `"use strict"` directive has to stay first.
        let opens = |child: &Part<'_>| {
            matches!(child.kind(), "explicit_constructor_invocation" | "inner_attribute_item")
                || text(*child).get(1..).is_some_and(|rest| rest.starts_with(b"use "))
        };
        let mut cursor = part.walk();
        let opening =
            part.named_children(&mut cursor).filter(|child| !is_bare && !child.is_extra()).take_while(opens).last();
        inside.start = opening.map_or(inside.start, |opening| opening.end_byte());
        (!part.has_error()).then_some(Body { part, inside, is_bare, lines })
    }
}
