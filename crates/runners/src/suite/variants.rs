//! Compiles many variants of one function at once. All their bodies go into one build, which is then run once for each.

use std::ops::{Range, RangeInclusive};

use switchback_cancel::Cancel;
use switchback_events::{Edit, FailureKind};
use switchback_instrument::Instrumenter;
use switchback_languages::{Node, NodeKind, Source, SwitchedBody};
use switchback_state::State;

use super::{Suite, lost_a_port};
use crate::error::Result;
use crate::{Mode, Report, TestPlan};

/// The most builds of one group. The compiler stops at the first kind of error that it finds, so it takes a few builds
/// to remove every variant that does not compile.
const MOST_BUILDS: usize = 5;

/// A function of a state.
pub struct VariedFunction<'a> {
    state: &'a State,
    source: &'a Source,
    signature: String,
    body: Range<usize>,
}

pub struct SharedRun {
    /// One for each variant.
    pub outcomes: Vec<VariantOutcome>,
    /// The run of the unchanged body, which is the last. If it goes as usual, neither the shared build nor the earlier runs
    /// have distorted the results.
    pub unchanged: Report,
}

pub enum VariantOutcome {
    Ran(Box<Report>),
    DoesNotCompile,
    /// It changes more than the body, or does not parse.
    NotTried,
}

impl<'a> VariedFunction<'a> {
    /// `None` if `node` is not a function with a body.
    pub fn of(state: &'a State, source: &'a Source, node: &Node) -> Option<Self> {
        let mut bodies = source.function_bodies().into_iter().map(|body| body.part.byte_range());
        let body = bodies.find(|body| node.kind == NodeKind::Function && node.range.contains(&body.start))?;
        let signature = String::from_utf8_lossy(&source.bytes[node.range.start..body.start]).into_owned();
        Some(Self { state, source, signature, body })
    }

    fn body_after(&self, edits: &[Edit]) -> Option<Vec<u8>> {
        let Self { source, body, .. } = self;
        let inside =
            |edit: &Edit| edit.path == source.path && body.start < edit.range.start && edit.range.end < body.end;
        if !edits.iter().all(inside) || !source.parses_after(edits) {
            return None;
        }
        Some(Edit::apply(&source.bytes[..body.end], edits)?[body.start..].to_vec())
    }

    /// The state whose function holds all `bodies` and then the unchanged one. Also returns each one's lines.
    fn merge(&self, mut bodies: Vec<Vec<u8>>) -> Option<(State, Vec<RangeInclusive<usize>>)> {
        bodies.push(self.source.bytes[self.body.clone()].to_vec());
        let SwitchedBody { text, variants: ranges } =
            (self.source.language.instrumentation.switch)(&self.signature, &bodies)?;
        let ends: Vec<_> = memchr::memchr_iter(b'\n', &text).collect();
        let line = |at: usize| self.source.line_of(self.body.start) + ends.partition_point(|end| *end < at);
        let lines = ranges.iter().map(|range| line(range.start)..=line(range.end)).collect();
        let edit = Edit { path: self.source.path.clone(), range: self.body.clone(), text };
        Some((self.state.edit(&[Instrumenter::prelude(self.source), vec![edit]].concat()).ok()?, lines))
    }
}

impl Suite {
    /// Runs the plan's tests on each of the `variants`, which are edits of one function. `None` if they cannot share a build.
    pub fn run_variants(
        &self,
        function: &VariedFunction<'_>,
        variants: &[Vec<Edit>],
        plan: &TestPlan,
        cancel: &Cancel,
    ) -> Result<Option<SharedRun>> {
        if !self.runner.can_run_variants() {
            return Ok(None);
        }
        let mut outcomes: Vec<_> = variants.iter().map(|_| VariantOutcome::NotTried).collect();
        let numbered = variants.iter().enumerate();
        let mut left: Vec<_> = numbered.filter_map(|(at, edits)| Some((at, function.body_after(edits)?))).collect();
        for _ in 0..MOST_BUILDS {
            let Some((state, lines)) = function.merge(left.iter().map(|(_, body)| body.clone()).collect()) else {
                return Ok(None);
            };
            let mut reports = self.run_switched(&state, plan, lines.len(), cancel)?;
            let Some(last) = reports.pop().filter(|_| !cancel.is_cancelled()) else { return Ok(None) };
            let Some((_, errors)) = last.failures().find(|(_, failure)| failure.kind == FailureKind::Unloadable) else {
                for ((at, _), report) in left.into_iter().zip(reports) {
                    outcomes[at] = VariantOutcome::Ran(report.into());
                }
                return Ok(Some(SharedRun { outcomes, unchanged: last }));
            };
            let blamed: Vec<_> = errors.frames.iter().filter(|frame| frame.path == function.source.path).collect();
            let mut at_fault = lines.iter().map(|lines| blamed.iter().any(|frame| lines.contains(&frame.line)));
            let broken: Vec<_> = left.extract_if(.., |_| at_fault.next().unwrap_or_default()).collect();
            if broken.is_empty() || at_fault.next() == Some(true) {
                return Ok(None);
            }
            for (at, _) in broken {
                outcomes[at] = VariantOutcome::DoesNotCompile;
            }
        }
        Ok(None)
    }

    fn run_switched(&self, state: &State, plan: &TestPlan, count: usize, cancel: &Cancel) -> Result<Vec<Report>> {
        let run =
            || self.runner.run_variants(&mut self.open(state, Mode::Cold, cancel)?.view, state, plan, count, cancel);
        self.retry_on_port_conflict(|reports: &Vec<Report>| reports.iter().any(lost_a_port), run)
    }
}
