//! Where a workload runs, and the labels that say so.

use std::sync::Arc;

use mizzen_api::names::label;
use mizzen_collections::{Labels, Text, text};

use crate::workloads::Locality;

/// Parts that are not known are empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Topology {
    pub(crate) cluster: Text,
    pub(crate) network: Text,
    /// As `region/zone/subzone`, or a start of that.
    pub(crate) locality: Text,
    pub(crate) node: Text,
}

impl Topology {
    pub(crate) fn added_to(&self, labels: &Labels) -> Labels {
        let Self { cluster, network, locality, node } = self;
        Place { locality: &Locality::of_path(locality), cluster, network, node }.added_to(labels)
    }
}

/// A [`Topology`] whose locality has been parsed.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) locality: &'a Locality,
    pub(crate) cluster: &'a Text,
    pub(crate) network: &'a Text,
    pub(crate) node: &'a Text,
}

impl<'a> Place<'a> {
    /// What it adds to `own`. Only a network label that is already set is left as it is.
    pub(crate) fn labels(self, own: &'a Labels) -> impl Iterator<Item = (&'static str, &'a Text)> {
        let network = own.get(label::NETWORK).filter(|network| !network.is_empty());
        let added = [
            (label::REGION, &self.locality.region),
            (label::ZONE, &self.locality.zone),
            (label::SUBZONE, &self.locality.subzone),
            (label::CLUSTER, self.cluster),
            (label::HOSTNAME, self.node),
            (label::NETWORK, network.unwrap_or(self.network)),
        ];
        added.into_iter().filter(|(_, value)| !value.is_empty())
    }

    pub(crate) fn added_to(self, own: &'a Labels) -> Labels {
        let added = self.labels(own).map(|(key, value)| (Text::from(key), value.clone()));
        own.pairs().iter().cloned().chain(added).collect()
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
    pub(crate) fn path_in(labels: &Labels) -> Option<Text> {
        let written = written(labels)?;
        let separator = if written.contains('/') { "/" } else { "." };
        Some(written.replace(separator, "/").into())
    }

    /// The same label where a proxy's Node is all that has it. Its dots then separate nothing.
    pub(crate) fn of_claimed_label(labels: &Labels) -> Option<Self> {
        written(labels).map(|path| Self::of_path(path))
    }

    pub(crate) fn of_path(path: &str) -> Self {
        Self::parse(path).map(Arc::unwrap_or_clone).unwrap_or_default()
    }

    /// With all three parts, unless none is known.
    pub(crate) fn path(&self) -> Text {
        let Self { region, zone, subzone } = self;
        if *self == Self::default() { Text::default() } else { text!("{region}/{zone}/{subzone}") }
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

fn written(labels: &Labels) -> Option<&Text> {
    label::LOCALITIES.into_iter().find_map(|key| labels.get(key)).filter(|it| !it.is_empty())
}
