//! Building each resource once for all the audiences that hold it.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use mizzen_wire::Resource;
use parking_lot::Mutex;

/// Below this many entries, a sweep is not worth its time.
const SMALLEST_SWEEP: usize = 64;

/// Remembers the results of one pure function for as long as something else holds them.
///
/// An audience's transform works out a small spec for each resource and asks for it here, so running
/// again costs a look-up for each resource and a build only for those that changed. The function gets
/// nothing but the spec, so what is remembered cannot affect any result.
pub struct Memo<Spec, Built> {
    build: fn(&Spec) -> Built,
    state: Arc<Mutex<State<Spec, Built>>>,
}

struct State<Spec, Built> {
    built: HashMap<Spec, Built>,
    sweep_at: usize,
}

/// A result that can tell whether a memo is its last holder.
pub trait Held: Clone {
    fn is_held_elsewhere(&self) -> bool;
}

impl Held for Resource {
    fn is_held_elsewhere(&self) -> bool {
        self.is_shared()
    }
}

impl<T> Held for Arc<T> {
    fn is_held_elsewhere(&self) -> bool {
        Arc::strong_count(self) > 1
    }
}

impl<Spec: Hash + Eq, Built: Held> Memo<Spec, Built> {
    pub fn new(build: fn(&Spec) -> Built) -> Self {
        Self {
            build,
            state: Arc::new(Mutex::new(State {
                built: HashMap::default(),
                sweep_at: SMALLEST_SWEEP,
            })),
        }
    }

    pub fn get(&self, spec: Spec) -> Built {
        let mut state = self.state.lock();
        if let Some(built) = state.built.get(&spec) {
            return built.clone();
        }
        if state.built.len() >= state.sweep_at {
            state.built.retain(|_, built| built.is_held_elsewhere());
            state.sweep_at = SMALLEST_SWEEP.max(state.built.len() * 3 / 2);
        }
        let built = (self.build)(&spec);
        state.built.insert(spec, built.clone());
        built
    }
}

/// Clones share what they remember.
impl<Spec, Built> Clone for Memo<Spec, Built> {
    fn clone(&self) -> Self {
        Self { build: self.build, state: self.state.clone() }
    }
}
