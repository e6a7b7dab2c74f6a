//! How far a long run of tests has come.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(5);

/// Counts that a runner keeps up to date. Only Python's runners do.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicUsize,
    /// 0 until the tests have been collected.
    planned: AtomicUsize,
}

impl Progress {
    pub fn planned(&self) -> Option<usize> {
        Some(self.planned.load(Ordering::Relaxed)).filter(|count| *count > 0)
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

    pub(crate) fn count_one(&self) {
        self.done.fetch_add(1, Ordering::Relaxed);
    }
}
