//! The entries of one collection, and what the current commit did to them.

use std::any::Any;

use crate::column::{Column, Row};
use crate::dependencies::{Dependencies, Topic};
use crate::handles::NodeId;
use crate::keys::Keys;
use crate::store::{AnyKey, Store, Upstream};
use crate::{Key, Value};

/// A large commit must not leave its change list allocated for ever.
const KEPT_CHANGE_CAPACITY: usize = 64;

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

pub(crate) struct Table<K, V> {
    /// Empty if it has a lender.
    keys: Keys<K>,
    /// The node whose keys and rows it uses. It has a value only where that node has one.
    lender: Option<NodeId>,
    values: Column<Option<V>>,
    count: usize,
    /// A bit for each row in `added` or `replaced`, until the table is sealed.
    is_written: Column<u64>,
    /// Rows written in this commit that had no value before it.
    added: Vec<Row>,
    /// The others, with the value that they had.
    replaced: Vec<(Row, V)>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        let (keys, lender, values, count, is_written, added, replaced) = Default::default();
        Self { keys, lender, values, count, is_written, added, replaced }
    }
}

impl<K: Key, V: Value> Table<K, V> {
    /// A table that is written by the rows of the one at `source`.
    pub(crate) fn beside<U: Value>(source: NodeId, upstream: Upstream<'_>) -> Self {
        let lender = upstream.store::<Table<K, U>>(source).lender.or(Some(source));
        Self { lender, ..Self::default() }
    }

    pub(crate) fn read<'a>(&'a self, upstream: Upstream<'a>) -> Entries<'a, K, V> {
        Entries { keys: self.lender.map_or(&self.keys, |node| upstream.keys(node)), table: self }
    }

    /// Only for a table with keys of its own, as are `reserve` and `set`.
    pub(crate) fn key(&self, row: Row) -> &K {
        self.keys.key(row)
    }

    /// The row of `key`, made empty if there is none.
    pub(crate) fn reserve(&mut self, key: &K) -> Row {
        self.keys.find(key).unwrap_or_else(|| {
            let row = self.keys.insert(key);
            self.note_write(row, None);
            row
        })
    }

    pub(crate) fn set(&mut self, key: &K, value: Option<V>) {
        let row = if value.is_some() { Some(self.reserve(key)) } else { self.keys.find(key) };
        if let Some(row) = row {
            self.write(row, value);
        }
    }

    pub(crate) fn value(&self, row: Row) -> Option<&V> {
        self.values.get(row)?.as_ref()
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Row> {
        self.values.iter().filter_map(|(row, value)| value.is_some().then_some(row))
    }

    pub(crate) fn write(&mut self, row: Row, value: Option<V>) {
        if self.value(row) != value.as_ref() {
            self.count += usize::from(value.is_some());
            let old = std::mem::replace(self.values.slot(row), value);
            self.count -= usize::from(old.is_some());
            self.note_write(row, old);
        }
    }

    fn note_write(&mut self, row: Row, old: Option<V>) {
        let (bits, bit) = (self.is_written.slot(row / u64::BITS), 1_u64 << (row % u64::BITS));
        if *bits & bit == 0 {
            *bits |= bit;
            match old {
                Some(old) => self.replaced.push((row, old)),
                None => self.added.push(row),
            }
        }
    }
}

/// A table with its keys, wherever those are.
pub(crate) struct Entries<'a, K, V> {
    keys: &'a Keys<K>,
    table: &'a Table<K, V>,
}

impl<'a, K: Key, V: Value> Entries<'a, K, V> {
    /// The row may have no value.
    pub(crate) fn find(&self, key: &K) -> Option<Row> {
        self.keys.find(key)
    }

    pub(crate) fn key(&self, row: Row) -> &'a K {
        self.keys.key(row)
    }

    pub(crate) fn entry(&self, row: Row) -> Option<(&'a K, &'a V)> {
        let value = self.table.value(row)?;
        Some((self.key(row), value))
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = Row> + use<'a, K, V> {
        self.table.rows()
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = (Row, Change<'a, K, V>)> + use<'a, K, V> {
        let (keys, table) = (self.keys, self.table);
        let replaced = table.replaced.iter().map(|(row, old)| (*row, Some(old)));
        replaced.chain(table.added.iter().map(|&row| (row, None))).filter_map(move |(row, old)| {
            let new = table.value(row);
            old.or(new).map(|_| (row, Change { key: keys.key(row), old, new }))
        })
    }
}

impl<K: Key, V: Value> Store for Table<K, V> {
    fn seal(&mut self, node: NodeId, upstream: Upstream<'_>, reads: &mut Dependencies) -> bool {
        let Self { values, is_written, added, replaced, .. } = self;
        for row in added.iter().chain(replaced.iter().map(|(row, _)| row)) {
            *is_written.slot(row / u64::BITS) = 0;
        }
        // A key that was written twice may be back where it started.
        replaced.retain(|(row, old)| values.get(*row).and_then(Option::as_ref) != Some(old));
        let entries = self.read(upstream);
        let has_changed = entries.changes().next().is_some();
        if has_changed {
            reads.announce(node);
        }
        if reads.has_readers(node) {
            entries.changes().for_each(|(_, it)| reads.invalidate(Topic::key(node, it.key)));
        }
        has_changed
    }

    fn settle(&mut self) {
        for row in self.added.drain(..).chain(self.replaced.drain(..).map(|(row, _)| row)) {
            if self.lender.is_none() && self.values.get(row).is_none_or(Option::is_none) {
                self.keys.remove(row);
            }
        }
        self.added.shrink_to(KEPT_CHANGE_CAPACITY);
        self.replaced.shrink_to(KEPT_CHANGE_CAPACITY);
    }

    fn keys(&self) -> &dyn Any {
        &self.keys
    }

    fn changed_keys<'a>(&'a self, upstream: Upstream<'a>) -> Vec<&'a dyn Any> {
        self.read(upstream).changes().map(|(_, change)| change.key as &dyn Any).collect()
    }

    fn key_of(&self, row: Row) -> Option<&dyn AnyKey> {
        self.lender.is_none().then(|| self.key(row) as &dyn AnyKey)
    }

    fn size(&self) -> usize {
        self.count.max(self.keys.len())
    }
}
