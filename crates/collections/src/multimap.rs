//! A map to sets of small values, most of which have one member.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};

pub(crate) struct MultiMap<K, T>(HashMap<K, Members<T>>);

enum Members<T> {
    One(T),
    // Boxed so that the common entry stays two words.
    #[allow(clippy::box_collection)]
    Many(Box<HashSet<T>>),
}

impl<K, T> Default for MultiMap<K, T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq, T: Copy + Hash + Eq> MultiMap<K, T> {
    pub(crate) fn insert(&mut self, key: K, member: T) {
        match self.0.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(Members::One(member));
            }
            Entry::Occupied(mut entry) => match entry.get_mut() {
                Members::One(only) if *only == member => {}
                Members::One(only) => {
                    let both = HashSet::from_iter([*only, member]);
                    entry.insert(Members::Many(Box::new(both)));
                }
                Members::Many(members) => {
                    members.insert(member);
                }
            },
        }
    }

    /// Returns whether that emptied the set.
    pub(crate) fn remove(&mut self, key: &K, member: T) -> bool {
        let emptied = match self.0.get_mut(key) {
            None => false,
            Some(Members::One(only)) => *only == member,
            Some(Members::Many(members)) => {
                members.remove(&member);
                // Iterating costs the capacity, so a set that was once large must shrink.
                if members.len() * 8 < members.capacity() {
                    members.shrink_to_fit();
                }
                members.is_empty()
            }
        };
        if emptied {
            self.0.remove(key);
        }
        emptied
    }

    pub(crate) fn count(&self, key: &K) -> usize {
        match self.0.get(key) {
            None => 0,
            Some(Members::One(_)) => 1,
            Some(Members::Many(members)) => members.len(),
        }
    }

    pub(crate) fn get(&self, key: &K) -> impl Iterator<Item = T> + use<'_, K, T> {
        let (one, many) = match self.0.get(key) {
            None => (None, None),
            Some(Members::One(only)) => (Some(*only), None),
            Some(Members::Many(members)) => (None, Some(members.iter().copied())),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}
