use crate::language::Syntax;
use crate::syntax::facts::{NameContext, field_of};
use crate::syntax::outline::{Item, name_of};
use crate::{Import, NodeKind, Part, descendants};

pub(super) const SYNTAX: Syntax = Syntax {
    item,
    name_context,
    imports,
    roles: include_str!("roles.scm"),
    headings: &["func", "type", "var", "const"],
    preamble_prefixes: &["//"],
    comment: "//",
    indented: "",
    class_opening: None,
    free_functions: true,
    gap: 1,
    unloadable_source: "this file must not compile\n",
    functions: &["function_declaration", "method_declaration", "func_literal"],
    branches: &[
        "if_statement",
        "for_statement",
        "expression_switch_statement",
        "type_switch_statement",
        "select_statement",
    ],
    import_kinds: &["import_spec"],
    string_kinds: &["interpreted_string_literal", "raw_string_literal", "rune_literal"],
    bindings: &[("short_var_declaration", "left"), ("range_clause", "left"), ("var_spec", "name")],
    binding_lists: &["expression_list"],
    members: &[],
    receivers: &[],
    type_wrappers: &["*", "&"],
    binds_in_sequence: true,
    has_optional_semicolons: false,
    cr_ends_line: false,
    is_directive: |comment| comment.starts_with(b"//go:"),
    method_name,
    block_heading: |_| None,
};

fn item<'t>(part: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let first = |part: Part<'_>, kind: &str| name_of(descendants(part).find(|child| child.kind() == kind), bytes);
    let name = name_of(part.child_by_field_name("name"), bytes);
    let test = ["Test", "Example", "Fuzz"].iter().any(|start| name.starts_with(start)) && name != "TestMain";
    Some(match part.kind() {
        "function_declaration" => Item::new(NodeKind::Function, name).test(test),
        "method_declaration" => {
            let receiver = first(part.child_by_field_name("receiver")?, "type_identifier");
            Item::new(NodeKind::Function, format!("{receiver}.{name}")).test(test)
        }
        "type_declaration" => Item::new(NodeKind::Type, first(part, "type_identifier")),
        "var_declaration" | "const_declaration" => Item::new(NodeKind::Value, first(part, "identifier")),
        "package_clause" | "import_declaration" => Item::new(NodeKind::Import, String::new()),
        "ERROR" => Item::transparent(part),
        _ => return None,
    })
}

fn name_context(parent: &str, field: &str, kind: &str) -> Option<NameContext> {
    Some(match (parent, field, kind) {
        (_, _, "function_declaration" | "method_declaration" | "func_literal" | "block") => NameContext::Scope,
        (_, _, "if_statement" | "for_statement" | "expression_case" | "function_type" | "method_elem") => {
            NameContext::Scope
        }
        ("function_declaration" | "method_declaration" | "type_spec" | "type_alias", "name", _) => NameContext::Name,
        ("parameter_declaration" | "variadic_parameter_declaration" | "var_spec" | "const_spec", "name", _) => {
            NameContext::Binding
        }
        ("short_var_declaration" | "range_clause", "left", _) => NameContext::Binding,
        ("keyed_element", "key", _) => NameContext::Label,
        (_, _, "type_elem") => NameContext::Base,
        (_, _, "field_declaration") => NameContext::Export,
        (_, _, "import_spec" | "package_clause") => NameContext::Import,
        _ => return None,
    })
}

fn imports(part: Part<'_>, bytes: &[u8]) -> Vec<Import> {
    let name = field_of(part, "name", bytes);
    let path = field_of(part, "path", bytes);
    let is_version = |segment: &&str| segment.strip_prefix('v').is_some_and(|digits| digits.parse::<u32>().is_ok());
    let last = path.rsplit('/').find(|segment| !is_version(segment)).unwrap_or_default().trim_start_matches("go-");
    vec![match (part.kind(), name.as_str()) {
        ("package_clause", _) => Import::new(part, Import::PACKAGE, &name_of(part.named_child(0), bytes), ""),
        ("field_declaration", "") => Import::new(part, Import::EMBEDDED, "", &field_of(part, "type", bytes)),
        ("field_declaration", _) => return Vec::new(),
        (_, "") => Import::new(part, last, &path, ""),
        (_, ".") => Import::new(part, Import::ALL, &path, ""),
        (_, name) => Import::new(part, name, &path, ""),
    }]
}

/// Returns the name of the function or method that a line declares, skipping a method's receiver.
fn method_name(line: &str) -> Option<&str> {
    let after_receiver = line.strip_prefix("func (").and_then(|rest| Some(rest.split_once(')')?.1));
    crate::language::name_before_parameters(after_receiver.unwrap_or(line))
}
