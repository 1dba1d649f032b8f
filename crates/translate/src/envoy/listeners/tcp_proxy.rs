//! The filters that carry a connection on without reading it as HTTP.

use mizzen_api::networking::{TrafficPolicy, Tunnel};
use mizzen_api::{Duration, Protocol};
use mizzen_collections::Text;
use mizzen_mesh::destination_rules::Rule;
use mizzen_wire::envoy::config::listener::v3::Filter;
use mizzen_wire::envoy::extensions::filters::network::mongo_proxy::v3::MongoProxy;
use mizzen_wire::envoy::extensions::filters::network::sni_dynamic_forward_proxy::v3 as by_sni;
use mizzen_wire::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use mizzen_wire::envoy::extensions::filters::network::tcp_proxy::v3::tcp_proxy::weighted_cluster::ClusterWeight;
use mizzen_wire::envoy::extensions::filters::network::tcp_proxy::v3::tcp_proxy::{
    ClusterSpecifier, TunnelingConfig, WeightedCluster,
};
use mizzen_wire::envoy::r#type::v3::{HashPolicy, hash_policy};

use super::options::Options;
use crate::envoy::filters;
use crate::envoy::filters::istio::Direction;
use crate::envoy::naming::BLACK_HOLE;
use crate::envoy::telemetry::access_log::Logger;
use crate::envoy::values::{dns_cache, duration};

/// Where a filter chain sends its connections, and how.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Forwarding {
    pub upstream: Upstream,
    pub stat_prefix: Text,
    pub decodes_mongo: bool,
    pub tuning: Tuning,
    pub dynamic: Option<Dynamic>,
}

/// A wildcard whose hosts are resolved as server names ask for them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Dynamic {
    pub host: Text,
    pub port: u16,
    /// That of its ServiceEntry.
    pub namespace: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Upstream {
    Cluster(Text),
    Weighted(Vec<(Text, u32)>),
}

/// What a destination rule says that is up to the listener and not the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Tuning {
    idle_timeout: Option<Duration>,
    longest_connection: Option<Duration>,
    hashes_source: bool,
    tunnel: Option<Tunnel>,
}

impl Tuning {
    /// Port-level settings have no say here, and a subset's only on hashing and tunnels.
    pub(super) fn of(rule: &Rule, subset: &Text) -> Self {
        let whole = rule.traffic_policy.as_ref();
        let of_subset = (rule.subsets.iter().find(|candidate| candidate.name == *subset))
            .and_then(|subset| subset.traffic_policy.as_ref());
        let pool = whole.and_then(|policy| policy.connection_pool.as_ref()?.tcp.as_ref());
        let balancer =
            [of_subset, whole].into_iter().find_map(|policy| policy?.load_balancer.as_ref());
        let hash = balancer.and_then(|balancer| balancer.consistent_hash.as_ref());
        let tunnelling: Option<&TrafficPolicy> = if subset.is_empty() { whole } else { of_subset };
        Self {
            idle_timeout: pool
                .and_then(|pool| pool.idle_timeout)
                .filter(|span| !span.is_negative()),
            longest_connection: pool
                .and_then(|pool| pool.max_connection_duration)
                .filter(|span| *span >= Duration::from_millis(1)),
            hashes_source: hash.is_some_and(|hash| hash.use_source_ip == Some(true)),
            tunnel: tunnelling.and_then(|policy| policy.tunnel.clone()),
        }
    }

    pub(super) fn without_tunnel(self) -> Self {
        Self { tunnel: None, ..self }
    }
}

impl Forwarding {
    /// `stat_name` is what mesh config would have its statistics called, or empty.
    pub(super) fn to_cluster(cluster: Text, stat_name: Text, protocol: Protocol) -> Self {
        Self {
            stat_prefix: if stat_name.is_empty() { cluster.clone() } else { stat_name },
            upstream: Upstream::Cluster(cluster),
            decodes_mongo: protocol == Protocol::Mongo,
            tuning: Tuning::default(),
            dynamic: None,
        }
    }

    pub(super) fn plain(cluster: Text) -> Self {
        Self::to_cluster(cluster, Text::default(), Protocol::Tcp)
    }

    pub(super) fn clusters(&self) -> Vec<Text> {
        match &self.upstream {
            Upstream::Cluster(name) => vec![name.clone()],
            Upstream::Weighted(shares) => shares.iter().map(|(name, _)| name.clone()).collect(),
        }
    }

    /// The filters that follow those for metadata exchange and security.
    pub(super) fn filters(&self, options: &Options, direction: Direction) -> Vec<Filter> {
        let mut chain = Vec::from_iter(options.tcp_stats(direction));
        chain.extend(self.carriers(options));
        chain
    }

    /// The same, less the one that counts.
    pub(super) fn carriers(&self, options: &Options) -> Vec<Filter> {
        let mut chain = Vec::new();
        if let Some(Dynamic { host, port, .. }) = &self.dynamic {
            let config = by_sni::FilterConfig {
                dns_cache_config: Some(dns_cache(host)),
                port_specifier: Some(by_sni::filter_config::PortSpecifier::PortValue(
                    (*port).into(),
                )),
                ..Default::default()
            };
            chain.push(filters::network(
                "envoy.extensions.filters.network.sni_dynamic_forward_proxy",
                &config,
            ));
        }
        if self.decodes_mongo {
            let config =
                MongoProxy { stat_prefix: self.stat_prefix.to_string(), ..Default::default() };
            chain.push(filters::network("envoy.filters.network.mongo_proxy", &config));
        }
        chain.push(filter(&self.proxy(options)));
        chain
    }

    fn proxy(&self, options: &Options) -> TcpProxy {
        let share = |(name, weight): &(Text, u32)| ClusterWeight {
            name: name.into(),
            weight: *weight,
            metadata_match: None,
        };
        let clusters = match &self.upstream {
            Upstream::Cluster(name) => ClusterSpecifier::Cluster(name.into()),
            Upstream::Weighted(shares) => ClusterSpecifier::WeightedClusters(WeightedCluster {
                clusters: shares.iter().map(share).collect(),
            }),
        };
        let by_source = HashPolicy {
            policy_specifier: Some(hash_policy::PolicySpecifier::SourceIp(Default::default())),
        };
        let tuning = &self.tuning;
        TcpProxy {
            stat_prefix: self.stat_prefix.to_string(),
            cluster_specifier: Some(clusters),
            idle_timeout: tuning.idle_timeout.or_else(|| options.idle_timeout()).map(duration),
            max_downstream_connection_duration: tuning.longest_connection.map(duration),
            hash_policy: Vec::from_iter(tuning.hashes_source.then_some(by_source)),
            tunneling_config: tuning.tunnel.as_ref().map(tunnelling),
            access_log: options.reporting.access_logs(Logger::Tcp),
            ..Default::default()
        }
    }
}

fn tunnelling(Tunnel { protocol, target_host, target_port }: &Tunnel) -> TunnelingConfig {
    // Envoy reads the name as a format.
    let host = target_host.replace('%', "%%");
    let hostname = match host.contains(':') {
        true => format!("[{host}]:{target_port}"),
        false => format!("{host}:{target_port}"),
    };
    TunnelingConfig { hostname, use_post: *protocol == "POST", ..Default::default() }
}

/// A proxy to `cluster` with no timeouts or logs.
pub(super) fn bare(cluster: &str) -> TcpProxy {
    TcpProxy {
        stat_prefix: cluster.into(),
        cluster_specifier: Some(ClusterSpecifier::Cluster(cluster.into())),
        ..Default::default()
    }
}

pub(super) fn filter(proxy: &TcpProxy) -> Filter {
    filters::network("envoy.filters.network.tcp_proxy", proxy)
}

/// Counts a connection and closes it.
pub(super) fn black_hole(options: &Options, direction: Direction) -> impl Iterator<Item = Filter> {
    options.tcp_stats(direction).chain([filter(&bare(BLACK_HOLE))])
}
