//! Make before break: the changes that must wait, and for how long.

use std::time::Duration;

use foldhash::HashSet;
use mizzen_collections::Text;
use mizzen_wire::Resource;
use tokio::time::Instant;

use super::clock::{Alarm, Clock};
use super::kind::{ByKind, Kind, is_outbound};
use super::set::Change;
use super::supply::Snapshot;
use super::watch::{Watch, Watches, is_unknown};

/// How long anything waits for an ACK of what it needs.
const LONGEST_HOLD: Duration = Duration::from_secs(5);
/// How long half of an edit waits for the other half: a route for its subset, or the reverse.
pub(super) const OTHER_HALF_WAIT: Duration = Duration::from_secs(1);
/// Replacing or removing a listener drains its connections.
const LISTENER_GAP: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Holds {
    /// Clusters that wait to be removed, and listeners and routes that wait for clusters.
    held: ByKind<Clock>,
    /// Clusters that do not exist, by the kind that is about to name them.
    missing: ByKind<Clock>,
    last_drain: Option<Instant>,
    pub(super) listeners: Listeners,
}

/// What a proxy has and what it is to have.
#[derive(Clone, Copy)]
pub(super) struct Situation<'a> {
    pub(super) watches: &'a Watches,
    pub(super) target: &'a Snapshot,
}

/// The clusters that a listener or route newly names, and that the proxy cannot use yet.
struct Needs<'a> {
    name: &'a Text,
    has_one_on_the_way: bool,
    missing: Vec<&'a Text>,
}

/// Which of a proxy's listeners may carry policy, and so never wait.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Listeners {
    #[default]
    GuardUnlessOutbound,
    AllGuard,
}

impl Listeners {
    pub(super) fn may_carry_policy(self, listener: &Change<'_>) -> bool {
        self == Self::AllGuard
            || listener.new.or(listener.old).is_some_and(|listener| !is_outbound(listener))
    }

    fn drains(self, listener: &Change<'_>) -> bool {
        listener.old.is_some() && !self.may_carry_policy(listener)
    }
}

impl Holds {
    /// Takes out of `changes` those that must wait.
    pub(super) fn apply(
        &mut self,
        kind: Kind,
        changes: &mut Vec<Change<'_>>,
        situation: Situation<'_>,
        alarm: &mut Alarm,
    ) {
        let Some(clusters) = situation.watches.all_clusters() else { return };
        match kind {
            Kind::Cluster => self.keep_clusters_in_use(changes, situation, alarm),
            Kind::Route => self.await_clusters(kind, changes, clusters, situation, alarm),
            Kind::Listener => {
                self.await_clusters(kind, changes, clusters, situation, alarm);
                if let Some(last_drain) = self.last_drain {
                    let until = last_drain + LISTENER_GAP;
                    changes.retain(|change| {
                        !(self.listeners.drains(change) && alarm.waits_for(until))
                    });
                }
            }
            Kind::Assignment | Kind::NameTable => {}
        }
    }

    /// `changes` are in order of name.
    pub(super) fn record_sent(&mut self, kind: Kind, changes: &[Change<'_>], now: Instant) {
        self.held[kind]
            .retain(|name| changes.binary_search_by_key(&name, |change| change.key).is_err());
        if kind == Kind::Listener && changes.iter().any(|change| self.listeners.drains(change)) {
            self.last_drain = Some(now);
        }
    }

    pub(super) fn clear(&mut self, kind: Kind) {
        (self.held[kind], self.missing[kind]) = Default::default();
    }

    fn keep_clusters_in_use(
        &mut self,
        changes: &mut Vec<Change<'_>>,
        Situation { watches, target }: Situation<'_>,
        alarm: &mut Alarm,
    ) {
        let removals = changes.iter().filter(|change| change.new.is_none());
        let retiring = HashSet::from_iter(removals.map(|change| change.key));
        self.held[Kind::Cluster].track(retiring.iter().copied(), alarm.now);
        if retiring.is_empty() {
            return;
        }
        let referrers = [Kind::Listener, Kind::Route];
        let live = || {
            let watches = referrers.iter().filter_map(|&kind| watches[kind].as_ref());
            watches.flat_map(Watch::versions).flat_map(|set| set.iter())
        };
        let in_use = named_among(live(), &retiring);
        let wanted = named_among(referrers.iter().flat_map(|&kind| target[kind].iter()), &retiring);
        // A proxy that has reconnected may hold anything until it has taken ours.
        let may_use_any = live().any(is_unknown);
        let has_more_to_report =
            referrers.iter().any(|&kind| watches[kind].is_none() && !target[kind].is_empty());
        changes.retain(|change| {
            let limit = if may_use_any || in_use.contains(change.key) {
                if wanted.contains(change.key) { OTHER_HALF_WAIT } else { LONGEST_HOLD }
            } else if has_more_to_report && change.old.is_some_and(is_unknown) {
                OTHER_HALF_WAIT
            } else {
                Duration::ZERO
            };
            !self.held[Kind::Cluster].holds(change.key, limit, alarm)
        });
    }

    fn await_clusters(
        &mut self,
        kind: Kind,
        changes: &mut Vec<Change<'_>>,
        clusters: &Watch,
        Situation { watches, target }: Situation<'_>,
        alarm: &mut Alarm,
    ) {
        // The first list of listeners is taken to be all of them.
        let is_first = watches[kind].as_ref().is_some_and(Watch::is_unanswered);
        let may_wait = |change: &&Change<'_>| {
            kind == Kind::Route
                || !(self.listeners.may_carry_policy(change) || is_first && change.old.is_none())
        };
        let needs = |change| Needs::of(change, clusters, target);
        let needs = Vec::from_iter(changes.iter().filter(may_wait).filter_map(needs));
        let (held, missing) = (&mut self.held[kind], &mut self.missing[kind]);
        held.track(needs.iter().map(|needs| needs.name), alarm.now);
        missing.track(needs.iter().flat_map(|needs| needs.missing.iter().copied()), alarm.now);

        let waits = |needs: &&Needs<'_>| {
            let mut lacking = needs.missing.iter();
            (needs.has_one_on_the_way
                || lacking.any(|cluster| missing.holds(cluster, OTHER_HALF_WAIT, alarm)))
                && held.holds(needs.name, LONGEST_HOLD, alarm)
        };
        let waiting = HashSet::from_iter(needs.iter().filter(waits).map(|needs| needs.name));
        changes.retain(|change| !waiting.contains(change.key));
    }
}

fn named_among<'a>(
    referrers: impl Iterator<Item = &'a Resource>,
    clusters: &HashSet<&Text>,
) -> HashSet<&'a Text> {
    referrers.flat_map(Resource::dependencies).filter(|name| clusters.contains(name)).collect()
}

impl<'a> Needs<'a> {
    fn of(change: &Change<'a>, clusters: &Watch, target: &Snapshot) -> Option<Self> {
        let is_settled = clusters.versions().all(|set| *set == target[Kind::Cluster]);
        // With no traffic to keep flowing, a cluster that may never come is not worth waiting for.
        let carries_traffic = change.old.is_some_and(|old| old.dependencies().next().is_some());
        if is_settled && !carries_traffic {
            return None;
        }
        let mut needs = Self { name: change.key, has_one_on_the_way: false, missing: Vec::new() };
        let newly_named = match change.old {
            Some(old) => change.new?.dependencies_since(old),
            None => change.new?.dependencies().collect(),
        };
        for cluster in newly_named {
            if target[Kind::Cluster].get(cluster).is_none() {
                needs.missing.extend(carries_traffic.then_some(cluster));
            } else if !needs.has_one_on_the_way {
                needs.has_one_on_the_way =
                    clusters.versions().any(|set| set.get(cluster).is_none());
            }
        }
        // One that was missing before is not the other half of this edit.
        if let Some(old) = change.old.filter(|_| !needs.missing.is_empty()) {
            let named_before =
                named_among([old].into_iter(), &needs.missing.iter().copied().collect());
            needs.missing.retain(|cluster| !named_before.contains(cluster));
        }
        (needs.has_one_on_the_way || !needs.missing.is_empty()).then_some(needs)
    }
}
