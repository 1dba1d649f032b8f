//! A ServiceEntry: hosts that are added to the mesh by hand.

use std::net::IpAddr;

use mizzen_collections::Text;
use serde::Deserialize;

use super::{WorkloadEntrySpec, WorkloadSelector};
use crate::address::parse_range;
use crate::host::is_wildcard;
use crate::names::{annotation, label};
use crate::record::{Shape, Unreadable};
use crate::{Faults, Metadata};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ServiceEntry {
    pub metadata: Metadata,
    pub spec: ServiceEntrySpec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceEntrySpec {
    pub hosts: Vec<Text>,
    pub addresses: Vec<Text>,
    pub ports: Vec<EntryPort>,
    pub location: Location,
    pub resolution: Resolution,
    pub endpoints: Vec<WorkloadEntrySpec>,
    pub workload_selector: Option<WorkloadSelector>,
    pub export_to: Vec<Text>,
    pub subject_alt_names: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryPort {
    pub number: u16,
    #[serde(default)]
    pub name: Text,
    #[serde(default)]
    pub protocol: Text,
    /// Zero stands for `number`.
    #[serde(default)]
    pub target_port: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Location {
    #[default]
    MeshExternal,
    MeshInternal,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Resolution {
    #[default]
    None,
    Static,
    Dns,
    DnsRoundRobin,
    DynamicDns,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Status {
    addresses: Vec<AllocatedAddress>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct AllocatedAddress {
    host: Text,
    value: Text,
}

impl ServiceEntry {
    pub(crate) fn succeed(&mut self, stored: &Self) {
        self.status = stored.status.clone();
    }

    pub fn wants_allocated_address(&self, host: &str) -> bool {
        let choice = self.metadata.labels.get(label::AUTO_ALLOCATE_IP);
        let opts_out = choice.is_some_and(|value| value.eq_ignore_ascii_case("false"));
        let can_route = match self.spec.resolution {
            Resolution::None => false,
            Resolution::DynamicDns => true,
            _ => !is_wildcard(host),
        };
        self.spec.addresses.is_empty() && can_route && !opts_out
    }

    /// Whether it asks proxies to try all of a name's addresses at once.
    pub fn races_connections(&self) -> bool {
        let strategy = self.metadata.annotations.get(annotation::CONNECT_STRATEGY);
        strategy.is_some_and(|name| name.eq_ignore_ascii_case("RACE_FIRST_TCP_CONNECT"))
    }

    /// The addresses that the status records for `host`.
    pub fn allocated_addresses(&self, host: &Text) -> impl Iterator<Item = IpAddr> {
        let own = self.status.addresses.iter().filter(move |address| address.host == *host);
        own.filter_map(|address| address.value.parse().ok())
    }
}

impl Shape for ServiceEntry {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        if self.spec.hosts.is_empty() {
            faults.error("spec.hosts", "at least one host is required");
        }
        for (position, host) in self.spec.hosts.iter().enumerate() {
            // Resource names are split at slashes, so such a host could pass for another resource.
            if host.is_empty() || host.contains('/') {
                return Err(faults.fatal(
                    format!("spec.hosts[{position}]"),
                    format!("{host:?} is not a host name"),
                ));
            }
        }
        for (position, address) in self.spec.addresses.iter().enumerate() {
            if parse_range(address).is_none() {
                let message = format!(
                    "{address:?} is not an IP address or a CIDR range; sidecars skip it, and ztunnel skips the entry"
                );
                faults.error(format!("spec.addresses[{position}]"), message);
            }
        }
        for (position, endpoint) in self.spec.endpoints.iter().enumerate() {
            endpoint.check(&format!("spec.endpoints[{position}]"), faults);
        }
        Ok(())
    }
}
