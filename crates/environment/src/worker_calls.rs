//! Logs and caches worker calls. Every metered call passes through here, so that none is paid for twice.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use switchback_cancel::Cancel;
use switchback_events::{Digest, Event, Exchange, NodeId, Origin, Phase};
use switchback_hints::Result;
use switchback_runners::ResultCache;
use switchback_sandbox::{Sandbox, View};
use switchback_state::{Base, Stat, State};
use switchback_workers::{CallOptions, Reply, TaskRequest, ViewProvider, Worker, WorkerAnswer, WorkerError};

use crate::StateExplorer;
use crate::request::RequestBuilder;
use crate::resume_cache::{self, ResumeCache};

pub struct WorkerCalls<'a> {
    /// The cache of replies, shared by all runs on this base.
    replies: ResultCache,
    /// The replies from earlier processes of this run, if it was resumed.
    pub resume_cache: Option<&'a ResumeCache>,
    /// Whether to ignore the cached `replies`.
    fresh: bool,
    pub(crate) seed: u64,
    /// The offset added to sample numbers, so that a second search from one state does not repeat the first.
    first_sample: AtomicU32,
    pub(crate) log: &'a (dyn Fn(Event) -> Result<()> + Sync),
}

/// A cached reply, with the hashes of the input files that the worker did not itself change. It is valid while those
/// files keep their hashes.
type CachedReply = (Vec<(PathBuf, Digest)>, Reply);

/// Identifies one call. `about` is a hash of everything that is sent, independent of the state's base. Each `sample` of
/// the same request has its own reply.
struct CallKey<'a> {
    state: &'a State,
    node: &'a NodeId,
    task: &'a str,
    about: Digest,
    sample: u32,
    text: &'a dyn Fn() -> String,
    explorer: Option<&'a StateExplorer<'a>>,
}

impl<'a> WorkerCalls<'a> {
    pub fn new(base: &Base, seed: u64, fresh: bool, log: &'a (dyn Fn(Event) -> Result<()> + Sync)) -> Self {
        let replies = ResultCache::open(&base.cache_dir.join("replies"), base.id);
        Self { replies, resume_cache: None, fresh, seed, first_sample: AtomicU32::new(0), log }
    }

    pub fn count_samples_from(&self, first: u32) {
        self.first_sample.store(first, Ordering::Relaxed);
    }

    /// Asks a worker to do a task about `node`. An agent works in a copy of `state`; other workers look around it
    /// through `explorer`, if there is one.
    pub fn task_request(
        &self,
        worker: &dyn Worker,
        (node, task_request, sample): (&NodeId, &TaskRequest<'_>, u32),
        (state, agent_sandbox, explorer): (&State, Option<&Sandbox>, Option<&StateExplorer<'_>>),
        cancel: &Cancel,
    ) -> Result<Reply> {
        let copy = AgentViews { state, sandbox: agent_sandbox };
        let TaskRequest { task, path, source, intent, context, diff, refusal, .. } = task_request;
        let task_request = TaskRequest { copy: Some(&copy), explorer: explorer.map(|it| it as _), ..*task_request };
        let about =
            Digest::of([*task, path, source, intent, context, diff, refusal, &format!("{:?}", state.changes())]);
        let text = &|| worker.preview_task(&task_request);
        let question = CallKey { state, node, task, about, sample, text, explorer };
        self.call(worker, &question, cancel, |call| worker.consult(&task_request, call)).map(|(answer, _)| answer)
    }

    /// Sends a worker the request that `builder` describes. Returns the reply, and which worker and call it came from.
    pub(crate) fn ask_about_node(
        &self,
        worker: &dyn Worker,
        builder: &RequestBuilder<'_>,
        sample: u32,
        cancel: &Cancel,
    ) -> Result<(Reply, Origin)> {
        let mut failures = Vec::new();
        let state = &builder.analysis.state;
        let node = &builder.node.id();
        let request = &builder.request_for(worker, &mut failures);
        let task = builder.task();
        let about = builder.digest();
        let text = &|| worker.preview(request);
        let explorer = Some(builder.explorer);
        self.call(worker, &CallKey { state, node, task, about, sample, text, explorer }, cancel, |call| {
            worker.propose(request, call)
        })
    }

    fn call(
        &self,
        worker: &dyn Worker,
        &CallKey { state, node, task, about, sample, text, explorer }: &CallKey<'_>,
        cancel: &Cancel,
        ask: impl FnOnce(&CallOptions<'_>) -> WorkerAnswer,
    ) -> Result<(Reply, Origin)> {
        let sample = sample + self.first_sample.load(Ordering::Relaxed);
        let seed = Digest::of([self.seed.to_string(), node.to_string(), sample.to_string()]).number();
        // An error from `note` can be ignored here: if the log cannot be written, the call fails further down.
        let call = CallOptions { sample, seed, cancel, say: &|text| _ = self.note(text), patience: None };
        let mut origin = Origin { worker: worker.name().into(), ..Origin::default() };
        if !worker.is_metered() {
            return Ok((ask(&call).reply, origin));
        }
        let (identity, inputs) = worker.identity();
        let id = Digest::of([format!("{} {about} {seed}", worker.name())]);
        let key = Digest::of([format!("{identity} {id} {}", env!("CARGO_PKG_VERSION"))]);
        let is_unchanged = |(path, was): &(PathBuf, Digest)| content(path) == *was;
        let recorded = || {
            self.replies.recall::<CachedReply>(key).filter(|(inputs, _)| !self.fresh && inputs.iter().all(is_unchanged))
        };
        let recalled = self
            .resume_cache
            .and_then(|resume_cache| resume_cache.reply(id, state, node))
            .or_else(|| recorded().map(|(_, reply)| reply));
        let cached = recalled.is_some();
        let mut is_final = true;
        let WorkerAnswer { reply, tokens, cost } = match recalled {
            Some(reply) => reply.into(),
            None if self.resume_cache.is_some_and(|resume_cache| !resume_cache.take_a_call()) => {
                Reply::Unaffordable.into()
            }
            None => {
                (self.log)(Event::Phase { phase: Phase::Asking(format!("{} about {node}", worker.name())) })?;
                let before: Vec<_> = inputs.into_iter().map(|path| (path.clone(), content(&path))).collect();
                let answer = ask(&call);
                // A fault that cost nothing may be temporary, and so may one that came as the run ended. Neither is cached.
                is_final = match answer.reply {
                    Reply::Fault(_) => answer.tokens > 0 && !cancel.is_cancelled(),
                    Reply::Fatal(_) | Reply::Unaffordable => false,
                    _ => true,
                };
                if is_final {
                    self.replies
                        .remember(key, &(before.into_iter().filter(is_unchanged).collect::<Vec<_>>(), &answer.reply));
                }
                answer
            }
        };
        let fault = match &reply {
            Reply::Unaffordable => return Ok((reply, origin)),
            Reply::Fault(error) | Reply::Fatal(error) => Some(error.clone()),
            _ => None,
        };
        let files = resume_cache::files_of(&reply, state, node);
        let kept = serde_json::json!(is_final.then_some(&reply));
        let lookups = explorer.map(StateExplorer::take_records).unwrap_or_default();
        let exchange = Some(Exchange { id, task: task.into(), request: text(), reply: kept, files, lookups });
        (self.log)(Event::Called {
            worker: worker.name().into(),
            node: node.clone(),
            tokens,
            cost,
            fault,
            cached,
            exchange,
        })?;
        origin.call = Some(id);
        Ok((reply, origin))
    }

    pub fn note(&self, text: String) -> Result<()> {
        (self.log)(Event::Note { text })
    }
}

struct AgentViews<'a> {
    state: &'a State,
    sandbox: Option<&'a Sandbox>,
}

impl ViewProvider for AgentViews<'_> {
    fn view(&self) -> Result<View<'_>, WorkerError> {
        Ok(self.sandbox.ok_or(WorkerError::NoAgentSandbox)?.view(self.state, None)?)
    }
}

fn content(path: &Path) -> Digest {
    if path.metadata().is_ok_and(|metadata| metadata.len() < 1 << 20) {
        Digest::of(std::fs::read(path))
    } else {
        Digest::of([format!("{:?}", path.canonicalize().ok().and_then(|real| Stat::at(&real)))])
    }
}
