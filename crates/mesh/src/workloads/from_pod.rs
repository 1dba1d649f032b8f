//! A workload for each pod that has an address, in the mesh or not.

use std::sync::Arc;

use mizzen_api::kubernetes::Phase;
use mizzen_api::{Kind, ObjectKey};
use mizzen_collections::{Contest, Index, Text, text};

use super::assembler::{Assembler, Parts};
use super::{Locality, Workload, Workloads, from_slice, naming};
use crate::services::ServiceKey;
use crate::{Builder, ByObject, Objects, Settings};

/// A pod's key and UID.
type PodRef = (ObjectKey, Text);

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
    assembler: Assembler,
    localities: ByObject<Locality>,
) -> Workloads {
    let references = slice_references(builder, settings, objects);
    let entries_select_pods = settings.service_entries_select_pods;
    builder.flat_map("pod workloads", objects.pods, Contest::default(), move |context, key, pod| {
        let has_address = pod.phase == Phase::Live && !pod.addresses.is_empty();
        let labels = &pod.metadata.labels;
        let Some(profile) = has_address.then(|| assembler.profile(context, key, labels)).flatten()
        else {
            return Vec::new();
        };

        let mut services: Vec<_> = profile
            .services
            .iter()
            .filter(|backing| entries_select_pods || !backing.is_entry())
            .collect();
        for ((_, service), ()) in
            context.lookup(references, &(key.clone(), pod.metadata.uid.clone()))
        {
            if services.iter().all(|backing| backing.key.hostname != service.hostname) {
                let backing = assembler.services.backing(context, key, service.clone());
                services.extend(backing.filter(|backing| !backing.is_entry()));
            }
        }
        let parts = Parts {
            origin: key.of_kind(Kind::Pod),
            metadata: &pod.metadata,
            labels,
            workload_name: naming::of_pod(&pod.metadata),
            network: "",
            profile,
            waypoint_profile: Some(profile),
            services: &services,
        };
        let workload = Workload {
            addresses: pod.addresses.clone(),
            shares_addresses: pod.host_network,
            node: pod.node.clone(),
            locality: context.get(localities, &key.cluster_wide(&pod.node)).cloned(),
            service_account: pod.service_account.clone(),
            unhealthy: !pod.ready || pod.metadata.deleting,
            ..assembler.assemble(context, parts, |backing| backing.for_pod(pod))
        };
        vec![(text!("{}//Pod/{}/{}", key.cluster, key.namespace, key.name), Arc::new(workload))]
    })
}

/// The services whose slices name each pod. One entry for each pair, so that a change to a slice
/// reruns only the pods that joined or left it.
fn slice_references(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
) -> Index<PodRef, (PodRef, ServiceKey), ()> {
    let (suffix, is_read) = (settings.domain_suffix.clone(), settings.ambient_reads());
    let pairs = builder.distinct("slice references", objects.endpoint_slices, move |key, slice| {
        let service = from_slice::service_of(key, slice, &suffix).filter(|_| is_read(key));
        let Some(service) = service else { return Vec::new() };
        let pairs = slice.endpoints.iter().filter_map(|endpoint| endpoint.pod()).map(|pod| {
            let pod_key = ObjectKey { namespace: pod.namespace.clone(), ..key.sibling(&pod.name) };
            ((pod_key, pod.uid.clone()), service.clone())
        });
        pairs.collect()
    });
    builder.index("slice references by pod", pairs, |(pod, _), ()| [pod.clone()])
}
