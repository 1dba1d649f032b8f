//! A proxy's patches, sorted by what they edit.

use std::collections::BTreeSet;

use mizzen_api::networking::envoy_filter::{ApplyTo, PatchContext, PatchOperation};
use mizzen_collections::{Shared, Text, text};
use mizzen_mesh::proxies::{Proxy, ProxyId, ProxyKind};
use mizzen_mesh::{Context, Mesh};

use super::patch::Patch;
use super::route;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Selection {
    pub kind: ProxyKind,
    pub all: Vec<Shared<Patch>>,
    pub clusters: Sides,
    pub listeners: Sides,
    pub tables: Sides,
}

/// What is done to inbound resources of one type, and to the others.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Sides {
    pub inbound: Shared<Task>,
    pub outbound: Shared<Task>,
}

/// All that the patching of a resource depends on, besides the resource.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Task {
    /// The type of the resource, or of the part of one.
    pub subject: ApplyTo,
    pub patches: Vec<Shared<Patch>>,
    /// For a chain, whether its listener takes the traffic of many ports.
    pub is_virtual: bool,
    /// For the tables of a router: each port in their names, with one that its servers declare.
    pub router_ports: Option<BTreeSet<(u32, u32)>>,
    /// For inbound clusters: the services behind each port, as far as a patch names them.
    pub hosts: BTreeSet<(u32, Text)>,
}

impl Task {
    /// The same with only some of its patches, so that proxies which differ in the others share
    /// the result. Once a patch has changed what is matched by, any later one may match.
    pub(super) fn narrowed(
        whole: &Shared<Self>,
        matches: impl Fn(&Patch) -> bool,
        moves: impl Fn(&Patch) -> bool,
    ) -> Option<Shared<Self>> {
        let mut has_moved = false;
        let patches = Vec::from_iter(whole.patches.iter().filter(|patch| {
            let is_kept = has_moved || matches(patch);
            has_moved |= is_kept && patch.operation == PatchOperation::Merge && moves(patch);
            is_kept
        }));
        match patches.len() {
            0 => None,
            count if count == whole.patches.len() => Some(whole.clone()),
            _ => {
                let patches = patches.into_iter().cloned().collect();
                Some(Shared::new(Self { patches, ..Self::clone(whole) }))
            }
        }
    }
}

impl Selection {
    pub(super) fn new(
        context: &Context<'_>,
        mesh: &Mesh,
        id: &ProxyId,
        proxy: &Proxy,
        all: Vec<Shared<Patch>>,
    ) -> Self {
        let kind = proxy.traits.kind;
        let (inward, outward) = (PatchContext::SidecarInbound, outward(kind));
        let task = |subject, side, is_wanted: &dyn Fn(&Patch) -> bool| {
            let patches =
                all.iter().filter(|it| it.is_in(side) && it.added.is_none() && is_wanted(it));
            Task { subject, patches: patches.cloned().collect(), ..Task::default() }
        };
        let sides = |inbound, outbound| Sides {
            inbound: Shared::new(inbound),
            outbound: Shared::new(outbound),
        };
        let of_clusters = |patch: &Patch| patch.apply_to == ApplyTo::Cluster;
        let mut inbound_clusters = task(ApplyTo::Cluster, inward, &of_clusters);
        inbound_clusters.hosts = named_hosts(proxy, &inbound_clusters.patches);

        let mut tables = task(ApplyTo::RouteConfiguration, outward, &route::is_of_routes);
        if kind == ProxyKind::Router && !tables.patches.is_empty() {
            let served = context.get(mesh.gateways.served, id).into_iter();
            let ports = served.flat_map(|it| &it.tables).flat_map(|(name, servers)| {
                let port = route::router_name(name).0;
                servers.iter().map(move |own| (port, own.server.port.number.into()))
            });
            tables.router_ports = Some(ports.collect());
        }
        // Inbound listeners hold their route tables.
        let with_tables = |patch: &Patch| !of_clusters(patch);
        let without_tables = |patch: &Patch| with_tables(patch) && !route::is_of_routes(patch);
        Self {
            kind,
            clusters: sides(inbound_clusters, task(ApplyTo::Cluster, outward, &of_clusters)),
            listeners: sides(
                task(ApplyTo::Listener, inward, &with_tables),
                task(ApplyTo::Listener, outward, &without_tables),
            ),
            tables: sides(Task::default(), tables),
            all,
        }
    }

    pub(super) fn extensions(&self) -> impl Iterator<Item = &Shared<Patch>> {
        self.all.iter().filter(|patch| patch.apply_to == ApplyTo::ExtensionConfig)
    }

    /// The patches that add a cluster or a listener, the outbound first. One without a context
    /// counts as outbound.
    pub(super) fn additions(&self, apply_to: ApplyTo) -> impl Iterator<Item = &Shared<Patch>> {
        let all = self.all.iter().filter(move |patch| patch.is(apply_to, PatchOperation::Add));
        let is_outbound = move |patch: &&Shared<Patch>| patch.is_in(outward(self.kind));
        let takes_outbound = (self.kind, apply_to) != (ProxyKind::Waypoint, ApplyTo::Cluster);
        let outbound = all.clone().filter(move |patch| takes_outbound && is_outbound(patch));
        outbound.chain(all.filter(move |patch| !is_outbound(patch)))
    }
}

fn outward(kind: ProxyKind) -> PatchContext {
    if kind == ProxyKind::Router { PatchContext::Gateway } else { PatchContext::SidecarOutbound }
}

fn named_hosts(proxy: &Proxy, patches: &[Shared<Patch>]) -> BTreeSet<(u32, Text)> {
    let behind = |port: u16| proxy.targets.iter().find(|target| target.target_port == port);
    let ingress = proxy.sidecar.as_ref().map_or(&[][..], |sidecar| &sidecar.ingress);
    let all = match proxy.scope.sidecar.as_ref().filter(|_| !ingress.is_empty()) {
        None => Vec::from_iter(
            proxy.targets.iter().map(|it| (it.target_port, it.service.hostname.clone())),
        ),
        Some(sidecar) => Vec::from_iter(ingress.iter().map(|listener| {
            let host = behind(listener.port.number).map(|it| it.service.hostname.clone());
            let stand_in = || text!("{}.{}", sidecar.name, proxy.namespace);
            (listener.port.number, host.unwrap_or_else(stand_in))
        })),
    };
    let is_named = |host: &Text| {
        patches.iter().flat_map(|it| &it.condition.cluster).any(|it| it.service == *host)
    };
    all.into_iter()
        .filter(|(_, host)| is_named(host))
        .map(|(port, host)| (port.into(), host))
        .collect()
}
