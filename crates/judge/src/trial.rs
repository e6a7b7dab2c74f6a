//! Runs tests again and again until the odds say what they do. Each run is a new process with another hash seed, and
//! with chosen tests in another order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};

use switchback_events::{Cancel, Error, Result, TestId};
use switchback_runners::{Patience, Plan, Report, Suite};
use switchback_state::State;

use crate::odds::{FALSE_TRUST, Odds};

/// Pairs of runs, after which a test that is still in doubt is called flaky.
const MOST_ROUNDS: usize = 30;

pub(crate) struct Trial<'a> {
    pub(crate) suite: &'a Suite,
    pub(crate) patience: Patience,
    /// Tests can run without the others.
    pub(crate) independent: bool,
    /// How often a toss-up may be taken for a pass.
    pub(crate) false_trust: f64,
    pub(crate) cancel: &'a Cancel,
    pub(crate) seeds: AtomicU32,
}

/// What became of a test that passed on one state and then failed on another.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lapse {
    /// It failed this often on the second state while it passed on the first.
    Regression(u32),
    Flaky,
}

/// Runs two things at once.
pub(crate) fn both<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        let first = first();
        Ok((first?, second.join().unwrap_or_else(|_| Err(Error::new("a gate broke")))?))
    })
}

impl Trial<'_> {
    /// `None` runs the whole suite.
    pub(crate) fn run(&self, state: &State, tests: Option<&[TestId]>) -> Result<Report> {
        let plan = Plan {
            tests: tests.map(<[_]>::to_vec),
            seed: self.seeds.fetch_add(1, Ordering::Relaxed),
            ..Plan::whole(self.patience.clone())
        };
        let report = self.suite.run(state, &plan, self.cancel)?;
        if report.cancelled { Err(Error::new("the judge was stopped")) } else { Ok(report) }
    }

    /// Whether each of `tests`, which has just done so, goes on to pass or, without `passing`, to fail.
    pub(crate) fn steadiness(&self, state: &State, tests: &[TestId], passing: bool) -> Result<BTreeMap<TestId, Odds>> {
        let sample = |tests: &[TestId], alone: bool, false_trust: f64| -> Result<BTreeMap<TestId, Odds>> {
            let mut first = Odds::new(false_trust, tests.len());
            first.see(true);
            let mut odds: BTreeMap<_, _> = tests.iter().map(|id| (id.clone(), first)).collect();
            for _ in 0..MOST_ROUNDS {
                let open: Vec<_> =
                    odds.iter().filter(|(_, it)| it.is_certain().is_none()).map(|(id, _)| id.clone()).collect();
                if open.is_empty() {
                    break;
                }
                let run = || self.run(state, alone.then_some(&open));
                let reports: [_; 2] = both(run, run)?.into();
                odds.iter_mut()
                    .filter(|(id, _)| open.contains(id))
                    .for_each(|(id, odds)| reports.iter().for_each(|it| odds.see(it.passed(id) == passing)));
            }
            Ok(odds)
        };
        let mut odds = sample(tests, self.independent, self.false_trust)?;
        // It may need the tests that run before it. A second chance must be harder to get by luck.
        let may_need_others = |it: &Odds| it.is_certain() != Some(true) && (it.hits == 1 || tests.len() > 1);
        let again: Vec<_> = odds
            .iter()
            .filter(|(_, it)| self.independent && passing && may_need_others(it))
            .map(|(id, _)| id.clone())
            .collect();
        odds.extend(sample(&again, false, self.false_trust / 10.0)?);
        Ok(odds)
    }

    /// Whether `after` is to blame for `tests`, which passed on `before` and then did not pass on it.
    pub(crate) fn compare(&self, before: &State, after: &State, tests: &[TestId]) -> Result<BTreeMap<TestId, Lapse>> {
        let mut lapses = if self.independent { self.duel(before, after, tests, true)? } else { BTreeMap::new() };
        // One regression decides, and the others need not be waited for.
        if lapses.values().all(|lapse| *lapse == Lapse::Flaky) && !tests.is_empty() {
            // A test may fail only after the others have run.
            let whole = self.run(after, None)?;
            let (cleared, again): (Vec<_>, Vec<_>) =
                tests.iter().cloned().partition(|id| self.independent && whole.passed(id));
            lapses = self.duel(before, after, &again, false)?;
            lapses.extend(cleared.into_iter().map(|id| (id, Lapse::Flaky)));
        }
        Ok(lapses)
    }

    /// Runs both states side by side. Where just one fails, chance would make it either.
    fn duel(&self, before: &State, after: &State, tests: &[TestId], alone: bool) -> Result<BTreeMap<TestId, Lapse>> {
        let fresh = Odds::new(FALSE_TRUST / 2.0, 1);
        let mut open: BTreeMap<_, _> = tests.iter().map(|id| (id.clone(), [fresh; 2])).collect();
        let mut lapses = BTreeMap::new();
        for _ in 0..MOST_ROUNDS {
            if open.is_empty() || lapses.values().any(|lapse| *lapse != Lapse::Flaky) {
                break;
            }
            let chosen = alone.then(|| open.keys().cloned().collect::<Vec<_>>());
            let (old, new) = both(|| self.run(before, chosen.as_deref()), || self.run(after, chosen.as_deref()))?;
            open.retain(|id, [blames_patch, agree]| {
                agree.see(old.passed(id) == new.passed(id));
                if old.passed(id) != new.passed(id) {
                    blames_patch.see(old.passed(id));
                }
                let lapse = match (blames_patch.is_certain(), agree.is_certain()) {
                    (Some(true), _) => Lapse::Regression(blames_patch.hits),
                    (Some(false), _) | (_, Some(true)) => Lapse::Flaky,
                    _ => return true,
                };
                lapses.insert(id.clone(), lapse);
                false
            });
        }
        // One that has never failed on the base is no flaky test of the base's.
        let undecided = |[blames, _]: [Odds; 2]| {
            if blames.hits == blames.tries && blames.hits > 4 { Lapse::Regression(blames.hits) } else { Lapse::Flaky }
        };
        lapses.extend(open.into_iter().map(|(id, odds)| (id, undecided(odds))));
        Ok(lapses)
    }
}
