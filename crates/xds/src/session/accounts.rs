//! What a stream has yet to send, and what its proxy has refused.
//!
//! A response holds only what changed, so the ACK of a later one does not undo a rejection. That
//! stands until the rejected resources have been replaced.

use std::sync::Arc;

use foldhash::HashMap;
use mizzen_collections::Text;
use mizzen_wire::Version;
use mizzen_wire::type_url::{EXTENSION_CONFIG, SECRET};

use super::{Session, reason_of};
use crate::envoy::Kind;
use crate::inquiry::Account;
use crate::requests::{DeltaRequest, Protocol};
use crate::secrets::SecretDelivery;
use crate::{FeedId, Lag, Progress};

/// Boxed by its stream, since nearly every one has none.
#[derive(Default)]
pub(super) struct Refusals(Vec<Refusal>);

struct Refusal {
    type_url: &'static str,
    nonce: u64,
    reason: Arc<str>,
    /// Where they are not known, the next response is taken to replace them.
    resources: Option<HashMap<Text, Version>>,
    /// The last nonce before they were sent again, if they were.
    retried_after: Option<u64>,
}

enum Part<'a> {
    Feed(FeedId),
    Own(Kind),
    Private(&'a SecretDelivery),
}

impl Session {
    pub(super) fn accounts(&self) -> Vec<Account> {
        let account = |Progress { type_url, sent, acknowledged, .. }| {
            let unsent = |is_due: bool| is_due.then_some(Lag::Unsent);
            let (is_named, due) = match self.part(type_url)? {
                Part::Feed(feed) => (false, unsent(self.follower.is_due(feed))),
                Part::Own(kind) => {
                    (kind.is_named(), unsent(self.delivery.as_ref().ok()?.is_due(kind)?))
                }
                Part::Private(private) => {
                    (true, private.awaited().map(Lag::Awaited).or(unsent(private.is_due())))
                }
            };
            let sent = sent.map_or(0, |(nonce, _)| nonce);
            let refusals = self.refusals.iter().flat_map(|all| &all.0);
            let refusals = refusals.filter(|refusal| refusal.type_url == type_url);
            let standing = refusals.clone().rfind(|refusal| self.stands(refusal, sent));
            Some(Account {
                type_url,
                is_named,
                due,
                sent,
                answered: refusals
                    .clone()
                    .map(|it| it.nonce)
                    .chain(acknowledged)
                    .max()
                    .unwrap_or(0),
                is_troubled: refusals.count() > 0,
                rejection: standing.map(|refusal| refusal.reason.clone()),
            })
        };
        let unasked = self.delivery.iter().flat_map(|delivery| delivery.unasked());
        let unasked = unasked.map(|kind| Account {
            type_url: kind.url(),
            due: Some(Lag::Unasked),
            ..Account::default()
        });
        self.connection.progress().into_iter().filter_map(account).chain(unasked).collect()
    }

    /// Takes note of an answer, before anything else does.
    pub(super) fn review(&mut self, request: &DeltaRequest) {
        if request.error.is_none() && self.refusals.is_none() {
            return;
        }
        let progress =
            self.connection.progress().into_iter().find(|it| it.type_url == request.type_url);
        let Some(Progress { type_url, sent: Some((sent, _)), .. }) = progress else { return };
        let Some(nonce) = request.nonce.parse().ok().filter(|&nonce| nonce <= sent) else { return };
        let all = self.refusals.take().unwrap_or_default().0;
        let (mut own, mut all): (Vec<_>, _) =
            all.into_iter().partition(|it| it.type_url == type_url);
        let is_new = own.iter().all(|refusal| refusal.nonce != nonce);
        match reason_of(request, type_url) {
            Some(reason) if is_new => self.refuse(&mut own, (type_url, nonce, reason)),
            None if is_new && nonce == sent => {
                own.retain_mut(|refusal| self.outlasts(refusal, nonce));
            }
            _ => {}
        }
        all.append(&mut own);
        self.refusals = (!all.is_empty()).then(|| Box::new(Refusals(all)));
    }

    fn refuse(&self, own: &mut Vec<Refusal>, (type_url, nonce, reason): (&'static str, u64, &str)) {
        let mut resources = self.refused(type_url, nonce, reason);
        let retried = own.extract_if(.., |it| it.retried_after.is_some_and(|after| after < nonce));
        resources.extend(retried.filter_map(|refusal| refusal.resources).flatten());
        own.retain_mut(|earlier| {
            let Some(named) = &mut earlier.resources else { return false };
            named.retain(|name, _| !resources.contains_key(name));
            !named.is_empty()
        });
        let resources = (!resources.is_empty()).then_some(resources);
        own.push(Refusal {
            type_url,
            nonce,
            reason: reason.into(),
            resources,
            retried_after: None,
        });
    }

    /// Whether a refusal outlasts the ACK of the latest response. Envoy stops at the first route
    /// table that it rejects, so when some of those in a response are replaced, the rest go again.
    fn outlasts(&mut self, refusal: &mut Refusal, acknowledged: u64) -> bool {
        let Some(resources) = &mut refusal.resources else { return false };
        if let Some(after) = refusal.retried_after {
            return acknowledged <= after;
        }
        let (url, before) = (refusal.type_url, resources.len());
        resources.retain(|name, version| self.version(url, name) == Some(*version));
        if resources.len() < before
            && let (Some(kind), Ok(delivery)) = (Kind::of(url), &mut self.delivery)
        {
            delivery.repeat(kind, resources.keys());
            refusal.retried_after = Some(acknowledged);
        }
        !resources.is_empty()
    }

    fn stands(&self, refusal: &Refusal, sent: u64) -> bool {
        let is_current = |(name, &version)| self.version(refusal.type_url, name) == Some(version);
        match &refusal.resources {
            Some(resources) => refusal.retried_after.is_none() && resources.iter().any(is_current),
            None => refusal.nonce == sent,
        }
    }

    /// Empty if they are not known, or if every response holds all of the type.
    fn refused(&self, url: &str, nonce: u64, reason: &str) -> HashMap<Text, Version> {
        let is_delta = self.outbox.protocol == Protocol::Delta;
        match self.part(url) {
            Some(Part::Feed(feed)) if is_delta => self.follower.named_in(feed, reason),
            Some(Part::Own(kind)) if is_delta || kind.is_named() => {
                let offer = self.delivery.as_ref().ok().and_then(|it| it.offer(kind, nonce));
                let rejected = offer.map(|offer| offer.rejected(reason)).unwrap_or_default();
                let changed = rejected.into_iter().filter(|it| it.sent != it.before);
                changed.filter_map(|it| Some((it.name, it.sent?.version()))).collect()
            }
            Some(Part::Private(private)) => {
                let named = |name| Some((private.version(&name, Some(nonce))?, name));
                let sole = private.sole_name(nonce).and_then(named);
                sole.into_iter().map(|(version, name)| (name, version)).collect()
            }
            _ => HashMap::default(),
        }
    }

    /// Of what was last sent under a name.
    fn version(&self, url: &str, name: &Text) -> Option<Version> {
        match self.part(url)? {
            Part::Feed(feed) => Some(self.hub.feeds.read()[feed].get(name)?.version()),
            Part::Own(kind) => self.delivery.as_ref().ok()?.version(kind, name),
            Part::Private(private) => private.version(name, None),
        }
    }

    fn part(&self, url: &str) -> Option<Part<'_>> {
        let feed = self.hub.types.iter().position(|kind| kind.url == url);
        match url {
            SECRET => self.secrets.get().map(Part::Private),
            EXTENSION_CONFIG => self.extensions.get().map(Part::Private),
            _ => feed.map(Part::Feed).or(Kind::of(url).map(Part::Own)),
        }
    }
}
