//! Runs the tests that are likeliest to fail, or have just failed in the whole run, and rejects a patch that breaks one.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use switchback_events::{PseudoTest, RepoPath, RepoPathBuf, TestId};
use switchback_languages::Language;
use switchback_runners::{Report, Suite, TestPlan, Until};
use switchback_text as text;

use super::{FirstRuns, TIME_FOR_GUESSES, Verifier, add_unchecked};
use crate::affected::Part;
use crate::case::GateResults;
use crate::error::Result;
use crate::footprints::Footprints;
use crate::gates::GateStage;
use crate::nearby_tests::NearbyTests;
use crate::splitting::{LONG_SUITE, NEIGHBOURS_SHARE, time_shares};
use crate::{Goal, Judgement, Patch};

/// The largest share of the suite's time that the likeliest tests may take.
const LIKELIEST_SHARE: f64 = 0.05;
/// The most files or classes among the likeliest tests, since many runners can only run all of one.
const LIKELIEST_FILES: usize = 2;
/// Leaving out fewer test functions than this is not worth another start of the runner.
const MANY_TESTS: usize = 20;
/// The broken tests that are repeated in order to reject a patch early take no longer than this together.
const TIME_FOR_SUSPECTS: Duration = Duration::from_millis(300);
/// How often failures of the whole run are looked into before it ends. They may all be red on the base too.
const MOST_LOOKS: usize = 2;

/// What the whole run does while a failure is repeated.
pub(super) enum WholeRunMeanwhile {
    /// It gives up the cores, and starts again afterwards.
    Yields,
    GoesOn,
}

impl Verifier<'_> {
    /// Runs a few tests on the change, up to the first failure. `None` if none stand out, or if `part` is hardly larger.
    pub(super) fn run_likeliest(
        &self,
        footprints: Option<&Footprints>,
        part: Option<&Part>,
    ) -> Result<Option<(Suite, Report)>> {
        let Patch { before, after, .. } = *self.patch;
        let test_layout = self.test_layout(&Report::default())?;
        let nearby = NearbyTests::of_change(before, after, &test_layout);
        let names = nearby.names();
        let reached = footprints.map(|footprints| self.affected(footprints)).transpose()?.and_then(Result::ok);
        let mut time = TIME_FOR_GUESSES;
        let suite = if let Some((Footprints { report, .. }, reached)) = footprints.zip(reached) {
            let share_of = time_shares(report);
            if part.is_some_and(|part| part.tests.iter().map(&share_of).sum::<f64>() <= NEIGHBOURS_SHARE) {
                return Ok(None);
            }
            let mut likeliest = reached.likeliest;
            // The first test to fail is repeated several times on the base, so it should be a quick one.
            likeliest.sort_by_cached_key(|id| {
                let is_slow = report.tests[id].took.wall > TIME_FOR_SUSPECTS;
                (is_slow, std::cmp::Reverse(names.iter().filter(|name| has_word(id, name)).count()))
            });
            let mut scopes = BTreeSet::new();
            let mut share = 0.0;
            likeliest.retain(|id| {
                let is_first = scopes.is_empty();
                let fits = share + share_of(id) <= LIKELIEST_SHARE
                    && (scopes.len() < LIKELIEST_FILES || scopes.contains(id.scope()));
                if is_first || fits {
                    share += share_of(id);
                    scopes.insert(id.scope().to_owned());
                }
                is_first || fits
            });
            time = time.max(report.elapsed);
            self.suite.part(&likeliest, Vec::new())
        } else {
            let mut files = nearby.files(LIKELIEST_FILES);
            let has_own_tests = |path: &&_| !test_layout.is_test_file(path) && test_layout.has_tests(after, path);
            files.extend(before.differences(after).into_iter().filter(has_own_tests).map(ToOwned::to_owned));
            let is_other =
                |path: &RepoPath| test_layout.is_test_file(path) && !files.iter().any(|file| **file == *path);
            let has_others = after.files().filter(|path| Language::of(path).is_some()).any(is_other);
            let unrelated = nearby.unrelated_functions(&files);
            if !has_others && unrelated.len() < MANY_TESTS || !self.suite.runner().focus_adds_no_tests() {
                return Ok(None);
            }
            self.suite.focused_on(files).without(unrelated)
        };
        if suite.is_whole() {
            return Ok(None);
        }
        let report = self.run_to_first_failure(&suite, time)?;
        Ok(Some((suite, report)))
    }

    fn run_to_first_failure(&self, suite: &Suite, time: Duration) -> Result<Report> {
        let plan = TestPlan { until: Until::FirstFailure, ..self.plan.clone() };
        suite.warm(self.patch.after, self.cancel)?;
        self.run(suite, self.patch.after, &plan, &self.cancel.after(time))
    }

    /// Waits for tests to fail in the whole run, which has `started`, and returns the verdict if they reject the patch.
    pub(super) fn watch_whole_run(&self, known: Option<&Report>, started: Instant) -> Result<Option<Judgement>> {
        let mut seen = known.map(red_tests_and_their_files).unwrap_or_default();
        // The verdict on a quick suite lists every failure.
        self.cancel.sleep(LONG_SUITE.saturating_sub(started.elapsed()));
        for _ in 0..MOST_LOOKS {
            let mut failed = Vec::new();
            let has_new_failure = || {
                failed.extend(self.progress.failures().into_iter().filter(|id| seen.insert(id.clone())));
                !failed.is_empty()
            };
            if !self.suite.runner().can_select_files() || !self.cancel.wait_until(has_new_failure) {
                break;
            }
            tracing::debug!("{} failed in the whole run", text::list_truncated(&failed));
            let files = failed.iter().map(|id| RepoPathBuf::from(id.as_str()));
            let files = Vec::from_iter(files.filter(|path| self.patch.after.has_file(path)).take(LIKELIEST_FILES));
            failed.retain(|id| id.split_scope().is_some());
            let suite = &if files.is_empty() { self.suite.part(&failed, files) } else { self.suite.focused_on(files) };
            if suite.is_whole() {
                continue;
            }
            let report = self.run_to_first_failure(suite, Duration::MAX)?;
            // A test that fails only at times might pass if the whole run started again.
            if let Some(judgement) = self.reject_early(suite, &report, known, WholeRunMeanwhile::GoesOn)? {
                return Ok(Some(judgement));
            }
        }
        Ok(None)
    }

    /// The verdict, if tests that have failed in `report`, a run of the narrowed `suite`, are enough to reject the patch.
    pub(super) fn reject_early(
        &self,
        suite: &Suite,
        report: &Report,
        known: Option<&Report>,
        whole_run: WholeRunMeanwhile,
    ) -> Result<Option<Judgement>> {
        let may_be_green = |id: &&TestId| !id.is(PseudoTest::Run) && known.is_none_or(|known| known.passed(id));
        let failed: Vec<_> = report.failures().map(|(id, _)| id).filter(may_be_green).collect();
        let mut suspects: Vec<_> = failed.iter().copied().cloned().collect();
        // A test may fail long before the end that it comes to on the base.
        let took = |id: &TestId| known.and_then(|known| known.tests.get(id)).unwrap_or(&report.tests[id]).took.wall;
        suspects.sort_by_key(took);
        let Some(first) = suspects.first().cloned() else { return Ok(None) };
        let mut spent = Duration::ZERO;
        suspects.retain(|id| {
            spent += took(id);
            *id == first || spent <= TIME_FOR_SUSPECTS && id.scope() == first.scope()
        });
        let has_group = suspects.iter().any(|id| report.tests[id].group);
        let suite = &if has_group { suite.clone() } else { self.suite.part(&suspects, Vec::new()) };
        let before = known.cloned().map_or_else(|| self.run(suite, self.patch.before, self.plan, self.cancel), Ok)?;
        suspects.retain(|id| before.passed(id));
        if suspects.is_empty() {
            return Ok(None);
        }
        let [before, after] = [&before, report].map(|report| report.only(|id| suspects.contains(id)));
        let runs = FirstRuns { suite, before: &before, after: &after, old_tests: None, probed: None };
        let goal = &Goal { tests: Vec::new(), ..self.goal.clone() };
        let repeat = || self.gates(runs, goal, None, &|gate| gate.stage != GateStage::FurtherRuns);
        let results = match whole_run {
            WholeRunMeanwhile::Yields => self.whole.interrupt_for(repeat)?,
            WholeRunMeanwhile::GoesOn => repeat()?,
        };
        let mut judgement = self.cut_short(results);
        let others: Vec<_> = failed.into_iter().filter(|id| !suspects.contains(id)).collect();
        if !others.is_empty() {
            add_unchecked(&mut judgement, format!("{} failed too, in a single run", text::list_truncated(others)));
        }
        Ok(judgement.is_rejected().then_some(judgement))
    }

    /// The judgement of a patch that is rejected before the whole suite has run.
    pub(super) fn cut_short(&self, results: GateResults) -> Judgement {
        let mut judgement = results.after_rejection().judgement(self.patch.rules);
        add_unchecked(
            &mut judgement,
            "the other tests were not waited for, since the patch was already rejected".into(),
        );
        judgement
    }
}

/// The forms in which a runner may say, as it goes, that the red tests of `report` have failed again.
fn red_tests_and_their_files(report: &Report) -> BTreeSet<TestId> {
    let mut ids = BTreeSet::new();
    for (id, _) in report.failures() {
        ids.extend([id.clone(), id.scope().into()]);
        ids.extend(report.tests[id].place.as_ref().map(|place| place.path.as_str().into()));
    }
    ids
}

/// Whether a test's id has a name in it, in any case and with or without underscores.
fn has_word(id: &TestId, name: &str) -> bool {
    let plain = |text: &str| text.replace('_', "").to_lowercase();
    plain(id.as_str()).contains(&plain(name))
}
