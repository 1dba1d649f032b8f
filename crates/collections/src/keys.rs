//! The keys of a table, and the row that each has.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::Key;
use crate::column::{Column, Row};

pub(crate) struct Keys<K> {
    by_row: Column<Option<K>>,
    rows: HashTable<Row>,
    free: Vec<Row>,
    hasher: RandomState,
}

impl<K> Default for Keys<K> {
    fn default() -> Self {
        let (by_row, rows, free, hasher) = Default::default();
        Self { by_row, rows, free, hasher }
    }
}

impl<K: Key> Keys<K> {
    pub(crate) fn find(&self, key: &K) -> Option<Row> {
        self.rows.find(self.hasher.hash_one(key), |&row| self.key(row) == key).copied()
    }

    pub(crate) fn key(&self, row: Row) -> &K {
        key_at(&self.by_row, row)
    }

    /// `key` must be new.
    pub(crate) fn insert(&mut self, key: &K) -> Row {
        let Self { by_row, rows, free, hasher } = self;
        let row = free.pop().unwrap_or(rows.len() as Row);
        *by_row.slot(row) = Some(key.clone());
        let rehash = |&row: &Row| hasher.hash_one(key_at(by_row, row));
        rows.insert_unique(rehash(&row), row, rehash);
        row
    }

    pub(crate) fn remove(&mut self, row: Row) {
        if let Some(key) = self.by_row.slot(row).take()
            && let Ok(found) = self.rows.find_entry(self.hasher.hash_one(&key), |&it| it == row)
        {
            found.remove();
            self.free.push(row);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }
}

fn key_at<K>(by_row: &Column<Option<K>>, row: Row) -> &K {
    by_row.get(row).and_then(Option::as_ref).expect("a row that is in use has a key")
}
