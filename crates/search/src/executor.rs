//! Runs actions in parallel, and returns their steps in the order in which they were launched.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::Scope;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use switchback_cancel::Cancel;
use switchback_environment::{Env, Step};
use switchback_events::Action;
use switchback_hints::{Error, Result};

use crate::{Budget, Tuning};

/// A call that takes longer than this leaves the ordered queue and returns whenever it is done, so that it does not
/// hold up other steps.
const PROMPT: Duration = Duration::from_secs(2);
const CALLING: usize = 2;

type ExecutorJob<'a> = Box<dyn FnOnce() + Send + 'a>;

pub(crate) struct Executor<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    env: &'env dyn Env,
    /// The cancellation tokens for exploring, for judging and for calls, in that order. All fire when the executor is
    /// dropped.
    cancel: [Cancel; 3],
    jobs: Sender<ExecutorJob<'scope>>,
    in_order: VecDeque<Launched>,
    late: Vec<Launched>,
    room: usize,
    /// The number of metered actions launched so far.
    pub(crate) calls: usize,
}

struct Launched {
    result: Receiver<Result<Step>>,
    /// For a call, the time at which it leaves the ordered queue.
    due: Option<Instant>,
}

impl<'scope, 'env> Executor<'scope, 'env> {
    pub(crate) fn new(scope: &'scope Scope<'scope, 'env>, env: &'env dyn Env, budget: &Budget, tuning: Tuning) -> Self {
        let (jobs, queue) = channel::<ExecutorJob<'scope>>();
        let queue = Arc::new(Mutex::new(queue));
        for queue in std::iter::repeat_n(queue, tuning.jobs) {
            scope.spawn(move || {
                for job in std::iter::from_fn(|| queue.lock().recv().ok()) {
                    job();
                }
            });
        }
        // Quick steps vary a lot in length, and a longer queue keeps every job busy behind a slow one.
        let room = if tuning.jobs == 1 || tuning.slow_steps { tuning.jobs } else { tuning.jobs * 8 };
        let cancel = [budget.looking.child(), budget.deadline.child(), budget.looking.child()];
        Self { scope, env, cancel, jobs, in_order: VecDeque::new(), late: Vec::new(), room, calls: 0 }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.in_order.len() < self.room
    }

    /// Cancels the metered calls. The other actions keep running.
    pub(crate) fn cancel_metered_calls(&mut self) {
        self.cancel[CALLING].cancel();
        self.late.clear();
        self.in_order.retain(|launched| launched.due.is_none());
    }

    pub(crate) fn launch(&mut self, action: Action) {
        let env = self.env;
        let is_call = self.env.is_metered(&action);
        let is_verdict = matches!(action, Action::Submit { .. });
        let cancel = self.cancel[if is_call { CALLING } else { is_verdict.into() }].clone();
        let (done, result) = channel();
        // Nobody waits for the result once the search is over.
        let job = move || drop(done.send(env.step(&action, &cancel)));
        // A call mostly waits, and a verdict should not queue, so each gets its own thread outside the pool.
        if is_call || is_verdict {
            drop(self.scope.spawn(job))
        } else {
            drop(self.jobs.send(Box::new(job)))
        }
        self.calls += usize::from(is_call);
        self.in_order.push_back(Launched { result, due: is_call.then(|| Instant::now() + PROMPT) });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.in_order.is_empty() && self.late.is_empty()
    }

    /// Waits for a step. `None` if a slow call has left the queue, which makes room for another action.
    pub(crate) fn next_step(&mut self) -> Result<Option<Step>> {
        while !self.is_empty() {
            for index in 0..self.late.len() {
                if let Some(step) = self.late[index].wait(Duration::ZERO) {
                    self.late.remove(index);
                    return step.map(Some);
                }
            }
            let Some(first) = self.in_order.front() else {
                std::thread::sleep(Duration::from_millis(5));
                continue;
            };
            if let Some(step) = first.wait(Duration::from_millis(20)) {
                self.in_order.pop_front();
                return step.map(Some);
            }
            if let Some(call) = self.in_order.pop_front_if(|first| first.due.is_some_and(|due| due < Instant::now())) {
                self.late.push(call);
                break;
            }
        }
        Ok(None)
    }
}

impl Launched {
    fn wait(&self, time: Duration) -> Option<Result<Step>> {
        match self.result.recv_timeout(time) {
            Ok(step) => Some(step),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Err(Error::new("a step ended without a result"))),
        }
    }
}

impl Drop for Executor<'_, '_> {
    fn drop(&mut self) {
        self.cancel.iter().for_each(Cancel::cancel);
    }
}
