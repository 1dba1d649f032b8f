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

/// An audience's endpoints, as of the last whole commit.
pub(super) type Latest = Arc<Mutex<Set>>;

struct Shelf {
    snapshot: Arc<Snapshot>,
    /// Read only when the stream gets to it, so that the end of a long round carries later changes too.
    released: Option<Latest>,
    bells: SmallVec<[Weak<Notify>; 1]>,
}

impl Shelf {
    fn snapshot(&mut self) -> &mut Arc<Snapshot> {
        if let Some(latest) = self.released.take() {
            Arc::make_mut(&mut self.snapshot)[Kind::Assignment] = latest.lock().clone();
        }
        &mut self.snapshot
    }

    fn ring(&self) {
        self.bells.iter().filter_map(Weak::upgrade).for_each(|bell| bell.notify_one());
    }
}

impl Supply {
    pub(super) fn new(snapshot: Snapshot) -> Self {
        let shelf = Shelf { snapshot: Arc::new(snapshot), released: None, bells: SmallVec::new() };
        Self(Arc::new(Mutex::new(shelf)))
    }

    pub(super) fn current(&self) -> Arc<Snapshot> {
        self.0.lock().snapshot().clone()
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

    pub(super) fn replace(&self, new: Snapshot) {
        let shelf = &mut *self.0.lock();
        if std::mem::replace(Arc::make_mut(shelf.snapshot()), new) != *shelf.snapshot {
            shelf.ring();
        }
    }

    pub(super) fn release(&self, endpoints: &Latest) {
        let shelf = &mut *self.0.lock();
        shelf.released = Some(endpoints.clone());
        shelf.ring();
    }

    pub(super) fn has_streams(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}
