//! How far a long run of tests has come, and what has failed in it so far.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use parking_lot::Mutex;
use switchback_events::TestId;

const INTERVAL: Duration = Duration::from_secs(5);
const MOST_FAILURES: usize = 100;

/// What a runner says while it runs. Only Python's runners count their tests.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicUsize,
    /// 0 until the tests have been collected.
    planned: AtomicUsize,
    failures: Mutex<Vec<TestId>>,
}

impl Progress {
    pub fn planned(&self) -> Option<usize> {
        Some(self.planned.load(Ordering::Relaxed)).filter(|count| *count > 0)
    }

    /// The first tests, or files of tests, that seem to have failed. They are hints; only the report has results.
    pub fn failures(&self) -> Vec<TestId> {
        self.failures.lock().clone()
    }

    /// Calls `run`. Meanwhile `show` gets text such as `: 3 of 9 tests` every few seconds. It is empty while there
    /// are no counts.
    pub fn while_showing<T>(&self, show: &(dyn Fn(String) + Sync), run: impl FnOnce() -> T) -> T {
        let (running, ended) = channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let done = self.done.load(Ordering::Relaxed);
                    show(self.planned().map_or(String::new(), |all| format!(": {done} of {all} tests")));
                }
            });
            let result = run();
            drop(running);
            result
        })
    }

    /// Records that a process is about to run `count` tests. After a crash, another process runs those that are left.
    pub(crate) fn plan(&self, count: usize) {
        self.planned.store(self.done.load(Ordering::Relaxed) + count, Ordering::Relaxed);
    }

    pub(crate) fn note_failure(&self, id: TestId) {
        let mut failures = self.failures.lock();
        if failures.len() < MOST_FAILURES && !failures.contains(&id) {
            failures.push(id);
        }
    }

    pub(crate) fn count_one(&self) {
        self.done.fetch_add(1, Ordering::Relaxed);
    }
}
