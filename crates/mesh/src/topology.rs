//! Where a workload runs, and the labels that say so.

use std::sync::Arc;

use mizzen_api::names::label;
use mizzen_collections::{Labels, Text};

use crate::workloads::Locality;

/// Parts that are not known are empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Topology {
    pub(crate) cluster: Text,
    pub(crate) network: Text,
    pub(crate) locality: Locality,
    pub(crate) node: Text,
}

impl Topology {
    /// Of these, only a network label that is already set is left as it is.
    pub(crate) fn added_to(&self, labels: &Labels) -> Labels {
        let network = labels.get(label::NETWORK).filter(|network| !network.is_empty());
        let added = [
            (label::REGION, &self.locality.region),
            (label::ZONE, &self.locality.zone),
            (label::SUBZONE, &self.locality.subzone),
            (label::CLUSTER, &self.cluster),
            (label::HOSTNAME, &self.node),
            (label::NETWORK, network.unwrap_or(&self.network)),
        ];
        let added = added.into_iter().filter(|(_, value)| !value.is_empty());
        let added = added.map(|(key, value)| (Text::from(key), value.clone()));
        labels.pairs().iter().cloned().chain(added).collect()
    }
}

impl Locality {
    pub(crate) fn of_node(labels: &Labels) -> Self {
        let first = |keys: &[&str]| {
            let mut values = keys.iter().filter_map(|key| labels.get(key));
            values.find(|value| !value.is_empty()).cloned().unwrap_or_default()
        };
        Self {
            region: first(&[label::REGION, label::LEGACY_REGION]),
            zone: first(&[label::ZONE, label::LEGACY_ZONE]),
            subzone: first(&[label::SUBZONE]),
        }
    }

    /// From the one label that overrides a node's. A label cannot hold slashes, so dots may stand in.
    pub(crate) fn of_label(labels: &Labels) -> Option<Self> {
        let written = label::LOCALITIES.into_iter().find_map(|key| labels.get(key))?;
        let separator = if written.contains('/') { "/" } else { "." };
        Self::parse(&written.replace(separator, "/")).map(Arc::unwrap_or_clone)
    }

    /// From the labels that [`Topology::added_to`] adds.
    pub(crate) fn of_topology_labels(labels: &Labels) -> Option<Self> {
        let parts =
            [label::REGION, label::ZONE, label::SUBZONE].map(|key| labels.get(key).cloned());
        parts.iter().any(Option::is_some).then(|| {
            let [region, zone, subzone] = parts.map(Option::unwrap_or_default);
            Self { region, zone, subzone }
        })
    }
}
