//! Selectors and label sets, indexed in both directions.
//!
//! An index files its entries on one side and its readers' queries on the other. A read finds the
//! entries that match a query, and a change finds the queries that match an entry, the same way.

use std::cell::RefCell;
use std::hash::Hash;
use std::marker::PhantomData;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Operator, Step};
use crate::column::{Column, Row};
use crate::dependencies::{Topic, hash};
use crate::handles::NodeId;
use crate::multimap::MultiMap;
use crate::store::Store;
use crate::{
    Builder, Collection, Diagnostic, Key, LabelIndex, Labels, Selector, SelectorIndex, Text, Value,
};

impl<D: Diagnostic> Builder<D> {
    /// Files the entries for which `selector` gives a scope and a selector, for
    /// [`crate::Context::selecting`].
    pub fn selector_index<K: Key, V: Value, S: Key>(
        &mut self,
        name: &'static str,
        source: Collection<K, V>,
        selector: impl Fn(&K, &V) -> Option<(S, Selector)> + Send + 'static,
    ) -> SelectorIndex<S, K, V> {
        SelectorIndex::new(self.add_matching(name, source, selector), source)
    }

    /// Files the entries for which `labels` gives a scope and labels, for
    /// [`crate::Context::selected`].
    pub fn label_index<K: Key, V: Value, S: Key>(
        &mut self,
        name: &'static str,
        source: Collection<K, V>,
        labels: impl Fn(&K, &V) -> Option<(S, Labels)> + Send + 'static,
    ) -> LabelIndex<S, K, V> {
        LabelIndex::new(self.add_matching(name, source, labels), source)
    }

    fn add_matching<K: Key, V: Value, S: Key, T: Side>(
        &mut self,
        name: &'static str,
        source: Collection<K, V>,
        extract: impl Fn(&K, &V) -> Option<(S, T)> + Send + 'static,
    ) -> NodeId {
        let filing = Filing::new(<T::Other as Side>::IN_EVERY_BUCKET.then(HashMap::default));
        let queries = Queries { filing, numbers: HashMap::default(), free: Vec::new() };
        let store = Matching::<S, T> { entries: Filing::new(None), queries: RefCell::new(queries) };
        self.add(name, &[source.node], store, Matcher { source, extract, output: PhantomData })
    }
}

pub(crate) trait Side: Key {
    type Other: Side<Other = Self>;

    /// A label set is in the bucket of its scope and of each label. A selector is in just one, since
    /// whatever it matches is in all of its buckets.
    const IN_EVERY_BUCKET: bool;

    fn pairs(&self) -> &[(Text, Text)];
    fn agrees_with(&self, other: &Self::Other) -> bool;
}

impl Side for Labels {
    type Other = Selector;
    const IN_EVERY_BUCKET: bool = true;

    fn pairs(&self) -> &[(Text, Text)] {
        Labels::pairs(self)
    }

    fn agrees_with(&self, selector: &Selector) -> bool {
        selector.matches(self)
    }
}

impl Side for Selector {
    type Other = Labels;
    const IN_EVERY_BUCKET: bool = false;

    fn pairs(&self) -> &[(Text, Text)] {
        self.labels.pairs()
    }

    fn agrees_with(&self, labels: &Labels) -> bool {
        self.matches(labels)
    }
}

struct Filing<S, T> {
    filed: Column<Option<(S, T)>>,
    /// By hash. Whatever a bucket yields is verified.
    buckets: MultiMap<u32>,
    /// If present, only labels with these keys have buckets. Each has the count of selectors that
    /// name it. Most labels are named by none, and every reader of an index brings a dozen.
    named_keys: Option<HashMap<Text, u32>>,
}

fn bucket_of(value: &impl Hash) -> u32 {
    hash(value) as u32
}

fn label_buckets(scope: &impl Key, side: &impl Side) -> impl Iterator<Item = u32> {
    side.pairs().iter().map(move |pair| bucket_of(&(scope, pair)))
}

impl<S: Key, T: Side> Filing<S, T> {
    fn new(named_keys: Option<HashMap<Text, u32>>) -> Self {
        Self { filed: Column::default(), buckets: MultiMap::default(), named_keys }
    }

    fn name_keys(&mut self, selector: &T::Other) {
        let Some(named) = &mut self.named_keys else { return };
        for (key, _) in selector.pairs() {
            let count = named.entry(key.clone()).or_default();
            *count += 1;
            for (number, filed) in self.filed.iter().take_while(|_| *count == 1) {
                let Some((scope, side)) = filed else { continue };
                if let Some(pair) = side.pairs().iter().find(|(other, _)| other == key) {
                    self.buckets.insert(bucket_of(&(scope, pair)), number);
                }
            }
        }
    }

    /// The buckets of a key that is no longer named empty as their members leave.
    fn unname_keys(&mut self, selector: &T::Other) {
        let Some(named) = &mut self.named_keys else { return };
        for (key, _) in selector.pairs() {
            if named.get_mut(key).is_some_and(|count| std::mem::replace(count, *count - 1) == 1) {
                named.remove(key);
            }
        }
    }

    fn buckets_for<U: Side>(&self, scope: &S, side: &U) -> SmallVec<[u32; 12]> {
        if U::IN_EVERY_BUCKET {
            let has_bucket = |(key, _): &&(Text, Text)| {
                self.named_keys.as_ref().is_none_or(|named| named.contains_key(key))
            };
            let buckets =
                side.pairs().iter().filter(has_bucket).map(|pair| bucket_of(&(scope, pair)));
            return buckets.chain([bucket_of(scope)]).collect();
        }
        let smallest = label_buckets(scope, side).min_by_key(|bucket| self.buckets.count(bucket));
        smallvec::smallvec![smallest.unwrap_or_else(|| bucket_of(scope))]
    }

    fn insert(&mut self, number: u32, (scope, side): (S, T)) {
        for bucket in self.buckets_for(&scope, &side) {
            self.buckets.insert(bucket, number);
        }
        *self.filed.slot(number) = Some((scope, side));
    }

    fn remove(&mut self, number: u32) -> Option<(S, T)> {
        self.filed.get(number)?;
        let (scope, side) = self.filed.slot(number).take()?;
        for bucket in label_buckets(&scope, &side).chain([bucket_of(&scope)]) {
            self.buckets.remove(&bucket, number);
        }
        Some((scope, side))
    }

    fn matching(&self, scope: &S, other: &T::Other) -> Vec<u32> {
        if self.buckets.len() == 0 {
            return Vec::new();
        }
        let buckets = self.buckets_for(scope, other);
        let mut numbers: Vec<u32> =
            buckets.iter().flat_map(|bucket| self.buckets.get(bucket)).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers.retain(|&number| {
            let filed = self.filed.get(number).and_then(Option::as_ref);
            filed.is_some_and(|(filed_scope, side)| filed_scope == scope && side.agrees_with(other))
        });
        numbers
    }
}

struct Queries<S, T> {
    filing: Filing<S, T>,
    numbers: HashMap<(S, T), u32>,
    free: Vec<u32>,
}

pub(crate) struct Matching<S, T: Side> {
    entries: Filing<S, T>,
    queries: RefCell<Queries<S, T::Other>>,
}

impl<S: Key, T: Side> Matching<S, T> {
    pub(crate) fn rows(&self, scope: &S, query: &T::Other) -> Vec<Row> {
        self.entries.matching(scope, query)
    }

    /// The number of this query, which readers that ask the same share.
    pub(crate) fn register(&self, scope: &S, query: &T::Other) -> u32 {
        let Queries { filing, numbers, free } = &mut *self.queries.borrow_mut();
        let unused = numbers.len() as u32;
        *numbers.entry((scope.clone(), query.clone())).or_insert_with_key(|query| {
            let number = free.pop().unwrap_or(unused);
            filing.insert(number, query.clone());
            number
        })
    }
}

impl<S: Key, T: Side> Store for Matching<S, T> {
    fn forget(&mut self, number: u32) {
        let queries = self.queries.get_mut();
        if let Some(query) = queries.filing.remove(number) {
            queries.numbers.remove(&query);
            queries.free.push(number);
        }
    }

    fn size(&self) -> usize {
        self.entries.buckets.len() + self.queries.borrow().numbers.len()
    }
}

struct Matcher<K, V, S, T, F> {
    source: Collection<K, V>,
    extract: F,
    output: PhantomData<(S, T)>,
}

impl<D, K: Key, V: Value, S: Key, T: Side, F> Operator<D> for Matcher<K, V, S, T, F>
where
    F: Fn(&K, &V) -> Option<(S, T)> + Send,
{
    fn update(&mut self, own: &mut dyn Store, step: &mut Step<'_, D>) {
        let Matching { entries, queries } = own.as_type_mut::<Matching<S, T>>();
        let queries = &mut queries.get_mut().filing;
        let mut topics = Vec::new();
        for (row, change) in step.upstream.table(self.source).changes() {
            let old = entries.remove(row);
            let new = change.new.and_then(|value| (self.extract)(change.key, value));
            new.iter().for_each(|(_, side)| queries.name_keys(side));
            for (scope, side) in old.iter().chain(&new) {
                let affected = queries.matching(scope, side);
                topics.extend(affected.into_iter().map(|query| Topic::query(step.node, query)));
            }
            old.iter().for_each(|(_, side)| queries.unname_keys(side));
            if let Some(new) = new {
                entries.insert(row, new);
            }
        }
        step.dependencies.invalidate_all(topics);
    }
}
