//! The endpoints of Kubernetes Services.

use std::sync::Arc;

use mizzen_api::kubernetes::{self, AddressType, EndpointSlice, ServicePort, TargetPort};
use mizzen_api::names::label;
use mizzen_api::{Diagnostic, ObjectKey, Proxies};
use mizzen_collections::{Collection, Contest, Shared, Text};
use smallvec::smallvec;

use super::backends::{self, Backend};
use super::groups::{Binding, Group, GroupKey, Member};
use super::{Backends, Catalog, Endpoint, Health, Resolution, Service, Sources};
use crate::services::ServiceKey;
use crate::{Builder, Context, Settings};

fn owner(key: &ObjectKey, slice: &EndpointSlice) -> Option<ObjectKey> {
    let labels = &slice.metadata.labels;
    let is_imported = labels.get(label::IMPORTED_SERVICE_NAME).is_some();
    labels.get(label::SERVICE_NAME).filter(|_| !is_imported).map(|name| key.sibling(name))
}

fn group(service: &Service, members: Vec<Member>) -> Arc<Group> {
    Arc::new(Group { service: service.key(), members: members.into() })
}

pub(super) fn declare_slices(
    builder: &mut Builder,
    settings: &Settings,
    sources: Sources,
    catalog: Catalog,
    backends: Backends,
) -> Collection<GroupKey, Arc<Group>> {
    let (dual_stack, domain_suffix) = (settings.dual_stack, settings.domain_suffix.clone());
    let slices = sources.objects.endpoint_slices;
    builder.flat_map("slice endpoints", slices, Contest::default(), move |context, key, slice| {
        let service = (slice.address_type != AddressType::Hostname && sources.is_wanted(context))
            .then(|| served(context, sources, catalog, &owner(key, slice)?, &domain_suffix));
        let Some(Some(service)) = service else { return Vec::new() };
        let bindings = slice.ports.iter().map(|port| Binding {
            name: port.name.clone(),
            number: None,
            target: port.port.unwrap_or(0),
        });
        let bindings = Shared::new(Vec::from_iter(bindings));
        let own =
            Some(service).filter(|it| it.is_kubernetes() && it.origin.key.cluster == key.cluster);
        let joins_families = dual_stack && own.is_some_and(|it| it.cluster_addresses.len() > 1);

        let mut members = Vec::new();
        for listed in slice.endpoints.iter().filter(|listed| listed.ip_addresses().is_some()) {
            for address in &listed.addresses {
                let Some(mut endpoint) = endpoint(context, sources, backends, key, listed, address)
                else {
                    continue;
                };
                if !(joins_families && listed.pod().is_some() && endpoint.addresses.len() > 1) {
                    endpoint.addresses = smallvec![address.clone()];
                } else if slice.address_type == AddressType::V6 {
                    // The IPv4 slice gives the pod with both addresses.
                    continue;
                }
                endpoint.health = health(own, listed);
                members.push(Member { endpoint, bindings: bindings.clone() });
            }
        }
        vec![(GroupKey::Slice(key.clone()), group(service, members))]
    })
}

/// A slice whose cluster lacks its Service goes to whatever else has the Service's host name.
fn served<'a>(
    context: &Context<'a>,
    sources: Sources,
    catalog: Catalog,
    owner: &ObjectKey,
    domain_suffix: &str,
) -> Option<&'a Shared<Service>> {
    context.get(catalog.of_kubernetes, owner).or_else(|| {
        let entry =
            catalog.service(context, &ServiceKey::of_kubernetes_service(owner, domain_suffix));
        entry.filter(|_| context.get(sources.objects.everywhere.services, owner).is_none())
    })
}

/// Absent while the pod that it names is not known: without its labels it would be sent plaintext.
fn endpoint(
    context: &Context<'_>,
    sources: Sources,
    backends: Backends,
    slice: &ObjectKey,
    listed: &kubernetes::Endpoint,
    address: &Text,
) -> Option<Endpoint> {
    if let Some(pod) = listed.pod() {
        let key = ObjectKey { namespace: pod.namespace.clone(), ..slice.sibling(&pod.name) };
        return context.get(backends.pods, &key).map(|pod| pod.endpoint.clone());
    }
    let pods =
        context.lookup(backends.pods_by_address, &(slice.namespace.clone(), address.clone()));
    let pods = pods.into_iter().filter(|(key, _)| key.cluster == slice.cluster);
    let mut endpoints = pods.map(|(_, pod)| &pod.endpoint);
    let ready = endpoints.find(|endpoint| endpoint.health == Health::Healthy).cloned();
    Some(ready.unwrap_or_else(|| backends::of_address(context, sources, slice, address)))
}

fn health(service: Option<&Shared<Service>>, listed: &kubernetes::Endpoint) -> Health {
    if listed.is_ready() {
        Health::Healthy
    } else if !listed.may_be_terminating() || service.is_none() {
        Health::Unhealthy
    } else if listed.is_serving() && service.is_some_and(|it| it.keeps_sessions()) {
        Health::Draining
    } else {
        Health::Terminating
    }
}

/// What a Service's selector picks in its own cluster, apart from its slices.
pub(super) fn declare_selections(
    builder: &mut Builder,
    settings: &Settings,
    sources: Sources,
    catalog: Catalog,
    backends: Backends,
) -> Collection<GroupKey, Arc<Group>> {
    let (derives_endpoints, dual_stack) = (settings.derives_endpoints, settings.dual_stack);
    let sliced = builder.distinct(
        "Services with slices",
        sources.objects.endpoint_slices,
        move |key, slice| derives_endpoints.then(|| owner(key, slice)).flatten(),
    );
    // Asking by selector leaves a query in the index, so it is spared where it can be.
    let with_entries = builder.distinct(
        "namespaces with WorkloadEntries",
        sources.objects.everywhere.workload_entries,
        |key, _| [key.namespace.clone()],
    );
    let select = move |context: &Context<'_>, key: &ObjectKey, service: &Shared<Service>| {
        let object = context.get(sources.objects.everywhere.services, key);
        let Some(object) = object.filter(|_| !service.selector.is_empty()) else {
            return Vec::new();
        };
        let (ports, selector) = (&object.spec.ports, service.selector.clone().into());
        let mut groups = Vec::new();
        if service.resolution == Resolution::Endpoints
            && context.get(with_entries, &key.namespace).is_some()
        {
            let entries = context.selected(backends.entries_by_label, &key.namespace, &selector);
            let entries = entries
                .into_iter()
                .filter(|(own, entry)| own.cluster == key.cluster && !entry.needs_resolving());
            let members = entries.map(|(_, entry)| Member {
                endpoint: entry.endpoint.clone(),
                bindings: entry_bindings(entry, ports),
            });
            let members = Vec::from_iter(members);
            if !members.is_empty()
                && ports.iter().any(|port| first_with_number(ports, port) != port)
            {
                let message = "of two ports with one number, only the first leads to WorkloadEntries, as with istiod";
                let warning = Diagnostic::warning(service.origin.clone(), "spec.ports", message);
                context.report(warning.only_for(Proxies::Envoy));
            }
            groups.push((GroupKey::SelectedEntries(key.clone()), group(service, members)));
        }
        if derives_endpoints && !service.is_mesh_external && context.get(sliced, key).is_none() {
            let pods = context.selected(backends.pods_by_label, &key.namespace, &selector);
            let pods = pods.into_iter().filter(|(own, _)| own.cluster == key.cluster);
            let members = pods.filter_map(|(_, pod)| {
                Some(Member {
                    endpoint: as_sliced(&object.spec, &pod.endpoint, dual_stack)?,
                    bindings: bindings(ports, |port| match port.target() {
                        TargetPort::Number(number) => Some(number),
                        TargetPort::Name(name) => pod.port_named(&name),
                    }),
                })
            });
            groups.push((GroupKey::SelectedPods(key.clone()), group(service, members.collect())));
        }
        groups.retain(|(_, group)| !group.members.is_empty());
        groups
    };
    builder.flat_map("selected endpoints", catalog.of_kubernetes, Contest::default(), select)
}

/// A pod as Kubernetes would list it in the Service's slices.
fn as_sliced(
    service: &kubernetes::ServiceSpec,
    pod: &Endpoint,
    dual_stack: bool,
) -> Option<Endpoint> {
    let mut endpoint = pod.clone();
    endpoint.addresses.retain(|address| {
        let is_ipv6 = address.contains(':');
        service.ip_families.iter().any(|family| is_ipv6 == (*family == kubernetes::IpFamily::V6))
    });
    if !dual_stack {
        endpoint.addresses.truncate(1);
    }
    if service.publish_not_ready_addresses {
        endpoint.health = Health::Healthy;
    }
    (!endpoint.addresses.is_empty()).then_some(endpoint)
}

fn bindings(
    ports: &[ServicePort],
    target: impl Fn(&ServicePort) -> Option<u16>,
) -> Shared<Vec<Binding>> {
    let binding = |port: &ServicePort| {
        Some(Binding { name: port.name.clone(), number: None, target: target(port)? })
    };
    Shared::new(ports.iter().filter_map(binding).collect())
}

fn entry_bindings(entry: &Backend, ports: &[ServicePort]) -> Shared<Vec<Binding>> {
    let deciding = Vec::from_iter(ports.iter().map(|port| first_with_number(ports, port).clone()));
    bindings(&deciding, |port| entry_target(entry, ports, port))
}

fn first_with_number<'a>(all: &'a [ServicePort], port: &'a ServicePort) -> &'a ServicePort {
    all.iter().find(|other| other.port == port.port).unwrap_or(port)
}

/// A WorkloadEntry's own number for the port's name beats the Service's number. Of a UDP and a TCP
/// port with one number, the first decides for both.
pub(super) fn entry_target(
    entry: &Backend,
    all: &[ServicePort],
    port: &ServicePort,
) -> Option<u16> {
    let port = first_with_number(all, port);
    match port.target() {
        TargetPort::Number(number) if port.name.is_empty() => Some(number),
        TargetPort::Number(number) => entry.port_named(&port.name).or(Some(number)),
        TargetPort::Name(name) => entry.port_named(&name),
    }
}
