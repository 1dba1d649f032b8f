//! What Envoys and gRPC clients are sent. Each generator gives every proxy its share of
//! [`ProxyResources`], built once for all the proxies that agree on what it reads.

pub mod assignments;
pub mod clusters;
pub mod grpc;
pub mod listeners;
mod name_table;
pub mod naming;
pub mod node;
pub mod filters;
pub mod routes;
pub mod security;
pub mod telemetry;
pub mod tls;
pub mod values;

use std::sync::Arc;

use mizzen_collections::Collection;
use mizzen_mesh::proxies::ProxyId;
use mizzen_mesh::{Builder, Context, Mesh, Settings};
use mizzen_wire::{AssignmentId, ProxyResources, Resource, ResourceSet, type_url};

#[derive(Clone, Copy)]
pub struct Envoy {
    /// For every connected proxy.
    pub resources: Collection<ProxyId, Arc<ProxyResources>>,
    /// Those that some proxy's [`ProxyResources::assignments`] refers to.
    pub assignments: Collection<AssignmentId, Resource>,
}

impl Envoy {
    pub fn declare(builder: &mut Builder, settings: &Settings, mesh: Mesh) -> Self {
        let audiences = clusters::Audiences::declare(builder, settings, mesh);
        let assignments = assignments::Assignments::declare(builder, mesh, audiences);
        let listeners = listeners::Listeners::declare(builder, settings, mesh);
        let generators: Vec<Collection<ProxyId, ProxyResources>> = vec![
            clusters::declare(builder, settings, mesh, audiences),
            assignments.tables,
            listeners.shares,
            routes::declare(builder, settings, mesh, listeners.route_names),
            name_table::declare(builder, mesh),
            grpc::declare(builder, settings, mesh),
        ];
        let resources = builder.map("proxy resources", mesh.proxies.all, move |context, id, _| {
            let mut whole = ProxyResources::default();
            for share in generators.iter().filter_map(|&shares| context.get(shares, id)).cloned() {
                whole.clusters.extend(share.clusters);
                whole.listeners.extend(share.listeners);
                whole.omitted_listeners.extend(share.omitted_listeners);
                whole.routes.extend(share.routes);
                whole.assignments.extend(share.assignments);
                whole.name_table = whole.name_table.or(share.name_table);
            }
            Some(Arc::new(whole))
        });
        Self { resources, assignments: assignments.all }
    }

    /// Everything that a connected proxy would be sent, by type URL.
    pub fn sent<'a>(
        &self,
        view: &Context<'a>,
        proxy: ProxyId,
    ) -> Vec<(&'static str, Vec<&'a Resource>)> {
        let Some(own) = view.get(self.resources, &proxy) else { return Vec::new() };
        let all = |sets: &'a [ResourceSet]| sets.iter().flat_map(|set| set.iter());
        let listeners =
            all(&own.listeners).filter(|listener| !own.omitted_listeners.contains(listener.name()));
        let assignments = own.assignments.iter().flat_map(|table| table.iter());
        let assignments = assignments.filter_map(|(_, id)| view.get(self.assignments, id));
        let mut types = vec![
            (type_url::CLUSTER, all(&own.clusters).collect()),
            (type_url::ASSIGNMENT, assignments.collect()),
            (type_url::LISTENER, listeners.collect()),
            (type_url::ROUTE, all(&own.routes).collect()),
        ];
        types.extend(own.name_table.as_ref().map(|table| (type_url::NAME_TABLE, vec![table])));
        types
    }
}
