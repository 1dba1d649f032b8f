//! Connecting as few proxies as will show what goes wrong only in a proxy's config.

use std::collections::HashSet;
use std::sync::Arc;

use mizzen_api::ObjectKey;
use mizzen_api::networking::envoy_filter::EnvoyFilter;
use mizzen_collections::{Labels, Text};
use mizzen_inspect::injected_node;
use mizzen_mesh::Settings;
use mizzen_mesh::proxies::{ProxyClaims, ProxyId};
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use serde_json::json;

use crate::members::{Member, Members, Mode};

/// Every gateway and waypoint and one sidecar, and then more sidecars while some patch that is for
/// them has matched nothing.
pub(crate) fn connect(pipeline: &mut Pipeline, settings: &Settings, members: &Members) {
    let mut pool = Pool { settings, connected: HashSet::new(), next: 0 };
    let gateways = members.all.iter().filter(|it| matches!(it.mode, Mode::Router | Mode::Waypoint));
    let mut claims = Vec::from_iter(gateways.filter_map(|it| pool.admit(pipeline, it)));
    let mut sidecars = members.all.iter().filter(|it| it.mode == Mode::Sidecar);
    // Services are worked out only while some proxy is connected.
    claims.extend(
        sidecars.find_map(|it| pool.admit(pipeline, it)).or_else(|| bare_sidecar(settings)),
    );
    let mut share = 1;
    while !claims.is_empty() {
        let first = pool.next;
        pool.next += claims.len() as ProxyId;
        pipeline.apply_with_proxies([], (first..).zip(claims.drain(..).map(Arc::new).map(Some)));
        let view = pipeline.graph.view();
        let root = view.one(pipeline.mesh.config.root_namespace);
        let counts = pipeline.envoy.patches.counts(&view).into_iter();
        let mut idle =
            Vec::from_iter(counts.filter(|(_, it)| it.matches == 0).map(|(id, _)| id.object));
        idle.dedup();
        for key in &idle {
            let Some(filter) = view.get(pipeline.mesh.objects.envoy_filters, key) else { continue };
            let selector = selector_of(filter);
            let patched = members.selected(scope_of(key, root), &selector);
            let patched =
                patched.filter(|it| it.mode == Mode::Sidecar && filter.spec.target_refs.is_empty());
            claims.extend(patched.filter_map(|it| pool.admit(pipeline, it)).take(share));
        }
        share = share.saturating_mul(8);
    }
}

pub(crate) fn selector_of(filter: &EnvoyFilter) -> Labels {
    filter.spec.workload_selector.as_ref().map(|it| it.labels.clone()).unwrap_or_default()
}

/// The namespace that a policy is for, or none if it is for all.
pub(crate) fn scope_of<'a>(policy: &'a ObjectKey, root: &Text) -> Option<&'a Text> {
    Some(&policy.namespace).filter(|own| *own != root && !own.is_empty())
}

struct Pool<'a> {
    settings: &'a Settings,
    connected: HashSet<(Text, Labels)>,
    next: ProxyId,
}

impl Pool<'_> {
    /// Gives nothing if one of its replicas has been admitted.
    fn admit(&mut self, pipeline: &Pipeline, member: &Member) -> Option<ProxyClaims> {
        let pod = member.pod.as_ref()?;
        self.connected.insert((pod.namespace.clone(), member.labels.clone())).then_some(())?;
        let node = injected_node::of(pipeline, self.settings, &pod.to_string()).ok()?;
        node::claims(&node).ok().filter(|it| self.settings.ambient || !it.traits.is_waypoint())
    }
}

fn bare_sidecar(settings: &Settings) -> Option<ProxyClaims> {
    let id = format!("sidecar~192.0.2.1~check.default~default.svc.{}", settings.domain_suffix);
    let metadata = json!({ "NAMESPACE": "default", "CLUSTER_ID": settings.installation.cluster });
    node::claims(&mizzen_wire::json::parse(&json!({ "id": id, "metadata": metadata })).ok()?).ok()
}
