use std::collections::BTreeSet;
use std::time::Duration;

use switchback_cancel::Cancel;
use switchback_error::Problem;
use switchback_events::{Digest, Failure, FailureKind, Finding, RepoPath, RepoPathBuf, TestId};
use switchback_languages::{Node, NodeKind, Source};
use switchback_runners::{Report, Suite, TestPlan, TestResult, TestStatus, TimeLimit, Timeouts};
use switchback_state::State;
use switchback_text as text;

use crate::JudgeError;
use crate::error::Result;

/// How long a test may run on the base before it counts as hung. A test that provably loops is stopped sooner, and a
/// test that is merely slow is cleared by [`Baseline::find_slow`].
const FIRST_HANG: TimeLimit = TimeLimit::seconds(10, 15);
const LATER_HANGS: TimeLimit = TimeLimit::seconds(1, 3);
const SET_UP: TimeLimit = TimeLimit::seconds(20, 30);
/// The timeout for a test that is rerun to see whether it hangs or is merely slow.
const SECOND_LOOK: Duration = Duration::from_secs(60);

/// The tests that the user wants mended.
#[derive(Debug, Clone, Default)]
pub struct Goal {
    /// Names of the tests to mend. If empty, every red test is to be mended.
    pub tests: Vec<String>,
    /// The timeout for each test, if the user has set one.
    pub timeout: Option<Duration>,
    /// Tests, and files of tests, that may stay red.
    pub excused: Vec<TestId>,
}

impl Goal {
    /// The plan for the first run of the suite on a base.
    pub fn first_run(&self) -> TestPlan {
        TestPlan::whole(match self.timeout.map(TimeLimit::from) {
            Some(time) => Timeouts::new(time, time, time),
            None => Timeouts::new(FIRST_HANG, LATER_HANGS, SET_UP),
        })
    }

    /// unittest prints the first line of a test's docstring in place of its name. This puts the names back.
    pub(crate) fn with_docstrings_resolved(&self, state: &State, report: &Report) -> Self {
        let resolve = |name: &String| {
            if report.tests.keys().any(|id| id.is_named_by(name)) {
                return vec![name.clone()];
            }
            let files: BTreeSet<_> =
                report.tests.values().filter_map(|result| Some(&result.place.as_ref()?.path)).collect();
            let functions: BTreeSet<_> = files.into_iter().flat_map(|path| documented_as(state, path, name)).collect();
            let has_it = |(id, result): &(&TestId, &TestResult)| {
                result
                    .place
                    .as_ref()
                    .is_some_and(|place| functions.contains(&(place.path.clone(), id.function_name().into())))
            };
            let tests: Vec<_> = report.tests.iter().filter(has_it).map(|(id, _)| id.to_string()).collect();
            if tests.is_empty() { vec![name.clone()] } else { tests }
        };
        Self { tests: self.tests.iter().flat_map(resolve).collect(), ..self.clone() }
    }
}

/// The path and the name of each function in a file that has `summary` as a line of its docstring.
fn documented_as(state: &State, path: &RepoPath, summary: &str) -> Vec<(RepoPathBuf, String)> {
    let bytes = state.read(path).filter(|bytes| text::decode(bytes).contains(summary));
    let Some(source) = bytes.and_then(|bytes| Source::parse(path, bytes)) else { return Vec::new() };
    let unquoted = |line: &str| line.trim().trim_matches(['"', '\'']).trim().to_owned();
    let has_summary =
        |node: &&Node| source.text(node).unwrap_or_default().lines().any(|line| unquoted(line) == unquoted(summary));
    let functions = source.nodes.iter().filter(|node| node.kind == NodeKind::Function);
    functions.filter(has_summary).map(|node| (path.to_owned(), node.name().to_owned())).collect()
}

/// How the suite behaves before any change.
#[derive(Clone)]
pub struct Baseline {
    pub state: State,
    pub report: Report,
    /// The red tests that a fix must turn green.
    pub targets: BTreeSet<TestId>,
    /// Tests that were red in one run and green in another. They prove nothing either way.
    pub flaky: BTreeSet<TestId>,
    /// Whether the project has had flaky tests, in this run or an earlier one.
    pub is_noisy: bool,
    /// Tests that are red because of the sandbox, each with the reason. No edit could mend them.
    pub blocked: Vec<(TestId, Problem)>,
    /// Whether the targets fail in the same way when they run without the other tests.
    pub independent: bool,
    /// Generous timeouts, for runs that decide a verdict.
    pub timeouts: Timeouts,
    /// The findings about old tests that a written one has changed. Any fix of this baseline needs review for them.
    pub changed_tests: Vec<Finding>,
    pub(crate) goal: Goal,
}

impl Baseline {
    /// Runs the suite on `state`, then reruns red tests to find out whether they are flaky or depend on other tests.
    /// Returns `None` if cancelled.
    pub fn measure(suite: &Suite, state: &State, goal: &Goal, cancel: &Cancel) -> Result<Option<Self>> {
        Self::after_run(suite, state, suite.run(state, &goal.first_run(), cancel)?, goal, cancel)
    }

    /// The rest of [`Baseline::measure`], given the `report` of [`Goal::first_run`].
    pub fn after_run(
        suite: &Suite,
        state: &State,
        report: Report,
        goal: &Goal,
        cancel: &Cancel,
    ) -> Result<Option<Self>> {
        if report.cancelled {
            return Ok(None);
        }
        let goal = &goal.with_docstrings_resolved(state, &report);
        check(&[&report], suite, goal)?;
        let mut baseline = Self::given(state, report, goal.first_run().timeouts, goal);
        let blame = |id: &TestId| Some((id.clone(), suite.blame(baseline.report.failure(id)?)?));
        baseline.blocked = baseline.targets.iter().filter_map(blame).collect();
        for (id, _) in &baseline.blocked {
            baseline.targets.remove(id);
        }

        let quick: Vec<_> = baseline.quick_targets().cloned().collect();
        if !quick.is_empty() {
            let plan = TestPlan::only(quick.clone(), baseline.timeouts.clone());
            let alone = suite.confirm(state, &plan, |report| baseline.fails_alike(report), cancel)?;
            if !baseline.fails_alike(&alone) {
                let again = suite.run(state, &TestPlan::whole(baseline.timeouts.clone()), cancel)?;
                baseline.flaky = quick.into_iter().filter(|id| again.passed(id)).collect();
                baseline.flaky.extend(baseline.report.green().filter(|id| again.failure(id).is_some()).cloned());
                baseline.targets.retain(|id| !again.passed(id));
                baseline.independent = baseline.fails_alike(&alone);
            }
        }
        Ok((!cancel.is_cancelled()).then_some(baseline))
    }

    /// The baseline of a project that has no tests yet.
    pub fn empty(state: &State) -> Self {
        Self::given(state, Report::default(), Timeouts::new(FIRST_HANG, LATER_HANGS, SET_UP), &Goal::default())
    }

    /// Makes a baseline from a single run of `state`, with no reruns to detect flaky tests.
    pub(crate) fn given(state: &State, report: Report, timeouts: Timeouts, goal: &Goal) -> Self {
        let state = state.clone();
        let timeouts = timeouts.with_timings_from(&report);
        let goal = goal.clone();

        let mut baseline = Self {
            state,
            report,
            targets: Default::default(),
            flaky: Default::default(),
            is_noisy: false,
            blocked: Default::default(),
            independent: true,
            timeouts,
            changed_tests: Vec::new(),
            goal,
        };
        let red = baseline.report.failures().map(|(id, _)| id);
        baseline.targets = red.filter(|id| baseline.is_asked_for(id, &baseline.report)).cloned().collect();
        baseline
    }

    /// The same baseline with other results. It has the targets that those have.
    pub(crate) fn with_report(&self, report: Report) -> Self {
        let mut targets = self.targets.clone();
        targets.retain(|id| report.tests.contains_key(id));
        Self { report, targets, ..self.clone() }
    }

    /// Lets every red test stay red, and returns them.
    pub fn excuse_red_tests(&mut self) -> Vec<TestId> {
        self.targets.clear();
        self.blocked.clear();
        let red = self.report.failures().map(|(id, _)| id.clone());
        self.goal.excused.extend(red);
        self.goal.excused.clone()
    }

    /// A hash of how each test ended. If it changes while the code does not, something outside the code has changed.
    pub fn digest(&self) -> Digest {
        let manner = |failure: &Failure| (failure.kind, failure.frames.first().cloned());
        let tests =
            self.report.tests.iter().map(|(id, result)| (id, self.targets.contains(id), result.failure().map(manner)));
        Digest::of(tests.map(|test| format!("{test:?}")))
    }

    /// The targets that are cheap enough to run again just to see whether they fail in the same way.
    pub fn quick_targets(&self) -> impl Iterator<Item = &TestId> {
        let plain = |id: &&TestId| self.report.failure(id).is_some_and(|failure| failure.kind == FailureKind::Failed);
        let took = |id: &TestId| self.report.tests[id].took.wall;
        let affordable =
            self.targets.iter().filter(plain).map(took).min().unwrap_or_default() + Duration::from_millis(500);
        let mut quick: Vec<_> = self.targets.iter().filter(plain).filter(|id| took(id) <= affordable).collect();
        quick.sort_by_key(|id| self.report.tests[id].order);
        quick.into_iter().take(100)
    }

    /// Whether each of the [`Baseline::quick_targets`] failed in `other` as in the whole suite: with the same kind of
    /// error, at the same place.
    pub fn fails_alike(&self, other: &Report) -> bool {
        let manner = |failure: &Failure| {
            let kind = failure.message.split([':', '\n', ' ']).next().unwrap_or_default().to_owned();
            // A runaway recursion overflows the stack wherever it happens to be.
            (failure.frames.first().filter(|_| kind != "RecursionError").cloned(), kind)
        };
        self.quick_targets().all(|id| self.report.failure(id).map(manner) == other.failure(id).map(manner))
    }

    /// Whether a fix must make this test of `report` pass: it is a target, or the goal covers it and it could not even
    /// start on the base.
    pub fn wants(&self, id: &TestId, report: &Report) -> bool {
        self.targets.contains(id) || !self.report.tests.contains_key(id) && self.is_asked_for(id, report)
    }

    /// Whether a fix must leave this test passing.
    pub fn keeps(&self, id: &TestId) -> bool {
        self.report.passed(id) && !self.flaky.contains(id)
    }

    /// Splits the wanted tests into `(mended, remaining)`, by whether they passed in `report`.
    pub fn tally(&self, report: &Report) -> (Vec<TestId>, Vec<TestId>) {
        let new = report.tests.iter().filter(|(id, result)| {
            !self.targets.contains(id) && self.wants(id, report) && result.status != TestStatus::Skipped
        });
        let counts = |id: &&TestId| self.targets.contains(id) || !report.tests[id].group || !report.passed(id);
        self.targets.iter().chain(new.map(|(id, _)| id)).filter(counts).cloned().partition(|id| report.passed(id))
    }

    /// The targets that count as hung only because they hit the default timeout. They may be merely slow.
    pub fn doubtful(&self) -> Vec<TestId> {
        let doubtful = |id: &&TestId| {
            self.report.failure(id).is_some_and(|failure| failure.kind == FailureKind::Hung { proven: false })
        };
        self.targets.iter().filter(doubtful).filter(|_| self.goal.timeout.is_none()).cloned().collect()
    }

    /// Reruns up to two [`Baseline::doubtful`] tests, one at a time, with a much longer timeout. If one finishes,
    /// returns that test and a goal with a longer timeout, with which to measure the baseline again.
    pub fn find_slow(&self, suite: &Suite, cancel: &Cancel) -> Result<Option<(TestId, Goal)>> {
        let long = SECOND_LOOK.into();
        // The first test to hang had the longest timeout, so later ones are more likely to be merely slow.
        let mut doubtful = self.doubtful();
        doubtful.sort_by_key(|id| std::cmp::Reverse(self.report.tests[id].order));
        for id in doubtful.into_iter().take(2) {
            let report =
                suite.run(&self.state, &TestPlan::only([id.clone()], Timeouts::new(long, long, long)), cancel)?;
            let ended =
                report.passed(&id) || report.failure(&id).is_some_and(|failure| failure.kind == FailureKind::Failed);
            if ended && !report.cancelled {
                let timeout = Some((report.elapsed * 3).max(FIRST_HANG.wall));
                return Ok(Some((id, Goal { timeout, ..self.goal.clone() })));
            }
        }
        Ok(None)
    }

    fn is_asked_for(&self, id: &TestId, report: &Report) -> bool {
        let known = |name: &String| self.report.tests.iter().any(|(id, result)| !result.group && id.is_named_by(name));
        // A named test that the report lacks may be in a file that fails to load.
        let may_hold = report.tests[id].group && !self.goal.tests.iter().all(known);
        (self.goal.tests.is_empty() || may_hold || self.goal.tests.iter().any(|name| id.is_named_by(name)))
            && !self.goal.excused.iter().any(|excused| id.is_named_by(excused.as_str()))
    }
}

/// Fails if `reports` together hold no tests, or lack a test that the goal names.
pub(crate) fn check(reports: &[&Report], suite: &Suite, goal: &Goal) -> Result<()> {
    let report = reports[0];
    if let Some(trouble) = report.trouble.as_ref().filter(|_| reports.iter().all(|report| report.trouble.is_some())) {
        return Err(JudgeError::NoReport(trouble.clone()));
    }
    let tests =
        || reports.iter().flat_map(|report| &report.tests).filter(|(_, result)| !result.group).map(|(id, _)| id);
    if reports.iter().all(|report| {
        report.trouble.is_some() || report.tests.values().any(|result| result.group && result.failure().is_some())
    }) {
        return Ok(());
    }
    if tests().next().is_none() {
        return Err(JudgeError::NoTests { command: suite.runner().spec().argv.join(" ") });
    }
    match goal.tests.iter().find(|name| !tests().any(|id| id.is_named_by(name))) {
        Some(name) => {
            let red = report.failures().map(|(test, _)| test.clone()).collect();
            Err(JudgeError::UnknownTest { name: name.clone(), red, all: tests().cloned().collect() })
        }
        None => Ok(()),
    }
}
