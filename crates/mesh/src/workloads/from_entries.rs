//! Workloads for WorkloadEntries and for the endpoints of ServiceEntries.

use std::sync::Arc;

use mizzen_api::networking::{Resolution, ServiceEntry, WorkloadEntrySpec};
use mizzen_api::{Diagnostic, Kind, ObjectKey};
use mizzen_collections::{Contest, Text, text};

use super::assembler::{Assembler, Parts};
use super::{Locality, Workload, Workloads, naming};
use crate::services::ServiceKey;
use crate::{Builder, Context, Objects, Settings};

pub(super) fn declare_workload_entries(
    builder: &mut Builder,
    settings: &Settings,
    objects: Objects,
    assembler: Assembler,
) -> Workloads {
    let local = settings.installation.cluster.clone();
    builder.flat_map(
        "entry workloads",
        objects.workload_entries,
        Contest::default(),
        move |context, key, entry| {
            let labels = entry.labels();
            let Some(profile) = assembler.profile(context, key, &labels) else { return Vec::new() };
            let parts = Parts {
                origin: key.of_kind(Kind::WorkloadEntry),
                metadata: &entry.metadata,
                labels: &labels,
                workload_name: naming::of_workload_entry(&entry.metadata, &labels),
                network: &entry.spec.network,
                profile,
                // Only the cluster that it is written in has to have its waypoint.
                waypoint_profile: Some(profile)
                    .filter(|it| it.waypoint.is_ok() || key.cluster == local),
                services: &Vec::from_iter(&profile.services),
            };
            vec![(
                text!("{}/networking.istio.io/WorkloadEntry/{key}", key.cluster),
                workload(context, assembler, parts, &entry.spec),
            )]
        },
    )
}

pub(super) fn declare_inline_endpoints(
    builder: &mut Builder,
    objects: Objects,
    assembler: Assembler,
) -> Workloads {
    builder.flat_map(
        "inline workloads",
        objects.service_entries,
        Contest::default(),
        move |context, key, entry| {
            inline_workloads(context, assembler, key, entry).unwrap_or_default()
        },
    )
}

fn inline_workloads(
    context: &Context<'_>,
    assembler: Assembler,
    key: &ObjectKey,
    entry: &ServiceEntry,
) -> Option<Vec<(Text, Arc<Workload>)>> {
    let origin = key.of_kind(Kind::ServiceEntry);
    let spec = &entry.spec;
    let is_resolved = !matches!(spec.resolution, Resolution::None | Resolution::Static);
    let hosts_are_endpoints =
        spec.endpoints.is_empty() && spec.workload_selector.is_none() && is_resolved;
    if spec.endpoints.is_empty() && !hosts_are_endpoints {
        return None;
    }
    // A host that another object won does not get this entry's endpoints.
    let backing = |host: &Text| {
        let service = ServiceKey { namespace: key.namespace.clone(), hostname: host.clone() };
        assembler.services.backing(context, key, service)
    };
    let won: Vec<_> =
        spec.hosts.iter().filter_map(backing).filter(|backing| backing.origin == origin).collect();
    let profile =
        assembler.profile(context, key, &entry.metadata.labels).filter(|_| !won.is_empty())?;

    let build = |endpoint: &WorkloadEntrySpec, waypoint_profile, services| {
        let parts = Parts {
            origin: origin.clone(),
            metadata: &entry.metadata,
            labels: &entry.metadata.labels,
            workload_name: key.name.clone(),
            network: &endpoint.network,
            profile,
            waypoint_profile,
            services,
        };
        let uid =
            text!("{}/networking.istio.io/ServiceEntry/{key}/{}", key.cluster, endpoint.address);
        (uid, workload(context, assembler, parts, endpoint))
    };
    if hosts_are_endpoints {
        let endpoint = |hostname: &Text| WorkloadEntrySpec {
            address: hostname.clone(),
            ..WorkloadEntrySpec::default()
        };
        return Some(
            won.chunks(1)
                .map(|service| build(&endpoint(&service[0].key.hostname), None, service))
                .collect(),
        );
    }
    if let Some(position) = spec
        .endpoints
        .windows(2)
        .position(|pair| !pair[0].network.is_empty() && pair[1].network.is_empty())
    {
        let message =
            "it is on the default network, where istiod puts it on that of the endpoint before";
        context.report(Diagnostic::departure(
            origin.clone(),
            format!("spec.endpoints[{}].network", position + 1),
            message,
        ));
    }
    // Of two endpoints with one address, the later counts.
    let endpoints = spec.endpoints.iter().rev();
    Some(
        endpoints
            .map(|endpoint| {
                build(endpoint, assembler.profile(context, key, &endpoint.labels), &won)
            })
            .collect(),
    )
}

fn workload(
    context: &Context<'_>,
    assembler: Assembler,
    parts: Parts<'_>,
    spec: &WorkloadEntrySpec,
) -> Arc<Workload> {
    let address = spec.address.parse().ok();
    Arc::new(Workload {
        addresses: address.into_iter().collect(),
        hostname: if address.is_some() { Text::default() } else { spec.address.clone() },
        locality: Locality::parse(&spec.locality),
        service_account: spec.service_account.clone(),
        weight: spec.weight,
        ..assembler.assemble(context, parts, |backing| backing.for_entry(spec))
    })
}
