//! Kubernetes' built-in kinds.

mod endpoint_slice;
mod owner;
mod pod;
mod service;

use mizzen_collections::Text;
use serde::Deserialize;

pub use self::endpoint_slice::{AddressType, Endpoint, EndpointPort, EndpointSlice, TargetRef};
pub use self::owner::owner_above;
pub use self::pod::{ContainerPort, Phase, Pod};
pub use self::service::{
    IpFamily, Service, ServicePort, ServiceSpec, ServiceType, TargetPort, TrafficPolicy,
};
use crate::Metadata;
use crate::record::Shape;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Namespace {
    pub metadata: Metadata,
}

impl Shape for Namespace {}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Node {
    pub metadata: Metadata,
    #[serde(default)]
    status: NodeStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeStatus {
    node_info: NodeInfo,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    kubelet_version: Text,
}

impl Node {
    /// The 33 of `v1.33.2`.
    pub fn kubelet_minor_version(&self) -> Option<u32> {
        let (_, rest) = self.status.node_info.kubelet_version.split_once('.')?;
        rest.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
    }
}

impl Shape for Node {}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Transport {
    #[default]
    Tcp,
    Udp,
    Sctp,
}
