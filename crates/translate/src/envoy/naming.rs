//! The names by which resources refer to each other, and by which Istio's tools know them.

use mizzen_collections::{Text, text};
use mizzen_mesh::registry::{Port, Service};

pub const BLACK_HOLE: &str = "BlackHoleCluster";
pub const PASSTHROUGH: &str = "PassthroughCluster";
pub const INBOUND_PASSTHROUGH: &str = "InboundPassthroughCluster";
/// Both the listener and the cluster that open tunnels.
pub const CONNECT_ORIGINATE: &str = "connect_originate";
/// Both the cluster and the listener behind the one that ends tunnels.
pub const MAIN_INTERNAL: &str = "main_internal";
pub const HBONE_PORT: u16 = 15008;

pub fn outbound_cluster(port: u16, subset: &str, host: &str) -> Text {
    text!("outbound|{port}|{subset}|{host}")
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
