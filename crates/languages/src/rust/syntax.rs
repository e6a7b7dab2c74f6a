use crate::language::Syntax;
use crate::syntax::facts::{NameContext, field_of};
use crate::syntax::outline::{Item, name_of};
use crate::{Import, NodeKind, Part, descendants};

pub(super) const SYNTAX: Syntax = Syntax {
    item,
    name_context,
    imports,
    roles: include_str!("roles.scm"),
    headings: &["fn", "impl", "trait", "mod", "struct", "enum"],
    preamble_prefixes: &["#[", "//"],
    comment: "//",
    indented: "",
    class_opening: None,
    free_functions: true,
    gap: 1,
    unloadable_source: "this file must not compile\n",
    functions: &["function_item"],
    branches: &["if_expression", "match_expression", "for_expression", "while_expression", "loop_expression"],
    import_kinds: &["use_declaration"],
    string_kinds: &["string_literal", "raw_string_literal", "char_literal"],
    bindings: &[("let_declaration", "pattern"), ("for_expression", "pattern")],
    binding_lists: &["tuple_pattern", "mut_pattern"],
    members: &[("scoped_identifier", "name")],
    receivers: &["self", "Self"],
    type_wrappers: &["&", "*", "mut ", "dyn ", "impl ", "Box<", "Rc<", "Arc<"],
    binds_in_sequence: true,
    has_optional_semicolons: false,
    cr_ends_line: false,
    is_directive: |_| false,
    method_name: |_| None,
    block_heading: |definition| definition.lines().find(|line| line.starts_with("impl")),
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
            let named = descendants(of).find(|child| matches!(child.kind(), "type_identifier" | "primitive_type"));
            Item::new(NodeKind::Type, name_of(named.or(Some(of)), bytes)).holding(body)
        }
        "use_declaration" | "extern_crate_declaration" => Item::new(
            NodeKind::Import,
            name_of(descendants(part).filter(|child| child.kind() == "identifier").last(), bytes),
        ),
        "macro_definition" | "macro_invocation" | "expression_statement" => Item::new(NodeKind::Statement, name),
        "ERROR" => return Some(Item::transparent(part)),
        _ => return None,
    };
    let before = std::iter::successors(part.prev_sibling(), Part::prev_sibling);
    let preamble =
        before.take_while(|sibling| sibling.kind() == "attribute_item" || sibling.kind().ends_with("comment"));
    let attributes: Vec<_> = preamble.filter(|sibling| sibling.kind() == "attribute_item").collect();
    // `proptest! { #[test] fn … }` holds tests that the grammar does not look into.
    let holds_tests = item.kind() == NodeKind::Statement && name_of(Some(part), bytes).contains("#[test]");
    let test = holds_tests || attributes.iter().any(|attribute| marks_test(&name_of(attribute.named_child(0), bytes)));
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

fn name_context(parent: &str, field: &str, kind: &str) -> Option<NameContext> {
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

/// Reads a `use` as an import from the file's own scope. `mod name;` is the only statement that names another file.
fn imports(part: Part<'_>, bytes: &[u8]) -> Vec<Import> {
    let name = field_of(part, "name", bytes);
    if part.kind() == "mod_item" {
        let attribute = name_of(part.prev_named_sibling(), bytes);
        let path = attribute.strip_prefix("#[path").and_then(|rest| rest.split('"').nth(1));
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
            "use_list" => open.extend(tree.named_children(&mut tree.walk()).map(|child| (prefix.clone(), child))),
            "scoped_use_list" if prefix.len() < 1000 => {
                open.extend(field("list").map(|list| (below(field("path")), list)))
            }
            "use_wildcard" => imports.push(Import::new(tree, Import::ALL, "", &below(tree.named_child(0)))),
            "line_comment" | "block_comment" | "scoped_use_list" => {}
            _ => {
                let member = below(field("alias").and(field("path").or(field("name"))).or(Some(tree)));
                let alias = field("alias").map(|alias| name_of(Some(alias), bytes));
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
