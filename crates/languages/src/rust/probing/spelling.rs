//! Writes values, calls and tests as Rust.

use switchback_events::RepoPathBuf;

use super::declarations::is_only_displayed;
use crate::language::{listed, listed_fields};
use crate::{Callable, Group, GroupKind, Parameter, ParameterKind, PinnedCall, PinningTests, Value};

pub(super) fn call(callable: &Callable, input: &[Value]) -> String {
    if let Some((trait_name, _)) = callable.plain_name().rsplit_once("::") {
        let name = &callable.name[trait_name.len() + 2..];
        let argument = |(parameter, argument): (&Parameter, &Value)| typed(argument, &parameter.type_text);
        let arguments: Vec<_> = callable.parameters.iter().zip(input).map(argument).collect();
        return format!("<{} as {trait_name}>::{name}({})", callable.owner, arguments.join(", "));
    }
    let mut callee = if callable.owner.is_empty() { String::new() } else { format!("{}::", callable.owner) };
    let mut arguments = Vec::new();
    for (parameter, argument) in callable.parameters.iter().zip(input) {
        match parameter.kind {
            ParameterKind::Receiver => callee = format!("{}.", typed(argument, &callable.owner)),
            _ => arguments.push(typed(argument, &parameter.type_text)),
        }
    }
    format!("{callee}{}({})", callable.name, arguments.join(", "))
}

/// A value as it is shown, which is much as `Debug` shows it.
pub(super) fn value(shown: &Value) -> String {
    match shown {
        Value::Absent | Value::Null => "()".into(),
        Value::Bool(truth) => truth.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => format!("{number:?}"),
        Value::Char(letter) => format!("{letter:?}"),
        Value::Text(text) => format!("{text:?}"),
        Value::Bytes(bytes) => format!("b\"{}\"", bytes.escape_ascii()),
        Value::Atom { text, .. } => text.clone(),
        Value::Opaque | Value::Same(_) => "..".into(),
        Value::Group(group) if group.kind == GroupKind::Map => {
            let entries: Vec<_> =
                group.entries().map(|(key, item)| format!("{}: {}", value(key), value(item))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        Value::Group(group) => around(group, &listed(&group.items, value), value),
    }
}

/// A group, given the text of its items and a way to spell its fields.
fn around(group: &Group, items: &str, spell_field: fn(&Value) -> String) -> String {
    let label = &group.label;
    match group.kind {
        GroupKind::Optional if group.items.is_empty() => "None".into(),
        GroupKind::Optional => format!("Some({items})"),
        GroupKind::New => format!("{label}({items})"),
        GroupKind::Object => format!("{label} {{ {} }}", listed_fields(group, ": ", spell_field)),
        GroupKind::Tuple if label.is_empty() && group.items.len() == 1 => format!("({items},)"),
        GroupKind::Tuple if label.is_empty() => format!("({items})"),
        _ => format!("[{items}]"),
    }
}

/// The name of a type without its path, and the types within its brackets.
fn split_type(of: &str) -> (&str, Vec<&str>) {
    let Some(open) = of.find(['<', '(', '[']) else { return (of.rsplit("::").next().unwrap_or(of), Vec::new()) };
    let mut depth = 0;
    let is_separator = |letter: char| {
        depth += i32::from("<([".contains(letter)) - i32::from(">)]".contains(letter));
        depth == 0 && ",;".contains(letter)
    };
    let inner = of.get(open + 1..of.len() - 1).unwrap_or_default().split(is_separator).map(str::trim);
    (of[..open].rsplit("::").next().unwrap_or_default(), inner.filter(|it| !it.starts_with('\'')).collect())
}

/// An expression of the type `of`. If that is empty or an alias, the compiler has to infer it.
fn typed(argument: &Value, of: &str) -> String {
    if let Some(target) = of.strip_prefix('&') {
        let target =
            if target.starts_with('\'') { target.split_once(' ').map_or("", |(_, rest)| rest) } else { target };
        return match (target.strip_prefix("mut "), argument) {
            (Some(target), _) => format!("&mut {}", typed(argument, target)),
            (None, _) if target == "str" || target == "[u8]" => value(argument),
            (None, _) => format!("&{}", typed(argument, target)),
        };
    }
    let (name, inner) = split_type(of);
    match argument {
        Value::Text(_) if name == "String" => format!("String::from({})", value(argument)),
        Value::Text(_) => format!("{}.into()", value(argument)),
        Value::Bytes(_) => format!("{}.to_vec()", value(argument)),
        _ if matches!(name, "Box" | "Rc" | "Arc") => {
            format!("{}.into()", typed(argument, inner.first().unwrap_or(&"")))
        }
        Value::Float(number) if !number.is_finite() => {
            format!("({:?} / 0.0)", if number.is_nan() { 0.0 } else { number.signum() })
        }
        Value::Group(group) => typed_group(group, of, &inner),
        _ => value(argument),
    }
}

fn typed_group(group: &Group, of: &str, inner: &[&str]) -> String {
    let label = &group.label;
    let item = |(index, item): (usize, &Value)| {
        let position = match group.kind {
            GroupKind::Tuple if label.is_empty() => index,
            GroupKind::Map => index % 2,
            _ => 0,
        };
        typed(item, inner.get(position).unwrap_or(&""))
    };
    let mut items: Vec<_> = group.items.iter().enumerate().map(item).collect();
    if group.kind == GroupKind::Map {
        items = items.chunks(2).map(|entry| format!("({})", entry.join(", "))).collect();
    }
    let plain = around(group, &items.join(", "), |field| typed(field, ""));
    match group.kind {
        GroupKind::List if label.is_empty() && !of.starts_with('[') => format!("vec!{plain}"),
        GroupKind::List | GroupKind::Set | GroupKind::Map if !label.is_empty() => format!("{label}::from({plain})"),
        _ => plain,
    }
}

/// The tests go in a module at the end of the function's own file, where they can call private functions too.
pub(super) fn pinning_tests(tests: &PinningTests<'_>) -> Option<(RepoPathBuf, String)> {
    let source = tests.source;
    let mut names = (1..100).map(|number| if number == 1 { "pinned".into() } else { format!("pinned_{number}") });
    let module = names.find(|name| source.nodes.iter().all(|node| node.symbol != *name))?;
    let mut text = format!("\n#[cfg(test)]\nmod {module} {{\n    use super::*;\n");
    for (number, pinned) in (1..).zip(tests.calls) {
        let name = pinned.callable.plain_name().rsplit([':', '#']).next().unwrap_or_default();
        let should_panic = if pinned.outcome == Err("panic") { "    #[should_panic]\n" } else { "" };
        text += &format!(
            "\n    #[test]\n{should_panic}    fn {name}_{number}() {{\n        {};\n    }}\n",
            assertion(pinned)
        );
    }
    text += "}\n";
    Some((source.path.clone(), text.replace('\n', source.newline_at(1))))
}

fn assertion(pinned: &PinnedCall<'_>) -> String {
    let mut call = call(pinned.callable, pinned.input);
    let mut of = pinned.callable.result_type.as_str();
    let mut expected = match pinned.outcome {
        Err("panic") => return format!("let _ = {call}"),
        Err(_) => return format!("assert!({call}.is_err())"),
        Ok(result) => result,
    };
    if let Value::Group(Group { kind: GroupKind::New, label, items, .. }) = expected
        && let ("Ok", [inner]) = (label.as_str(), &items[..])
    {
        // The error need not have `Debug` or `PartialEq`.
        call += ".ok().unwrap()";
        of = split_type(of).1.first().unwrap_or(&"");
        expected = inner;
    }
    if of.starts_with("impl Iterator") {
        return format!("assert_eq!(format!(\"{{:?}}\", {call}.take(200).collect::<Vec<_>>()), {:?})", value(expected));
    }
    let is_own_type =
        |part: &Value| matches!(part, Value::Atom { .. } | Value::Group(Group { kind: GroupKind::New, .. }));
    let fits_a_pattern = |part: &Value| match part {
        Value::Group(group) => matches!(group.kind, GroupKind::New | GroupKind::Optional | GroupKind::Tuple),
        _ => !matches!(part, Value::Text(_) | Value::Bytes(_) | Value::Float(_)),
    };
    match expected {
        // The runtime knew this value only by its `Debug`.
        Value::Atom { text, code } if code.is_empty() => format!("assert_eq!(format!(\"{{:?}}\", {call}), {text:?})"),
        Value::Bool(truth) => format!("assert!({}{call})", if *truth { "" } else { "!" }),
        Value::Float(number) if number.is_nan() => format!("assert!({call}.is_nan())"),
        Value::Text(_) if is_only_displayed(of) => format!("assert_eq!({call}.to_string(), {})", value(expected)),
        Value::Text(_) => format!("assert_eq!(&*{call}, {})", value(expected)),
        Value::Group(Group { kind: GroupKind::List | GroupKind::Set | GroupKind::Map, items, .. })
            if items.is_empty() =>
        {
            format!("assert!({call}.is_empty())")
        }
        // A pattern needs no `PartialEq`.
        _ if expected.parts().any(is_own_type) && expected.parts().all(fits_a_pattern) => {
            format!("assert!(matches!({call}, {}))", value(expected))
        }
        _ => format!("assert_eq!({call}, {})", typed(expected, of)),
    }
}
