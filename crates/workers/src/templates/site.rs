//! The node under repair, and the tools that every template uses on it.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use switchback_events::Edit;
use switchback_languages::{Idioms, NodeKind, Part, Role, Source, descendants};
use switchback_text as text;

use crate::{Proposal, Request};

/// The most proposals for one node. The smallest are kept.
const MOST_PROPOSALS: usize = 5000;
/// The most variables to try at one place. The nearest are chosen.
const MOST_VARIABLES: usize = 12;
/// The most lines of a long node to edit. The most suspect are chosen.
const MOST_LINES: usize = 120;

pub(super) struct TemplateSite<'a> {
    pub(super) request: &'a Request<'a>,
    pub(super) source: &'a Source,
    pub(super) idioms: &'static Idioms,
    roles: Vec<(Role, Part<'a>)>,
    has_role: HashSet<(Role, usize)>,
    /// Each variable, and each `self.field`, wherever it occurs.
    variables: Vec<Part<'a>>,
    /// What an edit on each line costs. Other lines are left alone.
    line_costs: HashMap<usize, f64>,
    proposals: RefCell<HashMap<Vec<Edit>, (f64, String)>>,
}

impl<'a> TemplateSite<'a> {
    pub(super) fn new(request: &'a Request<'a>) -> Self {
        let source = request.source;
        let node = request.node;
        // The nodes in a class or module are suspects of their own.
        let inner: Vec<_> = source.nodes.iter().filter(|other| node.contains(other)).collect();
        let mut roles = if node.kind == NodeKind::Broken { Vec::new() } else { source.roles(node.range.clone()) };
        roles.retain(|(_, part)| !inner.iter().any(|nested| nested.range.contains(&part.start_byte())));
        let has_role = roles.iter().map(|(role, part)| (*role, part.id())).collect();

        let mut site = Self {
            request,
            source,
            idioms: &source.language.idioms,
            roles,
            has_role,
            variables: Default::default(),
            line_costs: Default::default(),
            proposals: Default::default(),
        };

        let patterns =
            site.roles.iter().filter(|(role, _)| *role == Role::Binding).flat_map(|(_, pattern)| descendants(*pattern));
        let bound: HashSet<_> = patterns
            .filter(|pattern| {
                site.is_name(*pattern) && !site.text(*pattern).first().is_some_and(u8::is_ascii_uppercase)
            })
            .map(|pattern| site.text(pattern))
            .collect();
        let is_field = |part: Part<'_>| {
            site.is(Role::Access, part)
                && !site.is(Role::Callee, part)
                && part.named_child(0).is_some_and(|object| matches!(site.text(object), b"self" | b"this"))
        };
        let is_variable = |part: &Part<'_>| {
            site.is_name(*part) && bound.contains(site.text(*part)) && site.text(*part) != b"self" || is_field(*part)
        };
        site.variables = source.parts(node).filter(is_variable).collect();

        // A failure that was reported on a line, as by a compiler, points there even without coverage.
        let reported = |line: usize| {
            request
                .failures
                .iter()
                .flat_map(|frame| &frame.frames)
                .any(|frame| frame.path == source.path && frame.line == line)
        };
        let cost = |line: usize| match request.lines.is_empty() {
            true => Some(if reported(line) || node.kind == NodeKind::Value { 0.0 } else { 0.4 }),
            // A line without code of its own belongs to the statement before it.
            false => request
                .lines
                .range(..=line)
                .next_back()
                .filter(|(at, _)| line - **at <= 1)
                .map(|(at, score)| -1.5 * score.ln() + (line - at) as f64),
        };
        let mut costs: Vec<_> = node.lines.clone().filter_map(|line| Some((line, cost(line)?))).collect();
        costs.sort_by(|(_, a), (_, b)| a.total_cmp(b));
        site.line_costs = costs.into_iter().take(MOST_LINES).collect();
        site
    }

    /// The parts with a role that lie on a line worth editing, and are not absurdly long.
    pub(super) fn each(&self, role: Role) -> impl Iterator<Item = Part<'a>> {
        self.all(role).filter(|part| self.is_live(*part) && part.byte_range().len() < 2000).take(400)
    }

    pub(super) fn all(&self, role: Role) -> impl Iterator<Item = Part<'a>> {
        self.roles.iter().filter(move |(found, _)| *found == role).map(|(_, part)| *part)
    }

    pub(super) fn is(&self, role: Role, part: Part<'_>) -> bool {
        self.has_role.contains(&(role, part.id()))
    }

    pub(super) fn is_live(&self, part: Part<'_>) -> bool {
        self.line_costs.contains_key(&line(part))
    }

    pub(super) fn is_name(&self, part: Part<'_>) -> bool {
        part.kind() == "identifier" && !self.is(Role::Member, part) && !self.is(Role::Label, part)
    }

    pub(super) fn text(&self, part: Part<'_>) -> &'a [u8] {
        &self.source.bytes[part.byte_range()]
    }

    /// A part's text, in parentheses if it could otherwise bind differently next to an operator.
    pub(super) fn atom(&self, part: Part<'_>) -> Vec<u8> {
        let loose = [
            "operator",
            "binary",
            "unary",
            "conditional",
            "ternary",
            "arrow",
            "lambda",
            "cast",
            "range",
            "reference",
            "await",
            "closure",
            "_list",
        ];
        let is_loose = loose.iter().any(|kind| part.kind().contains(kind));
        fill(if is_loose { "($a)" } else { "$a" }, self.text(part), b"")
    }

    /// The `(left, operator, right)` of a binary operation.
    pub(super) fn operation(&self, part: Part<'a>) -> Option<(Part<'a>, Part<'a>, Part<'a>)> {
        let children: Vec<_> = part.children(&mut part.walk()).filter(|child| !child.is_extra()).collect();
        let [left, operator, right] = children[..] else { return None };
        self.is(Role::Operation, part).then_some((left, operator, right))
    }

    /// The uses of variables on the lines that are worth editing.
    pub(super) fn uses(&self) -> impl Iterator<Item = Part<'a>> {
        self.variables.iter().copied().filter(|part| self.is_live(*part)).take(400)
    }

    /// The variables that may exist at `part`, nearest first.
    pub(super) fn variables_at(&self, part: Part<'_>) -> Vec<&'a [u8]> {
        // A comprehension binds its variables after their use, so the whole line counts.
        let end = self.source.line_end(part.end_position().row + 1);
        let mut near: Vec<_> = self
            .variables
            .iter()
            .filter(|variable| variable.start_byte() < end || variable.child_count() > 0)
            .collect();
        near.sort_by_key(|variable| variable.start_byte().abs_diff(part.start_byte()));
        let mut seen = HashSet::new();
        near.into_iter()
            .map(|variable| self.text(*variable))
            .filter(|name| seen.insert(*name))
            .take(MOST_VARIABLES)
            .collect()
    }

    /// The variables that are used within `range`.
    pub(super) fn variables_in(&self, range: Range<usize>) -> Vec<&'a [u8]> {
        let mut seen = HashSet::new();
        let within = self
            .variables
            .iter()
            .filter(|variable| range.contains(&variable.start_byte()))
            .map(|variable| self.text(*variable));
        within.filter(|name| seen.insert(*name)).take(MOST_VARIABLES).collect()
    }

    pub(super) fn replace(&self, part: Part<'_>, new: &[u8], size: f64) {
        self.splice(part.byte_range(), new, size);
    }

    /// Like [`TemplateSite::replace`], for text whose top level is an operator. It gets parentheses where it needs
    /// them.
    pub(super) fn replace_loosely(&self, part: Part<'a>, new: &[u8], size: f64) {
        let binds = |parent: Part<'a>| match self.operation(parent) {
            Some((_, operator, _)) => {
                matches!(self.text(operator), b"*" | b"/" | b"//" | b"%" | b"**" | b"-" | b"&" | b"and" | b"&&")
            }
            None => self.is(Role::Unary, parent) || self.is(Role::Access, parent),
        };
        self.replace(part, &fill(if part.parent().is_some_and(binds) { "($a)" } else { "$a" }, new, b""), size);
    }

    pub(super) fn splice(&self, range: Range<usize>, new: &[u8], size: f64) {
        if let Some(cost) = self.line_costs.get(&self.source.line_of(range.start)) {
            self.offer(vec![self.edit(range, new)], size + cost);
        }
    }

    /// Adds a statement before or after `neighbour`, which must not share a line with another statement.
    pub(super) fn insert(&self, neighbour: Part<'_>, after: bool, code: &[u8], size: f64) {
        let first = line(neighbour);
        let last = neighbour.end_position().row + 1;
        let (Some(cost), Ok(code)) = (self.line_costs.get(&first), str::from_utf8(code)) else { return };
        let code = self.source.styled(first, code);
        let newline = self.source.newline_at(first);
        let (at, text) = if after {
            (self.source.line_end(last), format!("{newline}{code}"))
        } else {
            (self.source.line_start(first), format!("{code}{newline}"))
        };
        self.offer(vec![self.edit(at..at, text.as_bytes())], size + cost);
    }

    pub(super) fn edit(&self, range: Range<usize>, new: &[u8]) -> Edit {
        Edit { path: self.source.path.clone(), range, text: new.to_vec() }
    }

    /// Proposes edits on any line. Identical edits from two templates become one proposal, with the smaller size.
    pub(super) fn offer(&self, edits: Vec<Edit>, size: f64) {
        let old = |edit: &Edit| self.source.bytes.get(edit.range.clone()).unwrap_or_default();
        let Some(first) = edits.iter().find(|edit| edit.path != self.source.path || old(edit) != edit.text) else {
            return;
        };
        let brief = |bytes: &[u8]| {
            text::cut(&String::from_utf8_lossy(bytes).split_whitespace().collect::<Vec<_>>().join(" "), 80)
        };
        let label = match (brief(old(first)), brief(&first.text)) {
            (old, new) if old == new => format!("indent `{new}` differently"),
            (old, new) if old.is_empty() => format!("add `{new}`"),
            (old, new) if new.is_empty() => format!("remove `{old}`"),
            (old, new) => format!("change `{old}` to `{new}`"),
        };
        let mut proposals = self.proposals.borrow_mut();
        let known = proposals.entry(edits).or_insert((size, label));
        known.0 = known.0.min(size);
    }

    pub(super) fn finish(self) -> Vec<Proposal> {
        let mut proposals: Vec<_> =
            self.proposals.take().into_iter().map(|(edits, (size, label))| Proposal { edits, label, size }).collect();
        let key = |proposal: &Proposal| {
            proposal.edits.iter().map(|edit| (edit.range.start, edit.range.end, edit.text.clone())).collect::<Vec<_>>()
        };
        proposals.sort_by(|a, b| a.size.total_cmp(&b.size).then_with(|| key(a).cmp(&key(b))));
        proposals.truncate(MOST_PROPOSALS);
        proposals
    }
}

pub(super) fn line(part: Part<'_>) -> usize {
    part.start_position().row + 1
}

/// The named children of a part, without comments.
pub(super) fn members(part: Part<'_>) -> Vec<Part<'_>> {
    part.named_children(&mut part.walk()).filter(|child| !child.is_extra()).take(200).collect()
}

/// An idiom with `a` and `b` in the places of `$a` and `$b`.
pub(super) fn fill(idiom: &str, a: &[u8], b: &[u8]) -> Vec<u8> {
    let mut parts = idiom.split('$');
    let start = parts.next().unwrap_or_default().as_bytes();
    let rest = parts.flat_map(|part| [if part.starts_with('a') { a } else { b }, &part.as_bytes()[1..]]);
    [start].into_iter().chain(rest).collect::<Vec<_>>().concat()
}

/// The size added to a proposal for being one of `count` alternatives.
pub(super) fn choice(count: usize) -> f64 {
    (count.max(1) as f64).ln() / 2.0
}
