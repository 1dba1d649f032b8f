//! A service as Envoy and gRPC clients are told of it.

use mizzen_api::names::label;
use mizzen_api::{Age, Kind, ObjectRef, Protocol};
use mizzen_collections::{Labels, Text};

use super::Visibility;
use crate::proxies::{IpMode, ProxyKind, ProxyTraits};
use crate::services::{Balancing, ServiceKey};

/// Stands for the address of a service that has none.
pub const UNSPECIFIED_ADDRESS: &str = "0.0.0.0";

/// A Kubernetes Service, or one host at one address of a ServiceEntry.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Service {
    pub hostname: Text,
    pub namespace: Text,
    /// That of a Kubernetes Service, or the host of a ServiceEntry.
    pub name: Text,
    pub origin: ObjectRef,
    pub age: Age,
    pub ports: Vec<Port>,
    pub resolution: Resolution,
    pub is_mesh_external: bool,
    /// An IP address, a CIDR range or [`UNSPECIFIED_ADDRESS`]. Prefer [`Self::address_for`].
    pub default_address: Text,
    /// Those that hold within the cluster of its origin.
    pub cluster_addresses: Box<[Text]>,
    /// The same for each other cluster that has a Service of this name.
    pub other_addresses: Box<[(Text, Box<[Text]>)]>,
    /// At most one of each family, IPv4 first. Only proxies that answer DNS can use them.
    pub allocated_addresses: Box<[Text]>,
    pub labels: Labels,
    pub selector: Labels,
    pub visibility: Visibility,
    /// The ExternalName Services that lead here.
    pub aliases: Box<[ServiceKey]>,
    /// What an ExternalName Service stands for.
    pub external_name: Option<Text>,
    /// Identities that a ServiceEntry declares. See also [`super::Registry::identities`].
    pub subject_alt_names: Box<[Text]>,
    /// `Anywhere`, `PreferZone` or `PreferNode`.
    pub distribution: Balancing,
    /// Whether clients reach only the endpoints on their own node.
    pub is_node_local: bool,
    pub publishes_unready: bool,
    /// Whether to connect to all resolved addresses and keep the first that answers.
    pub races_connections: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Port {
    pub number: u16,
    pub name: Text,
    pub protocol: Protocol,
    /// Under [`Resolution::Passthrough`], the port that replaces the one the client asked for.
    pub passthrough_target: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Resolution {
    /// The client balances over endpoints that it is sent.
    Endpoints,
    Dns,
    DnsRoundRobin,
    DynamicDns,
    /// To the address that the client asked for, as with a headless Service.
    Passthrough,
    /// Another name for some other host.
    Alias,
}

/// All of a proxy that decides which of a service's addresses it uses.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AddressView {
    pub cluster: Text,
    pub ip_mode: IpMode,
    pub uses_allocated: bool,
    /// Whether it gets the addresses of both families, not only those of the first.
    pub uses_both_families: bool,
}

impl ProxyTraits {
    pub fn address_view(&self) -> AddressView {
        AddressView {
            cluster: self.cluster.clone(),
            ip_mode: self.ip_mode,
            uses_allocated: self.captures_dns || self.kind == ProxyKind::Waypoint,
            uses_both_families: self.ip_mode == IpMode::Dual && self.in_dual_stack_mesh,
        }
    }
}

impl Service {
    /// What its endpoints are filed under.
    pub fn key(&self) -> ServiceKey {
        ServiceKey { namespace: self.namespace.clone(), hostname: self.hostname.clone() }
    }

    pub fn is_kubernetes(&self) -> bool {
        self.origin.kind == Kind::Service
    }

    /// Whether it asks for clients to stay with the endpoint that first served them.
    pub fn keeps_sessions(&self) -> bool {
        let labels = [label::PERSISTENT_SESSION, label::PERSISTENT_SESSION_HEADER];
        labels.iter().any(|key| self.labels.get(key).is_some_and(|value| !value.is_empty()))
    }

    pub fn port(&self, number: u16) -> Option<&Port> {
        self.ports.iter().find(|port| port.number == number)
    }

    /// The same, passing over a UDP port of that number.
    pub fn stream_port(&self, number: u16) -> Option<&Port> {
        self.ports.iter().find(|port| port.number == number && port.protocol != Protocol::Udp)
    }

    /// Its main address, which may be a CIDR range or [`UNSPECIFIED_ADDRESS`].
    pub fn address_for(&self, view: &AddressView) -> &Text {
        let allocated = self
            .allocated_addresses
            .iter()
            .find(|address| view.uses_allocated && view.ip_mode.supports(is_ipv6(address)));
        let own = of_one_family(self.addresses_in(&view.cluster), view.ip_mode);
        own.first().copied().or(allocated).unwrap_or(&self.default_address)
    }

    /// All its addresses. Those after the first are the ones that listeners add to the main one.
    pub fn addresses_for(&self, view: &AddressView) -> Vec<&Text> {
        let mut candidates = self.addresses_in(&view.cluster);
        if candidates.is_empty() && view.uses_allocated {
            candidates = &self.allocated_addresses;
        }
        let usable = if view.uses_both_families {
            candidates.iter().collect()
        } else {
            of_one_family(candidates, view.ip_mode)
        };
        let default_fits = self.cluster_addresses.is_empty()
            || view.ip_mode.supports(is_ipv6(&self.default_address));
        if usable.is_empty() && default_fits { vec![&self.default_address] } else { usable }
    }

    /// Empty in a cluster that has no such Service.
    pub fn addresses_in(&self, cluster: &Text) -> &[Text] {
        if *cluster == self.origin.key.cluster {
            return &self.cluster_addresses;
        }
        self.other_addresses.iter().find(|(id, _)| id == cluster).map_or(&[], |(_, own)| own)
    }
}

fn is_ipv6(address: &str) -> bool {
    address.contains(':')
}

/// A proxy that has both families takes that of the first address.
fn of_one_family(addresses: &[Text], mode: IpMode) -> Vec<&Text> {
    let wants_ipv6 = match mode {
        IpMode::V4 => false,
        IpMode::V6 => true,
        IpMode::Dual => addresses.first().is_some_and(|address| is_ipv6(address)),
    };
    addresses.iter().filter(|address| is_ipv6(address) == wants_ipv6).collect()
}
