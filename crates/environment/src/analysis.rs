//! The analysis of a state that the search has visited: its test results, coverage and ranked suspects.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use switchback_cancel::Cancel;
use switchback_events::{Edit, Failure, FailureKind, NodeId, RepoPath, RepoPathBuf, TestId};
use switchback_hints::Result;
use switchback_judge::{Judge, TestLayout};
use switchback_languages::{LANGUAGES, NodeKind, Source};
use switchback_perception::{CodeIndex, Evidence, FailingTest, FoundNode, RankedSuspect, Signal, described, rank};
use switchback_runners::{Inputs, Lines, Report, TestPlan, TimeLimit};
use switchback_state::State;

use crate::coverage::{self, Coverage};

/// The most tests in [`StateAnalysis::first_red_for`].
const FIRST_RED: usize = 12;
const MOST_SUSPECTS: usize = 200;

pub struct StateAnalysis {
    pub(crate) state: State,
    pub(crate) report: Report,
    /// The wanted tests that fail, and any that the state broke, in the order of the suite.
    pub red: Vec<TestId>,
    pub(crate) mended: usize,
    pub suspects: Vec<RankedSuspect>,
    /// What the red tests were seen to load and read.
    pub inputs: Inputs,
    coverage: Coverage,
    /// The checkpoint's planned files that have not been changed yet.
    pub(crate) unwritten: Vec<RepoPathBuf>,
}

/// The node of `state` in which `edit` starts. That is the whole file if it is new, or has no node there.
pub(crate) fn edited_node(index: &CodeIndex, state: &State, edit: &Edit) -> Option<FoundNode> {
    let line = index.source(state, &edit.path).map(|source| source.line_of(edit.range.start));
    // Text that is added at the end of a node starts on the line after it.
    let mut lines = line.into_iter().flat_map(|line| [line, line.saturating_sub(1)]);
    let file = || index.find(state, &NodeId { path: edit.path.clone(), symbol: Source::FILE.into(), nth: 0 });
    lines.find_map(|line| index.at(state, &edit.path, line)).or_else(file)
}

impl StateAnalysis {
    pub(crate) fn new(state: &State) -> Self {
        Self {
            state: state.clone(),
            report: Default::default(),
            red: Default::default(),
            mended: 0,
            suspects: Default::default(),
            inputs: Default::default(),
            coverage: Default::default(),
            unwritten: Default::default(),
        }
    }

    /// An analysis that ranks up to `most` suspects from `text` alone, without running any test.
    pub fn of_text(test_layout: &TestLayout, index: &CodeIndex, state: &State, text: &str, most: usize) -> Self {
        Self::new(state).ranked(test_layout, index, text, most)
    }

    /// Runs the whole suite and ranks suspects. `None` if cancelled.
    pub fn study(
        judge: &Judge<'_>,
        index: &CodeIndex,
        state: &State,
        text: &str,
        time: Duration,
        cancel: &Cancel,
    ) -> Result<Option<Self>> {
        let baseline = judge.baseline;
        judge.suite.warm(state, cancel)?;
        let report = match state.id() == baseline.state.id() {
            true => baseline.report.clone(),
            // A test that still hangs is already known to hang, so it gets a shorter timeout.
            false => judge.suite.run(
                state,
                &TestPlan::whole(baseline.timeouts.with_base_limit(TimeLimit::seconds(2, 6))),
                cancel,
            )?,
        };
        let is_red = |id: &&TestId| baseline.wants(id, &report) || baseline.keeps(id);
        let mut red: Vec<_> = report.failures().map(|(id, _)| id).filter(is_red).cloned().collect();
        red.sort_by_key(|id| report.tests[id].order);
        let mended = baseline.tally(&report).0.len();
        let mut analysis = Self { report, red, mended, ..Self::new(state) };
        let deadline = cancel.after(time);
        let (inputs, coverage) = std::thread::scope(|scope| {
            let inputs = scope.spawn(|| analysis.watch(judge, &deadline));
            let coverage = coverage::measure(&analysis, judge, index, &deadline);
            (inputs.join().unwrap_or(Ok(Inputs::default())), coverage)
        });
        analysis.inputs = inputs?;
        analysis.coverage = coverage?;
        let mut analysis = analysis.ranked(judge.test_layout, index, text, MOST_SUSPECTS);
        analysis.add_variables(judge, index);
        Ok((!cancel.is_cancelled()).then_some(analysis))
    }

    pub(crate) fn plan<'a>(&self, judge: &Judge<'_>, tests: impl Iterator<Item = &'a TestId>) -> TestPlan {
        let quick = TimeLimit { cpu: Duration::from_millis(200), wall: Duration::from_secs(2) };
        let plan = TestPlan::only(
            tests.cloned(),
            judge.baseline.timeouts.with_base_limit(quick).with_timings_from(&self.report),
        );
        TestPlan { tests: plan.tests.filter(|_| judge.baseline.independent), ..plan }
    }

    /// Records what the red tests load and read. They run alone, so that nothing that other tests read is included.
    fn watch(&self, judge: &Judge<'_>, cancel: &Cancel) -> Result<Inputs> {
        let ends = |id: &&TestId| {
            !matches!(self.report.failure(id).map(|failure| failure.kind), Some(FailureKind::Hung { .. }))
        };
        let red: Vec<_> = self.red.iter().filter(ends).take(FIRST_RED).collect();
        if red.is_empty() {
            return Ok(Inputs::default());
        }
        let mut inputs = judge.suite.watch(&self.state, self.plan(judge, red.into_iter()), cancel)?;
        // Lock files and tool settings are read by the tools, not by the code under test.
        let of_tools = LANGUAGES
            .iter()
            .flat_map(|language| [language.manifests.lock_files, language.manifests.tool_files])
            .flatten();
        let of_tools: Vec<_> = of_tools.chain([&".git"]).collect();
        let is_of_tools = |path: &RepoPath| of_tools.iter().any(|start| path.file_name().starts_with(**start));
        inputs.files.retain(|path| !judge.test_layout.is_configuration(path) && !is_of_tools(path));
        Ok(inputs)
    }

    /// Adds the environment variables that the top suspects mention. Only Python's runners report which ones the tests
    /// really read.
    fn add_variables(&mut self, judge: &Judge<'_>, index: &CodeIndex) {
        static READ: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r#"(?:process\.env(?:\.|\[["'])|(?:env::var(?:_os)?|Getenv|LookupEnv|System\.getenv)\(")([A-Za-z0-9_]+)"#;
            Regex::new(pattern).expect("a valid pattern")
        });
        for found in self.suspects.iter().take(10).filter_map(|suspect| index.find(&self.state, &suspect.node)) {
            for name in READ.captures_iter(found.source.text(found.node()).unwrap_or_default()) {
                self.inputs.variables.insert(name[1].into(), judge.suite.runner().spec().var(&name[1]).is_some());
            }
        }
    }

    fn ranked(self, test_layout: &TestLayout, index: &CodeIndex, text: &str, most: usize) -> Self {
        let green = self.report.green().filter_map(|id| self.coverage.named.get(id));
        let green = green.chain(&self.coverage.nameless).collect();
        let red = self.red_tests(self.red.iter());
        let opened = &self.inputs.files;
        let evidence =
            Evidence { red, green, opened, text, editable: &|path, node| test_layout.is_editable(path, node) };
        Self { suspects: rank(index, &self.state, &evidence, most), ..self }
    }

    /// Makes the nodes that differ from `start` the suspects. No test is red, so it is they that the judge objects to.
    pub(crate) fn suspect_edited_nodes(&mut self, index: &CodeIndex, start: &State) {
        self.suspects.clear();
        for found in self.state.hunks_to(start).iter().filter_map(|edit| edited_node(index, &self.state, edit)) {
            if self.suspect(&found.id()).is_none() {
                let signals = [(Signal::Edited, 1.0)].into();
                let outline = found.node().clone();
                self.suspects.push(RankedSuspect {
                    node: found.id(),
                    outline,
                    score: 1.0,
                    signals,
                    lines: Default::default(),
                });
            }
        }
        let is_code = |suspect: &RankedSuspect| suspect.outline.kind == NodeKind::Function;
        self.suspects.sort_by_key(|suspect| !is_code(suspect));
    }

    /// The user's text, combined with the red tests' failures.
    pub fn described(&self, text: &str) -> String {
        described(text, &self.red_tests(self.red.iter()))
    }

    pub(crate) fn suspect(&self, node: &NodeId) -> Option<&RankedSuspect> {
        self.suspects.iter().find(|suspect| suspect.node == *node)
    }

    pub(crate) fn has_coverage(&self) -> bool {
        self.red.iter().any(|id| self.coverage.named.get(id).is_some_and(|lines| !lines.is_empty()))
    }

    /// Whether a test runs any line of a node, or fails in it. `None` if the test has no coverage to tell by.
    pub(crate) fn reaches(&self, test: &TestId, found: &FoundNode) -> Option<bool> {
        let path = &found.source.path;
        let lines = &found.node().lines;
        let traced =
            |failure: &Failure| failure.frames.iter().any(|frame| frame.path == *path && lines.contains(&frame.line));
        if self.report.failure(test).is_some_and(traced) {
            return Some(true);
        }
        let covered = self.coverage.named.get(test).filter(|covered| !covered.is_empty())?;
        Some(covered.get(path).is_some_and(|run| run.iter().any(|line| lines.contains(&(*line as usize)))))
    }

    /// The red tests that may depend on a node: those that reach it, or all if it runs only while they load.
    pub(crate) fn red_for(&self, found: Option<&FoundNode>) -> Vec<&TestId> {
        let mut red: Vec<_> = self.red.iter().collect();
        if let Some(found) = found.filter(|found| red.iter().any(|id| self.reaches(id, found) == Some(true))) {
            red.retain(|id| self.reaches(id, found) != Some(false));
            red.sort_by_key(|id| self.reaches(id, found).is_none());
        }
        red
    }

    /// A quick sample of [`StateAnalysis::red_for`]. A candidate is tried on these tests first, and on the rest only if
    /// it shows promise.
    pub(crate) fn first_red_for(&self, found: Option<&FoundNode>) -> Vec<&TestId> {
        let cost = |id: &TestId| (self.report.tests[id].doc, self.report.tests[id].took.wall);
        let mut red = self.red_for(found);
        let (doc, took) = red.iter().map(|id| cost(id)).min().unwrap_or_default();
        red.retain(|id| cost(id) <= (doc, took * 2 + Duration::from_millis(100)));
        // The cases of one test tend to be adjacent, so sample evenly along the list.
        red.iter().copied().step_by(red.len().div_ceil(FIRST_RED).max(1)).collect()
    }

    pub(crate) fn red_tests<'a>(&'a self, ids: impl Iterator<Item = &'a TestId>) -> Vec<FailingTest<'a>> {
        static NONE: Lines = Lines::new();
        let test = |id: &'a TestId| {
            let result = self.report.tests.get(id)?;
            Some(FailingTest {
                id,
                failure: result.failure()?,
                place: result.place.as_ref(),
                covered: self.coverage.named.get(id).unwrap_or(&NONE),
                values: self.inputs.values.get(id).map_or("", String::as_str),
            })
        };
        ids.filter_map(test).collect()
    }
}
