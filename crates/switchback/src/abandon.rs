//! Stops at once on a signal, for work that runs no test and keeps nothing.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use switchback_workflows::{Cancel, Error, Result};

use crate::on_interrupt;

/// The stack size of the worker thread. It is large because syntax trees can be deep.
const STACK: usize = 32 << 20;

/// Runs `work` on its own thread, which is abandoned if a signal arrives first. The process then ends.
pub(crate) fn on_signal<T: Send + 'static>(work: impl FnOnce(&Cancel) -> Result<T> + Send + 'static) -> Result<T> {
    let cancel = on_interrupt()?;
    let (sender, receiver) = mpsc::channel();
    let for_work = cancel.clone();
    std::thread::Builder::new()
        .stack_size(STACK)
        .spawn(move || sender.send(work(&for_work)).is_ok())
        .map_err(|cause| Error::new("cannot start a thread").cause(cause))?;
    loop {
        match receiver.recv_timeout(Duration::from_millis(50)) {
            _ if cancel.is_cancelled() => {
                return Err(Error::new("interrupted before there was a verdict").hint("run it again"));
            }
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::new("the judge broke").hint("please report this, with the patch"));
            }
        }
    }
}
