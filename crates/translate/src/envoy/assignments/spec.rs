//! One view of one cluster's endpoints, and which endpoints are in it.

use std::net::IpAddr;

use mizzen_api::names::label;
use mizzen_api::networking::{ClientTlsMode, LocalityBalancing};
use mizzen_collections::{Labels, Shared, Text};
use mizzen_mesh::networks::Entrances;
use mizzen_mesh::proxies::ProxyTraits;
use mizzen_mesh::registry::{Endpoint, Health, Service};
use mizzen_mesh::services::{Balancing, ServiceKey};
use mizzen_mesh::{Context, Mesh};

use super::crossing::Vantage;
use super::detour::Way;
use super::locality::{LocalityPolicy, Preference};
use super::viewer::{Needs, Viewer};
use crate::envoy::clusters::Destination;

/// All of a proxy's traits that its endpoints depend on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Sight {
    cluster: Text,
    /// With any, the only networks that it sees.
    networks: Vec<Text>,
    /// Absent while no network has a gateway, so that more proxies share their endpoints.
    pub(super) vantage: Option<Vantage>,
    pub(super) tunnels: bool,
    pub(super) is_grpc: bool,
    /// Whether it passes on the tunnels of other networks, and opens none.
    pub(super) is_east_west: bool,
    /// Whether the services that ambient mode knows keep to its cluster, unless they are global.
    heeds_scopes: bool,
    /// Whether it passes on the TLS of others, and so must see only endpoints that ask for a certificate.
    pub relays: bool,
}

impl Sight {
    pub fn of(context: &Context<'_>, mesh: &Mesh, traits: &ProxyTraits) -> Self {
        let vantage = Vantage::of(traits);
        Self {
            cluster: traits.cluster.clone(),
            networks: traits.network_view.clone(),
            vantage: (vantage.tunnels() || *context.one(mesh.networks.named.exist))
                .then_some(vantage),
            tunnels: !traits.is_grpc && !traits.never_sends_hbone,
            is_grpc: traits.is_grpc,
            is_east_west: traits.passage.is_east_west,
            heeds_scopes: traits.passage.crossing.is_some(),
            relays: false,
        }
    }

    pub fn for_relays(&self) -> Self {
        Self { relays: true, ..self.clone() }
    }
}

/// Everything but the endpoints that a load assignment is built from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AssignmentSpec {
    pub name: Text,
    pub(super) service: ServiceKey,
    pub(super) port_name: Text,
    pub(super) subset: Option<Labels>,
    /// What a rule says of mutual TLS. It overrules the endpoints' own policies.
    pub(super) mutual_tls: Option<bool>,
    pub(super) keeps_unhealthy: bool,
    pub(super) keeps_draining: bool,
    pub(super) is_cluster_local: bool,
    pub(super) only_node: Option<Text>,
    pub(super) sight: Shared<Sight>,
    pub(crate) preference: Option<Box<Preference>>,
    pub(super) way: Option<Shared<Way>>,
}

/// An endpoint that is in a view.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pub(super) endpoint: Endpoint,
    pub(super) port: u16,
    pub(super) uses_mutual_tls: bool,
    pub(super) weight: u32,
    /// One that is not, being behind a gateway or out of reach, leaves only its locality.
    pub is_listed: bool,
    /// Whether it is a gateway that takes a tunnel within a tunnel.
    pub(super) is_nested: bool,
}

impl Member {
    /// Whether both ends will use the mesh's TLS.
    pub(super) fn is_mutual(&self) -> bool {
        self.uses_mutual_tls && self.endpoint.workload.accepts_istio_mtls()
    }
}

/// Envoy must see a service's unready endpoints to know when to leave the nearest ones.
pub fn keeps_unhealthy(service: &Service) -> bool {
    service.distribution != Balancing::Anywhere
}

impl AssignmentSpec {
    /// Notes what [`new`](Self::new) will read of its viewer.
    pub fn add_needs(
        destination: &Destination<'_>,
        mesh_balancing: &Shared<LocalityBalancing>,
        needs: &mut Needs,
    ) {
        needs.node |= destination.service.is_node_local;
        if let Some(policy) = LocalityPolicy::of(destination, mesh_balancing) {
            policy.add_needs(needs);
        }
        if let Some(seen) = destination.as_seen() {
            Self::add_needs(&seen, mesh_balancing, needs);
        }
    }

    pub fn new(
        context: &Context<'_>,
        mesh: &Mesh,
        destination: &Destination<'_>,
        sight: &Shared<Sight>,
        viewer: &Viewer,
    ) -> Self {
        let Destination { service, rule, port, subset, served, .. } = *destination;
        // A waypoint's cluster that lists its endpoints lists them all, whatever the rule says.
        let (rule, subset) = if served.is_some() { (None, None) } else { (rule, subset) };
        let locality =
            LocalityPolicy::of(destination, context.one(mesh.config.locality_lb_setting));
        let tls_mode = rule.and_then(|rule| rule.endpoint_tls_mode(port.number, subset));
        let is_unshared =
            || context.get(mesh.services.all, &service.key()).is_some_and(|it| !it.is_global());
        Self {
            name: destination.name_in(sight),
            service: service.key(),
            port_name: port.name.clone(),
            subset: subset.map(|subset| subset.labels.clone()),
            mutual_tls: tls_mode.map(|mode| mode == ClientTlsMode::IstioMutual),
            keeps_unhealthy: keeps_unhealthy(service),
            keeps_draining: is_set(&service.labels, label::PERSISTENT_SESSION),
            is_cluster_local: service.is_node_local
                || (sight.heeds_scopes && is_unshared())
                || mesh.reach.is_cluster_local(context, &service.hostname),
            only_node: service.is_node_local.then(|| viewer.node.clone()),
            sight: sight.clone(),
            preference: locality.map(|policy| Box::new(policy.for_viewer(viewer))),
            way: served.map(|_| Shared::new(Way::FromWaypoint)),
        }
    }

    /// The endpoints to send by EDS, where Envoy resolves no names.
    pub fn members(&self, context: &Context<'_>, mesh: &Mesh) -> Vec<Member> {
        let cluster = self.is_cluster_local.then_some(&self.sight.cluster);
        let mut endpoints =
            mesh.registry.endpoints(context, &self.service, &self.port_name, cluster);
        endpoints.retain(|&(endpoint, port)| {
            port == 0 || endpoint.addresses.iter().all(|address| address.parse::<IpAddr>().is_ok())
        });
        self.choose(context, mesh, mesh.networks.resolved, endpoints)
    }

    /// Those of `endpoints` that are in this view, and the `entrances` that lead to them.
    pub fn choose(
        &self,
        context: &Context<'_>,
        mesh: &Mesh,
        entrances: Entrances,
        endpoints: Vec<(&Endpoint, u16)>,
    ) -> Vec<Member> {
        let plaintext = mesh.reach.plaintext(context, &self.service);
        let member = |(endpoint, port): (&Endpoint, u16)| {
            let mut endpoint = endpoint.clone();
            if is_set(&endpoint.workload.labels, label::DRAINING) && self.keeps(endpoint.health) {
                endpoint.health = Health::Draining;
            }
            let uses_mutual_tls = self.mutual_tls.unwrap_or_else(|| {
                endpoint.workload.accepts_istio_mtls()
                    && !plaintext.contains(&(endpoint.workload.clone(), port))
            });
            let (weight, is_kept) = (endpoint.workload.weight.max(1), self.keeps(endpoint.health));
            is_kept.then_some(Member {
                endpoint,
                port,
                uses_mutual_tls,
                weight,
                is_listed: true,
                is_nested: false,
            })
        };
        let seen = endpoints.into_iter().filter(|(endpoint, _)| self.sees(endpoint));
        let members = seen.filter_map(member).collect();
        self.across_networks(context, [entrances, mesh.networks.named], members)
    }

    fn sees(&self, Endpoint { workload, .. }: &Endpoint) -> bool {
        let Sight { cluster, networks, .. } = &*self.sight;
        self.subset.as_ref().is_none_or(|labels| workload.has_labels(labels))
            && self.only_node.as_ref().is_none_or(|node| *node == workload.node)
            && (!self.is_cluster_local || *cluster == workload.cluster)
            && (networks.is_empty()
                || workload.network.is_empty()
                || networks.contains(&workload.network))
    }

    fn keeps(&self, health: Health) -> bool {
        match health {
            Health::Unhealthy => self.keeps_unhealthy,
            Health::Draining => self.keeps_draining,
            Health::Terminating => false,
            _ => true,
        }
    }
}

fn is_set(labels: &Labels, key: &str) -> bool {
    labels.get(key).is_some_and(|value| !value.is_empty())
}
