use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use switchback_events::TestId;
use switchback_sandbox::{Exit, Limit, Process};

use crate::Report;

/// Which tests to run, and how.
#[derive(Debug, Clone)]
pub struct TestPlan {
    /// `None` is the whole suite. A group stands for its tests. Runners keep this order where they can.
    pub tests: Option<Vec<TestId>>,
    pub until: Until,
    pub mode: Mode,
    pub timeouts: Timeouts,
    /// Varies what the language leaves to chance, such as the order of a set, and unless it is 0 the order of chosen tests.
    pub seed: u32,
    /// Runs the whole suite in another order than its own, where the runner can.
    pub reorder: bool,
    /// Leaves out the files that git ignores, except for installed dependencies, as a fresh checkout does.
    pub without_ignored: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub enum Until {
    End,
    FirstHang,
    FirstFailure,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A new process, with full traces.
    Cold,
    /// Cold, and records the lines that each test runs.
    Cover,
    /// Any shortcut that the runner has. It can show that a state is no fix, never that it is one.
    Fast,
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
        }
    }

    pub fn only(tests: impl IntoIterator<Item = TestId>, timeouts: Timeouts) -> Self {
        Self { tests: Some(tests.into_iter().collect()), ..Self::whole(timeouts) }
    }

    pub(crate) fn is_over(&self, report: &Report) -> bool {
        match self.until {
            Until::End => false,
            Until::FirstHang => report.hung().next().is_some(),
            Until::FirstFailure => report.failures().next().is_some(),
        }
    }
}

/// How long something may take. CPU time catches an endless loop early, even on a busy machine; wall time catches
/// what waits for ever.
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

    /// This much, and several times what the same thing was seen to take.
    fn beyond(self, seen: Self) -> Self {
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
    /// For each test.
    pub test: TimeLimit,
    /// Replaces `test` once one has hung, since others are then likely to hang in the same place.
    pub after_hang: TimeLimit,
    /// For loading one file, and for fixtures.
    pub set_up: TimeLimit,
    seen: Arc<HashMap<TestId, TimeLimit>>,
    slowest_set_up: TimeLimit,
}

impl Timeouts {
    /// For a suite about which nothing is known.
    pub fn new(test: TimeLimit, after_hang: TimeLimit, set_up: TimeLimit) -> Self {
        Self { test, after_hang, set_up, seen: Arc::default(), slowest_set_up: TimeLimit::default() }
    }

    /// Adds several times what each test took in `report`.
    pub fn informed_by(self, report: &Report) -> Self {
        let ended = report.tests.iter().filter(|(_, result)| !result.was_cut_short());
        let seen = ended.map(|(id, result)| (id.clone(), result.took)).collect();
        Self { seen: Arc::new(seen), slowest_set_up: report.slowest_set_up, ..self }
    }

    /// The same knowledge, with `floor` as the least that anything gets.
    pub fn at_least(&self, floor: TimeLimit) -> Self {
        Self { test: floor, after_hang: floor, set_up: TimeLimit { cpu: floor.cpu * 4, ..floor }, ..self.clone() }
    }

    /// For tests that go by other names, or by none.
    pub(crate) fn renamed(&self, name: impl Fn(&TestId) -> Option<TestId>) -> Self {
        let seen = self.seen.iter().filter_map(|(id, took)| Some((name(id)?, *took))).collect();
        Self { seen: Arc::new(seen), ..self.clone() }
    }

    pub(crate) fn for_test(&self, test: &TestId, after_hang: bool) -> TimeLimit {
        let floor = if after_hang { self.after_hang } else { self.test };
        floor.beyond(self.seen(test))
    }

    pub(crate) fn for_set_up(&self) -> TimeLimit {
        self.set_up.beyond(self.slowest_set_up)
    }

    pub(crate) fn seen(&self, test: &TestId) -> TimeLimit {
        self.seen.get(test).copied().unwrap_or_default()
    }

    pub(crate) fn known(&self) -> impl Iterator<Item = &TestId> {
        self.seen.keys()
    }
}

/// Times one thing at a time in a running process.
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

    /// The limit that has been passed, if any.
    pub(crate) fn overrun(&self, process: &Process<'_>, allowance: TimeLimit) -> Option<Exit> {
        let took = self.read(process);
        let limit = (took.wall > allowance.wall).then_some(Limit::WallTime);
        limit.or((took.cpu > allowance.cpu).then_some(Limit::CpuTime)).map(Exit::Limit)
    }
}
