//! Where the departure of an EnvoyFilter's patch can show.

use mizzen_api::networking::envoy_filter::ApplyTo;
use mizzen_api::{Diagnostic, Kind, ObjectRef};
use mizzen_mesh::proxies::ProxyId;
use mizzen_translate::Pipeline;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, EXTENSION_CONFIG, LISTENER, ROUTE};

/// Whole types, since a patch that makes istiod fail costs it the others for that type too.
pub(crate) fn patched_types(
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
