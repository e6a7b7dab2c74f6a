//! Writes values, calls and tests as Java. The label of a group is the binary name of its class.

use switchback_events::{RepoPath, RepoPathBuf};

use super::{callable, definition, has_modifier, package_prefix};
use crate::language::{listed, listed_fields, quoted};
use crate::{CallStyle, Callable, Group, GroupKind, ParameterKind, PinnedCall, PinningTests, Source, Value};

pub(super) fn call(callable: &Callable, input: &[Value]) -> String {
    let mut callee = callable.owner.clone();
    let mut arguments = Vec::new();
    for (parameter, argument) in callable.parameters.iter().zip(input) {
        match (parameter.kind, argument) {
            (ParameterKind::Receiver, _) => callee = expression(argument),
            // The cast chooses among overloads. A type variable, which a caller cannot name, has a short name.
            (_, Value::Null) if parameter.type_text.len() > 2 && !parameter.type_text.contains('<') => {
                arguments.push(format!("({}) null", parameter.type_text))
            }
            _ => arguments.push(expression(argument)),
        }
    }
    match callable.style {
        CallStyle::Constructor => format!("new {callee}({})", arguments.join(", ")),
        _ => format!("{callee}.{}({})", callable.name, arguments.join(", ")),
    }
}

/// A value as it is shown. Collections are written briefly, as they print themselves.
pub(super) fn value(shown: &Value) -> String {
    match shown {
        Value::Absent => "nothing".into(),
        Value::Group(group @ Group { kind: GroupKind::Map, .. }) => {
            let entries: Vec<_> =
                group.entries().map(|(key, item)| format!("{}={}", value(key), value(item))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        Value::Group(Group { kind: GroupKind::List | GroupKind::Set, items, .. }) => {
            format!("[{}]", listed(items, value))
        }
        _ => expression(shown),
    }
}

/// An expression that needs no import.
fn expression(value: &Value) -> String {
    match value {
        Value::Absent | Value::Null => "null".into(),
        Value::Bool(truth) => truth.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) if number.is_nan() => "Double.NaN".into(),
        Value::Float(f64::INFINITY) => "Double.POSITIVE_INFINITY".into(),
        Value::Float(f64::NEG_INFINITY) => "Double.NEGATIVE_INFINITY".into(),
        Value::Float(number) => format!("{number:?}"),
        Value::Char('\'') => "'\\''".into(),
        Value::Char(letter) => {
            let text = string(&letter.to_string());
            format!("'{}'", &text[1..text.len() - 1])
        }
        Value::Text(text) => string(text),
        Value::Bytes(bytes) => {
            let numbers: Vec<_> = bytes.iter().map(|byte| byte.cast_signed().to_string()).collect();
            format!("new byte[] {{{}}}", numbers.join(", "))
        }
        Value::Atom { text, .. } => text.clone(),
        Value::Opaque | Value::Same(_) => "...".into(),
        Value::Group(inner) => group(inner),
    }
}

/// A literal in ASCII, which means the same in whatever encoding the compiler assumes.
fn string(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    quoted(text).encode_utf16().map(escape).collect()
}

fn group(group: &Group) -> String {
    let class = group.label.replace('$', ".").replace("java.lang.", "");
    let items = listed(&group.items, expression);
    // A class of the library's own, such as that of `List.of`, is replaced by one that can be named.
    let collection = |usual: &str| {
        let is_public = !group.label.is_empty() && !group.label.contains('$');
        if is_public { class.clone() } else { format!("java.util.{usual}") }
    };
    let usual = if group.kind == GroupKind::Set { "HashSet" } else { "ArrayList" };
    match (group.kind, class.as_str()) {
        (GroupKind::New, "long") => format!("{items}L"),
        (GroupKind::New, "short" | "byte" | "float") => format!("({class}) {items}"),
        (GroupKind::New, _) => format!("new {class}({items})"),
        (GroupKind::Object, _) => format!("{class}{{{}}}", listed_fields(group, "=", value)),
        (GroupKind::Optional, _) if items.is_empty() => "java.util.Optional.empty()".into(),
        (GroupKind::Optional, _) => format!("java.util.Optional.of({items})"),
        (GroupKind::Map, _) if items.is_empty() => format!("new {}<>()", collection("HashMap")),
        (GroupKind::Map, _) => format!("new {}<>(java.util.Map.of({items}))", collection("HashMap")),
        _ if class.ends_with("[]") => format!("new {class} {{{items}}}"),
        _ if items.is_empty() => format!("new {}<>()", collection(usual)),
        _ => format!("new {}<>(java.util.Arrays.asList({items}))", collection(usual)),
    }
}

/// The tests go in the package of the function, within the folder that holds the project's test packages.
pub(super) fn pinning_tests(tests: &PinningTests<'_>) -> Option<(RepoPathBuf, String)> {
    let test_file = tests.test_file?;
    let test_folder = format!("{}/", test_file.path.folder());
    let root = test_folder.strip_suffix(&package_prefix(test_file).replace('.', "/"));
    let package = package_prefix(tests.source);
    let folder = root.map_or(test_folder.clone(), |root| root.to_owned() + &package.replace('.', "/"));
    let folder = RepoPath::new(folder.trim_matches('/'));
    let path =
        tests.free_path(|suffix| folder.join(&format!("{}Pinned{suffix}Test.java", tests.source.path.stem())))?;

    let mut methods = String::new();
    for (number, pinned) in (1..).zip(tests.calls.iter().filter(|pinned| !is_private(tests.source, pinned.callable))) {
        let name = pinned.callable.name.to_lowercase();
        let body = test_body(pinned).join("\n        ");
        methods +=
            &format!("\n    @Test\n    public void {name}{number}() throws Exception {{\n        {body}\n    }}\n");
    }
    let imports = test_file.slice(0..test_file.bytes.len());
    let (assertions, annotation) = if imports.contains("org.junit.jupiter") {
        ("org.junit.jupiter.api.Assertions", "org.junit.jupiter.api.Test")
    } else if imports.contains("org.testng") {
        ("org.testng.AssertJUnit", "org.testng.annotations.Test")
    } else {
        ("org.junit.Assert", "org.junit.Test")
    };
    let declaration = package.strip_suffix('.').map_or(String::new(), |name| format!("package {name};\n\n"));
    let header = format!("{declaration}import static {assertions}.assertEquals;\n\nimport {annotation};\n\n");
    let text = format!("{header}public class {} {{{methods}}}\n", path.stem());
    (!methods.is_empty()).then_some((path, text))
}

fn is_private(source: &Source, wanted: &Callable) -> bool {
    let mut namesakes = source.nodes.iter().filter(|node| node.name() == wanted.name);
    let node = namesakes.find(|node| callable(source, node).as_ref() == Some(wanted));
    node.and_then(|node| definition(source, node)).is_some_and(|function| has_modifier(function, "private"))
}

fn test_body(pinned: &PinnedCall<'_>) -> Vec<String> {
    let mut call = call(pinned.callable, pinned.input);
    // These types need not equal a list that has the same items.
    if ["Collection<", "Queue<", "Deque<"].iter().any(|name| pinned.callable.result_type.starts_with(name))
        && matches!(pinned.outcome, Ok(Value::Group(Group { kind: GroupKind::List, .. })))
    {
        call = format!("new java.util.ArrayList<>({call})");
    }
    let is_array = |value: &Value| match value {
        Value::Group(group) => group.label.ends_with("[]"),
        _ => matches!(value, Value::Bytes(_)),
    };
    match pinned.outcome {
        Ok(Value::Absent) => vec![format!("{call};")],
        Ok(result) if is_array(result) => vec![
            format!("Object actual = {call};"),
            format!("assertEquals(true, java.util.Objects.deepEquals({}, actual));", expression(result)),
        ],
        Ok(result) => {
            vec![format!("Object actual = {call};"), format!("assertEquals({}, actual);", expression(result))]
        }
        Err(error) => vec![
            "String thrown = null;".into(),
            "try {".into(),
            format!("    {call};"),
            "} catch (Throwable error) {".into(),
            "    thrown = error.getClass().getSimpleName();".into(),
            "}".into(),
            format!("assertEquals({}, thrown);", string(error)),
        ],
    }
}
