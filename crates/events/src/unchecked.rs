//! What the judge did not establish.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Something that a gate did not check. The log and the JSON store it as one line, `gate: reason`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Unchecked {
    pub gate: String,
    pub reason: String,
}

impl Unchecked {
    pub const NOT_SET_UP: &str = "not set up in switchback.toml";
    pub const NO_TASK: &str = "it needs the task's text, and --model or --worker-cmd";

    /// Returns one line for each reason, prefixed with all the gates that give it. Gates that nobody has asked for are
    /// left out.
    pub fn by_reason(items: &[Self]) -> Vec<String> {
        let mut groups = Vec::<(Vec<&str>, &str)>::new();
        for item in items.iter().filter(|item| ![Self::NOT_SET_UP, Self::NO_TASK].contains(&&*item.reason)) {
            match groups.iter_mut().find(|(_, reason)| *reason == item.reason) {
                Some((gates, _)) => gates.push(&item.gate),
                None => groups.push((vec![&item.gate], &item.reason)),
            }
        }
        groups.into_iter().map(|(gates, reason)| format!("{}: {reason}", gates.join(", "))).collect()
    }
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.gate, self.reason)
    }
}

impl From<Unchecked> for String {
    fn from(item: Unchecked) -> Self {
        item.to_string()
    }
}

impl From<String> for Unchecked {
    fn from(line: String) -> Self {
        let (gate, reason) = line.split_once(": ").unwrap_or(("", &line));
        Self { gate: gate.into(), reason: reason.into() }
    }
}
