//! Probes JavaScript and TypeScript. Each probed file gets a hoisted function `_sb`, which makes the runtime from a
//! string on first use, so it works in any module system and even before the file has finished loading.

use std::collections::BTreeSet;

use switchback_events::{RepoPath, RepoPathBuf};

use crate::language::{C_CONDITION, Probing, listed, listed_fields, quoted};
use crate::{
    CallStyle, Callable, DriverHost, GroupKind, Guessing, Insertion, Installation, Node, NodeKind, Parameter,
    ParameterKind, Part, PinningTests, Source, Step, StepKind, Target, Value, ValueType, descendants,
};

pub(super) const PROBING: Probing = Probing {
    hit: |_, _, site| format!("_sb().hit({site})"),
    before,
    around_condition: |_| Some(C_CONDITION),
    skipping: ";",
    wrong_returns: |_, _| vec!["return undefined".into(), "return -7919".into()],
    callable,
    record_call,
    install,
    start_driver: Some(start_driver),
    register_types: Some(register_types),
    guessing: Some(GUESSING),
    spell_call,
    spell_value,
    pinning_tests,
};

const GUESSING: Guessing = Guessing {
    types: &[
        (ValueType::Bool, &["boolean"]),
        (ValueType::Int, &["number"]),
        (ValueType::Text, &["string"]),
        (ValueType::Bytes, &["Buffer", "Uint8Array"]),
        (ValueType::List, &["Array", "ReadonlyArray", "Iterable", "isArray"]),
        (ValueType::Set, &["Set", "ReadonlySet"]),
        (ValueType::Map, &["Record"]),
        (ValueType::Wrapper, &["Readonly"]),
    ],
    members: &[
        (
            ValueType::Text,
            &[
                "trim",
                "trimStart",
                "trimEnd",
                "split",
                "toLowerCase",
                "toUpperCase",
                "startsWith",
                "endsWith",
                "replace",
                "replaceAll",
                "match",
                "charAt",
                "charCodeAt",
                "substring",
                "padStart",
                "padEnd",
            ],
        ),
        (
            ValueType::List,
            &["map", "filter", "reduce", "forEach", "push", "pop", "shift", "join", "sort", "some", "every"],
        ),
        (ValueType::Float, &["toFixed"]),
    ],
    type_errors: &["TypeError"],
    are_truths_numbers: false,
};

const NO_LINT: &str = "\n/* eslint-disable */\n";

const FUNCTIONS: &[&str] = &[
    "function_declaration",
    "generator_function_declaration",
    "function_expression",
    "generator_function",
    "arrow_function",
    "method_definition",
];

fn before(_: &Source, step: &Step, code: &str) -> Option<[String; 2]> {
    let is_expression = !step.part_kind.ends_with("_statement");
    match step.kind {
        // A hoisted function is there whether or not its declaration is reached.
        _ if step.part_kind.ends_with("function_declaration") => None,
        StepKind::Lone if is_expression => Some([format!("{{ {code}; return "), " }".into()]),
        StepKind::Lone => Some([format!("{{ {code}; "), " }".into()]),
        _ => Some([format!(";{code};"), String::new()]),
    }
}

fn definition<'a>(source: &'a Source, node: &Node) -> Option<Part<'a>> {
    source.parts(node).find(|part| FUNCTIONS.contains(&part.kind()))
}

fn has_word(part: Part<'_>, word: &str) -> bool {
    part.children(&mut part.walk()).any(|child| child.kind() == word)
}

/// An expression for the function itself, which is valid at the end of its file.
fn expression(source: &Source, node: &Node) -> Option<String> {
    let function = definition(source, node)?;
    let text = |part: Part<'_>| source.slice(part.byte_range()).into_owned();
    let Some((owner, name)) = node.symbol.rsplit_once('.') else {
        let parent = function.parent()?;
        return match parent.kind() {
            "assignment_expression" => parent.child_by_field_name("left").map(text),
            "variable_declarator" => parent.child_by_field_name("name").map(text),
            _ => function.child_by_field_name("name").map(text),
        };
    };
    let is_named = function.child_by_field_name("name").is_some_and(|name| name.kind() == "property_identifier");
    if function.kind() != "method_definition" || !is_named || has_word(function, "set") {
        return None;
    }
    Some(match name {
        "constructor" => owner.into(),
        _ if has_word(function, "get") && has_word(function, "static") => return None,
        _ if has_word(function, "get") => format!("Object.getOwnPropertyDescriptor({owner}.prototype, '{name}').get"),
        _ if has_word(function, "static") => format!("{owner}.{name}.bind({owner})"),
        _ => format!("{owner}.prototype.{name}"),
    })
}

fn callable(source: &Source, node: &Node) -> Option<Callable> {
    // A component's functions exist only within an instance of it.
    let function = definition(source, node).filter(|_| !source.dialect.is_component)?;
    let expression = expression(source, node)?;
    let uses_this = || descendants(function).any(|part| part.kind() == "this");
    let mut owner = node.symbol.rsplit_once('.').map_or("", |(owner, _)| owner);
    let style = if let Some((class, _)) = expression.split_once(".prototype") {
        owner = if owner.is_empty() { class } else { owner };
        if has_word(function, "get") { CallStyle::Getter } else { CallStyle::Method }
    } else if expression == owner || owner.is_empty() && node.name().starts_with(char::is_uppercase) && uses_this() {
        owner = &expression;
        CallStyle::Constructor
    } else {
        CallStyle::Function
    };
    let mut parameters = Vec::new();
    if matches!(style, CallStyle::Method | CallStyle::Getter) {
        parameters.push(Parameter::new(source, "this", ParameterKind::Receiver, None));
    }
    let declared = match function.child_by_field_name("parameters") {
        Some(list) => list.named_children(&mut list.walk()).filter(|part| !part.is_extra()).collect(),
        None => vec![function.child_by_field_name("parameter")?],
    };
    for part in declared {
        let field = |names: [&str; 2]| names.into_iter().find_map(|name| part.child_by_field_name(name));
        let pattern = field(["pattern", "left"]).unwrap_or(part);
        let kind = if pattern.kind() == "rest_pattern" { ParameterKind::Rest } else { ParameterKind::Positional };
        let declared_type = part.child_by_field_name("type").and_then(|annotation| annotation.named_child(0));
        let name = source.slice(pattern.byte_range());
        let parameter =
            Parameter::new(source, name.trim_start_matches('.'), kind, declared_type.map(|part| part.byte_range()));
        let default = field(["value", "right"]).map(|value| value.byte_range());
        // TypeScript's `this: T` is no parameter.
        if pattern.kind() != "this" {
            let default = default.or((part.kind() == "optional_parameter").then_some(0..0));
            parameters.push(Parameter { default, ..parameter });
        }
    }
    Some(Callable { name: node.name().into(), owner: owner.into(), style, parameters, result_type: String::new() })
}

fn has(callable: &Callable, kind: ParameterKind) -> bool {
    callable.parameters.iter().any(|parameter| parameter.kind == kind)
}

fn record_call(source: &Source, target: &Target<'_>) -> Option<String> {
    let callable = target.callable;
    let positional = || callable.parameters.iter().filter(|parameter| parameter.kind == ParameterKind::Positional);
    let mut given = "arguments".to_owned();
    // An arrow function has no `arguments`. A pattern such as `{ a, b }` is also an expression that rebuilds its value.
    if definition(source, target.node)?.kind() == "arrow_function" {
        let spread = |parameter: &Parameter| if parameter.kind == ParameterKind::Rest { "..." } else { "" };
        let names = callable.parameters.iter().map(|parameter| format!("{}{}", spread(parameter), parameter.name));
        given = format!("[{}]", names.collect::<Vec<_>>().join(", "));
    }
    let receiver = if has(callable, ParameterKind::Receiver) { "this" } else { "" };
    let has_rest = has(callable, ParameterKind::Rest);
    let is_expression = !given.contains('=') && !given.contains(",,");
    is_expression
        .then(|| format!("_sb().enter({}, {}, {has_rest}, [{receiver}], {given})", target.number, positional().count()))
}

/// The declaration of `_sb`.
fn runtime() -> String {
    let code = quoted(include_str!("runtime.js"));
    let load = "typeof require === 'function' ? require : undefined";
    // `Math` is an object that old parsers know, and that belongs to the realm of the running test file.
    format!(
        "\n;function _sb() {{ return Math.switchback || (Math.switchback = new Function('load', {code})({load})); }}\n"
    )
}

/// Lets the runtime read and write the `#private` fields of a class.
fn expose_private_fields(source: &Source, class: &Node) -> Option<Insertion> {
    let is_private = |node: &&Node| {
        let is_static = source.slice(node.range.clone()).trim_start().starts_with("static");
        node.kind == NodeKind::Value && node.name().starts_with('#') && class.contains(node) && !is_static
    };
    let fields: Vec<_> = source.nodes.iter().filter(is_private).map(Node::name).collect();
    let each = |entry: fn(&str) -> String| fields.iter().map(|field| entry(field)).collect::<Vec<_>>().join(", ");
    let read = each(|field| format!("'{field}': o.{field}"));
    let write = each(|field| format!("'{field}': (o, v) => {{ o.{field} = v; }}"));
    let code = format!(
        "\nstatic {{ _sb().expose(this, (o) => {} in o, (o) => ({{ {read} }}), {{ {write} }}); }}\n",
        fields.first()?
    );
    Some((source.parts(class).find(|part| part.kind() == "class_body")?.start_byte() + 1, code))
}

/// Keeps the type checker and a linter from objecting to the added code.
fn silence_checkers(source: &Source) -> Insertion {
    let first_line = if source.bytes.starts_with(b"#!") { 2 } else { 1 };
    (source.line_start(first_line), format!("// @ts-nocheck{NO_LINT}"))
}

fn install(source: &Source, targets: &[Target<'_>]) -> Installation {
    let entry = |target: &Target<'_>| {
        let callable = target.callable;
        let mut function = expression(source, target.node)?;
        if callable.style == CallStyle::Constructor {
            function = format!("function () {{ return Reflect.construct({function}, arguments); }}");
        }
        let [has_receiver, has_rest] = [ParameterKind::Receiver, ParameterKind::Rest].map(|kind| has(callable, kind));
        Some(format!("[{}, function () {{ return {function}; }}, {has_receiver}, {has_rest}]", target.number))
    };
    let mut ending = runtime();
    if source.dialect.is_component {
        let insertions = source.scripts().into_iter().map(|script| (script.end, ending.clone())).collect();
        return Installation { insertions, files: Vec::new() };
    }
    let mut insertions = vec![silence_checkers(source)];
    if !targets.is_empty() {
        let entries: Vec<_> = targets.iter().filter_map(entry).collect();
        ending += &format!("_sb().define(function (sbCode) {{ return eval(sbCode); }}, [{}]);\n", entries.join(", "));
        let classes = source.nodes.iter().filter(|node| node.kind == NodeKind::Type);
        insertions.extend(classes.filter_map(|class| expose_private_fields(source, class)));
    }
    insertions.push((source.bytes.len(), ending));
    Installation { insertions, files: Vec::new() }
}

fn uses_imports(source: &Source) -> bool {
    let root = source.root();
    root.children(&mut root.walk()).any(|part| matches!(part.kind(), "import_statement" | "export_statement"))
}

/// The quoted specifier by which a file in `folder` imports `source`, with an extension if `example` writes them.
fn specifier(folder: &RepoPath, source: &Source, example: &Source) -> String {
    let common =
        [folder].into_iter().chain(folder.folders()).find(|above| source.path.is_in(above)).unwrap_or_default();
    let depth = |path: &RepoPath| path.as_std_path().iter().count();
    let up = "../".repeat(depth(folder) - depth(common));
    let below = source.path.relative_to(common).unwrap_or(&source.path);
    let text = example.slice(0..example.bytes.len());
    let below = match below.strip_suffix(".ts").or(below.strip_suffix(".tsx")) {
        Some(stem) if text.contains(".js'") || text.contains(".js\"") => format!("{stem}.js"),
        Some(stem) if !text.contains(".ts'") && !text.contains(".ts\"") => stem.into(),
        _ => below.to_string(),
    };
    quoted(&format!("{}{below}", if up.is_empty() { "./" } else { &up }))
}

fn start_driver(host: &DriverHost<'_>) -> Option<Insertion> {
    let test_file = host.test_file;
    let specifier = specifier(test_file.path.folder(), host.probed, test_file);
    let load = match (uses_imports(test_file), host.loads_it) {
        (true, true) => String::new(),
        (true, false) => format!("import {specifier};"),
        (false, _) => format!("try {{ require({specifier}); }} catch (sbError) {{}}"),
    };
    // Each line needs its own comment, since `@ts-nocheck` works only at the top of a file.
    let start = format!("{NO_LINT}// @ts-ignore{}// @ts-ignore\n;{load}_sb().serve();\n", runtime());
    Some((test_file.bytes.len(), start))
}

/// A module has no name by which the runtime could ask for one of its classes.
fn register_types(text: &str, names: &BTreeSet<&str>) -> String {
    let is_defined = |name: &&&str| {
        let is_identifier =
            !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        is_identifier && ["class", "function"].iter().any(|keyword| text.contains(&format!("{keyword} {name}")))
    };
    let register = |name: &&str| {
        format!(
            "{NO_LINT}// @ts-ignore\n;if (typeof {name} === 'function') (Math.switchbackTypes = Math.switchbackTypes || {{}}).{name} = {name};\n"
        )
    };
    names.iter().filter(is_defined).map(register).collect()
}

fn spell_call(callable: &Callable, input: &[Value]) -> String {
    let mut callee = callable.owner.clone();
    let mut arguments = Vec::new();
    for (parameter, value) in callable.parameters.iter().zip(input) {
        match parameter.kind {
            ParameterKind::Receiver => callee = spell_value(value),
            ParameterKind::Rest => arguments.extend(value.items().iter().cloned()),
            _ => arguments.push(value.clone()),
        }
    }
    let name = &callable.name;
    let arguments = without_absent_ending(&arguments);
    match callable.style {
        CallStyle::Constructor => format!("new {callee}({arguments})"),
        CallStyle::Getter => format!("{callee}.{name}"),
        _ if callee.is_empty() => format!("{name}({arguments})"),
        _ => format!("{callee}.{name}({arguments})"),
    }
}

fn without_absent_ending(arguments: &[Value]) -> String {
    let given = arguments.iter().rposition(|value| *value != Value::Absent).map_or(0, |last| last + 1);
    listed(&arguments[..given], spell_value)
}

fn spell_value(value: &Value) -> String {
    let group = match value {
        Value::Absent => return "undefined".into(),
        Value::Null => return "null".into(),
        Value::Bool(truth) => return truth.to_string(),
        Value::Int(number) => return number.to_string(),
        Value::Float(number) => return format!("{number:?}").trim_end_matches(".0").replace("inf", "Infinity"),
        Value::Char(letter) => return quoted(&letter.to_string()),
        Value::Text(text) => return quoted(text),
        Value::Bytes(bytes) => return format!("Buffer.from({bytes:?})"),
        Value::Atom { text, .. } => return text.clone(),
        Value::Opaque | Value::Same(_) => return "...".into(),
        Value::Group(group) => group,
    };
    let items = || listed(&group.items, spell_value);
    let entries = |entry: fn(&Value, String) -> String| {
        group.entries().map(|(key, value)| entry(key, spell_value(value))).collect::<Vec<_>>().join(", ")
    };
    let braced = |inside: String| if inside.is_empty() { "{}".into() } else { format!("{{ {inside} }}") };
    match group.kind {
        GroupKind::List | GroupKind::Tuple | GroupKind::Optional => format!("[{}]", items()),
        GroupKind::Set => format!("new Set([{}])", items()),
        GroupKind::Map if group.label.is_empty() => braced(entries(|key, value| format!("{}: {value}", key_text(key)))),
        GroupKind::Map => format!("new Map([{}])", entries(|key, value| format!("[{}, {value}]", spell_value(key)))),
        GroupKind::New => format!("new {}({})", group.label, without_absent_ending(&group.items)),
        GroupKind::Object => format!("{} {}", group.label, braced(listed_fields(group, ": ", spell_value))),
        GroupKind::After => group.items.first().map(spell_value).unwrap_or_default(),
        GroupKind::Stub => braced(listed_fields(group, ": ", spell_value)),
        GroupKind::Callback => format!("() => ({})", group.items.first().map_or(String::new(), spell_value)),
    }
}

fn key_text(key: &Value) -> String {
    let name = key.as_text();
    let is_identifier = name.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    if is_identifier { name.into() } else { spell_value(key) }
}

fn pinning_tests(tests: &PinningTests<'_>) -> Option<(RepoPathBuf, String)> {
    let example = tests.test_file?;
    let folder = example.path.folder();
    // Keep the ending by which the runner knows a test, such as `.spec.ts`.
    let ending = example.path.file_name().split_once('.')?.1;
    let stem = tests.source.path.stem();
    let path = tests.free_path(|suffix| folder.join(&format!("{stem}-pinned{suffix}.{ending}")))?;
    let import = |names: &str, from: &str| match uses_imports(example) {
        true => format!("import {names} from {from};\n"),
        false => format!("const {names} = require({from});\n"),
    };
    let mut names = BTreeSet::new();
    let mut cases = String::new();
    for pinned in tests.calls {
        let call = spell_call(pinned.callable, pinned.input);
        let assertion = match pinned.outcome {
            Ok(result) => format!("assert.deepEqual(await {call}, {})", spell_value(result)),
            Err(error) => format!("await assert.rejects(async () => {call}, {{ name: {} }})", quoted(error)),
        };
        let words = switchback_text::identifiers(assertion.as_bytes());
        let defined = tests.source.nodes.iter().filter(|node| node.defines()).map(|node| node.symbol.as_str());
        names.extend(defined.filter(|name| words.contains(*name)));
        cases += &format!("\nit({}, async () => {{\n  {assertion};\n}});\n", quoted(&call));
    }
    let text = example.slice(0..example.bytes.len());
    let framework = ["node:test", "vitest", "@jest/globals"].into_iter().find(|name| text.contains(name));
    let header = [
        import("assert", "\"node:assert/strict\""),
        framework.map(|name| import("{ it }", &quoted(name))).unwrap_or_default(),
        import(&format!("{{ {} }}", Vec::from_iter(names).join(", ")), &specifier(folder, tests.source, example)),
    ];
    Some((path, header.concat() + &cases))
}
