//! What is left of a file without its layout, its comments and the names of its local variables.

use std::collections::HashMap;

use switchback_events::Digest;

use crate::source::walk;
use crate::{NodeKind, Part, Source};

/// Where a local variable gets its name: the kind of the part around it, and its field there.
const BINDINGS: &[(&str, &str)] = &[
    ("assignment", "left"),
    ("for_statement", "left"),
    ("for_in_clause", "left"),
    ("let_declaration", "pattern"),
    ("for_expression", "pattern"),
    ("variable_declarator", "name"),
    ("for_in_statement", "left"),
    ("enhanced_for_statement", "name"),
    ("short_var_declaration", "left"),
    ("range_clause", "left"),
    ("var_spec", "name"),
];

impl Source {
    /// The same for two versions of a file that differ only in what cannot change a result.
    pub fn shape(&self) -> Digest {
        if !self.errors().is_empty() || self.nodes.iter().any(|node| node.kind == NodeKind::Region) {
            return Digest::of([&self.bytes]);
        }
        let text = |part: Part<'_>| &self.bytes[part.byte_range()];
        let mut words = Vec::<Vec<u8>>::new();
        let mut scope = None;
        let mut locals = HashMap::new();
        // A string's own children leave out the text between its escapes.
        let is_whole = |part: &Part<'_>| part.child_count() == 0 || part.kind() == "string_content";
        for part in
            walk(self.root(), |part| !self.is_layout(*part) && !is_whole(part)).filter(|it| !self.is_layout(*it))
        {
            let function = self.index_at(part.start_byte()).filter(|at| self.nodes[*at].kind == NodeKind::Function);
            if std::mem::replace(&mut scope, function) != function {
                locals.clear();
            }
            if part.kind() == "parenthesized_expression" {
                continue;
            }
            let children = part.children(&mut part.walk()).filter(|it| !self.is_layout(*it)).count();
            words.push(match function.filter(|_| is_variable(part)) {
                Some(function) => {
                    let number = locals.len();
                    let is_free = || self.parts(&self.nodes[function]).all(|it| !pins(it, text(it), text(part)));
                    let local =
                        locals.entry(text(part)).or_insert_with(|| (is_bound(part) && is_free()).then_some(number));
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
        let around = || part.parent().map_or("", |it| it.kind());
        match part.kind() {
            "(" | ")" => around() == "parenthesized_expression",
            "," => !matches!(around(), "subscript" | "array" | "array_pattern" | "token_tree"),
            ";" => self.language.family == "javascript",
            "'" | "\"" => around() == "string",
            "string_end" | "line_continuation" => true,
            // Go's compiler reads these comments.
            kind => kind.ends_with("comment") && !self.bytes[part.byte_range()].starts_with(b"//go:"),
        }
    }
}

fn has_field(parent: Part<'_>, field: &str, part: Part<'_>) -> bool {
    parent.children_by_field_name(field, &mut parent.walk()).any(|it| it == part)
}

/// An identifier that is not the name of a member or of an argument.
fn is_variable(part: Part<'_>) -> bool {
    let is_member = |parent: Part<'_>| match parent.kind() {
        "attribute" => has_field(parent, "attribute", part),
        "field_access" => has_field(parent, "field", part),
        "keyword_argument" | "method_invocation" | "scoped_identifier" => has_field(parent, "name", part),
        _ => false,
    };
    part.kind() == "identifier" && !part.parent().is_some_and(is_member)
}

fn is_bound(mut part: Part<'_>) -> bool {
    while let Some(parent) = part.parent() {
        if !matches!(parent.kind(), "pattern_list" | "tuple_pattern" | "expression_list" | "mut_pattern") {
            return BINDINGS.iter().any(|(kind, field)| parent.kind() == *kind && has_field(parent, field, part));
        }
        part = parent;
    }
    false
}

/// Whether a part makes the spelling of `name` matter: a format string that names it, or a field named after it.
fn pins(part: Part<'_>, text: &[u8], name: &[u8]) -> bool {
    match part.kind() {
        "string_content" => text.windows(name.len() + 1).any(|it| it[0] == b'{' && it[1..] == *name),
        kind => kind.starts_with("shorthand_") && text == name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_alike(path: &str, one: &str, other: &str) -> bool {
        let shape = |text: &str| Source::parse(path, text.as_bytes().into()).unwrap().shape();
        shape(one) == shape(other)
    }

    #[test]
    fn layout_comments_and_local_names_do_not_count() {
        for (path, one, other) in [
            (
                "a.py",
                "def f(a):\n    x = a+1\n    return g(x, 'b')\n",
                "def f(a):\n  # So.\n  sum = (a + 1)\n\n  return g(\n sum, \"b\",\n)\n",
            ),
            (
                "a.rs",
                "fn f() -> u8 { let mut a = 1; a += 1; a }",
                "fn f() -> u8 {\n let mut b = 1; // So.\n b += 1;\n b\n}",
            ),
            ("a.js", "function f() { const a = 'x'; return a.b; }", "function f() {\n const c = \"x\"\n return c.b\n}"),
            (
                "a.go",
                "package a\nfunc f() int { a := 1; return a }",
                "package a\n\nfunc f() int { b := (1); return b } // So.",
            ),
            (
                "A.java",
                "class A { int f() { int a = 1; return a; } }",
                "class A { int f() { /* So. */ int b = 1; return b; } }",
            ),
        ] {
            assert!(are_alike(path, one, other), "{other}");
        }
    }

    #[test]
    fn all_that_can_change_a_result_counts() {
        for (path, code, one, other) in [
            ("a.py", "def f(a):\n    if a:\n        g()\n@h()\n", "    ", "        "),
            ("a.py", "def f(a, b):\n    return @\n", "(a + b) * 2", "a + b * 2"),
            ("a.py", "def f(@):\n    @ = 1\n", "a", "b"),
            ("a.py", "def f():\n    global @\n    @ = 1\n", "a", "b"),
            ("a.py", "def f(o):\n    @ = 1\n    return o.@\n", "a", "b"),
            ("a.py", "def f():\n    @ = 1\n    return g(@=@)\n", "a", "b"),
            ("a.py", "def f():\n    return '@\\n'\n", "a", "b"),
            ("a.py", "def f():\n    return @'a'\n", "b", ""),
            ("a.py", "def f(a):\n    return a[1@]\n", ",", ""),
            ("a.rs", "fn f() -> S { let @ = 1; S { @ } }", "a", "b"),
            ("a.rs", "fn f() { let @ = 1; println!(\"{a}\") }", "a", "b"),
            ("a.js", "function f() { @ = 1 }", "a", "b"),
        ] {
            assert!(!are_alike(path, &code.replace('@', one), &code.replace('@', other)), "{code}");
        }
    }
}
