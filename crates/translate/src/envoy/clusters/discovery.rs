//! How a service's cluster finds its endpoints, and chooses among them.

use mizzen_api::Duration;
use mizzen_api::networking::LoadBalancer;
use mizzen_mesh::proxies::IpMode;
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
use mizzen_wire::pack;

use super::client_tls::Choice;
use super::destination::Destination;
use super::draft::Draft;
use super::outbound_spec::Backing;
use super::settings::ClusterSettings;
use crate::envoy::assignments::{LocalityPolicy, keeps_unhealthy};
use crate::envoy::naming;
use crate::envoy::values::{self, duration};

const DNS_JITTER: Duration = Duration::from_millis(100);
const QUERIES_PER_DNS_SOCKET: u32 = 100;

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
