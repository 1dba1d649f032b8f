//! Writing a batch of input changes, and seeing what came of it.

use std::ops::Deref;

use foldhash::HashSet;

use crate::column::Row;
use crate::graph::Progress;
use crate::store::{Store, Upstream};
use crate::table::Table;
use crate::{Change, Collection, Graph, Input, Key, Value};

/// Write access to a graph's inputs. Only the last write to a key counts.
pub struct Transaction<'a> {
    pub(crate) stores: &'a mut [Box<dyn Store>],
    pub(crate) progress: &'a mut [Progress],
}

impl Transaction<'_> {
    /// Adds or replaces the value for `key`, or with `None` removes it.
    pub fn set<K: Key, V: Value>(&mut self, input: Input<K, V>, key: &K, value: Option<V>) {
        self.table(input).set(key, value);
    }

    /// Adds or replaces the value for `key`.
    pub fn insert<K: Key, V: Value>(&mut self, input: Input<K, V>, key: K, value: V) {
        self.set(input, &key, Some(value));
    }

    /// Removes `key`, if it is there.
    pub fn remove<K: Key, V: Value>(&mut self, input: Input<K, V>, key: &K) {
        self.set(input, key, None);
    }

    /// Makes `entries` the whole content of the part of `input` whose keys are `in_scope`.
    /// Entries that are already there cause no work.
    pub fn replace<K: Key, V: Value>(
        &mut self,
        input: Input<K, V>,
        in_scope: impl Fn(&K) -> bool,
        entries: impl IntoIterator<Item = (K, V)>,
    ) {
        let table = self.table(input);
        let mut leftover: HashSet<Row> =
            table.rows().filter(|&row| in_scope(table.key(row))).collect();
        for (key, value) in entries {
            let row = table.reserve(&key);
            leftover.remove(&row);
            table.write(row, Some(value));
        }
        leftover.into_iter().for_each(|row| table.write(row, None));
    }

    fn table<K: Key, V: Value>(&mut self, input: Input<K, V>) -> &mut Table<K, V> {
        self.progress[usize::from(input.node)] = Progress::Written;
        self.stores[usize::from(input.node)].as_type_mut()
    }
}

/// The graph just after a commit, with what that commit changed. Dropping it frees the old values.
pub struct Commit<'a, D> {
    pub(crate) graph: &'a mut Graph<D>,
}

impl<D> Commit<'_, D> {
    /// The keys of `collection` whose values differ from before, in no set order.
    pub fn changes<K: Key, V: Value>(
        &self,
        collection: Collection<K, V>,
    ) -> impl Iterator<Item = Change<'_, K, V>> {
        let has_changed = self.graph.progress[usize::from(collection.node)] == Progress::Changed;
        let table = has_changed.then(|| Upstream(&self.graph.stores).table(collection));
        table.into_iter().flat_map(|table| table.changes()).map(|(_, change)| change)
    }

    /// The diagnostics that did not stand before.
    pub fn raised(&self) -> &[D] {
        &self.graph.diagnostics.raised
    }

    /// The name of each collection whose transform ran, and how many times.
    pub fn runs(&self) -> impl Iterator<Item = (&'static str, usize)> {
        self.graph.nodes.iter().filter(|node| node.runs > 0).map(|node| (node.name, node.runs))
    }
}

impl<D> Deref for Commit<'_, D> {
    type Target = Graph<D>;

    fn deref(&self) -> &Graph<D> {
        self.graph
    }
}

impl<D> Drop for Commit<'_, D> {
    fn drop(&mut self) {
        for (store, progress) in self.graph.stores.iter_mut().zip(&mut self.graph.progress) {
            if std::mem::replace(progress, Progress::Untouched) != Progress::Untouched {
                store.settle();
            }
        }
        self.graph.diagnostics.raised = Vec::new();
    }
}
