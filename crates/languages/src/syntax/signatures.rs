//! The parameters of a function, the arguments of a call, and whether they fit.

use crate::{Node, Part, Source};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Signature {
    /// The parameters, without the receiver and those that collect the rest.
    pub(crate) parameters: Vec<Parameter>,
    /// Whether a call through the type, rather than through an object, passes the object first.
    pub(crate) has_receiver: bool,
    pub(crate) takes_more_positional: bool,
    pub(crate) takes_more_keywords: bool,
    /// Whether a call that does not fit still runs, with values missing or dropped.
    pub is_lenient: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Parameter {
    pub(crate) name: String,
    pub(crate) is_required: bool,
    pub(crate) by_position: bool,
    pub(crate) by_keyword: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Arguments {
    pub(crate) positional: usize,
    pub(crate) keywords: Vec<String>,
    /// Whether the calling code is run even if they do not fit.
    pub is_unchecked: bool,
}

impl Parameter {
    pub(crate) fn positional(name: String, is_required: bool) -> Self {
        Self { name, is_required, by_position: true, by_keyword: false }
    }
}

impl Signature {
    /// A signature with `count` required parameters, whose names no call can use.
    pub(crate) fn of_count(count: usize) -> Self {
        Self { parameters: vec![Parameter::positional(String::new(), true); count], ..Self::default() }
    }

    /// Why a call does not fit, or `None` if it does.
    pub fn mismatch(&self, arguments: &Arguments, is_through_type: bool) -> Option<String> {
        let given = arguments.positional.saturating_sub((self.has_receiver && is_through_type).into());
        let places = self.parameters.iter().filter(|parameter| parameter.by_position).count();
        if given > places && !self.takes_more_positional {
            return Some(format!("it takes {}, not {given}", switchback_text::count(places, "argument")));
        }
        let (filled, open) = self.parameters.split_at(given.min(places));
        let has = |parameters: &[Parameter], keyword: &str| {
            parameters.iter().any(|parameter| parameter.by_keyword && parameter.name == keyword)
        };
        for keyword in &arguments.keywords {
            if has(filled, keyword) {
                return Some(format!("it gets `{keyword}` twice"));
            } else if !has(open, keyword) && !self.takes_more_keywords {
                return Some(format!("it takes no keyword `{keyword}`"));
            }
        }
        let is_given = |parameter: &Parameter| parameter.by_keyword && arguments.keywords.contains(&parameter.name);
        let missing = open.iter().find(|parameter| parameter.is_required && !is_given(parameter))?;
        Some(match missing.name.as_str() {
            "" => format!("it takes {}, not {given}", switchback_text::count(places, "argument")),
            name => format!("it needs `{name}`"),
        })
    }

    /// Whether this has a place for each parameter of `old`, and has moved none of them. They may have other names.
    pub fn extends(&self, old: &Self) -> bool {
        let is_gone = |name: &str| self.parameters.iter().all(|new| new.name != name);
        let mut pairs = self.parameters.iter().zip(&old.parameters);
        self.parameters.len() >= old.parameters.len()
            && pairs.all(|(new, old)| new.name == old.name || is_gone(&old.name))
    }

    /// Whether every call that fits `old` fits this too.
    pub fn accepts_all_of(&self, old: &Self) -> bool {
        let keeps = |(at, old): (usize, &Parameter)| {
            let by_name = || self.parameters.iter().find(|new| new.name == old.name);
            let new = if old.by_position { self.parameters.get(at) } else { by_name() };
            new.is_some_and(|new| {
                (new.by_position || !old.by_position)
                    && (!old.by_keyword || new.by_keyword && new.name == old.name)
                    && (old.is_required || !new.is_required)
            })
        };
        let required = |signature: &Self| signature.parameters.iter().filter(|each| each.is_required).count();
        old.parameters.iter().enumerate().all(keeps)
            && (required(self) <= required(old) || self.is_lenient)
            && (self.takes_more_positional || !old.takes_more_positional)
            && (self.takes_more_keywords || !old.takes_more_keywords)
    }
}

impl Arguments {
    pub(crate) fn of_count(positional: usize) -> Self {
        Self { positional, ..Self::default() }
    }
}

/// The first part of a node that is of one of `kinds`.
pub(crate) fn part_of<'t>(source: &'t Source, node: &Node, kinds: &[&str]) -> Option<Part<'t>> {
    source.parts(node).find(|part| part.is_named() && kinds.contains(&part.kind()))
}

/// The named children of a list, without comments.
pub(crate) fn elements(list: Part<'_>) -> Vec<Part<'_>> {
    list.named_children(&mut list.walk()).filter(|child| !child.is_extra()).collect()
}

/// The parts around `part`, innermost first.
pub(crate) fn ancestors(part: Part<'_>) -> impl Iterator<Item = Part<'_>> {
    std::iter::successors(part.parent(), Part::parent)
}

/// The list of arguments of the call whose callee ends with `name`.
pub(crate) fn argument_list(name: Part<'_>) -> Option<Part<'_>> {
    for part in ancestors(name) {
        if let Some(list) = part.child_by_field_name("arguments") {
            return Some(list).filter(|list| list.start_byte() >= name.end_byte() && !list.has_error());
        } else if part.end_byte() != name.end_byte() && !part.kind().starts_with("generic_") {
            break;
        }
    }
    None
}

/// The condition of each `if` or conditional expression that decides whether `part` runs.
pub(crate) fn conditions_over(part: Part<'_>) -> impl Iterator<Item = Part<'_>> {
    let condition = |around: Part<'_>| -> Option<usize> {
        let index = usize::from(around.kind() == "conditional_expression");
        matches!(around.kind(), "conditional_expression" | "boolean_operator" | "binary_expression").then_some(index)
    };
    ancestors(part)
        .filter_map(move |around| {
            around.child_by_field_name("condition").or_else(|| elements(around).get(condition(around)?).copied())
        })
        .filter(move |condition| !condition.byte_range().contains(&part.start_byte()))
}
