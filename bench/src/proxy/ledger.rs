//! Keeps what each proxy should hold, and what it does hold.

mod catalogue;

use std::time::Instant;

use anyhow::Result;
use indexmap::IndexMap;
use mizzen_wire::envoy::service::discovery::v3::DeltaDiscoveryResponse;
use mizzen_wire::type_url::CLUSTER;

use self::catalogue::{Catalogue, Edition, Gist};
pub(crate) use self::catalogue::{EditionId, Slot};
use super::{Expected, ProxyKind};
use crate::mesh::{Mesh, Subject};

/// One resource name in one proxy.
#[derive(Clone, Copy)]
struct Cell {
    expected: Gist,
    held: EditionId,
    /// Whether it has to be sent again, or removed, whatever the proxy holds.
    in_doubt: bool,
    is_wrong: bool,
}

const EMPTY: Cell =
    Cell { expected: Gist::NONE, held: EditionId::NONE, in_doubt: false, is_wrong: false };

#[derive(Clone, Copy)]
struct Tally {
    proxies_wrong: usize,
    settled_at: Instant,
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
    catalogue: Catalogue,
    /// By proxy, then by slot. A row ends with the last slot that has mattered to it.
    cells: Vec<Vec<Cell>>,
    tallies: Vec<Tally>,
    unsettled: usize,
    /// By proxy, the types that the running control plane has yet to answer.
    awaited: Vec<Vec<&'static str>>,
    answered_at: Instant,
    /// Only so many of the first proxies count towards delays.
    pub timed: usize,
    pub traffic: Traffic,
    /// Why a proxy last lost its stream.
    pub last_failure: Option<String>,
}

impl Ledger {
    pub(crate) fn new(kind: &'static dyn ProxyKind, proxies: usize) -> Self {
        Self {
            kind,
            catalogue: Catalogue::new(kind),
            cells: vec![Vec::new(); proxies],
            tallies: Vec::new(),
            unsettled: 0,
            awaited: vec![Vec::new(); proxies],
            answered_at: Instant::now(),
            timed: proxies,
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
        let everyone = Vec::from_iter(0..self.cells.len());
        let (mut changed, now) = (Vec::new(), Instant::now());
        for expected in self.kind.expected(mesh, &Vec::from_iter(subjects)) {
            let slot = self.catalogue.slot(expected.type_url, expected.name);
            let gist = self.catalogue.intern(expected.body);
            for &proxy in expected.holders.as_deref().unwrap_or(&everyone) {
                if self.cell(proxy, slot).expected != gist {
                    self.edit(proxy, slot, now, |cell| cell.expected = gist);
                    changed.extend(Some(slot).filter(|slot| changed.last() != Some(slot)));
                }
            }
        }
        changed.sort();
        changed.dedup();
        changed
    }

    /// What has yet to be sent for these slots to settle.
    pub(crate) fn owed(&self, slots: &[Slot]) -> Vec<Expected> {
        let mut owed = Vec::new();
        for &slot in slots {
            let mut by_gist = IndexMap::<_, Vec<_>>::new();
            for (proxy, cell) in self.wrong_cells(slot) {
                by_gist.entry(cell.expected).or_default().push(proxy);
            }
            let (type_url, name) = self.name(slot);
            owed.extend(by_gist.into_iter().map(|(gist, proxies)| Expected {
                type_url,
                name: name.into(),
                body: self.catalogue.bytes(gist).cloned(),
                holders: (proxies.len() < self.cells.len()).then(|| proxies.into()),
            }));
        }
        owed
    }

    pub(crate) fn slots(&self) -> Vec<Slot> {
        (0..self.tallies.len() as u32).map(Slot).collect()
    }

    /// Whether every proxy has been answered and holds exactly what is expected.
    pub(crate) fn is_settled(&self) -> bool {
        self.unsettled == 0 && self.awaited.iter().all(Vec::is_empty)
    }

    /// When the last proxy came to hold the last of these.
    pub(crate) fn settled_at(&self, slots: &[Slot]) -> Option<Instant> {
        let last = slots.iter().map(|slot| self.tallies[slot.0 as usize].settled_at).max()?;
        Some(last.max(self.answered_at))
    }

    /// Describes one thing that keeps the ledger from settling.
    pub(crate) fn complaint(&self) -> String {
        let failure = self.last_failure.as_deref().unwrap_or("none");
        let mut wrongs = self
            .slots()
            .into_iter()
            .filter_map(|slot| Some((slot, self.wrong_cells(slot).next()?)));
        let Some((slot, (proxy, cell))) = wrongs.next() else {
            let waiting = self.awaited.iter().filter(|types| !types.is_empty()).count();
            return format!("{waiting} proxies have no answer\n  last stream failure: {failure}");
        };
        let (type_url, name) = self.name(slot);
        let show = |gist| match self.catalogue.bytes(gist) {
            Some(body) => mizzen_wire::json::from_encoded(type_url, body)
                .map_or_else(|error| error.to_string(), |json| json.to_string()),
            None => "nothing".into(),
        };
        format!(
            "{} resources are wrong, such as {name} in proxy {proxy}\n  expected {}\n  holds {}{}\n  last stream failure: {failure}",
            self.unsettled,
            show(cell.expected),
            show(self.catalogue.gist(cell.held)),
            if cell.in_doubt { ", which had to be sent again" } else { "" },
        )
    }

    pub(super) fn recognise(&mut self, encoded: &[u8]) -> Result<EditionId> {
        self.traffic.resources += 1;
        self.catalogue.recognise(encoded)
    }

    pub(super) fn deliver(
        &mut self,
        proxy: usize,
        editions: Vec<EditionId>,
        response: &DeltaDiscoveryResponse,
    ) -> Result<()> {
        let (type_url, now) = (self.catalogue.known_type(&response.type_url)?, Instant::now());
        let with_slot = |id| Some((self.catalogue.edition(id)?.slot, id));
        let mut arrivals = Vec::from_iter(editions.into_iter().filter_map(with_slot));
        // In any other order, a large mesh misses the processor's cache for every resource.
        arrivals.sort_by_key(|&(slot, _)| slot);
        let are_clusters = type_url == CLUSTER;
        for (slot, id) in arrivals {
            // Envoy warms a changed cluster until its endpoints come, changed or not.
            if are_clusters
                && let Some(old) = self.catalogue.edition(self.cell(proxy, slot).held)
                && let Some(new) = self.catalogue.edition(id).filter(|new| new.digest != old.digest)
            {
                for assignment in new.dependencies.clone() {
                    self.edit(proxy, assignment, now, |cell| cell.in_doubt = true);
                }
            }
            self.edit(proxy, slot, now, |cell| (cell.held, cell.in_doubt) = (id, false));
        }
        self.traffic.resources += response.removed_resources.len() as u64;
        for name in &response.removed_resources {
            let slot = self.catalogue.slot(type_url, name.clone());
            self.discard(proxy, slot);
        }
        if let Some(position) = self.awaited[proxy].iter().position(|&url| url == type_url) {
            self.awaited[proxy].swap_remove(position);
            if proxy < self.timed {
                self.answered_at = now;
            }
        }
        Ok(())
    }

    pub(super) fn discard(&mut self, proxy: usize, slot: Slot) {
        let empty = |cell: &mut Cell| (cell.held, cell.in_doubt) = (EditionId::NONE, false);
        self.edit(proxy, slot, Instant::now(), empty);
    }

    /// Makes `proxy` wait for a new control plane. If it reports no versions, nothing that it holds
    /// counts as right until it is sent again: a server could not know that skipping it is safe.
    pub(crate) fn doubt(&mut self, proxy: usize) {
        let now = Instant::now();
        for slot in (0..self.cells[proxy].len() as u32).map(Slot) {
            if self.cell(proxy, slot).expected == Gist::NONE {
                continue;
            }
            let (type_url, _) = self.name(slot);
            if !self.awaited[proxy].contains(&type_url) {
                self.awaited[proxy].push(type_url);
            }
            if !self.kind.reports_versions() {
                self.edit(proxy, slot, now, |cell| cell.in_doubt = true);
            }
        }
    }

    /// The fields of a first request that list what `proxy` holds.
    pub(super) fn listing(&self, proxy: usize, type_url: &str) -> Vec<u8> {
        Vec::from_iter(self.held(proxy, type_url).map(|edition| &edition.listing[..])).concat()
    }

    /// What the resources of one type in `proxy` name, in order and once each.
    pub(super) fn dependencies(&self, proxy: usize, type_url: &str) -> Vec<Slot> {
        let named = self.held(proxy, type_url).flat_map(|edition| &edition.dependencies);
        let mut slots = Vec::from_iter(named.copied());
        slots.sort();
        slots.dedup();
        slots
    }

    /// With its type.
    pub(super) fn name(&self, slot: Slot) -> (&'static str, &str) {
        let (type_url, name) = &self.catalogue.names[slot.0 as usize];
        (type_url, name)
    }

    fn held(&self, proxy: usize, type_url: &str) -> impl Iterator<Item = &Edition> {
        let editions =
            self.cells[proxy].iter().filter_map(|cell| self.catalogue.edition(cell.held));
        editions.filter(move |edition| self.name(edition.slot).0 == type_url)
    }

    fn cell(&self, proxy: usize, slot: Slot) -> Cell {
        self.cells[proxy].get(slot.0 as usize).copied().unwrap_or(EMPTY)
    }

    fn wrong_cells(&self, slot: Slot) -> impl Iterator<Item = (usize, Cell)> {
        let cells = (0..self.cells.len()).map(move |proxy| (proxy, self.cell(proxy, slot)));
        cells.filter(|(_, cell)| cell.is_wrong)
    }

    fn edit(&mut self, proxy: usize, slot: Slot, now: Instant, change: impl FnOnce(&mut Cell)) {
        let (index, row) = (slot.0 as usize, &mut self.cells[proxy]);
        row.resize(row.len().max(index + 1), EMPTY);
        let untouched = Tally { proxies_wrong: 0, settled_at: now };
        self.tallies.resize(self.tallies.len().max(index + 1), untouched);

        let (cell, tally) = (&mut row[index], &mut self.tallies[index]);
        change(cell);
        let is_wrong = cell.in_doubt || self.catalogue.gist(cell.held) != cell.expected;
        match (std::mem::replace(&mut cell.is_wrong, is_wrong), is_wrong) {
            (false, true) => {
                self.unsettled += usize::from(tally.proxies_wrong == 0);
                tally.proxies_wrong += 1;
            }
            (true, false) => {
                tally.proxies_wrong -= 1;
                self.unsettled -= usize::from(tally.proxies_wrong == 0);
                if proxy < self.timed {
                    tally.settled_at = now;
                }
            }
            _ => {}
        }
    }
}
