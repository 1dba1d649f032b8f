//! One place that a service's traffic can be sent to.

use mizzen_api::names::label;
use mizzen_collections::{Labels, Shared, Text};
use smallvec::SmallVec;

use crate::workloads::Locality;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Endpoint {
    /// IP addresses, one host name, or the path of a Unix socket (its port is then zero). Empty for
    /// an entry that only names a network.
    pub addresses: SmallVec<[Text; 1]>,
    pub health: Health,
    /// Its own name under a headless Service, as `hostname.subdomain`.
    pub dns_name: Option<Text>,
    pub workload: Shared<EndpointWorkload>,
}

/// What the replicas on one node have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EndpointWorkload {
    /// With those for its locality, cluster, network and node added.
    pub labels: Labels,
    pub namespace: Text,
    pub workload_name: Text,
    /// A SPIFFE URI, or empty.
    pub identity: Text,
    pub cluster: Text,
    pub network: Text,
    pub node: Text,
    pub locality: Locality,
    /// The locality as it was written. istiod keeps `a/b` apart from `a/b/`, which a node gives.
    pub locality_path: Text,
    /// Zero is the default weight.
    pub weight: u32,
    /// `istio` if it accepts Istio's mutual TLS. Otherwise usually `disabled`.
    pub tls_mode: Text,
    /// Whether its node's proxy terminates HBONE for it.
    pub is_captured: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Health {
    /// Written down by hand, so that nothing vouches for it.
    Unchecked,
    Healthy,
    Unhealthy,
    /// Shutting down but still serving the sessions that it has.
    Draining,
    Terminating,
}

impl EndpointWorkload {
    pub fn accepts_istio_mtls(&self) -> bool {
        self.tls_mode == "istio"
    }

    pub fn accepts_hbone(&self) -> bool {
        let tunnels = self.labels.get(label::TUNNEL);
        self.is_captured || tunnels.is_some_and(|list| list.split(',').any(|name| name == "http"))
    }
}
