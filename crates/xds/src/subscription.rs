//! One client's interest in one feed.

use std::sync::Arc;
use std::time::Duration;

use mizzen_collections::Text;
use smallvec::SmallVec;
use tokio::time::Instant;
use tonic::Status;

use crate::feed::{Cursor, Feed, TooFarBehind};
use crate::framing::News;
use crate::on_demand::OnDemand;
use crate::requests::{DeltaRequest, named};

/// Changes coalesce while a response is unacknowledged, but a lost ACK must not freeze a proxy.
pub(crate) const LONGEST_ACK_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Subscription {
    /// A wildcard subscription needs no state but its cursor.
    is_wildcard: bool,
    /// Beside a wildcard it only keeps the names that are asked for, in case that is dropped.
    on_demand: OnDemand,
    cursor: Cursor,
    /// Responses that are due, in order.
    pub(crate) due: SmallVec<[Due; 1]>,
    /// The last nonce sent, and until when its ACK is waited for.
    unacknowledged: Option<(u64, Instant)>,
}

pub(crate) struct Due {
    pub(crate) news: Arc<News>,
    /// An answer to a request is sent even if it is empty.
    pub(crate) is_answer: bool,
}

impl Subscription {
    pub(crate) fn open(
        feed: &Feed,
        node: Option<Text>,
        request: &DeltaRequest,
    ) -> Result<Self, Status> {
        let mut subscription = Self {
            is_wildcard: request.is_wildcard(),
            on_demand: OnDemand::new(node),
            cursor: feed.head(),
            due: SmallVec::new(),
            unacknowledged: None,
        };
        if subscription.is_wildcard {
            subscription.answer(feed.news_for(&request.held));
            subscription.amend(feed, request)?;
        } else {
            let held = request.held.iter().filter_map(|held| str::from_utf8(&held.name).ok());
            let names = named(&request.subscribe).chain(held.map(Text::from));
            let news = subscription.on_demand.subscribe(feed, names);
            subscription.answer(news);
        }
        Ok(subscription)
    }

    pub(crate) fn amend(&mut self, feed: &Feed, request: &DeltaRequest) -> Result<(), Status> {
        let (was_wildcard, is_wildcard) =
            (self.is_wildcard, request.leaves_wildcard(self.is_wildcard));
        // The client cannot tell whether the wildcard covers a name that it drops.
        let is_doubted = |name: &Text| is_wildcard && self.on_demand.has_asked(name);
        let doubted = named(&request.unsubscribe).filter(is_doubted);
        let names = Vec::from_iter(named(&request.subscribe).chain(doubted));
        self.on_demand.unsubscribe(feed, named(&request.unsubscribe));
        self.on_demand.check_room(request)?;
        if names.is_empty() && is_wildcard == was_wildcard {
            return Ok(());
        }
        // The answer is of the present, so what came before it must go first.
        self.catch_up(feed)?;
        self.is_wildcard = is_wildcard;
        if is_wildcard && !was_wildcard {
            self.answer(feed.news_for(&[]));
        }
        let news = match (was_wildcard, is_wildcard) {
            (_, true) if names.is_empty() => return Ok(()),
            (_, true) => {
                named(&request.subscribe).for_each(|name| self.on_demand.ask(name));
                OnDemand::default().subscribe(feed, names.into_iter())
            }
            (true, false) => self.on_demand.restart(feed, names.into_iter()),
            (false, false) => self.on_demand.subscribe(feed, names.into_iter()),
        };
        self.answer(news);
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
        let news = match self.is_wildcard {
            true => feed.news_since(self.cursor),
            false => feed
                .changed_since(self.cursor)
                .map(|changed| Arc::new(self.on_demand.follow(feed, changed))),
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
