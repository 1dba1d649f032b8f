//! The service ports that lead to one proxy's workload.

use mizzen_api::kubernetes::{Pod, ServicePort, TargetPort, Transport};
use mizzen_api::{Diagnostic, Kind, ObjectKey, Protocol, Proxies};
use mizzen_collections::{Contest, Index, Labels, SelectorIndex, Shared, Text};

use super::groups::{Binding, GroupKey, Groups};
use super::service_groups::entry_target;
use super::{Backends, Catalog, Port, Resolution, Service, Sources, from_kubernetes};
use crate::proxies::ProxyClaims;
use crate::{Builder, Context};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ServiceTarget {
    pub service: Shared<Service>,
    pub port: Port,
    /// Where the workload listens.
    pub target_port: u16,
}

/// A namespace and an address in it.
type Place = (Text, Text);

/// An endpoint that no Service's selector leads to: a ServiceEntry's, or one in a hand-made slice.
#[derive(Clone, Debug, PartialEq)]
struct Listing {
    service: Shared<Service>,
    bindings: Shared<Vec<Binding>>,
    labels: Labels,
}

#[derive(Clone, Copy)]
pub(crate) struct Targets {
    sources: Sources,
    backends: Backends,
    /// By the key of their Namespace.
    selecting: SelectorIndex<ObjectKey, ObjectKey, Shared<Service>>,
    listings: Index<Place, (Place, GroupKey), Listing>,
}

impl Targets {
    pub(super) fn declare(
        builder: &mut Builder,
        sources: Sources,
        catalog: Catalog,
        backends: Backends,
        groups: Groups,
    ) -> Self {
        let selecting = builder.selector_index(
            "Services by selector",
            catalog.of_kubernetes,
            |key, service| {
                let selector = &service.selector;
                (!selector.is_empty()).then(|| (key.namespace_key(), selector.clone().into()))
            },
        );
        let listings = builder.flat_map(
            "listings",
            groups.all,
            Contest::default(),
            move |context, key, group| {
                let service = match key {
                    GroupKey::Entry(rank) if rank.is_first_address() => {
                        context.get(catalog.of_entries, &**rank)
                    }
                    GroupKey::Slice(slice) => {
                        let name = group.service.hostname.split('.').next().unwrap_or_default();
                        let service =
                            context.get(catalog.of_kubernetes, &slice.sibling(&name.into()));
                        service.filter(|service| service.selector.is_empty())
                    }
                    _ => None,
                };
                let mut listings = Vec::new();
                for (service, member) in service.into_iter().cycle().zip(&group.members) {
                    let address = member.endpoint.addresses.first();
                    let Some(address) = address.filter(|_| !member.bindings.is_empty()) else {
                        continue;
                    };
                    let place = (service.namespace.clone(), address.clone());
                    let listing = Listing {
                        service: service.clone(),
                        bindings: member.bindings.clone(),
                        labels: member.endpoint.workload.all_labels(),
                    };
                    listings.push(((place, key.clone()), listing));
                }
                listings
            },
        );
        let listings =
            builder.index("listings by address", listings, |(place, _), _| [place.clone()]);
        Self { sources, backends, selecting, listings }
    }

    /// The oldest service first. Services of Kubernetes count only for a proxy in their cluster,
    /// which is that of `key`.
    pub(crate) fn of(
        &self,
        context: &Context<'_>,
        claims: &ProxyClaims,
        key: &ObjectKey,
        pod: Option<&Pod>,
    ) -> Vec<ServiceTarget> {
        let listed = |addresses: usize, of_kubernetes: bool| {
            let listings = self.listings(context, claims, addresses).into_iter();
            let own = listings.filter(move |Listing { service, .. }| {
                service.is_kubernetes() == of_kubernetes
                    && (!of_kubernetes || service.origin.key.cluster == key.cluster)
            });
            own.flat_map(Listing::targets)
        };
        let mut targets = Vec::new();
        match self.selected(context, claims, key, pod) {
            Some(selected) => targets = selected,
            None if pod.is_some() => targets.extend(listed(1, true)),
            None => {}
        }
        targets.extend(listed(usize::MAX, false));
        targets.sort_by_key(|target| (target.service.age.created, target.service.hostname.clone()));
        targets
    }

    /// The labels that a ServiceEntry gives the proxy's address.
    pub(crate) fn labels<'a>(
        &self,
        context: &Context<'a>,
        claims: &ProxyClaims,
    ) -> Option<&'a Labels> {
        let mut listings = self.listings(context, claims, usize::MAX).into_iter();
        listings.find(|listing| !listing.service.is_kubernetes()).map(|listing| &listing.labels)
    }

    /// Those at the first so many of the proxy's addresses.
    fn listings<'a>(
        &self,
        context: &Context<'a>,
        claims: &ProxyClaims,
        addresses: usize,
    ) -> Vec<&'a Listing> {
        let found =
            places(claims).take(addresses).flat_map(|place| context.lookup(self.listings, &place));
        found.map(|(_, listing)| listing).collect()
    }

    /// Absent if no Service selects the workload.
    fn selected(
        &self,
        context: &Context<'_>,
        claims: &ProxyClaims,
        own: &ObjectKey,
        pod: Option<&Pod>,
    ) -> Option<Vec<ServiceTarget>> {
        let entries = places(claims)
            .take(1)
            .flat_map(|place| context.lookup(self.backends.entries_by_address, &place))
            .filter(|(key, _)| key.cluster == own.cluster);
        let entry = entries.min_by_key(|(key, _)| key.name != own.name);
        let entry = entry.map(|(_, entry)| entry);
        let labels = match (entry, pod) {
            (Some(entry), _) => &entry.endpoint.workload.labels,
            (_, Some(pod)) => &pod.metadata.labels,
            _ => &claims.labels,
        };
        let target_port = |service: &Service, all: &[ServicePort], port: &ServicePort| match (
            entry,
            port.target(),
        ) {
            (Some(entry), _) => entry_target(entry, all, port).filter(|_| {
                service.resolution == Resolution::Endpoints
                    && port.application_protocol() != Protocol::Udp
            }),
            (_, TargetPort::Number(number)) => Some(number),
            (_, TargetPort::Name(name)) => match pod {
                Some(pod) => pod.port_for(&name, port.protocol),
                None if port.protocol != Transport::Tcp => None,
                None => claims.pod_ports.iter().find(|(own, _)| *own == name).map(|port| port.1),
            },
        };

        let mut targets: Vec<ServiceTarget> = Vec::new();
        let services = context.selecting(self.selecting, &own.namespace_key(), labels);
        for &(key, service) in &services {
            let earlier = targets.len();
            let object = context.get(self.sources.objects.everywhere.services, key);
            let ports = object.map_or(&[][..], |object| &object.spec.ports[..]);
            for written in ports {
                let target_port = match target_port(service, ports, written) {
                    Some(number) => number,
                    None if entry.is_some() || pod.is_some() => continue,
                    None if claims.pod_ports.is_empty() => {
                        context.report(unknown_target(key));
                        continue;
                    }
                    // What a proxy says of its ports counts only if it explains every one.
                    None => return Some(Vec::new()),
                };
                let port = from_kubernetes::port(written);
                let is_repeat = targets[earlier..].iter().any(|other| {
                    other.target_port == target_port && other.port.protocol == port.protocol
                });
                if !is_repeat || entry.is_some() {
                    targets.push(ServiceTarget { service: service.clone(), port, target_port });
                }
            }
        }
        (!services.is_empty()).then_some(targets)
    }
}

impl Listing {
    fn targets(&self) -> impl Iterator<Item = ServiceTarget> {
        self.bindings.iter().filter_map(|binding| {
            Some(ServiceTarget {
                service: self.service.clone(),
                port: self.service.ports.iter().find(|port| binding.serves(port))?.clone(),
                target_port: binding.target,
            })
        })
    }
}

fn unknown_target(service: &ObjectKey) -> Diagnostic {
    let message = "a proxy with no Pod and no ports of its own goes without a named target port, which istiod takes for port 0";
    Diagnostic::departure(service.of_kind(Kind::Service), "spec.ports.targetPort", message)
        .only_for(Proxies::Envoy)
}

fn places(claims: &ProxyClaims) -> impl Iterator<Item = Place> {
    claims.addresses.iter().map(|address| (claims.namespace.clone(), address.to_string().into()))
}
