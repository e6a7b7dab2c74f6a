//! Tries inputs on every side, and varies those that make some side take a new path.

use std::collections::{HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;
use std::time::{Duration, Instant};

use switchback_instrument::write_value;
use switchback_languages::Value;

use crate::dictionary::Dictionary;
use crate::mutate::Mutator;
use crate::shrink::size;
use crate::{Function, Input, Outcome, Status, guess};

const SAMPLES: usize = 12;
const FEWEST_INPUTS: usize = 300;
const TIME_FOR_FEWEST: Duration = Duration::from_secs(2);
const MOST_KEPT: usize = 300;
/// The search ends after this many inputs in a row that were all tried before, since few others can be left.
const MOST_REPEATS: usize = 300;
/// How often a call is repeated to see which parts of its outcome vary.
const REPEATS: usize = 8;

/// The versions of some functions, ready to be called.
pub trait Sides {
    /// Waits until every side can be called, and returns whether that is so.
    fn is_ready(&mut self) -> bool;

    /// Each side's outcome for an input. `None` if some side can no longer be called.
    fn call(&mut self, function: &Function<'_>, input: &[Value]) -> Option<Vec<Outcome>>;

    /// An input that has the declared types, in a language that has them.
    fn sample(&mut self, function: &Function<'_>) -> Option<Input>;

    /// Makes later calls run in new processes.
    fn start_afresh(&mut self);
}

/// The most that a search of some functions may take.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    /// The number of inputs for each function.
    pub inputs: usize,
    pub deadline: Instant,
}

impl Budget {
    /// The part of the budget for the next of `count` equal pieces of work.
    pub fn share(self, count: usize) -> Self {
        let now = Instant::now();
        Self { deadline: now + self.deadline.saturating_duration_since(now) / count.max(1) as u32, ..self }
    }
}

/// One input, with each side's outcome.
#[derive(Debug, Clone)]
pub(crate) struct Trial {
    pub(crate) input: Input,
    pub(crate) outcomes: Vec<Outcome>,
    /// Whether a test has made this very call.
    pub(crate) is_tested: bool,
}

impl Trial {
    /// A hash of the path that each side took.
    pub(crate) fn paths(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for outcome in &self.outcomes {
            (outcome.status, &outcome.sites).hash(&mut hasher);
        }
        hasher.finish()
    }

    pub(crate) fn is_fit(&self) -> bool {
        self.outcomes.iter().all(|outcome| outcome.status != Status::Unfit)
    }

    /// Leaves only what the outcomes have in common with those of `count` more calls.
    pub(crate) fn repeated(mut self, function: &Function<'_>, sides: &mut dyn Sides, count: usize) -> Option<Self> {
        for _ in 0..count {
            let again = sides.call(function, &self.input)?;
            self.outcomes = self.outcomes.iter().zip(&again).map(|(own, again)| own.steady_part(again)).collect();
        }
        Some(self)
    }
}

pub(crate) struct Search<'a> {
    pub(crate) function: &'a Function<'a>,
    pub(crate) sides: &'a mut dyn Sides,
    pub(crate) mutator: Mutator<'a>,
    budget: Budget,
    began: Instant,
    /// The inputs that are tried next, each with whether it is a test's.
    waiting: VecDeque<(Input, bool)>,
    /// The usable inputs that the search began with, and those that took a new path.
    seeds: Vec<Input>,
    kept: Vec<Input>,
    /// Those of them that ran the change.
    reaching: Vec<Input>,
    paths: HashSet<u64>,
    tried: HashSet<String>,
    has_guessed: bool,
    /// Whether no test's call could be used, so that the types of the arguments are only guesses.
    pub(crate) has_guessed_types: bool,
}

impl<'a> Search<'a> {
    pub(crate) fn new(function: &'a Function<'a>, sides: &'a mut dyn Sides, budget: Budget) -> Self {
        let mut dictionary = Dictionary::of(function);
        let mut recorded: Vec<_> = function.recorded.iter().collect();
        for equally_likely in recorded.chunks_mut(100) {
            equally_likely.sort_by_cached_key(|input| size(input));
        }
        for input in &recorded {
            dictionary.learn(input);
        }
        let tested = recorded.into_iter().take(budget.inputs / 2).map(|input| (input.clone(), true));
        let padded = |arguments: &Vec<Value>| {
            let mut input = arguments.clone();
            input.resize(function.callable().parameters.len(), Value::Absent);
            (input, false)
        };
        Self {
            function,
            sides,
            mutator: Mutator::new(dictionary, function.callable()),
            budget,
            began: Instant::now(),
            waiting: function.proposed.iter().map(padded).chain(tested).collect(),
            seeds: Vec::new(),
            kept: Vec::new(),
            reaching: Vec::new(),
            paths: HashSet::new(),
            tried: HashSet::new(),
            has_guessed: false,
            has_guessed_types: false,
        }
    }

    /// Ends the search after at most `count` more inputs.
    pub(crate) fn end_within(&mut self, count: usize) {
        self.budget.inputs = self.budget.inputs.min(self.tried.len() + count);
    }

    /// Whether the time is up. So that a busy machine does not change a verdict, that takes longer while few inputs
    /// have been tried.
    fn is_late(&self) -> bool {
        let now = Instant::now();
        now > self.budget.deadline && (self.tried.len() >= FEWEST_INPUTS || now > self.began + TIME_FOR_FEWEST)
    }

    /// Tries the next input. `None` once the budget is spent.
    pub(crate) fn next(&mut self) -> Option<Trial> {
        for _ in 0..MOST_REPEATS {
            if self.tried.len() >= self.budget.inputs || self.is_late() {
                break;
            }
            let (input, is_tested) = self.waiting.pop_front().or_else(|| Some((self.new_input()?, false)))?;
            if self.tried.insert(input.iter().map(|value| write_value(value) + " ").collect()) {
                let trial = Trial { is_tested, ..self.call(input)? };
                self.learn(&trial);
                return Some(trial);
            }
        }
        None
    }

    pub(crate) fn call(&mut self, input: Input) -> Option<Trial> {
        Some(Trial { outcomes: self.sides.call(self.function, &input)?, input, is_tested: false })
    }

    /// `trial` without the parts of its outcomes that vary from call to call.
    pub(crate) fn steady(&mut self, trial: Trial) -> Option<Trial> {
        let is_slow = trial.outcomes.iter().any(|outcome| outcome.status == Status::Stuck);
        trial.repeated(self.function, self.sides, if is_slow { 1 } else { REPEATS })
    }

    fn learn(&mut self, trial: &Trial) {
        let has = |status| trial.outcomes.iter().any(|outcome| outcome.status == status);
        if !trial.is_fit() || has(Status::Stuck) || !trial.outcomes.iter().any(Outcome::is_answer) {
            return;
        }
        if !self.has_guessed {
            self.seeds.push(trial.input.clone());
        }
        let is_new_path = self.paths.insert(trial.paths());
        if is_new_path && self.kept.len() < MOST_KEPT {
            self.kept.push(trial.input.clone());
        }
        let runs_change = trial.outcomes.last().is_some_and(|last| !last.sites.is_disjoint(&self.function.new_sites));
        if runs_change && (is_new_path || !self.has_guessed) && self.reaching.len() < MOST_KEPT {
            self.reaching.push(trial.input.clone());
        }
    }

    fn new_input(&mut self) -> Option<Input> {
        if !std::mem::replace(&mut self.has_guessed, true) {
            self.guess();
            let firsts = self.reaching.iter().take(2).chain(&self.kept).chain(&self.seeds).take(5);
            let with_constants = firsts.flat_map(|seed| self.mutator.with_constants(seed));
            self.waiting.extend(with_constants.take(self.budget.inputs / 4).map(|input| (input, false)));
            return self.seeds.first().cloned();
        }
        let is_change_rare = !self.reaching.is_empty() && self.reaching.len() < self.seeds.len().max(self.kept.len());
        let parents = if is_change_rare && self.mutator.one_in(2) {
            &self.reaching
        } else if self.kept.is_empty() || self.mutator.one_in(2) {
            &self.seeds
        } else {
            &self.kept
        };
        let parent = self.mutator.pick(parents)?;
        Some(self.mutator.vary(parent))
    }

    /// Adds what the signature suggests: values for the arguments that tests leave out, and a whole input if none of
    /// theirs can be used.
    fn guess(&mut self) {
        let function = self.function;
        let is_typed = function.language().probing.guessing.is_none();
        let guesses = if is_typed { self.samples() } else { guess::inputs(function) };
        if let Some((seed, guess)) = self.seeds.first().zip(guesses.first()) {
            // Where a test has given a value, that shows the type better than a guess does.
            let is_known = |at: usize| self.seeds.iter().any(|seed| !matches!(seed[at], Value::Absent | Value::Null));
            let is_declared = |at: usize| {
                let parameter = &function.callable().parameters[at];
                !parameter.type_text.is_empty()
                    || parameter.default.as_ref().is_some_and(|default| {
                        !function.versions[0]
                            .code
                            .within(default.clone())
                            .iter()
                            .any(|token| token.has(switchback_languages::Tag::Null))
                    })
            };
            let value = |at: usize| if is_typed || !is_known(at) && is_declared(at) { &guess[at] } else { &seed[at] };
            let mixed: Input = (0..seed.len()).map(|at| value(at).clone()).collect();
            self.mutator.dictionary.learn(&mixed);
            self.add_borrowed(&seed.clone());
            return;
        }
        self.has_guessed_types = !is_typed;
        // A function may reject the first value of the right type, but it fails on any of the wrong type.
        let rank = |search: &mut Self, guess: &Input| Some(search.sides.call(function, guess)?[0].status);
        let with_borrowed = |guess: &Input| {
            let borrowed = |at: usize| function.borrowed.get(at).and_then(|values| values.first());
            guess.iter().enumerate().map(|(at, value)| borrowed(at).unwrap_or(value).clone()).collect()
        };
        let guesses = [guesses.iter().map(with_borrowed).collect(), guesses].concat();
        let best = guesses.into_iter().filter_map(|guess| Some((rank(self, &guess)?.max(Status::Rejected), guess)));
        if let Some((_, guess)) = best.min_by_key(|(status, _)| *status).filter(|(status, _)| *status != Status::Unfit)
        {
            self.mutator.dictionary.learn(&guess);
            self.add_borrowed(&guess);
            self.seeds.insert(0, guess);
        }
    }

    /// Inputs of the declared types. Each has other variants of their enums, which the dictionary learns.
    fn samples(&mut self) -> Vec<Input> {
        let mut samples: Vec<_> = (0..SAMPLES).map_while(|_| self.sides.sample(self.function)).collect();
        samples.dedup();
        for sample in &samples {
            self.mutator.dictionary.learn(sample);
        }
        samples
    }

    /// Queues `input` with each borrowed value in turn.
    fn add_borrowed(&mut self, input: &[Value]) {
        for (at, values) in self.function.borrowed.iter().enumerate() {
            // A parameter of the same name need not have the same type.
            let is_alike = |value: &&Value| {
                discriminant(*value) == discriminant(&input[at]) || matches!(input[at], Value::Absent | Value::Null)
            };
            for value in values.iter().filter(is_alike) {
                let other = [&input[..at], std::slice::from_ref(value), &input[at + 1..]].concat();
                self.mutator.dictionary.learn(&other);
                self.waiting.push_back((other, false));
            }
        }
    }
}
