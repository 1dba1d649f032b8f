//! Telling the differences that Mizzen makes on purpose in an Envoy's or gRPC client's resources.
//!
//! A departure of a policy or a Sidecar counts only if the proxy's resources were derived from that
//! object. Any other counts only in the resources, or the virtual hosts, that mention its object or
//! one of its hosts. Each reaches only the types that its object can shape.

use mizzen_api::{Diagnostic, Proxies, Subject};
use mizzen_mesh::proxies::ProxyId;
use mizzen_translate::Pipeline;

use super::consequences::mark_consequences;
use super::departure::Departure;
use super::marks::marks;
use super::patches::{mark_twice_patched, patched_types};
use super::proxyless::mark_for_grpc;
use super::routers::Reach;
use super::surroundings::{Surroundings, place};
use crate::{Difference, Dump};

/// `dumps` are ours and theirs, as they were compared for `proxy`.
pub(crate) fn mark_intended_for_envoy(
    pipeline: &Pipeline,
    proxy: ProxyId,
    dumps: [&Dump; 2],
    differences: &mut [Difference],
) {
    mark_twice_patched(pipeline, proxy, differences);
    if pipeline.graph.view().get(pipeline.mesh.proxies.grpc, &proxy).is_some() {
        mark_for_grpc(dumps[1], differences);
    }
    let departs =
        |diagnostic: &&Diagnostic| diagnostic.departs && diagnostic.concerns(Proxies::Envoy);
    let mut departing = pipeline.graph.diagnostics().filter(departs).peekable();
    if differences.is_empty() || departing.peek().is_none() {
        return;
    }
    let origins = pipeline.graph.origins(pipeline.envoy.resources, &proxy);
    let is_for_router = pipeline.graph.view().get(pipeline.mesh.proxies.routers, &proxy).is_some();
    let is_for_waypoint =
        pipeline.graph.view().get(pipeline.mesh.proxies.waypoints, &proxy).is_some();
    let departures = Vec::from_iter(departing.filter_map(|diagnostic| {
        let Subject::Object(object) = &diagnostic.subject else { return None };
        let is_origin = origins.iter().any(|origin| {
            origin.input == object.kind.info().name && origin.key() == Some(&object.key)
        });
        let marks = marks(pipeline, object);
        Some(Departure {
            diagnostic,
            kind: object.kind,
            is_origin,
            is_for_router,
            is_for_waypoint,
            on_router: Reach::of(pipeline, proxy, object, diagnostic),
            patched_types: patched_types(pipeline, proxy, object, diagnostic),
            marks,
        })
    }));
    for group in differences.chunk_by_mut(|left, right| place(left) == place(right)) {
        let surroundings = Surroundings::of(&group[0], dumps);
        for difference in group {
            let reaches = |departure: &&Departure<'_>| departure.reaches(difference, &surroundings);
            let departure = departures.iter().find(reaches);
            let reason = departure.map(|departure| departure.diagnostic.to_string());
            difference.intended = reason.or(difference.intended.take());
        }
    }
    mark_consequences(differences);
}
