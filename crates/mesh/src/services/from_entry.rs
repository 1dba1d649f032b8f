//! The services that a ServiceEntry defines, one for each host.

use std::sync::Arc;

use ipnet::IpNet;
use mizzen_api::address::parse_range;
use mizzen_api::kubernetes::TargetPort;
use mizzen_api::networking::{EntryPort, Resolution, ServiceEntry};
use mizzen_api::{Diagnostic, Kind, ObjectKey, Protocol};
use mizzen_collections::Text;

use super::{Balancing, DefinitionKey, Port, Routing, Service, ServiceKey};
use crate::waypoints::Waypoints;
use crate::{Context, Objects};

pub(super) fn services(
    context: &Context<'_>,
    objects: Objects,
    waypoints: Waypoints,
    use_allocated: bool,
    key: &ObjectKey,
    entry: &ServiceEntry,
) -> Vec<(DefinitionKey, Arc<Service>)> {
    let spec = &entry.spec;
    if spec.addresses.iter().any(|address| parse_range(address).is_none()) {
        return Vec::new();
    }
    let origin = key.of_kind(Kind::ServiceEntry);
    let mut routing = Routing::from_metadata(context, objects, waypoints, &origin, &entry.metadata);
    if spec.resolution == Resolution::None {
        routing = Routing { balancing: Balancing::Passthrough, includes_unready: true, ..routing };
    }
    let template = Service {
        origin,
        age: entry.metadata.age(),
        addresses: spec
            .addresses
            .iter()
            .filter_map(|address| parse_range(address))
            .map(|range| range.trunc())
            .collect(),
        global: None,
        ip_families: Box::default(),
        ports: spec.ports.iter().map(port).collect(),
        selector: spec.workload_selector.clone().unwrap_or_default().labels,
        subject_alt_names: spec.subject_alt_names.as_slice().into(),
        routing,
    };
    let service = |host: &Text| {
        let mut service = template.clone();
        if use_allocated && entry.wants_allocated_address(host) {
            service.addresses = entry.allocated_addresses(host).map(IpNet::from).collect();
            if service.addresses.is_empty() {
                let message = format!("{host} has no address until one is allocated in a cluster");
                context.report(Diagnostic::note(
                    service.origin.clone(),
                    "status.addresses",
                    message,
                ));
            }
        }
        let name = ServiceKey { namespace: key.namespace.clone(), hostname: host.clone() };
        ((key.cluster.clone(), name), Arc::new(service))
    };
    spec.hosts.iter().map(service).collect()
}

fn port(port: &EntryPort) -> Port {
    Port {
        number: port.number,
        name: port.name.clone(),
        protocol: Protocol::parse(&port.protocol),
        target: TargetPort::Number(if port.target_port == 0 {
            port.number
        } else {
            port.target_port
        }),
    }
}
