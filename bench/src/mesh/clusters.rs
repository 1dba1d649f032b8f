//! A mesh over several clusters of one network. Nodes are dealt out in turn, and their pods go with
//! them. Every cluster starts with every Service, and the first has the policies. A single change is
//! made in one cluster.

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

    /// The cluster to which a change of it is written.
    pub(crate) fn edited_in(&self, subject: Subject) -> usize {
        match subject {
            Subject::Service(id) => self.services[id].home,
            _ => self.homes(subject).start,
        }
    }

    /// A Service with its slices, in the cluster in which it is edited.
    pub(super) fn service_at_home(&self, id: usize) -> Vec<Subject> {
        let is_at_home = |&subject: &Subject| self.edited_in(subject) == self.services[id].home;
        self.service_with_slices(id).filter(is_at_home).collect()
    }
}

impl Service {
    pub(crate) fn is_in(&self, cluster: usize) -> bool {
        self.is_everywhere || cluster == self.home
    }

    pub(crate) fn is_narrowed_in(&self, cluster: usize) -> bool {
        self.stable_only && cluster == self.home
    }

    /// Each cluster has a /16 of its own.
    pub(crate) fn ip_in(&self, cluster: usize) -> Option<Ipv4Addr> {
        self.ip
            .filter(|_| self.is_in(cluster))
            .map(|ip| Ipv4Addr::from_bits(ip.to_bits() + ((cluster as u32) << 16)))
    }
}
