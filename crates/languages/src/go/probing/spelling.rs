//! Writes values, calls and tests as Go. The label of a group is the name of its type.

use std::collections::BTreeSet;

use switchback_events::RepoPathBuf;

use super::{RESULT_SEPARATOR, probed_package};
use crate::language::{listed, listed_fields, quoted};
use crate::{
    Callable, Group, GroupKind, ParameterKind, PinnedCall, PinningTests, Source, TokenizedFile, Value, descendants,
};

pub(super) fn call(callable: &Callable, input: &[Value]) -> String {
    let mut receiver = String::new();
    let mut arguments = Vec::new();
    for (parameter, argument) in callable.parameters.iter().zip(input) {
        let is_labelled = matches!(argument, Value::Group(group) if !group.items.is_empty());
        match parameter.kind {
            ParameterKind::Receiver if is_labelled => receiver = format!("({}).", value(argument)),
            ParameterKind::Receiver => receiver = format!("{}.", converted(&parameter.type_text, argument)),
            ParameterKind::Rest if matches!(argument, Value::Bytes(_)) => arguments.push(value(argument) + "..."),
            ParameterKind::Rest => arguments.extend(argument.items().iter().map(value)),
            _ => arguments.push(value(argument)),
        }
    }
    format!("{receiver}{}({})", callable.name, arguments.join(", "))
}

fn converted(type_name: &str, inner: &Value) -> String {
    let spelled = value(inner);
    if spelled.starts_with(&format!("{type_name}{{")) {
        spelled
    } else if type_name.starts_with('*') {
        format!("({type_name})({spelled})")
    } else {
        format!("{type_name}({spelled})")
    }
}

pub(super) fn value(value: &Value) -> String {
    match value {
        Value::Absent | Value::Null => "nil".into(),
        Value::Bool(truth) => truth.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) if number.is_nan() => "math.NaN()".into(),
        Value::Float(number) if number.is_infinite() => format!("math.Inf({})", number.signum()),
        Value::Float(number) => format!("{number:?}"),
        Value::Char(letter) => u32::from(*letter).to_string(),
        // Go allows a byte-order mark only at the start of a file.
        Value::Text(text) => quoted(text).replace('\u{feff}', "\\ufeff"),
        Value::Bytes(bytes) => format!("[]byte(\"{}\")", bytes.escape_ascii()).replace("\\'", "'"),
        Value::Atom { text, .. } => text.clone(),
        Value::Opaque | Value::Same(_) => "...".into(),
        Value::Group(inner) => group(inner),
    }
}

fn group(group: &Group) -> String {
    let label = &group.label;
    match (group.kind, &group.items[..]) {
        (GroupKind::Optional, []) => "nil".into(),
        (GroupKind::Optional, [inner @ Value::Group(target)]) if target.kind != GroupKind::Optional => {
            format!("&{}", value(inner))
        }
        (GroupKind::Optional, [inner]) => format!("&[]{}{{{}}}[0]", label.trim_start_matches('*'), value(inner)),
        (GroupKind::New, [inner]) => converted(label, inner),
        (GroupKind::Object, _) => format!("{label}{{{}}}", listed_fields(group, ": ", value)),
        (GroupKind::Map, _) => {
            let entries: Vec<_> =
                group.entries().map(|(key, item)| format!("{}: {}", value(key), value(item))).collect();
            format!("{label}{{{}}}", entries.join(", "))
        }
        // The results of a function that has several, or none.
        (_, items) if label.is_empty() => format!("({})", listed(items, value)),
        (_, items) => format!("{label}{{{}}}", listed(items, value)),
    }
}

pub(super) fn pinning_tests(tests: &PinningTests<'_>) -> Option<(RepoPathBuf, String)> {
    let source = &tests.source.path;
    let path = tests.free_path(|suffix| source.folder().join(&format!("{}_pinned{suffix}_test.go", source.stem())))?;
    // The tests of all the package's files share one scope.
    let group = path.stem().replace("_pinned", "").replace(|letter: char| !letter.is_alphanumeric(), "_");
    let mut functions = String::new();
    for (number, pinned) in (1..).zip(tests.calls) {
        let name = format!("TestPinned_{}_{}_{number}", group.trim_end_matches("_test"), pinned.callable.plain_name());
        functions += &format!("\nfunc {name}(t *testing.T) {{\n{}}}\n", test_body(pinned));
    }
    let code = TokenizedFile::of(Source::parse(&path, functions.as_bytes().into())?);
    let is_used = |package: &str| code.tokens.windows(2).any(|pair| pair[0].is(package) && pair[1].is("."));
    // A type from another package has that package's own name before it, whatever the file imports it as.
    let mut packages = imported_paths(tests.source);
    packages.extend(["context", "math", "reflect", "testing", "time"].map(String::from));
    packages.retain(|path| is_used(path.rsplit('/').next().unwrap_or_default()));
    let imports: String = packages.iter().map(|path| format!("\t\"{path}\"\n")).collect();
    Some((path, format!("package {}\n\nimport (\n{imports})\n{functions}", probed_package(tests.source)?)))
}

fn imported_paths(source: &Source) -> BTreeSet<String> {
    let imports = descendants(source.root()).filter(|part| part.kind() == "import_spec");
    let paths = imports.filter_map(|import| import.child_by_field_name("path"));
    paths.map(|path| source.slice(path.byte_range()).trim_matches(['"', '`']).to_owned()).collect()
}

fn test_body(pinned: &PinnedCall<'_>) -> String {
    let call = call(pinned.callable, pinned.input);
    let mut types: Vec<_> = pinned.callable.result_type.split(RESULT_SEPARATOR).filter(|of| !of.is_empty()).collect();
    let has_error = types.pop_if(|last| *last == "error").is_some();
    let result = match pinned.outcome {
        Ok(result) => result,
        Err(name) if name.starts_with("panic") => {
            let check = "\t\tif recover() == nil {\n\t\t\tt.Error(\"want a panic\")\n\t\t}\n";
            return format!("\tdefer func() {{\n{check}\t}}()\n\t{call}\n");
        }
        Err(_) => {
            let ignored = "_, ".repeat(types.len());
            return format!("\tif {ignored}err := {call}; err == nil {{\n\t\tt.Error(\"want an error\")\n\t}}\n");
        }
    };
    let expected = if types.len() == 1 { std::slice::from_ref(result) } else { result.items() };
    let name = |index: usize| if types.len() == 1 { "got".to_owned() } else { format!("got{}", index + 1) };
    let names: Vec<_> = (0..types.len()).map(name).chain(has_error.then(|| "err".to_owned())).collect();
    let mut body = if names.is_empty() { format!("\t{call}\n") } else { format!("\t{} := {call}\n", names.join(", ")) };
    if has_error {
        body += "\tif err != nil {\n\t\tt.Fatal(err)\n\t}\n";
    }
    for ((got, of), want) in names.iter().zip(&types).zip(expected) {
        body += &format!("\tif {} {{\n\t\tt.Errorf(\"got %v\", {got})\n\t}}\n", differs(got, of, want));
    }
    body
}

/// A condition that holds if the variable `got`, of the given type, is not `want`.
fn differs(got: &str, type_name: &str, want: &Value) -> String {
    match want {
        // The outcome does not say whether an empty one is nil.
        Value::Group(Group { kind: GroupKind::List | GroupKind::Map, items, .. }) if items.is_empty() => {
            format!("len({got}) != 0")
        }
        Value::Bytes(bytes) if bytes.is_empty() => format!("len({got}) != 0"),
        Value::Group(Group { kind: GroupKind::Optional, items, .. }) if items.is_empty() => format!("{got} != nil"),
        Value::Float(number) if number.is_nan() => format!("!math.IsNaN(float64({got}))"),
        Value::Atom { text, .. } => format!("!{got}.Equal({text})"),
        Value::Group(_) | Value::Bytes(_) => format!("!reflect.DeepEqual({got}, {})", converted(type_name, want)),
        _ => format!("{got} != {}", value(want)),
    }
}
