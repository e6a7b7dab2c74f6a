//! Background jobs: tool calls that continue after their request has been answered.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use switchback_cancel::Cancel;
use switchback_hints::{Error, Result};

use super::tools::Progress;
use crate::rpc::Call;

const MOST_RUNNING: usize = 8;
const MOST_KEPT: usize = 64;

#[derive(Default)]
pub(super) struct Jobs(Mutex<Vec<Arc<Job>>>);

struct Job {
    cancel: Cancel,
    job_progress: Mutex<JobProgress>,
}

#[derive(Default)]
struct JobProgress {
    /// The job's id, which is the stored run's id if there is one. Empty until the work has begun.
    id: String,
    phase: String,
    outcome: Option<Result<Value>>,
}

impl Jobs {
    pub(super) fn start<'s>(
        &self,
        call: &Call<'s, '_>,
        work: impl FnOnce(&Cancel, Progress<'_>) -> Result<Value> + Send + 's,
    ) -> Result<Value> {
        let job = Arc::new(Job { cancel: call.peer.ending.child(), job_progress: Mutex::default() });
        let mut all = self.0.lock();
        if all.iter().filter(|job| !job.is_over()).count() >= MOST_RUNNING {
            return Err(
                Error::new("8 calls are running in the background").hint("wait for one with `status`, or `cancel` one")
            );
        }
        all.iter().position(|job| job.is_over()).filter(|_| all.len() >= MOST_KEPT).map(|at| all.remove(at));
        all.push(job.clone());
        drop(all);
        let own = job.clone();
        let started = std::thread::Builder::new().stack_size(32 << 20).spawn_scoped(call.scope, move || {
            let progress = |run: Option<&str>, phase: &str| {
                let mut job_progress = own.job_progress.lock();
                job_progress.phase = phase.into();
                if job_progress.id.is_empty() {
                    job_progress.id = run.map_or_else(|| format!("job-{:08x}", fastrand::u32(..)), Into::into);
                }
            };
            let outcome = work(&own.cancel, &progress);
            own.job_progress.lock().outcome = Some(outcome);
        });
        started.map_err(|cause| Error::new("cannot start a thread").cause(cause))?;
        while !job.is_over() && job.job_progress.lock().id.is_empty() {
            std::thread::sleep(Duration::from_millis(2));
        }
        job.report()
    }

    /// Waits until the job ends or `wait` fires, and returns its result or its progress. With `stop`, the job is
    /// cancelled first. `None` if there is no such job.
    pub(super) fn status(&self, id: &str, stop: bool, wait: &Cancel) -> Option<Result<Value>> {
        let job = self.0.lock().iter().rfind(|job| !id.is_empty() && job.job_progress.lock().id == id)?.clone();
        if stop {
            job.cancel.cancel();
        }
        while !job.is_over() && !wait.is_cancelled() {
            std::thread::sleep(Duration::from_millis(20));
        }
        Some(job.report())
    }
}

impl Job {
    fn is_over(&self) -> bool {
        self.job_progress.lock().outcome.is_some()
    }

    fn report(&self) -> Result<Value> {
        let JobProgress { id, phase, outcome } = &*self.job_progress.lock();
        outcome.clone().unwrap_or_else(|| Ok(json!({ "run": id, "status": "running", "phase": phase })))
    }
}
