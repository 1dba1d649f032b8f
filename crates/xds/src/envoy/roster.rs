//! The proxies that are served, and the one writer of what they are to have.

use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mizzen_collections::Change;
use mizzen_wire::{AssignmentId, ProxyResources, Resource, ResourceSet};

use super::audiences::{AudienceId, Audiences};
use super::kind::Kind;
use super::set::Set;
use super::supply::{Snapshot, Supply};
use crate::pacing::Pacer;

/// A proxy that returns within this time finds its resources built.
const LINGER: Duration = Duration::from_secs(60);
const MOST_LINGERING: usize = 1000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

pub struct Roster<K> {
    members: HashMap<K, Member>,
    audiences: Audiences<K>,
    pacer: Pacer,
    /// When the last sweep was, and how many members it left.
    swept: Option<(Instant, usize)>,
}

struct Member {
    audience: AudienceId,
    supply: Supply,
    /// When a sweep first found it without a stream.
    left: Option<Instant>,
}

impl<K> Default for Roster<K> {
    fn default() -> Self {
        let (members, audiences, swept) = Default::default();
        Self { members, audiences, pacer: Pacer::FOR_ENDPOINTS, swept }
    }
}

impl<K: Clone + Ord + Hash> Roster<K> {
    /// Takes in one whole commit. A proxy whose own resources changed hears of it at once, with the
    /// endpoints of the same commit. Other proxies' endpoints wait for [`release`](Self::release).
    /// A proxy whose resources have gone keeps the last ones.
    pub fn commit<'a>(
        &mut self,
        assignments: impl Iterator<Item = Change<'a, AssignmentId, Resource>>,
        proxies: impl Iterator<Item = Change<'a, K, Arc<ProxyResources>>>,
    ) where
        K: 'a,
    {
        let edited = self.audiences.update(assignments);
        let mut converted = Converted::default();
        for change in proxies {
            if let Some(resources) = change.new {
                let keeps_clusters =
                    change.old.is_some_and(|old| old.clusters == resources.clusters);
                self.update_member(change.key, resources, keeps_clusters, &mut converted);
            }
        }
        // Last, so that no proxy sees this commit's endpoints beside the one before's clusters.
        self.audiences.publish(edited);
    }

    /// Absent if no commit has given the proxy any resources.
    pub fn supply(&mut self, proxy: &K) -> Option<Supply> {
        let member = self.members.get_mut(proxy)?;
        member.left = None;
        Some(member.supply.clone())
    }

    /// Releases new endpoints if their time has come. If not, says how long until it has.
    pub fn release(&mut self, now: Instant) -> Option<Duration> {
        let sizes = self.audiences.with_news().map(|audience| audience.members.len());
        let clients = sizes.reduce(usize::wrapping_add)?;
        let delay = self.pacer.delay(now, clients);
        if !delay.is_zero() {
            return Some(delay);
        }
        for audience in self.audiences.with_news() {
            for member in audience.members.iter().filter_map(|proxy| self.members.get(proxy)) {
                member.supply.release(&audience.latest);
            }
        }
        self.audiences.clear_news();
        self.pacer.record_round(now, clients);
        None
    }

    /// How long until [`sweep`](Self::sweep) has something to look at.
    pub fn next_sweep(&self, now: Instant) -> Option<Duration> {
        let wait = match self.swept {
            Some((at, count)) if self.members.len() < count + MOST_LINGERING => {
                (at + SWEEP_INTERVAL).saturating_duration_since(now)
            }
            _ => Duration::ZERO,
        };
        (!self.members.is_empty()).then_some(wait)
    }

    /// Forgets the proxies that left a minute ago, or sooner if many have left, and gives them.
    pub fn sweep(&mut self, now: Instant) -> Vec<K> {
        if self.next_sweep(now) != Some(Duration::ZERO) {
            return Vec::new();
        }
        let absent = self.members.iter_mut().filter(|(_, member)| !member.supply.has_streams());
        let mut absent =
            Vec::from_iter(absent.map(|(proxy, member)| (*member.left.get_or_insert(now), proxy)));
        absent.sort_by_key(|(left, _)| *left);
        let expired = absent.partition_point(|(left, _)| *left + LINGER <= now);
        absent.truncate(expired.max(absent.len().saturating_sub(MOST_LINGERING)));
        let gone = Vec::from_iter(absent.into_iter().map(|(_, proxy)| proxy.clone()));
        for proxy in &gone {
            if let Some(member) = self.members.remove(proxy) {
                self.audiences.leave(proxy, member.audience);
            }
        }
        self.swept = Some((now, self.members.len()));
        gone
    }

    fn update_member(
        &mut self,
        proxy: &K,
        new: &ProxyResources,
        keeps_clusters: bool,
        converted: &mut Converted,
    ) {
        let mut snapshot = Snapshot::default();
        // A router has thousands, and most of its changes are to routes.
        snapshot[Kind::Cluster] = match self.members.get(proxy).filter(|_| keeps_clusters) {
            Some(member) => member.supply.current()[Kind::Cluster].clone(),
            None => converted.union(&new.clusters),
        };
        let audience;
        (audience, snapshot[Kind::Assignment]) =
            self.audiences.join(proxy.clone(), &new.assignments);
        snapshot[Kind::Listener] = converted.union(&new.listeners).without(&new.omitted_listeners);
        snapshot[Kind::Route] = converted.union(&new.routes);
        snapshot[Kind::NameTable] = Set::from_sorted(&new.name_table);

        let Some(member) = self.members.get_mut(proxy) else {
            let member = Member { audience, supply: Supply::new(snapshot), left: None };
            self.members.insert(proxy.clone(), member);
            return;
        };
        member.supply.replace(snapshot);
        if member.audience != audience {
            self.audiences.leave(proxy, std::mem::replace(&mut member.audience, audience));
        }
    }
}

/// The sets that one commit's proxies share, by address.
#[derive(Default)]
struct Converted(HashMap<*const Resource, Set>);

impl Converted {
    fn union(&mut self, sets: &[ResourceSet]) -> Set {
        let Some(largest) = sets.iter().max_by_key(|set| set.len()) else { return Set::default() };
        let base = self.0.entry(largest.as_ptr()).or_insert_with(|| Set::from_sorted(&largest[..]));
        let others = sets.iter().filter(|set| set.as_ptr() != largest.as_ptr());
        base.edited(others.flat_map(|set| set.iter()).map(|other| (other.name(), Some(other))))
    }
}
