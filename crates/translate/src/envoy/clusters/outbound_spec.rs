//! Gathers everything that a service's outbound clusters are built from.

use mizzen_api::security::MtlsMode;
use mizzen_api::{Diagnostic, Proxies};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::registry::Resolution;
use mizzen_mesh::{Context, Mesh};
use mizzen_wire::envoy::config::cluster::v3::cluster::DiscoveryType;

use super::destination::{Destination, Target};
use super::settings::ClusterSettings;
use crate::envoy::assignments::{AssignmentSpec, Member, Viewer};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct OutboundSpec {
    pub(super) settings: Shared<ClusterSettings>,
    pub(super) target: Target,
    pub(super) identities: Shared<Vec<Text>>,
    /// One for each of the target's destinations.
    pub(super) backings: Box<[Backing]>,
}

/// What the endpoints behind one cluster mean for it.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Backing {
    pub(super) accepts_mutual_tls: bool,
    pub(super) all_accept_hbone: bool,
    /// For a cluster that lists its endpoints.
    pub(super) listed: Option<Box<(AssignmentSpec, Vec<Member>)>>,
}

impl OutboundSpec {
    pub(super) fn read(
        context: &Context<'_>,
        mesh: &Mesh,
        settings: &Shared<ClusterSettings>,
        target: &Target,
        viewer: &Viewer,
    ) -> Self {
        let service = &target.service;
        let mode = mesh.mtls.inherited(context, &service.namespace).inherited_mode();
        let backing = |destination: Destination<'_>| {
            // Without a choice of socket for each endpoint, one that has no proxy decides for all.
            let is_blind =
                service.resolution == Resolution::Passthrough || destination.asks_for_passthrough();
            let port = destination.port;
            Backing {
                accepts_mutual_tls: settings.automatic_mtls
                    && !service.is_mesh_external
                    && mode != MtlsMode::Disable
                    && (!is_blind || mesh.reach.has_proxy.holds_for_all(context, service, port)),
                all_accept_hbone: destination.subset.is_none()
                    && !settings.proxy.sight.relays
                    && mesh.reach.accepts_hbone.holds_for_all(context, service, port),
                listed: destination
                    .uses_dns(&settings.proxy)
                    .then(|| Box::new(listed(context, mesh, settings, &destination, viewer))),
            }
        };
        Self {
            settings: settings.clone(),
            target: target.clone(),
            identities: mesh.registry.identities(context, service),
            backings: target.destinations(&settings.proxy).map(backing).collect(),
        }
    }
}

fn listed(
    context: &Context<'_>,
    mesh: &Mesh,
    settings: &ClusterSettings,
    destination: &Destination<'_>,
    viewer: &Viewer,
) -> (AssignmentSpec, Vec<Member>) {
    let Destination { service, port, subset, .. } = *destination;
    let mut spec = AssignmentSpec::new(context, mesh, destination, &settings.proxy.sight, viewer);
    let is_plain = subset.is_none() && destination.served.is_none() && !settings.proxy.sight.relays;
    if let Some(preference) = spec.preference.as_mut().filter(|_| !is_plain) {
        // istiod applies failoverPriority only to the ordinary cluster of the whole host.
        preference.labels.clear();
    }
    let endpoints = mesh.registry.endpoints_of_port(context, service, port);
    let mut members = spec.choose(context, mesh, mesh.networks.named, endpoints);
    if destination.discovery(&settings.proxy) == DiscoveryType::LogicalDns {
        let had_any = !members.is_empty();
        members.retain(|member| member.is_listed && spec.has_share_for(member));
        if had_any && members.len() != 1 {
            let message = match members.is_empty() {
                true => "Envoy needs one endpoint under this resolution, and none is in its reach",
                false => {
                    "Envoy takes only one endpoint under this resolution, so it is sent the first"
                }
            };
            context.report(
                Diagnostic::departure(service.origin.clone(), "spec.resolution", message)
                    .only_for(Proxies::Envoy),
            );
            members.truncate(1);
        }
    }
    (spec, members)
}
