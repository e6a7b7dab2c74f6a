use crate::language::{Syntax, name_before_parameters};
use crate::syntax::facts::{NameContext, field_of};
use crate::syntax::outline::{Item, name_of};
use crate::{Import, NodeKind, Part, descendants};

pub(super) const SYNTAX: Syntax = Syntax {
    item,
    name_context,
    imports,
    roles: include_str!("roles.scm"),
    headings: &["function", "class", "interface", "enum", "const", "let"],
    preamble_prefixes: &["//", "/*", "*", "@"],
    comment: "//",
    indented: "",
    class_opening: Some("class Holder {"),
    free_functions: true,
    gap: 1,
    // It is no valid module, and no valid component.
    unloadable_source: "<script>this file must not load</script> {\n",
    functions: &[
        "function_declaration",
        "function_expression",
        "arrow_function",
        "method_definition",
        "generator_function",
        "generator_function_declaration",
    ],
    branches: &[
        "if_statement",
        "ternary_expression",
        "switch_statement",
        "catch_clause",
        "for_statement",
        "for_in_statement",
        "while_statement",
        "do_statement",
    ],
    import_kinds: &["import_statement"],
    string_kinds: &["string", "template_string", "regex"],
    bindings: &[("variable_declarator", "name"), ("for_in_statement", "left")],
    binding_lists: &[],
    members: &[],
    receivers: &["this"],
    type_wrappers: &[":", "new ", "await "],
    binds_in_sequence: false,
    has_optional_semicolons: true,
    cr_ends_line: true,
    is_directive: |_| false,
    method_name: name_before_parameters,
    block_heading: |_| None,
};

fn item<'t>(part: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let inner = part
        .child_by_field_name("declaration")
        .or(part.child_by_field_name("value").filter(|_| part.kind() == "export_statement"));
    let inner = inner.unwrap_or(part);
    let name =
        |part: Part<'_>| name_of(part.child_by_field_name("name").or(part.child_by_field_name("property")), bytes);
    let bound = |name: String, value: Option<Part<'t>>| match value.map(|value| value.kind()) {
        Some("arrow_function" | "function_expression" | "generator_function") => Item::new(NodeKind::Function, name),
        Some("class") => {
            Item::new(NodeKind::Type, name).holding(value.and_then(|value| value.child_by_field_name("body")))
        }
        _ if name_of(value, bytes).starts_with("require(") => Item::new(NodeKind::Import, name),
        _ => Item::new(NodeKind::Value, name),
    };
    Some(match inner.kind() {
        "function_declaration" | "generator_function_declaration" | "method_definition" => {
            Item::new(NodeKind::Function, name(inner))
        }
        "function_expression" | "arrow_function" => Item::new(NodeKind::Function, "default".into()),
        "class_declaration" | "abstract_class_declaration" | "class" => {
            Item::new(NodeKind::Type, name(inner)).holding(inner.child_by_field_name("body"))
        }
        "interface_declaration" | "type_alias_declaration" | "enum_declaration" => {
            Item::new(NodeKind::Type, name(inner))
        }
        "field_definition" | "public_field_definition" => bound(name(inner), inner.child_by_field_name("value")),
        "lexical_declaration" | "variable_declaration" => {
            let declarator = inner.named_child(0)?;
            let first = descendants(declarator).find(|child| child.kind().contains("identifier"));
            bound(name_of(first, bytes), declarator.child_by_field_name("value"))
        }
        "import_statement" => {
            Item::new(NodeKind::Import, name_of(descendants(inner).find(|child| child.kind() == "identifier"), bytes))
        }
        "expression_statement" => match inner.named_child(0)? {
            set if set.kind() == "assignment_expression" => {
                let target = name_of(set.child_by_field_name("left"), bytes);
                bound(target.rsplit('.').next()?.into(), set.child_by_field_name("right"))
            }
            space if space.kind() == "internal_module" => {
                Item::new(NodeKind::Module, name(space)).holding(space.child_by_field_name("body"))
            }
            directive if directive.kind() == "string" => Item::new(NodeKind::Import, String::new()),
            call => test(call, bytes).unwrap_or(Item::new(NodeKind::Statement, String::new())),
        },
        "ERROR" => Item::transparent(part),
        kind if kind.ends_with("_statement") || part.kind() == "export_statement" => {
            Item::new(NodeKind::Statement, String::new())
        }
        _ => return None,
    })
}

/// Reads a call such as `test("title", …)` or `describe.each(…)("title", …)` as an item that is named by its title.
fn test<'t>(call: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let call = if call.kind() == "await_expression" { call.named_child(0)? } else { call };
    let arguments = call.child_by_field_name("arguments")?;
    let title = arguments.named_child(0).filter(|argument| argument.kind().contains("string"))?;
    let title = name_of(Some(title), bytes).trim_matches(['"', '\'', '`']).replace('.', crate::Node::DOT_IN_NAME);
    let body = || arguments.named_children(&mut arguments.walk()).find_map(|child| child.child_by_field_name("body"));
    match name_of(descendants(call).find(|child| child.kind() == "identifier"), bytes).trim_start_matches(['x', 'f']) {
        "test" | "it" => Some(Item::new(NodeKind::Function, title).test(true)),
        "describe" | "suite" | "context" => Some(Item::new(NodeKind::Module, title).test(true).holding(body())),
        _ => None,
    }
}

fn name_context(parent: &str, field: &str, kind: &str) -> Option<NameContext> {
    Some(match (parent, field, kind) {
        (_, _, "function_declaration" | "function_expression" | "arrow_function" | "method_definition") => {
            NameContext::Scope
        }
        (_, _, "generator_function_declaration" | "generator_function" | "function_type" | "method_signature") => {
            NameContext::Scope
        }
        ("internal_module", "body", _) => NameContext::Plain,
        (_, _, "statement_block" | "for_statement" | "for_in_statement" | "catch_clause") => NameContext::Scope,
        (_, _, "class_heritage" | "extends_type_clause") => NameContext::Base,
        ("pair_pattern", "key", _) | ("method_definition", "name", _) => NameContext::Label,
        ("pair_pattern", "value", _) | ("extends_clause" | "extends_type_clause", "value" | "type", _) => return None,
        (_, _, "import_statement" | "variable_declarator") => NameContext::Import,
        (_, _, "export_statement" | "call_expression" | "assignment_expression") => NameContext::Export,
        (_, "type" | "value" | "right", _) | (_, _, "type_arguments") => NameContext::Plain,
        (_, _, "formal_parameters") | (_, "parameter", _) | ("for_in_statement", "left", _) => NameContext::Binding,
        ("variable_declarator" | "public_field_definition", "name", _) | ("field_definition", "property", _) => {
            NameContext::Binding
        }
        (_, "name", _) if parent.ends_with("_declaration") || parent == "function_expression" => NameContext::Name,
        (_, _, "export_clause" | "statement_identifier") => NameContext::Label,
        _ => return None,
    })
}

/// Reads the imports and exports in `part`. An export under another name is treated as an import from the file's own
/// scope.
fn imports(part: Part<'_>, bytes: &[u8]) -> Vec<Import> {
    let text = |child: Part<'_>| name_of(Some(child), bytes);
    let field = |name: &str| part.child_by_field_name(name);
    let loaded = |call: Part<'_>| {
        let callee = &bytes[call.child_by_field_name("function")?.byte_range()];
        let argument = call.child_by_field_name("arguments").filter(|_| matches!(callee, b"require" | b"import"));
        let name = text(
            argument?
                .named_children(&mut call.walk())
                .find(|child| !child.is_extra())
                .filter(|child| child.kind().ends_with("string"))?,
        );
        (!name.contains("${")).then(|| name.trim_matches(['"', '\'', '`']).to_owned())
    };
    // The members of `{a, b: c}`, each with its key and its value.
    let pairs = |object: Part<'_>, make: &dyn Fn(Part<'_>, &str, &str) -> Import| -> Vec<Import> {
        let pair = |child: Part<'_>| match child.child_by_field_name("value") {
            Some(value) => {
                (value.kind() == "identifier").then(|| make(child, &field_of(child, "key", bytes), &text(value)))
            }
            None => child.kind().starts_with("shorthand").then(|| make(child, &text(child), &text(child))),
        };
        object.named_children(&mut object.walk()).filter_map(pair).collect()
    };
    match (part.kind(), field("value").or(field("right"))) {
        ("call_expression", _) => Vec::from_iter(loaded(part).map(|module| Import::new(part, "", &module, ""))),
        ("variable_declarator", Some(value)) => {
            let inner =
                value.named_child(0).filter(|_| matches!(value.kind(), "member_expression" | "await_expression"));
            match (loaded(inner.unwrap_or(value)), field("name")) {
                (Some(module), Some(name)) if name.kind() == "identifier" => {
                    vec![Import::new(name, &text(name), &module, &field_of(value, "property", bytes))]
                }
                (Some(module), Some(pattern)) => pairs(pattern, &|at, key, name| Import::new(at, name, &module, key)),
                _ => Vec::new(),
            }
        }
        ("assignment_expression", Some(value)) if field_of(part, "left", bytes) == "module.exports" => {
            match (value.kind(), loaded(value)) {
                (_, Some(module)) => vec![Import::new(value, Import::ALL, &module, "")],
                ("object", _) => pairs(value, &|at, key, name| Import::new(at, key, "", name)),
                ("identifier", _) => vec![Import::new(value, "default", "", &text(value))],
                _ => vec![Import::new(value, "default", "", "exports")],
            }
        }
        ("import_statement" | "export_statement", value) => {
            let required = part.named_child(0).filter(|child| child.kind() == "import_require_clause");
            let module = field_of(required.unwrap_or(part), "source", bytes);
            let is_typed =
                |child: Part<'_>| child.children(&mut child.walk()).take(2).any(|child| child.kind() == "type");
            let is_default = part.children(&mut part.walk()).any(|child| child.kind() == "default");
            if let Some(given) = field("declaration").or(value) {
                let name = given.child_by_field_name("name").or((given.kind() == "identifier").then_some(given));
                return Vec::from_iter(
                    name.filter(|_| is_default).map(|name| Import::new(name, "default", "", &text(name))),
                );
            }
            let listed = |child: Part<'_>| match child.kind() {
                "import_specifier" | "export_specifier" => {
                    let name = child.child_by_field_name("name")?;
                    Some(Import::new(
                        child,
                        &text(child.child_by_field_name("alias").unwrap_or(name)),
                        &module,
                        &text(name),
                    ))
                }
                "namespace_import" | "namespace_export" | "import_require_clause" => {
                    Some(Import::new(child, &text(child.named_child(0)?), &module, ""))
                }
                "import_clause" => {
                    let name = child.named_child(0).filter(|child| child.kind() == "identifier")?;
                    Some(Import::new(child, &text(name), &module, "default"))
                }
                _ => None,
            };
            let typed =
                |child: Part<'_>| Some(Import { is_for_types: is_typed(part) || is_typed(child), ..listed(child)? });
            let listed: Vec<_> = descendants(part).filter_map(typed).collect();
            let whole = if part.kind() == "export_statement" { Import::ALL } else { "" };
            if listed.is_empty() && !module.is_empty() {
                vec![Import { is_for_types: is_typed(part), ..Import::new(part, whole, &module, "") }]
            } else {
                listed
            }
        }
        _ => Vec::new(),
    }
}
