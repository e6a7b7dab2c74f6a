//! The build caches of one suite. Each serves the state that was built and its descendants, and no other.

use parking_lot::Mutex;
use switchback_sandbox::Cache;
use switchback_state::State;

pub(crate) struct BuildCaches {
    base: Cache,
    /// The caches of other states, from least to most recently used.
    others: Mutex<Vec<KeptCache>>,
}

struct KeptCache {
    cache: Cache,
    bytes: u64,
    /// Whether the build was for every test.
    is_whole: bool,
}

impl KeptCache {
    fn is_of(&self, state: &State) -> bool {
        self.cache.state().id() == state.id()
    }
}

impl BuildCaches {
    pub(crate) fn new(base: Cache) -> Self {
        Self { base, others: Mutex::default() }
    }

    pub(crate) fn base(&self) -> &Cache {
        &self.base
    }

    /// Whether there is a cache for exactly this state. If `whole`, it has to be for every test.
    pub(crate) fn has(&self, state: &State, whole: bool) -> bool {
        self.others.lock().iter().any(|kept| kept.is_of(state) && (kept.is_whole || !whole))
    }

    /// The fullest cache that was added for exactly this state, if any.
    pub(crate) fn of(&self, state: &State) -> Option<Cache> {
        let mut others = self.others.lock();
        let own = (0..others.len()).filter(|index| others[*index].is_of(state));
        let index = own.max_by_key(|index| others[*index].is_whole)?;
        others[index..].rotate_left(1);
        others.last().map(|kept| kept.cache.clone())
    }

    /// The cache of `state`, or else of its nearest ancestor that has one.
    pub(crate) fn nearest(&self, state: &State) -> Cache {
        state.lineage().find_map(|ancestor| self.of(ancestor)).unwrap_or_else(|| self.base.clone())
    }

    /// Adds `cache`, then evicts the least recently used caches until the total is at most `bound` bytes. The base's
    /// cache does not count.
    pub(crate) fn add(&self, cache: Cache, is_whole: bool, bound: u64) {
        let bytes = cache.bytes();
        let mut others = self.others.lock();
        others.push(KeptCache { cache, bytes, is_whole });
        while others.iter().map(|kept| kept.bytes).sum::<u64>() > bound {
            others.remove(0);
        }
    }
}
