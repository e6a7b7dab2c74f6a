use std::sync::OnceLock;

use crate::facts::{NameContext, field_of};
use crate::outline::{Item, name_of};
use crate::{Idioms, Import, Language, NodeKind, Part, descendants};

pub(crate) static GO: Language = Language {
    name: "go",
    family: "go",
    extensions: &["go"],
    grammar: || tree_sitter_go::LANGUAGE.into(),
    item,
    spot,
    imports,
    headings: &["func", "type", "var", "const"],
    leads: &["//"],
    comment: "//",
    indented: "",
    members: None,
    free_functions: true,
    gap: 1,
    examples: |_| Vec::new(),
    marks_tests: false,
    poison: "this file must not compile\n",
    roles: ROLES,
    functions: &["function_declaration", "method_declaration", "func_literal"],
    branches: &[
        "if_statement",
        "for_statement",
        "expression_switch_statement",
        "type_switch_statement",
        "select_statement",
    ],
    classes: OnceLock::new(),
    query: OnceLock::new(),
    idioms: IDIOMS,
};

fn item<'t>(part: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let first = |part: Part<'_>, kind: &str| name_of(descendants(part).find(|it| it.kind() == kind), bytes);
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

fn spot(parent: &str, field: &str, kind: &str) -> Option<NameContext> {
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
    let is_version = |it: &&str| it.strip_prefix('v').is_some_and(|it| it.parse::<u32>().is_ok());
    let last = path.rsplit('/').find(|it| !is_version(it)).unwrap_or_default().trim_start_matches("go-");
    vec![match (part.kind(), name.as_str()) {
        ("package_clause", _) => Import::new(part, Import::PACKAGE, &name_of(part.named_child(0), bytes), ""),
        ("field_declaration", "") => Import::new(part, Import::EMBEDDED, "", &field_of(part, "type", bytes)),
        ("field_declaration", _) => return Vec::new(),
        (_, "") => Import::new(part, last, &path, ""),
        (_, ".") => Import::new(part, Import::ALL, &path, ""),
        (_, name) => Import::new(part, name, &path, ""),
    }]
}

const ROLES: &str = r#"
(binary_expression) @operation
(assignment_statement) @operation @assignment @definition
(unary_expression) @unary
(if_statement condition: (_) @condition) @branch
(for_clause condition: (_) @condition)
(for_statement (binary_expression) @condition)
(expression_case value: (_) @case) @branch
[(argument_list) (expression_list)] @list
(literal_value) @collection
(call_expression function: (_) @callee) @call
(selector_expression field: (_) @member) @access
(function_declaration name: (_) @label parameters: (_) @parameters)
(method_declaration parameters: (_) @parameters)
(parameter_declaration name: (_) @binding)
(var_spec name: (_) @binding)
[(var_spec value: (_)) (const_spec value: (_))] @definition
(short_var_declaration left: (_) @binding) @definition
(range_clause left: (_) @binding right: (_) @iterable)
(_ right: (expression_list (_) @value))
(_ value: (expression_list (_) @value))
(argument_list (_) @value)
(binary_expression (_) @value)
(index_expression index: (_) @index)
(slice_expression start: (_) @index)
(slice_expression end: (_) @index)
(return_statement (expression_list (_) @result))
[(int_literal) (float_literal)] @number
[(interpreted_string_literal) (raw_string_literal)] @text
(statement_list) @block
(for_statement) @loop
"#;

const IDIOMS: Idioms = Idioms {
    operators: &[
        &["<", "<=", ">", ">=", "==", "!="],
        &["+", "-", "*", "/", "%"],
        &["&", "|", "^", "<<", ">>"],
        &["&&", "||"],
        &["+=", "-=", "=", "*=", "/=", "%="],
    ],
    twins: &[
        &["true", "false"],
        &["break", "continue"],
        &["++", "--"],
        &[":=", "="],
        &["min", "max"],
        &["Min", "Max"],
        &["len", "cap"],
        &["Floor", "Ceil", "Round"],
        &["Index", "LastIndex"],
        &["ToLower", "ToUpper"],
        &["HasPrefix", "HasSuffix", "Contains"],
        &["TrimPrefix", "TrimSuffix", "TrimLeft", "TrimRight"],
        &["Before", "After"],
    ],
    not: "!$a",
    and: "$a && $b",
    or: "$a || $b",
    absent: &[("len($a) == 0", "len($a) > 0"), ("$a == nil", "$a != nil")],
    defaults: &["0", "nil", "false", "true", "\"\"", "1", "-1"],
    wrappers: &["-$a", "len($a)", "$a[1:]", "$a * 2", "$a / 2"],
    combiners: &["$a + $b", "$a - $b", "$a * $b", "$a / $b", "$a % $b"],
    extremes: ["max($a, $b)", "min($a, $b)"],
    guard: "if $a {\n\t$b\n}",
    returning: "return $a",
    statements: &["$a = $b", "$a = append($a, $b)", "$a++", "$a--", "$a += $b", "break"],
    imports: &[("import \"$a\"", "bytes errors fmt io maps math os regexp slices sort strconv strings sync time")],
};
