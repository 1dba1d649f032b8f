//! A VirtualService: where the traffic for some hosts goes.

mod check;

use mizzen_collections::{Labels, Text};
use serde::Deserialize;

use super::HttpRoute;
use crate::Metadata;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct VirtualService {
    pub metadata: Metadata,
    pub spec: VirtualServiceSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VirtualServiceSpec {
    /// Empty in a delegate, which only lends its HTTP routes to others.
    pub hosts: Vec<Text>,
    pub gateways: Vec<Text>,
    pub http: Vec<HttpRoute>,
    pub tls: Vec<StreamRoute>,
    pub tcp: Vec<StreamRoute>,
    pub export_to: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Destination {
    pub host: Text,
    pub subset: Text,
    pub port: Option<PortSelector>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct PortSelector {
    pub number: u32,
}

impl Destination {
    pub fn port_number(&self) -> Option<u32> {
        self.port.map(|port| port.number)
    }
}

/// A TLS or TCP route.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct StreamRoute {
    #[serde(rename = "match")]
    pub matches: Vec<StreamMatch>,
    pub route: Vec<StreamDestination>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StreamMatch {
    /// Only in a TLS route.
    pub sni_hosts: Vec<Text>,
    pub destination_subnets: Vec<Text>,
    /// Zero matches any.
    pub port: u32,
    /// Part of Istio's API, but without effect there as here.
    pub source_subnet: Text,
    pub source_labels: Labels,
    pub source_namespace: Text,
    pub gateways: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct StreamDestination {
    pub destination: Destination,
    pub weight: i32,
}
