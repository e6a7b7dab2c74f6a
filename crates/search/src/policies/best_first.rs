//! Always makes the cheapest call in any state. Cost is the negative logarithm of the chance that a call leads to the
//! fix.

use super::{Policy, best};
use crate::tree::SearchTree;

pub(super) const POLICY: Policy = Policy { name: "best-first", pick, learns: true };

fn pick(tree: &SearchTree) -> Option<usize> {
    let cost = |at: usize| {
        let arm = &tree.arms[at];
        let penalty = 0.7 * (arm.tries() + f64::from(arm.repeats)) + 6.0 * f64::from(arm.silences);
        tree.branches[&arm.state].cost - tree.prior(at).ln() + penalty
    };
    let open = (0..tree.arms.len()).filter(|arm| !tree.workers[&tree.arms[*arm].tier].is_unaffordable);
    best(open.map(|arm| (arm, -cost(arm))))
}
