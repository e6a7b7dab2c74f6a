//! Values as runtimes read and write them: tokens with a space between them, which need no parser to speak of.
//!
//! | token | value |
//! |---|---|
//! | `_`, `n`, `t`, `f`, `?` | absent, null, true, false, opaque |
//! | `i12`, `d1.5` | an integer, a float |
//! | `sHEX`, `cHEX`, `bHEX` | a string, a character (both in UTF-8), bytes |
//! | `xHEX:HEX` | an atom's text and code |
//! | `[KIND:ID:HEX` … `]` | a group with its label, and its items |
//! | `^ID` | the group with that id again |

use switchback_languages::{Group, Value};

/// The deepest nesting that is read. It keeps recursion over values within any thread's stack.
const DEEPEST: usize = 100;

/// Reads one value. `None` if the text is not exactly that.
pub fn parse_value(text: &str) -> Option<Value> {
    let mut open: Vec<Group> = Vec::new();
    let mut tokens = text.split_ascii_whitespace();
    while let Some(token) = tokens.next() {
        let (tag, rest) = token.split_at_checked(1)?;
        let value = match tag {
            "[" if open.len() < DEEPEST => {
                let (kind, rest) = rest.split_once(':')?;
                let (id, label) = rest.split_once(':')?;
                open.push(Group {
                    kind: kind.parse().ok()?,
                    id: id.parse().ok()?,
                    label: text_of(label)?,
                    items: Vec::new(),
                });
                continue;
            }
            "]" => Value::Group(open.pop().filter(|group| !group.kind.has_keys() || group.items.len() % 2 == 0)?),
            _ => scalar(tag, rest)?,
        };
        match open.last_mut() {
            Some(group) => group.items.push(value),
            None => return tokens.next().is_none().then_some(value),
        }
    }
    None
}

fn scalar(tag: &str, rest: &str) -> Option<Value> {
    Some(match tag {
        "_" => Value::Absent,
        "n" => Value::Null,
        "t" | "f" => Value::Bool(tag == "t"),
        "?" => Value::Opaque,
        "i" => rest.parse().map_or_else(|_| Value::Atom { text: rest.into(), code: String::new() }, Value::Int),
        "d" => Value::Float(rest.parse().ok()?),
        "s" => Value::Text(text_of(rest)?),
        "c" => Value::Char(text_of(rest)?.chars().next()?),
        "b" => Value::Bytes(hex::decode(rest).ok()?),
        "x" => {
            let (text, code) = rest.split_once(':')?;
            Value::Atom { text: text_of(text)?, code: text_of(code)? }
        }
        "^" => Value::Same(rest.parse().ok()?),
        _ => return None,
    })
}

fn text_of(digits: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&hex::decode(digits).ok()?).into_owned())
}

pub fn write_value(value: &Value) -> String {
    match value {
        Value::Absent => "_".into(),
        Value::Null => "n".into(),
        Value::Bool(truth) => if *truth { "t" } else { "f" }.into(),
        Value::Opaque => "?".into(),
        Value::Int(number) => format!("i{number}"),
        Value::Float(number) => format!("d{number:?}"),
        Value::Text(text) => format!("s{}", hex::encode(text)),
        Value::Char(letter) => format!("c{}", hex::encode(letter.to_string())),
        Value::Bytes(bytes) => format!("b{}", hex::encode(bytes)),
        Value::Atom { text, code } => format!("x{}:{}", hex::encode(text), hex::encode(code)),
        Value::Same(id) => format!("^{id}"),
        Value::Group(Group { kind, id, label, items }) => {
            let items: String = items.iter().map(|item| write_value(item) + " ").collect();
            format!("[{kind}:{id}:{} {items}]", hex::encode(label))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_is_read_is_written_back_the_same() {
        let sample = "[tuple:0: _ n t ? i-12 d1.5 s68c3a9 c61 b00ff x61:62 [object:1:43 s2d78 ^1 ] [map:2: ] ]";
        assert_eq!(write_value(&parse_value(sample).unwrap()), sample);
        assert_eq!(parse_value(&"[list:0: ".repeat(100_000)), None);
        switchback_fuzz::fuzz(&[sample], 2000, |text| {
            if let Some(written) = parse_value(text).as_ref().map(write_value) {
                assert_eq!(parse_value(&written).as_ref().map(write_value), Some(written));
            }
        });
    }
}
