//! The part of the mesh that a proxy can reach: its services and routes.

mod imports;
mod service_list;
mod sidecars;

use std::sync::Arc;

use mizzen_api::ObjectKey;
use mizzen_api::networking::{EgressListener, OutboundPolicy};
use mizzen_collections::{Collection, Shared, Text};

use self::imports::Imports;
use self::service_list::ServiceList;
pub(crate) use self::sidecars::Sidecars;
use crate::proxies::Proxies;
use crate::registry::{Registry, Service};
use crate::routes::{RouteSet, Routes};
use crate::{Builder, Config, Context, Objects, Settings};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ScopeKey {
    pub namespace: Text,
    /// It may be the root namespace's.
    pub sidecar: Option<ObjectKey>,
    /// A router reaches every service that is exported to it, and has no egress routes.
    pub is_gateway: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    /// One for each host name: those of the egress listeners, and those that their routes lead to.
    pub services: Vec<Shared<Service>>,
    positions: foldhash::HashMap<Text, usize>,
    /// At least one.
    pub egress: Vec<Egress>,
    pub outbound_policy: OutboundPolicy,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Egress {
    /// As written, or one without a port that imports `*/*`.
    pub listener: EgressListener,
    /// With only the ports and aliases that it imports. Several may share a host name and a namespace.
    pub services: Vec<Shared<Service>>,
    /// Of two for one host, the earlier prevails.
    pub routes: Vec<Shared<RouteSet>>,
}

impl Scope {
    pub fn service(&self, hostname: &Text) -> Option<&Shared<Service>> {
        self.services.get(*self.positions.get(hostname)?)
    }

    /// The listener whose routes serve `port`, or with zero the Unix socket `bind`.
    pub fn egress_for(&self, port: u16, bind: &str) -> Option<&Egress> {
        self.egress.iter().find(|Egress { listener, .. }| {
            let own = listener.port.as_ref();
            own.is_none_or(|own| own.number == port && (port != 0 || listener.bind == bind))
        })
    }
}

#[derive(Clone, Copy)]
pub struct Scopes {
    /// Those of the connected proxies.
    pub all: Collection<ScopeKey, Arc<Scope>>,
    registry: Registry,
}

#[derive(Clone, Copy)]
pub(crate) struct Sources {
    pub(crate) objects: Objects,
    pub(crate) config: Config,
    pub(crate) registry: Registry,
    pub(crate) routes: Routes,
    pub(crate) proxies: Proxies,
}

impl Scopes {
    pub(crate) fn declare(builder: &mut Builder, settings: &Settings, sources: Sources) -> Self {
        let Sources { objects, config, registry, routes, proxies } = sources;
        let keys = builder.distinct("scope keys", proxies.all, |_, proxy| {
            (!proxy.traits.is_waypoint()).then(|| proxy.scope.clone())
        });
        let by_name = settings.picks_namespace_by_name;
        let all = builder.map("scopes", keys, move |context, key, ()| {
            let sidecar = key.sidecar.as_ref().and_then(|key| context.get(objects.sidecars, key));
            let spec = sidecar.map(|sidecar| &*sidecar.spec);
            let mut listeners = spec.map(|spec| spec.egress.clone()).unwrap_or_default();
            if listeners.is_empty() {
                listeners.push(EgressListener { hosts: vec!["*/*".into()], ..Default::default() });
            }
            let mut list = ServiceList::default();
            let egress = Vec::from_iter(listeners.into_iter().map(|listener| {
                let imports = Imports::new(&key.namespace, &listener);
                if key.is_gateway {
                    let all = registry.catalog.candidates(context, &key.namespace, &imports.hosts);
                    list.extend(all.into_iter().cloned());
                    return Egress { listener, services: Vec::new(), routes: Vec::new() };
                }
                let services = imports.services(context, registry);
                let routes = routes.select(context, &key.namespace, &imports.hosts);
                list.extend(services.iter().cloned());
                let sets = routes.iter().map(|set| &**set);
                list.extend(imports.destinations(context, registry, sets, by_name));
                Egress { listener, services, routes }
            }));
            let outbound_policy =
                spec.and_then(|spec| spec.outbound_traffic_policy.clone()).unwrap_or_else(|| {
                    OutboundPolicy { mode: *context.one(config.outbound_mode), egress_proxy: None }
                });
            let ServiceList { services, positions } = list;
            Some(Arc::new(Scope { services, positions, egress, outbound_policy }))
        });
        Self { all, registry }
    }

    /// What a router or a waypoint in `namespace` has for one host. Unlike a reader of the scope, a
    /// reader of this does not run again when other services change.
    pub fn gateway_service(
        &self,
        context: &Context<'_>,
        namespace: &Text,
        hostname: &Text,
    ) -> Option<Shared<Service>> {
        let mut list = ServiceList::default();
        list.extend(self.registry.catalog.exported(context, namespace, hostname).cloned());
        list.services.pop()
    }

    /// # Panics
    /// If no connected proxy has this key. Waypoints do not count, since they need no scope.
    pub fn get<'a>(&self, context: &Context<'a>, key: &ScopeKey) -> &'a Scope {
        context.get(self.all, key).expect("every proxy's scope key has a scope")
    }
}
