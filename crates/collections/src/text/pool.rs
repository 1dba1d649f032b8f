//! The one copy of each string.

use std::sync::LazyLock;

use arcstr::ArcStr;
use hashbrown::HashTable;
use parking_lot::Mutex;

use crate::dependencies::hash;

const SHARDS: usize = 32;
/// What a string costs to keep, apart from its characters.
const OVERHEAD_BYTES: usize = 32;
const SMALLEST_SWEEP_BYTES: usize = 4096;

/// Strings that nothing else holds are swept out whenever it has grown by a quarter, so dropping one
/// takes no lock.
#[derive(Default)]
struct Shard {
    strings: HashTable<ArcStr>,
    bytes: usize,
    bytes_after_sweep: usize,
}

pub(super) fn intern(text: &str) -> ArcStr {
    static POOL: LazyLock<[Mutex<Shard>; SHARDS]> = LazyLock::new(Default::default);
    let hash = hash(&text);
    // The table reads the lowest bits and the highest.
    POOL[(hash >> 32) as usize % SHARDS].lock().intern(hash, text)
}

impl Shard {
    fn intern(&mut self, text_hash: u64, text: &str) -> ArcStr {
        if let Some(known) = self.strings.find(text_hash, |known| known == text) {
            return known.clone();
        }
        if self.bytes > SMALLEST_SWEEP_BYTES.max(self.bytes_after_sweep * 5 / 4) {
            self.sweep();
        }
        self.bytes += OVERHEAD_BYTES + text.len();
        let entry = self.strings.insert_unique(text_hash, text.into(), |it| hash(&it.as_str()));
        entry.get().clone()
    }

    fn sweep(&mut self) {
        self.bytes = 0;
        self.strings.retain(|text| {
            let is_held = ArcStr::strong_count(text) != Some(1);
            self.bytes += usize::from(is_held) * (OVERHEAD_BYTES + text.len());
            is_held
        });
        self.bytes_after_sweep = self.bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_that_are_dropped_do_not_pile_up_and_those_that_are_held_stay_the_only_copy() {
        let mut shard = Shard::default();
        let mut intern = |text: &str| shard.intern(hash(&text), text);
        let held = intern("held");
        (0..10_000).for_each(|number| drop(intern(&number.to_string())));
        assert!(ArcStr::ptr_eq(&held, &intern("held")));
        assert!(shard.strings.len() < 200, "{} are kept", shard.strings.len());
    }
}
