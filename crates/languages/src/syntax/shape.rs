//! Hashes a file while ignoring its layout, its comments and the names of its local variables.

use std::collections::HashMap;

use switchback_events::Digest;

use crate::syntax::source::walk;
use crate::{NodeKind, Part, Source};

impl Source {
    /// Returns a hash that is equal for two versions of a file which differ only in ways that cannot change a result.
    pub fn shape(&self) -> Digest {
        let has_text = self.dialect.is_component || self.nodes.iter().any(|node| node.kind == NodeKind::Region);
        if has_text || !self.errors().is_empty() {
            return Digest::of([&self.bytes]);
        }
        let text = |part: Part<'_>| &self.bytes[part.byte_range()];
        let mut words = Vec::<Vec<u8>>::new();
        let mut scope = None;
        let mut locals = HashMap::new();
        // A string's own children leave out the text between its escapes.
        let is_whole = |part: &Part<'_>| part.child_count() == 0 || part.kind() == "string_content";
        for part in
            walk(self.root(), |part| !self.is_layout(*part) && !is_whole(part)).filter(|child| !self.is_layout(*child))
        {
            let function = self.index_at(part.start_byte()).filter(|at| self.nodes[*at].kind == NodeKind::Function);
            if std::mem::replace(&mut scope, function) != function {
                locals.clear();
            }
            if part.kind() == "parenthesized_expression" {
                continue;
            }
            let children = part.children(&mut part.walk()).filter(|child| !self.is_layout(*child)).count();
            words.push(match function.filter(|_| self.is_variable(part)) {
                Some(function) => {
                    let number = locals.len();
                    let is_free = || {
                        self.parts(&self.nodes[function])
                            .all(|child| !depends_on_spelling(child, text(child), text(part)))
                    };
                    let local = locals
                        .entry(text(part))
                        .or_insert_with(|| (self.is_bound(part) && is_free()).then_some(number));
                    local.map_or(text(part).to_vec(), |number| format!("\0{number}").into_bytes())
                }
                None if part.kind() == "string_start" => {
                    text(part).iter().copied().filter(u8::is_ascii_alphabetic).collect()
                }
                None if is_whole(&part) => text(part).to_vec(),
                None => format!("\0{} {children}", part.kind()).into_bytes(),
            });
        }
        Digest::of(words)
    }

    fn is_layout(&self, part: Part<'_>) -> bool {
        let around = || part.parent().map_or("", |parent| parent.kind());
        match part.kind() {
            "(" | ")" => around() == "parenthesized_expression",
            "," => !matches!(around(), "subscript" | "array" | "array_pattern" | "token_tree"),
            ";" => self.language.syntax.has_optional_semicolons,
            "'" | "\"" => around() == "string",
            "string_end" | "line_continuation" => true,
            kind => kind.ends_with("comment") && !(self.language.syntax.is_directive)(&self.bytes[part.byte_range()]),
        }
    }

    /// Whether a part is an identifier that is not the name of a member or of an argument.
    fn is_variable(&self, part: Part<'_>) -> bool {
        part.kind() == "identifier" && !is_in_field(part, self.language.syntax.members)
    }

    fn is_bound(&self, part: Part<'_>) -> bool {
        let syntax = &self.language.syntax;
        let list_around =
            |inner: &Part<'_>| inner.parent().is_some_and(|list| syntax.binding_lists.contains(&list.kind()));
        let mut outwards = std::iter::successors(Some(part), Part::parent);
        outwards.find(|part| !list_around(part)).is_some_and(|pattern| is_in_field(pattern, syntax.bindings))
    }
}

/// Whether a part is in one of `places`, which are `(parent kind, field)` pairs.
fn is_in_field(part: Part<'_>, places: &[(&str, &str)]) -> bool {
    part.parent().is_some_and(|parent| {
        let holds = |field: &str| parent.children_by_field_name(field, &mut parent.walk()).any(|child| child == part);
        places.iter().any(|(kind, field)| parent.kind() == *kind && holds(field))
    })
}

/// Whether a part makes the spelling of `name` matter: a format string that names it, or a field named after it.
fn depends_on_spelling(part: Part<'_>, text: &[u8], name: &[u8]) -> bool {
    match part.kind() {
        "string_content" => text.windows(name.len() + 1).any(|pair| pair[0] == b'{' && pair[1..] == *name),
        kind => kind.starts_with("shorthand_") && text == name,
    }
}
