//! Stops work that is under way. Start at [`Cancel`].
//!
//! Invariant: a token that has fired stays cancelled.
//!
//! Internal to switchback; embed `switchback-workflows` instead.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A cancellation token. Everything that waits polls it at least every 50 ms.
#[derive(Debug, Clone, Default)]
pub struct Cancel {
    flag: Arc<AtomicBool>,
    deadline: Option<Instant>,
    parent: Option<Arc<Cancel>>,
}

#[derive(Debug, Clone, Copy, thiserror::Error)]
#[error("stopped before the answer was whole")]
pub struct Cancelled;

impl Cancel {
    /// Returns `value`, or an error if the token has fired, since the work that made it may then be incomplete.
    pub fn unless_cancelled<T>(&self, value: T) -> Result<T, Cancelled> {
        if self.is_cancelled() { Err(Cancelled) } else { Ok(value) }
    }

    pub fn cancel(&self) {
        self.flag.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.flag.load(Ordering::Relaxed)
            || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || self.parent.as_ref().is_some_and(|parent| parent.is_cancelled())
    }

    /// A token that fires with this one, and can also be cancelled alone.
    pub fn child(&self) -> Self {
        Self { parent: Some(Arc::new(self.clone())), ..Self::default() }
    }

    /// A child that also fires once `time` has passed.
    pub fn after(&self, time: Duration) -> Self {
        Self { deadline: Instant::now().checked_add(time), ..self.child() }
    }

    /// Sleeps for `time`, or until cancelled.
    pub fn sleep(&self, time: Duration) {
        self.after(time).wait_until(|| false);
    }

    /// Waits until `condition` holds, or until cancelled. Returns whether it holds.
    pub fn wait_until(&self, mut condition: impl FnMut() -> bool) -> bool {
        while !condition() {
            if self.is_cancelled() {
                return false;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        true
    }
}

/// Setting the flag cancels, so a signal handler can do it.
impl From<Arc<AtomicBool>> for Cancel {
    fn from(flag: Arc<AtomicBool>) -> Self {
        Self { flag, ..Self::default() }
    }
}
