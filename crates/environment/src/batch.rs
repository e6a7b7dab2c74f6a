//! Compiles many candidates for one function at once. All their bodies go into one build, which is then run once for
//! each. This can only rule a candidate out; the others get the usual quick run, each with its own build.

use std::collections::{HashMap, VecDeque};
use std::ops::{Range, RangeInclusive};

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_events::{Edit, Failure, FailureKind};
use switchback_hints::Result;
use switchback_instrument::Instrumenter;
use switchback_judge::Judge;
use switchback_languages::{NodeKind, Source, SwitchedBody};
use switchback_runners::{Mode, Report, TestPlan, Until};
use switchback_state::State;
use switchback_workers::Proposal;

use crate::analysis::StateAnalysis;
use crate::screen::{ScreenedState, Screening};

/// The number of candidates in the first and in the largest build. The first is small, since the fix is often among the
/// first few candidates, and each later build is twice the size.
const SIZES: (usize, usize) = (32, 128);
/// The most builds of one batch. The compiler stops at the first kind of error that it finds, so it takes a few builds
/// to remove every candidate that does not compile.
const MOST_BUILDS: usize = 5;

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
            match VariedFunction::of(judge, candidate).map(|host| host.run(group, cancel)).transpose()?.flatten() {
                Some(screenings) => inner.screenings.extend(screenings),
                None => inner.waiting.clear(),
            }
            inner.size = (inner.size * 2).min(SIZES.1);
        }
        Ok(inner.screenings.remove(edits))
    }
}

/// A function whose candidates can share a build.
struct VariedFunction<'a> {
    judge: &'a Judge<'a>,
    parent: &'a StateAnalysis,
    source: &'a Source,
    signature: String,
    body: Range<usize>,
    plan: TestPlan,
}

/// A candidate's edits, and the body that they give.
type Variant = (Vec<Edit>, Vec<u8>);

impl<'a> VariedFunction<'a> {
    fn of(judge: &'a Judge<'a>, candidate: &ScreenedState<'a>) -> Option<Self> {
        let parent = candidate.parent;
        let source = &*candidate.node?.source;
        let node = candidate.node?.node();
        let first = parent.first_red_for(candidate.node);
        let are_plain = first.iter().all(|id| !parent.report.tests[id].group && !parent.report.tests[id].doc);
        if !judge.suite.runner().can_run_variants()
            || !are_plain
            || node.kind != NodeKind::Function
            || !judge.baseline.independent
        {
            return None;
        }
        let body = source
            .function_bodies()
            .iter()
            .map(|body| body.part.byte_range())
            .find(|body| node.range.contains(&body.start))?;
        let signature = String::from_utf8_lossy(&source.bytes[node.range.start..body.start]).into_owned();
        let plan = TestPlan::only(
            first.into_iter().cloned(),
            judge.baseline.timeouts.with_base_limit(candidate.first_timeout?),
        );
        Some(Self {
            judge,
            parent,
            source,
            signature,
            body,
            plan: TestPlan { until: Until::FirstHang, mode: Mode::Fast, ..plan },
        })
    }

    fn variant(&self, edits: Vec<Edit>) -> Option<Variant> {
        let source = self.source;
        let body = &self.body;
        let inside =
            |edit: &Edit| edit.path == source.path && body.start < edit.range.start && edit.range.end < body.end;
        if !edits.iter().all(inside) || !source.parses_after(&edits) {
            return None;
        }
        let text = Edit::apply(&source.bytes[..body.end], &edits)?;
        Some((edits, text[body.start..].to_vec()))
    }

    /// Builds a state whose function holds every variant and then the unchanged body. Also returns each one's lines.
    fn merge(&self, variants: &[Variant]) -> Option<(State, Vec<RangeInclusive<usize>>)> {
        let unchanged = self.source.bytes[self.body.clone()].to_vec();
        let bodies: Vec<_> = variants.iter().map(|(_, text)| text.clone()).chain([unchanged]).collect();
        let SwitchedBody { text, variants: ranges } =
            (self.source.language.instrumentation.switch)(&self.signature, &bodies)?;
        let ends: Vec<_> = text.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(at, _)| at).collect();
        let line = |at: usize| self.source.line_of(self.body.start) + ends.partition_point(|end| *end < at);
        let lines = ranges.iter().map(|range| line(range.start)..=line(range.end)).collect();
        let edit = Edit { path: self.source.path.clone(), range: self.body.clone(), text };
        Some((self.parent.state.edit(&[Instrumenter::prelude(self.source), vec![edit]].concat()).ok()?, lines))
    }

    /// Whether the unchanged body, which runs last, fails as it did on the parent. If so, neither the shared build nor
    /// the earlier runs have distorted the results. Hangs compare as equal, since the timeout here is shorter.
    fn is_faithful(&self, last: &Report) -> bool {
        let manner = |failure: &Failure| match failure.kind {
            FailureKind::Hung { .. } => None,
            kind => Some((kind, failure.headline())),
        };
        let ran = self.plan.tests.iter().flatten().filter(|id| last.tests.contains_key(id));
        ran.into_iter().all(|id| last.failure(id).map(manner) == self.parent.report.failure(id).map(manner))
    }

    /// Builds and runs `group` together, and returns the results of the candidates that are ruled out. `None` if the
    /// candidates cannot be tried together after all.
    fn run(&self, group: Vec<Vec<Edit>>, cancel: &Cancel) -> Result<Option<HashMap<Vec<Edit>, Screening>>> {
        let mut variants: Vec<_> = group.into_iter().filter_map(|edits| self.variant(edits)).collect();
        let mut screenings = HashMap::new();
        for _ in 0..MOST_BUILDS {
            let Some((state, lines)) = self.merge(&variants) else { return Ok(None) };
            let mut reports = self.judge.suite.run_variants(&state, &self.plan, lines.len(), cancel)?;
            let Some(last) = reports.pop().filter(|_| !cancel.is_cancelled()) else { return Ok(None) };
            let Some((_, errors)) = last.failures().find(|(_, failure)| failure.kind == FailureKind::Unloadable) else {
                let found = variants
                    .into_iter()
                    .zip(&reports)
                    .filter_map(|((edits, _), report)| Some((edits, screening(self.parent, report)?)));
                screenings.extend(found);
                return Ok(self.is_faithful(&last).then_some(screenings));
            };
            let blamed: Vec<_> = errors.frames.iter().filter(|frame| frame.path == self.source.path).collect();
            let mut at_fault = lines.iter().map(|lines| blamed.iter().any(|frame| lines.contains(&frame.line)));
            let broken: Vec<_> = variants.extract_if(.., |_| at_fault.next().unwrap_or_default()).collect();
            if broken.is_empty() || at_fault.next() == Some(true) {
                return Ok(None);
            }
            screenings.extend(
                broken
                    .into_iter()
                    .map(|(edits, _)| (edits, Screening::no_better(self.parent, "it does not compile".into()))),
            );
        }
        Ok(Some(screenings))
    }
}

fn screening(parent: &StateAnalysis, report: &Report) -> Option<Screening> {
    let (id, failure) = report.failures().next().filter(|_| report.green().next().is_none())?;
    Some(match report.hung().next() {
        Some(_) => Screening::Slow { promising: false },
        None => Screening::no_better(parent, format!("{id} fails: {}", failure.headline())),
    })
}
