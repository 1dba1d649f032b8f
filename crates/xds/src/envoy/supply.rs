//! The place where the roster leaves a proxy's resources for its streams.

use std::sync::{Arc, Weak};

use mizzen_wire::Resource;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;

use super::kind::{ByKind, Kind};
use super::set::Set;

/// All that one proxy is to have, as of one commit.
pub(super) type Snapshot = ByKind<Set>;

/// A stream's view of its proxy's resources. The proxy is served for as long as one exists.
#[derive(Clone)]
pub struct Supply(Arc<Mutex<Shelf>>);

struct Shelf {
    snapshot: Arc<Snapshot>,
    bells: SmallVec<[Weak<Notify>; 1]>,
}

impl Supply {
    pub(super) fn new(snapshot: Snapshot) -> Self {
        Self(Arc::new(Mutex::new(Shelf { snapshot: Arc::new(snapshot), bells: SmallVec::new() })))
    }

    pub(super) fn current(&self) -> Arc<Snapshot> {
        self.0.lock().snapshot.clone()
    }

    pub(crate) fn resources(&self, kind: Kind) -> Vec<Resource> {
        self.current()[kind].iter().cloned().collect()
    }

    /// Rings `bell` at each later change.
    pub(super) fn listen(&self, bell: &Arc<Notify>) {
        let (bells, bell) = (&mut self.0.lock().bells, Arc::downgrade(bell));
        bells.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&bell));
        bells.push(bell);
    }

    pub(super) fn edit(&self, edit: impl FnOnce(&mut Snapshot) -> bool) {
        let Shelf { snapshot, bells } = &mut *self.0.lock();
        if edit(Arc::make_mut(snapshot)) {
            bells.iter().filter_map(Weak::upgrade).for_each(|bell| bell.notify_one());
        }
    }

    pub(super) fn has_streams(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}
