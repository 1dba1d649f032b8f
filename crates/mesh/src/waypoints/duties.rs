//! What each connected waypoint proxy stands before: services with their routes, and workloads.
//!
//! A waypoint has no scope. It looks up only the hosts that it serves or routes to, so the size of
//! the rest of the mesh costs it nothing.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;

use mizzen_api::{Diagnostic, ObjectKey, Proxies, host};
use mizzen_collections::{Collection, Contest, Shared, Text};

use super::{Detours, detours, ends_tunnels};
use crate::networks::GatewayHost;
use crate::proxies::{Proxy, ProxyId};
use crate::registry::{Registry, Resolution, Service};
use crate::routes::{RouteSet, Routes};
use crate::services::{ServiceKey, Services};
use crate::workloads::{Workload, Workloads};
use crate::{Builder, Context, Objects, Settings};

/// Where a waypoint proxy can be reached, which is the same for all its replicas.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Post {
    pub namespace: Text,
    hosts: BTreeSet<GatewayHost>,
    /// Such a gateway stands before every global service, and before no workload.
    is_east_west: bool,
}

/// A service that a waypoint stands before.
#[derive(Clone, Debug, PartialEq)]
pub struct Duty {
    pub service: Shared<Service>,
    /// Those of the service's namespace and the waypoint's. The earlier prevails.
    pub routes: Vec<Shared<RouteSet>>,
}

#[derive(Clone, Copy)]
pub struct Duties {
    pub posts: Collection<ProxyId, Shared<Post>>,
    /// One for each host name, the oldest first.
    pub services: Collection<Shared<Post>, Arc<[Shared<Service>]>>,
    /// By post and host name.
    pub all: Collection<(Shared<Post>, Text), Duty>,
    /// The addresses of the workloads that use it, the oldest first. Absent if none does.
    pub workloads: Collection<Shared<Post>, Arc<[IpAddr]>>,
    /// Those of east-west gateways. Absent unless ambient mode spans networks.
    pub detours: Option<Detours>,
}

/// What duties are derived from.
#[derive(Clone, Copy)]
pub(crate) struct Sources {
    pub(crate) objects: Objects,
    pub(crate) services: Services,
    pub(crate) workloads: Workloads,
    pub(crate) registry: Registry,
    pub(crate) routes: Routes,
    pub(crate) proxies: Collection<ProxyId, Arc<Proxy>>,
}

impl Duties {
    pub(crate) fn declare(builder: &mut Builder, settings: &Settings, sources: Sources) -> Self {
        let posts = builder.map("waypoint posts", sources.proxies, |_, _, proxy| {
            Some(Shared::new(Post::of(proxy)))
        });
        let manned = builder.distinct("manned posts", posts, |_, post| [post.clone()]);
        let services = declare_services(builder, settings, sources, manned);
        let all = builder.flat_map(
            "waypoint duties",
            services,
            Contest::default(),
            move |context, post, services| {
                let duties = with_routes(context, sources.routes, post, services).into_iter();
                duties.map(|duty| ((post.clone(), duty.service.hostname.clone()), duty)).collect()
            },
        );
        let workloads = declare_workloads(builder, sources, manned);
        let detours = (settings.ambient_multi_network)
            .then(|| detours::of_east_west(builder, sources.services));
        Self { posts, services, all, workloads, detours }
    }
}

impl Post {
    fn of(proxy: &Proxy) -> Self {
        let (mut hosts, is_east_west) = (BTreeSet::new(), proxy.traits.passage.is_east_west);
        for service in proxy.targets.iter().filter(|_| !is_east_west).map(|it| &it.service) {
            hosts.insert(GatewayHost::Name {
                namespace: proxy.namespace.clone(),
                hostname: service.hostname.clone(),
            });
            let addresses = service.allocated_addresses.iter().chain(&service.cluster_addresses);
            hosts.extend(addresses.filter_map(|address| {
                let network = proxy.traits.network.clone();
                Some(GatewayHost::Ip { network, address: address.parse().ok()? })
            }));
        }
        Self { namespace: proxy.namespace.clone(), hosts, is_east_west }
    }
}

fn declare_services(
    builder: &mut Builder,
    settings: &Settings,
    Sources { services, registry, .. }: Sources,
    posts: Collection<Shared<Post>, ()>,
) -> Collection<Shared<Post>, Arc<[Shared<Service>]>> {
    let users = builder.index("services by waypoint", services.all, |_, service| {
        let waypoint =
            service.routing.waypoint.as_ref().filter(|_| !ends_tunnels(&service.selector));
        waypoint.and_then(|waypoint| Some(waypoint.address.as_ref()?.host.clone()))
    });
    let exposed = settings.ambient_multi_network.then(|| declare_exposed(builder, services));
    builder.map("waypoints' services", posts, move |context, post, ()| {
        let own = post.hosts.iter().flat_map(|host| context.lookup(users, host));
        let exposed =
            exposed.filter(|_| post.is_east_west).into_iter().flat_map(|it| context.all(it));
        let keys = own.map(|(key, _)| key).chain(exposed.map(|(key, ())| key));
        let found = keys.filter_map(|key| registry.service(context, key));
        let mut found = Vec::from_iter(found.filter(|service| can_be_served(context, service)));
        found.sort_by_key(|service| (service.age.created, &service.name, &service.namespace));
        let mut holders = HashMap::default();
        found.retain(|&service| {
            let Some(holder) = holders.get(&service.hostname) else {
                holders.insert(&service.hostname, &service.origin);
                return true;
            };
            let message =
                format!("its waypoint serves {} for the older {holder}", service.hostname);
            let departure =
                Diagnostic::departure(service.origin.clone(), "metadata.namespace", message);
            context.report(departure.only_for(Proxies::Envoy));
            false
        });
        Some(found.into_iter().cloned().collect())
    })
}

/// The global services and their waypoints.
fn declare_exposed(builder: &mut Builder, services: Services) -> Collection<ServiceKey, ()> {
    builder.distinct("exposed services", services.all, |key, service| {
        let waypoint = service.routing.waypoint.as_ref().and_then(|it| it.address.as_ref());
        let waypoint = waypoint.and_then(|address| match address.host.clone() {
            GatewayHost::Name { namespace, hostname } => Some(ServiceKey { namespace, hostname }),
            GatewayHost::Ip { .. } => None,
        });
        let keys = [key.clone()].into_iter().chain(waypoint);
        Vec::from_iter(keys.filter(|_| service.is_global()))
    })
}

fn can_be_served(context: &Context<'_>, service: &Service) -> bool {
    let is_refused = service.resolution == Resolution::DynamicDns && !service.is_mesh_external;
    if is_refused {
        let message = "a waypoint serves DYNAMIC_DNS hosts only if they are MESH_EXTERNAL";
        let warning = Diagnostic::warning(service.origin.clone(), "spec.location", message);
        context.report(warning.only_for(Proxies::Envoy));
    }
    !is_refused
}

fn with_routes(
    context: &Context<'_>,
    routes: Routes,
    post: &Post,
    services: &[Shared<Service>],
) -> Vec<Duty> {
    let namespaces = services.iter().map(|service| &service.namespace).chain([&post.namespace]);
    let namespaces = BTreeSet::from_iter(namespaces).into_iter();
    let imports = Vec::from_iter(namespaces.map(|namespace| (namespace.clone(), "*".into())));
    let sets = routes.select_for(context, &post.namespace, &imports, true);

    let (mut by_host, mut wildcards) = (HashMap::<&Text, Vec<usize>>::default(), Vec::new());
    for (position, set) in sets.iter().enumerate() {
        for name in &set.hosts {
            match host::is_wildcard(name) {
                true => wildcards.push(position),
                false => by_host.entry(name).or_default().push(position),
            }
        }
    }
    let duty = |service: &Shared<Service>| {
        let named = by_host.get(&service.hostname).into_iter().flatten();
        let candidates = match host::is_wildcard(&service.hostname) {
            true => BTreeSet::from_iter(0..sets.len()),
            false => named.chain(&wildcards).copied().collect(),
        };
        let applies = |set: &&Shared<RouteSet>| {
            [&post.namespace, &service.namespace].contains(&&set.source.key.namespace)
                && set.hosts.iter().any(|name| host::overlaps(name, &service.hostname))
        };
        let routes = candidates.into_iter().map(|position| &sets[position]).filter(applies);
        Duty { service: service.clone(), routes: routes.cloned().collect() }
    };
    services.iter().map(duty).collect()
}

fn declare_workloads(
    builder: &mut Builder,
    Sources { objects, workloads, .. }: Sources,
    posts: Collection<Shared<Post>, ()>,
) -> Collection<Shared<Post>, Arc<[IpAddr]>> {
    let users = builder.index("workloads by waypoint", workloads, |_, workload| {
        let waypoint = workload.waypoint.as_ref().filter(|_| !ends_tunnels(&workload.labels));
        waypoint.map(|waypoint| waypoint.host.clone())
    });
    builder.map("waypoints' workloads", posts, move |context, post, ()| {
        let mut found = Vec::from_iter(post.hosts.iter().flat_map(|it| context.lookup(users, it)));
        found
            .sort_by_cached_key(|&(uid, workload)| (created(context, objects, uid, workload), uid));
        let addresses = found.iter().flat_map(|(_, workload)| workload.addresses.iter().copied());
        (!found.is_empty()).then(|| addresses.collect())
    })
}

/// Workloads are many and few use a waypoint, so their age is left with their objects.
fn created(context: &Context<'_>, objects: Objects, uid: &str, workload: &Workload) -> Option<i64> {
    let Workload { cluster, namespace, name, .. } = workload;
    let key =
        ObjectKey { cluster: cluster.clone(), namespace: namespace.clone(), name: name.clone() };
    let metadata = match uid.strip_prefix(cluster.as_str())?.split('/').nth(2)? {
        "Pod" => &context.get(objects.pods, &key)?.metadata,
        "WorkloadEntry" => &context.get(objects.workload_entries, &key)?.metadata,
        _ => &context.get(objects.service_entries, &key)?.metadata,
    };
    Some(metadata.age().created.as_second())
}
