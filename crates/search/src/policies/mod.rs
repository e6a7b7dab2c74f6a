//! The ways to choose the next call. All else that a search does is the same under each.

mod best_first;
mod best_of_n;
mod mcts;

use switchback_hints::{Error, Result};

use crate::tree::SearchTree;

pub struct Policy {
    pub name: &'static str,
    /// The request to make next.
    pub(crate) pick: fn(&SearchTree) -> Option<usize>,
    /// Whether results steer it: it goes on from better states, merges them, varies its requests and widens.
    pub(crate) learns: bool,
}

/// The default comes first.
pub const POLICIES: &[Policy] = &[mcts::POLICY, best_first::POLICY, best_of_n::POLICY];

pub fn policy(name: &str) -> Result<&'static Policy> {
    POLICIES.iter().find(|policy| policy.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names: Vec<_> = POLICIES.iter().map(|policy| policy.name).collect();
        Error::new(format!("there is no policy `{name}`")).hint(format!("the policies are: {}", names.join(", ")))
    })
}

/// The item with the highest score; of equals, the first.
fn best<T>(scored: impl Iterator<Item = (T, f64)>) -> Option<T> {
    scored.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(item, _)| item)
}
