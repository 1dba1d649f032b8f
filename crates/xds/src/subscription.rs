//! One client's interest in one feed.

use std::sync::Arc;
use std::time::Duration;

use mizzen_collections::Text;
use tokio::time::Instant;
use tonic::Status;

use crate::feed::{Cursor, Feed, TooFarBehind};
use crate::framing::News;
use crate::on_demand::OnDemand;
use crate::requests::{DeltaRequest, check_count, named};

/// Changes coalesce while a response is unacknowledged, but a lost ACK must not freeze a proxy.
pub(crate) const LONGEST_ACK_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Subscription {
    /// Absent for a wildcard subscription, which needs no state but its cursor.
    on_demand: Option<OnDemand>,
    cursor: Cursor,
    /// Responses that are due, in order.
    pub(crate) due: Vec<Due>,
    /// The last nonce sent, and until when its ACK is waited for.
    unacknowledged: Option<(u64, Instant)>,
}

pub(crate) struct Due {
    pub(crate) news: Arc<News>,
    /// An answer to a request is sent even if it is empty.
    pub(crate) is_answer: bool,
}

impl Subscription {
    /// The first request of a type decides whether the subscription is a wildcard.
    pub(crate) fn open(
        feed: &Feed,
        node: Option<Text>,
        request: &DeltaRequest,
    ) -> Result<Self, Status> {
        let mut subscription =
            Self { on_demand: None, cursor: feed.head(), due: Vec::new(), unacknowledged: None };
        let news = if request.is_wildcard() {
            feed.news_for(&request.held)
        } else {
            check_count(request.subscribe.len() + request.held.len())?;
            let held = request
                .held
                .iter()
                .filter_map(|held| str::from_utf8(&held.name).ok())
                .map(Text::from);
            subscription
                .on_demand
                .insert(OnDemand::new(node))
                .subscribe(feed, named(&request.subscribe).chain(held))
        };
        subscription.answer(news);
        Ok(subscription)
    }

    pub(crate) fn amend(&mut self, feed: &Feed, request: &DeltaRequest) -> Result<(), Status> {
        if let Some(on_demand) = &mut self.on_demand {
            on_demand.unsubscribe(feed, named(&request.unsubscribe));
        }
        if named(&request.subscribe).next().is_some() {
            check_count(
                request.subscribe.len() + self.on_demand.as_ref().map_or(0, OnDemand::asked_count),
            )?;
            // The answer is of the present, so what came before it must go first.
            self.catch_up(feed)?;
            let mut passing = OnDemand::default();
            let news = self
                .on_demand
                .as_mut()
                .unwrap_or(&mut passing)
                .subscribe(feed, named(&request.subscribe));
            self.answer(news);
        }
        Ok(())
    }

    pub(crate) fn is_behind(&self, feed: &Feed) -> bool {
        self.cursor != feed.head()
    }

    /// The names of what has changed since it last caught up.
    pub(crate) fn unsent<'a>(&self, feed: &'a Feed) -> impl Iterator<Item = &'a Text> {
        feed.changed_since(self.cursor).into_iter().flatten()
    }

    /// Whether the client lacks a change of policy, or of who lists one.
    pub(crate) fn is_urgent(&self, feed: &Feed) -> bool {
        feed.is_rewired_since(self.cursor)
            || (feed.kind.is_dependency && (self.is_behind(feed) || !self.due.is_empty()))
    }

    pub(crate) fn catch_up(&mut self, feed: &Feed) -> Result<(), Status> {
        if !self.is_behind(feed) {
            return Ok(());
        }
        let news = match &mut self.on_demand {
            None => feed.news_since(self.cursor),
            Some(on_demand) => feed
                .changed_since(self.cursor)
                .map(|changed| Arc::new(on_demand.follow(feed, changed))),
        };
        let news = news.map_err(|TooFarBehind| {
            Status::unavailable("the stream fell too far behind; reconnect")
        })?;
        self.cursor = feed.head();
        if !news.is_empty() {
            self.due.push(Due { news, is_answer: false });
        }
        Ok(())
    }

    pub(crate) fn sent(&mut self, nonce: u64, now: Instant) {
        self.unacknowledged = Some((nonce, now + LONGEST_ACK_WAIT));
    }

    /// A rejection ends the wait too: what follows may mend it.
    pub(crate) fn acknowledge(&mut self, nonce: &str) {
        self.unacknowledged.take_if(|(sent, _)| nonce.parse() == Ok(*sent));
    }

    /// Until when changes are to coalesce, if that is still to come.
    pub(crate) fn waits_until(&self, now: Instant) -> Option<Instant> {
        self.unacknowledged.map(|(_, until)| until).filter(|&until| until > now)
    }

    fn answer(&mut self, news: News) {
        self.due.push(Due { news: Arc::new(news), is_answer: true });
    }
}
