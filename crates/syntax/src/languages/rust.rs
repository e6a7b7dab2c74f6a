use std::sync::OnceLock;

use crate::facts::{NameContext, field_of};
use crate::outline::{Item, name_of};
use crate::{Idioms, Import, Language, NodeKind, Part, descendants};

pub(crate) static RUST: Language = Language {
    name: "rust",
    family: "rust",
    extensions: &["rs"],
    grammar: || tree_sitter_rust::LANGUAGE.into(),
    item,
    spot,
    imports,
    headings: &["fn", "impl", "trait", "mod", "struct", "enum"],
    leads: &["#[", "//"],
    comment: "//",
    indented: "",
    members: None,
    free_functions: true,
    gap: 1,
    examples,
    marks_tests: true,
    poison: "this file must not compile\n",
    roles: ROLES,
    functions: &["function_item"],
    branches: &["if_expression", "match_expression", "for_expression", "while_expression", "loop_expression"],
    classes: OnceLock::new(),
    query: OnceLock::new(),
    idioms: IDIOMS,
};

fn item<'t>(part: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let name = name_of(part.child_by_field_name("name"), bytes);
    let body = part.child_by_field_name("body");
    let item = match part.kind() {
        "function_item" => Item::new(NodeKind::Function, name),
        "const_item" | "static_item" => Item::new(NodeKind::Value, name),
        "struct_item" | "enum_item" | "union_item" | "type_item" => Item::new(NodeKind::Type, name),
        "trait_item" => Item::new(NodeKind::Type, name).holding(body),
        "mod_item" => Item::new(if body.is_some() { NodeKind::Module } else { NodeKind::Import }, name).holding(body),
        "impl_item" => {
            let of = part.child_by_field_name("type")?;
            let named = descendants(of).find(|it| matches!(it.kind(), "type_identifier" | "primitive_type"));
            Item::new(NodeKind::Type, name_of(named.or(Some(of)), bytes)).holding(body)
        }
        "use_declaration" | "extern_crate_declaration" => {
            Item::new(NodeKind::Import, name_of(descendants(part).filter(|it| it.kind() == "identifier").last(), bytes))
        }
        "macro_definition" | "macro_invocation" | "expression_statement" => Item::new(NodeKind::Statement, name),
        "ERROR" => return Some(Item::transparent(part)),
        _ => return None,
    };
    let before = std::iter::successors(part.prev_sibling(), Part::prev_sibling);
    let leads = before.take_while(|it| it.kind() == "attribute_item" || it.kind().ends_with("comment"));
    let attributes: Vec<_> = leads.filter(|it| it.kind() == "attribute_item").collect();
    // `proptest! { #[test] fn … }` holds tests that the grammar does not look into.
    let holds_tests = item.kind() == NodeKind::Statement && name_of(Some(part), bytes).contains("#[test]");
    let test = holds_tests || attributes.iter().any(|it| marks_test(&name_of(it.named_child(0), bytes)));
    // A type's attributes, such as its derives, are part of what a worker may have to change.
    let start = attributes.last().filter(|_| test || item.kind() == NodeKind::Type);
    Some(item.test(test).starting_at(start.map(Part::start_byte)))
}

fn marks_test(attribute: &str) -> bool {
    let attribute: String = attribute.split_whitespace().collect();
    let path = attribute.split(['(', '=']).next().unwrap_or_default();
    let last = path.rsplit("::").next().unwrap_or_default();
    let only_in_tests = attribute == "cfg(test)"
        || attribute.starts_with("cfg(all(")
            && attribute.split(['(', ')', ',']).any(|word| word == "test")
            && !attribute.contains("not(test)");
    only_in_tests || matches!(last, "test" | "bench" | "rstest" | "test_case" | "quickcheck" | "proptest")
}

/// The fenced blocks of doc comments.
fn examples(text: &str) -> Vec<String> {
    let docs = text.lines().filter_map(|line| line.trim().strip_prefix("///").or(line.trim().strip_prefix("//!")));
    docs.map(str::trim).collect::<Vec<_>>().join("\n").split("```").skip(1).step_by(2).map(str::to_owned).collect()
}

fn spot(parent: &str, field: &str, kind: &str) -> Option<NameContext> {
    Some(match (parent, field, kind) {
        (_, _, "function_item" | "closure_expression" | "block" | "match_arm") => NameContext::Scope,
        (_, _, "for_expression" | "if_expression" | "while_expression") => NameContext::Scope,
        ("impl_item", "trait", _) | ("trait_item", "bounds", _) => NameContext::Base,
        (_, "type" | "condition", _) | (_, _, "type_arguments") => NameContext::Plain,
        (_, _, "scoped_identifier") => NameContext::Place,
        (_, "pattern", _) | (_, _, "closure_parameters") | ("const_item" | "static_item", "name", _) => {
            NameContext::Binding
        }
        (_, "name", _) if parent.ends_with("_item") => NameContext::Name,
        ("enum_variant", "name", _) | (_, _, "lifetime" | "label") => NameContext::Label,
        (_, _, "use_declaration" | "extern_crate_declaration" | "mod_item") => NameContext::Import,
        _ => return None,
    })
}

/// A `use` is a name in the file's own scope, and `mod name;` is the one statement that names another file.
fn imports(part: Part<'_>, bytes: &[u8]) -> Vec<Import> {
    let name = field_of(part, "name", bytes);
    if part.kind() == "mod_item" {
        let attribute = name_of(part.prev_named_sibling(), bytes);
        let path = attribute.strip_prefix("#[path").and_then(|it| it.split('"').nth(1));
        let declared = Import::new(part, &name, path.unwrap_or(&name), "");
        return Vec::from_iter(part.child_by_field_name("body").is_none().then_some(declared));
    }
    let mut imports = Vec::new();
    let mut open = vec![(String::new(), part.child_by_field_name("argument").unwrap_or(part))];
    while let Some((prefix, tree)) = open.pop() {
        let below = |path: Option<Part<'_>>| {
            let path = format!("{prefix}.{}", name_of(path, bytes).replace("::", "."));
            path.trim_matches('.').trim_end_matches(".self").to_owned()
        };
        let field = |name: &str| tree.child_by_field_name(name);
        match tree.kind() {
            "use_list" => open.extend(tree.named_children(&mut tree.walk()).map(|it| (prefix.clone(), it))),
            "scoped_use_list" if prefix.len() < 1000 => open.extend(field("list").map(|it| (below(field("path")), it))),
            "use_wildcard" => imports.push(Import::new(tree, Import::ALL, "", &below(tree.named_child(0)))),
            "line_comment" | "block_comment" | "scoped_use_list" => {}
            _ => {
                let member = below(field("alias").and(field("path").or(field("name"))).or(Some(tree)));
                let alias = field("alias").map(|it| name_of(Some(it), bytes));
                imports.push(Import::new(
                    tree,
                    alias.as_deref().or(member.rsplit('.').next()).unwrap_or(""),
                    "",
                    &member,
                ));
            }
        }
    }
    imports
}

const ROLES: &str = r#"
[(binary_expression) (compound_assignment_expr) (range_expression)] @operation
(unary_expression) @unary
(if_expression condition: (_expression) @condition) @branch
(match_arm pattern: (_) @case) @branch
(array_expression) @collection
(parameters) @parameters
[(let_declaration) (const_item) (static_item) (assignment_expression) (compound_assignment_expr)] @definition
(while_expression condition: (_expression) @condition)
(match_pattern condition: (_) @condition)
[(arguments) (tuple_expression) (tuple_pattern)] @list
(call_expression function: (_) @callee) @call
(field_expression field: (_) @member) @access
(scoped_identifier name: (_) @member)
(scoped_identifier path: (_) @label)
(macro_invocation macro: (_) @label)
(function_item name: (_) @label)
(parameter pattern: (_) @binding)
(closure_parameters) @binding
(let_declaration pattern: (_) @binding)
(let_declaration value: (_) @value)
(let_condition pattern: (_) @binding)
(match_arm pattern: (_) @binding value: (_) @value)
(for_expression pattern: (_) @binding value: (_) @iterable)
(assignment_expression right: (_) @value) @assignment
(compound_assignment_expr right: (_) @value)
(const_item value: (_) @value)
(field_initializer value: (_) @value)
(arguments (_expression) @value)
(binary_expression (_) @value)
(index_expression (_) . (_) @index)
(range_expression (_) @index)
(return_expression (_) @result)
(block (_expression) @result .)
(closure_expression body: (_) @result)
[(integer_literal) (float_literal)] @number
[(string_literal) (raw_string_literal)] @text
(block) @block
[(for_expression) (while_expression) (loop_expression)] @loop
[(const_item) (static_item) (const_block) (type_arguments) (array_type) (enum_item)] @constant
(function_item (function_modifiers "const")) @constant
(array_expression length: (_) @constant)
"#;

const IDIOMS: Idioms = Idioms {
    operators: &[
        &["<", "<=", ">", ">=", "==", "!="],
        &["+", "-", "*", "/", "%"],
        &["&", "|", "^", "<<", ">>"],
        &["&&", "||"],
        &["..", "..="],
        &["+=", "-=", "=", "*=", "/=", "%="],
        &["&=", "|=", "^=", "<<=", ">>=", "="],
    ],
    twins: &[
        &["true", "false"],
        &["break", "continue"],
        &["min", "max"],
        &["MIN", "MAX"],
        &["any", "all"],
        &["sum", "product"],
        &["floor", "ceil", "round"],
        &["first", "last"],
        &["skip", "take"],
        &["is_some", "is_none"],
        &["is_ok", "is_err"],
        &["Less", "Greater"],
        &["push_back", "push_front"],
        &["pop_back", "pop_front"],
        &["keys", "values"],
        &["to_lowercase", "to_uppercase"],
        &["trim", "trim_start", "trim_end"],
        &["find", "rfind"],
        &["starts_with", "ends_with", "contains"],
        &["min_by_key", "max_by_key"],
        &["checked_add", "checked_sub"],
        &["saturating_add", "saturating_sub"],
    ],
    not: "!$a",
    and: "$a && $b",
    or: "$a || $b",
    absent: &[("$a.is_empty()", "!$a.is_empty()"), ("$a == 0", "$a != 0")],
    defaults: &["0", "None", "false", "true", "0.0", "1", "Default::default()"],
    wrappers: &["-$a", "$a.abs()", "$a.rev()", "$a.trim()", "$a * 2", "$a / 2"],
    combiners: &["$a + $b", "$a - $b", "$a * $b", "$a / $b", "$a % $b"],
    extremes: ["$a.max($b)", "$a.min($b)"],
    guard: "if $a {\n\t$b\n}",
    returning: "return $a;",
    statements: &["$a = $b;", "$a.push($b);", "$a.insert($b);", "$a += 1;", "$a -= 1;", "$a += $b;", "break;"],
    // The compiler suggests imports itself.
    imports: &[],
};
