//! The proxies that get the same endpoints, and which of them each load assignment concerns.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use foldhash::HashMap;
use mizzen_collections::Change;
use mizzen_wire::{AssignmentId, AssignmentTable, Resource};
use slab::Slab;
use smallvec::SmallVec;

use super::set::Set;
use super::supply::Latest;

pub(super) type AudienceId = u32;

pub(super) struct Audiences<K> {
    assignments: HashMap<AssignmentId, Resource>,
    all: Slab<Audience<K>>,
    by_tables: HashMap<Tables, AudienceId>,
    watchers: HashMap<AssignmentId, SmallVec<[AudienceId; 4]>>,
    /// Those whose assignments have changed since the last round. In order, so that a proxy keeps its
    /// place from round to round and waits no longer than their gap.
    with_news: BTreeSet<AudienceId>,
}

pub(super) struct Audience<K> {
    tables: Tables,
    assignments: Set,
    pub(super) latest: Latest,
    /// In the order of their arrival, and so of their connections in memory. A round visits each
    /// once, and most of its cost is finding them outside the processor's caches.
    pub(super) members: BTreeSet<K>,
}

/// Known by their addresses, since the graph builds each table once.
#[derive(Clone)]
struct Tables(Vec<AssignmentTable>);

impl Tables {
    fn addresses(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|table| table.as_ptr().addr())
    }

    fn ids(&self) -> impl Iterator<Item = AssignmentId> {
        self.0.iter().flat_map(|table| table.iter()).map(|&(_, id)| id)
    }
}

impl Hash for Tables {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.addresses().for_each(|address| address.hash(hasher));
    }
}

impl PartialEq for Tables {
    fn eq(&self, other: &Self) -> bool {
        self.addresses().eq(other.addresses())
    }
}

impl Eq for Tables {}

impl<K> Default for Audiences<K> {
    fn default() -> Self {
        let (assignments, all, by_tables, watchers, with_news) = Default::default();
        Self { assignments, all, by_tables, watchers, with_news }
    }
}

impl<K: Ord> Audiences<K> {
    /// Gives those that are then to be [published](Self::publish).
    pub(super) fn update<'a>(
        &mut self,
        changes: impl Iterator<Item = Change<'a, AssignmentId, Resource>>,
    ) -> Vec<AudienceId> {
        let mut edits = HashMap::<AudienceId, Vec<_>>::default();
        for Change { key, old, new } in changes {
            match new {
                Some(new) => self.assignments.insert(*key, new.clone()),
                None => self.assignments.remove(key),
            };
            let edit = new.or(old).map(|either| (either.name(), new));
            for &id in self.watchers.get(key).into_iter().flatten() {
                edits.entry(id).or_default().extend(edit);
            }
        }
        Vec::from_iter(edits.into_iter().filter_map(|(id, edits)| {
            let assignments = &mut self.all[id as usize].assignments;
            let edited = assignments.edited(edits);
            (std::mem::replace(assignments, edited) != *assignments).then_some(id)
        }))
    }

    pub(super) fn publish(&mut self, edited: Vec<AudienceId>) {
        for id in edited {
            // Its last member may have left since.
            if let Some(audience) = self.all.get(id as usize) {
                *audience.latest.lock() = audience.assignments.clone();
                self.with_news.insert(id);
            }
        }
    }

    pub(super) fn join(&mut self, proxy: K, tables: &[AssignmentTable]) -> (AudienceId, Set) {
        let id = *self.by_tables.entry(Tables(tables.to_vec())).or_insert_with_key(|tables| {
            let entries = tables.0.iter().flat_map(|table| table.iter());
            let edits = entries.map(|(name, id)| (name, self.assignments.get(id)));
            let (assignments, members) = (Set::default().edited(edits), BTreeSet::new());
            let latest = Latest::new(assignments.clone().into());
            let audience = Audience { tables: tables.clone(), assignments, latest, members };
            let id = self.all.insert(audience);
            for assignment in tables.ids() {
                self.watchers.entry(assignment).or_default().push(id as AudienceId);
            }
            id as AudienceId
        });
        let audience = &mut self.all[id as usize];
        audience.members.insert(proxy);
        (id, audience.assignments.clone())
    }

    pub(super) fn leave(&mut self, proxy: &K, id: AudienceId) {
        let members = &mut self.all[id as usize].members;
        if !(members.remove(proxy) && members.is_empty()) {
            return;
        }
        let Audience { tables, .. } = self.all.remove(id as usize);
        self.by_tables.remove(&tables);
        self.with_news.remove(&id);
        for assignment in tables.ids() {
            let watchers = self.watchers.entry(assignment).or_default();
            watchers.retain(|other| *other != id);
            if watchers.is_empty() {
                self.watchers.remove(&assignment);
            }
        }
    }

    pub(super) fn with_news(&self) -> impl Iterator<Item = &Audience<K>> {
        self.with_news.iter().map(|&id| &self.all[id as usize])
    }

    pub(super) fn clear_news(&mut self) {
        self.with_news.clear();
    }
}
