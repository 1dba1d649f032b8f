//! The distinct resources that have been sent, each decoded once and not once a proxy.

use anyhow::{Context, Result};
use bytes::Bytes;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use mizzen_wire::envoy::service::discovery::v3::{DeltaDiscoveryRequest, Resource};
use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::proxy::{ProxyKind, Reading};

/// The place of one resource name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot(pub(super) u32);

/// What is checked of a resource. Equal content has one number, whoever sent it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Gist(u32);

/// A resource exactly as it was sent.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct EditionId(u32);

// These two are no options because every proxy has one of each for every slot.
impl Gist {
    pub(super) const NONE: Self = Self(u32::MAX);
}

impl EditionId {
    pub(super) const NONE: Self = Self(u32::MAX);
}

pub(super) struct Edition {
    pub slot: Slot,
    pub gist: Gist,
    /// Of its body, without its version.
    pub digest: u64,
    pub dependencies: Box<[Slot]>,
    /// The field by which a proxy that reconnects says that it holds this.
    pub listing: Box<[u8]>,
}

pub(super) struct Catalogue {
    kind: &'static dyn ProxyKind,
    pub names: IndexSet<(&'static str, String)>,
    gists: IndexSet<Bytes>,
    editions: Vec<Edition>,
    /// Of each edition, in the same order.
    hashes: IndexSet<u64, RandomState>,
    /// The position after that of the last edition recognised.
    next: usize,
}

impl Catalogue {
    pub(super) fn new(kind: &'static dyn ProxyKind) -> Self {
        let (names, gists, editions, hashes, next) = Default::default();
        Self { kind, names, gists, editions, hashes, next }
    }

    /// Identifies an encoded `Resource`.
    pub(super) fn recognise(&mut self, encoded: &[u8]) -> Result<EditionId> {
        let hash = xxh3_64(encoded);
        // Proxies tend to be sent one sequence, and following it stays in the processor's cache.
        let guessed = Some(self.next).filter(|&next| self.hashes.get_index(next) == Some(&hash));
        if let Some(position) = guessed.or_else(|| self.hashes.get_index_of(&hash)) {
            self.next = position + 1;
            return Ok(EditionId(position as u32));
        }
        let Resource { name, version, resource, .. } = Resource::decode(encoded)?;
        let any = resource.with_context(|| format!("{name} has no content"))?;
        let type_url = self.known_type(&any.type_url)?;
        let digest = xxh3_64(&any.value);
        let Reading { gist, dependencies } = self.kind.read(type_url, &name, any.value)?;
        let version = if self.kind.reports_versions() { version } else { String::new() };
        let initial_resource_versions = [(name.clone(), version)].into();
        let listing = DeltaDiscoveryRequest { initial_resource_versions, ..Default::default() };
        let edition = Edition {
            slot: self.slot(type_url, name),
            gist: self.intern(gist),
            digest,
            dependencies: dependencies
                .into_iter()
                .map(|(url, name)| self.slot(url, name))
                .collect(),
            listing: listing.encode_to_vec().into(),
        };
        let id = EditionId(self.editions.len() as u32);
        self.editions.push(edition);
        self.hashes.insert(hash);
        Ok(id)
    }

    pub(super) fn known_type(&self, type_url: &str) -> Result<&'static str> {
        let mut types = self.kind.types().iter().map(|subscription| subscription.type_url);
        types.find(|&known| known == type_url).with_context(|| format!("{type_url} came unasked"))
    }

    pub(super) fn slot(&mut self, type_url: &'static str, name: String) -> Slot {
        Slot(self.names.insert_full((type_url, name)).0 as u32)
    }

    pub(super) fn intern(&mut self, gist: Option<Bytes>) -> Gist {
        gist.map_or(Gist::NONE, |gist| Gist(self.gists.insert_full(gist).0 as u32))
    }

    pub(super) fn bytes(&self, gist: Gist) -> Option<&Bytes> {
        self.gists.get_index(gist.0 as usize)
    }

    pub(super) fn edition(&self, id: EditionId) -> Option<&Edition> {
        self.editions.get(id.0 as usize)
    }

    pub(super) fn gist(&self, id: EditionId) -> Gist {
        self.edition(id).map_or(Gist::NONE, |edition| edition.gist)
    }
}
