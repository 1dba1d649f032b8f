//! A map to sets of small values, most of which have one member.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use slab::Slab;

pub(crate) struct MultiMap<K, T> {
    members: HashMap<K, Members<T>>,
    /// Kept apart, so that the common entry is one word beside its key.
    sets: Slab<HashSet<T>>,
}

#[derive(Clone, Copy)]
enum Members<T> {
    One(T),
    Set(u32),
}

impl<K, T> Default for MultiMap<K, T> {
    fn default() -> Self {
        Self { members: HashMap::default(), sets: Slab::new() }
    }
}

impl<K: Hash + Eq, T: Copy + Hash + Eq> MultiMap<K, T> {
    pub(crate) fn insert(&mut self, key: K, member: T) {
        match self.members.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(Members::One(member));
            }
            Entry::Occupied(mut entry) => match *entry.get() {
                Members::One(only) if only == member => {}
                Members::One(only) => {
                    let set = self.sets.insert(HashSet::from_iter([only, member]));
                    entry.insert(Members::Set(set as u32));
                }
                Members::Set(set) => {
                    self.sets[set as usize].insert(member);
                }
            },
        }
    }

    /// Returns whether that emptied the set.
    pub(crate) fn remove(&mut self, key: &K, member: T) -> bool {
        let emptied = match self.members.get(key) {
            None => false,
            Some(&Members::One(only)) => only == member,
            Some(&Members::Set(set)) => {
                let members = &mut self.sets[set as usize];
                members.remove(&member);
                // Iterating costs the capacity, so a set that was once large must shrink.
                if members.len() * 8 < members.capacity() {
                    members.shrink_to_fit();
                }
                members.is_empty()
            }
        };
        if emptied && let Some(Members::Set(set)) = self.members.remove(key) {
            self.sets.remove(set as usize);
        }
        emptied
    }

    pub(crate) fn count(&self, key: &K) -> usize {
        match self.members.get(key) {
            None => 0,
            Some(Members::One(_)) => 1,
            Some(&Members::Set(set)) => self.sets[set as usize].len(),
        }
    }

    pub(crate) fn get(&self, key: &K) -> impl Iterator<Item = T> + use<'_, K, T> {
        let (one, many) = match self.members.get(key) {
            None => (None, None),
            Some(&Members::One(only)) => (Some(only), None),
            Some(&Members::Set(set)) => (None, Some(self.sets[set as usize].iter().copied())),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }
}
