//! The connected Envoys and gRPC clients, each with what the mesh knows of it.

mod claims;

use std::sync::Arc;

use mizzen_api::ObjectKey;
use mizzen_api::kubernetes::{Phase, Pod};
use mizzen_api::networking::SidecarSpec;
use mizzen_collections::{Collection, Input, Labels, Shared, Text};

pub use self::claims::{
    CertificateFiles, Interception, IpMode, IstioExtensions, ProxyClaims, ProxyKind, ProxyTraits,
    RequestedNames, VersionBand,
};
use crate::registry::{Registry, ServiceTarget};
use crate::scopes::{ScopeKey, Sidecars};
use crate::topology::Topology;
use crate::waypoints::Passage;
use crate::workloads::Locality;
use crate::{Builder, Context, Objects, Settings};

/// Names a proxy among those connected. Whoever connects it chooses the number.
pub type ProxyId = u64;

#[derive(Clone, Debug, PartialEq)]
pub struct Proxy {
    pub claims: Arc<ProxyClaims>,
    /// Those it claims, completed by the control plane's settings.
    pub traits: Shared<ProxyTraits>,
    pub namespace: Text,
    /// Its Pod's once that is seen, with those for its locality, cluster, network and node added.
    pub labels: Labels,
    pub locality: Locality,
    pub scope: ScopeKey,
    /// The Sidecar that `scope` names.
    pub sidecar: Option<Shared<SidecarSpec>>,
    /// The oldest service first.
    pub targets: Shared<Vec<ServiceTarget>>,
}

#[derive(Clone, Copy)]
pub struct Proxies {
    pub connected: Input<ProxyId, Arc<ProxyClaims>>,
    pub all: Collection<ProxyId, Arc<Proxy>>,
    /// Those that are Envoys beside a workload.
    pub sidecars: Collection<ProxyId, Arc<Proxy>>,
    pub routers: Collection<ProxyId, Arc<Proxy>>,
    /// Routers, and the east-west gateways of ambient mode.
    pub with_servers: Collection<ProxyId, Arc<Proxy>>,
    pub waypoints: Collection<ProxyId, Arc<Proxy>>,
    pub grpc: Collection<ProxyId, Arc<Proxy>>,
}

impl Proxies {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        connected: Input<ProxyId, Arc<ProxyClaims>>,
        objects: Objects,
        registry: Registry,
        sidecars: Sidecars,
    ) -> Self {
        let installation = settings.installation.clone();
        let own_settings = settings.clone();
        let in_dual_stack_mesh = settings.dual_stack || settings.ambient;
        let all = builder.map("proxies", connected.collection(), move |context, _, claims| {
            let cluster = &claims.traits.cluster;
            // The namespace is verified, so the name cannot lead to another namespace's pod.
            let mut key = installation.key(claims.namespace.clone(), claims.own_name().into());
            if !cluster.is_empty() {
                key.cluster = cluster.clone();
            }
            let pod = context.get(objects.pods, &key);
            let pod = pod.map(Arc::as_ref).filter(|pod| pod.phase != Phase::Failed);

            let labels = workload_labels(context, registry, claims, &key, pod);
            let locality = Locality::of_topology_labels(&labels)
                .or_else(|| Locality::of_claimed_label(&labels))
                .unwrap_or_else(|| claims.locality.clone());
            let topology = Topology {
                cluster: cluster.clone(),
                network: claims.traits.network.clone(),
                locality: locality.path(),
                node: claims.node.clone(),
            };
            let labels = topology.added_to(&labels);
            let sidecar = (claims.traits.kind == ProxyKind::Sidecar)
                .then(|| sidecars.choose(context, &claims.namespace, &labels))
                .flatten();
            let passage = Passage::of(&own_settings, &claims.traits, &labels);
            Some(Arc::new(Proxy {
                claims: claims.clone(),
                traits: Shared::new(ProxyTraits {
                    in_dual_stack_mesh,
                    passage,
                    ..(*claims.traits).clone()
                }),
                namespace: claims.namespace.clone(),
                labels,
                locality,
                scope: ScopeKey {
                    namespace: claims.namespace.clone(),
                    sidecar: sidecar.map(|(key, _)| key.clone()),
                    is_gateway: claims.traits.is_router(),
                },
                sidecar: sidecar.map(|(_, sidecar)| sidecar.spec.clone()),
                targets: Shared::new(registry.targets.of(context, claims, &key, pod)),
            }))
        });
        let sidecars = builder
            .map("sidecars", all, |_, _, proxy| proxy.traits.is_sidecar().then(|| proxy.clone()));
        let routers = builder
            .map("routers", all, |_, _, proxy| proxy.traits.is_router().then(|| proxy.clone()));
        let grpc = builder
            .map("gRPC clients", all, |_, _, proxy| proxy.traits.is_grpc.then(|| proxy.clone()));
        let waypoints = builder.map("waypoint proxies", all, |_, _, proxy| {
            proxy.traits.is_waypoint().then(|| proxy.clone())
        });
        let with_servers = match settings.ambient_multi_network {
            true => builder.map("proxies with servers", all, |_, _, proxy| {
                proxy.traits.runs_servers().then(|| proxy.clone())
            }),
            false => routers,
        };
        Self { connected, waypoints, all, sidecars, routers, with_servers, grpc }
    }
}

fn workload_labels(
    context: &Context<'_>,
    registry: Registry,
    claims: &ProxyClaims,
    key: &ObjectKey,
    pod: Option<&Pod>,
) -> Labels {
    let known = match pod {
        Some(pod) => {
            let topology = registry.backends.topology(context, key, pod);
            Some(Topology { node: claims.node.clone(), ..topology }.added_to(&pod.metadata.labels))
        }
        None => registry.targets.labels(context, claims).cloned(),
    };
    known.map_or_else(|| claims.labels.clone(), |labels| claims.static_labels.overlaid(&labels))
}
