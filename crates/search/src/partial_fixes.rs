//! Chooses which states to merge. A fix that spans several places may show no gain until all are changed, so even a
//! state that is no better may be part of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use switchback_events::{NodeId, StateId};

use crate::tree::SearchTree;

/// The most edits to combine while none of them mends a test. Each mended test allows one more.
const MOST_BLIND: usize = 6;

#[derive(Default)]
pub(crate) struct PartialFixes {
    /// The states, oldest first, each with the value of the step that led to it.
    states: Vec<(StateId, f64)>,
    tried: HashSet<BTreeMap<NodeId, StateId>>,
}

impl PartialFixes {
    /// Adds a state, and returns the states to merge it with. Preferring those that mend the most tests, these are the
    /// one with the most edits and, unless `is_merge`, the two with the fewest edits and the highest value.
    pub(crate) fn add(&mut self, tree: &SearchTree, state: StateId, worth: f64, is_merge: bool) -> Vec<StateId> {
        let ours = &tree.branches[&state].edits;
        let branch = |state: &StateId| &tree.branches[state];
        let union = |other: &StateId| {
            ours.iter().chain(&branch(other).edits).map(|(node, by)| (node.clone(), *by)).collect::<BTreeMap<_, _>>()
        };
        let fits = |(other, _): &(StateId, f64)| {
            let theirs = &branch(other).edits;
            let both = union(other);
            let mended = branch(other).metrics.mended + branch(&state).metrics.mended;
            ours.iter().all(|(node, by)| both[node] == *by)
                && (ours.len().max(theirs.len()) + 1..=MOST_BLIND + mended).contains(&both.len())
                && !self.tried.contains(&both)
        };
        let mut fitting: Vec<_> = self.states.iter().rev().copied().filter(fits).collect();
        let mends = |state: &StateId| Reverse(branch(state).metrics.mended);
        let largest = fitting
            .iter()
            .map(|(state, _)| *state)
            .min_by_key(|state| (mends(state), Reverse(branch(state).edits.len())));
        fitting.sort_by_key(|(state, worth)| {
            (mends(state), branch(state).edits.len(), Reverse((worth * 10.0).round() as i64))
        });
        let smallest = fitting.into_iter().map(|(state, _)| state).take(if is_merge { 0 } else { 2 });
        self.states.push((state, worth));
        largest.into_iter().chain(smallest).filter(|other| self.tried.insert(union(other))).collect()
    }

    pub(crate) fn remove(&mut self, state: StateId) {
        self.states.retain(|(kept, _)| *kept != state);
    }
}
