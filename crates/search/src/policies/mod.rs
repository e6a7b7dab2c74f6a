//! The policies, which choose the next metered call. The rest of the search is the same under each.

mod best_first;
mod best_of_n;
mod mcts;

use switchback_hints::{Error, Result};

use crate::tree::SearchTree;

pub struct Policy {
    pub name: &'static str,
    /// Picks the index of the arm to sample next.
    pub(crate) pick: fn(&SearchTree) -> Option<usize>,
    /// Whether results steer the search: it then continues from better states, merges them, varies its requests and
    /// widens to nearby nodes.
    pub(crate) learns: bool,
}

/// All policies, with the default first.
pub const POLICIES: &[Policy] = &[mcts::POLICY, best_first::POLICY, best_of_n::POLICY];

pub fn policy(name: &str) -> Result<&'static Policy> {
    POLICIES.iter().find(|policy| policy.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names: Vec<_> = POLICIES.iter().map(|policy| policy.name).collect();
        Error::new(format!("there is no policy `{name}`")).hint(format!("the policies are: {}", names.join(", ")))
    })
}

/// The item with the highest score. The first one wins a tie.
fn best<T>(scored: impl Iterator<Item = (T, f64)>) -> Option<T> {
    scored.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(item, _)| item)
}
