//! One place that a service's traffic can be sent to.

use mizzen_api::names::label;
use mizzen_collections::{Labels, Shared, Text};
use smallvec::SmallVec;

use crate::networks::Entrance;
use crate::topology::Place;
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
    /// Those for its place may be missing: [`label`](Self::label) has them too.
    pub labels: Labels,
    /// Whether it is labelled with its locality, cluster, network and node besides. Storing those
    /// would take a set for every pod.
    pub(super) is_labelled_by_place: bool,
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
    pub fn label(&self, key: &str) -> Option<&Text> {
        let mut added = self.place().into_iter().flat_map(|place| place.labels(&self.labels));
        let found = added.find(|(name, _)| *name == key);
        found.map(|(_, value)| value).or_else(|| self.labels.get(key))
    }

    pub fn has_labels(&self, wanted: &Labels) -> bool {
        wanted.pairs().iter().all(|(key, value)| self.label(key) == Some(value))
    }

    pub(super) fn all_labels(&self) -> Labels {
        self.place().map_or_else(|| self.labels.clone(), |place| place.added_to(&self.labels))
    }

    fn place(&self) -> Option<Place<'_>> {
        let Self { locality, cluster, network, node, .. } = self;
        self.is_labelled_by_place.then_some(Place { locality, cluster, network, node })
    }

    /// A gateway that stands in for it. Of the workload it keeps the locality, but no label.
    pub fn seen_through(&self, Entrance { cluster, network, .. }: &Entrance) -> Self {
        let labels = [(label::CLUSTER, cluster), (label::NETWORK, network)].into_iter();
        let labels = labels.filter(|(_, value)| !value.is_empty());
        Self {
            labels: labels.map(|(key, value)| (key, value.clone())).collect(),
            cluster: cluster.clone(),
            network: network.clone(),
            locality: self.locality.clone(),
            locality_path: self.locality_path.clone(),
            tls_mode: "istio".into(),
            ..Self::default()
        }
    }

    pub fn accepts_istio_mtls(&self) -> bool {
        self.tls_mode == "istio"
    }

    pub fn accepts_hbone(&self) -> bool {
        let tunnels = self.labels.get(label::TUNNEL);
        self.is_captured || tunnels.is_some_and(|list| list.split(',').any(|name| name == "http"))
    }
}
