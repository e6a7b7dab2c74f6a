use crate::language::Syntax;
use crate::syntax::facts::{NameContext, field_of};
use crate::syntax::outline::{Item, name_of};
use crate::{Import, NodeKind, Part, descendants};

pub(super) const SYNTAX: Syntax = Syntax {
    item,
    name_context,
    imports,
    roles: include_str!("roles.scm"),
    headings: &["def", "class"],
    preamble_prefixes: &["@", "#"],
    comment: "#",
    indented: "if 1:\n",
    class_opening: None,
    free_functions: true,
    gap: 2,
    unloadable_source: "this file must not load\n",
    functions: &["function_definition"],
    branches: &[
        "if_statement",
        "elif_clause",
        "conditional_expression",
        "match_statement",
        "for_statement",
        "while_statement",
        "except_clause",
        "assert_statement",
        "boolean_operator",
        "list_comprehension",
        "set_comprehension",
        "dictionary_comprehension",
        "generator_expression",
        "if_clause",
    ],
    import_kinds: &["import_statement", "import_from_statement"],
    string_kinds: &["string"],
    bindings: &[("assignment", "left"), ("for_statement", "left"), ("for_in_clause", "left")],
    binding_lists: &["pattern_list", "tuple_pattern", "expression_list"],
    members: &[("attribute", "attribute"), ("keyword_argument", "name")],
    receivers: &["self", "cls"],
    type_wrappers: &["await ", "Optional["],
    binds_in_sequence: false,
    has_optional_semicolons: false,
    cr_ends_line: true,
    is_directive: |_| false,
    method_name: |_| None,
    block_heading: |_| None,
};

fn item<'t>(part: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let definition = part.child_by_field_name("definition").unwrap_or(part);
    let name = || name_of(definition.child_by_field_name("name"), bytes);
    let first_name = |part: Option<Part<'_>>| {
        name_of(part.and_then(|part| descendants(part).find(|child| child.kind() == "identifier")), bytes)
    };
    Some(match definition.kind() {
        "function_definition" => Item::new(NodeKind::Function, name()).test(name().starts_with("test")),
        "class_definition" => {
            let bases = name_of(definition.child_by_field_name("superclasses"), bytes);
            let test = name().starts_with("Test") || bases.contains("TestCase");
            Item::new(NodeKind::Type, name()).test(test).holding(definition.child_by_field_name("body"))
        }
        "import_statement" | "import_from_statement" | "future_import_statement" => {
            let imported = part.child_by_field_name("name");
            Item::new(
                NodeKind::Import,
                first_name(imported.map(|child| child.child_by_field_name("alias").unwrap_or(child))),
            )
        }
        "expression_statement" => match part.named_child(0)? {
            inner if inner.kind().ends_with("assignment") => {
                Item::new(NodeKind::Value, first_name(inner.child_by_field_name("left")))
            }
            inner if inner.kind() == "string" => return None,
            _ => Item::new(NodeKind::Statement, String::new()),
        },
        "type_alias_statement" => Item::new(NodeKind::Value, first_name(Some(part))),
        // Definitions under these belong to the scope around them.
        "if_statement" | "try_statement" | "with_statement" => {
            Item::new(NodeKind::Statement, String::new()).holding(Some(part))
        }
        "block" | "elif_clause" | "else_clause" | "except_clause" | "finally_clause" | "ERROR" => {
            Item::transparent(part)
        }
        kind if kind.ends_with("_statement") && kind != "pass_statement" => {
            Item::new(NodeKind::Statement, String::new())
        }
        _ => return None,
    })
}

fn name_context(parent: &str, field: &str, kind: &str) -> Option<NameContext> {
    Some(match (parent, field, kind) {
        ("call", "arguments", _) => NameContext::Export,
        (_, _, "function_definition" | "lambda" | "generator_expression") => NameContext::Scope,
        (_, _, "list_comprehension" | "set_comprehension" | "dictionary_comprehension") => NameContext::Scope,
        ("function_definition" | "class_definition", "name", _) => NameContext::Name,
        ("class_definition", "superclasses", _) => NameContext::Base,
        ("keyword_argument", "name", _) => NameContext::Label,
        ("subscript", "value", _) | (_, _, "attribute" | "subscript") if parent != "default_parameter" => {
            NameContext::Place
        }
        (_, "type" | "value" | "subscript", _) => NameContext::Plain,
        (_, _, "parameters" | "lambda_parameters" | "as_pattern_target") => NameContext::Binding,
        ("assignment" | "for_statement" | "for_in_clause", "left", _) | ("named_expression", "name", _) => {
            NameContext::Binding
        }
        (_, _, "global_statement") => NameContext::Outer,
        (_, _, "import_statement" | "import_from_statement") => NameContext::Import,
        _ => return None,
    })
}

fn imports(part: Part<'_>, bytes: &[u8]) -> Vec<Import> {
    match part.kind() {
        "argument_list" => return Vec::from_iter(loaded(part, bytes)),
        // A call's only argument, as in `any(x for x in xs)`.
        "generator_expression" => return Vec::new(),
        _ => {}
    }
    let from = field_of(part, "module_name", bytes).replace(' ', "");
    let mut imports = Vec::new();
    for named in part.children_by_field_name("name", &mut part.walk()) {
        let name = name_of(named.child_by_field_name("name").or(Some(named)), bytes);
        let alias = field_of(named, "alias", bytes);
        let top = name.split('.').next().unwrap_or_default();
        match (from.is_empty(), alias.is_empty()) {
            (true, true) => imports.extend([Import::new(named, top, top, ""), Import::new(named, "", &name, "")]),
            (true, false) => imports.push(Import::new(named, &alias, &name, "")),
            (false, true) => imports.push(Import::new(named, &name, &from, &name)),
            (false, false) => imports.push(Import::new(named, &alias, &from, &name)),
        }
    }
    if imports.is_empty() {
        imports.push(Import::new(part, Import::ALL, &from, ""));
    }
    let is_checking = |block: Part<'_>| {
        let guard = block.parent().filter(|parent| parent.child_by_field_name("consequence") == Some(block));
        guard.is_some_and(|guard| field_of(guard, "condition", bytes).rsplit('.').next() == Some("TYPE_CHECKING"))
    };
    let is_for_types = part.start_position().column > 0 && part.parent().is_some_and(is_checking);
    imports.into_iter().map(|import| Import { is_for_types, ..import }).collect()
}

/// What `import_module("name")` or `__import__("name")` loads.
fn loaded(arguments: Part<'_>, bytes: &[u8]) -> Option<Import> {
    let before = bytes[..arguments.start_byte()].trim_ascii_end();
    if !before.ends_with(b"import_module") && !before.ends_with(b"__import__") {
        return None;
    }
    let text = |part: Part<'_>| {
        let part = part.child_by_field_name("value").unwrap_or(part);
        (part.kind() == "string" && part.named_child_count() == 3).then(|| name_of(part.named_child(1), bytes))
    };
    let name = text(arguments.named_child(0)?)?;
    let package = arguments.named_child(1).and_then(text).filter(|_| name.starts_with('.') && !name.starts_with(".."));
    Some(Import::new(arguments, "", &(package.unwrap_or_default() + &name), ""))
}
