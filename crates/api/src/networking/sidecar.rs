//! A Sidecar: which services some proxies can reach, and which ports they listen on.

use mizzen_collections::{Shared, Text};
use serde::Deserialize;

use super::{ConnectionPool, Destination, ServerTls, WorkloadSelector};
use crate::mesh_config::OutboundMode;
use crate::record::{Shape, Unreadable};
use crate::{Faults, Metadata, Protocol};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Sidecar {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Shared<SidecarSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SidecarSpec {
    pub workload_selector: Option<WorkloadSelector>,
    pub ingress: Vec<IngressListener>,
    pub egress: Vec<EgressListener>,
    pub inbound_connection_pool: Option<ConnectionPool>,
    pub outbound_traffic_policy: Option<OutboundPolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressListener {
    pub port: SidecarPort,
    pub bind: Text,
    pub capture_mode: CaptureMode,
    pub default_endpoint: Text,
    pub tls: Option<ServerTls>,
    pub connection_pool: Option<ConnectionPool>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EgressListener {
    pub port: Option<SidecarPort>,
    pub bind: Text,
    pub capture_mode: CaptureMode,
    /// Each as `namespace/host`.
    pub hosts: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SidecarPort {
    /// Zero for a Unix socket.
    pub number: u16,
    pub protocol: Text,
    pub name: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CaptureMode {
    #[default]
    Default,
    Iptables,
    None,
}

/// What becomes of traffic to destinations that the mesh does not know.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OutboundPolicy {
    pub mode: OutboundMode,
    pub egress_proxy: Option<Destination>,
}

impl SidecarSpec {
    /// The limits on connections to the application's `port`.
    pub fn inbound_pool(&self, port: u16) -> Option<&ConnectionPool> {
        let mut on_port = self.ingress.iter().filter(|listener| listener.port.number == port);
        let own = on_port.find_map(|listener| listener.connection_pool.as_ref());
        own.or(self.inbound_connection_pool.as_ref())
    }
}

impl SidecarPort {
    pub fn application_protocol(&self) -> Protocol {
        Protocol::parse(&self.protocol)
    }
}

impl EgressListener {
    /// The namespace and the host of each well-formed entry of `hosts`.
    pub fn imports(&self) -> impl Iterator<Item = (&str, &str)> {
        self.hosts.iter().filter_map(|host| split_import(host))
    }

    /// The one port that it imports of each service, unless it imports them all.
    pub fn imported_port(&self) -> Option<u16> {
        let port = self.port.as_ref()?;
        (port.number != 0 && port.application_protocol() != Protocol::HttpProxy)
            .then_some(port.number)
    }
}

fn split_import(written: &str) -> Option<(&str, &str)> {
    written.split_once('/').filter(|(_, host)| !host.contains('/'))
}

impl Shape for Sidecar {
    fn check(&mut self, faults: &mut Faults) -> Result<(), Unreadable> {
        for (index, listener) in self.spec.egress.iter().enumerate() {
            for (position, host) in listener.hosts.iter().enumerate() {
                if split_import(host).is_none() {
                    let message = format!("{host:?} is not namespace/host; it imports nothing");
                    faults.error(format!("spec.egress[{index}].hosts[{position}]"), message);
                }
            }
            if listener.port.is_none() && index + 1 < self.spec.egress.len() {
                faults.error(
                    format!("spec.egress[{index}].port"),
                    "only the last egress listener may be without a port",
                );
            }
        }
        for (index, listener) in self.spec.ingress.iter().enumerate() {
            if listener.port.number == 0 {
                faults.error(format!("spec.ingress[{index}].port.number"), "a port is required");
            }
        }
        let mut spec = SidecarSpec::clone(&self.spec);
        for (index, listener) in spec.ingress.iter_mut().enumerate() {
            if let Some(pool) = &mut listener.connection_pool {
                pool.check(&format!("spec.ingress[{index}].connectionPool"), faults);
            }
            if let Some(tls) = &mut listener.tls {
                tls.check(&format!("spec.ingress[{index}].tls"), faults);
            }
        }
        if let Some(pool) = &mut spec.inbound_connection_pool {
            pool.check("spec.inboundConnectionPool", faults);
        }
        self.spec = Shared::new(spec);
        Ok(())
    }
}
