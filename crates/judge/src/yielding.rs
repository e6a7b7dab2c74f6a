//! A long run that gives the cores up while something more urgent goes on, and then starts again.

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_runners::Report;

use crate::error::Result;

#[derive(Default)]
pub(crate) struct YieldingRun {
    /// Held during the urgent work.
    turn: Mutex<()>,
    attempt: Mutex<Cancel>,
}

impl YieldingRun {
    /// Calls `run` until it is not interrupted, or `stop` has fired.
    pub(crate) fn run(&self, stop: &Cancel, run: impl Fn(&Cancel) -> Result<Report>) -> Result<Report> {
        loop {
            let attempt = stop.child();
            let turn = self.turn.lock();
            *self.attempt.lock() = attempt.clone();
            drop(turn);
            let report = run(&attempt)?;
            if !report.cancelled || stop.is_cancelled() {
                return Ok(report);
            }
        }
    }

    pub(crate) fn interrupt_for<T>(&self, urgent: impl FnOnce() -> T) -> T {
        let _turn = self.turn.lock();
        self.attempt.lock().cancel();
        urgent()
    }
}
