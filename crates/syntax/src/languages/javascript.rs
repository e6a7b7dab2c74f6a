//! JavaScript and TypeScript, with or without JSX. Their grammars name the same things alike.

use std::sync::OnceLock;

use crate::outline::{Item, name_of};
use crate::{Idioms, Kind, Language, Part, descendants};

pub(crate) static JAVASCRIPT: Language =
    dialect("javascript", &["js", "jsx", "mjs", "cjs"], || tree_sitter_javascript::LANGUAGE.into());
pub(crate) static TYPESCRIPT: Language =
    dialect("typescript", &["ts", "mts", "cts"], || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into());
pub(crate) static TSX: Language = dialect("typescript", &["tsx"], || tree_sitter_typescript::LANGUAGE_TSX.into());

const fn dialect(
    name: &'static str,
    extensions: &'static [&'static str],
    grammar: fn() -> tree_sitter::Language,
) -> Language {
    Language {
        name,
        family: "javascript",
        extensions,
        grammar,
        item,
        headings: &["function", "class", "interface", "enum", "const", "let"],
        leads: &["//", "/*", "*", "@"],
        comment: "//",
        indented: "",
        members: Some("class Holder {"),
        free_functions: true,
        gap: 1,
        examples: |_| Vec::new(),
        marks_tests: true,
        poison: "this file must not load\n",
        roles: ROLES,
        query: OnceLock::new(),
        idioms: IDIOMS,
    }
}

fn item<'t>(part: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let inner = part
        .child_by_field_name("declaration")
        .or(part.child_by_field_name("value").filter(|_| part.kind() == "export_statement"));
    let inner = inner.unwrap_or(part);
    let name =
        |part: Part<'_>| name_of(part.child_by_field_name("name").or(part.child_by_field_name("property")), bytes);
    let bound = |name: String, value: Option<Part<'t>>| match value.map(|it| it.kind()) {
        Some("arrow_function" | "function_expression" | "generator_function") => Item::new(Kind::Function, name),
        Some("class") => Item::new(Kind::Type, name).holding(value.and_then(|it| it.child_by_field_name("body"))),
        _ if name_of(value, bytes).starts_with("require(") => Item::new(Kind::Import, name),
        _ => Item::new(Kind::Value, name),
    };
    Some(match inner.kind() {
        "function_declaration" | "generator_function_declaration" | "method_definition" => {
            Item::new(Kind::Function, name(inner))
        }
        "function_expression" | "arrow_function" => Item::new(Kind::Function, "default".into()),
        "class_declaration" | "abstract_class_declaration" | "class" => {
            Item::new(Kind::Type, name(inner)).holding(inner.child_by_field_name("body"))
        }
        "interface_declaration" | "type_alias_declaration" | "enum_declaration" => Item::new(Kind::Type, name(inner)),
        "field_definition" | "public_field_definition" => bound(name(inner), inner.child_by_field_name("value")),
        "lexical_declaration" | "variable_declaration" => {
            let declarator = inner.named_child(0)?;
            let first = descendants(declarator).find(|it| it.kind().contains("identifier"));
            bound(name_of(first, bytes), declarator.child_by_field_name("value"))
        }
        "import_statement" => {
            Item::new(Kind::Import, name_of(descendants(inner).find(|it| it.kind() == "identifier"), bytes))
        }
        "expression_statement" => match inner.named_child(0)? {
            set if set.kind() == "assignment_expression" => {
                let target = name_of(set.child_by_field_name("left"), bytes);
                bound(target.rsplit('.').next()?.into(), set.child_by_field_name("right"))
            }
            space if space.kind() == "internal_module" => {
                Item::new(Kind::Module, name(space)).holding(space.child_by_field_name("body"))
            }
            directive if directive.kind() == "string" => Item::new(Kind::Import, String::new()),
            call => test(call, bytes).unwrap_or(Item::new(Kind::Statement, String::new())),
        },
        "ERROR" => Item::transparent(part),
        kind if kind.ends_with("_statement") || part.kind() == "export_statement" => {
            Item::new(Kind::Statement, String::new())
        }
        _ => return None,
    })
}

/// `test("title", …)`, `describe.each(…)("title", …)` and their kin, named by the title.
fn test<'t>(call: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let call = if call.kind() == "await_expression" { call.named_child(0)? } else { call };
    let arguments = call.child_by_field_name("arguments")?;
    let title = arguments.named_child(0).filter(|it| it.kind().contains("string"))?;
    let title = name_of(Some(title), bytes).trim_matches(['"', '\'', '`']).replace('.', "\u{2024}");
    let body = || arguments.named_children(&mut arguments.walk()).find_map(|it| it.child_by_field_name("body"));
    match name_of(descendants(call).find(|it| it.kind() == "identifier"), bytes).trim_start_matches(['x', 'f']) {
        "test" | "it" => Some(Item::new(Kind::Function, title).test(true)),
        "describe" | "suite" | "context" => Some(Item::new(Kind::Module, title).test(true).holding(body())),
        _ => None,
    }
}

const ROLES: &str = r#"
[(binary_expression) (augmented_assignment_expression)] @operation
(unary_expression) @unary
(if_statement condition: (_ (_) @condition)) @branch
(while_statement condition: (_ (_) @condition))
(ternary_expression condition: (_) @condition) @branch
(switch_case value: (_) @case) @branch
(arguments) @list
(array) @list @collection
(object) @collection
(call_expression function: (_) @callee) @call
(member_expression property: (_) @member) @access
(function_declaration name: (_) @label)
(formal_parameters) @binding @parameters
(arrow_function parameter: (_) @binding @parameters)
(variable_declarator name: (_) @binding)
(variable_declarator value: (_) @value) @definition
(for_in_statement left: (_) @binding right: (_) @iterable)
(assignment_expression right: (_) @value) @assignment @definition
(augmented_assignment_expression right: (_) @value) @definition
(arguments (_) @value)
(pair value: (_) @value)
(binary_expression (_) @value)
(subscript_expression index: (_) @index)
(return_statement (_) @result)
(arrow_function body: (expression) @result)
(number) @number
[(string) (template_string)] @text
(statement_block) @block
[(for_statement) (for_in_statement) (while_statement) (do_statement)] @loop
(catch_clause) @handler
"#;

const IDIOMS: Idioms = Idioms {
    operators: &[
        &["<", "<=", ">", ">=", "===", "!=="],
        &["==", "===", "!=", "!=="],
        &["+", "-", "*", "/", "%", "**"],
        &["&", "|", "^", "<<", ">>", ">>>"],
        &["&&", "||", "??"],
        &["+=", "-=", "=", "*=", "/=", "%="],
    ],
    twins: &[
        &["true", "false"],
        &["null", "undefined"],
        &["break", "continue"],
        &["++", "--"],
        &["min", "max"],
        &["some", "every"],
        &["floor", "ceil", "round", "trunc"],
        &["push", "unshift"],
        &["pop", "shift"],
        &["slice", "splice"],
        &["map", "filter", "find", "forEach"],
        &["keys", "values", "entries"],
        &["indexOf", "lastIndexOf"],
        &["replace", "replaceAll"],
        &["toLowerCase", "toUpperCase"],
        &["trim", "trimStart", "trimEnd"],
        &["padStart", "padEnd"],
        &["startsWith", "endsWith", "includes"],
        &["parseInt", "parseFloat"],
    ],
    not: "!$a",
    and: "$a && $b",
    or: "$a || $b",
    absent: &[("!$a", "$a"), ("$a == null", "$a != null"), ("$a.length === 0", "$a.length > 0")],
    defaults: &["0", "null", "[]", "false", "true", "\"\"", "1", "-1", "undefined"],
    wrappers: &[
        "-$a",
        "await $a",
        "Math.abs($a)",
        "Math.floor($a)",
        "Number($a)",
        "String($a)",
        "[...$a]",
        "$a.length",
        "$a.slice(1)",
        "$a.trim()",
        "$a.toLowerCase()",
        "$a * 2",
        "$a / 2",
    ],
    combiners: &["$a + $b", "$b + $a", "$a - $b", "$a * $b", "$a / $b", "$a % $b", "$a[$b]"],
    extremes: ["Math.max($a, $b)", "Math.min($a, $b)"],
    guard: "if ($a) {\n\t$b\n}",
    returning: "return $a;",
    statements: &["$a = $b;", "$a.push($b);", "$a.add($b);", "$a += 1;", "$a -= 1;", "$a += $b;", "break;"],
    imports: &[],
};
