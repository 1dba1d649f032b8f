//! The names by which resources refer to each other, and by which Istio's tools know them.

use mizzen_api::Protocol;
use mizzen_collections::{Text, text};
use mizzen_mesh::registry::{Port, Service};

pub const BLACK_HOLE: &str = "BlackHoleCluster";
pub const PASSTHROUGH: &str = "PassthroughCluster";
pub const INBOUND_PASSTHROUGH: &str = "InboundPassthroughCluster";
/// Both the listener and the cluster that open tunnels.
pub const CONNECT_ORIGINATE: &str = "connect_originate";
/// Both the cluster and the listener behind the one that ends tunnels.
pub const MAIN_INTERNAL: &str = "main_internal";
/// A waypoint's cluster for traffic that goes on to the address which the client named.
pub const ENCAPSULATE: &str = "encap";
/// Both the listener and the cluster by which an east-west gateway passes a tunnel on.
pub const FORWARD_INNER_CONNECT: &str = "forward_inner_connect";
pub const INNER_CONNECT_ORIGINATE: &str = "inner_connect_originate";
pub const OUTER_CONNECT_ORIGINATE: &str = "outer_connect_originate";
pub const HBONE_PORT: u16 = 15008;

pub fn outbound_cluster(port: u16, subset: &str, host: &str) -> Text {
    text!("outbound|{port}|{subset}|{host}")
}

/// The server name of mutual TLS within the mesh, and so the cluster through which a router relays it.
pub fn relay_cluster(port: u16, subset: &str, host: &str) -> Text {
    text!("outbound_.{port}_.{subset}_.{host}")
}

/// The parts of a cluster's name, as they are written.
#[derive(Clone, Copy, Debug)]
pub struct ClusterName<'a> {
    pub direction: &'a str,
    pub port: &'a str,
    /// That of a [`served_cluster`] begins with the lane.
    pub subset: &'a str,
    pub host: &'a str,
}

impl<'a> ClusterName<'a> {
    /// Of an [`outbound_cluster`], a [`served_cluster`] or an [`inbound_cluster`].
    pub fn parse(name: &'a str) -> Option<Self> {
        Self::from_parts(name.split('|'))
    }

    /// Of a [`relay_cluster`].
    pub fn parse_relay(name: &'a str) -> Option<Self> {
        Self::from_parts(name.splitn(4, "_."))
    }

    fn from_parts(mut parts: impl Iterator<Item = &'a str>) -> Option<Self> {
        let (direction, port) = (parts.next()?, parts.next()?);
        let (subset, host) = (parts.next()?, parts.next()?);
        parts.next().is_none().then_some(Self { direction, port, subset, host })
    }
}

/// How a waypoint reads a port's traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    Tcp,
    Http,
}

impl Lane {
    /// A port whose protocol is not declared has both.
    pub fn all(protocol: Protocol) -> &'static [Self] {
        match protocol {
            Protocol::Unknown => &[Self::Tcp, Self::Http],
            _ if protocol.is_http() => &[Self::Http],
            _ => &[Self::Tcp],
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Http => "http",
        }
    }

    pub fn with_subset(self, subset: &str) -> String {
        if subset.is_empty() { self.name().into() } else { format!("{}/{subset}", self.name()) }
    }
}

/// A waypoint's cluster for a service that it stands before.
pub fn served_cluster(port: u16, lane: Lane, subset: &str, host: &str) -> Text {
    text!("inbound-vip|{port}|{}|{host}", lane.with_subset(subset))
}

/// The `host:port` behind an [`outbound_cluster`] or a [`served_cluster`].
pub fn authority_of(cluster: &str) -> Option<String> {
    let mut parts = cluster.split('|');
    let port = parts.nth(1)?;
    Some(format!("{}:{port}", parts.next_back()?))
}

pub fn inbound_cluster(port: u16) -> Text {
    text!("inbound|{port}||")
}

/// Fills in one of mesh config's patterns for the names of statistics.
pub fn stat_name(
    pattern: &str,
    host: &str,
    service: Option<&Service>,
    subset: &str,
    port: &Port,
    target_port: impl ToString,
) -> String {
    let (name, short_host) = match service.filter(|service| service.is_kubernetes()) {
        Some(Service { name, namespace, .. }) => (name.as_str(), format!("{name}.{namespace}")),
        None => (host, host.into()),
    };
    pattern
        .replace("%SERVICE%", &short_host)
        .replace("%SERVICE_NAME%", name)
        .replace("%SERVICE_FQDN%", host)
        .replace("%SUBSET_NAME%", subset)
        .replace("%TARGET_PORT%", &target_port.to_string())
        .replace("%SERVICE_PORT%", &port.number.to_string())
        .replace("%SERVICE_PORT_NAME%", &port.name)
}
