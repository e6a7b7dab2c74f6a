//! Truncates results to fit a model's context, and lets the model page through the rest.

use std::collections::VecDeque;

use parking_lot::Mutex;
use serde_json::{Value, json};
use switchback_events::Digest;
use switchback_hints::{Error, Result};
use switchback_text as text;

/// The maximum size of a result, in bytes of JSON.
const LARGEST: usize = 24_000;
const MOST_KEPT: usize = 16;

/// The full text of the most recently truncated results, by name.
#[derive(Default)]
pub(super) struct Pages(Mutex<VecDeque<(String, String)>>);

impl Pages {
    /// Truncates a result that is too large. It keeps its shape, but its longest strings and lists are cut.
    pub(super) fn bounded(&self, mut value: Value) -> Value {
        let whole = value.to_string();
        let mut most = LARGEST;
        if whole.len() <= LARGEST {
            return value;
        }
        let original = value.clone();
        while value.to_string().len() > LARGEST - 200 && most > 0 {
            most = most * 2 / 3;
            value = cut(&original, most);
        }
        let name = format!("{:.8}", Digest::of([&whole]).to_string());
        let mut kept = self.0.lock();
        value["cut"] = json!({ "bytes": whole.len(), "cursor": format!("{name}:0"), "hint": "`more` pages through the whole result" });
        kept.truncate(MOST_KEPT - 1);
        kept.push_front((name, whole));
        value
    }

    pub(super) fn page(&self, cursor: &str) -> Result<Value> {
        let kept = self.0.lock();
        let page = || {
            let (name, start) =
                cursor.split_once(':').and_then(|(name, at)| Some((name, at.parse::<usize>().ok()?)))?;
            let (_, text) = kept.iter().find(|(kept_name, _)| kept_name == name)?;
            let rest = text.get(start..)?;
            // Use half the limit, since JSON escaping can double the size.
            let end = rest.floor_char_boundary(LARGEST / 2);
            Some(
                json!({ "text": rest[..end], "cursor": (end < rest.len()).then(|| format!("{name}:{}", start + end)) }),
            )
        };
        page().ok_or_else(|| {
            Error::new(format!("the cursor `{cursor:.40}` is not known, or is too old"))
                .hint("call the first tool again")
        })
    }
}

fn cut(value: &Value, most: usize) -> Value {
    match value {
        Value::String(string) => text::cut(string, most.max(100)).into(),
        Value::Array(items) => items.iter().take(most / 100).map(|item| cut(item, most)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), cut(field, most))).collect(),
        other => other.clone(),
    }
}
