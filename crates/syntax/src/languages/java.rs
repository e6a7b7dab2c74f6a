use std::sync::OnceLock;

use crate::outline::{Item, name_of};
use crate::{Idioms, Kind, Language, Part, descendants};

pub(crate) static JAVA: Language = Language {
    name: "java",
    family: "java",
    extensions: &["java"],
    grammar: || tree_sitter_java::LANGUAGE.into(),
    item,
    headings: &["class", "interface", "enum", "record"],
    leads: &["//", "/*", "*", "@"],
    comment: "//",
    indented: "",
    members: Some("class Holder {"),
    free_functions: false,
    gap: 1,
    examples: |_| Vec::new(),
    marks_tests: true,
    poison: "this file must not compile\n",
    roles: ROLES,
    query: OnceLock::new(),
    idioms: IDIOMS,
};

fn item<'t>(part: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let name = |part: Part<'_>| name_of(part.child_by_field_name("name"), bytes);
    Some(match part.kind() {
        "method_declaration" | "constructor_declaration" | "compact_constructor_declaration" => {
            let modifiers = part.child(0).filter(|it| it.kind() == "modifiers");
            let mut marks = modifiers.into_iter().flat_map(descendants).filter(|it| it.kind().ends_with("annotation"));
            let test = marks.any(|it| name(it).ends_with("Test") || name(it).ends_with("TestFactory"));
            Item::new(Kind::Function, name(part)).test(test)
        }
        "class_declaration" | "interface_declaration" | "enum_declaration" | "record_declaration" => {
            Item::new(Kind::Type, name(part)).holding(part.child_by_field_name("body"))
        }
        "field_declaration" | "constant_declaration" | "local_variable_declaration" => {
            Item::new(Kind::Value, name(part.child_by_field_name("declarator")?))
        }
        "package_declaration" | "import_declaration" => {
            Item::new(Kind::Import, name_of(descendants(part).filter(|it| it.kind() == "identifier").last(), bytes))
        }
        "static_initializer" | "block" => Item::new(Kind::Statement, String::new()),
        "enum_body_declarations" | "ERROR" => Item::transparent(part),
        _ => return None,
    })
}

const ROLES: &str = r#"
(binary_expression) @operation
(assignment_expression right: (_) @value) @operation @assignment @definition
(unary_expression) @unary
(if_statement condition: (_ (_) @condition)) @branch
(while_statement condition: (_ (_) @condition))
(for_statement condition: (_) @condition)
(ternary_expression condition: (_) @condition) @branch
(_ (switch_label (_) @case)) @branch
(argument_list) @list
[(array_initializer) (element_value_array_initializer)] @collection
(method_invocation name: (_) @member) @call
(field_access field: (_) @member) @access
(method_declaration name: (_) @label)
(formal_parameters) @parameters
(formal_parameter name: (_) @binding)
(variable_declarator name: (_) @binding)
(variable_declarator value: (_) @value) @definition
(enhanced_for_statement name: (_) @binding value: (_) @iterable)
(argument_list (_) @value)
(binary_expression (_) @value)
(array_access index: (_) @index)
(return_statement (_) @result)
[(decimal_integer_literal) (decimal_floating_point_literal)] @number
(string_literal) @text
[(block) (constructor_body)] @block
[(for_statement) (enhanced_for_statement) (while_statement) (do_statement)] @loop
(catch_clause) @handler
"#;

const IDIOMS: Idioms = Idioms {
    operators: &[
        &["<", "<=", ">", ">=", "==", "!="],
        &["+", "-", "*", "/", "%"],
        &["&", "|", "^", "<<", ">>", ">>>"],
        &["&&", "||"],
        &["+=", "-=", "=", "*=", "/=", "%="],
    ],
    twins: &[
        &["true", "false"],
        &["break", "continue"],
        &["++", "--"],
        &["min", "max"],
        &["MIN_VALUE", "MAX_VALUE"],
        &["floor", "ceil", "round"],
        &["anyMatch", "allMatch", "noneMatch"],
        &["equals", "equalsIgnoreCase"],
        &["indexOf", "lastIndexOf"],
        &["toLowerCase", "toUpperCase"],
        &["startsWith", "endsWith", "contains"],
        &["addFirst", "addLast"],
        &["getKey", "getValue"],
        &["isBefore", "isAfter"],
    ],
    not: "!$a",
    and: "$a && $b",
    or: "$a || $b",
    absent: &[("$a == null", "$a != null"), ("$a.isEmpty()", "!$a.isEmpty()")],
    defaults: &["0", "null", "false", "true", "\"\"", "1", "-1"],
    wrappers: &["-$a", "Math.abs($a)", "(double) $a", "$a.trim()", "$a * 2", "$a / 2"],
    combiners: &["$a + $b", "$a - $b", "$a * $b", "$a / $b", "$a % $b"],
    extremes: ["Math.max($a, $b)", "Math.min($a, $b)"],
    guard: "if ($a) {\n\t$b\n}",
    returning: "return $a;",
    statements: &["$a = $b;", "$a.add($b);", "$a++;", "$a--;", "$a += $b;", "break;"],
    imports: &[(
        "import java.util.$a;",
        "ArrayDeque ArrayList Arrays Collections HashMap HashSet List Map Objects Optional Set",
    )],
};
