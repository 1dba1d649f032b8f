//! A map to sets of small numbers, most of which have one member.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use slab::Slab;

use crate::column::SEVERAL;

pub(crate) struct MultiMap<K> {
    /// The one member, or where the set is.
    members: HashMap<K, u32>,
    /// Kept apart, so that the common entry is four bytes beside its key.
    sets: Slab<HashSet<u32>>,
}

impl<K> Default for MultiMap<K> {
    fn default() -> Self {
        Self { members: HashMap::default(), sets: Slab::new() }
    }
}

fn set_at(several: u32) -> usize {
    (several - SEVERAL) as usize
}

impl<K: Hash + Eq> MultiMap<K> {
    pub(crate) fn insert(&mut self, key: K, member: u32) {
        match self.members.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(member);
            }
            Entry::Occupied(mut entry) => match *entry.get() {
                only if only == member => {}
                only @ ..SEVERAL => {
                    let set = self.sets.insert(HashSet::from_iter([only, member]));
                    entry.insert(SEVERAL + set as u32);
                }
                several => {
                    self.sets[set_at(several)].insert(member);
                }
            },
        }
    }

    /// Returns whether that emptied the set.
    pub(crate) fn remove(&mut self, key: &K, member: u32) -> bool {
        let emptied = match self.members.get(key).copied() {
            None => false,
            Some(only @ ..SEVERAL) => only == member,
            Some(several) => {
                let members = &mut self.sets[set_at(several)];
                members.remove(&member);
                // Iterating costs the capacity, so a set that was once large must shrink.
                if members.len() * 8 < members.capacity() {
                    members.shrink_to_fit();
                }
                members.is_empty()
            }
        };
        if emptied && let Some(several @ SEVERAL..) = self.members.remove(key) {
            self.sets.remove(set_at(several));
        }
        emptied
    }

    pub(crate) fn count(&self, key: &K) -> usize {
        match self.members.get(key).copied() {
            None => 0,
            Some(..SEVERAL) => 1,
            Some(several) => self.sets[set_at(several)].len(),
        }
    }

    pub(crate) fn get(&self, key: &K) -> impl Iterator<Item = u32> + use<'_, K> {
        let (one, many) = match self.members.get(key).copied() {
            Some(several @ SEVERAL..) => (None, Some(self.sets[set_at(several)].iter().copied())),
            one => (one, None),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }
}
