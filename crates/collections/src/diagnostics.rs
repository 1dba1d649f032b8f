//! Problems that transforms report beside their results.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::dependencies::Place;

/// A transform panicked. The rest of the commit went ahead without its result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Panic {
    /// The name of the collection being derived.
    pub collection: &'static str,
    /// The key that the transform ran for, in its `Debug` form.
    pub key: String,
    /// The panic's message.
    pub message: String,
}

/// What transforms report. A diagnostic stands until the run that reported it is repeated or gone.
pub trait Diagnostic: Clone + Ord + From<Panic> + Send + 'static {}
impl<T: Clone + Ord + From<Panic> + Send + 'static> Diagnostic for T {}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Reporter {
    /// A transform, by the row of its source.
    Run(Place),
    /// A contest for an output, by the row of that output.
    Contest(Place),
}

pub(crate) struct Diagnostics<D> {
    by_reporter: HashMap<Reporter, Vec<D>>,
    reporter_counts: BTreeMap<D, usize>,
    /// Those that this commit reported first.
    pub(crate) raised: Vec<D>,
}

impl<D> Default for Diagnostics<D> {
    fn default() -> Self {
        Self {
            by_reporter: HashMap::default(),
            reporter_counts: BTreeMap::new(),
            raised: Vec::new(),
        }
    }
}

impl<D: Diagnostic> Diagnostics<D> {
    pub(crate) fn replace(&mut self, reporter: Reporter, reported: Vec<D>) {
        for diagnostic in &reported {
            let count = self.reporter_counts.entry(diagnostic.clone()).or_default();
            *count += 1;
            if *count == 1 {
                self.raised.push(diagnostic.clone());
            }
        }
        let withdrawn = if reported.is_empty() {
            self.by_reporter.remove(&reporter)
        } else {
            self.by_reporter.insert(reporter, reported)
        };
        for diagnostic in withdrawn.into_iter().flatten() {
            match self.reporter_counts.get_mut(&diagnostic) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.reporter_counts.remove(&diagnostic)),
            }
        }
    }

    pub(crate) fn standing(&self) -> impl ExactSizeIterator<Item = &D> {
        self.reporter_counts.keys()
    }
}
