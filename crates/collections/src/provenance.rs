//! Tracing an output back to the inputs it was made from.

use std::any::Any;
use std::collections::BTreeSet;
use std::fmt;

use crate::graph::UNIT;
use crate::store::{AnyKey, Upstream};
use crate::{Collection, Graph, Key, Value};

/// An entry of an input collection.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// The name of the input.
    pub input: &'static str,
    key: &'a dyn AnyKey,
}

impl<'a> Origin<'a> {
    /// The entry's key, if the input is keyed by `K`.
    pub fn key<K: Key>(&self) -> Option<&'a K> {
        (self.key as &dyn Any).downcast_ref()
    }
}

impl fmt::Debug for Origin<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:?}", self.input, self.key)
    }
}

impl<D> Graph<D> {
    /// The input entries that were found, directly or not, in making the value for `key`.
    pub fn origins<K: Key, V: Value>(
        &self,
        collection: Collection<K, V>,
        key: &K,
    ) -> Vec<Origin<'_>> {
        let upstream = Upstream(&self.stores);
        let table = upstream.table(collection);
        let row = table.find(key).filter(|&row| table.entry(row).is_some());
        let mut pending = Vec::from_iter(row.map(|row| (collection.node, row)));
        let mut visited = BTreeSet::new();
        while let Some((node, row)) = pending.pop() {
            if visited.insert((node, row))
                && let Some(operator) = &self.nodes[usize::from(node)].operator
            {
                pending.extend(operator.trace(&*self.stores[usize::from(node)], upstream, row));
            }
        }
        let origin = |(node, row)| {
            let (declared, store) =
                (&self.nodes[usize::from(node)], &self.stores[usize::from(node)]);
            let is_input = node != UNIT && declared.operator.is_none();
            Some(Origin { input: declared.name, key: store.key_of(row).filter(|_| is_input)? })
        };
        visited.into_iter().filter_map(origin).collect()
    }
}
