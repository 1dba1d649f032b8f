//! One-to-many transforms. Every claim to an output key is kept with its owner, so removing the
//! winner promotes the runner-up and no owner can remove another's output.

use std::collections::BTreeMap;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Operator, Outcome, Step, trace_run};
use crate::column::{Column, Lists, Row};
use crate::dependencies::Place;
use crate::diagnostics::Reporter;
use crate::store::{Store, Upstream};
use crate::table::Table;
use crate::{Builder, Collection, Contest, Context, Diagnostic, Key, Value};

impl<D: Diagnostic> Builder<D> {
    /// Derives any number of entries, under new keys, from each entry of `source`.
    ///
    /// `contest` decides between claims to one key. Where it cannot, the owner with the lowest key
    /// wins, and then that owner's first claim.
    pub fn flat_map<K: Key, V: Value, J: Key, W: Value>(
        &mut self,
        name: &'static str,
        source: Collection<K, V>,
        contest: Contest<J, W, D>,
        transform: impl Fn(&Context<'_, D>, &K, &V) -> Vec<(J, W)> + Send + 'static,
    ) -> Collection<J, W> {
        let (winners, losers, claimed) = Default::default();
        let operator = FlatMap { source, transform, contest, winners, losers, claimed };
        Collection::new(self.add(name, &[source.node], Table::<J, W>::default(), operator))
    }
}

struct FlatMap<K, V, J, W, D, F> {
    source: Collection<K, V>,
    transform: F,
    contest: Contest<J, W, D>,
    /// By output row: the source row that its value comes from.
    winners: Column<Row>,
    /// By output row: each other owner's source row and value, the best first.
    losers: HashMap<Row, Vec<(Row, W)>>,
    /// By source row: the output rows it claims.
    claimed: Lists,
}

impl<D: Diagnostic, K: Key, V: Value, J: Key, W: Value, F> Operator<D> for FlatMap<K, V, J, W, D, F>
where
    F: Fn(&Context<'_, D>, &K, &V) -> Vec<(J, W)> + Send,
{
    fn update(&mut self, own: &mut dyn Store, step: &mut Step<'_, D>) {
        let own = own.as_type_mut::<Table<J, W>>();
        // Every claim to each row that is touched, the winner first.
        let mut touched = BTreeMap::<Row, SmallVec<[(Row, W); 1]>>::new();
        let mut standing = |own: &Table<J, W>, row: Row| {
            let winner = self.winners.get(row).copied().zip(own.value(row).cloned());
            let losers = self.losers.remove(&row).unwrap_or_default();
            winner.into_iter().chain(losers).collect::<SmallVec<[(Row, W); 1]>>()
        };
        for owner in step.stale_rows(self.source) {
            let outputs = match step.run(self.source, owner, &self.transform) {
                Outcome::Produced(outputs) => outputs,
                Outcome::Panicked | Outcome::SourceRemoved => Vec::new(),
            };
            for &row in self.claimed.get(owner) {
                let claims = touched.entry(row).or_insert_with(|| standing(own, row));
                claims.retain(|(claimant, _)| *claimant != owner);
            }
            let mut claimed = SmallVec::<[Row; 4]>::new();
            for (key, value) in outputs {
                let row = own.reserve(&key);
                touched.entry(row).or_insert_with(|| standing(own, row)).push((owner, value));
                claimed.push(row);
            }
            self.claimed.set(owner, &claimed);
        }

        let source = step.upstream.table(self.source);
        for (row, mut claims) in touched {
            claims.sort_by(|(left_owner, left), (right_owner, right)| {
                (self.contest.order)(left, right)
                    .then_with(|| source.key(*left_owner).cmp(source.key(*right_owner)))
            });
            let losses = self.contest.losses(own.key(row), claims.iter().map(|(_, value)| value));
            step.diagnostics.replace(Reporter::Contest((step.node, row)), losses);
            let mut claims = claims.into_iter();
            let (winner, value) = claims.next().unzip();
            *self.winners.slot(row) = winner.unwrap_or_default();
            own.write(row, value);
            if claims.len() > 0 {
                self.losers.insert(row, claims.collect());
            }
        }
    }

    fn trace(&self, _own: &dyn Store, upstream: Upstream<'_>, row: Row) -> Vec<Place> {
        let winner = self.winners.get(row);
        winner.map_or_else(Vec::new, |&it| trace_run(upstream, self.source, it, &self.transform))
    }
}
