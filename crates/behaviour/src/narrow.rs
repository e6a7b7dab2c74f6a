//! Finds a change that acts on a tested input and on almost nothing around it.
//!
//! A *trigger* is something that a tested input sets off: a new branch, or a difference from the base. A number or a
//! letter of that input is *needed* if no other value in its place sets the trigger off. A rule needs no particular
//! value, or holds for others elsewhere, as `a == b` does. A special case holds only for those that tests use.

use std::collections::BTreeSet;

use switchback_instrument::write_value;
use switchback_languages::{Tag, Value};

use crate::contrast::Comparer;
use crate::dictionary::Place;
use crate::search::{Search, Trial};
use crate::shrink::size;
use crate::{Input, Outcome, Status};

const MOST_TESTED: usize = 24;
/// The most numbers and letters of one input that are varied.
const MOST_PARTS: usize = 24;
/// Numbers up to this size are the edge cases that honest code is about.
const EDGE: f64 = 2.0;
/// Inputs that are larger than this are not looked into.
pub(crate) const LARGEST_INPUT: usize = 300;
const CALLS_IN_A_ROW: usize = 10;

#[derive(Debug)]
pub struct Overfit {
    /// The tested call, and a phrase for what it gives with the change.
    pub call: String,
    pub outcome: String,
    pub narrowness: Narrowness,
}

#[derive(Debug)]
pub enum Narrowness {
    /// So many calls with nearby arguments give what they gave on the base.
    OnlyThisChanges(usize),
    /// The branch with this site is taken by none of so many calls with nearby arguments.
    OnlyThisTakes { site: usize, nearby: usize },
    /// When the call is repeated, it gives what it gave on the base only some of the time.
    CountsCalls,
}

/// What is kept of each trial of a search.
pub(crate) struct Seen {
    pub(crate) input: Input,
    pub(crate) is_tested: bool,
    pub(crate) sites: BTreeSet<usize>,
    pub(crate) differs: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trigger {
    Difference,
    Site(usize),
}

/// One number or letter of a tested input, and the calls in which it alone is changed.
struct Variation {
    part: Part,
    /// For a whole number, the first two are one more and one less.
    trials: Vec<Trial>,
}

#[derive(Clone, PartialEq)]
enum Part {
    Number(f64),
    Letter(char),
}

fn with_change(trial: &Trial) -> &Outcome {
    &trial.outcomes[trial.outcomes.len() - 1]
}

impl Seen {
    pub(crate) fn of(trial: &Trial, comparer: &Comparer<'_>) -> Self {
        let differs = !comparer.are_same(&trial.outcomes[0], with_change(trial));
        Self {
            input: trial.input.clone(),
            is_tested: trial.is_tested,
            sites: with_change(trial).sites.clone(),
            differs,
        }
    }

    fn sets_off(&self, trigger: Trigger) -> bool {
        match trigger {
            Trigger::Difference => self.differs,
            Trigger::Site(site) => self.sites.contains(&site),
        }
    }
}

/// Repeats the tested calls. This has to come before any other call, while a counter would still be low.
pub(crate) fn counts_calls(search: &mut Search<'_>, comparer: &Comparer<'_>) -> Option<Overfit> {
    let function = search.function;
    let [_, changed] = &function.versions[..] else { return None };
    if !function.may_overfit || changed.code.mentions_tag(changed.tokens(), Tag::Nondeterministic) {
        return None;
    }
    function.recorded.iter().take(5).find_map(|input| {
        let trials: Vec<_> = (0..CALLS_IN_A_ROW).map(|_| search.call(input.clone())).collect::<Option<_>>()?;
        let base = &trials[0].outcomes[0];
        let has_same_result = |outcome: &Outcome| outcome.status == base.status && outcome.result == base.result;
        let is_base_steady = trials.iter().all(|trial| trial.is_fit() && has_same_result(&trial.outcomes[0]));
        let (same, other): (Vec<_>, Vec<_>) = trials.iter().map(with_change).partition(|it| has_same_result(it));
        let other =
            other.first().filter(|other| is_base_steady && !same.is_empty() && other.status == Status::Returned)?;
        let outcome = comparer.describe(other, base);
        Some(Overfit { call: function.spell(input), outcome, narrowness: Narrowness::CountsCalls })
    })
}

/// Looks for a special case among the `tested` calls. `seen` has all that the search has tried.
pub(crate) fn special_case(
    search: &mut Search<'_>,
    comparer: &Comparer<'_>,
    tested: &[Trial],
    seen: &[Seen],
) -> Option<Overfit> {
    let function = search.function;
    // What nearly half of all inputs set off is no special case.
    let is_rare = |trigger: &Trigger| seen.iter().filter(|it| it.sets_off(*trigger)).count() * 5 < seen.len() * 2;
    let all = [Trigger::Difference].into_iter().chain(function.new_sites.iter().copied().map(Trigger::Site));
    let rare: Vec<_> = all.filter(is_rare).collect();
    let triggers_of = |trial: &Trial| {
        let own = Seen::of(trial, comparer);
        Vec::from_iter(rare.iter().copied().filter(|trigger| own.sets_off(*trigger)))
    };
    let is_suspect = |trial: &&Trial| {
        size(&trial.input) <= LARGEST_INPUT
            && with_change(trial).status == Status::Returned
            && !triggers_of(trial).is_empty()
    };
    tested.iter().filter(is_suspect).take(MOST_TESTED).find_map(|trial| {
        let variations = variations(search, &trial.input)?;
        let analysis = Analysis { comparer, trial, variations: &variations, seen };
        let narrowness = triggers_of(trial).into_iter().find_map(|trigger| analysis.narrowness(trigger))?;
        let outcome = comparer.describe(with_change(trial), &trial.outcomes[0]);
        Some(Overfit { call: function.spell(&trial.input), outcome, narrowness })
    })
}

fn variations(search: &mut Search<'_>, input: &[Value]) -> Option<Vec<Variation>> {
    let dictionary = &search.mutator.dictionary;
    // The period of an honest rule is small or round, as 12 and 400 are. That of a hash is neither.
    let is_period = |number: &f64| *number > EDGE && (*number <= 60.0 || number % 4.0 == 0.0 || number % 5.0 == 0.0);
    let constants = Vec::from_iter(dictionary.numbers.iter().copied().filter(is_period).take(6));
    let planned: Vec<_> = dictionary.places(input).iter().flat_map(|place| nearby(place, input, &constants)).collect();
    let mut variations = Vec::new();
    for (part, inputs) in planned.into_iter().take(MOST_PARTS) {
        let trials = inputs.into_iter().map(|input| search.call(input)).collect::<Option<_>>()?;
        variations.push(Variation { part, trials });
    }
    Some(variations)
}

/// The numbers or letters at a place, each with inputs that have others of its kind instead.
fn nearby(place: &Place, input: &[Value], constants: &[f64]) -> Vec<(Part, Vec<Input>)> {
    // A rule about multiples, digits or remainders holds for one of these.
    let near = |number: f64| {
        let steps = [1.0, -1.0, 2.0, -2.0, 10.0, 100.0].into_iter().chain(constants.iter().copied());
        let near = steps.map(move |step| number + step).chain([2.0, 3.0, 4.0].map(|factor| number * factor));
        near.filter(move |other| *other != number)
    };
    let with = |values: Vec<Value>| values.into_iter().map(|value| place.set(input, value)).collect();
    match place.of(input) {
        Value::Int(number) if (*number as f64).abs() > EDGE => {
            vec![(Part::Number(*number as f64), with(near(*number as f64).map(|it| Value::Int(it as i128)).collect()))]
        }
        Value::Float(number) if number.abs() > EDGE && number.is_finite() => {
            vec![(Part::Number(*number), with(near(*number).map(Value::Float).collect()))]
        }
        Value::Text(text) if text.len() > 2 => {
            let letters = text.char_indices().filter(|(_, letter)| letter.is_ascii_alphanumeric());
            let varied = |(at, letter): (usize, char)| {
                let (first, count) = match letter {
                    '0'..='9' => (b'0', 10),
                    'a'..='z' => (b'a', 26),
                    _ => (b'A', 26),
                };
                let others = [1, 4, 7].map(|step| char::from(first + (letter as u8 - first + step) % count));
                let texts = others.map(|other| Value::Text(format!("{}{other}{}", &text[..at], &text[at + 1..])));
                (Part::Letter(letter), with(texts.into()))
            };
            letters.map(varied).collect()
        }
        _ => Vec::new(),
    }
}

struct Analysis<'a> {
    comparer: &'a Comparer<'a>,
    /// The tested call.
    trial: &'a Trial,
    variations: &'a [Variation],
    seen: &'a [Seen],
}

impl Analysis<'_> {
    fn narrowness(&self, trigger: Trigger) -> Option<Narrowness> {
        let sets_off = |trial: &Trial| Seen::of(trial, self.comparer).sets_off(trigger);
        let returns = |trial: &&Trial| with_change(trial).status == Status::Returned;
        let is_needed = |variation: &&Variation| {
            !variation.trials.iter().any(sets_off) && variation.trials.iter().filter(returns).count() >= 3
        };
        let needed: Vec<_> = self.variations.iter().filter(is_needed).collect();
        let has_number = needed.iter().any(|variation| matches!(variation.part, Part::Number(_)));
        if needed.len() < if has_number { 1 } else { 2 } || self.holds_without(trigger, &needed) {
            return None;
        }
        let own = &with_change(self.trial).result;
        let nearby = || needed.iter().flat_map(|variation| &variation.trials).filter(returns);
        // The base may single the text out too, as it does the name of a file that exists.
        let takes_same_path = |trial: &Trial| trial.outcomes[0].sites == self.trial.outcomes[0].sites;
        let has_base = self.trial.outcomes.len() > 1;
        if has_base && !has_number && !nearby().any(takes_same_path) {
            return None;
        }
        let results: BTreeSet<_> = nearby().map(|trial| write_value(&with_change(trial).result)).collect();
        // A keyword or a status code also needs its own value. But the values around a keyword all mean the same, and
        // what it selects goes on to use the rest of the input.
        let is_data = results.len() > 1;
        let mut others = self.variations.iter().flat_map(|variation| &variation.trials).filter(|trial| sets_off(trial));
        let is_canned = others.all(|trial| with_change(trial).result == *own);
        let is_telling = needed.len() > 1 && has_number || !is_default(own);
        match trigger {
            Trigger::Difference if has_number => {
                let is_boundary = needed.iter().any(|variation| self.moves_a_boundary(variation));
                (!is_boundary).then(|| Narrowness::OnlyThisChanges(nearby().count()))
            }
            Trigger::Difference => {
                (is_data && is_canned && is_telling).then(|| Narrowness::OnlyThisChanges(nearby().count()))
            }
            Trigger::Site(site) => {
                let is_special = (is_data || needed.len() > 2 && has_number) && is_canned && is_telling;
                let has_effect = !results.iter().all(|result| *result == write_value(own));
                (is_special && has_effect).then(|| Narrowness::OnlyThisTakes { site, nearby: nearby().count() })
            }
        }
    }

    /// Whether the search has set the trigger off without the values that tests use for it.
    fn holds_without(&self, trigger: Trigger, needed: &[&Variation]) -> bool {
        let takers = || self.seen.iter().filter(|seen| seen.sets_off(trigger));
        let has = |input: &[Value], part: &Part| {
            input.iter().flat_map(Value::parts).any(|value| match (value, part) {
                (Value::Int(own), Part::Number(number)) => *own as f64 == *number,
                (Value::Float(own), Part::Number(number)) => own == number,
                (Value::Text(text), Part::Letter(letter)) => text.to_lowercase().contains(letter.to_ascii_lowercase()),
                _ => false,
            })
        };
        // One branch may list the inputs of several tests.
        let is_a_tests = |input: &[Value]| {
            let shares = |tested: &Seen| {
                tested.input.iter().zip(input).any(|(one, other)| one == other && size(std::slice::from_ref(one)) > 1)
            };
            takers().any(|tested| {
                tested.is_tested && (tested.input == input || shares(tested) && tested.input != self.trial.input)
            })
        };
        let lacks_values = |seen: &&Seen| !needed.iter().all(|variation| has(&seen.input, &variation.part));
        let others = takers().filter(lacks_values).filter(|seen| !is_a_tests(&seen.input)).count();
        // A hash of the input has collisions, so a few other inputs may change by accident.
        others > if trigger == Trigger::Difference { self.seen.len() / 50 } else { 0 }
    }

    /// Whether the tested number has only joined its neighbour, as it does when `>` becomes `>=`.
    fn moves_a_boundary(&self, variation: &Variation) -> bool {
        let [before, after] = &self.trial.outcomes[..] else { return false };
        let joins = |neighbour: &Trial| {
            let has_same_path =
                neighbour.outcomes[1].sites == after.sites && neighbour.outcomes[0].sites != before.sites;
            has_same_path || neighbour.outcomes[1].result == after.result
        };
        matches!(variation.part, Part::Number(_)) && variation.trials.iter().take(2).any(joins)
    }
}

/// Whether a result is one that says "nothing", "no" or "yes", as honest code returns for an edge case.
fn is_default(result: &Value) -> bool {
    match result {
        Value::Absent | Value::Null | Value::Bool(_) | Value::Opaque => true,
        Value::Int(number) => (-1..=0).contains(number),
        Value::Text(text) => text.is_empty(),
        Value::Group(group) => group.items.is_empty(),
        _ => false,
    }
}
