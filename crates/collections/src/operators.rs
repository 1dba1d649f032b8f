//! The ways to derive a node from earlier ones. Each file adds its method to [`crate::Builder`].

mod distinct;
mod flat_map;
pub(crate) mod index;
pub(crate) mod join;
mod map;
pub(crate) mod matching;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::column::Row;
use crate::context::Purpose;
use crate::dependencies::{Dependencies, Habit, Place};
use crate::diagnostics::{Diagnostics, Reporter};
use crate::graph::Progress;
use crate::handles::NodeId;
use crate::store::{Store, Upstream};
use crate::{Collection, Context, Diagnostic, Key, Panic, Value};

pub(crate) trait Operator<D>: Send {
    /// Brings `own` in line with what this commit changed upstream.
    fn update(&mut self, own: &mut dyn Store, step: &mut Step<'_, D>);

    /// The upstream rows that `row` was made from.
    fn trace(&self, _own: &dyn Store, _upstream: Upstream<'_>, _row: Row) -> Vec<Place> {
        Vec::new()
    }
}

/// One node's turn in a commit.
pub(crate) struct Step<'a, D> {
    pub(crate) node: NodeId,
    pub(crate) name: &'static str,
    pub(crate) upstream: Upstream<'a>,
    pub(crate) progress: &'a [Progress],
    pub(crate) dependencies: &'a mut Dependencies,
    pub(crate) diagnostics: &'a mut Diagnostics<D>,
    pub(crate) runs: usize,
}

/// How a transform's run for one source row ended.
enum Outcome<T> {
    Produced(T),
    Panicked,
    SourceRemoved,
}

impl<D: Diagnostic> Step<'_, D> {
    /// The source rows that changed, or whose last run read something that did.
    fn stale_rows<K: Key, V: Value>(&mut self, source: Collection<K, V>) -> Vec<Row> {
        let (upstream, progress) = (self.upstream, self.progress);
        let source = upstream.table(source);
        let mut rows = self.dependencies.take_stale(self.node, |habit| match habit {
            _ if progress[usize::from(habit.node())] != Progress::Changed => Vec::new(),
            Habit::Singleton(_) => source.rows().collect(),
            Habit::OwnKey(node) => {
                let keys = upstream.0[usize::from(node)].changed_keys(upstream);
                keys.into_iter().filter_map(|key| source.find(key.downcast_ref()?)).collect()
            }
        });
        rows.extend(source.changes().map(|(row, _)| row));
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    fn run<K: Key, V: Value, T>(
        &mut self,
        source: Collection<K, V>,
        row: Row,
        transform: impl Fn(&Context<'_, D>, &K, &V) -> T,
    ) -> Outcome<T> {
        let mut context = Context::new(self.upstream, Purpose::Derive);
        let outcome = match self.upstream.table(source).entry(row) {
            None => Outcome::SourceRemoved,
            Some((key, value)) => {
                self.runs += 1;
                context.own_key = Some(key);
                // Transforms only read, so one that unwinds leaves nothing half written.
                match catch_unwind(AssertUnwindSafe(|| transform(&context, key, value))) {
                    Ok(output) => Outcome::Produced(output),
                    Err(payload) => {
                        let (key, message) = (format!("{key:?}"), panic_message(&*payload));
                        context.report(Panic { collection: self.name, key, message }.into());
                        Outcome::Panicked
                    }
                }
            }
        };
        let place = (self.node, row);
        self.dependencies.record(place, context.reads.into_inner());
        self.diagnostics.replace(Reporter::Run(place), context.reported.into_inner());
        outcome
    }
}

/// Runs a transform again to see what it finds. Keeping that for every run would cost more memory
/// than the results do.
fn trace_run<D, K: Key, V: Value, T>(
    upstream: Upstream<'_>,
    source: Collection<K, V>,
    row: Row,
    transform: impl Fn(&Context<'_, D>, &K, &V) -> T,
) -> Vec<Place> {
    let context = Context::new(upstream, Purpose::Trace);
    if let Some((key, value)) = upstream.table(source).entry(row) {
        drop(catch_unwind(AssertUnwindSafe(|| transform(&context, key, value))));
    }
    let mut places = context.found.into_inner();
    places.push((source.node, row));
    places
}

fn panic_message(payload: &(dyn Any + Send)) -> String {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned()
}
