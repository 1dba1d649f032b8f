//! How a transform reads other collections.

use std::any::Any;
use std::cell::RefCell;

use crate::column::Row;
use crate::dependencies::{Habit, Place, Reads, Topic};
use crate::handles::NodeId;
use crate::operators::index::Members;
use crate::operators::matching::{Matching, Side};
use crate::store::Upstream;
use crate::table::Entries;
use crate::{
    Collection, Index, Key, LabelIndex, Labels, Selector, SelectorIndex, Singleton, Value,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Keep what was asked for, so that a change runs the transform again.
    Derive,
    /// Keep what was found, to say where an output came from.
    Trace,
    /// Keep nothing.
    Look,
}

/// Read access to a graph. Inside a transform each read is remembered, including one that finds
/// nothing, and the transform runs again when its answer may have changed.
pub struct Context<'a, D> {
    upstream: Upstream<'a>,
    purpose: Purpose,
    /// That of the entry which the transform runs for.
    pub(crate) own_key: Option<&'a dyn Any>,
    pub(crate) reads: RefCell<Reads>,
    pub(crate) found: RefCell<Vec<Place>>,
    pub(crate) reported: RefCell<Vec<D>>,
}

impl<'a, D> Context<'a, D> {
    pub(crate) fn new(upstream: Upstream<'a>, purpose: Purpose) -> Self {
        let (reads, found, reported) = Default::default();
        Self { upstream, purpose, own_key: None, reads, found, reported }
    }

    /// The value for `key`.
    pub fn get<K: Key, V: Value>(&self, collection: Collection<K, V>, key: &K) -> Option<&'a V> {
        self.depend_on_key(collection.node, key);
        let table = self.upstream.table(collection);
        self.read(collection.node, &table, table.find(key)?).map(|(_, value)| value)
    }

    /// The value of a singleton.
    pub fn one<V: Value>(&self, singleton: Singleton<V>) -> &'a V {
        let collection = singleton.collection();
        self.depend_by(Habit::Singleton(collection.node));
        // The one key has the first row.
        let entry = self.read(collection.node, &self.upstream.table(collection), 0);
        entry.expect("the singleton's transform has not produced a value").1
    }

    /// Every entry, in order of key. Any change to the collection runs the reader again.
    pub fn all<K: Key, V: Value>(&self, collection: Collection<K, V>) -> Vec<(&'a K, &'a V)> {
        self.depend(|| Topic::everything(collection.node));
        self.read_sorted(collection, self.upstream.table(collection).rows())
    }

    /// The entries filed under `key`, in order of their own keys.
    pub fn lookup<I: Key, K: Key, V: Value>(
        &self,
        index: Index<I, K, V>,
        key: &I,
    ) -> Vec<(&'a K, &'a V)> {
        self.depend_on_key(index.node, key);
        self.read_sorted(index.source, self.upstream.store::<Members<I>>(index.node).rows.get(key))
    }

    /// How many entries are filed under `key`. It costs the same however many there are.
    pub fn count<I: Key, K: Key, V: Value>(&self, index: Index<I, K, V>, key: &I) -> usize {
        self.depend_on_key(index.node, key);
        self.upstream.store::<Members<I>>(index.node).rows.count(key)
    }

    /// The entries in `scope` whose selector matches `labels`, in order of key.
    pub fn selecting<S: Key, K: Key, V: Value>(
        &self,
        index: SelectorIndex<S, K, V>,
        scope: &S,
        labels: &Labels,
    ) -> Vec<(&'a K, &'a V)> {
        self.matching::<S, Selector, K, V>(index.node, index.source, scope, labels)
    }

    /// The entries in `scope` whose labels `selector` matches, in order of key.
    pub fn selected<S: Key, K: Key, V: Value>(
        &self,
        index: LabelIndex<S, K, V>,
        scope: &S,
        selector: &Selector,
    ) -> Vec<(&'a K, &'a V)> {
        self.matching::<S, Labels, K, V>(index.node, index.source, scope, selector)
    }

    /// Attaches a diagnostic to this run.
    pub fn report(&self, diagnostic: D) {
        self.reported.borrow_mut().push(diagnostic);
    }

    fn matching<S: Key, T: Side, K: Key, V: Value>(
        &self,
        node: NodeId,
        source: Collection<K, V>,
        scope: &S,
        query: &T::Other,
    ) -> Vec<(&'a K, &'a V)> {
        let index = self.upstream.store::<Matching<S, T>>(node);
        self.depend(|| Topic::query(node, index.register(scope, query)));
        self.read_sorted(source, index.rows(scope, query))
    }

    fn depend_on_key<K: Key>(&self, node: NodeId, key: &K) {
        if self.own_key.and_then(|own| own.downcast_ref()) == Some(key) {
            self.depend_by(Habit::OwnKey(node));
        } else if size_of::<K>() == 0 {
            // There is no other key.
            self.depend_by(Habit::Singleton(node));
        } else {
            self.depend(|| Topic::key(node, key));
        }
    }

    fn depend(&self, topic: impl FnOnce() -> Topic) {
        if self.purpose == Purpose::Derive {
            let topic = topic();
            self.reads.borrow_mut().topics.push(topic);
        }
    }

    fn depend_by(&self, habit: Habit) {
        let habits = &mut self.reads.borrow_mut().habits;
        if self.purpose == Purpose::Derive && !habits.contains(&habit) {
            habits.push(habit);
        }
    }

    fn read<K: Key, V: Value>(
        &self,
        node: NodeId,
        table: &Entries<'a, K, V>,
        row: Row,
    ) -> Option<(&'a K, &'a V)> {
        let entry = table.entry(row)?;
        if self.purpose == Purpose::Trace {
            self.found.borrow_mut().push((node, row));
        }
        Some(entry)
    }

    fn read_sorted<K: Key, V: Value>(
        &self,
        collection: Collection<K, V>,
        rows: impl IntoIterator<Item = Row>,
    ) -> Vec<(&'a K, &'a V)> {
        let table = self.upstream.table(collection);
        let mut entries: Vec<_> =
            rows.into_iter().filter_map(|row| self.read(collection.node, &table, row)).collect();
        entries.sort_unstable_by_key(|&(key, _)| key);
        entries
    }
}
