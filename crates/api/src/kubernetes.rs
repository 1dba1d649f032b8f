//! Kubernetes' built-in kinds.

mod endpoint_slice;
mod ingress;
mod owner;
mod pod;
mod service;

use mizzen_collections::Text;
use serde::Deserialize;

pub use self::endpoint_slice::{AddressType, Endpoint, EndpointPort, EndpointSlice, TargetRef};
pub use self::ingress::*;
pub use self::owner::owner_above;
pub use self::pod::{ContainerPort, Phase, Pod, ProxyRole};
pub use self::service::{
    IpFamily, Service, ServicePort, ServiceSpec, ServiceType, TargetPort, TrafficPolicy,
    parse_node_selector,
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
    #[serde(rename = "addresses", deserialize_with = "external_addresses")]
    external_addresses: Box<[Text]>,
}

fn external_addresses<'de, D: serde::Deserializer<'de>>(all: D) -> Result<Box<[Text]>, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Address {
        r#type: Text,
        address: Text,
    }

    let all = Option::<Vec<Address>>::deserialize(all)?.into_iter().flatten();
    Ok(all.filter(|it| it.r#type == "ExternalIP").map(|it| it.address).collect())
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    kubelet_version: Text,
}

impl Node {
    pub fn external_addresses(&self) -> &[Text] {
        &self.status.external_addresses
    }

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
