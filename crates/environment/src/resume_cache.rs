//! The replies and failed proposals from earlier processes of a resumed run. They are read from the log, so they
//! survive even if every cache is cleared.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Deserialize;
use switchback_events::{Action, Digest, Event, Exchange, NodeId, ProposalId};
use switchback_state::State;
use switchback_workers::Reply;

use crate::{Miss, Outcome};

#[derive(Default)]
pub struct ResumeCache {
    exchanges: HashMap<Digest, Exchange>,
    /// The proposals that failed and whose state was not kept.
    misses: HashMap<ProposalId, Miss>,
    calls_left: AtomicUsize,
}

impl ResumeCache {
    /// `calls_left` is how many more calls the budget allows.
    pub fn new(calls_left: usize) -> Self {
        Self { calls_left: calls_left.into(), ..Self::default() }
    }

    pub fn absorb(&mut self, event: Event) {
        match event {
            Event::Called { exchange: Some(exchange), .. } => {
                self.exchanges
                    .insert(exchange.id, Exchange { request: String::new(), lookups: Vec::new(), ..exchange });
            }
            Event::Step { action: Action::Apply { proposal }, record, .. } => {
                if let Ok(Outcome::Failed(miss @ Miss { state: None, .. })) = serde_json::from_value(record) {
                    self.misses.insert(proposal, miss);
                }
            }
            _ => {}
        }
    }

    /// The logged reply to request `id`, if the node's file and the files that the reply edits are unchanged. Changes
    /// to other files do not matter.
    pub(crate) fn reply(&self, id: Digest, state: &State, node: &NodeId) -> Option<Reply> {
        let exchange = self.exchanges.get(&id)?;
        Reply::deserialize(&exchange.reply).ok().filter(|reply| files_of(reply, state, node) == exchange.files)
    }

    /// The logged failure of a proposal. A proposal's id depends on its base, so changing the work tree invalidates it.
    pub(crate) fn miss(&self, proposal: ProposalId) -> Option<Miss> {
        self.misses.get(&proposal).cloned()
    }

    pub(crate) fn take_a_call(&self) -> bool {
        self.calls_left.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
    }
}

/// A hash of the contents, in `state`, of the node's file and of the files that the reply edits.
pub(crate) fn files_of(reply: &Reply, state: &State, node: &NodeId) -> Digest {
    let proposals = if let Reply::Proposals(all) = reply { &all[..] } else { &[] };
    let edited = proposals.iter().flat_map(|proposal| &proposal.edits).map(|edit| &edit.path);
    Digest::of(edited.chain([&node.path]).map(|path| state.read(path).unwrap_or_default()))
}
