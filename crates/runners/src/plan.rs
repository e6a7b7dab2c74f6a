use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use switchback_events::{RepoPath, RepoPathBuf, TestId};
use switchback_languages::{NodeKind, Source};
use switchback_sandbox::{Exit, Limit, Process};
use switchback_state::State;

use crate::{Progress, Report};

/// Which tests to run, and how.
#[derive(Debug, Clone)]
pub struct TestPlan {
    /// The tests to run, or `None` for the whole suite. A group's id selects all its tests. Runners keep this order
    /// where they can.
    pub tests: Option<Vec<TestId>>,
    pub until: Until,
    pub mode: Mode,
    pub timeouts: Timeouts,
    /// The seed for what the language leaves to chance, such as the iteration order of a set. A non-zero seed also
    /// shuffles the selected tests.
    pub seed: u32,
    /// Whether to run the whole suite in a different order than usual, if the runner can.
    pub reorder: bool,
    /// Leaves out the files that git ignores, except for installed dependencies, as a fresh checkout does.
    pub without_ignored: bool,
    /// Whether a run of the whole suite should differ from the user's command as little as it can, so that its exit
    /// status counts. The times of single tests may then be too long.
    pub as_typed: bool,
    /// Whether a [`Mode::Fast`] run may start a shortcut that first loads every test. A few runs do not win that time back.
    pub may_load_all: bool,
    /// What the whole suite is narrowed to. [`crate::Suite`] sets this and what follows.
    pub focus: Focus,
    /// Test files to collect even if the command does not select them. Only pytest's runner can.
    pub also: Vec<RepoPathBuf>,
    pub progress: Arc<Progress>,
}

/// A part of a suite. With no files and no tests, it is all of it.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Focus {
    pub files: Vec<RepoPathBuf>,
    /// The names of the test functions to leave out of those files, if the runner can.
    pub without: Vec<String>,
    /// Tests that are in focus beside those of `files`. A runner may run and report their neighbours too.
    #[serde(skip)]
    pub tests: Arc<[TestId]>,
}

impl Focus {
    pub fn is_whole(&self) -> bool {
        self.files.is_empty() && self.tests.is_empty()
    }

    /// The names of the test functions in focus. `None` if the whole suite is.
    pub(crate) fn functions(&self, state: &State) -> Option<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for source in self.files.iter().filter_map(|path| Source::parse(path, state.read(path)?)) {
            let tests = source.nodes.iter().filter(|node| node.test && node.kind == NodeKind::Function);
            names.extend(tests.map(|node| node.name().to_owned()).filter(|name| !self.without.contains(name)));
        }
        (!self.files.is_empty()).then_some(names)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub enum Until {
    End,
    FirstHang,
    FirstFailure,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Runs the tests in a new process, with full stack traces.
    Cold,
    /// Like `Cold`, and also records each test's line coverage.
    Cover,
    /// Uses any shortcut that the runner has. The result can rule a state out, but never prove that it is a fix.
    Fast,
    /// Like `Cold`, but the runner itself may be running already. The tests still get a new process or realm. It is for
    /// repeating a result that a cold run has given.
    Repeat,
    /// Like `Repeat`, for a test that hosts a driver. If a runner that is already running gives no report, no cold run
    /// takes its place, since that would start a second driver.
    Host,
    /// Like `Cold`, for marked code: tests or their files are kept apart, so that each leaves its own footprint.
    Trace,
}

impl Mode {
    /// Whether a runner that is already running may take the tests.
    pub(crate) fn may_be_warm(self) -> bool {
        matches!(self, Self::Fast | Self::Repeat | Self::Host)
    }
}

impl TestPlan {
    pub fn whole(timeouts: Timeouts) -> Self {
        Self {
            tests: None,
            until: Until::End,
            mode: Mode::Cold,
            timeouts,
            seed: 0,
            reorder: false,
            without_ignored: false,
            as_typed: false,
            may_load_all: true,
            focus: Focus::default(),
            also: Vec::new(),
            progress: Arc::default(),
        }
    }

    pub fn only(tests: impl IntoIterator<Item = TestId>, timeouts: Timeouts) -> Self {
        Self { tests: Some(tests.into_iter().collect()), ..Self::whole(timeouts) }
    }

    /// Whether the plan runs all that the user's command would.
    pub(crate) fn is_whole(&self) -> bool {
        self.tests.is_none() && self.focus.is_whole()
    }

    /// The file whose driver is to be started, if that is all that the plan asks for.
    pub(crate) fn driven_file(&self) -> Option<&RepoPath> {
        match self.tests.as_deref()? {
            [only] => only.driven_file(),
            _ => None,
        }
    }

    pub(crate) fn is_over(&self, report: &Report) -> bool {
        match self.until {
            Until::End => false,
            Until::FirstHang => report.hung().next().is_some(),
            Until::FirstFailure => report.failures().next().is_some(),
        }
    }
}

/// A timeout, in CPU time and wall time. CPU time catches an endless loop early, even on a busy machine; wall time
/// catches code that blocks forever.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct TimeLimit {
    pub cpu: Duration,
    pub wall: Duration,
}

impl TimeLimit {
    pub const fn seconds(cpu: u64, wall: u64) -> Self {
        Self { cpu: Duration::from_secs(cpu), wall: Duration::from_secs(wall) }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, wall: self.wall + other.wall }
    }

    pub(crate) fn max(self, other: Self) -> Self {
        Self { cpu: self.cpu.max(other.cpu), wall: self.wall.max(other.wall) }
    }

    /// Returns this limit plus five times `seen`, the time that the same work took before.
    fn extended_by(self, seen: Self) -> Self {
        Self { cpu: self.cpu + seen.cpu * 5, wall: self.wall + seen.wall * 5 }
    }
}

impl From<Duration> for TimeLimit {
    fn from(time: Duration) -> Self {
        Self { cpu: time, wall: time }
    }
}

#[derive(Debug, Clone)]
pub struct Timeouts {
    /// The timeout for each test.
    pub test: TimeLimit,
    /// Replaces `test` once one has hung, since others are then likely to hang in the same place.
    pub after_hang: TimeLimit,
    /// The timeout for loading one file, and for fixtures.
    pub set_up: TimeLimit,
    seen: Arc<HashMap<TestId, TimeLimit>>,
    slowest_set_up: TimeLimit,
}

impl Timeouts {
    /// Creates timeouts for a suite whose timings have not been measured yet.
    pub fn new(test: TimeLimit, after_hang: TimeLimit, set_up: TimeLimit) -> Self {
        Self { test, after_hang, set_up, seen: Arc::default(), slowest_set_up: TimeLimit::default() }
    }

    /// Uses the timings in `report` to extend each test's timeout by several times what the test took.
    pub fn with_timings_from(self, report: &Report) -> Self {
        let ended = report.tests.iter().filter(|(_, result)| !result.was_cut_short());
        let seen = ended.map(|(id, result)| (id.clone(), result.took)).collect();
        Self { seen: Arc::new(seen), slowest_set_up: report.slowest_set_up, ..self }
    }

    /// Returns timeouts that keep the measured timings, but start from `limit` instead of the configured limits.
    pub fn with_base_limit(&self, limit: TimeLimit) -> Self {
        Self { test: limit, after_hang: limit, set_up: TimeLimit { cpu: limit.cpu * 4, ..limit }, ..self.clone() }
    }

    /// Returns timeouts whose measured timings are keyed by `name(id)`. Tests for which that is `None` are dropped.
    pub(crate) fn renamed(&self, name: impl Fn(&TestId) -> Option<TestId>) -> Self {
        let seen = self.seen.iter().filter_map(|(id, took)| Some((name(id)?, *took))).collect();
        Self { seen: Arc::new(seen), ..self.clone() }
    }

    pub(crate) fn for_test(&self, test: &TestId, after_hang: bool) -> TimeLimit {
        let floor = if after_hang { self.after_hang } else { self.test };
        floor.extended_by(self.seen(test))
    }

    /// The timeout for some tests together.
    pub(crate) fn for_tests(&self, tests: &[TestId]) -> TimeLimit {
        tests.iter().fold(self.test, |limit, test| limit.extended_by(self.seen(test)))
    }

    pub(crate) fn for_set_up(&self) -> TimeLimit {
        self.set_up.extended_by(self.slowest_set_up)
    }

    pub(crate) fn seen(&self, test: &TestId) -> TimeLimit {
        self.seen.get(test).copied().unwrap_or_default()
    }

    pub(crate) fn known(&self) -> impl Iterator<Item = &TestId> {
        self.seen.keys()
    }
}

/// Measures the CPU time and wall time of one step of a running process.
pub(crate) struct Stopwatch {
    began: Instant,
    cpu: Duration,
}

impl Stopwatch {
    pub(crate) fn start(process: &Process<'_>) -> Self {
        Self { began: Instant::now(), cpu: process.cpu() }
    }

    pub(crate) fn read(&self, process: &Process<'_>) -> TimeLimit {
        TimeLimit { cpu: process.cpu() - self.cpu, wall: self.began.elapsed() }
    }

    /// Returns the limit of `allowance` that has been exceeded, if any.
    pub(crate) fn overrun(&self, process: &Process<'_>, allowance: TimeLimit) -> Option<Exit> {
        let took = self.read(process);
        let limit = (took.wall > allowance.wall).then_some(Limit::WallTime);
        limit.or((took.cpu > allowance.cpu).then_some(Limit::CpuTime)).map(Exit::Limit)
    }
}
