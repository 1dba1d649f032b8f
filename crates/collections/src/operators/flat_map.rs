//! One-to-many transforms. Every claim to an output key is kept with its owner, so removing the
//! winner promotes the runner-up and no owner can remove another's output.

use smallvec::SmallVec;

use super::{Operator, Outcome, Step, trace_run};
use crate::dependencies::Place;
use crate::diagnostics::Reporter;
use crate::store::{Store, Upstream};
use crate::table::{Row, Table, beside};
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
        let operator =
            FlatMap { source, transform, contest, claims: Vec::new(), claimed: Vec::new() };
        Collection::new(self.add(name, &[source.node], Table::<J, W>::default(), operator))
    }
}

struct FlatMap<K, V, J, W, D, F> {
    source: Collection<K, V>,
    transform: F,
    contest: Contest<J, W, D>,
    /// By output row: each owner's source row and value, the winner first.
    claims: Vec<SmallVec<[(Row, W); 1]>>,
    /// By source row: the output rows it claims.
    claimed: Vec<SmallVec<[Row; 4]>>,
}

impl<D: Diagnostic, K: Key, V: Value, J: Key, W: Value, F> Operator<D> for FlatMap<K, V, J, W, D, F>
where
    F: Fn(&Context<'_, D>, &K, &V) -> Vec<(J, W)> + Send,
{
    fn update(&mut self, own: &mut dyn Store, step: &mut Step<'_, D>) {
        let own = own.as_type_mut::<Table<J, W>>();
        let mut touched = Vec::new();
        for owner in step.stale_rows(self.source) {
            let outputs = match step.run(self.source, owner, &self.transform) {
                Outcome::Produced(outputs) => outputs,
                Outcome::Panicked | Outcome::SourceRemoved => Vec::new(),
            };
            let claimed = beside(&mut self.claimed, owner);
            for &row in claimed.iter() {
                self.claims[row as usize].retain(|(claimant, _)| *claimant != owner);
            }
            touched.extend_from_slice(claimed);
            *claimed = outputs
                .into_iter()
                .map(|(key, value)| {
                    let row = own.reserve(&key);
                    beside(&mut self.claims, row).push((owner, value));
                    row
                })
                .collect();
            touched.extend_from_slice(claimed);
        }
        touched.sort_unstable();
        touched.dedup();

        let source = step.upstream.table(self.source);
        for row in touched {
            let claims = &mut self.claims[row as usize];
            claims.sort_by(|(left_owner, left), (right_owner, right)| {
                (self.contest.order)(left, right)
                    .then_with(|| source.key(*left_owner).cmp(source.key(*right_owner)))
            });
            claims.shrink_to_fit();
            let losses = self.contest.losses(own.key(row), claims.iter().map(|(_, value)| value));
            step.diagnostics.replace(Reporter::Contest((step.node, row)), losses);
            own.write(row, claims.first().map(|(_, value)| value.clone()));
        }
    }

    fn trace(&self, _own: &dyn Store, upstream: Upstream<'_>, row: Row) -> Vec<Place> {
        let winner = self.claims[row as usize].first();
        winner.map_or_else(Vec::new, |(owner, _)| {
            trace_run(upstream, self.source, *owner, &self.transform)
        })
    }
}
