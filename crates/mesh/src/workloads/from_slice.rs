//! Workloads for the addresses in EndpointSlices that are not pods.

use std::sync::Arc;

use mizzen_api::ObjectKey;
use mizzen_api::kubernetes::{AddressType, EndpointSlice};
use mizzen_api::names::label;
use mizzen_collections::{Contest, text};

use super::assembler::Assembler;
use super::{Workload, Workloads};
use crate::services::ServiceKey;
use crate::{Builder, Objects, Settings};

/// The service that a slice of IP addresses belongs to.
pub(super) fn service_of(
    key: &ObjectKey,
    slice: &EndpointSlice,
    domain_suffix: &str,
) -> Option<ServiceKey> {
    let name = slice
        .metadata
        .labels
        .get(label::SERVICE_NAME)
        .filter(|_| slice.address_type != AddressType::Hostname)?;
    Some(ServiceKey::of_kubernetes_service(&key.sibling(name), domain_suffix))
}

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
    assembler: Assembler,
) -> Workloads {
    let suffix = settings.domain_suffix.clone();
    builder.flat_map(
        "slice workloads",
        objects.endpoint_slices,
        Contest::default(),
        move |context, key, slice| {
            let mut endpoints =
                slice.endpoints.iter().filter(|endpoint| endpoint.pod().is_none()).peekable();
            let backing = endpoints.peek().and_then(|_| {
                assembler.services.backing(context, key, service_of(key, slice, &suffix)?)
            });
            let Some(backing) = backing.filter(|backing| !backing.is_entry()) else {
                return Vec::new();
            };
            let template = Workload {
                name: key.name.clone(),
                namespace: key.namespace.clone(),
                cluster: key.cluster.clone(),
                // Nothing says that the address is this endpoint's alone.
                shares_addresses: true,
                network: assembler.networks.of_cluster(context, &key.cluster).clone(),
                services: [backing.for_slice(slice)].into(),
                ..Workload::default()
            };
            let workloads = endpoints.filter_map(|endpoint| {
                let workload = Workload {
                    addresses: endpoint.ip_addresses()?,
                    unhealthy: !endpoint.is_ready(),
                    ..template.clone()
                };
                let uid = text!(
                    "{}/discovery.k8s.io/EndpointSlice/{key}/{}",
                    key.cluster,
                    endpoint.addresses[0]
                );
                Some((uid, Arc::new(workload)))
            });
            workloads.collect()
        },
    )
}
