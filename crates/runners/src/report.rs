use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchback_error::Problem;
use switchback_events::{Ending, Failure, FailureKind, Frame, RepoPathBuf, TestId};
use switchback_instrument::Record;
use switchback_sandbox::{Exit, Limit};

use crate::TimeLimit;

/// Line numbers for each file, keyed by its path relative to the repository root.
pub type Lines = BTreeMap<RepoPathBuf, Vec<u32>>;

/// The results of one test run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub tests: BTreeMap<TestId, TestResult>,
    /// Why the runner reported no results, if that happened. On the base, this ends the run.
    pub trouble: Option<Problem>,
    /// Whether the run was cancelled, in which case its results mean nothing.
    pub cancelled: bool,
    /// Whether the user's command ran in full, with only a reporter added, and exited with 0.
    pub command_succeeded: bool,
    /// Files and folders of the base that the tests wrote.
    pub written: Vec<RepoPathBuf>,
    pub elapsed: Duration,
    /// The longest that one file took to load, or one test's fixtures to run.
    pub slowest_set_up: TimeLimit,
    /// What the tests depended on. Empty unless the run was made by [`crate::Suite::watch`].
    #[serde(skip)]
    pub inputs: Inputs,
    /// The files that were opened in a [`crate::Mode::Trace`], if the system could list them.
    #[serde(skip)]
    pub opened: Option<Vec<RepoPathBuf>>,
}

/// The inputs that tests were observed to use.
#[derive(Debug, Clone, Default)]
pub struct Inputs {
    /// The files that they loaded or read.
    pub files: BTreeSet<RepoPathBuf>,
    /// The environment variables that they read, and whether each is set.
    pub variables: BTreeMap<String, bool>,
    /// For each failed test, the values of the variables at the failure, as text.
    pub values: BTreeMap<TestId, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TestResult {
    pub status: TestStatus,
    /// Whether this is a group, which stands for the loading or building of many tests and is not counted as a test.
    pub group: bool,
    /// Where the test is defined, if that is known.
    pub place: Option<Frame>,
    /// Whether this is a doc test, in which case its file is not a test file.
    pub doc: bool,
    pub took: TimeLimit,
    /// The test's position in the run.
    pub order: usize,
    pub covered: Lines,
    /// What instrumented code recorded during the test. See [`crate::Runner::directly_recorded_language`].
    #[serde(skip)]
    pub records: Vec<Record>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TestStatus {
    Passed,
    /// Skipped, ignored or expected to fail.
    Skipped,
    Failed(Failure),
}

impl Report {
    /// Adds a result under a unique id: the second test with the same name becomes `NAME[#2]`. A group that is reported
    /// twice keeps its failure.
    pub(crate) fn record(&mut self, name: TestId, result: TestResult) {
        let mut id = name.clone();
        let mut number = 1;
        while !result.group && self.tests.get(&id).is_some_and(|known| !known.group) {
            number += 1;
            id = name.numbered(number);
        }
        if self.failure(&id).is_none() {
            self.tests.insert(id, TestResult { order: self.tests.len(), ..result });
        }
    }

    /// Adds the results of another run, for the tests that this one lacks or that failed there.
    pub(crate) fn merge(&mut self, other: Self) {
        let mut results = Vec::from_iter(other.tests);
        results.sort_by_key(|(_, result)| result.order);
        for (id, result) in results {
            let order = self.tests.get(&id).map_or(self.tests.len(), |known| known.order);
            if !self.tests.contains_key(&id) || result.failure().is_some() {
                self.tests.insert(id, TestResult { order, ..result });
            }
        }
        self.trouble = self.trouble.take().or(other.trouble);
        self.slowest_set_up = self.slowest_set_up.max(other.slowest_set_up);
    }

    /// The same report with only the tests that are `wanted`.
    pub fn only(&self, wanted: impl Fn(&TestId) -> bool) -> Self {
        let mut narrowed = self.clone();
        narrowed.tests.retain(|id, _| wanted(id));
        narrowed
    }

    pub fn passed(&self, id: &TestId) -> bool {
        self.tests.get(id).is_some_and(|result| result.status == TestStatus::Passed)
    }

    pub fn failure(&self, id: &TestId) -> Option<&Failure> {
        self.tests.get(id)?.failure()
    }

    pub fn failures(&self) -> impl Iterator<Item = (&TestId, &Failure)> {
        self.tests.iter().filter_map(|(id, result)| Some((id, result.failure()?)))
    }

    pub fn hung(&self) -> impl Iterator<Item = (&TestId, &Failure)> {
        self.failures().filter(|(_, failure)| matches!(failure.kind, FailureKind::Hung { .. }))
    }

    /// Every test, without groups.
    pub fn test_ids(&self) -> impl Iterator<Item = &TestId> {
        self.tests.iter().filter(|(_, result)| !result.group).map(|(id, _)| id)
    }

    /// The tests that passed, without groups.
    pub fn green(&self) -> impl Iterator<Item = &TestId> {
        self.tests.iter().filter(|(_, result)| result.status == TestStatus::Passed && !result.group).map(|(id, _)| id)
    }
}

impl TestResult {
    pub(crate) fn new(status: TestStatus) -> Self {
        Self {
            status,
            group: false,
            place: None,
            doc: false,
            took: TimeLimit::default(),
            order: 0,
            covered: Lines::new(),
            records: Vec::new(),
        }
    }

    pub(crate) fn group(status: TestStatus) -> Self {
        Self { group: true, ..Self::new(status) }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.status {
            TestStatus::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    /// Whether the test hung or crashed. If so, the time that it took says nothing about the time that it needs.
    pub(crate) fn was_cut_short(&self) -> bool {
        self.failure().is_some_and(|failure| matches!(failure.kind, FailureKind::Hung { .. } | FailureKind::Crashed))
    }
}

/// The failure of the test that was running when its process ended.
pub(crate) fn cut_short(exit: Exit, took: TimeLimit, last_words: &str) -> Failure {
    let (kind, what) = match exit {
        Exit::Limit(Limit::WallTime | Limit::CpuTime) => {
            (FailureKind::Hung { proven: false }, format!("still running after {:.1} s", took.wall.as_secs_f64()))
        }
        _ => (FailureKind::Crashed, format!("the test's process {exit}")),
    };
    let ending = match exit {
        Exit::Code(0) => Ending::Success,
        Exit::Limit(_) => Ending::Limit,
        _ => Ending::Error,
    };
    let message = format!("{what}\n{}", switchback_text::cut(last_words.trim(), 3000));
    Failure { ending: Some(ending), ..Failure::new(kind, message.trim_end()) }
}
