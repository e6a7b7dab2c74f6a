//! The quick run of a candidate: the red tests first, then the green ones that it is most likely to break. It can
//! reject a state; only the judge can accept one.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use switchback_cancel::Cancel;
use switchback_events::{Digest, Failure, FailureKind, Frame, TestId};
use switchback_hints::Result;
use switchback_judge::Judge;
use switchback_languages::NodeKind;
use switchback_perception::FoundNode;
use switchback_runners::{Mode, Report, TestPlan, TimeLimit, Until};
use switchback_state::State;
use switchback_text as text;

use crate::analysis::StateAnalysis;
use crate::nearness::nearness;
use crate::{Improvement, Metrics};

/// The time budget for the green tests of a quick run, going by how long they took on the parent.
const GREEN_TIME: Duration = Duration::from_millis(1500);

pub(crate) struct Screener<'a> {
    judge: &'a Judge<'a>,
    /// Whether the runner's fast path agrees with a cold run on the base.
    fast: OnceLock<bool>,
    /// For each green test that a candidate has failed, how many candidates have failed it. `None` if the test also
    /// fails on the parent when it is run this way.
    kills: Mutex<HashMap<TestId, Option<usize>>>,
}

#[derive(Clone, Copy)]
pub(crate) struct ScreenedState<'a> {
    pub(crate) parent: &'a StateAnalysis,
    /// The one node that was edited, if there is just one.
    pub(crate) node: Option<&'a FoundNode>,
    pub(crate) state: &'a State,
    /// The minimum timeout for each test. `None` means a cold run with the judge's timeouts.
    pub(crate) first_timeout: Option<TimeLimit>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Screening {
    Cancelled,
    Slow {
        promising: bool,
    },
    /// The state is no better, or it mends some tests but breaks another. `at` is where it fails.
    Miss {
        why: String,
        metrics: Metrics,
        at: Option<Frame>,
    },
    Better(Improvement),
}

impl Screening {
    pub(crate) fn no_better(parent: &StateAnalysis, why: String) -> Self {
        Self::Miss {
            why,
            metrics: Metrics { mended: parent.mended, remaining: parent.red.len(), ..Metrics::default() },
            at: None,
        }
    }
}

impl<'a> Screener<'a> {
    pub(crate) fn new(judge: &'a Judge<'a>) -> Self {
        Self { judge, fast: OnceLock::new(), kills: Mutex::default() }
    }

    pub(crate) fn look(&self, candidate: &ScreenedState<'_>, cancel: &Cancel) -> Result<Screening> {
        let parent = candidate.parent;
        let baseline = self.judge.baseline;
        let related = parent.red_for(candidate.node);
        let first = parent.first_red_for(candidate.node);
        let mut report = self.run(candidate, candidate.state, &first, Until::FirstHang, cancel)?;
        // A metered worker's answer is too expensive to lose to a flaky test, so run the tests again.
        if candidate.first_timeout.is_none()
            && baseline.is_noisy
            && report.failures().any(|(_, failure)| failure.kind == FailureKind::Failed)
        {
            let again = self.run(candidate, candidate.state, &first, Until::FirstHang, cancel)?;
            report.tests.extend(again.tests.into_iter().filter(|(_, result)| result.failure().is_none()));
        }
        let gains = report
            .green()
            .any(|id| parent.red.contains(id) || !parent.report.tests.contains_key(id) && baseline.wants(id, &report));
        if gains && report.hung().next().is_none() {
            let rest: Vec<_> = parent.red.iter().filter(|id| !report.tests.contains_key(id)).collect();
            if !rest.is_empty() {
                report.tests.extend(self.run(candidate, candidate.state, &rest, Until::FirstHang, cancel)?.tests);
            }
        }
        // A test that hung on the parent and has nothing to do with this node would hang however long it got.
        let is_slow = |(id, failure): (&TestId, &Failure)| {
            failure.kind == FailureKind::Hung { proven: false } && (related.contains(&id) || !parent.red.contains(id))
        };
        let metrics = self.metrics(candidate, &first, &report);
        let at = |failure: &Failure| failure.frames.first().cloned();
        if cancel.is_cancelled() {
            return Ok(Screening::Cancelled);
        } else if candidate.first_timeout.is_some() && report.hung().any(is_slow) {
            return Ok(Screening::Slow { promising: gains });
        } else if !gains && metrics.further == 0.0 && !metrics.has_begun_a_file {
            let failure = report.failures().next();
            let why = failure.map_or("the red tests do not run".into(), |(id, failure)| {
                format!("{id} fails: {}", failure.headline())
            });
            return Ok(Screening::Miss { why, metrics, at: failure.and_then(|(_, failure)| at(failure)) });
        }
        let broken = report.failures().find(|(id, _)| parent.report.passed(id) && !baseline.flaky.contains(id));
        match broken
            .map_or_else(|| self.broken(candidate, cancel), |(id, failure)| Ok(Some((id.clone(), failure.clone()))))?
        {
            _ if cancel.is_cancelled() => return Ok(Screening::Cancelled),
            Some((_, failure))
                if candidate.first_timeout.is_some() && failure.kind == (FailureKind::Hung { proven: false }) =>
            {
                return Ok(Screening::Slow { promising: true });
            }
            Some((id, failure)) => {
                let why =
                    format!("it mends {}, but it breaks {id}", text::count(metrics.mended - parent.mended, "test"));
                let metrics = Metrics { broken: metrics.broken + 1, remaining: metrics.remaining + 1, ..metrics };
                return Ok(Screening::Miss { why, metrics, at: at(&failure) });
            }
            None => {}
        }
        let reaches = |id: &TestId| candidate.node.and_then(|node| parent.reaches(id, node)) == Some(true);
        let is_done = |id: &&TestId| {
            report.passed(id) || !reaches(id) || gets_further(candidate, id, &report) && report.tests[id].group
        };
        let settled = related.iter().all(is_done) && related.iter().any(|id| reaches(id));
        Ok(Screening::Better(Improvement { state: candidate.state.id(), metrics, settled }))
    }

    /// Computes a candidate's metrics from `report`. `first` holds the red tests that were run first.
    fn metrics(&self, candidate: &ScreenedState<'_>, first: &[&TestId], report: &Report) -> Metrics {
        let parent = candidate.parent;
        let baseline = self.judge.baseline;
        let is_new = |id: &TestId| !parent.report.tests.contains_key(id) && baseline.wants(id, report);
        let (passed, red): (Vec<_>, Vec<_>) = parent.red.iter().partition(|id| report.passed(id));
        let share = |sum: f64| sum / first.len().max(1) as f64;
        let pairs = first.iter().filter_map(|id| parent.report.failure(id).zip(report.failure(id)));
        let errors = |report: &Report| {
            let unloadable = report.failures().filter(|(_, failure)| failure.kind == FailureKind::Unloadable);
            unloadable.map(|(_, failure)| failure.frames.len().max(1) as i64).sum::<i64>()
        };
        // An address differs from run to run.
        let manner = |failure: &Failure| failure.headline().split("0x").next().map(String::from);
        let begun = Vec::from_iter(
            parent.unwritten.iter().filter(|path| candidate.state.read(path) != parent.state.read(path)),
        );
        Metrics {
            has_begun_a_file: !begun.is_empty(),
            mended: parent.mended
                + passed.iter().filter(|id| !baseline.keeps(id)).count()
                + report.green().filter(|id| is_new(id)).count(),
            remaining: red.len() + report.failures().filter(|(id, _)| is_new(id)).count(),
            broken: red.iter().filter(|id| baseline.keeps(id)).count(),
            further: share(first.iter().filter(|id| gets_further(candidate, id, report)).count() as f64),
            // Skip this for templates, which are too many and too cheap for it to be worthwhile.
            nearer: share(
                pairs
                    .filter(|_| candidate.first_timeout.is_none())
                    .map(|(was, now)| nearness(now) - nearness(was))
                    .sum(),
            ),
            errors_shed: errors(&parent.report) - errors(report),
            size: candidate.state.patch_size(),
            failure_hash: Digest::of(
                report
                    .failures()
                    .map(|(id, failure)| format!("{id} {:?}", manner(failure)))
                    .chain(begun.into_iter().map(ToString::to_string)),
            ),
        }
    }

    /// The first green test that the candidate fails.
    fn broken(&self, candidate: &ScreenedState<'_>, cancel: &Cancel) -> Result<Option<(TestId, Failure)>> {
        let parent = candidate.parent;
        let kills = self.kills.lock().clone();
        let result = |id: &TestId| &parent.report.tests[id];
        let function = candidate.node.filter(|node| node.node().kind == NodeKind::Function);
        let may_reach = |id: &TestId| function.is_none_or(|function| parent.reaches(id, function) != Some(false));
        let usable =
            |id: &&TestId| kills.get(id) != Some(&None) && !result(id).doc && !self.judge.baseline.flaky.contains(id);
        let mut green: Vec<_> = parent.report.green().filter(usable).filter(|id| may_reach(id)).collect();
        green.sort_by_key(|id| {
            (std::cmp::Reverse(kills.get(id).copied()), result(id).took.wall.as_millis() / 50, result(id).order)
        });
        self.judge.suite.keep_within(&mut green, GREEN_TIME, &parent.report);
        if green.is_empty() || !self.judge.baseline.independent {
            return Ok(None);
        }
        let report = self.run(candidate, candidate.state, &green, Until::FirstFailure, cancel)?;
        let Some((id, failure)) = report.failures().next() else { return Ok(None) };
        // A failure may be chance, and a candidate that has come this far is worth a second run. A test may also fail
        // because it runs out of its usual order, so its first failure is checked against the parent too.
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
            self.kills
                .lock()
                .entry(id.clone())
                .and_modify(|count| *count = count.map(|kills| kills + 1))
                .or_insert(to_blame.then_some(1));
        }
        Ok(to_blame.then(|| (id.clone(), failure.clone())))
    }

    fn run(
        &self,
        candidate: &ScreenedState<'_>,
        state: &State,
        tests: &[&TestId],
        until: Until,
        cancel: &Cancel,
    ) -> Result<Report> {
        let baseline = self.judge.baseline;
        let timeouts =
            candidate.first_timeout.map_or(baseline.timeouts.clone(), |floor| baseline.timeouts.with_base_limit(floor));
        let mode =
            if candidate.first_timeout.is_some() && self.is_fast_true(cancel)? { Mode::Fast } else { Mode::Cold };
        let tests = baseline.independent.then(|| tests.iter().copied().cloned().collect());
        Ok(self.judge.suite.run(state, &TestPlan { tests, until, mode, ..TestPlan::whole(timeouts) }, cancel)?)
    }

    fn is_fast_true(&self, cancel: &Cancel) -> Result<bool> {
        if let Some(fast) = self.fast.get() {
            return Ok(*fast);
        }
        let suite = self.judge.suite;
        let baseline = self.judge.baseline;
        let plan = TestPlan {
            mode: Mode::Fast,
            ..TestPlan::only(baseline.quick_targets().cloned(), baseline.timeouts.clone())
        };
        let agrees = baseline.independent
            && (baseline.quick_targets().next().is_none()
                || baseline.fails_alike(&suite.run(&baseline.state, &plan, cancel)?));
        Ok(*self.fast.get_or_init(|| agrees))
    }
}

/// Whether a test that is still red now fails later than it did: at a later line of the test, or, for code that did not
/// load, no longer in the edited node.
fn gets_further(candidate: &ScreenedState<'_>, id: &TestId, report: &Report) -> bool {
    let (Some(before), Some(result)) = (candidate.parent.report.failure(id), report.tests.get(id)) else {
        return false;
    };
    let Some(after) = result.failure() else {
        return result.group && report.passed(id) && report.tests.values().any(|value| !value.group);
    };
    if before.kind == FailureKind::Unloadable {
        let Some(node) = candidate.node else {
            return after.kind == before.kind && after.frames.len() < before.frames.len();
        };
        let path = &node.source.path;
        let lines = &node.node().lines;
        // The edit may have added or removed lines, above the node or in it.
        let count =
            |state: &State| state.read(path).map_or(0, |bytes| bytes.iter().filter(|byte| **byte == b'\n').count());
        let end = (lines.end() + count(candidate.state)).saturating_sub(count(&candidate.parent.state));
        let within = |failure: &Failure, end: usize| {
            failure
                .frames
                .iter()
                .filter(|frame| frame.path == *path && (*lines.start()..=end).contains(&frame.line))
                .count()
        };
        let elsewhere = after
            .frames
            .first()
            .is_some_and(|frame| frame.path != *path || frame.line > end || after.frames.len() < before.frames.len());
        return after.kind == FailureKind::Unloadable && elsewhere && within(after, end) < within(before, *lines.end());
    }
    let in_test = |failure: &Failure| {
        let place = result.place.as_ref().filter(|place| {
            candidate.state.differences(&candidate.parent.state).iter().all(|path| *path != place.path)
        })?;
        failure.frames.iter().rfind(|frame| frame.path == place.path).map(|frame| frame.line)
    };
    after.kind == FailureKind::Failed
        && in_test(before).zip(in_test(after)).is_some_and(|(before, after)| after > before)
}
