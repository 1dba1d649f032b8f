//! The default policy that admits a waypoint's pods to the workloads behind it.

use std::sync::Arc;

use mizzen_api::ObjectKey;
use mizzen_api::kubernetes::Phase;
use mizzen_api::names::label;
use mizzen_collections::{Collection, Contest, Text, text};

use super::{Authorization, Rule, Scope, resource_name};
use crate::waypoints::Waypoints;
use crate::{Builder, Config, Objects, Settings};

/// Gives the policies, and by waypoint the name of each. One of another cluster has only the name.
pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
    config: Config,
    waypoints: Waypoints,
) -> (Collection<Text, Arc<Authorization>>, Collection<ObjectKey, Text>) {
    let pods = builder.index("pods by gateway", objects.pods, |key, pod| {
        let gateway = pod.metadata.labels.get(label::GATEWAY_NAME);
        gateway.filter(|_| pod.phase != Phase::Failed).map(|gateway| key.sibling(gateway))
    });
    let by_waypoint = builder.map("waypoint policies", waypoints.all, move |context, key, _| {
        let trust_domain = context.one(config.trust_domain);
        let identity = |account| text!("{trust_domain}/ns/{}/sa/{account}", key.namespace);
        let mut identities: Box<[Text]> = context
            .lookup(pods, key)
            .iter()
            .map(|(_, pod)| identity(&pod.service_account))
            .collect();
        identities.sort();
        (!identities.is_empty()).then(|| Authorization {
            namespace: key.namespace.clone(),
            name: text!("istio_allow_waypoint_{}_{}", key.namespace, key.name),
            scope: Scope::Listed,
            rule: Rule::AllowOnly(identities),
        })
    });
    let local = settings.installation.cluster.clone();
    let authorizations = builder.flat_map(
        "waypoint authorizations",
        by_waypoint,
        Contest::default(),
        move |_, key, policy| {
            Vec::from_iter((key.cluster == local).then(|| policy.clone().keyed()))
        },
    );
    let names = builder.map("waypoint policy names", by_waypoint, |_, _, policy| {
        Some(resource_name(&policy.namespace, &policy.name))
    });
    (authorizations, names)
}
