//! The service that a Kubernetes Service registers.

use mizzen_api::kubernetes::{ServicePort, TrafficPolicy};
use mizzen_api::names::annotation;
use mizzen_api::{Kind, ObjectKey};
use mizzen_collections::{Collection, Shared, Text};

use super::aliases::Aliases;
use super::backends::identity;
use super::{Port, Resolution, Service, Sources, UNSPECIFIED_ADDRESS, Visibility};
use crate::services::{Balancing, ServiceKey};
use crate::{Builder, Settings};

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    sources: Sources,
    aliases: Aliases,
) -> Collection<ObjectKey, Shared<Service>> {
    let domain_suffix = settings.domain_suffix.clone();
    let objects = sources.objects.across_clusters();
    builder.map("registered Services", objects.services, move |context, key, object| {
        if !sources.is_wanted(context) {
            return None;
        }
        let (metadata, spec) = (&object.metadata, &object.spec);
        let ServiceKey { namespace, hostname } =
            ServiceKey::of_kubernetes_service(key, &domain_suffix);
        let listed = |name| {
            let list = metadata.annotations.get(name).filter(|list| !list.is_empty());
            list.into_iter().flat_map(|list| list.split(','))
        };
        let accounts = listed(annotation::KUBERNETES_ACCOUNTS).map(|account| {
            identity(sources.config.trust_domain_of(context, &key.cluster), &namespace, account)
        });
        let export_to = listed(annotation::EXPORT_TO).map(|name| name.trim().into()).collect();

        let mut addresses: Vec<Text> =
            spec.addresses().map(|address| address.to_string().into()).collect();
        if addresses.is_empty() {
            addresses.push(UNSPECIFIED_ADDRESS.into());
        }
        let external_name = spec.alias_target().cloned();
        let annotated = || Balancing::annotated(context, objects, key, metadata);
        Some(Shared::new(Service {
            name: key.name.clone(),
            origin: key.of_kind(Kind::Service),
            age: metadata.age(),
            ports: spec.ports.iter().map(port).collect(),
            resolution: match external_name {
                _ if spec.is_headless() => Resolution::Passthrough,
                Some(_) => Resolution::Alias,
                None => Resolution::Endpoints,
            },
            is_mesh_external: external_name.is_some(),
            default_address: addresses[0].clone(),
            cluster_addresses: addresses.into(),
            other_addresses: Box::default(),
            allocated_addresses: Box::default(),
            labels: metadata.labels.clone(),
            selector: spec.selector.clone(),
            visibility: Visibility::new(export_to, &namespace, || {
                context.one(sources.config.default_service_export_to)
            }),
            aliases: aliases.of(context, &hostname),
            external_name,
            subject_alt_names: listed(annotation::CANONICAL_ACCOUNTS)
                .map(Text::from)
                .chain(accounts)
                .collect(),
            distribution: Balancing::from_distribution(&spec.traffic_distribution)
                .unwrap_or_else(annotated),
            is_node_local: spec.internal_traffic_policy == TrafficPolicy::Local,
            publishes_unready: spec.publish_not_ready_addresses,
            races_connections: false,
            hostname,
            namespace,
        }))
    })
}

pub(super) fn port(port: &ServicePort) -> Port {
    Port {
        number: port.port,
        name: port.name.clone(),
        protocol: port.application_protocol(),
        passthrough_target: None,
    }
}
