//! The feeds that all connections read, and their one writer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use mizzen_collections::{Change, Text};
use mizzen_wire::{Handles, Resource};
use parking_lot::{Mutex, RwLock};
use prometheus_client::registry::Registry;

use crate::census::Census;
use crate::feed::Feed;
use crate::inquiry::Inquiries;
use crate::metrics::Metrics;
use crate::pacing::Pacer;
use crate::rejections::Sieve;
use crate::requests::Budget;
use crate::turns::Lanes;

#[derive(Clone, Copy)]
pub struct ResourceType {
    pub url: &'static str,
    /// Whether resources of other types name these. They are sent before those that name them,
    /// removed after, and never held back.
    pub is_dependency: bool,
    pub handles: fn(&Resource) -> Handles,
}

/// The position of a type among those that the hub was made with.
pub type FeedId = usize;

pub struct Hub {
    /// One lock, so that no reader sees half a commit.
    pub(crate) feeds: RwLock<Vec<Feed>>,
    pub(crate) types: Vec<ResourceType>,
    pub(crate) is_closing: AtomicBool,
    pub(crate) request_budget: Budget,
    pub(crate) lanes: Lanes,
    pub(crate) metrics: Metrics,
    pub(crate) census: Mutex<Census>,
    pub(crate) sieve: Mutex<Sieve>,
    pub(crate) inquiries: Inquiries,
}

impl Hub {
    pub fn new(types: Vec<ResourceType>, registry: &mut Registry) -> (Arc<Self>, Publisher) {
        let hub = Arc::new(Self {
            feeds: RwLock::new(types.iter().copied().map(Feed::new).collect()),
            is_closing: AtomicBool::new(false),
            lanes: Lanes::default(),
            request_budget: Budget::default(),
            metrics: Metrics::register(&types, registry),
            census: Mutex::default(),
            sieve: Mutex::default(),
            inquiries: Inquiries::default(),
            types,
        });
        let staged = hub.types.iter().map(|_| IndexMap::default()).collect();
        (hub.clone(), Publisher { hub, staged, is_urgent: false, pacer: Pacer::FOR_ENDPOINTS })
    }

    /// Adds the metrics that istiod has for xDS to a registry with no prefix.
    pub fn register_istiod_metrics(&self, registry: &mut Registry) {
        self.metrics.istiod.register(registry);
    }

    /// Ends every stream, so that its proxy moves to another replica.
    pub fn close(&self) {
        self.is_closing.store(true, Ordering::Relaxed);
        self.census.lock().ring_all();
    }
}

/// Collects the changes of whole commits and releases them in rounds.
pub struct Publisher {
    hub: Arc<Hub>,
    staged: Vec<IndexMap<Text, Option<Resource>, foldhash::fast::RandomState>>,
    is_urgent: bool,
    pacer: Pacer,
}

impl Publisher {
    pub fn stage(&mut self, feed: FeedId, change: Change<'_, Text, Resource>) {
        let changes_policy = change
            .old
            .zip(change.new)
            .is_some_and(|(old, new)| old.dependencies().ne(new.dependencies()));
        self.is_urgent |= changes_policy || self.hub.types[feed].is_dependency;
        self.staged[feed].insert(change.key.clone(), change.new.cloned());
    }

    /// Releases what is staged if its time has come. If not, says how long until it has.
    pub fn release(&mut self, now: Instant) -> Option<Duration> {
        if self.staged.iter().all(IndexMap::is_empty) {
            return None;
        }
        let delay = self.pacer.delay(now, self.hub.census.lock().followers.len());
        if !delay.is_zero() && !self.is_urgent {
            return Some(delay);
        }
        let mut feeds = self.hub.feeds.write();
        // A stream listens before it takes a cursor, and takes one only under the lock.
        let clients = self.hub.census.lock().followers.len();
        for ((feed, staged), size) in
            feeds.iter_mut().zip(&mut self.staged).zip(&self.hub.metrics.feed_sizes)
        {
            feed.apply(std::mem::take(staged).into_iter(), clients > 0);
            size.set(feed.len() as i64);
        }
        drop(feeds);
        self.hub.census.lock().followers.ring();
        self.pacer.record_round(now, clients);
        self.is_urgent = false;
        None
    }
}
