//! Independent samples of the same requests on the base, shared among the suspects by how suspect they are.

use super::{Policy, best};
use crate::tree::SearchTree;

pub(super) const POLICY: Policy = Policy { name: "best-of-n", pick, learns: false };

fn pick(tree: &SearchTree) -> Option<usize> {
    let share = |it: usize| tree.prior(it) / (1.0 + tree.penalty(it) - f64::from(tree.arms[it].repeats));
    best(tree.open(tree.root).map(|it| (it, share(it))))
}
