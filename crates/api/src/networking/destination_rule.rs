//! A DestinationRule: how traffic reaches a host once it has been routed there.

mod check;

use mizzen_collections::{Labels, Shared, Text};
use serde::Deserialize;

use super::{ClientTls, ConnectionPool, LoadBalancer, OutlierDetection};
use crate::security::PolicySelector;
use crate::{Metadata, Percent};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct DestinationRule {
    pub metadata: Metadata,
    pub spec: DestinationRuleSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DestinationRuleSpec {
    pub host: Text,
    pub traffic_policy: Option<TrafficPolicy>,
    pub subsets: Vec<Subset>,
    pub export_to: Vec<Text>,
    /// Picks clients. Even an empty one keeps the rule to its own namespace.
    pub workload_selector: Option<PolicySelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subset {
    pub name: Text,
    pub labels: Labels,
    pub traffic_policy: Option<TrafficPolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TrafficPolicy {
    pub load_balancer: Option<Shared<LoadBalancer>>,
    pub connection_pool: Option<Shared<ConnectionPool>>,
    pub outlier_detection: Option<Shared<OutlierDetection>>,
    pub tls: Option<Shared<ClientTls>>,
    pub port_level_settings: Vec<PortPolicy>,
    pub tunnel: Option<Tunnel>,
    pub proxy_protocol: Option<ProxyProtocol>,
    pub retry_budget: Option<RetryBudget>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PortPolicy {
    pub port: PolicyPort,
    pub load_balancer: Option<Shared<LoadBalancer>>,
    pub connection_pool: Option<Shared<ConnectionPool>>,
    pub outlier_detection: Option<Shared<OutlierDetection>>,
    pub tls: Option<Shared<ClientTls>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct PolicyPort {
    pub number: u32,
}

/// Carries TCP through an HTTP proxy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tunnel {
    /// `POST`, or anything else for `CONNECT`.
    pub protocol: Text,
    pub target_host: Text,
    pub target_port: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct ProxyProtocol {
    pub version: ProxyProtocolVersion,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub enum ProxyProtocolVersion {
    #[default]
    V1,
    V2,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RetryBudget {
    pub percent: Option<Percent>,
    pub min_retry_concurrency: u32,
}

impl TrafficPolicy {
    /// The settings that name `port`.
    pub fn of_port(&self, port: u16) -> Option<&PortPolicy> {
        self.port_level_settings.iter().find(|policy| policy.port.number == u32::from(port))
    }
}
