use crate::language::{Syntax, name_before_parameters};
use crate::syntax::facts::NameContext;
use crate::syntax::outline::{Item, name_of};
use crate::{Import, NodeKind, Part, descendants};

pub(super) const SYNTAX: Syntax = Syntax {
    item,
    name_context,
    imports,
    roles: include_str!("roles.scm"),
    headings: &["class", "interface", "enum", "record"],
    preamble_prefixes: &["//", "/*", "*", "@"],
    comment: "//",
    indented: "",
    class_opening: Some("class Holder {"),
    free_functions: false,
    gap: 1,
    unloadable_source: "this file must not compile\n",
    functions: &[
        "method_declaration",
        "constructor_declaration",
        "compact_constructor_declaration",
        "lambda_expression",
    ],
    branches: &[
        "if_statement",
        "ternary_expression",
        "switch_expression",
        "catch_clause",
        "for_statement",
        "enhanced_for_statement",
        "while_statement",
        "do_statement",
    ],
    import_kinds: &["import_declaration"],
    string_kinds: &["string_literal", "character_literal"],
    bindings: &[("variable_declarator", "name"), ("enhanced_for_statement", "name")],
    binding_lists: &[],
    members: &[("field_access", "field"), ("method_invocation", "name"), ("scoped_identifier", "name")],
    receivers: &["this"],
    type_wrappers: &["new "],
    binds_in_sequence: true,
    has_optional_semicolons: false,
    cr_ends_line: true,
    is_directive: |_| false,
    method_name: name_before_parameters,
    block_heading: |_| None,
};

fn item<'t>(part: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let name = |part: Part<'_>| name_of(part.child_by_field_name("name"), bytes);
    Some(match part.kind() {
        "method_declaration" | "constructor_declaration" | "compact_constructor_declaration" => {
            let modifiers = part.child(0).filter(|child| child.kind() == "modifiers");
            let mut marks =
                modifiers.into_iter().flat_map(descendants).filter(|child| child.kind().ends_with("annotation"));
            let test = marks.any(|mark| name(mark).ends_with("Test") || name(mark).ends_with("TestFactory"));
            Item::new(NodeKind::Function, name(part)).test(test)
        }
        "class_declaration" | "interface_declaration" | "enum_declaration" | "record_declaration" => {
            Item::new(NodeKind::Type, name(part)).holding(part.child_by_field_name("body"))
        }
        "enum_constant" => Item::new(NodeKind::Type, name(part)).holding(Some(part.child_by_field_name("body")?)),
        "field_declaration" | "constant_declaration" | "local_variable_declaration" => {
            Item::new(NodeKind::Value, name(part.child_by_field_name("declarator")?))
        }
        "package_declaration" | "import_declaration" => Item::new(
            NodeKind::Import,
            name_of(descendants(part).filter(|child| child.kind() == "identifier").last(), bytes),
        ),
        "static_initializer" | "block" => Item::new(NodeKind::Statement, String::new()),
        "enum_body_declarations" | "ERROR" => Item::transparent(part),
        _ => return None,
    })
}

fn name_context(parent: &str, field: &str, kind: &str) -> Option<NameContext> {
    Some(match (parent, field, kind) {
        (_, _, "method_declaration" | "constructor_declaration" | "lambda_expression" | "block") => NameContext::Scope,
        (_, _, "for_statement" | "enhanced_for_statement" | "catch_clause" | "try_with_resources_statement") => {
            NameContext::Scope
        }
        (_, _, "superclass" | "super_interfaces" | "extends_interfaces") => NameContext::Base,
        (_, _, "type_arguments" | "formal_parameters") => NameContext::Plain,
        ("variable_declarator" | "formal_parameter" | "catch_formal_parameter" | "resource", "name", _)
        | ("enhanced_for_statement" | "instanceof_expression", "name", _)
        | ("lambda_expression", "parameters", _) => NameContext::Binding,
        ("enum_constant", "name", _) | ("element_value_pair", "key", _) => NameContext::Label,
        (_, "name", _) if parent.ends_with("_declaration") => NameContext::Label,
        (_, _, "import_declaration" | "package_declaration") => NameContext::Import,
        _ => return None,
    })
}

/// Reads an import or a package declaration. The package name is assumed to end before the first capitalised part.
fn imports(part: Part<'_>, bytes: &[u8]) -> Vec<Import> {
    let children: Vec<_> = part.named_children(&mut part.walk()).collect();
    let name = name_of(children.iter().copied().find(|child| child.kind().ends_with("identifier")), bytes);
    let words: Vec<_> = name.split('.').collect();
    let is_all = children.iter().any(|child| child.kind() == "asterisk");
    let first = words.iter().position(|word| word.starts_with(char::is_uppercase));
    let (package, member) = words.split_at(first.unwrap_or(words.len() - usize::from(!is_all)));
    vec![match part.kind() {
        "package_declaration" => Import::new(part, Import::PACKAGE, &name, ""),
        _ => Import::new(
            part,
            if is_all { Import::ALL } else { words[words.len() - 1] },
            &package.join("."),
            &member.join("."),
        ),
    }]
}
