//! One stream's subscriptions to the feeds, and the order in which their news is sent.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use mizzen_collections::Text;
use mizzen_wire::Version;
use smallvec::SmallVec;
use tokio::time::Instant;
use tonic::Status;

use crate::envoy::digest;
use crate::framing::Entries;
use crate::outbox::{Outbox, Response};
use crate::requests::{DeltaRequest, Protocol};
use crate::subscription::Subscription;
use crate::{Extent, FeedId, Hub};

/// ztunnel asks for addresses just before it asks for policies. Its addresses wait this long for that.
const DEPENDENCY_GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Follower {
    hub: Arc<Hub>,
    node: Option<Text>,
    /// By feed, or empty before the first.
    subscriptions: Vec<Option<Subscription>>,
    /// While set, nothing is sent before a dependency type has been asked for.
    expects_dependency_until: Option<Instant>,
}

impl Follower {
    pub(crate) fn new(hub: Arc<Hub>, node: Option<Text>, expects_dependency: bool) -> Self {
        let expects_dependency_until =
            expects_dependency.then(|| Instant::now() + DEPENDENCY_GRACE);
        Self { hub, node, subscriptions: Vec::new(), expects_dependency_until }
    }

    pub(crate) fn prefetch(&self) {
        Extent::of(&self.subscriptions[..]).prefetch();
    }

    pub(crate) fn is_listening(&self) -> bool {
        !self.subscriptions.is_empty()
    }

    /// Whether the client is to be sent more of a feed.
    pub(crate) fn is_due(&self, feed: FeedId) -> bool {
        let subscription = self.subscriptions.get(feed).and_then(Option::as_ref);
        subscription
            .is_some_and(|it| !it.due.is_empty() || it.is_behind(&self.hub.feeds.read()[feed]))
    }

    /// The resources that a rejection names, as ztunnel's do, unless they have changed since.
    pub(crate) fn named_in(&self, feed: FeedId, reason: &str) -> HashMap<Text, Version> {
        let (feeds, subscription) = (self.hub.feeds.read(), self.subscriptions.get(feed));
        let words = reason.split_whitespace().filter_map(|word| word.strip_suffix(':'));
        let found = words.filter_map(|name| feeds[feed].get(name));
        let mut named = HashMap::from_iter(found.map(|it| (it.name().clone(), it.version())));
        for subscription in subscription.into_iter().flatten() {
            subscription.unsent(&feeds[feed]).for_each(|name| _ = named.remove(name));
        }
        named
    }

    pub(crate) fn handle(&mut self, feed: FeedId, request: &DeltaRequest) -> Result<(), Status> {
        self.subscriptions.resize_with(self.hub.types.len(), || None);
        match &mut self.subscriptions[feed] {
            Some(subscription) => {
                subscription.acknowledge(&request.nonce);
                if !request.subscribe.is_empty() || !request.unsubscribe.is_empty() {
                    subscription.amend(&self.hub.feeds.read()[feed], request)?;
                }
            }
            absent => {
                *absent = Some(Subscription::open(
                    &self.hub.feeds.read()[feed],
                    self.node.clone(),
                    request,
                )?)
            }
        }
        if self.hub.types[feed].is_dependency {
            self.expects_dependency_until = None;
        }
        Ok(())
    }

    /// Queues what may be sent now. Gives the time at which more may be, if something is held back.
    pub(crate) fn plan(
        &mut self,
        outbox: &mut Outbox,
        now: Instant,
    ) -> Result<Option<Instant>, Status> {
        if !self.is_listening() {
            return Ok(None);
        }
        self.expects_dependency_until.take_if(|until| *until <= now);
        if self.expects_dependency_until.is_some() {
            return Ok(self.expects_dependency_until);
        }
        let held_until = self.collect(now)?;

        let due_in = |is_dependency| {
            let is_due = |&feed: &FeedId| {
                self.subscriptions[feed]
                    .as_ref()
                    .is_some_and(|subscription| !subscription.due.is_empty())
            };
            SmallVec::<[FeedId; 2]>::from_iter(
                (0..self.subscriptions.len())
                    .filter(is_due)
                    .filter(|&feed| self.hub.types[feed].is_dependency == is_dependency),
            )
        };
        let (dependencies, dependants) = (due_in(true), due_in(false));
        let mut last = Vec::new();
        for feed in dependencies.into_iter().chain(dependants.iter().copied()) {
            let due = self.subscriptions[feed]
                .as_mut()
                .map(|subscription| std::mem::take(&mut subscription.due))
                .unwrap_or_default();
            let count = due.len();
            for (position, due) in due.into_iter().enumerate() {
                // Holding back any but the last could remove what a later one put back.
                let removes_last = self.hub.types[feed].is_dependency
                    && !dependants.is_empty()
                    && position + 1 == count;
                if !removes_last || due.news.removed.count == 0 {
                    self.queue(outbox, feed, &[&due.news.updated, &due.news.removed], now);
                    continue;
                }
                if due.is_answer || due.news.updated.count > 0 {
                    self.queue(outbox, feed, &[&due.news.updated], now);
                }
                last.push((feed, due.news));
            }
        }
        last.into_iter().for_each(|(feed, news)| self.queue(outbox, feed, &[&news.removed], now));
        Ok(held_until)
    }

    /// Brings subscriptions up to one revision of the feeds.
    fn collect(&mut self, now: Instant) -> Result<Option<Instant>, Status> {
        let feeds = self.hub.feeds.read();
        let subscribed = || {
            feeds
                .iter()
                .zip(&self.subscriptions)
                .filter_map(|(feed, subscription)| Some((feed, subscription.as_ref()?)))
        };
        // A change of policy takes with it the workloads that list it, acknowledged or not.
        let is_urgent = subscribed().any(|(feed, subscription)| subscription.is_urgent(feed));
        let mut held_until = None;
        for (feed, subscription) in feeds.iter().zip(&mut self.subscriptions) {
            let Some(subscription) =
                subscription.as_mut().filter(|subscription| subscription.is_behind(feed))
            else {
                continue;
            };
            match subscription.waits_until(now).filter(|_| !is_urgent) {
                Some(until) => {
                    held_until = Some(held_until.map_or(until, |earlier| until.min(earlier)))
                }
                None => subscription.catch_up(feed)?,
            }
        }
        Ok(held_until)
    }

    fn queue(&mut self, outbox: &mut Outbox, feed: FeedId, parts: &[&Entries], now: Instant) {
        let nonce = match outbox.protocol {
            Protocol::Delta => outbox.queue_framed(feed, parts),
            Protocol::StateOfTheWorld => {
                let feeds = self.hub.feeds.read();
                let resources = Vec::from_iter(feeds[feed].resources());
                let version = digest(resources.iter().copied());
                outbox.queue_feed(feed, &Response { version, resources, removed: Vec::new() })
            }
        };
        if let Some(subscription) = &mut self.subscriptions[feed] {
            subscription.sent(nonce, now);
        }
    }
}
