//! A Pod, in a few hundred bytes.

use std::net::IpAddr;

use mizzen_collections::{Labels, Shared, Text};
use serde::Deserialize;
use serde_json::Value;
use smallvec::SmallVec;

use super::Transport;
use crate::Metadata;
use crate::metadata::or_default;
use crate::record::Shape;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Written")]
pub struct Pod {
    pub metadata: Metadata,
    pub service_account: Text,
    pub node: Text,
    pub host_network: bool,
    pub hostname: Text,
    pub subdomain: Text,
    /// Of its containers, then of the init containers that run beside them.
    pub ports: Shared<Box<[ContainerPort]>>,
    pub addresses: SmallVec<[IpAddr; 1]>,
    /// The variables of its injected sidecar that go into that proxy's Node.
    pub proxy_environment: Labels,
    pub proxy_role: ProxyRole,
    pub phase: Phase,
    pub ready: bool,
}

/// What the arguments of a pod's `istio-proxy` container make it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ProxyRole {
    /// Also for a pod with no such container.
    #[default]
    Sidecar,
    Router,
    Waypoint,
}

impl Shape for Pod {}

impl Pod {
    /// A sidecar sends each variable that starts with this as metadata.
    pub const METADATA_PREFIX: &str = "ISTIO_META_";
    pub const CONFIG_VARIABLE: &str = "PROXY_CONFIG";

    /// The number of the TCP port with this name.
    pub fn port_named(&self, name: &Text) -> Option<u16> {
        self.port_for(name, Transport::Tcp)
    }

    pub fn port_for(&self, name: &Text, transport: Transport) -> Option<u16> {
        let port = self.ports.iter().find(|port| port.name == *name && port.protocol == transport);
        port.map(|port| port.container_port)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerPort {
    #[serde(default)]
    pub name: Text,
    pub container_port: u16,
    #[serde(default)]
    pub protocol: Transport,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Phase {
    Succeeded,
    Failed,
    /// Pending, Running or Unknown.
    #[default]
    #[serde(other)]
    Live,
}

#[derive(Deserialize)]
struct Written {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    service_account_name: Text,
    node_name: Text,
    hostname: Text,
    subdomain: Text,
    host_network: bool,
    #[serde(deserialize_with = "or_default")]
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    image: String,
    #[serde(deserialize_with = "or_default")]
    args: Vec<Value>,
    #[serde(deserialize_with = "or_default")]
    env: Vec<Variable>,
    ports: Vec<ContainerPort>,
    restart_policy: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    value: Value,
}

impl Container {
    fn proxy_environment(&self) -> Labels {
        let tag = self.image.split('@').next().and_then(|image| image.rsplit_once(':'));
        let version = tag.map(|(_, tag)| ("ISTIO_META_ISTIO_VERSION", tag));
        let variables = self.env.iter().filter(|Variable { name, .. }| {
            name.starts_with(Pod::METADATA_PREFIX) || name == Pod::CONFIG_VARIABLE
        });
        let literal = variables.filter_map(|it| Some((it.name.as_str(), it.value.as_str()?)));
        version.into_iter().chain(literal).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: Phase,
    conditions: Vec<Condition>,
    #[serde(rename = "podIP")]
    pod_ip: Option<IpAddr>,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<PodIp>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Deserialize)]
struct PodIp {
    ip: IpAddr,
}

impl From<Written> for Pod {
    fn from(Written { metadata, spec, status }: Written) -> Self {
        let mut containers = spec.containers.iter().chain(&spec.init_containers);
        let proxy = containers.find(|container| container.name == "istio-proxy");
        let proxy_environment = proxy.map(Container::proxy_environment).unwrap_or_default();
        let proxy_role = match proxy.and_then(|proxy| proxy.args.get(1)?.as_str()) {
            Some("router") => ProxyRole::Router,
            Some("waypoint") => ProxyRole::Waypoint,
            _ => ProxyRole::Sidecar,
        };
        let native_sidecars = spec
            .init_containers
            .into_iter()
            .filter(|container| container.restart_policy.as_deref() == Some("Always"));
        let running = spec.containers.into_iter().chain(native_sidecars);
        let mut addresses: SmallVec<_> = status.pod_ips.iter().map(|entry| entry.ip).collect();
        if addresses.is_empty() {
            addresses.extend(status.pod_ip);
        }
        Self {
            metadata,
            service_account: spec.service_account_name,
            node: spec.node_name,
            host_network: spec.host_network,
            hostname: spec.hostname,
            subdomain: spec.subdomain,
            ports: Shared::new(running.flat_map(|container| container.ports).collect()),
            addresses,
            proxy_environment,
            proxy_role,
            phase: status.phase,
            ready: status
                .conditions
                .iter()
                .any(|condition| condition.r#type == "Ready" && condition.status == "True"),
        }
    }
}
