//! One proxy's subscription to one kind: what it asks for, and what it has.

use std::collections::VecDeque;

use bytes::Bytes;
use mizzen_collections::Text;
use mizzen_wire::Resource;
use tokio::time::Instant;
use tonic::Status;

use super::kind::{ByKind, Kind};
use super::names::Names;
use super::offer::Offer;
use super::set::Set;
use crate::requests::{DeltaRequest, HeldVersion, NameList, WILDCARD, named};
use crate::subscription::LONGEST_ACK_WAIT;

/// Beyond this many unacknowledged responses, the oldest is taken to have been applied.
const MOST_IN_FLIGHT: usize = 8;
/// No message is encoded like this.
const UNKNOWN_BODY: &[u8] = &[0];

/// Stands for something that the proxy may hold, and that differs from whatever it is to hold.
fn unknown(name: Text) -> Resource {
    Resource::new(name, Bytes::from_static(UNKNOWN_BODY), Box::default())
}

pub(super) fn is_unknown(resource: &Resource) -> bool {
    let first = resource.chunks().next();
    first.is_some_and(|chunk| chunk.len() == UNKNOWN_BODY.len() && *chunk.bytes() == *UNKNOWN_BODY)
}

pub(super) type Watches = ByKind<Option<Watch>>;

impl Watches {
    /// Only a client that takes every cluster can be sent one ahead of the route that needs it.
    pub(super) fn all_clusters(&self) -> Option<&Watch> {
        self[Kind::Cluster].as_ref().filter(|watch| watch.names.is_none())
    }
}

pub(super) struct Watch {
    kind: Kind,
    /// Absent for a wildcard.
    pub(super) names: Option<Names>,
    /// Those that a delta client asks for as well as the wildcard, and keeps if it drops that.
    beside_wildcard: Option<Names>,
    /// Of the names in the last state-of-the-world request.
    listed_digest: Option<u64>,
    /// What the proxy needs no more news of. It holds only names that are asked for.
    pub(super) sent: Set,
    acknowledged: Set,
    /// By nonce, what the proxy holds once it has applied that response.
    in_flight: VecDeque<(u64, Set)>,
    /// The last nonce, and when it was sent.
    last_response: Option<(u64, Instant)>,
    /// Whether the proxy has acknowledged or rejected any response.
    has_answered: bool,
    /// Whether the proxy is waiting for a response.
    pub(super) is_owed: bool,
}

impl Watch {
    fn new(kind: Kind, is_wildcard: bool) -> Self {
        Self {
            kind,
            names: (!is_wildcard).then(Names::default),
            beside_wildcard: None,
            listed_digest: None,
            sent: Set::default(),
            acknowledged: Set::default(),
            in_flight: VecDeque::new(),
            last_response: None,
            has_answered: false,
            is_owed: true,
        }
    }

    pub(super) fn open_delta(kind: Kind, request: &DeltaRequest) -> Result<Self, Status> {
        let asks_for_none = kind.is_named() && request.subscribe.is_empty();
        let mut watch = Self::new(kind, request.is_wildcard() && !asks_for_none);
        watch.amend(request)?;
        Ok(watch)
    }

    /// Takes note of the versions that a reconnecting proxy reports.
    pub(super) fn resume(&mut self, held: &[HeldVersion], target: &Set) {
        let resources = Vec::from_iter(held.iter().filter_map(|held| {
            let name = Text::from(str::from_utf8(&held.name).ok()?);
            let current = target.get(&name).filter(|resource| held.is(resource)).cloned();
            self.wants(&name).then(|| current.unwrap_or_else(|| unknown(name)))
        }));
        self.put(&resources);
        self.acknowledged = self.sent.clone();
    }

    /// Follows a delta request's changes of names, whatever its nonce.
    pub(super) fn amend(&mut self, request: &DeltaRequest) -> Result<(), Status> {
        if request.subscribe.is_empty() && request.unsubscribe.is_empty() {
            return Ok(());
        }
        let was_wildcard = self.names.is_none();
        let before = self.names.take().or(self.beside_wildcard.take()).unwrap_or_default();
        request.check_room(before.len(), before.bytes())?;
        let [mut added, dropped] =
            [&request.subscribe, &request.unsubscribe].map(|list| Vec::from_iter(named(list)));
        let after = before.amended(&added, &dropped);
        if request.leaves_wildcard(was_wildcard) {
            self.beside_wildcard = Some(after);
            self.is_owed |= !was_wildcard;
            // The client cannot tell whether the wildcard covers a name that it drops.
            added.extend(dropped.into_iter().filter(|name| before.contains(name)));
        } else {
            self.names = Some(after);
            if was_wildcard || !dropped.is_empty() {
                self.drop_unwanted();
            }
        }
        // Each is answered, held or not: with the resource, a placeholder or a removal.
        self.is_owed |= !added.is_empty();
        if self.kind.is_named() {
            self.sent = self.sent.without(&added);
        } else {
            self.put(&Vec::from_iter(added.into_iter().map(unknown)));
        }
        Ok(())
    }

    /// Follows a state-of-the-world request, which may open or end the subscription.
    pub(super) fn relist(
        slot: &mut Option<Self>,
        kind: Kind,
        request: &DeltaRequest,
        listed: &NameList,
    ) {
        if kind.is_named() && listed.is_empty() {
            *slot = None;
            return;
        }
        let watch = slot.get_or_insert_with(|| Self::new(kind, true));
        if let Some((last_nonce, _)) = watch.last_response {
            // Until its first answer an empty nonce is only a stale one. grpc-go reads nothing until it
            // has sent a request for each new name, so answering them all would stall both sides.
            if request.nonce.is_empty() && request.error.is_none() && watch.has_answered {
                watch.send_again();
            } else if request.nonce.parse() != Ok(last_nonce) {
                // The proxy will list its names again in answer to the last response.
                return;
            }
        }
        let digest = Some(listed.digest());
        if std::mem::replace(&mut watch.listed_digest, digest) == digest {
            return;
        }
        // No names means all of them only until some have been given.
        let is_wildcard = listed.iter().any(|name| name == WILDCARD.as_bytes())
            || (listed.is_empty() && watch.names.is_none());
        let texts = listed.iter().filter_map(|name| str::from_utf8(name).ok().map(Text::from));
        let names = (!is_wildcard).then(|| Names::from_iter(texts));
        if names != watch.names {
            let adds = names.as_ref().is_none_or(|new| new.iter().any(|name| !watch.wants(name)));
            watch.is_owed |= adds || !kind.is_named();
            watch.names = names;
            watch.drop_unwanted();
        }
    }

    pub(super) fn wants(&self, name: &Text) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(name))
    }

    pub(super) fn is_unanswered(&self) -> bool {
        self.last_response.is_none()
    }

    /// Each set that the proxy may be using now, or will use before it hears more.
    pub(super) fn versions(&self) -> impl Iterator<Item = &Set> {
        [&self.acknowledged].into_iter().chain(self.in_flight.iter().map(|(_, set)| set))
    }

    /// Until when changes coalesce behind a response that is not acknowledged.
    pub(super) fn coalesces_until(&self) -> Option<Instant> {
        let (_, sent_at) = self.last_response.filter(|_| !self.in_flight.is_empty())?;
        Some(sent_at + LONGEST_ACK_WAIT)
    }

    pub(super) fn record_sent(&mut self, sent: Set, nonce: u64, now: Instant) {
        if self.in_flight.len() == MOST_IN_FLIGHT
            && let Some((_, oldest)) = self.in_flight.pop_front()
        {
            self.acknowledged = oldest;
        }
        self.in_flight.reserve_exact(1);
        self.in_flight.push_back((nonce, sent.clone()));
        (self.sent, self.last_response, self.is_owed) = (sent, Some((nonce, now)), false);
    }

    pub(super) fn offer(&self, nonce: u64) -> Option<Offer> {
        let (_, after) = self.in_flight.iter().find(|(sent, _)| *sent == nonce)?;
        Some(Offer { kind: self.kind, before: self.acknowledged.clone(), after: after.clone() })
    }

    /// An answer to one response also answers those before it.
    pub(super) fn acknowledge(&mut self, request: &DeltaRequest) {
        let Ok(nonce) = request.nonce.parse::<u64>() else { return };
        let Some(position) = self.in_flight.iter().position(|(sent, _)| *sent == nonce) else {
            return;
        };
        self.has_answered = true;
        let answered = self.in_flight.drain(..=position).next_back();
        // Rejected routes leave the old ones in use. Of rejected clusters, the valid ones are
        // applied and the others will never be, so there is nothing left to wait for.
        if let Some((_, set)) = answered
            && (request.error.is_none() || self.kind == Kind::Cluster)
        {
            self.acknowledged = set;
        }
    }

    pub(super) fn send_again(&mut self) {
        (self.sent, self.is_owed) = (Set::default(), true);
    }

    /// Sends again, and at once, those of `names` that are asked for.
    pub(super) fn repeat<'a>(&mut self, names: impl Iterator<Item = &'a Text>) {
        let rest = self.sent.without(names);
        self.is_owed |= rest != self.sent;
        self.sent = rest;
    }

    /// Sends `names` again, or their removal if it comes to that.
    pub(super) fn doubt<'a>(&mut self, names: impl Iterator<Item = &'a Text>) {
        match self.kind.is_named() {
            true => self.repeat(names),
            false => self.put(&Vec::from_iter(names.cloned().map(unknown))),
        }
    }

    fn put(&mut self, resources: &[Resource]) {
        self.sent = self.sent.edited(resources.iter().map(|held| (held.name(), Some(held))));
    }

    fn drop_unwanted(&mut self) {
        let Some(names) = &self.names else { return };
        let in_flight = self.in_flight.iter_mut().map(|(_, set)| set);
        for set in in_flight.chain([&mut self.sent, &mut self.acknowledged]) {
            *set = set.without(set.iter().map(Resource::name).filter(|name| !names.contains(name)));
        }
    }
}
