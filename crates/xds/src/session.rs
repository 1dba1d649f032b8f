//! One delta stream: what its proxy subscribes to, and what is sent to it in which order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mizzen_wire::type_url::short_name;
use tokio::time::Instant;
use tonic::Status;

use crate::framing::{Entries, queue_response};
use crate::requests::DeltaRequest;
use crate::subscription::Subscription;
use crate::{FeedId, Hub, Proxy, ProxyKind};

/// ztunnel asks for addresses just before it asks for policies. Its addresses wait this long for that.
const DEPENDENCY_GRACE: Duration = Duration::from_millis(500);
const LOGGED_REJECTION_BYTES: usize = 2000;

pub(crate) struct Session {
    hub: Arc<Hub>,
    proxy: Proxy,
    /// By feed.
    subscriptions: Vec<Option<Subscription>>,
    /// While set, nothing is sent before a dependency type has been asked for.
    expects_dependency_until: Option<Instant>,
    last_nonce: u64,
    pub(crate) outbox: VecDeque<Bytes>,
}

impl Session {
    pub(crate) fn new(hub: Arc<Hub>, proxy: Proxy) -> Self {
        hub.metrics.streams.inc();
        tracing::info!(proxy = proxy.name, "connected");
        if !proxy.is_supported_version() {
            tracing::warn!(
                proxy = proxy.name,
                version = proxy.istio_version,
                "only Istio 1.28 to 1.30 is supported"
            );
        }
        Self {
            subscriptions: hub.types.iter().map(|_| None).collect(),
            expects_dependency_until: (proxy.kind == ProxyKind::Ztunnel)
                .then(|| Instant::now() + DEPENDENCY_GRACE),
            hub,
            proxy,
            last_nonce: 0,
            outbox: VecDeque::new(),
        }
    }

    pub(crate) fn handle(&mut self, request: &DeltaRequest) -> Result<(), Status> {
        // An empty answer would tell an Envoy to drop the config it has.
        let unserved = || Status::unimplemented(format!("{} is not served", request.type_url));
        let feed = self
            .hub
            .types
            .iter()
            .position(|kind| kind.url == request.type_url)
            .ok_or_else(unserved)?;
        if let Some(error) = &request.error {
            self.hub.metrics.by_feed[feed].rejections.inc();
            let reason =
                &error.message[..error.message.floor_char_boundary(LOGGED_REJECTION_BYTES)];
            tracing::warn!(
                proxy = self.proxy.name,
                r#type = short_name(&request.type_url),
                reason,
                "a response was rejected"
            );
        }
        match &mut self.subscriptions[feed] {
            Some(subscription) => {
                subscription.acknowledge(&request.nonce);
                if !request.subscribe.is_empty() || !request.unsubscribe.is_empty() {
                    subscription.amend(&self.hub.feeds.read()[feed], request)?;
                }
            }
            absent => {
                *absent =
                    Some(Subscription::open(&self.hub.feeds.read()[feed], &self.proxy, request)?)
            }
        }
        if self.hub.types[feed].is_dependency {
            self.expects_dependency_until = None;
        }
        Ok(())
    }

    /// Queues what may be sent now. Gives the time at which more may be, if something is held back.
    pub(crate) fn plan(&mut self) -> Result<Option<Instant>, Status> {
        let now = Instant::now();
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
            Vec::from_iter(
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
                    self.queue(feed, &[&due.news.updated, &due.news.removed], now);
                    continue;
                }
                if due.is_answer || due.news.updated.count > 0 {
                    self.queue(feed, &[&due.news.updated], now);
                }
                last.push((feed, due.news));
            }
        }
        last.into_iter().for_each(|(feed, news)| self.queue(feed, &[&news.removed], now));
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

    fn queue(&mut self, feed: FeedId, parts: &[&Entries], now: Instant) {
        self.last_nonce += 1;
        let size =
            queue_response(&mut self.outbox, self.hub.types[feed].url, self.last_nonce, parts);
        if let Some(subscription) = &mut self.subscriptions[feed] {
            subscription.sent(self.last_nonce, now);
        }
        let metrics = &self.hub.metrics.by_feed[feed];
        metrics.responses.inc();
        metrics.sent_bytes.inc_by(size as u64);
        metrics.sent_resources.inc_by(parts.iter().map(|part| part.count as u64).sum());
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.hub.metrics.streams.dec();
        tracing::info!(proxy = self.proxy.name, "disconnected");
    }
}
