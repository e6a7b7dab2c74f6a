//! How one call has ended.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use switchback_instrument::{parse_value, write_value};
use switchback_languages::{Group, GroupKind, Value};

#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    pub status: Status,
    /// What the call returned, or the name of its error.
    pub result: Value,
    /// The arguments as the call left them.
    pub arguments: Vec<Value>,
    pub printed: Value,
    /// The probed sites that the call ran.
    pub sites: BTreeSet<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Status {
    Returned,
    /// The code itself raised or returned an error.
    Rejected,
    /// The language or a library raised an error, as it does for an index out of range.
    Failed,
    /// The call did not end in time, or ended its process.
    Stuck,
    /// The input could not be built, so the call shows nothing.
    Unfit,
}

impl Outcome {
    pub(crate) fn of(status: Status) -> Self {
        Self { status, result: Value::Null, arguments: Vec::new(), printed: Value::Null, sites: BTreeSet::new() }
    }

    /// Reads a driver's reply: `STATUS SITES [tuple RESULT ARGUMENTS PRINTED ]`. `root` is where its view is.
    pub(crate) fn parse(line: &str, root: &str) -> Option<Self> {
        let mut words = line.splitn(3, ' ');
        let status = match words.next()? {
            "returned" => Status::Returned,
            "rejected" => Status::Rejected,
            "failed" => Status::Failed,
            "stuck" => return Some(Self::of(Status::Stuck)),
            _ => return None,
        };
        let sites = words.next()?.split(',').filter_map(|site| site.parse().ok()).collect();
        let Value::Group(mut all) = parse_value(words.next()?)? else { return None };
        for value in &mut all.items {
            normalize(value, root);
        }
        let [result, arguments, printed] = all.items.try_into().ok()?;
        Some(Self { status, result, arguments: arguments.items().to_vec(), printed, sites })
    }

    /// Whether the function has dealt with the input, by returning or by rejecting it.
    pub(crate) fn is_answer(&self) -> bool {
        matches!(self.status, Status::Returned | Status::Rejected)
    }

    /// What this outcome has in common with `again`, that of the same call. Whatever differs becomes opaque.
    pub(crate) fn steady_part(&self, again: &Self) -> Self {
        if self.status != again.status {
            return Self::of(Status::Unfit);
        }
        Self {
            status: self.status,
            result: common(&self.result, &again.result),
            arguments: self.arguments.iter().zip(&again.arguments).map(|(one, other)| common(one, other)).collect(),
            printed: common(&self.printed, &again.printed),
            sites: self.sites.clone(),
        }
    }
}

/// Removes what depends on the process rather than on the code: addresses, the view's path, and the order of sets and
/// of entries.
fn normalize(value: &mut Value, root: &str) {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b0x[0-9a-f]{9,16}\b").expect("a valid pattern"));
    match value {
        Value::Text(text) | Value::Atom { text, .. } if text.len() > 8 => {
            *text = ADDRESS.replace_all(&text.replace(root, "."), "0x…").into_owned();
        }
        Value::Group(group) => {
            for item in &mut group.items {
                normalize(item, root);
            }
            if group.kind == GroupKind::Set {
                group.items.sort_by_cached_key(write_value);
            } else if group.kind.has_keys() {
                group.items.as_chunks_mut::<2>().0.sort_by_cached_key(|[key, _]| write_value(key));
            }
        }
        _ => {}
    }
}

fn common(one: &Value, other: &Value) -> Value {
    match (one, other) {
        (Value::Group(ours), Value::Group(theirs)) if ours.items.len() == theirs.items.len() => {
            let items: Vec<_> = ours.items.iter().zip(&theirs.items).map(|(one, other)| common(one, other)).collect();
            // Entries and members are matched by their order, which an unsteady key upsets.
            let mut keys = items.iter().step_by(if ours.kind.has_keys() { 2 } else { 1 });
            if (ours.kind.has_keys() || ours.kind == GroupKind::Set) && keys.any(|key| *key == Value::Opaque) {
                return Value::Opaque;
            }
            Value::Group(Group { items, label: ours.label.clone(), ..*ours })
        }
        _ if write_value(one) == write_value(other) => one.clone(),
        _ => Value::Opaque,
    }
}
