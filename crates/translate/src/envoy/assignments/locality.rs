//! Which endpoints a client prefers because of where it is.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use mizzen_api::names::label;
use mizzen_api::networking::LocalityBalancing;
use mizzen_collections::{Labels, Shared, Text};
use mizzen_mesh::registry::EndpointWorkload;
use mizzen_mesh::services::Balancing;
use mizzen_mesh::workloads::Locality;

use super::viewer::{Needs, Viewer};
use crate::envoy::clusters::Destination;

/// The locality settings that are in force for a cluster.
pub struct LocalityPolicy<'a>(&'a LocalityBalancing);

/// A policy as it comes out for one client.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Preference {
    /// The share of each locality pattern. With these, other localities get nothing.
    pub(super) shares: Option<BTreeMap<Text, u32>>,
    /// The labels to agree on, most important first.
    pub(crate) labels: Vec<(Text, Text)>,
    home: Option<Locality>,
    next_region: Option<Text>,
}

static SAME_ZONE: LazyLock<LocalityBalancing> = LazyLock::new(|| closeness(3));
static SAME_NODE: LazyLock<LocalityBalancing> = LazyLock::new(|| closeness(5));

fn closeness(levels: usize) -> LocalityBalancing {
    let all = [label::NETWORK, label::REGION, label::ZONE, label::SUBZONE, label::HOSTNAME];
    let failover_priority = all.into_iter().take(levels).map(Text::from).collect();
    LocalityBalancing { failover_priority, ..LocalityBalancing::default() }
}

impl<'a> LocalityPolicy<'a> {
    /// The rule's, or else the service's, or else the mesh's. Failing over takes outlier detection,
    /// or a service that asks for it and so is sent its unready endpoints.
    pub fn of(
        destination: &'a Destination<'_>,
        mesh: &'a Shared<LocalityBalancing>,
    ) -> Option<Self> {
        let balancer = destination.policy.load_balancer.as_ref();
        let of_rule = balancer.and_then(|balancer| balancer.locality_lb_setting.as_ref());
        let setting = match (of_rule, destination.service.distribution) {
            (Some(setting), _) => setting,
            (None, Balancing::PreferZone) => return Some(Self(&SAME_ZONE)),
            (None, Balancing::PreferNode) => return Some(Self(&SAME_NODE)),
            (None, _) => mesh,
        };
        let has_effect =
            !setting.distribute.is_empty() || destination.policy.outlier_detection.is_some();
        (has_effect && setting.enabled != Some(false)).then_some(Self(setting))
    }

    /// Whether Envoy must pick a locality first, by its weight.
    pub fn weighs_localities(&self) -> bool {
        let LocalityBalancing { distribute, failover, failover_priority, .. } = self.0;
        !(distribute.is_empty() && failover.is_empty() && failover_priority.is_empty())
    }

    pub fn add_needs(&self, needs: &mut Needs) {
        needs.locality |= !self.0.distribute.is_empty() || self.fails_over_by_locality();
        if self.0.distribute.is_empty() {
            needs
                .labels
                .extend(self.0.failover_priority.iter().filter(|key| !key.contains('=')).cloned());
        }
    }

    fn fails_over_by_locality(&self) -> bool {
        self.0.failover_priority.is_empty() || !self.0.failover.is_empty()
    }

    pub fn for_viewer(&self, viewer: &Viewer) -> Preference {
        let LocalityBalancing { distribute, failover, failover_priority, .. } = self.0;
        if !distribute.is_empty() {
            let own = distribute.iter().find(|rule| is_within(&viewer.locality, &rule.from));
            return Preference { shares: own.map(|rule| rule.to.clone()), ..Preference::default() };
        }
        let next = failover.iter().find(|failover| failover.from == viewer.locality.region);
        Preference {
            shares: None,
            labels: wanted_labels(failover_priority, &viewer.labels),
            home: self.fails_over_by_locality().then(|| viewer.locality.clone()),
            next_region: next.map(|failover| failover.to.clone()),
        }
    }
}

fn wanted_labels(priorities: &[Text], own: &Labels) -> Vec<(Text, Text)> {
    let given: Labels = priorities.iter().filter_map(|entry| entry.split_once('=')).collect();
    let keys =
        priorities.iter().map(|entry| entry.split_once('=').map_or(&**entry, |(key, _)| key));
    keys.map(|key| (key.into(), given.get(key).or(own.get(key)).cloned().unwrap_or_default()))
        .collect()
}

impl Preference {
    /// Less is nearer. Labels count before locality.
    pub(super) fn distance(&self, workload: &EndpointWorkload) -> (usize, u8) {
        let agrees = |(key, wanted): &&(Text, Text)| {
            workload.label(key).map_or(wanted.is_empty(), |value| value == wanted)
        };
        let other = &workload.locality;
        let by_locality = match &self.home {
            None => 0,
            Some(home) if home.region != other.region => {
                3 + u8::from(self.next_region.as_ref().is_some_and(|next| *next != other.region))
            }
            Some(home) if home.zone != other.zone => 2,
            Some(home) => u8::from(home.subzone != other.subzone),
        };
        (self.labels.len() - self.labels.iter().take_while(agrees).count(), by_locality)
    }
}

/// `pattern` is `region/zone/subzone`. A part may be `*`, and the last two may be left out.
pub(super) fn is_within(locality: &Locality, pattern: &str) -> bool {
    let mut parts = pattern.split('/');
    parts.next().is_some_and(|region| region == "*" || locality.region == region)
        && [&locality.zone, &locality.subzone]
            .into_iter()
            .zip(parts)
            .all(|(own, wanted)| matches!(wanted, "" | "*") || *own == wanted)
}
