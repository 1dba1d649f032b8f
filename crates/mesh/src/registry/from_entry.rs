//! The services that a ServiceEntry registers, one for each host and address.

use std::net::IpAddr;

use mizzen_api::address::parse_range;
use mizzen_api::networking::{self, Location, ServiceEntry};
use mizzen_api::{Diagnostic, Kind, ObjectKey, Protocol, Severity};
use mizzen_collections::{Collection, Contest, Shared, Text};

use super::aliases::Aliases;
use super::catalog::Rank;
use super::{Port, Resolution, Service, Sources, UNSPECIFIED_ADDRESS, Visibility};
use crate::services::Balancing;
use crate::{Builder, Context, Settings};

pub(super) fn declare(
    builder: &mut Builder,
    settings: &Settings,
    sources: Sources,
    aliases: Aliases,
) -> Collection<Rank, Shared<Service>> {
    let uses_allocated = settings.allocated_addresses;
    builder.flat_map(
        "registered ServiceEntries",
        sources.objects.service_entries,
        Contest::default(),
        move |context, key, entry| {
            if !sources.is_wanted(context) {
                return Vec::new();
            }
            let addresses = addresses(entry);
            let mut protocols = entry.spec.ports.iter().map(|port| Protocol::parse(&port.protocol));
            if addresses.len() > 1 && protocols.any(|it| it.is_http() || it == Protocol::Unknown) {
                context.report(Diagnostic {
                    severity: Severity::Note,
                    ..Diagnostic::departure(
                        key.of_kind(Kind::ServiceEntry),
                        "spec.addresses",
                        "HTTP routes match every address, where istiod takes one of them",
                    )
                });
            }
            let mut services = Vec::new();
            for host in &entry.spec.hosts {
                let mut service = service(context, sources, key, entry, host);
                service.aliases = aliases.of(context, host);
                if uses_allocated && entry.wants_allocated_address(host) {
                    service.allocated_addresses = allocated_addresses(entry, host).into();
                }
                for (position, address) in addresses.iter().enumerate() {
                    let service = Service { default_address: address.clone(), ..service.clone() };
                    services.push((Rank::of(&service, position), Shared::new(service)));
                }
            }
            services
        },
    )
}

fn service(
    context: &Context<'_>,
    sources: Sources,
    key: &ObjectKey,
    entry: &ServiceEntry,
    host: &Text,
) -> Service {
    let (metadata, spec) = (&entry.metadata, &entry.spec);
    let resolution = match spec.resolution {
        networking::Resolution::None => Resolution::Passthrough,
        networking::Resolution::Static => Resolution::Endpoints,
        networking::Resolution::Dns => Resolution::Dns,
        networking::Resolution::DnsRoundRobin => Resolution::DnsRoundRobin,
        networking::Resolution::DynamicDns => Resolution::DynamicDns,
    };
    let ports = spec.ports.iter().map(|port| Port {
        number: port.number,
        name: port.name.clone(),
        protocol: Protocol::parse(&port.protocol),
        passthrough_target: Some(port.target_port)
            .filter(|&target| target != 0 && resolution == Resolution::Passthrough),
    });
    Service {
        hostname: host.clone(),
        namespace: key.namespace.clone(),
        name: host.clone(),
        origin: key.of_kind(Kind::ServiceEntry),
        age: metadata.age(),
        ports: ports.collect(),
        resolution,
        is_mesh_external: spec.location == Location::MeshExternal,
        default_address: UNSPECIFIED_ADDRESS.into(),
        cluster_addresses: Box::default(),
        other_addresses: Box::default(),
        allocated_addresses: Box::default(),
        labels: metadata.labels.clone(),
        selector: spec.workload_selector.clone().unwrap_or_default().labels,
        visibility: Visibility::new(spec.export_to.clone(), &key.namespace, || {
            context.one(sources.config.default_service_export_to)
        }),
        aliases: Box::default(),
        external_name: None,
        subject_alt_names: spec.subject_alt_names[..].into(),
        distribution: Balancing::annotated(context, sources.objects, key, metadata),
        is_node_local: false,
        publishes_unready: false,
        races_connections: entry.races_connections(),
    }
}

/// Each usable one once. A range of one address is written as that address.
fn addresses(entry: &ServiceEntry) -> Vec<Text> {
    if entry.spec.addresses.is_empty() {
        return vec![UNSPECIFIED_ADDRESS.into()];
    }
    let mut addresses = Vec::new();
    for written in &entry.spec.addresses {
        let Some(range) = parse_range(written) else { continue };
        let is_single = written.contains('/') && range.prefix_len() == range.max_prefix_len();
        let address = if is_single { range.addr().to_string().into() } else { written.clone() };
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    addresses
}

fn allocated_addresses(entry: &ServiceEntry, host: &Text) -> Vec<Text> {
    let last = |family: fn(&IpAddr) -> bool| entry.allocated_addresses(host).filter(family).last();
    let found = [IpAddr::is_ipv4, IpAddr::is_ipv6].into_iter().filter_map(last);
    found.map(|address| address.to_string().into()).collect()
}
