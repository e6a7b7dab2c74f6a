//! Compares rival versions of a function, none of which is known to be right.

use std::collections::BTreeMap;

use crate::contrast::Comparer;
use crate::search::{Search, Trial};
use crate::shrink::{shrink, size};
use crate::{Budget, Function, Sides, Status};

/// The most ways of splitting the sides that are looked into for one function.
const MOST_SPLITS: usize = 12;

/// A call on which the sides disagree.
#[derive(Debug)]
pub struct Split {
    /// The function's number.
    pub function: usize,
    pub call: String,
    /// For each side, the first side that has the same outcome.
    pub parties: Vec<usize>,
    /// For each side, a phrase for its outcome, and how it ended.
    pub outcomes: Vec<(String, Status)>,
    /// The share of the inputs that split the sides in this way.
    pub share: f64,
    pub size: usize,
}

/// One small input for each way in which the sides disagree, smallest first, and how many inputs were compared.
pub fn vote(functions: &[&Function<'_>], sides: &mut dyn Sides, budget: Budget) -> (Vec<Split>, usize) {
    let mut candidates = Vec::new();
    let mut compared = 0;
    for (index, function) in functions.iter().enumerate() {
        let comparer = Comparer::new(function);
        let mut search = Search::new(function, sides, budget.share(functions.len() - index));
        let mut by_parties = BTreeMap::<_, (Trial, usize)>::new();
        let mut inputs = 0;
        while let Some(trial) = search.next() {
            let Some(parties) = parties(&trial, &comparer) else { continue };
            inputs += 1;
            if parties.iter().any(|party| *party > 0) {
                let (smallest, count) = by_parties.entry(parties).or_insert((trial.clone(), 0));
                *count += 1;
                if size(&trial.input) < size(&smallest.input) {
                    *smallest = trial;
                }
            }
        }
        compared += inputs;
        let mut commonest: Vec<_> = by_parties.into_values().collect();
        commonest.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        for (trial, count) in commonest.into_iter().take(MOST_SPLITS) {
            let smallest = smallest(&mut search, &comparer, trial);
            candidates.extend(smallest.map(|trial| (*function, trial, count as f64 / inputs as f64)));
        }
    }
    if !candidates.is_empty() {
        sides.start_afresh();
    }
    let confirm = |(function, trial, share): (&Function<'_>, Trial, f64)| {
        split(function, &trial.repeated(function, sides, 1)?, share)
    };
    let mut splits: Vec<_> = candidates.into_iter().filter_map(confirm).collect();
    splits.sort_by_key(|split| split.size);
    (splits, compared)
}

/// For each side, the first side with the same outcome. `None` if the input seems malformed, as it does when most sides
/// have no result for it.
fn parties(trial: &Trial, comparer: &Comparer<'_>) -> Option<Vec<usize>> {
    let outcomes = &trial.outcomes;
    let count = |status| outcomes.iter().filter(|outcome| outcome.status == status).count();
    if !trial.is_fit() || count(Status::Stuck) > 0 || count(Status::Returned) * 2 < outcomes.len() {
        return None;
    }
    // Which error a side raises says little.
    let agree = |one: usize, other: usize| {
        let [one, other] = [&outcomes[one], &outcomes[other]];
        one.status != Status::Returned && other.status != Status::Returned || comparer.are_same(one, other)
    };
    Some((0..outcomes.len()).map(|side| (0..side).find(|earlier| agree(*earlier, side)).unwrap_or(side)).collect())
}

fn smallest(search: &mut Search<'_>, comparer: &Comparer<'_>, trial: Trial) -> Option<Trial> {
    let trial = search.steady(trial)?;
    let wanted = parties(&trial, comparer).filter(|parties| parties.iter().any(|party| *party > 0))?;
    let dictionary = std::mem::take(&mut search.mutator.dictionary);
    let input = shrink(trial.input.clone(), &dictionary, search.function.callable(), |input| {
        search.call(input.to_vec()).is_some_and(|smaller| parties(&smaller, comparer).as_ref() == Some(&wanted))
    });
    search.mutator.dictionary = dictionary;
    let smallest = search.call(input)?;
    search.steady(smallest).filter(|smallest| parties(smallest, comparer) == Some(wanted)).or(Some(trial))
}

fn split(function: &Function<'_>, trial: &Trial, share: f64) -> Option<Split> {
    let comparer = Comparer::new(function);
    let parties = parties(trial, &comparer)?;
    let outcome = |(side, party): (usize, &usize)| {
        let own = &trial.outcomes[side];
        let other = parties.iter().position(|other| other != party)?;
        Some((comparer.describe(own, &trial.outcomes[other]), own.status))
    };
    let outcomes = parties.iter().enumerate().map(outcome).collect::<Option<_>>()?;
    let call = function.spell(&trial.input);
    Some(Split { function: function.number, call, parties, outcomes, share, size: size(&trial.input) })
}
