//! The union of several collections, and the rule for keys that are claimed twice.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::{Operator, Step};
use crate::column::Row;
use crate::dependencies::Place;
use crate::diagnostics::Reporter;
use crate::graph::Progress;
use crate::store::{Store, Upstream};
use crate::table::Table;
use crate::{Builder, Collection, Diagnostic, Key, Value};

/// Decides between values that claim one key. The default prefers none and reports nothing.
pub struct Contest<K, V, D> {
    /// The least value wins.
    pub order: fn(&V, &V) -> Ordering,
    /// Describes a loss, given the key, the winner and the loser.
    pub report: fn(&K, &V, &V) -> Option<D>,
}

impl<K, V, D> Default for Contest<K, V, D> {
    fn default() -> Self {
        Self { order: |_, _| Ordering::Equal, report: |_, _, _| None }
    }
}

impl<K, V, D> Contest<K, V, D> {
    pub(super) fn losses<'a>(&self, key: &K, mut ranked: impl Iterator<Item = &'a V>) -> Vec<D>
    where
        V: 'a,
    {
        let Some(winner) = ranked.next() else { return Vec::new() };
        ranked.filter_map(|loser| (self.report)(key, winner, loser)).collect()
    }
}

impl<D: Diagnostic> Builder<D> {
    /// Holds the entries of all `sources`. `contest` decides between values for one key, and where
    /// it cannot, the earlier source wins.
    pub fn join<K: Key, V: Value>(
        &mut self,
        name: &'static str,
        sources: impl Into<Vec<Collection<K, V>>>,
        contest: Contest<K, V, D>,
    ) -> Collection<K, V> {
        let operator = Join { sources: sources.into(), contest };
        let nodes = Vec::from_iter(operator.sources.iter().map(|source| source.node));
        Collection::new(self.add(name, &nodes, Table::<K, V>::default(), operator))
    }
}

struct Join<K, V, D> {
    sources: Vec<Collection<K, V>>,
    contest: Contest<K, V, D>,
}

impl<K: Key, V: Value, D> Join<K, V, D> {
    fn ranked<'a>(&self, upstream: Upstream<'a>, key: &K) -> SmallVec<[(Place, &'a V); 2]> {
        let claim = |source: &Collection<K, V>| {
            let table = upstream.table(*source);
            let row = table.find(key)?;
            Some(((source.node, row), table.entry(row)?.1))
        };
        let mut claims: SmallVec<_> = self.sources.iter().filter_map(claim).collect();
        claims.sort_by(|(_, left): &(Place, &V), (_, right)| (self.contest.order)(left, right));
        claims
    }
}

impl<D: Diagnostic, K: Key, V: Value> Operator<D> for Join<K, V, D> {
    fn update(&mut self, own: &mut dyn Store, step: &mut Step<'_, D>) {
        let own = own.as_type_mut::<Table<K, V>>();
        for &source in &self.sources {
            if step.progress[usize::from(source.node)] != Progress::Changed {
                continue;
            }
            for (_, change) in step.upstream.table(source).changes() {
                let claims = self.ranked(step.upstream, change.key);
                let row = own.reserve(change.key);
                let losses =
                    self.contest.losses(change.key, claims.iter().map(|&(_, value)| value));
                step.diagnostics.replace(Reporter::Contest((step.node, row)), losses);
                own.write(row, claims.first().map(|&(_, value)| value.clone()));
            }
        }
    }

    fn trace(&self, own: &dyn Store, upstream: Upstream<'_>, row: Row) -> Vec<Place> {
        let claims = self.ranked(upstream, own.as_type::<Table<K, V>>().key(row));
        claims.first().map(|&(place, _)| place).into_iter().collect()
    }
}
