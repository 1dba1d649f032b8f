//! Look-up by a secondary key.

use std::any::Any;
use std::marker::PhantomData;

use super::{Operator, Step};
use crate::dependencies::{Dependencies, Topic};
use crate::handles::NodeId;
use crate::multimap::MultiMap;
use crate::store::{Store, Upstream};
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
        let members = Members::<I> { rows: MultiMap::default(), changed: Vec::new() };
        Index::new(self.add(name, &[source.node], members, operator), source)
    }
}

pub(crate) struct Members<I> {
    pub(crate) rows: MultiMap<I>,
    /// The keys that this commit has touched, if some run looks up its own.
    changed: Vec<I>,
}

impl<I: Key> Store for Members<I> {
    fn seal(&mut self, node: NodeId, _: Upstream<'_>, reads: &mut Dependencies) -> bool {
        let has_changed = !self.changed.is_empty();
        if has_changed {
            reads.announce(node);
        }
        has_changed
    }

    fn settle(&mut self) {
        self.changed = Vec::new();
    }

    fn changed_keys<'a>(&'a self, _: Upstream<'a>) -> Vec<&'a dyn Any> {
        self.changed.iter().map(|key| key as &dyn Any).collect()
    }

    fn size(&self) -> usize {
        self.rows.len()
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
        let Members { rows, changed } = own.as_type_mut::<Members<I>>();
        let (mut topics, keeps_keys) =
            (Vec::new(), step.dependencies.has_habitual_readers(step.node));
        let mut touch = |key: &I| {
            topics.push(Topic::key(step.node, key));
            changed.extend(keeps_keys.then(|| key.clone()));
        };
        for (row, change) in step.upstream.table(self.source).changes() {
            let keys = |value| (self.keys)(change.key, value);
            for key in change.old.into_iter().flat_map(keys) {
                touch(&key);
                rows.remove(&key, row);
            }
            for key in change.new.into_iter().flat_map(keys) {
                touch(&key);
                rows.insert(key, row);
            }
        }
        step.dependencies.invalidate_all(topics);
    }
}
