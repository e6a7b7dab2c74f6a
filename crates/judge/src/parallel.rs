//! Makes several runs at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::ScopedJoinHandle;

use switchback_error::SystemError;

use crate::error::Result;

/// How many runs of tests go on at once. Each may have a runner and services of its own, so more would take much memory.
pub(crate) fn width() -> usize {
    std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 4)
}

pub(crate) fn join<T>(thread: ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().unwrap_or_else(|_| Err(SystemError::new("a thread of the judge has panicked").into()))
}

/// Runs two closures in parallel, and returns both results.
pub(crate) fn both<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        let first = first();
        let second = join(second);
        Ok((first?, second?))
    })
}

/// Calls `run` with each number below `count`, [`width`] at a time, and returns the results in that order.
pub(crate) fn times<T: Send>(count: usize, run: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let work = || -> Result<Vec<_>> {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        numbers.take_while(|number| *number < count).map(|number| Ok((number, run(number)?))).collect()
    };
    let shares: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..width().min(count)).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(join).collect()
    });
    let mut results = Vec::new();
    for share in shares {
        results.extend(share?);
    }
    results.sort_by_key(|(number, _)| *number);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
