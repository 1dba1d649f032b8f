//! A mesh over several clusters of one network. Nodes are dealt out in turn, and their pods go with
//! them. Every cluster has every Service, and the first has the policies.

use std::net::Ipv4Addr;
use std::ops::Range;

use super::{Mesh, Pod, Service, Subject};

/// The first is the control plane's own, under the name that it has by default.
pub(crate) fn cluster_id(cluster: usize) -> String {
    if cluster == 0 { "Kubernetes".into() } else { format!("remote-{cluster}") }
}

impl Mesh {
    pub(crate) fn spans_clusters(&self) -> bool {
        self.clusters > 1
    }

    pub(crate) fn cluster_of(&self, pod: &Pod) -> usize {
        pod.node % self.clusters
    }

    /// The clusters that hold an object.
    pub(crate) fn homes(&self, subject: Subject) -> Range<usize> {
        let only = match subject {
            Subject::Namespace(_) | Subject::Account { .. } | Subject::Service(_) => {
                return 0..self.clusters;
            }
            Subject::Node(id) => id % self.clusters,
            Subject::Pod(id) => self.cluster_of(&self.pods[id]),
            Subject::Slice { cluster, .. } => cluster,
            _ => 0,
        };
        only..only + 1
    }
}

impl Service {
    /// Each cluster has a /16 of its own.
    pub(crate) fn ip_in(&self, cluster: usize) -> Option<Ipv4Addr> {
        self.ip.map(|ip| Ipv4Addr::from_bits(ip.to_bits() + ((cluster as u32) << 16)))
    }
}
