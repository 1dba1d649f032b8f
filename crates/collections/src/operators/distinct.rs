//! The distinct keys that a collection's entries ask for.

use std::marker::PhantomData;

use super::{Operator, Step};
use crate::column::Column;
use crate::store::Store;
use crate::table::Table;
use crate::{Builder, Collection, Context, Diagnostic, Key, Value};

impl<D: Diagnostic> Builder<D> {
    /// Holds each key that `keys` gives for some entry of `source`, while any entry gives it.
    ///
    /// Mapping over the result does work once for all the entries that share a key. Provenance stops
    /// here, since no one entry is the reason for a shared key.
    pub fn distinct<K: Key, V: Value, I: Key, Keys: IntoIterator<Item = I>>(
        &mut self,
        name: &'static str,
        source: Collection<K, V>,
        keys: impl Fn(&K, &V) -> Keys + Send + 'static,
    ) -> Collection<I, ()> {
        let operator = Distinct { source, keys, counts: Column::default(), output: PhantomData };
        Collection::new(self.add(name, &[source.node], Table::<I, ()>::default(), operator))
    }

    /// Derives a value for each entry of `source`, running `build` once for all the entries that `key`
    /// gives the same key. The narrower the key, the more is shared.
    ///
    /// `names` are those of the four steps: the keys, the distinct keys, their values, and each
    /// entry's value.
    pub fn map_shared<K: Key, V: Value, I: Key, W: Value>(
        &mut self,
        names: [&'static str; 4],
        source: Collection<K, V>,
        key: impl Fn(&Context<'_, D>, &K, &V) -> Option<I> + Send + 'static,
        build: impl Fn(&Context<'_, D>, &I) -> W + Send + 'static,
    ) -> Collection<K, W> {
        let keys = self.map(names[0], source, key);
        let distinct = self.distinct(names[1], keys, |_, key| [key.clone()]);
        let values =
            self.map(names[2], distinct, move |context, key, ()| Some(build(context, key)));
        self.map(names[3], keys, move |context, _, key| context.get(values, key).cloned())
    }
}

struct Distinct<K, V, I, F> {
    source: Collection<K, V>,
    keys: F,
    /// By output row: how many entries give that key.
    counts: Column<u32>,
    output: PhantomData<I>,
}

impl<D, K: Key, V: Value, I: Key, Keys, F> Operator<D> for Distinct<K, V, I, F>
where
    Keys: IntoIterator<Item = I>,
    F: Fn(&K, &V) -> Keys + Send,
{
    fn update(&mut self, own: &mut dyn Store, step: &mut Step<'_, D>) {
        let own = own.as_type_mut::<Table<I, ()>>();
        for (_, change) in step.upstream.table(self.source).changes() {
            for (value, difference) in [(change.new, 1), (change.old, -1)] {
                for key in value.into_iter().flat_map(|value| (self.keys)(change.key, value)) {
                    let row = own.reserve(&key);
                    let count = self.counts.slot(row);
                    *count = count.saturating_add_signed(difference);
                    own.write(row, (*count > 0).then_some(()));
                }
            }
        }
    }
}
