//! Who holds which address, and which ones an entry should have.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use kube::api::DynamicObject;
use mizzen_api::networking::ServiceEntry;
use mizzen_api::{Age, Metadata, ObjectKey};
use mizzen_collections::Text;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::mirror::Objects;

/// Hosts with their addresses, in the order of the status.
type Allocation = Vec<(Text, IpAddr)>;

#[derive(PartialEq)]
pub(super) struct Entry {
    age: Age,
    /// Those that need an address. Unknown if the entry cannot be read, and it is then left alone.
    hosts: Option<Vec<Text>>,
    written: Vec<IpAddr>,
    stored: Allocation,
}

impl Entry {
    pub(super) fn of(object: &DynamicObject) -> Self {
        let whole = json!(object);
        let hosts = ServiceEntry::deserialize(&whole).ok().map(|entry| {
            let mut seen = HashSet::new();
            let hosts = entry.spec.hosts.iter().filter(|host| entry.wants_allocated_address(host));
            hosts.filter(|host| seen.insert(*host)).cloned().collect()
        });
        let list = |part: &str| whole[part]["addresses"].as_array().into_iter().flatten();
        let address = |value: &Value| value.as_str()?.parse::<IpAddr>().ok();
        let stored = list("status").filter_map(|it| {
            Some((it["host"].as_str().unwrap_or_default().into(), address(&it["value"])?))
        });
        Self {
            age: <Metadata>::deserialize(&whole["metadata"]).unwrap_or_default().age(),
            hosts,
            written: list("spec").filter_map(address).collect(),
            stored: stored.collect(),
        }
    }
}

pub(super) struct Ledger {
    pools: [Pool; 2],
    /// Every address of every entry, in any namespace.
    used: HashSet<IpAddr>,
    /// The stored addresses to which another entry of the mesh has the better claim.
    lost: HashSet<(ObjectKey, IpAddr)>,
}

struct Pool {
    range: IpNet,
    /// The last one handed out. It only moves on, and wraps at the end of the range, so neither a
    /// write that is under way nor an address that clients still have cached is soon repeated.
    cursor: Option<IpAddr>,
}

impl Ledger {
    pub(super) fn new(ranges: [IpNet; 2]) -> Self {
        let pools = ranges.map(|range| Pool { range, cursor: None });
        Self { pools, used: HashSet::new(), lost: HashSet::new() }
    }

    /// Takes stock, and gives the entries of the mesh whose addresses are wrong.
    pub(super) fn survey(
        &mut self,
        entries: &Objects<Entry>,
        namespaces: &BTreeSet<Text>,
    ) -> Vec<ObjectKey> {
        let stored = || entries.values().flat_map(|it| &it.stored).map(|&(_, address)| address);
        self.used = stored().chain(entries.values().flat_map(|it| it.written.clone())).collect();
        for pool in self.pools.iter_mut().filter(|pool| pool.cursor.is_none()) {
            pool.cursor = stored().filter(|address| pool.range.contains(address)).max();
        }

        // Another mesh in the cluster may use the same addresses without harm.
        let ours = || entries.iter().filter(|(key, _)| namespaces.contains(&key.namespace));
        // An address in a spec is the user's, which `None` stands for. Then the oldest entry wins.
        let mut owners = HashMap::<IpAddr, Option<&Age>>::new();
        for (_, entry) in ours() {
            owners.extend(entry.written.iter().map(|&address| (address, None)));
            for &(_, address) in &entry.stored {
                let owner = owners.entry(address).or_insert(Some(&entry.age));
                *owner = Some(&entry.age).min(*owner);
            }
        }
        self.lost.clear();
        for (key, entry) in ours() {
            let lost = entry.stored.iter().filter(|(_, it)| owners[it] != Some(&entry.age));
            self.lost.extend(lost.map(|&(_, address)| (key.clone(), address)));
        }
        ours()
            .filter(|(key, entry)| self.is_wrong(key, entry))
            .map(|(key, _)| key.clone())
            .collect()
    }

    pub(super) fn mark(&self) -> [Option<IpAddr>; 2] {
        self.pools.each_ref().map(|pool| pool.cursor)
    }

    /// Offers the addresses that were handed out since `mark` again, after the next survey.
    pub(super) fn rewind(&mut self, mark: [Option<IpAddr>; 2]) {
        self.pools.iter_mut().zip(mark).for_each(|(pool, cursor)| pool.cursor = cursor);
    }

    fn is_wrong(&self, key: &ObjectKey, entry: &Entry) -> bool {
        entry.hosts.as_ref().is_some_and(|hosts| {
            BTreeSet::from_iter(hosts) != entry.stored.iter().map(|(host, _)| host).collect()
                || entry.stored.iter().any(|&(_, it)| self.lost.contains(&(key.clone(), it)))
        })
    }

    /// What the entry should store, if that is not what it does. A host keeps every address that
    /// is its own.
    pub(super) fn revise(&mut self, key: &ObjectKey, entry: &Entry) -> Option<Allocation> {
        let mut revised = Allocation::new();
        for host in entry.hosts.as_ref().filter(|_| self.is_wrong(key, entry))? {
            let held = entry.stored.iter().filter(|(holder, _)| holder == host);
            let (lost, mut addresses): (Vec<IpAddr>, Vec<IpAddr>) = held
                .map(|&(_, address)| address)
                .partition(|&address| self.lost.contains(&(key.clone(), address)));
            let is_new = lost.is_empty() && addresses.is_empty();
            for address in &lost {
                tracing::warn!("ServiceEntry {key} gives up {address}, which another entry has");
            }
            for pool in &mut self.pools {
                let is_v4 = pool.range.addr().is_ipv4();
                if is_new || lost.iter().any(|address| address.is_ipv4() == is_v4) {
                    addresses.extend(pool.take(&mut self.used));
                }
            }
            addresses.sort_by_key(IpAddr::is_ipv6);
            revised.extend(addresses.into_iter().map(|address| (host.clone(), address)));
        }
        (revised != entry.stored).then_some(revised)
    }
}

impl Pool {
    fn take(&mut self, used: &mut HashSet<IpAddr>) -> Option<IpAddr> {
        let first = successor(self.range.network());
        let mut candidate = self.cursor.unwrap_or(self.range.network());
        // One more than are used cannot all be used, unless the range is smaller than that.
        for _ in 0..=used.len() {
            candidate =
                Some(successor(candidate)).filter(|it| self.range.contains(it)).unwrap_or(first);
            if self.range.contains(&candidate) && used.insert(candidate) {
                self.cursor = Some(candidate);
                return self.cursor;
            }
        }
        tracing::error!("no address is left in {} for ServiceEntries", self.range);
        None
    }
}

fn successor(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits().wrapping_add(1)).into(),
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits().wrapping_add(1)).into(),
    }
}

#[cfg(test)]
mod tests;
