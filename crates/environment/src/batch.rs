//! Gives the candidates for one function shared builds.
//! This can only rule a candidate out; the others get the usual quick run, each with its own build.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_events::{Edit, Failure, FailureKind, TestId};
use switchback_hints::Result;
use switchback_judge::Judge;
use switchback_runners::{Mode, Report, TestPlan, Until, VariantOutcome, VariedFunction};
use switchback_workers::Proposal;

use crate::analysis::StateAnalysis;
use crate::screen::{ScreenedState, Screening};

/// The number of candidates in the first and in the largest build. The first is small, since the fix is often among the
/// first few candidates, and each later build is twice the size.
const SIZES: (usize, usize) = (32, 128);

pub(crate) struct SharedBuilds(Mutex<SharedBuildQueue>);

struct SharedBuildQueue {
    /// The candidates that have not been tried yet, smallest first.
    waiting: VecDeque<Vec<Edit>>,
    screenings: HashMap<Vec<Edit>, Screening>,
    size: usize,
}

impl SharedBuilds {
    pub(crate) fn new(proposals: &[Proposal]) -> Self {
        let waiting = proposals.iter().map(|proposal| proposal.edits.clone()).collect();
        Self(Mutex::new(SharedBuildQueue { waiting, screenings: HashMap::new(), size: SIZES.0 }))
    }

    /// The result of a shared build for the candidate that `edits` make. `None` if the build did not rule it out, so
    /// that it needs a quick run of its own.
    pub(crate) fn rule_out(
        &self,
        judge: &Judge<'_>,
        candidate: &ScreenedState<'_>,
        edits: &[Edit],
        cancel: &Cancel,
    ) -> Result<Option<Screening>> {
        let mut inner = self.0.lock();
        if let Some(position) = inner.waiting.iter().position(|waiting| waiting == edits) {
            let count = inner.size.max(position + 1).min(inner.waiting.len());
            let group: Vec<_> = inner.waiting.drain(..count).collect();
            match run(judge, candidate, group, cancel)? {
                Some(screenings) => inner.screenings.extend(screenings),
                None => inner.waiting.clear(),
            }
            inner.size = (inner.size * 2).min(SIZES.1);
        }
        Ok(inner.screenings.remove(edits))
    }
}

/// Builds and runs `group` together, and returns the results of the candidates that are ruled out. `None` if they cannot be
/// tried together.
fn run(
    judge: &Judge<'_>,
    candidate: &ScreenedState<'_>,
    group: Vec<Vec<Edit>>,
    cancel: &Cancel,
) -> Result<Option<HashMap<Vec<Edit>, Screening>>> {
    let parent = candidate.parent;
    let first = parent.first_red_for(candidate.node);
    let are_plain = first.iter().all(|id| !parent.report.tests[id].group && !parent.report.tests[id].doc);
    let found = candidate.node.filter(|_| are_plain && judge.baseline.independent);
    let function = found.and_then(|found| VariedFunction::of(&parent.state, &found.source, found.node()));
    let Some((function, limit)) = function.zip(candidate.first_timeout) else { return Ok(None) };
    let plan = TestPlan::only(first.iter().copied().cloned(), judge.baseline.timeouts.with_base_limit(limit));
    let plan = TestPlan { until: Until::FirstHang, mode: Mode::Fast, ..plan };
    let shared = judge.suite.run_variants(&function, &group, &plan, cancel)?;
    let Some(shared) = shared.filter(|shared| fail_alike(&first, &parent.report, &shared.unchanged)) else {
        return Ok(None);
    };
    let ruled_out = |(edits, outcome)| match outcome {
        VariantOutcome::Ran(report) => Some((edits, screening(parent, &report)?)),
        VariantOutcome::DoesNotCompile => Some((edits, Screening::no_better(parent, "it does not compile".into()))),
        VariantOutcome::NotTried => None,
    };
    Ok(Some(group.into_iter().zip(shared.outcomes).filter_map(ruled_out).collect()))
}

/// Whether those of `tests` that have run in `shared` fail as they usually do. Hangs compare as equal, since the timeout
/// there is shorter.
fn fail_alike(tests: &[&TestId], usual: &Report, shared: &Report) -> bool {
    let manner = |failure: &Failure| match failure.kind {
        FailureKind::Hung { .. } => None,
        kind => Some((kind, failure.headline())),
    };
    let mut ran = tests.iter().filter(|id| shared.tests.contains_key(id));
    ran.all(|id| shared.failure(id).map(manner) == usual.failure(id).map(manner))
}

fn screening(parent: &StateAnalysis, report: &Report) -> Option<Screening> {
    let (id, failure) = report.failures().next().filter(|_| report.green().next().is_none())?;
    Some(match report.hung().next() {
        Some(_) => Screening::Slow { promising: false },
        None => Screening::no_better(parent, format!("{id} fails: {}", failure.headline())),
    })
}
