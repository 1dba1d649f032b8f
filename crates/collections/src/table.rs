//! The entries of one collection, and what the current commit did to them.

use std::any::Any;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;

use crate::dependencies::{Dependencies, Topic};
use crate::handles::NodeId;
use crate::store::{AnyKey, Store};
use crate::{Key, Value};

/// Stands for a key in all bookkeeping. A removed key keeps its row until the commit is over.
pub(crate) type Row = u32;

/// A large commit must not leave its change list allocated for ever.
const KEPT_CHANGE_CAPACITY: usize = 256;

/// What one commit did to one key.
#[derive(Debug, PartialEq)]
pub struct Change<'a, K, V> {
    /// The key.
    pub key: &'a K,
    /// Absent if the key was added.
    pub old: Option<&'a V>,
    /// Absent if the key was removed.
    pub new: Option<&'a V>,
}

struct Entry<K, V> {
    key: K,
    value: Option<V>,
    written: bool,
}

pub(crate) struct Table<K, V> {
    entries: Slab<Entry<K, V>>,
    rows: HashTable<Row>,
    hasher: RandomState,
    /// Rows written in this commit, with the value they had before it.
    previous: Vec<(Row, Option<V>)>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self {
            entries: Slab::new(),
            rows: HashTable::new(),
            hasher: RandomState::default(),
            previous: Vec::new(),
        }
    }
}

impl<K: Key, V: Value> Table<K, V> {
    pub(crate) fn find(&self, key: &K) -> Option<Row> {
        self.rows.find(self.hasher.hash_one(key), |&row| self.key(row) == key).copied()
    }

    pub(crate) fn key(&self, row: Row) -> &K {
        &self.entries[row as usize].key
    }

    pub(crate) fn entry(&self, row: Row) -> Option<(&K, &V)> {
        let entry = self.entries.get(row as usize)?;
        Some((&entry.key, entry.value.as_ref()?))
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Row> {
        self.entries.iter().filter(|(_, entry)| entry.value.is_some()).map(|(row, _)| row as Row)
    }

    /// The row of `key`, made empty if there is none.
    pub(crate) fn reserve(&mut self, key: &K) -> Row {
        self.find(key).unwrap_or_else(|| {
            let row =
                self.entries.insert(Entry { key: key.clone(), value: None, written: true }) as Row;
            let Self { rows, entries, hasher, previous } = self;
            let rehash = |&row: &Row| hasher.hash_one(&entries[row as usize].key);
            rows.insert_unique(rehash(&row), row, rehash);
            previous.push((row, None));
            row
        })
    }

    pub(crate) fn write(&mut self, row: Row, value: Option<V>) {
        let entry = &mut self.entries[row as usize];
        if entry.value != value {
            let old = std::mem::replace(&mut entry.value, value);
            if !std::mem::replace(&mut entry.written, true) {
                self.previous.push((row, old));
            }
        }
    }

    pub(crate) fn set(&mut self, key: &K, value: Option<V>) {
        let row = if value.is_some() { Some(self.reserve(key)) } else { self.find(key) };
        if let Some(row) = row {
            self.write(row, value);
        }
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = (Row, Change<'_, K, V>)> {
        self.previous.iter().filter_map(|(row, old)| {
            let entry = &self.entries[*row as usize];
            let change = Change { key: &entry.key, old: old.as_ref(), new: entry.value.as_ref() };
            (change.old.is_some() || change.new.is_some()).then_some((*row, change))
        })
    }
}

impl<K: Key, V: Value> Store for Table<K, V> {
    fn seal(&mut self, node: NodeId, dependencies: &mut Dependencies) -> bool {
        // A key that was written twice may be back where it started.
        self.previous.retain(|(row, old)| {
            let entry = &mut self.entries[*row as usize];
            entry.written = false;
            old.is_none() || *old != entry.value
        });
        let has_changed = self.changes().next().is_some();
        if has_changed {
            dependencies.announce(node);
        }
        self.changes()
            .for_each(|(_, change)| dependencies.invalidate(Topic::key(node, change.key)));
        has_changed
    }

    fn settle(&mut self) {
        for (row, _) in self.previous.drain(..) {
            if self.entries[row as usize].value.is_none() {
                let hash = self.hasher.hash_one(self.entries.remove(row as usize).key);
                if let Ok(found) = self.rows.find_entry(hash, |&candidate| candidate == row) {
                    found.remove();
                }
            }
        }
        self.previous.shrink_to(KEPT_CHANGE_CAPACITY);
    }

    fn changed_keys(&self) -> Vec<&dyn Any> {
        self.changes().map(|(_, change)| change.key as &dyn Any).collect()
    }

    fn key_of(&self, row: Row) -> Option<&dyn AnyKey> {
        Some(self.key(row))
    }

    fn size(&self) -> usize {
        self.entries.len()
    }
}

/// The slot for `row` in a list kept beside a table.
pub(crate) fn beside<T: Default>(list: &mut Vec<T>, row: Row) -> &mut T {
    let index = row as usize;
    if list.len() <= index {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}
