//! Probes Python. The runtime is one module for the whole process, which the first probed file makes from a string, so
//! that it needs no place on the import path.

use std::collections::BTreeSet;

use switchback_events::RepoPathBuf;

use crate::language::{Probing, listed, listed_fields, quoted};
use crate::{
    CallStyle, Callable, DriverHost, GroupKind, Guessing, Insertion, Installation, Node, Parameter, ParameterKind,
    Part, PinningTests, Source, Step, Target, Value, ValueType,
};

pub(super) const PROBING: Probing = Probing {
    hit: |_, _, site| format!("_sb.hit({site})"),
    before,
    around_condition: |_| Some(["((", ") and $yes or not $no)"]),
    skipping: "pass",
    wrong_returns: |_, function| match function.name() {
        "__init__" => vec!["return".into()],
        _ => vec!["return None".into(), "return -7919".into()],
    },
    callable,
    record_call: |_, target| Some(format!("_sb.enter({}, _sb.locals())", target.number)),
    install,
    start_driver: Some(start_driver),
    register_types: None,
    guessing: Some(GUESSING),
    spell_call,
    spell_value,
    pinning_tests,
};

const GUESSING: Guessing = Guessing {
    types: &[
        (ValueType::Bool, &["bool"]),
        (ValueType::Int, &["int"]),
        (ValueType::Float, &["float"]),
        (ValueType::Text, &["str", "AnyStr"]),
        (ValueType::Bytes, &["bytes"]),
        (ValueType::List, &["list", "List", "Sequence", "Iterable", "Collection", "MutableSequence"]),
        (ValueType::Tuple, &["tuple", "Tuple"]),
        (ValueType::Set, &["set", "Set", "AbstractSet"]),
        (ValueType::Map, &["dict", "Dict", "Mapping", "MutableMapping"]),
        (ValueType::Wrapper, &["Optional", "Union", "Annotated"]),
    ],
    members: &[
        (
            ValueType::Text,
            &[
                "strip",
                "lstrip",
                "rstrip",
                "split",
                "rsplit",
                "splitlines",
                "partition",
                "rpartition",
                "lower",
                "upper",
                "title",
                "capitalize",
                "casefold",
                "startswith",
                "endswith",
                "replace",
                "encode",
                "isdigit",
                "isalpha",
                "isalnum",
                "zfill",
            ],
        ),
        (ValueType::Bytes, &["decode"]),
        (ValueType::List, &["append", "extend", "sort", "reverse"]),
        (ValueType::Map, &["get", "keys", "values", "setdefault"]),
    ],
    type_errors: &["TypeError", "AttributeError"],
    are_truths_numbers: true,
};

fn before(source: &Source, step: &Step, code: &str) -> Option<[String; 2]> {
    // Definitions, declarations and the arms of a `match` are not statements that do anything.
    if !step.part_kind.ends_with("_statement") || matches!(&*step.part_kind, "global_statement" | "nonlocal_statement")
    {
        return None;
    }
    Some([before_statement(source, step.range.start, code), String::new()])
}

/// `code`, and what has to follow it so that the statement at `offset` still parses.
pub(super) fn before_statement(source: &Source, offset: usize, code: &str) -> String {
    let line = source.line_of(offset);
    let indent = source.indent_of(line);
    if source.line_start(line) + indent.len() == offset { format!("{code}\n{indent}") } else { format!("{code}; ") }
}

fn definition<'a>(source: &'a Source, node: &Node) -> Option<Part<'a>> {
    let inner = source.parts(node).find(|part| part.kind() == "parameters")?;
    inner.parent().filter(|part| part.kind() == "function_definition")
}

fn callable(source: &Source, node: &Node) -> Option<Callable> {
    let function = definition(source, node)?;
    let decorators = source.slice(node.range.start..function.start_byte());
    let has = |decorator: &str| decorators.lines().any(|line| line.trim_end().ends_with(decorator));
    if has("overload") || node.name() == "__new__" {
        return None;
    }
    let list = function.child_by_field_name("parameters")?;
    let mut parameters = Vec::new();
    let mut kind = ParameterKind::Positional;
    for part in list.named_children(&mut list.walk()).filter(|part| !part.is_extra()) {
        let named = if part.kind() == "typed_parameter" { part.named_child(0)? } else { part };
        let name = source.slice(named.child_by_field_name("name").unwrap_or(named).byte_range());
        let own_kind = match named.kind() {
            "positional_separator" => continue,
            "list_splat_pattern" | "keyword_separator" => ParameterKind::Rest,
            "dictionary_splat_pattern" => ParameterKind::Keywords,
            _ => kind,
        };
        if own_kind == ParameterKind::Rest {
            kind = ParameterKind::KeywordOnly;
        }
        if named.kind() != "keyword_separator" {
            let field = |name: &str| part.child_by_field_name(name).map(|child| child.byte_range());
            let parameter = Parameter::new(source, name.trim_start_matches('*'), own_kind, field("type"));
            parameters.push(Parameter { default: field("value"), ..parameter });
        }
    }
    let owner = node.symbol.rsplit_once('.').map_or("", |(owner, _)| owner);
    let mut style = CallStyle::Function;
    if !owner.is_empty() && !has("staticmethod") {
        let receiver = parameters.first_mut().filter(|first| first.kind == ParameterKind::Positional)?;
        receiver.kind = if has("classmethod") { ParameterKind::ClassReceiver } else { ParameterKind::Receiver };
        style = if has("property") { CallStyle::Getter } else { CallStyle::Method };
        if node.name() == "__init__" {
            parameters.remove(0);
            style = CallStyle::Constructor;
        }
    }
    Some(Callable { name: node.name().into(), owner: owner.into(), style, parameters, result_type: String::new() })
}

/// A statement that binds `_sb` to the runtime.
fn import_runtime() -> String {
    let code = quoted(include_str!("runtime.py"));
    let make =
        format!("(lambda module: (exec({code}, vars(module)), module)[1])(type(__import__('sys'))('_switchback'))");
    format!(
        "_sb = __import__('sys').modules.get('_switchback') or __import__('sys').modules.setdefault('_switchback', {make})"
    )
}

/// Where the first statement of a module or a function starts, after what has to come first there.
pub(super) fn first_statement(block: Part<'_>) -> Option<usize> {
    let is_opening = |part: &Part<'_>| {
        part.is_extra()
            || part.kind() == "future_import_statement"
            || part.kind() == "expression_statement"
                && part.named_child(0).is_some_and(|inner| inner.kind() == "string")
    };
    block.named_children(&mut block.walk()).find(|part| !is_opening(part)).map(|part| part.start_byte())
}

fn install(source: &Source, targets: &[Target<'_>]) -> Installation {
    let first = first_statement(source.root());
    let mut insertions = Vec::from_iter(first.map(|at| (at, before_statement(source, at, &import_runtime()))));
    for target in targets {
        // As the innermost decorator, this sees the function itself.
        if let Some(at) = definition(source, target.node).map(|function| function.start_byte()) {
            let is_constructor = if target.callable.style == CallStyle::Constructor { "True" } else { "False" };
            let decorator = format!("@_sb.target({}, {is_constructor})", target.number);
            insertions.push((at, before_statement(source, at, &decorator)));
        }
    }
    Installation { insertions, files: Vec::new() }
}

fn start_driver(host: &DriverHost<'_>) -> Option<Insertion> {
    let code = format!("\n\n{}\n_sb.serve({})\n", import_runtime(), quoted(&host.probed.path));
    Some((host.test_file.bytes.len(), code))
}

fn spell_call(callable: &Callable, input: &[Value]) -> String {
    let mut callee = callable.owner.clone();
    let mut arguments = Vec::new();
    let mut needs_names = false;
    for (parameter, value) in callable.parameters.iter().zip(input) {
        match (parameter.kind, value) {
            (_, Value::Absent) => needs_names = true,
            (ParameterKind::Receiver | ParameterKind::ClassReceiver, _) => callee = spell_value(value),
            (ParameterKind::Rest, _) => arguments.extend(value.items().iter().map(spell_value)),
            (ParameterKind::Keywords, _) if value.items().is_empty() => {}
            (ParameterKind::Keywords, _) => arguments.push(format!("**{}", spell_value(value))),
            (ParameterKind::Positional, _) if !needs_names => arguments.push(spell_value(value)),
            _ => arguments.push(format!("{}={}", parameter.name, spell_value(value))),
        }
    }
    let name = &callable.name;
    let arguments = arguments.join(", ");
    match callable.style {
        CallStyle::Constructor => format!("{callee}({arguments})"),
        CallStyle::Getter => format!("{callee}.{name}"),
        _ if callee.is_empty() => format!("{name}({arguments})"),
        _ => format!("{callee}.{name}({arguments})"),
    }
}

fn spell_value(value: &Value) -> String {
    let group = match value {
        Value::Absent | Value::Null => return "None".into(),
        Value::Bool(truth) => return if *truth { "True" } else { "False" }.into(),
        Value::Int(number) => return number.to_string(),
        Value::Float(number) if number.is_finite() => return format!("{number:?}"),
        Value::Float(number) => return format!("float(\"{number}\")"),
        Value::Char(letter) => return quoted(&letter.to_string()),
        Value::Text(text) => return quoted(text),
        Value::Bytes(bytes) => return format!("b\"{}\"", bytes.escape_ascii()),
        Value::Atom { text, .. } => return text.clone(),
        Value::Opaque | Value::Same(_) => return "...".into(),
        Value::Group(group) => group,
    };
    let items = || listed(&group.items, spell_value);
    let label = group.label.rsplit(':').next().unwrap_or_default();
    match group.kind {
        GroupKind::List => format!("[{}]", items()),
        GroupKind::Tuple if group.items.len() == 1 => format!("({},)", items()),
        GroupKind::Tuple | GroupKind::Optional => format!("({})", items()),
        GroupKind::Set if !label.is_empty() => format!("{label}([{}])", items()),
        GroupKind::Set if group.items.is_empty() => "set()".into(),
        GroupKind::Set => format!("{{{}}}", items()),
        GroupKind::Map => {
            let entry = |(key, value)| format!("{}: {}", spell_value(key), spell_value(value));
            format!("{{{}}}", group.entries().map(entry).collect::<Vec<_>>().join(", "))
        }
        GroupKind::New => {
            let given = group.items.iter().take_while(|item| **item != Value::Absent).count();
            format!("{label}({})", listed(&group.items[..given], spell_value))
        }
        GroupKind::Object if label.starts_with('<') => label.into(),
        GroupKind::Object => format!("{label}({})", listed_fields(group, "=", spell_value)),
        GroupKind::After => group.items.first().map(spell_value).unwrap_or_default(),
        GroupKind::Stub => format!("Mock({})", listed_fields(group, "=", spell_value)),
        GroupKind::Callback => match group.items.first() {
            None | Some(Value::Null) => "Mock()".into(),
            Some(result) => format!("Mock(return_value={})", spell_value(result)),
        },
    }
}

/// The tests are `unittest`'s, which pytest runs too.
fn pinning_tests(tests: &PinningTests<'_>) -> Option<(RepoPathBuf, String)> {
    let folder = tests.test_file?.path.folder();
    let stem = tests.module.rsplit('.').next()?;
    let path = tests.free_path(|suffix| folder.join(&format!("test_{stem}_pinned{suffix}.py")))?;
    let mut names = BTreeSet::new();
    let mut methods = String::new();
    for (number, pinned) in (1..).zip(tests.calls) {
        let call = spell_call(pinned.callable, pinned.input);
        let body = match pinned.outcome {
            Ok(result) => format!("self.assertEqual({call}, {})", spell_value(result)),
            Err(error) => format!(
                "with self.assertRaises(Exception) as caught:\n            {call}\n        \
                 self.assertEqual(type(caught.exception).__name__, {})",
                quoted(error)
            ),
        };
        // The call is written as its own file would, so whatever it names comes from there.
        let words = switchback_text::identifiers(body.as_bytes());
        let defined = tests.source.nodes.iter().map(|node| node.symbol.as_str());
        names.extend(defined.filter(|name| words.contains(*name)));
        let name = pinned.callable.name.trim_matches('_');
        methods += &format!("\n    def test_{name}_{number}(self):\n        {body}\n");
    }
    let names = Vec::from_iter(names).join(", ");
    let header =
        format!("import unittest\n\nfrom {} import {names}\n\n\nclass TestPinned(unittest.TestCase):", tests.module);
    Some((path, header + &methods))
}
