//! Bringing one proxy from what it has to its snapshot.

use mizzen_collections::Text;
use mizzen_wire::{Resource, Version};
use tokio::time::Instant;
use tonic::Status;

use super::clock::Alarm;
use super::holds::{Holds, Listeners, OTHER_HALF_WAIT, Situation};
use super::kind::{ByKind, Kind};
use super::names::Names;
use super::set::{Change, Set};
use super::supply::{Snapshot, Supply};
use super::watch::{Watch, Watches};
use crate::outbox::{Outbox, Response};
use crate::requests::{HeldVersion, Protocol, Request};
use crate::turns::Lane;
use crate::{Connection, Interest, Register};

/// The graph builds something for each name of a gRPC client, while every other change waits.
const MOST_REGISTERED: usize = 20_000;
const MOST_REGISTERED_BYTES: usize = 2 << 20;

pub(crate) struct Delivery {
    register: Register,
    /// For a gRPC client, the names that it is registered with.
    registered: Option<ByKind<Names>>,
    supply: Option<Supply>,
    watches: Watches,
    holds: Holds,
    /// What it held when it reconnected, until it has also said which endpoints it holds.
    reported_clusters: Set,
    /// Envoy asks for no clusters while one is warming. If it reconnects with endpoints that are up
    /// to date and asks for no clusters by this time, one may be waiting for those very endpoints.
    expects_clusters_until: Option<Instant>,
}

/// How the news of one kind is to be sent.
#[derive(Clone, Copy)]
struct Urgency {
    lane: Lane,
    may_coalesce: bool,
}

/// A large response is waiting for its turn.
struct Queued;

impl Delivery {
    /// With `follows_names`, what the client is to have depends on the names that it asks for.
    pub(crate) fn new(register: Register, follows_names: bool) -> Self {
        let (supply, watches, holds, reported_clusters, expects_clusters_until) =
            Default::default();
        let registered = follows_names.then(ByKind::default);
        Self {
            register,
            registered,
            supply,
            watches,
            holds,
            reported_clusters,
            expects_clusters_until,
        }
    }

    pub(crate) fn of_gateway(mut self) -> Self {
        self.holds.listeners = Listeners::AllGuard;
        self
    }

    pub(crate) async fn handle(
        &mut self,
        kind: Kind,
        request: &Request,
        connection: &Connection,
    ) -> Result<(), Status> {
        let Request { fields, listed } = request;
        let slot = &mut self.watches[kind];
        slot.iter_mut().for_each(|watch| watch.acknowledge(fields));
        let is_first = slot.is_none();
        match (listed, slot) {
            (Some(listed), slot) => Watch::relist(slot, kind, fields, listed),
            (None, Some(watch)) => watch.amend(fields)?,
            (None, slot) => *slot = Some(Watch::open_delta(kind, fields)?),
        }
        self.follow_names();
        let supply = match self.supply.take() {
            Some(supply) => supply,
            None => {
                let interest = self.interest()?;
                let supply = (self.register)(interest).await?;
                supply.listen(&connection.bell);
                connection.note_supply(supply.clone());
                supply
            }
        };
        let supply = self.supply.insert(supply);
        if is_first && !fields.held.is_empty() {
            let target = supply.current();
            self.resume(kind, &fields.held, &target);
        }
        Ok(())
    }

    /// What the response with this nonce would change, until it is answered.
    pub(crate) fn offer(&self, kind: Kind, nonce: u64) -> Option<super::Offer> {
        self.watches[kind].as_ref()?.offer(nonce)
    }

    /// Whether the proxy is to be sent more of a kind. Absent if it does not ask for the kind.
    pub(crate) fn is_due(&self, kind: Kind) -> Option<bool> {
        let (watch, target) = (self.watches[kind].as_ref()?, self.supply.as_ref()?.current());
        let gets_placeholder = |change: &Change<'_>| {
            self.watches.all_clusters().is_none()
                && change.old != Some(&kind.placeholder(change.key))
        };
        let is_news = |change: Change<'_>| {
            watch.wants(change.key)
                && (change.new.is_some() || !kind.is_named() || gets_placeholder(&change))
        };
        let is_due = watch.is_owed || watch.sent.changes(&target[kind]).any(is_news);
        Some(is_due)
    }

    /// Of what was last sent under a name.
    pub(crate) fn version(&self, kind: Kind, name: &Text) -> Option<Version> {
        self.watches[kind].as_ref()?.sent.get(name).map(Resource::version)
    }

    pub(crate) fn repeat<'a>(&mut self, kind: Kind, names: impl Iterator<Item = &'a Text>) {
        if let Some(watch) = &mut self.watches[kind] {
            watch.doubt(names);
        }
    }

    /// The kinds that an Envoy is to have, and has yet to ask for. One that starts asks for its
    /// listeners only when its clusters are warm.
    pub(crate) fn unasked(&self) -> impl Iterator<Item = Kind> {
        let target =
            self.supply.as_ref().filter(|_| self.registered.is_none()).map(Supply::current);
        let is_lacking = move |&kind: &Kind| {
            self.watches[kind].is_none() && target.as_ref().is_some_and(|it| !it[kind].is_empty())
        };
        [Kind::Cluster, Kind::Listener].into_iter().filter(is_lacking)
    }

    /// Takes note of the versions that a reconnecting proxy reports.
    fn resume(&mut self, kind: Kind, held: &[HeldVersion], target: &Snapshot) {
        let clusters = self.watches[Kind::Cluster].as_ref().map(|watch| watch.sent.clone());
        let Some(watch) = &mut self.watches[kind] else { return };
        watch.resume(held, &target[kind]);
        match (kind, clusters) {
            (Kind::Cluster, _) => self.reported_clusters = watch.sent.clone(),
            // Clusters that have been sent since it reported its own are warming.
            (Kind::Assignment, Some(clusters)) => {
                let reported = std::mem::take(&mut self.reported_clusters);
                let warming = reported.changes(&clusters).filter_map(|change| change.new);
                watch.repeat(warming.flat_map(Resource::dependencies));
            }
            (Kind::Assignment, None) => {
                self.expects_clusters_until = Some(Instant::now() + OTHER_HALF_WAIT);
            }
            _ => {}
        }
    }

    /// Queues what may be sent now. Gives the time at which more may be, if something is held back.
    pub(crate) fn plan(&mut self, outbox: &mut Outbox, now: Instant) -> Option<Instant> {
        let target = self.supply.as_ref()?.current();
        let mut alarm = Alarm { now, at: None };
        let has_clusters = self.watches[Kind::Cluster].is_some();
        let expired =
            self.expects_clusters_until.take_if(|at| has_clusters || !alarm.waits_for(*at));
        if expired.is_some() && !has_clusters {
            self.watches[Kind::Assignment].iter_mut().for_each(Watch::send_again);
        }

        let listeners = self.listener_urgency(&target);
        let mut has_clusters_queued = false;
        for kind in Kind::ALL {
            let Some(watch) = &self.watches[kind] else { continue };
            if !watch.is_owed && watch.sent == target[kind] {
                self.holds.clear(kind);
                continue;
            }
            let urgency = match kind {
                Kind::Listener | Kind::Route if has_clusters_queued => continue,
                // Listeners that cannot wait take their clusters along.
                Kind::Cluster | Kind::Listener => listeners,
                Kind::Assignment if !watch.is_unanswered() => {
                    Urgency { lane: Lane::Urgent, may_coalesce: true }
                }
                _ => Urgency { lane: Lane::Bulk, may_coalesce: true },
            };
            let outcome = self.update(kind, &target, urgency, outbox, &mut alarm);
            has_clusters_queued |= kind == Kind::Cluster && outcome.is_err();
        }
        alarm.at
    }

    fn listener_urgency(&self, target: &Snapshot) -> Urgency {
        let watch = self.watches[Kind::Listener].as_ref();
        let is_first = watch.is_some_and(Watch::is_unanswered);
        let behind = watch.filter(|watch| !is_first && watch.sent != target[Kind::Listener]);
        let changes_policy = behind.is_some_and(|watch| {
            let mut changes = watch.sent.changes(&target[Kind::Listener]);
            changes.any(|change| {
                watch.wants(change.key) && self.holds.listeners.may_carry_policy(&change)
            })
        });
        Urgency {
            lane: if changes_policy { Lane::Urgent } else { Lane::Bulk },
            may_coalesce: !is_first && !changes_policy,
        }
    }

    fn update(
        &mut self,
        kind: Kind,
        target: &Snapshot,
        urgency: Urgency,
        outbox: &mut Outbox,
        alarm: &mut Alarm,
    ) -> Result<(), Queued> {
        let Some(watch) = &self.watches[kind] else { return Ok(()) };
        // Working out a bulk response only to find it still queued would cost what sending it does.
        if urgency.lane == Lane::Bulk && outbox.is_queued(Lane::Bulk) {
            return Err(Queued);
        }
        let before = watch.sent.clone();
        let mut changes = Vec::from_iter(before.changes(&target[kind]));
        let all = changes.len();
        // Routes and endpoints outlive what names them: a listener drains, a cluster is held.
        changes
            .retain(|change| watch.wants(change.key) && (change.new.is_some() || !kind.is_named()));
        let placeholders = self.placeholders(kind, watch, &target[kind], &changes);
        let wanted = changes.len();
        self.holds.apply(kind, &mut changes, Situation { watches: &self.watches, target }, alarm);
        let (is_whole, holds_some) = (changes.len() == all, changes.len() < wanted);
        changes.extend(placeholders.iter().map(|placeholder| Change {
            key: placeholder.name(),
            old: None,
            new: Some(placeholder),
        }));
        if !placeholders.is_empty() {
            changes.sort_by_key(|change| change.key);
        }

        let waits = match watch.is_owed {
            true => changes.is_empty() && holds_some && kind.is_named(),
            false => {
                let until = watch.coalesces_until().filter(|_| urgency.may_coalesce);
                changes.is_empty() || until.is_some_and(|until| alarm.waits_for(until))
            }
        };
        if waits {
            return Ok(());
        }
        let after = match is_whole && placeholders.is_empty() {
            true => target[kind].clone(),
            false => before.edited(changes.iter().map(|change| (change.key, change.new))),
        };
        let lists_all = outbox.protocol == Protocol::StateOfTheWorld
            && (!kind.is_named() || (self.registered.is_some() && watch.is_owed));
        let updated = || changes.iter().filter_map(|change| change.new);
        let removed = changes.iter().filter(|change| change.new.is_none());
        let response = Response {
            version: after.digest(),
            resources: if lists_all { after.iter().collect() } else { updated().collect() },
            removed: removed.map(|change| change.key).collect(),
        };
        let nonce = outbox.offer(kind, &response, urgency.lane).ok_or(Queued)?;

        self.holds.record_sent(kind, &changes, alarm.now);
        if let Some(watch) = &mut self.watches[kind] {
            watch.record_sent(after.clone(), nonce, alarm.now);
        }
        // Envoy warms a new or changed cluster until its endpoints come, changed or not.
        if let (Kind::Cluster, Some(assignments)) = (kind, &mut self.watches[Kind::Assignment]) {
            assignments.repeat(updated().flat_map(Resource::dependencies));
        }
        Ok(())
    }

    /// For the names that are asked for and that nothing has.
    fn placeholders(
        &self,
        kind: Kind,
        watch: &Watch,
        target: &Set,
        changes: &[Change<'_>],
    ) -> Vec<Resource> {
        let Some(names) = watch.names.as_ref().filter(|_| kind.is_named()) else {
            return Vec::new();
        };
        let added = changes.iter().filter(|change| change.old.is_none()).count();
        let is_short = watch.is_owed && watch.sent.len() + added < names.len();
        let is_unanswered = |name: &&Text| target.get(name).or(watch.sent.get(name)).is_none();
        let unanswered = names.iter().take_while(|_| is_short).filter(is_unanswered);
        let mut placeholders = Vec::from_iter(unanswered.map(|name| kind.placeholder(name)));
        // Nothing is held for a client that picks its clusters, so nothing need outlive them.
        if self.watches.all_clusters().is_none() {
            let gone = watch.sent.changes(target).filter(|change| change.new.is_none());
            placeholders.extend(gone.filter_map(|change| {
                Some(kind.placeholder(change.key)).filter(|empty| change.old != Some(empty))
            }));
        }
        placeholders
    }

    /// Gives up a registration that was made for other names.
    fn follow_names(&mut self) {
        let Some(registered) = &mut self.registered else { return };
        for kind in [Kind::Listener, Kind::Route, Kind::Cluster] {
            let names = self.watches[kind].as_ref().and_then(|watch| watch.names.clone());
            let names = names.unwrap_or_default();
            if registered[kind] != names {
                (registered[kind], self.supply) = (names, None);
            }
        }
    }

    fn interest(&self) -> Result<Interest, Status> {
        let of_kind = |kind: Kind| self.registered.iter().flat_map(move |all| all[kind].iter());
        let all = || Kind::ALL.into_iter().flat_map(of_kind);
        let bytes: usize = all().map(|name| name.len()).sum();
        if all().count() > MOST_REGISTERED || bytes > MOST_REGISTERED_BYTES {
            return Err(Status::resource_exhausted(format!(
                "a gRPC client may ask for {MOST_REGISTERED} names, of {MOST_REGISTERED_BYTES} bytes in all"
            )));
        }
        let sorted = |kind| {
            let mut names = Vec::from_iter(of_kind(kind).cloned());
            names.sort();
            names
        };
        Ok(Interest {
            listeners: sorted(Kind::Listener),
            routes: sorted(Kind::Route),
            clusters: sorted(Kind::Cluster),
        })
    }
}
