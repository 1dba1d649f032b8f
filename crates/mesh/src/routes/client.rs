//! The conditions of a route that are settled by who asks, before any traffic is seen.

use mizzen_api::networking::{HttpMatch, StreamMatch};
use mizzen_collections::{Labels, Text};

use super::MESH_GATEWAY;

/// A proxy as routes tell it from others.
#[derive(Clone, Copy, Debug)]
pub struct Client<'a> {
    pub namespace: &'a Text,
    /// All its labels, or those of [`Routes::relevant_labels`](super::Routes::relevant_labels).
    pub labels: &'a Labels,
    /// `namespace/name` of the gateway it serves as. A sidecar has none.
    pub gateway: Option<&'a Text>,
}

impl Client<'_> {
    /// Whether a condition can hold on `port`. One that names gateways ignores labels and namespace.
    pub fn takes_http(&self, condition: &HttpMatch, port: u16) -> bool {
        admits_port(condition.port, port)
            && match condition.gateways.is_empty() {
                true => self.is_source(&condition.source_labels, &condition.source_namespace),
                false => self.is_among(&condition.gateways),
            }
    }

    /// Whether a condition of a TLS or TCP route can hold on `port`.
    pub fn takes_stream(&self, condition: &StreamMatch, port: u16) -> bool {
        admits_port(condition.port, port)
            && self.is_source(&condition.source_labels, &condition.source_namespace)
            && (condition.gateways.is_empty() || self.is_among(&condition.gateways))
    }

    fn is_source(&self, labels: &Labels, namespace: &Text) -> bool {
        self.labels.includes(labels) && (namespace.is_empty() || namespace == self.namespace)
    }

    fn is_among(&self, gateways: &[Text]) -> bool {
        let own = self.gateway.map_or(MESH_GATEWAY, Text::as_str);
        gateways.iter().any(|gateway| gateway == own)
    }
}

fn admits_port(wanted: u32, port: u16) -> bool {
    wanted == 0 || wanted == u32::from(port)
}
