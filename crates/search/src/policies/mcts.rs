//! Monte Carlo tree search. Starting at the base, it picks the child state or request with the best upper bound (PUCT),
//! until it reaches a request. A quick run of the tests takes the place of a rollout.

use switchback_events::StateId;

use super::{Policy, best};
use crate::tree::SearchTree;

pub(super) const POLICY: Policy = Policy { name: "mcts", pick: |tree| descend(tree, tree.root), learns: true };

/// The weight of the prior, relative to the rewards seen so far.
const EXPLORATION: f64 = 0.5;
/// Progressive widening: a state with `n` visits has `1 + WIDENING * sqrt(n)` of its requests open.
const WIDENING: f64 = 1.5;

fn descend(tree: &SearchTree, state: StateId) -> Option<usize> {
    let branch = &tree.branches[&state];
    let bound = |earned: f64, prior: f64, visits: f64| {
        (earned + EXPLORATION * prior * (1.0 + branch.visits).sqrt()) / (1.0 + visits)
    };
    let mut arms: Vec<_> = tree.open(state).map(|arm| (arm, tree.prior(arm))).collect();
    arms.sort_by(|(a, a_score), (b, b_score)| {
        tree.arms[*a].silences.cmp(&tree.arms[*b].silences).then(b_score.total_cmp(a_score))
    });
    arms.truncate(1 + (WIDENING * branch.visits.max(0.0).sqrt()) as usize);
    let own = arms.into_iter().map(|(arm, prior)| (arm, bound(tree.arms[arm].earned, prior, tree.penalty(arm))));
    let below = branch.children.iter().filter_map(|child_state| {
        let child = &tree.branches[child_state];
        Some((descend(tree, *child_state)?, bound(child.earned, child.prior, child.visits)))
    });
    best(below.chain(own))
}
