//! The addresses at which Ingresses are reached from outside.

use std::net::IpAddr;
use std::sync::Arc;

use mizzen_api::kubernetes::{Phase, Service};
use mizzen_collections::{Singleton, Text};

use super::{Controller, GATEWAY_LABEL};
use crate::{Builder, Objects, Settings};

/// IP addresses come before host names.
pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
    controller: Singleton<Controller>,
) -> Singleton<Arc<[Text]>> {
    let (installation, namespace) =
        (settings.installation.clone(), settings.ingress_namespace.clone());
    let own = installation.key(namespace.clone(), Text::default());
    let gateway_pods = builder.index("ingress gateway pods", objects.pods, move |key, pod| {
        let is_beside = key.cluster == own.cluster && key.namespace == own.namespace;
        let is_candidate = is_beside && pod.phase == Phase::Live && !pod.addresses.is_empty();
        is_candidate.then(|| pod.metadata.labels.get(GATEWAY_LABEL).cloned()).flatten()
    });
    builder.singleton("ingress addresses", move |context| {
        let Controller { service, selector, .. } = context.one(controller);
        let mut addresses = if service.is_empty() {
            let pods = context.lookup(gateway_pods, selector).into_iter();
            let mut nodes = pods
                .filter_map(|(key, pod)| context.get(objects.nodes, &key.cluster_wide(&pod.node)));
            // As with istiod, one node stands for all.
            nodes.next().map(|node| node.external_addresses().to_vec()).unwrap_or_default()
        } else {
            let key = installation.key(namespace.clone(), service.clone());
            context
                .get(objects.services, &key)
                .map(|service| of_service(service))
                .unwrap_or_default()
        };
        addresses.sort_by_key(|address| (address.parse::<IpAddr>().is_err(), address.clone()));
        addresses.dedup();
        addresses.into()
    })
}

fn of_service(service: &Service) -> Vec<Text> {
    match service.spec.alias_target() {
        Some(name) => vec![name.clone()],
        None => [service.load_balancer_addresses(), &service.spec.external_ips].concat(),
    }
}
