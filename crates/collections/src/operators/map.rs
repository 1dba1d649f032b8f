//! One-to-one transforms and singletons.

use super::{Operator, Outcome, Step, trace_run};
use crate::column::Row;
use crate::dependencies::Place;
use crate::store::{Store, Upstream};
use crate::table::Table;
use crate::{Builder, Collection, Context, Diagnostic, Key, Singleton, Value};

impl<D: Diagnostic> Builder<D> {
    /// Derives at most one value for each entry of `source`, under the same key.
    pub fn map<K: Key, V: Value, W: Value>(
        &mut self,
        name: &'static str,
        source: Collection<K, V>,
        transform: impl Fn(&Context<'_, D>, &K, &V) -> Option<W> + Send + 'static,
    ) -> Collection<K, W> {
        self.map_with_fallback(name, source, transform, |_, _| None)
    }

    /// Like [`map`](Self::map), for outputs whose absence is unsafe: if `transform` panics, the
    /// result of `fallback` stands in.
    pub fn map_with_fallback<K: Key, V: Value, W: Value>(
        &mut self,
        name: &'static str,
        source: Collection<K, V>,
        transform: impl Fn(&Context<'_, D>, &K, &V) -> Option<W> + Send + 'static,
        fallback: fn(&K, &V) -> Option<W>,
    ) -> Collection<K, W> {
        let operator = Map { source, transform, fallback };
        let table = Table::<K, W>::beside::<V>(source.node, self.declared());
        Collection::new(self.add(name, &[source.node], table, operator))
    }

    /// Derives a single value from whatever `transform` reads.
    pub fn singleton<V: Value>(
        &mut self,
        name: &'static str,
        transform: impl Fn(&Context<'_, D>) -> V + Send + 'static,
    ) -> Singleton<V> {
        Singleton::new(
            self.map(name, self.unit(), move |context, (), ()| Some(transform(context))).node,
        )
    }
}

struct Map<K, V, W, F> {
    source: Collection<K, V>,
    transform: F,
    fallback: fn(&K, &V) -> Option<W>,
}

impl<D: Diagnostic, K: Key, V: Value, W: Value, F> Operator<D> for Map<K, V, W, F>
where
    F: Fn(&Context<'_, D>, &K, &V) -> Option<W> + Send,
{
    fn update(&mut self, own: &mut dyn Store, step: &mut Step<'_, D>) {
        let own = own.as_type_mut::<Table<K, W>>();
        let source = step.upstream.table(self.source);
        for row in step.stale_rows(self.source) {
            let value = match step.run(self.source, row, &self.transform) {
                Outcome::Produced(value) => value,
                Outcome::Panicked => {
                    source.entry(row).and_then(|(key, value)| (self.fallback)(key, value))
                }
                Outcome::SourceRemoved => None,
            };
            own.write(row, value);
        }
    }

    fn trace(&self, _own: &dyn Store, upstream: Upstream<'_>, row: Row) -> Vec<Place> {
        trace_run(upstream, self.source, row, &self.transform)
    }
}
