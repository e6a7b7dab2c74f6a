//! Judges the part of a suite that a change can reach, beside the whole run or in its place.

use switchback_events::{PseudoTest, TestId};
use switchback_runners::{Report, Suite};
use switchback_text as text;

use super::early::WholeRunMeanwhile;
use super::{FirstRuns, Verifier, add_unchecked, is_green};
use crate::Judgement;
use crate::affected::Part;
use crate::case::GateResults;
use crate::change::CodeChange;
use crate::error::Result;
use crate::experiments::ProbedRun;
use crate::footprints::Footprints;
use crate::gates::COMMAND;
use crate::parallel::both;
use crate::splitting::{LONG_SUITE, has_no_surprise};

/// What came of judging a part of the suite beside the whole run.
pub(super) enum PartOutcome {
    Rejected(Judgement),
    /// The gates' results, and the base's for the part.
    Judged(GateResults, Report),
    /// Something has failed that only the whole suite can explain.
    Unclear,
}

impl Verifier<'_> {
    /// The verdict of the tests that the change can reach, or why those are not known.
    pub(super) fn affected_tests(&self) -> Result<Result<Judgement, String>> {
        if self.needs_whole_suite() {
            return Ok(Err("written tests have to run with all the others".into()));
        } else if !self.base.can_record() {
            return Ok(Err("this command's tests cannot be told apart, or run apart".into()));
        }
        let Some(footprints) = self.base.exact_footprints()? else {
            return Ok(Err("the suite does not run with marks in its code".into()));
        };
        let part = match self.affected(&footprints)? {
            Ok(part) if part.others(&footprints.report).is_empty() => {
                return Ok(Err("the change reaches them all".into()));
            }
            Ok(part) => part,
            Err(why) => return Ok(Err(why)),
        };
        if let Some((suite, report)) = self.run_likeliest(Some(&footprints), Some(&part))?
            && let Some(judgement) =
                self.reject_early(&suite, &report, Some(&footprints.report), WholeRunMeanwhile::Yields)?
        {
            return Ok(Ok(judgement));
        }
        let suite = &self.suite.part(&part.tests, part.files.clone());
        let known = self.base_results(&part, self.base.known_report()?.as_ref(), &footprints)?;
        let first = || self.run(suite, self.patch.after, self.plan, self.cancel);
        let (after, (old_tests, probed)) = both(first, || self.side_runs(suite, &known, true))?;
        if after.trouble.is_some() || after.failure(&PseudoTest::Run.id()).is_some() {
            return Ok(Err("the command failed on a part of them, and no test said why".into()));
        }
        let before = &part.results_in(&known, &after);
        let runs = FirstRuns { suite, before, after: &after, old_tests, probed };
        let mut judgement = self.gates(runs, self.goal, None, &|_| true)?.judgement(self.patch.rules);
        let left_out = part.others(&known).into_iter().filter(|id| !after.tests.contains_key(id)).count();
        judgement.tests_left_out = left_out;
        let were = if left_out == 1 { "was" } else { "were" };
        add_unchecked(
            &mut judgement,
            format!("{} that the change cannot reach {were} left out", text::count(left_out, "test")),
        );
        Ok(Ok(judgement))
    }

    pub(super) fn affected(&self, footprints: &Footprints) -> Result<Result<Part, String>> {
        let test_layout = self.test_layout(&footprints.report)?;
        let part = Part::affected(footprints, &CodeChange::of(self.patch, &test_layout), self.suite, &self.goal.tests);
        let is_known = |name: &String| footprints.report.tests.keys().any(|id| id.is_named_by(name));
        Ok(part.and_then(|part| match self.goal.tests.iter().find(|name| !is_known(name)) {
            Some(name) if part.files.is_empty() => Err(format!("the base has no test {name}")),
            _ => Ok(part),
        }))
    }

    /// The part of the suite that the gates should judge, if that saves time.
    pub(super) fn part_to_judge(&self, footprints: &Footprints) -> Result<Option<Part>> {
        let part = self.affected(footprints)?.inspect_err(|why| tracing::debug!("the suite is not split, since {why}"));
        let part = part.ok().filter(|_| !self.needs_whole_suite());
        Ok(part.and_then(|part| part.worth_judging(&footprints.report, self.suite)))
    }

    pub(super) fn judge_part(
        &self,
        part: &Part,
        plain: Option<&Report>,
        footprints: &Footprints,
    ) -> Result<PartOutcome> {
        let suite = &self.suite.part(&part.tests, part.files.clone());
        let on_base = plain.unwrap_or(&footprints.report);
        let (after, probed) = self.run_part(suite, on_base)?;
        let after = &after;
        if let Some(judgement) = self.reject_early(suite, after, Some(on_base), WholeRunMeanwhile::Yields)? {
            return Ok(PartOutcome::Rejected(judgement));
        }
        let known = self.base_results(part, plain, footprints)?;
        let before = &part.results_in(&known, after);
        let is_named = |id: &TestId| self.goal.tests.iter().any(|name| id.is_named_by(name));
        let is_as_expected = has_no_surprise(before, after)
            && !after.failures().any(|(id, _)| is_named(id))
            && self.goal.tests.iter().all(|name| after.green().any(|id| id.is_named_by(name)));
        if !is_as_expected {
            return Ok(PartOutcome::Unclear);
        }
        let (old_tests, _) = self.side_runs(suite, &known, false)?;
        let runs = FirstRuns { suite, before, after, old_tests, probed };
        let results = self.gates(runs, self.goal, None, &|gate| gate.name != COMMAND)?;
        Ok(if results.is_rejected(self.patch.rules) {
            PartOutcome::Rejected(self.cut_short(results))
        } else {
            PartOutcome::Judged(results, known)
        })
    }

    /// Runs a part on the change. If that is slow, the run with probes starts beside it, and is given up if a test breaks.
    fn run_part(&self, suite: &Suite, on_base: &Report) -> Result<(Report, Option<ProbedRun>)> {
        let waiting = self.cancel.child();
        let probing = self.cancel.child();
        let run = || {
            let report = self.run(suite, self.patch.after, self.plan, self.cancel);
            if !report.as_ref().is_ok_and(|report| report.failures().all(|(id, _)| on_base.failure(id).is_some())) {
                probing.cancel();
            }
            waiting.cancel();
            report
        };
        let probe = || {
            waiting.sleep(LONG_SUITE);
            if waiting.is_cancelled() {
                return Ok(None);
            }
            let test_layout = self.test_layout(on_base)?;
            let timeouts = self.plan.timeouts.clone().with_timings_from(on_base);
            ProbedRun::make(&CodeChange::of(self.patch, &test_layout), self.patch.rules, suite, timeouts, &probing)
        };
        let (report, probed) = both(run, probe)?;
        Ok((report, probed.filter(|_| !probing.is_cancelled())))
    }

    /// The base's results, for at least the tests of `part`. That has every test which fails with the marks.
    fn base_results(&self, part: &Part, plain: Option<&Report>, footprints: &Footprints) -> Result<Report> {
        let marked = &footprints.report;
        if let Some(report) = plain.or(is_green(marked).then_some(marked)) {
            return Ok(report.clone());
        }
        let mut report = marked.only(|id| marked.failure(id).is_none());
        report.tests.extend(self.base.run_part(part)?.tests);
        Ok(report)
    }

    /// Whether a gate will add tests of its own.
    fn needs_whole_suite(&self) -> bool {
        self.patch.wants_tests || self.patch.intent.is_some()
    }
}
