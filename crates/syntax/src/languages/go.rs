use std::sync::OnceLock;

use crate::outline::{Item, name_of};
use crate::{Idioms, Kind, Language, Part, descendants};

pub(crate) static GO: Language = Language {
    name: "go",
    family: "go",
    extensions: &["go"],
    grammar: || tree_sitter_go::LANGUAGE.into(),
    item,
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
    query: OnceLock::new(),
    idioms: IDIOMS,
};

fn item<'t>(part: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let first = |part: Part<'_>, kind: &str| name_of(descendants(part).find(|it| it.kind() == kind), bytes);
    let name = name_of(part.child_by_field_name("name"), bytes);
    let test = ["Test", "Example", "Fuzz"].iter().any(|start| name.starts_with(start)) && name != "TestMain";
    Some(match part.kind() {
        "function_declaration" => Item::new(Kind::Function, name).test(test),
        "method_declaration" => {
            let receiver = first(part.child_by_field_name("receiver")?, "type_identifier");
            Item::new(Kind::Function, format!("{receiver}.{name}")).test(test)
        }
        "type_declaration" => Item::new(Kind::Type, first(part, "type_identifier")),
        "var_declaration" | "const_declaration" => Item::new(Kind::Value, first(part, "identifier")),
        "package_clause" | "import_declaration" => Item::new(Kind::Import, String::new()),
        "ERROR" => Item::transparent(part),
        _ => return None,
    })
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
