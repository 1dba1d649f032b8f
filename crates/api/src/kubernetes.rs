//! Kubernetes' built-in kinds.

mod endpoint_slice;
mod pod;
mod service;

use serde::Deserialize;

pub use self::endpoint_slice::{AddressType, Endpoint, EndpointPort, EndpointSlice, TargetRef};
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
