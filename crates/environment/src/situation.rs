//! All that is known about a state that the search has gone to.

use std::collections::BTreeMap;
use std::time::Duration;

use switchback_events::{Cancel, Edit, Failure, NodeId, Result, TestId};
use switchback_judge::Judge;
use switchback_perception::{Evidence, Found, Index, RedTest, Suspect, rank};
use switchback_runners::{Allowance, Lines, Mode, Plan, Report};
use switchback_state::State;
use switchback_syntax::Language;

/// Coverage is measured for all red tests, and for as many green ones as take this long without it.
const GREEN_COVERAGE: Duration = Duration::from_secs(5);
/// The most tests in [`Situation::first_red_for`].
const FIRST_RED: usize = 12;
/// The most files that get probes.
const MOST_PROBED: usize = 500;

pub(crate) struct Situation {
    pub(crate) state: State,
    pub(crate) report: Report,
    /// The wanted tests that fail, and any that the state broke, in the order of the suite.
    pub(crate) red: Vec<TestId>,
    pub(crate) mended: usize,
    pub(crate) suspects: Vec<Suspect>,
    coverage: BTreeMap<TestId, Lines>,
}

impl Situation {
    /// Runs the whole suite and ranks suspects. `None` if cancelled.
    pub(crate) fn study(
        judge: &Judge<'_>,
        index: &Index,
        state: &State,
        text: &str,
        time: Duration,
        cancel: &Cancel,
    ) -> Result<Option<Self>> {
        let baseline = judge.baseline;
        judge.suite.warm(state, cancel)?;
        let report = match state.changes() {
            [] => baseline.report.clone(),
            // What still hangs is known to, and is not waited for again at such length.
            _ => judge.suite.run(state, &Plan::whole(baseline.patience.at_least(Allowance::seconds(2, 6))), cancel)?,
        };
        let is_red = |id: &&TestId| baseline.wants(id, &report) || baseline.keeps(id);
        let mut red: Vec<_> = report.failures().map(|(id, _)| id).filter(is_red).cloned().collect();
        red.sort_by_key(|id| report.tests[id].order);
        let mended = baseline.tally(&report).0.len();
        let mut situation =
            Self { state: state.clone(), report, red, mended, suspects: Vec::new(), coverage: BTreeMap::new() };
        situation.coverage = situation.cover(judge, index, &cancel.after(time))?;

        let green = situation.report.green().filter_map(|id| situation.coverage.get(id)).collect();
        let editable = |found: &Found| is_editable(judge, found);
        let evidence = Evidence { red: situation.red_tests(situation.red.iter()), green, text, editable: &editable };
        let suspects = rank(index, state, &evidence);
        Ok((!cancel.is_cancelled()).then_some(Self { suspects, ..situation }))
    }

    fn cover(&self, judge: &Judge<'_>, index: &Index, cancel: &Cancel) -> Result<BTreeMap<TestId, Lines>> {
        let result = |id: &TestId| &self.report.tests[id];
        let red: Vec<_> = self.red.iter().filter(|id| !result(id).group).collect();
        if red.is_empty() {
            return Ok(BTreeMap::new());
        }
        // The green tests beside a red one tell most about what sets it apart.
        let file = |id: &TestId| result(id).place.as_ref().map(|place| &place.path);
        let mut green: Vec<_> = self.report.green().filter(|id| !result(id).doc).collect();
        green.sort_by_cached_key(|id| {
            (!red.iter().take(50).any(|red| file(red) == file(id)), result(id).took.wall.as_secs(), result(id).order)
        });
        let mut spent = Duration::ZERO;
        green.retain(|id| {
            spent += result(id).took.wall + Duration::from_millis(1);
            spent < GREEN_COVERAGE
        });
        let quick = Allowance { cpu: Duration::from_millis(200), wall: Duration::from_secs(2) };
        let plan = Plan {
            mode: Mode::Cover,
            ..Plan::only(
                red.into_iter().chain(green).cloned(),
                judge.baseline.patience.at_least(quick).informed_by(&self.report),
            )
        };
        let plan = Plan { tests: plan.tests.filter(|_| judge.baseline.independent), ..plan };
        let report = judge.suite.run(&self.probed(judge, index), &plan, cancel)?;
        Ok(report.tests.into_iter().map(|(id, result)| (id, result.covered)).collect())
    }

    /// The state with the runner's probes in it, if the runner measures coverage that way.
    fn probed(&self, judge: &Judge<'_>, index: &Index) -> State {
        let (runner, project) = (judge.suite.runner(), &self.state.base().project);
        let takes_probes = |path: &&str| {
            Language::of(path).is_some() && runner.probe(path, &[]).is_some() && judge.guard.objection(path).is_none()
        };
        let mut paths: Vec<_> = self.state.files().filter(takes_probes).collect();
        paths.sort_by_key(|path| !project.root.join(path).starts_with(&project.dir));
        let mut edits = Vec::new();
        for source in paths.into_iter().take(MOST_PROBED).filter_map(|path| index.source(&self.state, path)) {
            for (at, lines) in source.blocks() {
                edits.extend(runner.probe(&source.path, &lines).map(|probe| Edit {
                    path: source.path.clone(),
                    range: at..at,
                    text: probe.into(),
                }));
            }
        }
        self.state.edit(&edits).unwrap_or_else(|_| self.state.clone())
    }

    pub(crate) fn suspect(&self, node: &NodeId) -> Option<&Suspect> {
        self.suspects.iter().find(|suspect| suspect.node == *node)
    }

    pub(crate) fn has_coverage(&self) -> bool {
        self.red.iter().any(|id| self.coverage.get(id).is_some_and(|lines| !lines.is_empty()))
    }

    /// Whether a test runs any of a node, or fails in it. `None` if there is no telling.
    pub(crate) fn reaches(&self, test: &TestId, found: &Found) -> Option<bool> {
        let (path, lines) = (&found.source.path, &found.node().lines);
        let traced =
            |failure: &Failure| failure.frames.iter().any(|frame| frame.path == *path && lines.contains(&frame.line));
        if self.report.failure(test).is_some_and(traced) {
            return Some(true);
        }
        let covered = self.coverage.get(test).filter(|covered| !covered.is_empty())?;
        Some(covered.get(path).is_some_and(|run| run.iter().any(|line| lines.contains(&(*line as usize)))))
    }

    /// The red tests that may depend on a node: those that reach it, or all if it runs only while they load.
    pub(crate) fn red_for(&self, found: &Found) -> Vec<&TestId> {
        let mut red: Vec<_> = self.red.iter().collect();
        if red.iter().any(|id| self.reaches(id, found) == Some(true)) {
            red.retain(|id| self.reaches(id, found) != Some(false));
            red.sort_by_key(|id| self.reaches(id, found).is_none());
        }
        red
    }

    /// A few of [`Situation::red_for`] that are quick to run: what a candidate meets before it has shown any promise.
    pub(crate) fn first_red_for(&self, found: &Found) -> Vec<&TestId> {
        let cost = |id: &TestId| (self.report.tests[id].doc, self.report.tests[id].took.wall);
        let mut red = self.red_for(found);
        let (doc, took) = red.iter().map(|id| cost(id)).min().unwrap_or_default();
        red.retain(|id| cost(id) <= (doc, took * 2 + Duration::from_millis(100)));
        // Cases of one test tend to stand together, so they are taken from all along the list.
        red.iter().copied().step_by(red.len().div_ceil(FIRST_RED).max(1)).collect()
    }

    pub(crate) fn red_tests<'a>(&'a self, ids: impl Iterator<Item = &'a TestId>) -> Vec<RedTest<'a>> {
        static NONE: Lines = Lines::new();
        let test = |id: &'a TestId| {
            let result = self.report.tests.get(id)?;
            Some(RedTest {
                id,
                failure: result.failure()?,
                place: result.place.as_ref(),
                covered: self.coverage.get(id).unwrap_or(&NONE),
            })
        };
        ids.filter_map(test).collect()
    }
}

pub(crate) fn is_editable(judge: &Judge<'_>, found: &Found) -> bool {
    !judge.guard.is_test(&found.source, found.node()) && judge.guard.objection(&found.source.path).is_none()
}
