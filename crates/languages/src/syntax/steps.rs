//! The statements and conditions of a file, as coverage counts them.

use std::collections::HashSet;
use std::ops::Range;

use crate::{Role, Source};

/// Something that runs or does not: a statement, an arm, or the condition of a branch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    pub kind: StepKind,
    pub range: Range<usize>,
    /// The grammar's name for the part.
    pub part_kind: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepKind {
    /// One of a sequence of statements.
    Statement,
    /// A statement or an expression that stands where a block could.
    Lone,
    Condition,
}

impl Source {
    /// The steps within `range`, outer ones first, except for those that are evaluated at compile time.
    pub fn steps(&self, range: Range<usize>) -> Vec<Step> {
        let roles = self.captures(range, true);
        let with = |wanted: Role| roles.iter().filter(move |(role, _)| *role == wanted).map(|(_, part)| *part);
        let branches: HashSet<_> = with(Role::Branch).map(|part| part.id()).collect();
        let blocks: HashSet<_> = with(Role::Block).map(|part| part.id()).collect();
        let constants: Vec<_> = with(Role::Constant).map(|part| part.byte_range()).collect();
        let mut steps = Vec::new();
        for (role, part) in roles.iter().filter(|(_, part)| !part.has_error()) {
            let mut above = std::iter::successors(part.parent(), |parent| parent.parent()).take(2);
            let kind = match role {
                Role::Statement => StepKind::Statement,
                Role::Lone if !blocks.contains(&part.id()) => StepKind::Lone,
                Role::Condition if above.any(|parent| branches.contains(&parent.id())) => StepKind::Condition,
                _ => continue,
            };
            // A string that stands alone is documentation or a directive, and has to stay first.
            let is_string = |kind: &str| self.language.syntax.string_kinds.contains(&kind);
            let is_inert = part.kind() == "expression_statement"
                && part.named_child(0).is_some_and(|inner| is_string(inner.kind()));
            if !is_inert && !constants.iter().any(|constant| constant.contains(&part.start_byte())) {
                let end = part.start_byte() + self.bytes[part.byte_range()].trim_ascii_end().len();
                steps.push(Step { kind, range: part.start_byte()..end, part_kind: part.kind().into() });
            }
        }
        steps.sort_by_key(|step| (step.range.start, std::cmp::Reverse(step.range.end), step.kind as u8));
        steps
    }
}
