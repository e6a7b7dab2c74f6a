//! Compares the functions of a base with those of a change.

use std::collections::{BTreeMap, BTreeSet};

use switchback_languages::Value;

use crate::contrast::Comparer;
use crate::narrow::{self, Overfit, Seen};
use crate::search::{Search, Trial};
use crate::shrink::{shrink, size};
use crate::{Budget, Function, Input, Outcome, Sides, Status};

/// The most differences that are shown for one function, and the most that are looked into.
const MOST_SHOWN: usize = 3;
const MOST_CANDIDATES: usize = 8;
/// How many more inputs are tried after the first difference, in search of another kind.
const AFTER_FIRST: usize = 300;
/// A call that does not end counts only if no number in its input is above this, since it may be merely slow.
const SMALL: f64 = 20.0;

/// What calling a function on both sides has shown.
#[derive(Debug, Default)]
pub struct FunctionDiff {
    /// On how many inputs both sides gave an answer that could be compared.
    pub inputs: usize,
    /// The change's sites that those inputs ran.
    pub covered: BTreeSet<usize>,
    /// Whether any of them ran one of [`Function::new_sites`], or there are none.
    pub has_run_change: bool,
    /// Whether no test's call could be used, so that even the types of the arguments are guesses.
    pub has_guessed_types: bool,
    /// For each site of the base, the smallest call that ran it and then returned on both sides.
    pub witnesses: BTreeMap<usize, String>,
    /// The smallest first.
    pub differences: Vec<Difference>,
    pub overfit: Option<Overfit>,
}

#[derive(Debug)]
pub struct Difference {
    /// The arguments, as the change's version takes them.
    pub arguments: Vec<Value>,
    /// The call, and phrases for its outcome on each side.
    pub call: String,
    pub before: String,
    pub after: String,
    /// The outcome with the change.
    pub outcome: Outcome,
}

/// Compares each function's first version, the base's, with its second. `sides` runs them in that order.
pub fn diff(functions: &[&Function<'_>], sides: &mut dyn Sides, budget: Budget) -> Vec<FunctionDiff> {
    let mut found = Vec::new();
    for (index, function) in functions.iter().enumerate() {
        let share = budget.share(functions.len() - index);
        let search = Search::new(function, sides, share);
        let comparer = Comparer::new(function);
        found.push(Differ { search, comparer, diff: FunctionDiff::default(), witnesses: BTreeMap::new() }.run());
    }
    if found.iter().any(|(_, trials)| !trials.is_empty()) {
        sides.start_afresh();
    }
    let mut diffs = Vec::new();
    for (function, (mut diff, trials)) in functions.iter().zip(found) {
        let comparer = Comparer::new(function);
        for trial in trials.into_iter().filter_map(|trial| trial.repeated(function, sides, 1)) {
            let [before, after] = &trial.outcomes[..] else { continue };
            if trial.is_fit() && !comparer.are_same(before, after) && diff.differences.len() < MOST_SHOWN {
                diff.differences.push(Difference {
                    call: function.spell(&trial.input),
                    before: comparer.describe(before, after),
                    after: comparer.describe(after, before),
                    outcome: after.clone(),
                    arguments: function.arguments(1, &trial.input),
                });
            }
        }
        diffs.push(diff);
    }
    diffs
}

struct Differ<'a> {
    search: Search<'a>,
    comparer: Comparer<'a>,
    diff: FunctionDiff,
    witnesses: BTreeMap<usize, Input>,
}

impl Differ<'_> {
    /// Returns all but the differences, and the trials that show those. They have yet to be confirmed.
    fn run(mut self) -> (FunctionDiff, Vec<Trial>) {
        let mut candidates: Vec<Trial> = Vec::new();
        let mut tested = Vec::new();
        let mut seen = Vec::new();
        let mut unsteady = 0;
        let looks_for_overfit = self.search.function.may_overfit;
        self.diff.overfit = narrow::counts_calls(&mut self.search, &self.comparer);
        while let Some(trial) = self.search.next() {
            self.count(&trial);
            if looks_for_overfit && trial.is_fit() && size(&trial.input) <= narrow::LARGEST_INPUT {
                seen.push(Seen::of(&trial, &self.comparer));
                tested.extend(trial.is_tested.then(|| trial.clone()));
            }
            let is_new = || candidates.iter().all(|known| known.paths() != trial.paths());
            if candidates.len() < MOST_CANDIDATES && unsteady < 5 * MOST_CANDIDATES && self.differs(&trial) && is_new()
            {
                match self.search.steady(trial).filter(|trial| self.differs(trial)) {
                    Some(trial) => {
                        candidates.push(trial);
                        self.search.end_within(if looks_for_overfit { 2 * AFTER_FIRST } else { AFTER_FIRST });
                    }
                    None => unsteady += 1,
                }
            }
        }
        if self.diff.overfit.is_none() {
            self.diff.overfit = narrow::special_case(&mut self.search, &self.comparer, &tested, &seen);
        }
        let mut shrunk: Vec<_> = candidates.into_iter().filter_map(|trial| self.shrink(trial)).collect();
        // A wrong value says more than an error does.
        shrunk.sort_by_cached_key(|trial| {
            (trial.outcomes.iter().map(|outcome| outcome.status).max(), size(&trial.input))
        });
        let mut paths = BTreeSet::new();
        shrunk.retain(|trial| paths.insert(trial.paths()));
        let function = self.search.function;
        let has_run_new_site = !function.new_sites.is_disjoint(&self.diff.covered);
        self.diff.has_run_change = has_run_new_site || function.new_sites.is_empty() && self.diff.inputs > 0;
        self.diff.has_guessed_types = self.search.has_guessed_types;
        self.diff.witnesses = self.witnesses.iter().map(|(site, input)| (*site, function.spell(input))).collect();
        (self.diff, shrunk)
    }

    fn count(&mut self, trial: &Trial) {
        let [before, after] = &trial.outcomes[..] else { return };
        if before.is_answer() && trial.is_fit() {
            self.diff.inputs += 1;
            self.diff.covered.extend(&after.sites);
        }
        if before.status == Status::Returned && after.status == Status::Returned {
            for site in &before.sites {
                if self.witnesses.get(site).is_none_or(|known| size(&trial.input) < size(known)) {
                    self.witnesses.insert(*site, trial.input.clone());
                }
            }
        }
    }

    /// Whether the outcomes differ in a way that a caller could rely on.
    fn differs(&self, trial: &Trial) -> bool {
        let [before, after] = &trial.outcomes[..] else { return false };
        let guessing = self.search.function.language().probing.guessing.as_ref();
        let is_type_error = guessing.is_some_and(|guessing| guessing.type_errors.contains(&after.result.as_text()));
        let counts = match (before.status, after.status) {
            (Status::Unfit, _) | (_, Status::Unfit) => false,
            (Status::Returned, Status::Failed) => !(self.search.has_guessed_types && is_type_error),
            (Status::Returned, Status::Stuck) => is_small(&trial.input),
            // A lost rejection is a difference, but rejecting a malformed input in another way is not.
            (Status::Returned, _) | (Status::Rejected, Status::Returned) => true,
            // An object that the change has built may lack what the base needs.
            _ => trial.is_tested && !self.comparer.is_foreign(&trial.input),
        };
        counts && !self.comparer.are_same(before, after)
    }

    fn shrink(&mut self, trial: Trial) -> Option<Trial> {
        let manner = |trial: &Trial| {
            let error = |outcome: &Outcome| (outcome.status != Status::Returned).then(|| outcome.result.clone());
            trial.outcomes.iter().map(|outcome| (outcome.status, error(outcome))).collect::<Vec<_>>()
        };
        if trial.outcomes.iter().any(|outcome| outcome.status == Status::Stuck) {
            return Some(trial);
        }
        let function = self.search.function;
        let dictionary = std::mem::take(&mut self.search.mutator.dictionary);
        // An outcome with parts that vary has to be repeated before it can be compared.
        let parts = trial.outcomes.iter().flat_map(|outcome| outcome.arguments.iter().chain([&outcome.result]));
        let repeats = usize::from(parts.flat_map(Value::parts).any(|part| *part == Value::Opaque));
        let input = shrink(trial.input.clone(), &dictionary, function.callable(), |input| {
            let smaller = self.search.call(input.to_vec());
            let smaller = smaller.and_then(|smaller| smaller.repeated(function, self.search.sides, repeats));
            smaller.is_some_and(|it| {
                manner(&it) == manner(&trial) && self.differs(&Trial { is_tested: trial.is_tested, ..it })
            })
        });
        self.search.mutator.dictionary = dictionary;
        let smallest = Trial { is_tested: trial.is_tested, ..self.search.call(input)? };
        self.search.steady(smallest).filter(|smallest| self.differs(smallest)).or(Some(trial))
    }
}

fn is_small(input: &[Value]) -> bool {
    let is_small = |part: &Value| match part {
        Value::Int(number) => (*number as f64).abs() <= SMALL,
        Value::Float(number) => number.abs() <= SMALL,
        _ => true,
    };
    size(input) <= SMALL as usize && input.iter().flat_map(Value::parts).all(is_small)
}
