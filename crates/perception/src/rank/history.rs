//! Files that changed lately, or in commits that were described like the text, are likelier to be at fault.

use rustc_hash::FxHashMap;

use crate::graph::Graph;
use crate::words::{Term, word_terms};

/// The maximum number of files in a commit that counts. A larger commit says little about any one file.
const WIDEST: usize = 15;

/// Scores each file by its commit history, from 0 to 1.
pub(super) fn scores(graph: &Graph, rarity: &FxHashMap<Term, f64>, title: &str) -> FxHashMap<u32, f64> {
    let mut scores = FxHashMap::<u32, f64>::default();
    let mut title = word_terms(title);
    title.sort_unstable();
    title.dedup();
    let worth = |term: &Term| rarity.get(term).copied().unwrap_or(0.0);
    let all = title.iter().map(worth).sum::<f64>() + 1.0;
    for (age, commit) in
        graph.state.base().history().iter().enumerate().filter(|(_, commit)| commit.paths.len() <= WIDEST)
    {
        let said = word_terms(&commit.subject);
        let likeness = title.iter().filter(|word| said.contains(word)).map(worth).sum::<f64>() / all;
        let value = (0.5 / (age as f64 + 10.0) + 0.005 + likeness * likeness) / (commit.paths.len() as f64).sqrt();
        for file in commit.paths.iter().filter_map(|path| graph.number(path)) {
            *scores.entry(file).or_default() += value;
        }
    }
    for sum in scores.values_mut() {
        *sum /= *sum + 0.25;
    }
    scores
}
