//! What Envoys and gRPC clients are sent. Each generator gives every proxy its share of
//! [`ProxyResources`], built once for all the proxies that agree on what it reads.

pub mod assignments;
pub mod clusters;
pub mod ecds;
pub mod filters;
pub mod grpc;
pub mod listeners;
mod name_table;
pub mod naming;
pub mod node;
pub mod patches;
mod plugins;
pub mod routes;
pub mod sds;
pub mod security;
mod shares;
pub mod telemetry;
pub mod tls;
pub mod values;

use std::sync::Arc;

use mizzen_collections::Collection;
use mizzen_mesh::proxies::{Proxy, ProxyId};
use mizzen_mesh::{Builder, Context, Mesh, Settings};
use mizzen_wire::{AssignmentId, ProxyResources, Resource, ResourceSet, type_url};

use self::shares::{Generator, stored};

#[derive(Clone, Copy)]
pub struct Envoy {
    /// For every connected proxy, unless a panic has cost it a part.
    pub resources: Collection<ProxyId, Arc<ProxyResources>>,
    /// Those that some proxy's [`ProxyResources::assignments`] refers to.
    pub assignments: Collection<AssignmentId, Resource>,
    pub ecds: ecds::Ecds,
    pub patches: patches::Patches,
}

impl Envoy {
    pub fn declare(builder: &mut Builder, settings: &Settings, mesh: Mesh) -> Self {
        let audiences = clusters::Audiences::declare(builder, settings, mesh);
        let assignments = assignments::Assignments::declare(builder, mesh, audiences);
        let common = listeners::Common::declare(builder, settings, mesh);
        let listeners = listeners::Listeners::of_sidecars(builder, mesh, common);
        let of_routers = listeners::of_routers(builder, mesh, common);
        let selections = patches::Selections::declare(builder, mesh);
        let generators: Vec<Generator<Arc<Proxy>>> = vec![
            (clusters::declare(builder, settings, mesh, audiences), |it| {
                it.traits.is_sidecar_or_router() || it.traits.is_waypoint()
            }),
            (assignments.tables, |it| it.traits.takes_endpoints()),
            (listeners.shares, |it| it.traits.is_sidecar()),
            (
                routes::declare(builder, settings, mesh, listeners.route_names, Some(selections)),
                |it| it.traits.is_sidecar(),
            ),
            (of_routers.shares, |it| it.traits.runs_servers()),
            (routes::of_routers(builder, settings, mesh, of_routers.route_names), |it| {
                it.traits.is_router()
            }),
            (stored(listeners::of_waypoints(builder, settings, mesh, common)), |it| {
                it.traits.is_waypoint()
            }),
            (stored(name_table::declare(builder, mesh)), |it| it.traits.takes_name_table()),
            (stored(grpc::declare(builder, settings, mesh)), |it| it.traits.is_grpc),
        ];
        let (patches, resources) = patches::Patches::declare(builder, mesh, selections, generators);
        let ecds = ecds::Ecds::declare(builder, mesh, patches.extensions);
        Self { resources, assignments: assignments.all, ecds, patches }
    }

    /// Everything that a connected proxy would be sent, by type URL, less any pull secret.
    pub fn sent<'a>(
        &self,
        view: &Context<'a>,
        proxy: ProxyId,
    ) -> Vec<(&'static str, Vec<&'a Resource>)> {
        let Some(own) = view.get(self.resources, &proxy) else { return Vec::new() };
        let all = |sets: &'a [ResourceSet]| sets.iter().flat_map(|set| set.iter());
        let listeners =
            all(&own.listeners).filter(|listener| !own.omitted_listeners.contains(listener.name()));
        let listeners = Vec::from_iter(listeners);
        let extensions = self.ecds.shown(view, proxy, &listeners);
        let assignments = own.assignments.iter().flat_map(|table| table.iter());
        let assignments = assignments.filter_map(|(_, id)| view.get(self.assignments, id));
        let mut types = vec![
            (type_url::CLUSTER, all(&own.clusters).collect()),
            (type_url::ASSIGNMENT, assignments.collect()),
            (type_url::LISTENER, listeners),
            (type_url::ROUTE, all(&own.routes).collect()),
        ];
        self.patches.drop_unnamed(view, proxy, &mut types);
        types.extend(own.name_table.as_ref().map(|table| (type_url::NAME_TABLE, vec![table])));
        types.extend((!extensions.is_empty()).then_some((type_url::EXTENSION_CONFIG, extensions)));
        types
    }
}
