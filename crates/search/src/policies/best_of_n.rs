//! Samples requests on the base independently, sharing the calls among the suspects in proportion to their priors.

use super::{Policy, best};
use crate::tree::SearchTree;

pub(super) const POLICY: Policy = Policy { name: "best-of-n", pick, learns: false };

fn pick(tree: &SearchTree) -> Option<usize> {
    let share = |arm: usize| tree.prior(arm) / (1.0 + tree.penalty(arm) - f64::from(tree.arms[arm].repeats));
    best(tree.open(tree.root).map(|arm| (arm, share(arm))))
}
