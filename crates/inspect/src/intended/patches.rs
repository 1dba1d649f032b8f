//! Where the departure of an EnvoyFilter's patch can show.

use mizzen_api::networking::envoy_filter::{ApplyTo, ConfigPatch, PatchContext};
use mizzen_api::{Diagnostic, Kind, ObjectRef};
use mizzen_mesh::proxies::ProxyId;
use mizzen_translate::Pipeline;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, EXTENSION_CONFIG, LISTENER, ROUTE};

use crate::Difference;

/// istiod builds the table `host:port` from the virtual host that it has just patched in the table
/// `port`, unless that came from its cache.
pub(super) fn mark_twice_patched(
    pipeline: &Pipeline,
    proxy: ProxyId,
    differences: &mut [Difference],
) {
    let (view, mesh) = (pipeline.graph.view(), &pipeline.mesh);
    let Some(sidecar) = view.get(mesh.proxies.sidecars, &proxy) else { return };
    let own = mesh.envoy_filters.of(&view, sidecar);
    let Some((key, _)) = own.iter().find(|(_, filter)| filter.spec.patches.iter().any(edits_hosts))
    else {
        return;
    };
    let tables = view.get(pipeline.envoy.resources, &proxy).map_or(&[][..], |it| &it.routes);
    for difference in differences.iter_mut().filter(|it| it.type_url == ROUTE) {
        let port = difference.name.rsplit_once(':').map(|(_, port)| port);
        if port.is_some_and(|port| tables.iter().any(|set| set.get(port).is_some())) {
            let object = key.of_kind(Kind::EnvoyFilter);
            let reason = format!("{object}: istiod may patch a host that two tables hold twice");
            difference.intended = Some(reason);
        }
    }
}

fn edits_hosts(patch: &ConfigPatch) -> bool {
    matches!(patch.apply_to, ApplyTo::VirtualHost | ApplyTo::HttpRoute)
        && matches!(patch.condition.context, PatchContext::Any | PatchContext::SidecarOutbound)
}

/// Whole types, since a patch that makes istiod fail costs it the others for that type too.
pub(super) fn patched_types(
    pipeline: &Pipeline,
    proxy: ProxyId,
    object: &ObjectRef,
    diagnostic: &Diagnostic,
) -> &'static [&'static str] {
    let apply_to = || {
        let (position, _) =
            diagnostic.field.strip_prefix("spec.configPatches[")?.split_once(']')?;
        let (view, mesh) = (pipeline.graph.view(), &pipeline.mesh);
        let own = mesh.envoy_filters.of(&view, view.get(mesh.proxies.all, &proxy)?);
        let (_, filter) = own.into_iter().find(|(key, _)| *key == object.key)?;
        Some(filter.spec.patches.get(position.parse::<usize>().ok()?)?.apply_to)
    };
    match apply_to().filter(|_| object.kind == Kind::EnvoyFilter) {
        None => &[],
        Some(ApplyTo::Cluster) => &[CLUSTER, ASSIGNMENT],
        Some(ApplyTo::ExtensionConfig) => &[EXTENSION_CONFIG],
        // Inbound listeners hold routes, and listeners name the tables and configs to be sent.
        Some(_) => &[LISTENER, ROUTE, EXTENSION_CONFIG],
    }
}
