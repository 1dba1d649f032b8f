//! The distinct keys that a collection's entries ask for.

use std::marker::PhantomData;

use super::{Operator, Step};
use crate::store::Store;
use crate::table::{Table, beside};
use crate::{Builder, Collection, Diagnostic, Key, Value};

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
        let operator = Distinct { source, keys, counts: Vec::new(), output: PhantomData };
        Collection::new(self.add(name, Table::<I, ()>::default(), operator))
    }
}

struct Distinct<K, V, I, F> {
    source: Collection<K, V>,
    keys: F,
    /// By output row: how many entries give that key.
    counts: Vec<u32>,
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
                    let count = beside(&mut self.counts, row);
                    *count = count.saturating_add_signed(difference);
                    own.write(row, (*count > 0).then_some(()));
                }
            }
        }
    }
}
