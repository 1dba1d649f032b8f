//! Keeping a patched resource in little memory, since its original is kept too.

use bytes::Bytes;
use mizzen_collections::Text;
use mizzen_wire::{Resource, Samples};
use parking_lot::Mutex;

use crate::pieces::Pieces;

/// Those up to this size are kept as their differences from a like one, and the rest in pieces.
const LARGEST_CONDENSED: usize = 48 << 10;
/// About where inbound listeners begin and outbound ones end.
const LARGEST_SMALL: usize = 4 << 10;
const SAMPLE_LENGTH: usize = 8 << 10;

pub(super) struct Storage {
    clusters: Mutex<Samples>,
    /// For small listeners and for large ones, which make poor samples for each other.
    listeners: [Mutex<Samples>; 2],
    pieces: Pieces,
}

impl Storage {
    pub(super) fn new() -> Self {
        Self { clusters: Mutex::default(), listeners: Default::default(), pieces: Pieces::new() }
    }

    pub(super) fn cluster(&self, whole: Resource) -> Resource {
        self.clusters.lock().condense(whole)
    }

    /// Each workload has its own, and they differ in little but a few names. The form depends on
    /// the size alone, as it decides the version.
    pub(super) fn listener(&self, whole: Resource) -> Resource {
        let size = whole.size();
        if size > LARGEST_CONDENSED {
            return self.pieces.share(&whole);
        }
        let mut samples = self.listeners[usize::from(size > LARGEST_SMALL)].lock();
        if size > SAMPLE_LENGTH {
            // It is too long to become a sample, but its start will do.
            let start = Bytes::copy_from_slice(&whole.body()[..SAMPLE_LENGTH]);
            samples.condense(Resource::new(Text::default(), start, Box::default()));
        }
        samples.condense(whole)
    }
}
