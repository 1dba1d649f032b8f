//! What of a client's own place decides how it sees endpoints.

use std::collections::BTreeSet;

use mizzen_collections::{Labels, Text};
use mizzen_mesh::proxies::Proxy;
use mizzen_mesh::workloads::Locality;

/// Only the parts that are needed are filled in, so that as many clients as possible agree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Viewer {
    pub locality: Locality,
    pub node: Text,
    pub namespace: Text,
    pub labels: Labels,
}

/// The parts of a [`Viewer`] that some endpoints depend on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Needs {
    pub locality: bool,
    pub node: bool,
    pub namespace: bool,
    pub labels: BTreeSet<Text>,
}

impl Needs {
    pub fn viewer(&self, proxy: &Proxy) -> Viewer {
        let labels = proxy.labels.pairs().iter().filter(|(key, _)| self.labels.contains(key));
        Viewer {
            locality: if self.locality { proxy.locality.clone() } else { Locality::default() },
            node: if self.node { proxy.claims.node.clone() } else { Text::default() },
            namespace: if self.namespace { proxy.namespace.clone() } else { Text::default() },
            labels: labels.cloned().collect(),
        }
    }
}
