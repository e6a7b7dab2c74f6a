//! Compiles many candidates for one function at once. Their bodies go side by side in one build, which then runs once
//! for each. That can only rule a candidate out; any other gets the usual look, built by itself.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use switchback_events::{Cancel, Edit, FailureKind, Result, lock};
use switchback_judge::Judge;
use switchback_runners::{Mode, Plan, Report, Until};
use switchback_syntax::{Kind, Role};
use switchback_workers::Proposal;

use crate::screen::{Candidate, Finding};

/// The first build is small, since the fix is often among the first few. Each is twice the last, up to the largest.
const SIZES: (usize, usize) = (16, 128);
/// The compiler stops at the first kind of error that it finds, so it takes a few builds to shed them all.
const MOST_BUILDS: usize = 5;

pub(crate) struct Batch(Mutex<Inner>);

struct Inner {
    /// Not tried yet, smallest first.
    waiting: VecDeque<Vec<Edit>>,
    findings: HashMap<Vec<Edit>, Finding>,
    size: usize,
}

impl Batch {
    pub(crate) fn new(proposals: &[Proposal]) -> Self {
        let waiting = proposals.iter().map(|proposal| proposal.edits.clone()).collect();
        Self(Mutex::new(Inner { waiting, findings: HashMap::new(), size: SIZES.0 }))
    }

    /// `None` if the candidate that `edits` make has to be looked at by itself.
    pub(crate) fn rule_out(
        &self,
        judge: &Judge<'_>,
        candidate: &Candidate<'_>,
        edits: &[Edit],
        cancel: &Cancel,
    ) -> Result<Option<Finding>> {
        let mut inner = lock(&self.0);
        if let Some(position) = inner.waiting.iter().position(|waiting| waiting == edits) {
            let count = inner.size.max(position + 1).min(inner.waiting.len());
            let group: Vec<_> = inner.waiting.drain(..count).collect();
            match try_together(judge, candidate, group, cancel)? {
                Some(findings) => inner.findings.extend(findings),
                None => inner.waiting.clear(),
            }
            inner.size = (inner.size * 2).min(SIZES.1);
        }
        Ok(inner.findings.remove(edits))
    }
}

/// `None` if this node's candidates cannot be tried together.
fn try_together(
    judge: &Judge<'_>,
    candidate: &Candidate<'_>,
    group: Vec<Vec<Edit>>,
    cancel: &Cancel,
) -> Result<Option<HashMap<Vec<Edit>, Finding>>> {
    let (parent, source, node) = (candidate.parent, &candidate.node.source, candidate.node.node());
    let first = parent.first_red_for(candidate.node);
    let are_plain = first.iter().all(|id| !parent.report.tests[id].group && !parent.report.tests[id].doc);
    let body = source
        .roles(node.range.clone())
        .into_iter()
        .find(|(role, _)| *role == Role::Block)
        .map(|(_, block)| block.byte_range());
    let (Some(body), Some(hurry), true) =
        (body, candidate.hurry, are_plain && node.kind == Kind::Function && judge.baseline.independent)
    else {
        return Ok(None);
    };
    let with_body = |edits: Vec<Edit>| {
        let inside = edits
            .iter()
            .all(|edit| edit.path == source.path && body.start < edit.range.start && edit.range.end < body.end);
        let text = Edit::apply(&source.bytes[..body.end], &edits).filter(|_| inside && source.parses_after(&edits))?;
        Some((edits, text[body.start..].to_vec()))
    };
    let mut variants: Vec<_> = group.into_iter().filter_map(with_body).collect();
    let signature = String::from_utf8_lossy(&source.bytes[node.range.start..body.start]);
    let plan = Plan {
        until: Until::FirstHang,
        mode: Mode::Fast,
        ..Plan::only(first.iter().copied().cloned(), judge.baseline.patience.at_least(hurry))
    };
    let mut findings = HashMap::new();
    for _ in 0..MOST_BUILDS {
        let bodies: Vec<_> =
            variants.iter().map(|(_, text)| text.clone()).chain([source.bytes[body.clone()].to_vec()]).collect();
        let Some((text, ranges)) = judge.suite.runner().variants(&signature, &bodies) else { return Ok(None) };
        let line_starts: Vec<_> =
            text.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(at, _)| at).collect();
        let line = |at: usize| source.line_of(body.start) + line_starts.partition_point(|end| *end < at);
        let Ok(state) = parent.state.edit(&[Edit { path: source.path.clone(), range: body.clone(), text }]) else {
            return Ok(None);
        };
        // The unchanged body runs last, to show that neither this form nor the runs before it change a result.
        let mut reports = judge.suite.run_variants(&state, &plan, &(0..bodies.len()).collect::<Vec<_>>(), cancel)?;
        let Some(last) = reports.pop().filter(|_| !cancel.is_cancelled()) else { return Ok(None) };
        let Some((_, errors)) = last.failures().find(|(_, failure)| failure.kind == FailureKind::Unloadable) else {
            let place = |report: &Report, id| report.failure(id).map(|failure| (failure.kind, failure.headline()));
            let is_faithful = first.iter().all(|id| {
                !last.tests.contains_key(id)
                    || place(&last, id) == place(&parent.report, id)
                    || last.hung().next().is_some()
            });
            findings.extend(
                variants.into_iter().zip(&reports).filter_map(|((edits, _), report)| Some((edits, finding(report)?))),
            );
            return Ok(is_faithful.then_some(findings));
        };
        let mut at_fault = ranges.iter().map(|range| {
            errors
                .frames
                .iter()
                .any(|frame| frame.path == source.path && (line(range.start)..=line(range.end)).contains(&frame.line))
        });
        let broken: Vec<_> = variants.extract_if(.., |_| at_fault.next().unwrap_or_default()).collect();
        if broken.is_empty() || at_fault.next() == Some(true) {
            return Ok(None);
        }
        findings.extend(broken.into_iter().map(|(edits, _)| (edits, Finding::NoBetter("it does not compile".into()))));
    }
    Ok(Some(findings))
}

fn finding(report: &Report) -> Option<Finding> {
    let (id, failure) = report.failures().next().filter(|_| report.green().next().is_none())?;
    Some(match report.hung().next() {
        Some(_) => Finding::Slow { promising: false },
        None => Finding::NoBetter(format!("{id} fails: {}", failure.headline())),
    })
}
