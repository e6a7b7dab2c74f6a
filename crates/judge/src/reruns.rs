//! Reruns tests until a statistical test decides whether they pass, fail or are flaky. Each run is a new process or realm with a
//! different hash seed, and selected tests run in a different order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};

use switchback_cancel::Cancel;
use switchback_events::TestId;
use switchback_runners::{Mode, Report, Suite, TestPlan, Timeouts};
use switchback_state::State;

use crate::JudgeError;
use crate::error::Result;
use crate::odds::{FALSE_TRUST, Odds, fails_more_often};
use crate::parallel::{self, both};

/// The most pairs of runs. A test that is still undecided after them counts as flaky.
const MOST_ROUNDS: usize = 30;
/// The number of failures that rules out noise. A test that fails one run in 50 seldom fails this often in
/// `MOST_ROUNDS`.
const BEYOND_NOISE: u32 = 3;
/// So many pairs in which only the second state fails, and no other pair, show a regression. A test that is equally
/// flaky on both gives such a pair at most one time in four, and so all of them at most once in a thousand.
const CLEAR_PAIRS: u32 = 5;
/// So do this many among pairs that agree, if there is none in which only the first state fails.
const ONE_SIDED: u32 = 7;

pub(crate) struct Reruns<'a> {
    pub(crate) suite: &'a Suite,
    pub(crate) timeouts: Timeouts,
    /// Whether selected tests can run without the rest of the suite.
    pub(crate) independent: bool,
    /// The accepted probability of mistaking a test that passes half the time for one that passes reliably.
    pub(crate) false_trust: f64,
    pub(crate) cancel: &'a Cancel,
    pub(crate) seeds: AtomicU32,
}

/// The diagnosis of a test that passed on one state and then failed on another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum FailureClass {
    /// The test keeps failing on the second state while it passes on the first.
    Regression,
    /// The test fails more often on the second state than on the first, but not always.
    Sometimes {
        failures: u32,
        runs: u32,
    },
    Flaky,
}

/// The results of running one test on two states in pairs.
#[derive(Clone, Copy)]
struct PairedRuns {
    /// The odds that, when only one state fails, it is the second.
    blames_second: Odds,
    agree: Odds,
    rounds: u32,
    first_failures: u32,
    second_failures: u32,
}

impl PairedRuns {
    fn new() -> Self {
        let odds = Odds::new(FALSE_TRUST / 2.0, 1);
        Self { blames_second: odds, agree: odds, rounds: 0, first_failures: 0, second_failures: 0 }
    }

    fn see(&mut self, first_passed: bool, second_passed: bool) {
        self.agree.see(first_passed == second_passed);
        if first_passed != second_passed {
            self.blames_second.see(first_passed);
        }
        self.rounds += 1;
        self.first_failures += u32::from(!first_passed);
        self.second_failures += u32::from(!second_passed);
    }

    /// Whether the test has failed only on the second state. If so, nothing shows that it was already flaky.
    fn fails_only_on_second(&self) -> bool {
        self.first_failures == 0 && self.second_failures > 0
    }

    fn is_clear_regression(&self) -> bool {
        self.rounds >= CLEAR_PAIRS && self.first_failures == 0 && self.second_failures == self.rounds
    }

    fn is_decided(&self) -> bool {
        self.is_clear_regression()
            || self.blames_second.nearly_always().is_some()
            || self.agree.nearly_always() == Some(true) && !self.fails_only_on_second()
    }

    fn failure_class(&self) -> FailureClass {
        let odds = self.blames_second;
        let is_one_sided = odds.hits == odds.tries && odds.hits >= ONE_SIDED;
        if self.is_clear_regression() || odds.nearly_always() == Some(true) || is_one_sided {
            FailureClass::Regression
        } else if self.fails_only_on_second() && self.second_failures >= BEYOND_NOISE
            || fails_more_often(self.second_failures, self.first_failures)
        {
            // Count the original failing run too.
            FailureClass::Sometimes { failures: self.second_failures + 1, runs: self.rounds + 1 }
        } else {
            FailureClass::Flaky
        }
    }
}

impl Reruns<'_> {
    /// Runs `tests` on `state` with a new seed. `None` runs the whole suite.
    pub(crate) fn run(&self, state: &State, tests: Option<&[TestId]>) -> Result<Report> {
        self.run_plan(state, &self.plan(tests, Mode::Cold))
    }

    fn plan(&self, tests: Option<&[TestId]>, mode: Mode) -> TestPlan {
        TestPlan {
            tests: tests.map(<[_]>::to_vec),
            seed: self.seeds.fetch_add(1, Ordering::Relaxed),
            mode,
            as_typed: true,
            ..TestPlan::whole(self.timeouts.clone())
        }
    }

    pub(crate) fn run_plan(&self, state: &State, plan: &TestPlan) -> Result<Report> {
        let report = self.suite.run(state, plan, self.cancel)?;
        if report.cancelled { Err(JudgeError::Cancelled) } else { Ok(report) }
    }

    /// Those of `tests`, which have failed on `state`, that pass there in another run.
    pub(crate) fn passing_now(&self, state: &State, mut tests: Vec<TestId>) -> Result<Vec<TestId>> {
        if !tests.is_empty() {
            let plan = self.plan(self.independent.then_some(&tests), Mode::Cold);
            let all_fail = |report: &Report| tests.iter().all(|id| report.failure(id).is_some());
            let report = self.suite.confirm(state, &plan, all_fail, self.cancel)?;
            tests.retain(|id| report.passed(id));
        }
        if self.cancel.is_cancelled() { Err(JudgeError::Cancelled) } else { Ok(tests) }
    }

    /// Reruns `tests`, and returns for each the odds that it passes reliably or, if `passing` is false, fails reliably.
    /// Each test must have just had that result, which counts as its first observation.
    pub(crate) fn steadiness(&self, state: &State, tests: &[TestId], passing: bool) -> Result<BTreeMap<TestId, Odds>> {
        let sample = |tests: &[TestId], alone: bool, mode: Mode, false_trust: f64| -> Result<BTreeMap<TestId, Odds>> {
            let mut first = Odds::new(false_trust, tests.len());
            first.see(true);
            let mut odds: BTreeMap<_, _> = tests.iter().map(|id| (id.clone(), first)).collect();
            for _ in 0..2 * MOST_ROUNDS / parallel::width() {
                let open: Vec<_> =
                    odds.iter().filter(|(_, odds)| odds.nearly_always().is_none()).map(|(id, _)| id.clone()).collect();
                if open.is_empty() {
                    break;
                }
                let run = |_| self.run_plan(state, &self.plan(alone.then_some(&open), mode));
                let reports = parallel::times(parallel::width(), run)?;
                for (id, odds) in odds.iter_mut().filter(|(id, _)| open.contains(id)) {
                    for report in reports.iter() {
                        odds.see(report.passed(id) == passing);
                    }
                }
            }
            Ok(odds)
        };
        let is_warm =
            self.independent && self.suite.can_repeat(state, &TestPlan::only(tests.to_vec(), self.timeouts.clone()));
        let mut odds = sample(tests, self.independent, Mode::Repeat, self.false_trust)?;
        // A warm runner can only confirm what the cold run has shown. If it never does, it may be the cause.
        let never_confirmed = odds.iter().filter(|(_, odds)| is_warm && odds.hits == 1).map(|(id, _)| id.clone());
        let never_confirmed: Vec<_> = never_confirmed.collect();
        odds.extend(sample(&never_confirmed, true, Mode::Cold, self.false_trust)?);
        // A test may depend on those that run before it, so retry with the whole suite. The second chance is stricter,
        // to make up for the extra opportunity to pass by luck.
        let may_need_others = |odds: &Odds| odds.nearly_always() != Some(true) && (odds.hits == 1 || tests.len() > 1);
        let again: Vec<_> = odds
            .iter()
            .filter(|(_, odds)| self.independent && passing && may_need_others(odds))
            .map(|(id, _)| id.clone())
            .collect();
        odds.extend(sample(&again, false, Mode::Cold, self.false_trust / 10.0)?);
        Ok(odds)
    }

    /// Classifies the failures of `tests`, which passed on `before` and then did not pass on `after`.
    pub(crate) fn compare(
        &self,
        before: &State,
        after: &State,
        tests: &[TestId],
    ) -> Result<BTreeMap<TestId, FailureClass>> {
        let mut rerun_failures =
            if self.independent { self.rerun_both(before, after, tests, true)? } else { BTreeMap::new() };
        let mut open: Vec<_> = tests
            .iter()
            .filter(|id| rerun_failures.get(id).is_none_or(|failure_class| *failure_class == FailureClass::Flaky))
            .cloned()
            .collect();
        // A test may fail only after the others have run.
        if self.independent && !open.is_empty() {
            let whole = self.run(after, None)?;
            open.retain(|id| !whole.passed(id));
        }
        rerun_failures.extend(self.rerun_both(before, after, &open, false)?);
        Ok(rerun_failures)
    }

    /// Runs `tests` on both states in pairs, and classifies each. A merely flaky test is equally likely to fail on
    /// either state. With `alone`, the rest of the suite is not run.
    fn rerun_both(
        &self,
        before: &State,
        after: &State,
        tests: &[TestId],
        alone: bool,
    ) -> Result<BTreeMap<TestId, FailureClass>> {
        let mut pairs: BTreeMap<_, _> = tests.iter().map(|id| (id.clone(), PairedRuns::new())).collect();
        if !tests.is_empty() {
            let built = if alone { self.suite.part(tests, Vec::new()) } else { self.suite.clone() };
            both(|| Ok(built.warm(before, self.cancel)?), || Ok(built.warm(after, self.cancel)?))?;
        }
        let mut rounds = 0;
        while rounds < MOST_ROUNDS {
            let open: Vec<_> = pairs.iter().filter(|(_, pair)| !pair.is_decided()).map(|(id, _)| id.clone()).collect();
            if open.is_empty() {
                break;
            }
            let chosen = alone.then_some(&open[..]);
            // Hardly anything is decided by fewer than `CLEAR_PAIRS`, so those need not wait for each other.
            let count = if rounds == 0 { CLEAR_PAIRS as usize } else { parallel::width() / 2 };
            let count = count.min(MOST_ROUNDS - rounds);
            let run = |number: usize| self.run_plan([before, after][number % 2], &self.plan(chosen, Mode::Repeat));
            for [old, new] in parallel::times(2 * count, run)?.as_chunks().0 {
                for (id, pair) in pairs.iter_mut().filter(|(_, pair)| !pair.is_decided()) {
                    pair.see(old.passed(id), new.passed(id));
                }
            }
            rounds += count;
        }
        Ok(pairs.into_iter().map(|(id, pair)| (id, pair.failure_class())).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of trials that find a regression, and their mean number of pairs, if a test passes at these rates.
    fn regressions(before: f64, after: f64) -> (f64, f64) {
        const TRIALS: u32 = 100_000;
        let mut random = fastrand::Rng::with_seed(3);
        let mut found = 0;
        let mut rounds = 0;
        for _ in 0..TRIALS {
            let mut pair = PairedRuns::new();
            while !pair.is_decided() && pair.rounds < MOST_ROUNDS as u32 {
                pair.see(random.f64() < before, random.f64() < after);
            }
            found += u32::from(pair.failure_class() == FailureClass::Regression);
            rounds += pair.rounds;
        }
        (f64::from(found) / f64::from(TRIALS), f64::from(rounds) / f64::from(TRIALS))
    }

    #[test]
    fn a_broken_test_takes_few_pairs_and_a_flaky_one_is_seldom_blamed() {
        assert_eq!(regressions(1.0, 0.0), (1.0, f64::from(CLEAR_PAIRS)));
        for rate in [0.3, 0.5, 0.7, 0.9, 0.98] {
            assert!(regressions(rate, rate).0 < FALSE_TRUST, "{rate}: {:?}", regressions(rate, rate));
        }
    }
}
