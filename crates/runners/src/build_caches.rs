//! The build caches of one suite. Each serves the state that was built and its descendants, and no other.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use switchback_sandbox::Cache;
use switchback_state::State;

pub(crate) struct BuildCaches {
    base: Cache,
    base_scope: BuildScope,
    /// The caches of other states, from least to most recently used.
    others: Mutex<Vec<KeptCache>>,
}

/// What a build has compiled, or has to.
pub enum BuildScope {
    All,
    /// Some packages or targets, by the runner's names for them.
    Only(BTreeSet<String>),
}

impl BuildScope {
    pub(crate) fn covers(&self, needed: &Self) -> bool {
        match (self, needed) {
            (Self::All, _) => true,
            (Self::Only(built), Self::Only(needed)) => built.is_superset(needed),
            (Self::Only(_), Self::All) => false,
        }
    }
}

struct KeptCache {
    cache: Cache,
    bytes: u64,
    scope: BuildScope,
}

impl KeptCache {
    fn is_of(&self, state: &State) -> bool {
        self.cache.state().id() == state.id()
    }
}

impl BuildCaches {
    pub(crate) fn new(base: Cache, base_scope: BuildScope) -> Self {
        Self { base, base_scope, others: Mutex::default() }
    }

    pub(crate) fn base(&self) -> &Cache {
        &self.base
    }

    pub(crate) fn base_covers(&self, needed: &BuildScope) -> bool {
        self.base_scope.covers(needed)
    }

    /// Whether a cache that was added for exactly this state has what is `needed`.
    pub(crate) fn has(&self, state: &State, needed: &BuildScope) -> bool {
        self.others.lock().iter().any(|kept| kept.is_of(state) && kept.scope.covers(needed))
    }

    /// The fullest cache that was added for exactly this state, if any.
    pub(crate) fn of(&self, state: &State) -> Option<Cache> {
        let mut others = self.others.lock();
        let own = (0..others.len()).filter(|index| others[*index].is_of(state));
        let index = own.max_by_key(|index| match &others[*index].scope {
            BuildScope::All => usize::MAX,
            BuildScope::Only(built) => built.len(),
        })?;
        others[index..].rotate_left(1);
        others.last().map(|kept| kept.cache.clone())
    }

    /// The cache of `state`, or else of its nearest ancestor that has one.
    pub(crate) fn nearest(&self, state: &State) -> Cache {
        state.lineage().find_map(|ancestor| self.of(ancestor)).unwrap_or_else(|| self.base.clone())
    }

    /// Adds `cache`, then evicts the least recently used caches until the total is at most `bound` bytes. The base's
    /// cache does not count.
    pub(crate) fn add(&self, cache: Cache, scope: BuildScope, bound: u64) {
        let bytes = cache.bytes();
        let mut others = self.others.lock();
        others.push(KeptCache { cache, bytes, scope });
        while others.iter().map(|kept| kept.bytes).sum::<u64>() > bound {
            others.remove(0);
        }
    }
}
