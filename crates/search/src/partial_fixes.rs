//! Which states to merge. A fix in several places may show no gain until all are changed, so a state that is no better
//! is still a piece.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use switchback_events::{NodeId, StateId};

use crate::tree::SearchTree;

/// The most edits that are put together while none of them gains.
const MOST_BLIND: usize = 6;

#[derive(Default)]
pub(crate) struct PartialFixes {
    /// Oldest first, each with what the step to it was worth.
    states: Vec<(StateId, f64)>,
    tried: HashSet<BTreeMap<NodeId, StateId>>,
}

impl PartialFixes {
    /// Adds a state, and names others to merge it with: the largest of those that mend most and, unless it is a merge
    /// itself, the two smallest that were worth most.
    pub(crate) fn add(&mut self, tree: &SearchTree, state: StateId, worth: f64, is_merge: bool) -> Vec<StateId> {
        let ours = &tree.branches[&state].edits;
        let branch = |it: &StateId| &tree.branches[it];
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
        let mends = |it: &StateId| Reverse(branch(it).metrics.mended);
        let largest = fitting.iter().map(|it| it.0).min_by_key(|it| (mends(it), Reverse(branch(it).edits.len())));
        fitting.sort_by_key(|(it, worth)| (mends(it), branch(it).edits.len(), Reverse((worth * 10.0).round() as i64)));
        let smallest = fitting.into_iter().map(|it| it.0).take(if is_merge { 0 } else { 2 });
        self.states.push((state, worth));
        largest.into_iter().chain(smallest).filter(|it| self.tried.insert(union(it))).collect()
    }

    pub(crate) fn remove(&mut self, state: StateId) {
        self.states.retain(|it| it.0 != state);
    }
}
