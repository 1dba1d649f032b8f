//! Services: one for each host name in each namespace.

mod backing;
mod from_entry;
mod from_kubernetes;
mod global;
mod routing;

use std::fmt;
use std::sync::Arc;

use ipnet::IpNet;
use mizzen_api::kubernetes::{IpFamily, TargetPort};
use mizzen_api::{Age, Concern, Diagnostic, Kind, ObjectKey, ObjectRef, Protocol};
use mizzen_collections::{Collection, Contest, Labels, SelectorIndex, Text, text};

pub use self::backing::{Backing, Membership, PortMapping};
pub use self::global::GlobalAddresses;
use self::global::Scoping;
pub use self::routing::{Balancing, Routing};
use crate::networks::Networks;
use crate::waypoints::Waypoints;
use crate::{Builder, Config, Context, Objects, Settings};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ServiceKey {
    pub namespace: Text,
    pub hostname: Text,
}

/// A cluster, and a service that it defines.
type DefinitionKey = (Text, ServiceKey);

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
    /// In the cluster of `origin`.
    pub addresses: Box<[IpNet]>,
    /// If it spans clusters, its addresses in all of them.
    pub global: Option<GlobalAddresses>,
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
    pub fn is_global(&self) -> bool {
        self.global.is_some()
    }

    /// Orders claims to a host name, the strongest first.
    fn rank(&self) -> (bool, &Age) {
        (self.origin.kind != Kind::Service, &self.age)
    }
}

#[derive(Clone, Copy)]
pub struct Services {
    pub all: Collection<ServiceKey, Arc<Service>>,
    /// For each host name, the namespace of the local cluster's strongest claim to it.
    canonical_namespaces: Collection<Text, Text>,
    /// A workload backs services as its own cluster defines them.
    backings: Collection<DefinitionKey, Arc<Backing>>,
    /// By cluster and namespace.
    by_selector: SelectorIndex<(Text, Text), DefinitionKey, Arc<Backing>>,
}

impl Services {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        objects: Objects,
        config: Config,
        networks: Networks,
        waypoints: Waypoints,
    ) -> Self {
        let spans_clusters = settings.ambient_multi_network;
        let scoping = spans_clusters.then(|| Scoping::declare(builder, config, objects, networks));
        let (suffix, local) =
            (settings.domain_suffix.clone(), settings.installation.cluster.clone());
        let kubernetes = builder.flat_map(
            "Kubernetes services",
            objects.services,
            contest(),
            move |context, key, service| {
                let global =
                    scoping.filter(|it| it.is_global(context, key, &service.metadata.labels));
                if global.is_none() && key.cluster != local {
                    return Vec::new();
                }
                let service = from_kubernetes::service(context, objects, waypoints, key, service);
                Vec::from_iter(service.map(|service| {
                    let service = match global {
                        Some(scoping) => scoping.globalize(context, service),
                        None => service,
                    };
                    let name = ServiceKey::of_kubernetes_service(key, &suffix);
                    ((key.cluster.clone(), name), Arc::new(service))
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
        let definitions = builder.join("service definitions", [kubernetes, entries], contest());
        let local = settings.installation.cluster.clone();
        let all = match spans_clusters {
            true => global::merge(builder, local.clone(), definitions),
            false => {
                builder.flat_map("services", definitions, Contest::default(), |_, (_, key), it| {
                    vec![(key.clone(), it.clone())]
                })
            }
        };

        let strongest = Contest {
            order: |left: &(bool, Age, Text), right| left.cmp(right),
            ..Contest::default()
        };
        let claims = builder.flat_map("host claims", all, strongest, move |_, key, service| {
            let (is_entry, age) = service.rank();
            let claim = (key.hostname.clone(), (is_entry, age.clone(), key.namespace.clone()));
            Vec::from_iter((service.origin.key.cluster == local).then_some(claim))
        });
        let canonical_namespaces =
            builder.map("canonical namespaces", claims, |_, _, (_, _, namespace)| {
                Some(namespace.clone())
            });

        let backings = builder.map("service backings", definitions, |_, (_, key), service| {
            Some(Arc::new(Backing::new(key, service)))
        });
        let by_selector =
            builder.selector_index("services by selector", backings, |(cluster, key), backing| {
                let place = (cluster.clone(), key.namespace.clone());
                (!backing.selector.is_empty()).then(|| (place, backing.selector.clone().into()))
            });
        Self { all, canonical_namespaces, backings, by_selector }
    }

    /// Whether clients that have no service of this host name in their own namespace mean this one.
    pub fn is_canonical(&self, context: &Context<'_>, key: &ServiceKey, service: &Service) -> bool {
        service.origin.kind == Kind::Service
            || context.get(self.canonical_namespaces, &key.hostname) == Some(&key.namespace)
    }

    /// A service as the cluster of `near` defines it.
    pub(crate) fn backing<'a>(
        &self,
        context: &Context<'a>,
        near: &ObjectKey,
        service: ServiceKey,
    ) -> Option<&'a Arc<Backing>> {
        context.get(self.backings, &(near.cluster.clone(), service))
    }

    /// Those that select these labels, in the cluster and namespace of `near`.
    pub(crate) fn selecting(
        &self,
        context: &Context<'_>,
        near: &ObjectKey,
        labels: &Labels,
    ) -> Box<[Arc<Backing>]> {
        let place = (near.cluster.clone(), near.namespace.clone());
        let found = context.selecting(self.by_selector, &place, labels);
        found.into_iter().map(|(_, backing)| backing.clone()).collect()
    }
}

fn contest() -> Contest<DefinitionKey, Arc<Service>, Diagnostic> {
    Contest {
        order: |left, right| left.rank().cmp(&right.rank()),
        report: |(_, key), winner, loser| {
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
