//! Every metered call passes through here, to be logged and to be paid for only once.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use switchback_events::{Cancel, Digest, Error, Event, NodeId, Result};
use switchback_runners::Results;
use switchback_sandbox::{Sandbox, View};
use switchback_state::{Base, Stat, State};
use switchback_workers::{Answer, Call, Errand, Lender, Reply, Worker};

pub struct Desk<'a> {
    replies: Results,
    /// Recorded replies are not used.
    fresh: bool,
    pub(crate) seed: u64,
    /// Samples are counted from here, so that a second search from one state does not repeat the first.
    first_sample: AtomicU32,
    pub(crate) log: &'a (dyn Fn(Event) -> Result<()> + Sync),
}

/// A reply, after the files that the worker had at hand and did not itself change.
type Recorded = (Vec<(PathBuf, Digest)>, Reply);

impl<'a> Desk<'a> {
    pub fn new(base: &Base, seed: u64, fresh: bool, log: &'a (dyn Fn(Event) -> Result<()> + Sync)) -> Self {
        let replies = Results::open(&base.workshop.join("replies"), base.id);
        Self { replies, fresh, seed, first_sample: AtomicU32::new(0), log }
    }

    pub fn count_samples_from(&self, first: u32) {
        self.first_sample.store(first, Ordering::Relaxed);
    }

    /// One worker's answer to an errand about `node`. An agent works on it in a copy of `state`.
    pub fn errand(
        &self,
        worker: &dyn Worker,
        (node, errand, sample): (&NodeId, &Errand<'_>, u32),
        (state, guests): (&State, Option<&Sandbox>),
        cancel: &Cancel,
    ) -> Result<Reply> {
        let (copy, Errand { task, path, source, intent, context, .. }) = (Guest(state, guests), errand);
        let errand = Errand { copy: Some(&copy), ..*errand };
        let request = Digest::of([*task, path, source, intent, context, &state.id().0.to_string()]);
        self.call(worker, (node, request, sample), cancel, |call| worker.consult(&errand, call))
    }

    /// `request` names all that `ask` sends. Each sample of it has a reply of its own.
    pub(crate) fn call(
        &self,
        worker: &dyn Worker,
        (node, request, sample): (&NodeId, Digest, u32),
        cancel: &Cancel,
        ask: impl FnOnce(&Call<'_>) -> Answer,
    ) -> Result<Reply> {
        let sample = sample + self.first_sample.load(Ordering::Relaxed);
        let seed = Digest::of([self.seed.to_string(), node.to_string(), sample.to_string()]).number();
        // A log that cannot be written fails the call a few lines on.
        let call = Call { sample, seed, cancel, say: &|text| _ = self.note(text) };
        if !worker.is_metered() {
            return Ok(ask(&call).reply);
        }
        let (identity, files) = worker.identity();
        let key = Digest::of([format!("{identity} {request} {seed} {}", env!("CARGO_PKG_VERSION"))]);
        let holds = |(path, was): &(PathBuf, Digest)| content(path) == *was;
        let recalled =
            self.replies.recall::<Recorded>(key).filter(|(inputs, _)| !self.fresh && inputs.iter().all(holds));
        let cached = recalled.is_some();
        let Answer { reply, tokens, cost } = match recalled {
            Some((_, reply)) => reply.into(),
            None => {
                (self.log)(Event::Phase { text: format!("asking {} about {node}", worker.name()) })?;
                let before: Vec<_> = files.into_iter().map(|path| (path.clone(), content(&path))).collect();
                let answer = ask(&call);
                // A fault that cost nothing may be gone next time.
                if answer.tokens > 0 || !matches!(answer.reply, Reply::Fault(_) | Reply::Fatal(_) | Reply::Unaffordable)
                {
                    self.replies.remember(key, &(before.into_iter().filter(holds).collect::<Vec<_>>(), &answer.reply));
                }
                answer
            }
        };
        let fault = match &reply {
            Reply::Unaffordable => return Ok(reply),
            Reply::Fault(error) | Reply::Fatal(error) => Some(error.clone()),
            _ => None,
        };
        (self.log)(Event::Called { worker: worker.name().into(), node: node.clone(), tokens, cost, fault, cached })?;
        Ok(reply)
    }

    pub(crate) fn note(&self, text: String) -> Result<()> {
        (self.log)(Event::Note { text })
    }
}

struct Guest<'a>(&'a State, Option<&'a Sandbox>);

impl Lender for Guest<'_> {
    fn view(&self) -> Result<View<'_>> {
        self.1.ok_or_else(|| Error::new("there is no sandbox for agents"))?.view(self.0, None)
    }
}

fn content(path: &Path) -> Digest {
    match path.metadata().is_ok_and(|it| it.len() < 1 << 20) {
        true => Digest::of(std::fs::read(path)),
        false => Digest::of([format!("{:?}", path.canonicalize().ok().and_then(|it| Stat::at(&it)))]),
    }
}
