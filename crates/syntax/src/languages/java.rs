use std::sync::OnceLock;

use crate::facts::NameContext;
use crate::outline::{Item, name_of};
use crate::{Idioms, Import, Language, NodeKind, Part, descendants};

pub(crate) static JAVA: Language = Language {
    name: "java",
    family: "java",
    extensions: &["java"],
    grammar: || tree_sitter_java::LANGUAGE.into(),
    item,
    spot,
    imports,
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
    classes: OnceLock::new(),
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
            Item::new(NodeKind::Function, name(part)).test(test)
        }
        "class_declaration" | "interface_declaration" | "enum_declaration" | "record_declaration" => {
            Item::new(NodeKind::Type, name(part)).holding(part.child_by_field_name("body"))
        }
        "enum_constant" => Item::new(NodeKind::Type, name(part)).holding(Some(part.child_by_field_name("body")?)),
        "field_declaration" | "constant_declaration" | "local_variable_declaration" => {
            Item::new(NodeKind::Value, name(part.child_by_field_name("declarator")?))
        }
        "package_declaration" | "import_declaration" => {
            Item::new(NodeKind::Import, name_of(descendants(part).filter(|it| it.kind() == "identifier").last(), bytes))
        }
        "static_initializer" | "block" => Item::new(NodeKind::Statement, String::new()),
        "enum_body_declarations" | "ERROR" => Item::transparent(part),
        _ => return None,
    })
}

fn spot(parent: &str, field: &str, kind: &str) -> Option<NameContext> {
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

/// The package is taken to end where the first capital stands.
fn imports(part: Part<'_>, bytes: &[u8]) -> Vec<Import> {
    let children: Vec<_> = part.named_children(&mut part.walk()).collect();
    let name = name_of(children.iter().copied().find(|it| it.kind().ends_with("identifier")), bytes);
    let words: Vec<_> = name.split('.').collect();
    let is_all = children.iter().any(|it| it.kind() == "asterisk");
    let first = words.iter().position(|it| it.starts_with(char::is_uppercase));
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
