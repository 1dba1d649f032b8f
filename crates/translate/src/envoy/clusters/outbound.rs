//! The clusters through which a proxy reaches one service.

use std::sync::Arc;

use mizzen_wire::envoy::config::cluster::v3::cluster::DiscoveryType;
use mizzen_wire::{Resource, Samples};
use parking_lot::Mutex;

use super::client_tls::Choice;
use super::destination::Destination;
use super::discovery::{balance, find_endpoints, over_ads, resolve_each_request};
use super::draft::Draft;
use super::http::{Http, Version};
use super::outbound_spec::{Backing, OutboundSpec};
use crate::memo::Held;

#[derive(Clone)]
pub(super) struct ServiceClusters(pub(super) Arc<[Resource]>);

impl Held for ServiceClusters {
    fn is_held_elsewhere(&self) -> bool {
        self.0.iter().any(Resource::is_shared)
    }
}

pub(super) fn build(spec: &OutboundSpec) -> ServiceClusters {
    let (mut clusters, mut port_has_cluster) = (Vec::new(), true);
    for (destination, backing) in spec.target.destinations(&spec.settings.proxy).zip(&spec.backings)
    {
        if destination.subset.is_none() || port_has_cluster {
            let built = cluster(spec, &destination, backing);
            port_has_cluster = built.is_some() || destination.subset.is_some();
            clusters.extend(built);
        }
    }
    static SAMPLES: Mutex<Samples> = Mutex::new(Samples::new());
    ServiceClusters(clusters.into_iter().map(|it| SAMPLES.lock().condense(it)).collect())
}

/// Gives nothing for a cluster that would list no endpoints.
fn cluster(
    spec: &OutboundSpec,
    destination: &Destination<'_>,
    backing: &Backing,
) -> Option<Resource> {
    let OutboundSpec { settings, identities, .. } = spec;
    let Destination { port, policy, .. } = destination;
    if backing.listed.as_deref().is_some_and(|(_, members)| members.is_empty()) {
        return None;
    }
    if let Some((_, lane)) = destination.served {
        return Some(super::served::cluster(settings, destination, lane, backing));
    }
    let sight = &settings.proxy.sight;
    let is_dynamic = destination.is_dynamic() && !sight.relays;
    let identities = if is_dynamic { &[][..] } else { identities };
    let choice = Choice::make(&settings.proxy, destination, identities, backing.accepts_mutual_tls);
    if choice.as_ref().is_some_and(|choice| choice.is_impossible(&settings.proxy, destination)) {
        return Some(Draft::black_hole(&destination.name(), settings).encode());
    }

    let mut draft = Draft::new(&destination.name_in(sight), destination.discovery(&settings.proxy));
    if is_dynamic {
        resolve_each_request(&mut draft, destination, choice.as_ref());
    } else {
        find_endpoints(&mut draft, settings, destination, backing);
    }
    draft.http = Http::for_port(port.protocol, &settings.proxy);
    draft.http.upgrade(
        policy.connection_pool.as_deref(),
        settings.upgrades_to_http2 && port.protocol.is_http(),
    );
    draft.limit(settings, policy);
    if let Some(outliers) = &policy.outlier_detection {
        draft.detect_outliers(outliers);
    }
    if !is_dynamic {
        balance(&mut draft, settings, destination);
    }

    let is_http2 = draft.http.version == Version::Two;
    let tls = choice
        .as_ref()
        .and_then(|choice| choice.socket(settings, destination, identities, is_http2));
    draft.http.upstream = choice.as_ref().and_then(|choice| choice.names_from_requests(is_dynamic));
    draft.connect_through(choice.as_ref(), tls, &settings.proxy);
    if let Some(protocol) = policy.proxy_protocol.filter(|_| !sight.relays) {
        draft.announce_client(protocol, &settings.proxy);
    }
    if draft.discovers_by(DiscoveryType::Eds) {
        draft.cluster.eds_cluster_config = Some(over_ads(&draft.cluster.name));
    }
    draft.exchange_metadata(settings);
    describe(&mut draft, destination, backing);
    Some(draft.encode())
}

fn describe(draft: &mut Draft, destination: &Destination<'_>, backing: &Backing) {
    if let Some(subset) = destination.subset {
        draft.note("subset", subset.name.as_str());
    } else if backing.all_accept_hbone {
        draft.note("disable_mx", true);
    } else if destination.service.is_mesh_external {
        draft.note("external", true);
    }
    if let Some(rule) = destination.rule {
        draft.note_rule(rule);
    }
    if destination.policy.tls.as_ref().is_some_and(|tls| tls.originates()) {
        draft.note("alpn_override", "false");
    }
}
