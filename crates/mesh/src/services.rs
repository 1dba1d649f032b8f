//! Services: one for each host name in each namespace.

mod backing;
mod from_entry;
mod from_kubernetes;
mod routing;

use std::fmt;
use std::sync::Arc;

use ipnet::IpNet;
use mizzen_api::kubernetes::{IpFamily, TargetPort};
use mizzen_api::{Age, Concern, Diagnostic, Kind, ObjectKey, ObjectRef, Protocol};
use mizzen_collections::{Collection, Contest, Labels, SelectorIndex, Text, text};

pub use self::backing::{Backing, Membership, PortMapping};
pub use self::routing::{Balancing, Routing};
use crate::waypoints::Waypoints;
use crate::{Builder, Objects, Settings};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ServiceKey {
    pub namespace: Text,
    pub hostname: Text,
}

impl ServiceKey {
    pub fn of_kubernetes_service(service: &ObjectKey, domain_suffix: &str) -> Self {
        let hostname = text!("{}.{}.svc.{domain_suffix}", service.name, service.namespace);
        Self { namespace: service.namespace.clone(), hostname }
    }
}

impl fmt::Display for ServiceKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.hostname)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    /// A Service or a ServiceEntry.
    pub origin: ObjectRef,
    pub age: Age,
    pub addresses: Box<[IpNet]>,
    /// Empty for a ServiceEntry.
    pub ip_families: Box<[IpFamily]>,
    pub ports: Arc<[Port]>,
    /// Empty selects nothing.
    pub selector: Labels,
    pub subject_alt_names: Box<[Text]>,
    pub routing: Routing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub number: u16,
    pub name: Text,
    pub protocol: Protocol,
    pub target: TargetPort,
}

impl Service {
    /// Orders claims to a host name, the strongest first.
    fn rank(&self) -> (bool, &Age) {
        (self.origin.kind != Kind::Service, &self.age)
    }
}

#[derive(Clone, Copy)]
pub struct Services {
    pub all: Collection<ServiceKey, Arc<Service>>,
    /// For each host name, the namespace whose service is meant by clients that have none of their own.
    pub canonical_namespaces: Collection<Text, Text>,
    pub(crate) backings: Collection<ServiceKey, Arc<Backing>>,
    pub(crate) by_selector: SelectorIndex<Text, ServiceKey, Arc<Backing>>,
}

impl Services {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        objects: Objects,
        waypoints: Waypoints,
    ) -> Self {
        let suffix = settings.domain_suffix.clone();
        let kubernetes = builder.flat_map(
            "Kubernetes services",
            objects.services,
            contest(),
            move |context, key, service| {
                let service = from_kubernetes::service(context, objects, waypoints, key, service);
                Vec::from_iter(service.map(|service| {
                    (ServiceKey::of_kubernetes_service(key, &suffix), Arc::new(service))
                }))
            },
        );
        let use_allocated = settings.allocated_addresses;
        let entries = builder.flat_map(
            "entry services",
            objects.service_entries,
            contest(),
            move |context, key, entry| {
                from_entry::services(context, objects, waypoints, use_allocated, key, entry)
            },
        );
        let all = builder.join("services", [kubernetes, entries], contest());

        let strongest = Contest {
            order: |left: &(bool, Age, Text), right| left.cmp(right),
            ..Contest::default()
        };
        let claims = builder.flat_map("host claims", all, strongest, |_, key, service| {
            let (is_entry, age) = service.rank();
            vec![(key.hostname.clone(), (is_entry, age.clone(), key.namespace.clone()))]
        });
        let canonical_namespaces =
            builder.map("canonical namespaces", claims, |_, _, (_, _, namespace)| {
                Some(namespace.clone())
            });

        let backings = builder.map("service backings", all, |_, key, service| {
            Some(Arc::new(Backing::new(key, service)))
        });
        let by_selector =
            builder.selector_index("services by selector", backings, |key, backing| {
                (!backing.selector.is_empty())
                    .then(|| (key.namespace.clone(), backing.selector.clone().into()))
            });
        Self { all, canonical_namespaces, backings, by_selector }
    }
}

fn contest() -> Contest<ServiceKey, Arc<Service>, Diagnostic> {
    Contest {
        order: |left, right| left.rank().cmp(&right.rank()),
        report: |key, winner, loser| {
            let message = format!(
                "ztunnel is sent {} as {} defines it, not this",
                key.hostname, winner.origin
            );
            (winner.origin != loser.origin).then(|| {
                Diagnostic::warning(loser.origin.clone(), "spec.hosts", message)
                    .about(Concern::Conflict)
            })
        },
    }
}
