//! Services and their endpoints as Envoy and gRPC clients are told of them.
//!
//! These follow other rules than the services and workloads of node proxies: several may share a host
//! name, each is visible only where it is exported, and a Service's endpoints are those of its slices.
//! Services of one name in several clusters are one, with the endpoints of all.
//! Everything here is empty while no such client is connected and no Gateway's status depends on it.

mod aliases;
mod backends;
mod catalog;
mod endpoint;
mod entry_groups;
mod from_entry;
mod from_kubernetes;
mod groups;
mod reach;
mod service;
mod service_groups;
mod targets;
mod twins;
mod visibility;

use mizzen_collections::{Collection, Shared, Text};

pub(crate) use self::backends::Backends;
pub(crate) use self::catalog::Catalog;
pub use self::endpoint::{Endpoint, EndpointWorkload, Health};
use self::groups::Groups;
pub use self::reach::Reach;
pub use self::service::{AddressView, Port, Resolution, Service, UNSPECIFIED_ADDRESS};
pub use self::targets::ServiceTarget;
pub(crate) use self::targets::Targets;
pub use self::visibility::Visibility;
use crate::instances::Instances;
use crate::networks::Networks;
use crate::services::ServiceKey;
use crate::{Builder, Config, Context, Objects, Settings};

#[derive(Clone, Copy)]
pub struct Registry {
    pub(crate) catalog: Catalog,
    pub(crate) backends: Backends,
    pub(crate) targets: Targets,
    groups: Groups,
    demand: Collection<(), ()>,
}

/// What the registry is derived from.
#[derive(Clone, Copy)]
pub(crate) struct Sources {
    pub(crate) objects: Objects,
    pub(crate) config: Config,
    pub(crate) networks: Networks,
    pub(crate) instances: Instances,
    /// Whether Envoys know of node proxies.
    pub(crate) ambient: bool,
    /// Holds one entry while something needs the registry.
    pub(crate) demand: Collection<(), ()>,
}

impl Sources {
    fn is_wanted(&self, context: &Context<'_>) -> bool {
        context.get(self.demand, &()).is_some()
    }
}

impl Registry {
    pub(crate) fn declare(builder: &mut Builder, settings: &Settings, sources: Sources) -> Self {
        let catalog = Catalog::declare(builder, settings, sources);
        let backends = Backends::declare(builder, settings, sources);
        let groups = Groups::declare(builder, settings, sources, catalog, backends);
        let targets = Targets::declare(builder, sources, catalog, backends, groups);
        Self { catalog, backends, targets, groups, demand: sources.demand }
    }

    /// The one that stands for a host in a namespace: a Kubernetes Service, or else the oldest.
    pub fn service<'a>(
        &self,
        context: &Context<'a>,
        key: &ServiceKey,
    ) -> Option<&'a Shared<Service>> {
        self.catalog.service(context, key)
    }

    /// The same for every namespace that has this host, the oldest first.
    pub fn named<'a>(&self, context: &Context<'a>, hostname: &Text) -> Vec<&'a Shared<Service>> {
        self.catalog.named(context, hostname)
    }

    /// The host of the service that mesh config names as `namespace/host`, or as a `host` that only
    /// one namespace has.
    pub fn provider_host(&self, context: &Context<'_>, written: &Text) -> Option<Text> {
        let service = match written.split_once('/') {
            Some((namespace, host)) => self.service(
                context,
                &ServiceKey { namespace: namespace.into(), hostname: host.into() },
            )?,
            None => <[_; 1]>::try_from(self.named(context, written)).ok()?[0],
        };
        Some(service.hostname.clone())
    }

    /// Whether some client is connected, without which no service is here.
    pub fn is_wanted(&self, context: &Context<'_>) -> bool {
        context.get(self.demand, &()).is_some()
    }

    /// The endpoints of every health behind the port of this name, each with the port it listens on.
    /// With a cluster, only those that its own objects give.
    pub fn endpoints<'a>(
        &self,
        context: &Context<'a>,
        service: &ServiceKey,
        port_name: &Text,
        cluster: Option<&Text>,
    ) -> Vec<(&'a Endpoint, u16)> {
        self.groups.endpoints(context, service, cluster, |binding| binding.name == *port_name)
    }

    /// The same for clusters that list their endpoints and for listeners. It goes by number, which
    /// tells apart the ports of two ServiceEntries that share a host and a port name.
    pub fn endpoints_of_port<'a>(
        &self,
        context: &Context<'a>,
        service: &Service,
        port: &Port,
    ) -> Vec<(&'a Endpoint, u16)> {
        let key = service.key();
        let of_rival = |rival: &Service| {
            self.groups.endpoints(context, &key, None, |it| it.serves_number(rival, port.number))
        };
        // Of the services that share the host, the newest to have any on that number decides.
        let rivals = self.catalog.rivals(context, &key).into_iter().rev();
        let rivals = rivals.filter(|rival| rival.port(port.number).is_some());
        rivals.map(|rival| of_rival(rival)).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// The identities that a service's endpoints may present, in order, under every alias of the
    /// trust domain. A reader runs again only when the set changes.
    pub fn identities(&self, context: &Context<'_>, service: &Service) -> Shared<Vec<Text>> {
        context.get(self.groups.identities, &service.key()).cloned().unwrap_or_default()
    }
}
