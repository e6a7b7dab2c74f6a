//! The build caches of one suite. Each serves the state that was built and its descendants, and no other.

use parking_lot::Mutex;
use switchback_sandbox::Cache;
use switchback_state::State;

pub(crate) struct BuildCaches {
    base: Cache,
    /// The caches of other states, each with its size in bytes, from least to most recently used.
    others: Mutex<Vec<(Cache, u64)>>,
}

impl BuildCaches {
    pub(crate) fn new(base: Cache) -> Self {
        Self { base, others: Mutex::default() }
    }

    pub(crate) fn base(&self) -> &Cache {
        &self.base
    }

    /// Returns the cache that was added for exactly this state, if any.
    pub(crate) fn of(&self, state: &State) -> Option<Cache> {
        let mut others = self.others.lock();
        let index = others.iter().position(|(cache, _)| cache.state().id() == state.id())?;
        others[index..].rotate_left(1);
        others.last().map(|(cache, _)| cache.clone())
    }

    /// The cache of `state`, or else of its nearest ancestor that has one.
    pub(crate) fn nearest(&self, state: &State) -> Cache {
        let mut others = self.others.lock();
        let index = state
            .lineage()
            .find_map(|ancestor| others.iter().position(|(cache, _)| cache.state().id() == ancestor.id()));
        let Some(index) = index else { return self.base.clone() };
        others[index..].rotate_left(1);
        others[others.len() - 1].0.clone()
    }

    /// Adds `cache`, then evicts the least recently used caches until the total is at most `bound` bytes. The base's
    /// cache does not count.
    pub(crate) fn add(&self, cache: Cache, bound: u64) {
        let bytes = cache.bytes();
        let mut others = self.others.lock();
        others.push((cache, bytes));
        while others.iter().map(|(_, bytes)| bytes).sum::<u64>() > bound {
            others.remove(0);
        }
    }
}
