//! The proxies that are served, and the one writer of what they are to have.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use mizzen_collections::{Change, Text};
use mizzen_wire::{AssignmentId, AssignmentTable, ProxyResources, Resource, ResourceSet};
use tokio::sync::watch;
use tonic::Status;

use super::kind::{ByKind, Kind};
use super::set::Set;
use crate::pacing::Pacer;

/// A proxy that returns within this time finds its resources built.
const LINGER: Duration = Duration::from_secs(60);
const MOST_LINGERING: usize = 1000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// All that one proxy is to have, as of one commit.
pub(super) type Snapshot = ByKind<Set>;

/// A stream's view of its proxy's resources. The proxy is served for as long as one exists.
#[derive(Clone)]
pub struct Supply(watch::Receiver<Snapshot>);

impl Supply {
    pub(super) fn current(&mut self) -> Snapshot {
        self.0.borrow_and_update().clone()
    }

    pub(crate) fn resources(&self, kind: Kind) -> Vec<Resource> {
        let set = self.0.borrow()[kind].clone();
        set.iter().cloned().collect()
    }

    pub(super) async fn changed(&mut self) -> Result<(), Status> {
        self.0.changed().await.map_err(|_| Status::unavailable("the control plane is stopping"))
    }
}

pub struct Roster<K> {
    members: HashMap<K, Member>,
    assignments: HashMap<AssignmentId, Resource>,
    audiences: HashMap<Tables, Audience<K>>,
    pacer: Pacer,
    /// When the last sweep was, and how many members it left.
    swept: Option<(Instant, usize)>,
}

struct Member {
    resources: Arc<ProxyResources>,
    snapshots: watch::Sender<Snapshot>,
    /// When a sweep first found it without a stream.
    left: Option<Instant>,
}

#[derive(PartialEq, Eq)]
struct Tables(Vec<AssignmentTable>);

impl Hash for Tables {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.iter().flat_map(|table| table.iter()).for_each(|(_, id)| id.hash(hasher));
    }
}

impl Tables {
    fn means(&self, name: &Text, id: AssignmentId) -> bool {
        self.0.iter().any(|table| {
            table.binary_search_by(|(other, _)| other.cmp(name)).is_ok_and(|at| table[at].1 == id)
        })
    }
}

/// The proxies that get the same endpoints.
struct Audience<K> {
    assignments: Set,
    members: HashSet<K>,
    /// Whether `assignments` has changed since the last round.
    has_news: bool,
}

impl<K> Default for Roster<K> {
    fn default() -> Self {
        let (members, assignments, audiences, pacer, swept) = Default::default();
        Self { members, assignments, audiences, pacer, swept }
    }
}

impl<K: Clone + Eq + Hash> Roster<K> {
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
        self.update_assignments(&Vec::from_iter(assignments));
        let mut converted = Converted::default();
        for change in proxies {
            if let Some(resources) = change.new {
                self.update_member(change.key, resources, &mut converted);
            }
        }
    }

    /// Absent if no commit has given the proxy any resources.
    pub fn supply(&mut self, proxy: &K) -> Option<Supply> {
        let member = self.members.get_mut(proxy)?;
        member.left = None;
        Some(Supply(member.snapshots.subscribe()))
    }

    /// Releases new endpoints if their time has come. If not, says how long until it has.
    pub fn release(&mut self, now: Instant) -> Option<Duration> {
        let with_news = self.audiences.values().filter(|audience| audience.has_news);
        let clients =
            with_news.map(|audience| audience.members.len()).reduce(usize::wrapping_add)?;
        let delay = self.pacer.delay(now, clients);
        if !delay.is_zero() {
            return Some(delay);
        }
        for audience in self.audiences.values_mut().filter(|audience| audience.has_news) {
            audience.has_news = false;
            for member in audience.members.iter().filter_map(|proxy| self.members.get(proxy)) {
                member.snapshots.send_if_modified(|snapshot| {
                    let new = audience.assignments.clone();
                    std::mem::replace(&mut snapshot[Kind::Assignment], new) != audience.assignments
                });
            }
        }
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
        let absent = self.members.iter_mut().filter(|(_, member)| member.snapshots.is_closed());
        let mut absent =
            Vec::from_iter(absent.map(|(proxy, member)| (*member.left.get_or_insert(now), proxy)));
        absent.sort_by_key(|(left, _)| *left);
        let expired = absent.partition_point(|(left, _)| *left + LINGER <= now);
        absent.truncate(expired.max(absent.len().saturating_sub(MOST_LINGERING)));
        let gone = Vec::from_iter(absent.into_iter().map(|(_, proxy)| proxy.clone()));
        for proxy in &gone {
            if let Some(member) = self.members.remove(proxy) {
                self.leave_audience(proxy, &member.resources);
            }
        }
        self.swept = Some((now, self.members.len()));
        gone
    }

    fn update_assignments(&mut self, changes: &[Change<'_, AssignmentId, Resource>]) {
        for change in changes {
            match change.new {
                Some(new) => self.assignments.insert(*change.key, new.clone()),
                None => self.assignments.remove(change.key),
            };
        }
        for (tables, audience) in self.audiences.iter_mut().take_while(|_| !changes.is_empty()) {
            let edits = changes.iter().filter_map(|change| {
                let name = change.new.or(change.old)?.name();
                tables.means(name, *change.key).then_some((name, change.new))
            });
            let edited = audience.assignments.edited(edits);
            audience.has_news |= edited != audience.assignments;
            audience.assignments = edited;
        }
    }

    fn update_member(&mut self, proxy: &K, new: &Arc<ProxyResources>, converted: &mut Converted) {
        let mut snapshot = Snapshot::default();
        snapshot[Kind::Cluster] = converted.union(&new.clusters);
        snapshot[Kind::Assignment] = self.join_audience(proxy, new);
        snapshot[Kind::Listener] = converted.union(&new.listeners).without(&new.omitted_listeners);
        snapshot[Kind::Route] = converted.union(&new.routes);
        snapshot[Kind::NameTable] = Set::from_sorted(&new.name_table);

        let Some(member) = self.members.get_mut(proxy) else {
            let snapshots = watch::Sender::new(snapshot);
            self.members
                .insert(proxy.clone(), Member { resources: new.clone(), snapshots, left: None });
            return;
        };
        member.snapshots.send_if_modified(|old| std::mem::replace(old, snapshot) != *old);
        let old = std::mem::replace(&mut member.resources, new.clone());
        if old.assignments != new.assignments {
            self.leave_audience(proxy, &old);
        }
    }

    fn join_audience(&mut self, proxy: &K, resources: &ProxyResources) -> Set {
        let entry = self.audiences.entry(Tables(resources.assignments.clone()));
        let audience = entry.or_insert_with(|| {
            let entries = resources.assignments.iter().flat_map(|table| table.iter());
            let edits = entries.map(|(name, id)| (name, self.assignments.get(id)));
            let assignments = Set::default().edited(edits);
            Audience { assignments, members: HashSet::default(), has_news: false }
        });
        audience.members.insert(proxy.clone());
        audience.assignments.clone()
    }

    fn leave_audience(&mut self, proxy: &K, resources: &ProxyResources) {
        let tables = Tables(resources.assignments.clone());
        let audience = self.audiences.get_mut(&tables);
        if audience.is_some_and(|it| it.members.remove(proxy) && it.members.is_empty()) {
            self.audiences.remove(&tables);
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
