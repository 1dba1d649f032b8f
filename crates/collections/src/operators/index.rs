//! Look-up by a secondary key.

use std::marker::PhantomData;

use super::{Operator, Step};
use crate::dependencies::Topic;
use crate::multimap::MultiMap;
use crate::store::Store;
use crate::{Builder, Collection, Diagnostic, Index, Key, Value};

impl<D: Diagnostic> Builder<D> {
    /// Files each entry of `source` under the keys that `keys` gives, for [`crate::Context::lookup`].
    pub fn index<K: Key, V: Value, I: Key, Keys: IntoIterator<Item = I>>(
        &mut self,
        name: &'static str,
        source: Collection<K, V>,
        keys: impl Fn(&K, &V) -> Keys + Send + 'static,
    ) -> Index<I, K, V> {
        let operator = Indexer { source, keys, output: PhantomData };
        Index::new(
            self.add(name, &[source.node], Members::<I>(MultiMap::default()), operator),
            source,
        )
    }
}

pub(crate) struct Members<I>(pub(crate) MultiMap<I>);

impl<I: Key> Store for Members<I> {
    fn size(&self) -> usize {
        self.0.len()
    }
}

struct Indexer<K, V, I, F> {
    source: Collection<K, V>,
    keys: F,
    output: PhantomData<I>,
}

impl<D, K: Key, V: Value, I: Key, Keys, F> Operator<D> for Indexer<K, V, I, F>
where
    Keys: IntoIterator<Item = I>,
    F: Fn(&K, &V) -> Keys + Send,
{
    fn update(&mut self, own: &mut dyn Store, step: &mut Step<'_, D>) {
        let Members(members) = own.as_type_mut::<Members<I>>();
        let mut topics = Vec::new();
        for (row, change) in step.upstream.table(self.source).changes() {
            let keys = |value| (self.keys)(change.key, value);
            for key in change.old.into_iter().flat_map(keys) {
                topics.push(Topic::key(step.node, &key));
                members.remove(&key, row);
            }
            for key in change.new.into_iter().flat_map(keys) {
                topics.push(Topic::key(step.node, &key));
                members.insert(key, row);
            }
        }
        step.dependencies.invalidate_all(topics);
    }
}
