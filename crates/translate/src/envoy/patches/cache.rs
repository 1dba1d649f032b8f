//! Finding a result again for as long as something holds it.

use std::hash::Hash;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

const SMALLEST_SWEEP: usize = 64;

/// Unlike a [`Memo`](crate::memo::Memo), it keeps no result alive. These hold whole tables and
/// sets, which would otherwise pile up between sweeps.
pub(super) struct Cache<K, V>(Mutex<(HashMap<K, Weak<V>>, usize)>);

impl<K: Hash + Eq, V> Cache<K, V> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    /// `key` must decide what `build` gives. That may use the cache itself.
    pub(super) fn get(&self, key: K, build: impl FnOnce() -> V) -> Arc<V> {
        if let Some(found) = self.0.lock().0.get(&key).and_then(Weak::upgrade) {
            return found;
        }
        let built = Arc::new(build());
        let (entries, sweep_at) = &mut *self.0.lock();
        if entries.len() >= *sweep_at {
            entries.retain(|_, entry| entry.strong_count() > 0);
            *sweep_at = SMALLEST_SWEEP.max(entries.len() * 3 / 2);
        }
        entries.insert(key, Arc::downgrade(&built));
        built
    }
}
