//! The clusters through which a proxy reaches one service.

use std::sync::Arc;

use mizzen_api::Duration;
use mizzen_api::networking::LoadBalancer;
use mizzen_mesh::proxies::{IpMode, ProxyKind};
use mizzen_wire::envoy::config::cluster::v3::cluster::common_lb_config::{
    LocalityConfigSpecifier, LocalityWeightedLbConfig,
};
use mizzen_wire::envoy::config::cluster::v3::cluster::{
    ClusterDiscoveryType, CommonLbConfig, CustomClusterType, DiscoveryType, DnsLookupFamily,
    EdsClusterConfig, LbPolicy,
};
use mizzen_wire::envoy::config::core::v3 as core;
use mizzen_wire::envoy::extensions::clusters::dynamic_forward_proxy::v3::{
    ClusterConfig, cluster_config,
};
use mizzen_wire::envoy::extensions::network::dns_resolver::cares::v3::CaresDnsResolverConfig;
use mizzen_wire::{Resource, Samples, pack};
use parking_lot::Mutex;

use super::client_tls::Choice;
use super::destination::Destination;
use super::draft::Draft;
use super::http::{Http, Version};
use super::outbound_spec::{Backing, OutboundSpec};
use super::settings::ClusterSettings;
use crate::envoy::assignments::{LocalityPolicy, keeps_unhealthy};
use crate::envoy::naming;
use crate::envoy::values::{self, duration};
use crate::memo::Held;

const DNS_JITTER: Duration = Duration::from_millis(100);
const QUERIES_PER_DNS_SOCKET: u32 = 100;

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
    if spec.settings.proxy.kind == ProxyKind::Router {
        static SAMPLES: Mutex<Samples> = Mutex::new(Samples::new());
        return ServiceClusters(
            clusters.into_iter().map(|it| SAMPLES.lock().condense(it)).collect(),
        );
    }
    ServiceClusters(clusters.into())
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

pub(super) fn find_endpoints(
    draft: &mut Draft,
    settings: &ClusterSettings,
    destination: &Destination<'_>,
    backing: &Backing,
) {
    let Destination { service, port, .. } = *destination;
    if let Some((spec, members)) = backing.listed.as_deref() {
        draft.assign(spec.localities(members));
        resolve_names(draft, settings, service.races_connections);
    } else if draft.discovers_by(DiscoveryType::OriginalDst) {
        draft.redirect_to(port.passthrough_target);
    }
    draft.note_services([service]);
    if !settings.outbound_stat_name.is_empty() && destination.served.is_none() {
        let (pattern, subset) = (&settings.outbound_stat_name, destination.subset_name());
        draft.count_as(&naming::stat_name(
            pattern,
            &service.hostname,
            Some(service),
            subset,
            port,
            0,
        ));
    }
}

#[expect(deprecated, reason = "istiod sends these fields, and patches rely on them")]
fn resolve_names(draft: &mut Draft, settings: &ClusterSettings, races_connections: bool) {
    let cluster = &mut draft.cluster;
    cluster.set_dns_lookup_family(match settings.proxy.ip_mode {
        _ if races_connections || settings.proxy.is_dual_stack => DnsLookupFamily::All,
        IpMode::V6 => DnsLookupFamily::V6Only,
        _ => DnsLookupFamily::V4Only,
    });
    let resolver = CaresDnsResolverConfig {
        udp_max_queries: Some(QUERIES_PER_DNS_SOCKET.into()),
        ..Default::default()
    };
    cluster.typed_dns_resolver_config =
        Some(values::extension("envoy.network.dns_resolver.cares", &resolver));
    cluster.dns_jitter = Some(duration(DNS_JITTER));
    cluster.dns_refresh_rate = Some(duration(settings.dns_refresh_rate));
    cluster.respect_dns_ttl = true;
}

pub(super) fn resolve_each_request(
    draft: &mut Draft,
    destination: &Destination<'_>,
    choice: Option<&Choice>,
) {
    let cache = values::dns_cache(&destination.service.hostname);
    let config = ClusterConfig {
        cluster_implementation_specifier: Some(
            cluster_config::ClusterImplementationSpecifier::DnsCacheConfig(cache),
        ),
        // Envoy otherwise insists that TLS checks the name that each request asks for.
        allow_insecure_cluster_options: choice.is_some_and(Choice::departs_from_requests),
        ..Default::default()
    };
    draft.cluster.set_lb_policy(LbPolicy::ClusterProvided);
    draft.cluster.cluster_discovery_type =
        Some(ClusterDiscoveryType::ClusterType(CustomClusterType {
            name: "envoy.clusters.dynamic_forward_proxy".into(),
            typed_config: Some(pack(&config)),
        }));
}

pub(super) fn balance(
    draft: &mut Draft,
    settings: &ClusterSettings,
    destination: &Destination<'_>,
) {
    let Destination { service, subset, policy, .. } = destination;
    draft.balance(policy.load_balancer.as_deref().unwrap_or(&LoadBalancer::default()));
    if keeps_unhealthy(service) {
        draft.panic_below(0);
    }
    let common: &mut CommonLbConfig = draft.cluster.common_lb_config.get_or_insert_default();
    let locality = LocalityPolicy::of(destination, &settings.locality_balancing);
    if locality.is_some_and(|policy| policy.weighs_localities()) {
        common.locality_config_specifier =
            Some(LocalityConfigSpecifier::LocalityWeightedLbConfig(LocalityWeightedLbConfig {}));
    }
    if subset.is_none()
        && destination.served.is_none()
        && service.keeps_sessions()
        && !settings.proxy.sight.relays
    {
        common.override_host_status = Some(super::session_host_statuses());
    }
}

pub(super) fn over_ads(name: &str) -> EdsClusterConfig {
    let ads = core::config_source::ConfigSourceSpecifier::Ads(core::AggregatedConfigSource {});
    EdsClusterConfig {
        service_name: name.into(),
        eds_config: Some(core::ConfigSource {
            config_source_specifier: Some(ads),
            initial_fetch_timeout: Some(duration(Duration::ZERO)),
            resource_api_version: core::ApiVersion::V3.into(),
            ..Default::default()
        }),
    }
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
