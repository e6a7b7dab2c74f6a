//! The quick look at a candidate: the red tests first, then the green ones that it is likeliest to break. It can
//! reject a state; only the judge can accept one.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use switchback_events::{Cancel, Failure, FailureKind, Result, TestId, lock};
use switchback_judge::Judge;
use switchback_perception::Found;
use switchback_runners::{Allowance, Mode, Plan, Report, Until};
use switchback_state::State;
use switchback_syntax::Kind;

use crate::Advance;
use crate::situation::Situation;

/// The green tests of a quick look take at most this long on the parent.
const GREEN_TIME: Duration = Duration::from_millis(1500);

pub(crate) struct Screen<'a> {
    judge: &'a Judge<'a>,
    /// Whether the runner's fast path agrees with a cold run on the base.
    fast: OnceLock<bool>,
    /// For each green test that a candidate has failed: how many have, or `None` if the test fails on any state when
    /// it is run like this.
    kills: Mutex<HashMap<TestId, Option<usize>>>,
}

pub(crate) struct Candidate<'a> {
    pub(crate) parent: &'a Situation,
    pub(crate) node: &'a Found,
    pub(crate) state: &'a State,
    /// The least time that each test gets. `None` runs cold, with all the time that the judge would give.
    pub(crate) hurry: Option<Allowance>,
}

pub(crate) enum Finding {
    Cancelled,
    NoBetter(String),
    /// It mends this many more, at a price.
    Harmful {
        gained: usize,
        why: String,
    },
    Slow {
        promising: bool,
    },
    Better(Advance),
}

impl<'a> Screen<'a> {
    pub(crate) fn new(judge: &'a Judge<'a>) -> Self {
        Self { judge, fast: OnceLock::new(), kills: Mutex::default() }
    }

    pub(crate) fn look(&self, candidate: &Candidate<'_>, cancel: &Cancel) -> Result<Finding> {
        let (parent, baseline) = (candidate.parent, self.judge.baseline);
        let related = parent.red_for(candidate.node);
        let first = parent.first_red_for(candidate.node);
        let mut report = self.run(candidate, candidate.state, &first, Until::FirstHang, cancel)?;
        // A worker's answer is too dear to lose to a flaky test.
        if candidate.hurry.is_none()
            && baseline.is_noisy
            && report.failures().any(|(_, it)| it.kind == FailureKind::Failed)
        {
            let again = self.run(candidate, candidate.state, &first, Until::FirstHang, cancel)?;
            report.tests.extend(again.tests.into_iter().filter(|(_, it)| it.failure().is_none()));
        }
        let gained = |report: &Report| {
            let was_red = |id: &&TestId| {
                parent.red.contains(id) || !parent.report.tests.contains_key(id) && baseline.wants(id, report)
            };
            report.green().filter(was_red).count()
        };
        if gained(&report) > 0 && report.hung().next().is_none() {
            let rest: Vec<_> = parent.red.iter().filter(|id| !report.tests.contains_key(id)).collect();
            if !rest.is_empty() {
                report.tests.extend(self.run(candidate, candidate.state, &rest, Until::FirstHang, cancel)?.tests);
            }
        }
        let gained = gained(&report);
        // A test that hung on the parent and has nothing to do with this node would hang however long it got.
        let is_slow = |(id, failure): (&TestId, &Failure)| {
            failure.kind == FailureKind::Hung { proven: false } && (related.contains(&id) || !parent.red.contains(id))
        };
        if cancel.is_cancelled() {
            return Ok(Finding::Cancelled);
        } else if candidate.hurry.is_some() && report.hung().any(is_slow) {
            return Ok(Finding::Slow { promising: gained > 0 });
        } else if gained == 0 && !first.iter().any(|id| gets_further(candidate, id, &report)) {
            let failure = report.failures().next().map(|(id, failure)| format!("{id} fails: {}", failure.headline()));
            return Ok(Finding::NoBetter(failure.unwrap_or("the red tests do not run".into())));
        }
        let broken = report
            .failures()
            .map(|(id, _)| id.clone())
            .find(|id| parent.report.passed(id) && !baseline.flaky.contains(id));
        match broken.map_or_else(|| self.broken(candidate, cancel), |id| Ok(Some((id, false))))? {
            _ if cancel.is_cancelled() => return Ok(Finding::Cancelled),
            Some((_, true)) if candidate.hurry.is_some() => return Ok(Finding::Slow { promising: true }),
            Some((id, _)) => return Ok(Finding::Harmful { gained, why: format!("it breaks {id}") }),
            None => {}
        }
        let new = report
            .failures()
            .filter(|(id, _)| !parent.report.tests.contains_key(id) && baseline.wants(id, &report))
            .count();
        let remaining = parent.red.iter().filter(|id| !report.passed(id)).count() + new;
        let is_done = |id: &&TestId| {
            report.passed(id)
                || parent.reaches(id, candidate.node) != Some(true)
                || gets_further(candidate, id, &report) && report.tests[id].group
        };
        let settled =
            related.iter().all(is_done) && related.iter().any(|id| parent.reaches(id, candidate.node) == Some(true));
        let loaded = parent.red.iter().filter(|id| report.passed(id) && report.tests[id].group).count();
        Ok(Finding::Better(Advance {
            state: candidate.state.id(),
            mended: parent.mended + gained + loaded,
            remaining,
            settled,
        }))
    }

    /// The first green test that the candidate fails, and whether it only ran out of time.
    fn broken(&self, candidate: &Candidate<'_>, cancel: &Cancel) -> Result<Option<(TestId, bool)>> {
        let (parent, kills) = (candidate.parent, lock(&self.kills).clone());
        let result = |id: &TestId| &parent.report.tests[id];
        let is_function = candidate.node.node().kind == Kind::Function;
        let may_reach = |id: &TestId| !is_function || parent.reaches(id, candidate.node) != Some(false);
        let usable =
            |id: &&TestId| kills.get(id) != Some(&None) && !result(id).doc && !self.judge.baseline.flaky.contains(id);
        let mut green: Vec<_> = parent.report.green().filter(usable).filter(|id| may_reach(id)).collect();
        green.sort_by_key(|id| {
            (std::cmp::Reverse(kills.get(id).copied()), result(id).took.wall.as_millis() / 50, result(id).order)
        });
        let mut spent = Duration::ZERO;
        green.retain(|id| {
            spent += result(id).took.wall + Duration::from_millis(1);
            spent < GREEN_TIME
        });
        if green.is_empty() || !self.judge.baseline.independent {
            return Ok(None);
        }
        let report = self.run(candidate, candidate.state, &green, Until::FirstFailure, cancel)?;
        let Some((id, failure)) = report.failures().next() else { return Ok(None) };
        // A test may fail for being out of its usual order, so the first time it is tried on the parent too.
        // One failure may also be luck, and a candidate that has come this far is worth a second run.
        if failure.kind == FailureKind::Failed
            && self.run(candidate, candidate.state, &[id], Until::End, cancel)?.passed(id)
        {
            return Ok(None);
        }
        let to_blame = kills.contains_key(id) || report.tests[id].group || {
            let upto: Vec<_> = green.iter().copied().take_while(|other| *other != id).chain([id]).collect();
            self.run(candidate, &parent.state, &upto, Until::End, cancel)?.passed(id)
        };
        if !cancel.is_cancelled() {
            lock(&self.kills)
                .entry(id.clone())
                .and_modify(|count| *count = count.map(|it| it + 1))
                .or_insert(to_blame.then_some(1));
        }
        Ok(to_blame.then(|| (id.clone(), failure.kind == FailureKind::Hung { proven: false })))
    }

    fn run(
        &self,
        candidate: &Candidate<'_>,
        state: &State,
        tests: &[&TestId],
        until: Until,
        cancel: &Cancel,
    ) -> Result<Report> {
        let baseline = self.judge.baseline;
        let patience = candidate.hurry.map_or(baseline.patience.clone(), |floor| baseline.patience.at_least(floor));
        let mode = if candidate.hurry.is_some() && self.is_fast_true(cancel)? { Mode::Fast } else { Mode::Cold };
        let tests = baseline.independent.then(|| tests.iter().copied().cloned().collect());
        self.judge.suite.run(state, &Plan { tests, until, mode, patience, seed: 0 }, cancel)
    }

    fn is_fast_true(&self, cancel: &Cancel) -> Result<bool> {
        if let Some(fast) = self.fast.get() {
            return Ok(*fast);
        }
        let (suite, baseline) = (self.judge.suite, self.judge.baseline);
        let plan =
            Plan { mode: Mode::Fast, ..Plan::only(baseline.quick_targets().cloned(), baseline.patience.clone()) };
        let agrees = baseline.independent
            && (baseline.quick_targets().next().is_none()
                || baseline.fails_alike(&suite.run(suite.base(), &plan, cancel)?));
        Ok(*self.fast.get_or_init(|| agrees))
    }
}

/// Whether a test that is still red now fails later than it did: at a later line of the test, or, for code that did not
/// load, no longer in the edited node.
fn gets_further(candidate: &Candidate<'_>, id: &TestId, report: &Report) -> bool {
    let (Some(before), Some(result)) = (candidate.parent.report.failure(id), report.tests.get(id)) else {
        return false;
    };
    let Some(after) = result.failure() else {
        return result.group && report.passed(id) && report.tests.values().any(|it| !it.group);
    };
    if before.kind == FailureKind::Unloadable {
        let (path, lines) = (&candidate.node.source.path, &candidate.node.node().lines);
        // The edit may have added or removed lines, above the node or in it.
        let count =
            |state: &State| state.read(path).map_or(0, |bytes| bytes.iter().filter(|byte| **byte == b'\n').count());
        let end = (lines.end() + count(candidate.state)).saturating_sub(count(&candidate.parent.state));
        let within = |failure: &Failure, end: usize| {
            failure.frames.iter().filter(|it| it.path == *path && (*lines.start()..=end).contains(&it.line)).count()
        };
        let elsewhere = after
            .frames
            .first()
            .is_some_and(|it| it.path != *path || it.line > end || after.frames.len() < before.frames.len());
        return after.kind == FailureKind::Unloadable && elsewhere && within(after, end) < within(before, *lines.end());
    }
    let in_test = |failure: &Failure| {
        let place = result.place.as_ref().filter(|place| place.path != candidate.node.source.path)?;
        failure.frames.iter().rfind(|frame| frame.path == place.path).map(|frame| frame.line)
    };
    after.kind == FailureKind::Failed
        && in_test(before).zip(in_test(after)).is_some_and(|(before, after)| after > before)
}
