//! When to write an object again.
//!
//! An object that is still wrong after a write is tried again later and later, whether the write
//! failed or some other program undid it. Other objects do not wait for it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::request::{describe, has_code, timely};

const SHORTEST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_mins(1);

pub(crate) struct Pace<K> {
    /// What is written, in words that go before a key.
    what: String,
    tried: BTreeMap<K, Attempt>,
}

struct Attempt {
    not_before: Instant,
    delay: Duration,
    is_wrong: bool,
    is_reported: bool,
}

impl<K: Ord + Display> Pace<K> {
    pub(crate) fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), tried: BTreeMap::new() }
    }

    /// For ever writes each object of `outdated` that is due, one at a time.
    pub(crate) async fn keep_mending<V: Clone, Write: Future<Output = kube::Result<()>>>(
        mut self,
        mut outdated: watch::Receiver<BTreeMap<K, V>>,
        write: impl Fn(K, V) -> Write,
    ) where
        K: Clone,
    {
        loop {
            let due = self.due(outdated.borrow_and_update().keys().cloned());
            for key in due {
                let Some(wanted) = outdated.borrow().get(&key).cloned() else { continue };
                let outcome = timely(write(key.clone(), wanted)).await;
                self.note(key, outcome);
            }
            tokio::select! {
                Ok(()) = outdated.changed() => {}
                () = self.next() => {}
            }
        }
    }

    /// Of all the objects that are wrong, those to write now.
    pub(crate) fn due(&mut self, wrong: impl IntoIterator<Item = K>) -> BTreeSet<K> {
        let (mut wrong, now) = (BTreeSet::from_iter(wrong), Instant::now());
        self.tried.retain(|key, attempt| {
            let was_wrong = std::mem::replace(&mut attempt.is_wrong, wrong.contains(key));
            now < attempt.not_before || (was_wrong && attempt.is_wrong)
        });
        wrong.retain(|key| self.tried.get(key).is_none_or(|attempt| attempt.not_before <= now));
        wrong
    }

    pub(crate) fn note(&mut self, key: K, outcome: kube::Result<()>) {
        let last = self.tried.get(&key);
        let delay = last.map_or(SHORTEST, |last| LONGEST.min(last.delay * 2));
        let mut is_reported = last.is_some_and(|last| last.is_reported);
        // A conflict only means that the object must be read again.
        if let Some(error) = outcome.err().filter(|error| !is_reported && !has_code(error, 409)) {
            tracing::warn!(error = describe(&error), "cannot write {} {key} yet", self.what);
            is_reported = true;
        }
        let not_before = Instant::now() + delay;
        self.tried.insert(key, Attempt { not_before, delay, is_wrong: true, is_reported });
    }

    /// Has the next delay be the shortest, since the object is wrong in a new way.
    pub(crate) fn forgive(&mut self, key: &K) {
        if let Some(attempt) = self.tried.get_mut(key) {
            attempt.delay = SHORTEST / 2;
        }
    }

    /// Waits until an object that was held back is due.
    pub(crate) fn next(&self) -> impl Future<Output = ()> + use<K> {
        let waiting = self.tried.values().filter(|attempt| attempt.is_wrong);
        let first = waiting.map(|attempt| attempt.not_before).min();
        async move {
            match first {
                Some(instant) => sleep_until(instant).await,
                None => std::future::pending().await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_quarrel_slows_down_and_delays_no_other_object() {
        let (mut pace, start) = (Pace::new("test"), Instant::now());
        for _ in 0..4 {
            assert!(pace.due(["contested"]).contains("contested"));
            pace.note("contested", Ok(()));
            assert!(pace.due([]).is_empty());
            assert_eq!(pace.due(["contested", "other"]), ["other"].into());
            pace.next().await;
        }
        assert_eq!(start.elapsed(), SHORTEST * (1 + 2 + 4 + 8));

        pace.due([]);
        pace.note("contested", Ok(()));
        let calm = Instant::now();
        pace.next().await;
        assert_eq!(calm.elapsed(), SHORTEST);
    }
}
