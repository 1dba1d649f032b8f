//! The endpoints that a waypoint has for its own services, and those that lead a gateway to it.

use mizzen_collections::{Shared, Text};
use mizzen_mesh::registry::{Resolution, Service, UNSPECIFIED_ADDRESS};
use mizzen_mesh::services::ServiceKey;
use mizzen_mesh::{Context, Mesh};

use super::spec::AssignmentSpec;
use super::viewer::Viewer;
use crate::envoy::clusters::{ClusterTraits, Destination};
use crate::envoy::naming::HBONE_PORT;

/// How the endpoints of an assignment are reached.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Way {
    /// From the service's own waypoint, which tunnels wherever it can.
    FromWaypoint,
    /// They are a waypoint's pods, each of which is asked for an address and this port of the service.
    ToWaypoint(Addresses, u16),
}

/// A service's first address in each cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Addresses {
    by_cluster: Vec<(Text, Text)>,
    elsewhere: Text,
}

impl Addresses {
    fn of(service: &Service) -> Self {
        let others = service.other_addresses.iter().map(|(cluster, _)| cluster);
        let clusters = others.chain([&service.origin.key.cluster]);
        let first = |it: &Text| Some((it.clone(), service.addresses_in(it).first()?.clone()));
        Self {
            by_cluster: clusters.filter_map(first).collect(),
            elsewhere: service.default_address.clone(),
        }
    }

    pub(super) fn within(&self, cluster: &Text) -> &Text {
        self.by_cluster.iter().find(|(id, _)| id == cluster).map_or(&self.elsewhere, |(_, it)| it)
    }
}

impl AssignmentSpec {
    /// For a cluster that takes its endpoints by EDS.
    pub(super) fn discovered(
        context: &Context<'_>,
        mesh: &Mesh,
        destination: &Destination<'_>,
        traits: &ClusterTraits,
        viewer: &Viewer,
    ) -> Self {
        let sight = &traits.sight;
        let own = Self::new(context, mesh, destination, sight, viewer);
        if destination.served.is_some() {
            // A service that is not exported to its waypoint has no endpoints there. Nor has one
            // whose host name the waypoint takes for another namespace's, which is resolved by DNS.
            let seen = destination.as_seen().filter(|seen| {
                !matches!(seen.service.resolution, Resolution::Dns | Resolution::DnsRoundRobin)
            });
            let Some(seen) = seen else { return own.of_nothing() };
            let found = Self::new(context, mesh, &seen, sight, viewer);
            let mutual_tls = found.mutual_tls.filter(|_| seen.subset.is_some());
            return Self { name: own.name, way: own.way, mutual_tls, ..found };
        }
        let Destination { service, port, .. } = *destination;
        let takes_detours = traits.takes_detours() && has_address(service);
        let detour = takes_detours.then(|| context.get(mesh.detours, &service.key())).flatten();
        let Some(host) = detour else { return own };

        let way = Some(Shared::new(Way::ToWaypoint(Addresses::of(service), port.number)));
        let waypoint = mesh.scopes.gateway_service(context, &viewer.namespace, host);
        match waypoint.as_ref().and_then(|it| Some((it.key(), it.port(HBONE_PORT)?.name.clone()))) {
            Some((service, port_name)) => {
                Self { service, port_name, subset: None, preference: None, way, ..own }
            }
            // Going straight to the service would pass its policies by.
            None => own.of_nothing(),
        }
    }

    fn of_nothing(self) -> Self {
        let service = ServiceKey { namespace: Text::default(), hostname: Text::default() };
        Self { service, ..self }
    }
}

fn has_address(service: &Service) -> bool {
    !service.cluster_addresses.is_empty()
        || !service.allocated_addresses.is_empty()
        || service.default_address != UNSPECIFIED_ADDRESS
}
