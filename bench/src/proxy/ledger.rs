//! Keeps, for proxies that should all hold the same resources, what each does hold.

use std::time::Instant;

use anyhow::{Context, Result};
use bytes::Bytes;
use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};
use mizzen_wire::envoy::service::discovery::v3::{
    DeltaDiscoveryRequest, DeltaDiscoveryResponse, Resource,
};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use super::{Expected, ProxyKind};
use crate::mesh::{Mesh, Subject};

/// The place of one resource name in a ledger.
#[derive(Clone, Copy)]
pub(crate) struct Slot(u32);

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Absent,
    /// Held from an earlier connection, and not yet sent again or removed.
    InDoubt,
    /// An index into the ledger's bodies.
    Body(u32),
}

#[derive(Clone, Copy)]
pub(super) struct Holding(Slot, Content);

struct Entry {
    type_url: &'static str,
    expected: Content,
    proxies_wrong: usize,
    settled_at: Instant,
    /// The field by which a proxy that reconnects says that it knows this name.
    listing: Box<[u8]>,
}

/// Totals over all proxies.
#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub bytes: u64,
    /// Sent or removed.
    pub resources: u64,
}

pub(crate) struct Ledger {
    kind: &'static dyn ProxyKind,
    entries: IndexMap<(&'static str, String), Entry>,
    bodies: IndexSet<Bytes>,
    /// By proxy, then by slot.
    held: Vec<Vec<Content>>,
    /// By the hash of a resource as it was sent, so that it is decoded once and not once a proxy.
    recognised: HashMap<u64, Option<Holding>>,
    unsettled: usize,
    pub traffic: Traffic,
    /// Why a proxy last lost its stream.
    pub last_failure: Option<String>,
}

impl Ledger {
    pub(crate) fn new(kind: &'static dyn ProxyKind, proxies: usize) -> Self {
        Self {
            kind,
            entries: IndexMap::new(),
            bodies: IndexSet::new(),
            held: vec![Vec::new(); proxies],
            recognised: HashMap::default(),
            unsettled: 0,
            traffic: Traffic::default(),
            last_failure: None,
        }
    }

    /// Brings expectations up to date with `subjects`, and returns the slots in which they changed.
    pub(crate) fn expect(
        &mut self,
        mesh: &Mesh,
        subjects: impl IntoIterator<Item = Subject>,
    ) -> Vec<Slot> {
        let kind = self.kind;
        let mut changed = Vec::new();
        for Expected { type_url, name, body } in
            subjects.into_iter().flat_map(|subject| kind.expected(mesh, subject))
        {
            let slot = self.slot(type_url, name);
            let expected = body.map_or(Content::Absent, |body| self.intern(body));
            let index = slot.0 as usize;
            if self.entries[index].expected != expected {
                self.entries[index].expected = expected;
                let wrong = self.held.iter().filter(|held| held[index] != expected).count();
                self.set_wrong(index, wrong, Instant::now());
                changed.push(slot);
            }
        }
        changed
    }

    pub(crate) fn expectations(&self, slots: &[Slot]) -> Vec<Expected> {
        let entries = slots.iter().filter_map(|slot| self.entries.get_index(slot.0 as usize));
        entries
            .map(|((type_url, name), entry)| Expected {
                type_url,
                name: name.clone(),
                body: self.body(entry.expected).cloned(),
            })
            .collect()
    }

    pub(crate) fn slots(&self) -> Vec<Slot> {
        (0..self.entries.len() as u32).map(Slot).collect()
    }

    /// Whether every proxy holds exactly what is expected.
    pub(crate) fn is_settled(&self) -> bool {
        self.unsettled == 0
    }

    /// When the last proxy came to hold the last of these.
    pub(crate) fn settled_at(&self, slots: &[Slot]) -> Option<Instant> {
        slots.iter().map(|slot| self.entries[slot.0 as usize].settled_at).max()
    }

    /// Describes one thing that keeps the ledger from settling.
    pub(crate) fn complaint(&self) -> String {
        let mut wrongs =
            self.entries.iter().enumerate().filter(|(_, (_, entry))| entry.proxies_wrong > 0);
        let Some((index, ((type_url, name), entry))) = wrongs.next() else {
            return "every proxy is right".into();
        };
        let show = |content| match self.body(content) {
            Some(body) => mizzen_wire::json::from_encoded(type_url, body)
                .map_or_else(|error| error.to_string(), |json| json.to_string()),
            None => "nothing from this control plane".into(),
        };
        let held = self.held.iter().map(|held| held[index]).find(|&held| held != entry.expected);
        format!(
            "{} resources are wrong, such as {name} in {} proxies\n  expected {}\n  received {}\n  last stream failure: {}",
            self.unsettled,
            entry.proxies_wrong,
            show(entry.expected),
            held.map(show).unwrap_or_default(),
            self.last_failure.as_deref().unwrap_or("none"),
        )
    }

    /// Identifies an encoded `Resource`. One that is foreign to the mesh is nothing.
    pub(super) fn recognise(&mut self, encoded: &[u8]) -> Result<Option<Holding>> {
        self.traffic.resources += 1;
        let hash = xxh3_64(encoded);
        if let Some(&holding) = self.recognised.get(&hash) {
            return Ok(holding);
        }
        let Resource { name, resource, .. } = Resource::decode(encoded)?;
        let any = resource.with_context(|| format!("{name} has no content"))?;
        let body = self.kind.canonical(&any.type_url, any.value)?;
        let holding = self.place(&any.type_url, name).map(|slot| Holding(slot, self.intern(body)));
        self.recognised.insert(hash, holding);
        Ok(holding)
    }

    pub(super) fn deliver(
        &mut self,
        proxy: usize,
        mut holdings: Vec<Holding>,
        response: &DeltaDiscoveryResponse,
    ) {
        self.traffic.resources += response.removed_resources.len() as u64;
        for name in &response.removed_resources {
            let slot = self.place(&response.type_url, name.clone());
            holdings.extend(slot.map(|slot| Holding(slot, Content::Absent)));
        }
        let now = Instant::now();
        for Holding(slot, content) in holdings {
            self.hold(proxy, slot.0 as usize, content, now);
        }
    }

    /// Counts nothing that `proxy` holds as right until it is sent again. It reports no versions,
    /// so a server that skipped a resource could not know that to be safe.
    pub(crate) fn doubt(&mut self, proxy: usize) {
        let now = Instant::now();
        for index in 0..self.entries.len() {
            if self.held[proxy][index] != Content::Absent {
                self.hold(proxy, index, Content::InDoubt, now);
            }
        }
    }

    /// The fields of a first request that list the names `proxy` knows, with empty versions.
    pub(super) fn listing(&self, proxy: usize, type_url: &str) -> Vec<u8> {
        let mut fields = Vec::new();
        for (entry, &held) in self.entries.values().zip(&self.held[proxy]) {
            if held != Content::Absent && entry.type_url == type_url {
                fields.extend_from_slice(&entry.listing);
            }
        }
        fields
    }

    fn hold(&mut self, proxy: usize, index: usize, content: Content, now: Instant) {
        let before = std::mem::replace(&mut self.held[proxy][index], content);
        let Entry { expected, proxies_wrong, .. } = self.entries[index];
        let wrong =
            proxies_wrong + usize::from(content != expected) - usize::from(before != expected);
        self.set_wrong(index, wrong, now);
    }

    fn set_wrong(&mut self, index: usize, wrong: usize, now: Instant) {
        let entry = &mut self.entries[index];
        match (std::mem::replace(&mut entry.proxies_wrong, wrong), wrong) {
            (0, 1..) => self.unsettled += 1,
            (1.., 0) => {
                self.unsettled -= 1;
                entry.settled_at = now;
            }
            _ => {}
        }
    }

    fn place(&mut self, type_url: &str, name: String) -> Option<Slot> {
        let type_url = self.kind.wildcard_types().iter().find(|&&known| known == type_url)?;
        (!self.kind.is_foreign(&name)).then(|| self.slot(type_url, name))
    }

    fn slot(&mut self, type_url: &'static str, name: String) -> Slot {
        let place = self.entries.entry((type_url, name));
        let slot = Slot(place.index() as u32);
        place.or_insert_with_key(|(_, name)| {
            self.held.iter_mut().for_each(|held| held.push(Content::Absent));
            let initial_resource_versions = [(name.clone(), String::new())].into();
            let listing = DeltaDiscoveryRequest { initial_resource_versions, ..Default::default() };
            Entry {
                type_url,
                expected: Content::Absent,
                proxies_wrong: 0,
                settled_at: Instant::now(),
                listing: listing.encode_to_vec().into(),
            }
        });
        slot
    }

    fn intern(&mut self, body: Bytes) -> Content {
        Content::Body(self.bodies.insert_full(body).0 as u32)
    }

    fn body(&self, content: Content) -> Option<&Bytes> {
        match content {
            Content::Body(index) => Some(&self.bodies[index as usize]),
            Content::Absent | Content::InDoubt => None,
        }
    }
}
