//! Reads YAML into JSON values. Every scalar stays a string, so that `on` and `3.10` remain what they were.

use std::collections::HashMap;

use serde_json::{Map, Value};
use yaml_rust2::parser::{Event, Parser};

/// The limits on a document. Without them, nesting could overflow the stack, and aliases could fill the memory.
const DEEPEST: usize = 64;
const LARGEST: usize = 4 << 20;

/// The last document of a file, which is the only one in most. `None` if it does not parse, or is over the limits.
pub fn parse(text: &str) -> Option<Value> {
    let mut reader = Reader { parser: Parser::new_from_str(text), anchors: HashMap::new(), size: 0 };
    let mut document = None;
    loop {
        match reader.next()? {
            Event::StreamEnd => return document,
            Event::DocumentStart => {
                let first = reader.next()?;
                document = Some(reader.value(first, 0)?);
            }
            _ => {}
        }
    }
}

struct Reader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    /// Each anchor's value, and its size.
    anchors: HashMap<usize, (Value, usize)>,
    size: usize,
}

impl Reader<'_> {
    fn next(&mut self) -> Option<Event> {
        self.parser.next_token().ok().map(|(event, _)| event)
    }

    fn value(&mut self, event: Event, depth: usize) -> Option<Value> {
        let size_before = self.size;
        self.size += 1;
        let (value, anchor) = match event {
            _ if depth > DEEPEST || self.size > LARGEST => return None,
            Event::Alias(anchor) => {
                let (value, size) = self.anchors.get(&anchor).filter(|(value, _)| depth + height(value) <= DEEPEST)?;
                self.size += size;
                (value.clone(), 0)
            }
            Event::Scalar(text, _, anchor, _) => {
                self.size += text.len();
                (Value::String(text), anchor)
            }
            Event::SequenceStart(anchor, _) => (Value::Array(self.values_until(&Event::SequenceEnd, depth)?), anchor),
            Event::MappingStart(anchor, _) => (mapping(self.values_until(&Event::MappingEnd, depth)?), anchor),
            _ => return None,
        };
        if anchor != 0 {
            self.anchors.insert(anchor, (value.clone(), self.size - size_before));
        }
        Some(value)
    }

    fn values_until(&mut self, end: &Event, depth: usize) -> Option<Vec<Value>> {
        let mut values = Vec::new();
        loop {
            let event = self.next()?;
            if event == *end {
                return Some(values);
            }
            values.push(self.value(event, depth + 1)?);
        }
    }
}

fn height(value: &Value) -> usize {
    let children: Vec<_> = value
        .as_object()
        .map_or_else(|| value.as_array().into_iter().flatten().collect(), |map| map.values().collect());
    children.into_iter().map(|child| 1 + height(child)).max().unwrap_or(0)
}

/// Builds a mapping from its keys and values in turn. `<<` merges other mappings in.
fn mapping(keys_and_values: Vec<Value>) -> Value {
    let mut map = Map::new();
    let mut rest = keys_and_values.into_iter();
    while let Some((key, value)) = rest.next().zip(rest.next()) {
        if key == "<<" {
            for (key, value) in list(&value).iter().filter_map(Value::as_object).flatten() {
                map.entry(key).or_insert_with(|| value.clone());
            }
        } else {
            map.insert(scalar(&key).into(), value);
        }
    }
    Value::Object(map)
}

/// A scalar's text, or nothing.
pub fn scalar(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list. Any other value is a list of one.
pub fn list(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        single => std::slice::from_ref(single),
    }
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Whether a switch is present and not off. An expression may turn it on.
pub(super) fn is_set(switch: &Value) -> bool {
    !switch.is_null() && !["false", "no", "off", "", "~"].contains(&scalar(switch).to_lowercase().as_str())
        || switch.is_object()
}

#[test]
fn aliases_and_nesting_are_bounded() {
    let doubling: String = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)).collect();
    assert_eq!(parse(&format!("a0: &a0 x\n{doubling}")), None);
    assert_eq!(parse(&"- ".repeat(100_000)), None);
    assert_eq!(parse("a: &a {b: 3.10}\non: {<<: *a}").unwrap()["on"]["b"], "3.10");
}
