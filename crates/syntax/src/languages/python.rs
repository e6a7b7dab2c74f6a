use std::sync::OnceLock;

use crate::facts::{NameContext, field_of};
use crate::outline::{Item, name_of};
use crate::{Idioms, Import, Language, NodeKind, Part, descendants};

pub(crate) static PYTHON: Language = Language {
    name: "python",
    family: "python",
    extensions: &["py"],
    grammar: || tree_sitter_python::LANGUAGE.into(),
    item,
    spot,
    imports,
    headings: &["def", "class"],
    leads: &["@", "#"],
    comment: "#",
    indented: "if 1:\n",
    members: None,
    free_functions: true,
    gap: 2,
    examples,
    marks_tests: false,
    poison: "this file must not load\n",
    roles: ROLES,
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
    classes: OnceLock::new(),
    query: OnceLock::new(),
    idioms: IDIOMS,
};

fn item<'t>(part: Part<'t>, bytes: &[u8]) -> Option<Item<'t>> {
    let definition = part.child_by_field_name("definition").unwrap_or(part);
    let name = || name_of(definition.child_by_field_name("name"), bytes);
    let first_name = |part: Option<Part<'_>>| {
        name_of(part.and_then(|it| descendants(it).find(|it| it.kind() == "identifier")), bytes)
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
            Item::new(NodeKind::Import, first_name(imported.map(|it| it.child_by_field_name("alias").unwrap_or(it))))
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

/// Each prompt of a doctest, with its continuation and what it should print.
fn examples(text: &str) -> Vec<String> {
    let mut examples: Vec<String> = Vec::new();
    let mut open = false;
    for line in text.lines().map(str::trim) {
        let content = line.trim_matches(['"', '\'']);
        if content.starts_with(">>>") {
            examples.push(String::new());
        }
        open = !content.is_empty() && (open || content.starts_with(">>>")) || open && line.len() == 2;
        if let Some(example) = examples.last_mut().filter(|_| open) {
            *example += &format!("{line}\n");
        }
        open &= !line.ends_with("\"\"\"") && !line.ends_with("'''");
    }
    examples
}

fn spot(parent: &str, field: &str, kind: &str) -> Option<NameContext> {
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
    if part.kind() == "argument_list" {
        return Vec::from_iter(loaded(part, bytes));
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
        let guard = block.parent().filter(|it| it.child_by_field_name("consequence") == Some(block));
        guard.is_some_and(|it| field_of(it, "condition", bytes).rsplit('.').next() == Some("TYPE_CHECKING"))
    };
    let is_for_types = part.start_position().column > 0 && part.parent().is_some_and(is_checking);
    imports.into_iter().map(|it| Import { is_for_types, ..it }).collect()
}

/// What `import_module("name")` or `__import__("name")` loads.
fn loaded(arguments: Part<'_>, bytes: &[u8]) -> Option<Import> {
    let before = bytes[..arguments.start_byte()].trim_ascii_end();
    (before.ends_with(b"import_module") || before.ends_with(b"__import__")).then_some(())?;
    let text = |part: Part<'_>| {
        let part = part.child_by_field_name("value").unwrap_or(part);
        (part.kind() == "string" && part.named_child_count() == 3).then(|| name_of(part.named_child(1), bytes))
    };
    let name = text(arguments.named_child(0)?)?;
    let package = arguments.named_child(1).and_then(text).filter(|_| name.starts_with('.') && !name.starts_with(".."));
    Some(Import::new(arguments, "", &(package.unwrap_or_default() + &name), ""))
}

const ROLES: &str = r#"
[(binary_operator) (boolean_operator) (comparison_operator) (augmented_assignment)] @operation
[(not_operator) (unary_operator)] @unary
(if_statement condition: (_) @condition) @branch
(elif_clause condition: (_) @condition) @branch
(while_statement condition: (_) @condition)
(if_clause (_) @condition)
(conditional_expression . (_) . (_) @condition) @branch
(case_clause (case_pattern) @case) @branch
[(list) (tuple) (set) (dictionary)] @collection
(parameters) @parameters
(except_clause) @handler
[(argument_list) (tuple) (expression_list) (pattern_list) (tuple_pattern) (slice) (conditional_expression)] @list
(subscript subscript: (_) subscript: (_)) @list
(call function: (_) @callee) @call
(attribute attribute: (_) @member) @access
(keyword_argument name: (_) @label)
(function_definition name: (_) @label)
(type) @label
[(parameters) (lambda_parameters) (as_pattern_target)] @binding
(assignment left: [(identifier) (pattern_list) (tuple_pattern)] @binding)
(for_statement left: (_) @binding right: (_) @iterable)
(for_in_clause left: (_) @binding right: (_) @iterable)
(named_expression name: (_) @binding)
(assignment right: (_) @value) @assignment @definition
(augmented_assignment right: (_) @value) @definition
(argument_list (expression) @value)
(keyword_argument value: (_) @value)
(pair value: (_) @value)
(comparison_operator (_) @value)
(binary_operator (_) @value)
(subscript subscript: (expression) @index)
(slice (_) @index)
(call function: (identifier) @_name arguments: (argument_list (expression) @index) (#eq? @_name "range"))
(return_statement (_) @result)
(return_statement (expression_list (_) @value))
(yield (_) @result)
(lambda body: (_) @result)
(list_comprehension body: (_) @value)
(generator_expression body: (_) @value)
[(integer) (float)] @number
(string) @text
(block) @block
[(for_statement) (while_statement)] @loop
"#;

pub(super) const IDIOMS: Idioms = Idioms {
    operators: &[
        &["<", "<=", ">", ">=", "==", "!="],
        &["+", "-", "*", "/", "//", "%", "**"],
        &["&", "|", "^", "<<", ">>"],
        &["and", "or"],
        &["in", "not in"],
        &["is", "is not", "==", "!="],
        &["+=", "-=", "=", "*=", "/=", "//=", "%="],
        &["&=", "|=", "^=", "<<=", ">>=", "="],
    ],
    twins: &[
        &["True", "False"],
        &["break", "continue"],
        &["min", "max"],
        &["any", "all"],
        &["int", "float", "round"],
        &["floor", "ceil"],
        &["sorted", "reversed", "list", "set"],
        &["len", "sum"],
        &["append", "extend"],
        &["append", "appendleft"],
        &["add", "update", "discard"],
        &["pop", "popleft"],
        &["keys", "values", "items"],
        &["lower", "upper", "title"],
        &["strip", "lstrip", "rstrip"],
        &["split", "rsplit"],
        &["find", "rfind"],
        &["partition", "rpartition"],
        &["ljust", "rjust"],
        &["startswith", "endswith"],
        &["match", "search", "fullmatch"],
        &["bisect_left", "bisect_right"],
        &["union", "intersection", "difference"],
    ],
    not: "not $a",
    and: "$a and $b",
    or: "$a or $b",
    absent: &[("not $a", "$a"), ("$a is None", "$a is not None")],
    defaults: &["0", "None", "[]", "False", "True", "\"\"", "1", "-1", "{}"],
    wrappers: &[
        "-$a",
        "abs($a)",
        "[$a]",
        "$a[1:]",
        "$a[:-1]",
        "$a[::-1]",
        "len($a)",
        "int($a)",
        "str($a)",
        "list($a)",
        "sorted($a)",
        "$a.strip()",
        "$a.lower()",
        "$a.copy()",
        "$a.items()",
        "$a ** 2",
        "$a * 2",
        "$a / 2",
    ],
    combiners: &["$a + $b", "$b + $a", "$a - $b", "$a * $b", "$a / $b", "$a % $b", "$a[$b]", "$a[$b:]", "$a[:$b]"],
    extremes: ["max($a, $b)", "min($a, $b)"],
    guard: "if $a:\n\t$b",
    returning: "return $a",
    statements: &["$a = $b", "$a.append($b)", "$a.add($b)", "$a += 1", "$a -= 1", "$a += $b", "break"],
    imports: &[
        ("import $a", ""),
        ("from collections import $a", "Counter OrderedDict defaultdict deque namedtuple"),
        ("from dataclasses import $a", "asdict dataclass field replace"),
        ("from datetime import $a", "date datetime timedelta timezone"),
        ("from decimal import $a", "Decimal"),
        ("from enum import $a", "Enum IntEnum auto"),
        ("from fractions import $a", "Fraction"),
        ("from functools import $a", "cache cached_property lru_cache partial reduce wraps"),
        ("from heapq import $a", "heapify heappop heappush"),
        ("from itertools import $a", "accumulate chain combinations groupby islice permutations product"),
        ("from math import $a", "ceil floor gcd inf log pi sqrt"),
        ("from pathlib import $a", "Path"),
        ("from typing import $a", "Any Callable Dict Iterable Iterator List Optional Sequence Set Tuple Union"),
    ],
};
