//! A cluster in the making, and the parts that clusters of every purpose have.

use mizzen_api::networking::{RetryBudget, TcpKeepalive, TrafficPolicy};
use mizzen_api::{Duration, Kind, Percent};
use mizzen_collections::Text;
use mizzen_mesh::destination_rules::Rule;
use mizzen_mesh::registry::Service;
use mizzen_wire::envoy::config::cluster::v3::circuit_breakers::{Thresholds, thresholds};
use mizzen_wire::envoy::config::cluster::v3::cluster::{
    ClusterDiscoveryType, DiscoveryType, LbConfig, LbPolicy, OriginalDstLbConfig,
};
use mizzen_wire::envoy::config::cluster::v3::{
    CircuitBreakers, Cluster, Filter, UpstreamConnectionOptions,
};
use mizzen_wire::envoy::config::core::v3 as core;
use mizzen_wire::envoy::config::endpoint::v3::{ClusterLoadAssignment, LocalityLbEndpoints};
use mizzen_wire::envoy::r#type::v3 as types;
use mizzen_wire::{Resource, pack};
use prost::Message;
use serde_json::{Map, Value, json};

use super::http::Http;
use super::settings::ClusterSettings;
use crate::envoy::assignments::at_address;
use crate::envoy::filters::istio;
use crate::envoy::values::{config_path, duration, structure};

const RETRY_BUDGET_PERCENT: f64 = 20.0;
const RETRY_BUDGET_CONCURRENCY: u32 = 3;

pub(super) struct Draft {
    pub(super) cluster: Cluster,
    pub(super) http: Http,
    /// What Istio's filters and tools read, under `istio` in the metadata.
    pub(super) notes: Map<String, Value>,
}

impl Draft {
    pub(super) fn new(name: &str, discovery: DiscoveryType) -> Self {
        let cluster = Cluster { name: name.into(), ..Default::default() };
        let mut draft = Self { cluster, http: Http::default(), notes: Map::new() };
        draft.discover_by(discovery);
        draft.count_as(name);
        draft
    }

    /// A cluster with one endpoint.
    pub(super) fn fixed(name: &str, address: core::Address) -> Self {
        let mut draft = Self::new(name, DiscoveryType::Static);
        let only =
            LocalityLbEndpoints { lb_endpoints: vec![at_address(address)], ..Default::default() };
        draft.assign(vec![only]);
        draft
    }

    pub(super) fn discover_by(&mut self, discovery: DiscoveryType) {
        self.cluster.cluster_discovery_type = Some(ClusterDiscoveryType::Type(discovery.into()));
        if discovery == DiscoveryType::OriginalDst {
            self.cluster.set_lb_policy(LbPolicy::ClusterProvided);
            self.cluster.load_assignment = None;
        }
    }

    pub(super) fn discovers_by(&self, discovery: DiscoveryType) -> bool {
        self.cluster.cluster_discovery_type == Some(ClusterDiscoveryType::Type(discovery.into()))
    }

    pub(super) fn assign(&mut self, endpoints: Vec<LocalityLbEndpoints>) {
        let cluster_name = self.cluster.name.clone();
        self.cluster.load_assignment =
            Some(ClusterLoadAssignment { cluster_name, endpoints, ..Default::default() });
    }

    /// Names its statistics. The proxy's tag extraction looks for the semicolon.
    pub(super) fn count_as(&mut self, name: &str) {
        self.cluster.alt_stat_name = format!("{name};");
    }

    /// Connects to `port` of the original destination, whichever port the client asked for.
    pub(super) fn redirect_to(&mut self, port: Option<u16>) {
        self.cluster.lb_config = port.map(|port| {
            LbConfig::OriginalDstLbConfig(OriginalDstLbConfig {
                upstream_port_override: Some(u32::from(port).into()),
                ..Default::default()
            })
        });
    }

    pub(super) fn set_metadata(&mut self, filter: &str, fields: &Value) {
        let metadata = self.cluster.metadata.get_or_insert_default();
        metadata.filter_metadata.insert(filter.into(), structure(fields));
    }

    pub(super) fn note(&mut self, key: &str, value: impl Into<Value>) {
        self.notes.insert(key.into(), value.into());
    }

    pub(super) fn note_services<'a>(&mut self, services: impl IntoIterator<Item = &'a Service>) {
        let describe = |Service { hostname, name, namespace, .. }: &Service| json!({ "host": hostname, "name": name, "namespace": namespace });
        self.note("services", Value::from_iter(services.into_iter().map(describe)));
    }

    pub(super) fn note_rule(&mut self, rule: &Rule) {
        self.note("config", config_path(&rule.source.of_kind(Kind::DestinationRule)));
    }

    /// Applies the connection pool and the retry budget.
    pub(super) fn limit(&mut self, settings: &ClusterSettings, policy: &TrafficPolicy) {
        let pool = policy.connection_pool.as_deref().cloned().unwrap_or_default();
        self.http.limit(&pool);
        let (tcp, http) = (pool.tcp.unwrap_or_default(), pool.http.unwrap_or_default());
        self.connect_within(tcp.connect_timeout.unwrap_or(settings.connect_timeout));
        self.cluster.upstream_connection_options =
            keepalive([tcp.tcp_keepalive.as_ref(), settings.keepalive.as_ref()]);
        self.break_circuit_at(Thresholds {
            max_connections: Some(at_most(tcp.max_connections).into()),
            max_pending_requests: Some(at_most(http.http1_max_pending_requests).into()),
            max_requests: Some(at_most(http.http2_max_requests).into()),
            max_retries: Some(at_most(http.max_retries).into()),
            track_remaining: settings.proxy.tracks_remaining_capacity,
            retry_budget: policy.retry_budget.as_ref().map(retry_budget),
            ..Default::default()
        });
    }

    /// Lifts Envoy's default limits, which are low.
    pub(super) fn never_break_circuit(&mut self, settings: &ClusterSettings) {
        let unlimited = Some(u32::MAX.into());
        self.break_circuit_at(Thresholds {
            max_connections: unlimited,
            max_pending_requests: unlimited,
            max_requests: unlimited,
            max_retries: unlimited,
            track_remaining: settings.proxy.tracks_remaining_capacity,
            ..Default::default()
        });
    }

    fn break_circuit_at(&mut self, thresholds: Thresholds) {
        self.cluster.circuit_breakers =
            Some(CircuitBreakers { thresholds: vec![thresholds], ..Default::default() });
    }

    pub(super) fn connect_within(&mut self, timeout: Duration) {
        self.cluster.connect_timeout = Some(duration(timeout));
    }

    pub(super) fn exchange_metadata(&mut self, settings: &ClusterSettings) {
        if settings.proxy.exchanges_metadata {
            self.add_filter(istio::METADATA_EXCHANGE, &istio::tcp_exchange_config());
        }
        if self.discovers_by(DiscoveryType::Eds) {
            self.read_baggage(settings);
        }
    }

    pub(super) fn read_baggage(&mut self, settings: &ClusterSettings) {
        if settings.proxy.reads_baggage {
            self.add_filter(istio::TUNNEL_PEER_METADATA, &istio::upstream_baggage_config());
        }
    }

    fn add_filter(&mut self, name: &str, config: &impl prost::Name) {
        let typed_config = Some(pack(config));
        self.cluster.filters.push(Filter { name: name.into(), typed_config, ..Default::default() });
    }

    pub(super) fn encode(mut self) -> Resource {
        let name = Text::from(self.cluster.name.as_str());
        let assignment = self.discovers_by(DiscoveryType::Eds).then(|| name.clone());
        if !self.notes.is_empty() {
            let notes = std::mem::take(&mut self.notes).into();
            self.set_metadata("istio", &notes);
        }
        let typed_extension_protocol_options = self.http.into_options();
        let cluster = Cluster { typed_extension_protocol_options, ..self.cluster };
        Resource::new(name, cluster.encode_to_vec().into(), assignment.into_iter().collect())
    }
}

fn at_most(limit: i32) -> u32 {
    if limit > 0 { limit.cast_unsigned() } else { u32::MAX }
}

fn retry_budget(budget: &RetryBudget) -> thresholds::RetryBudget {
    let concurrency = Some(budget.min_retry_concurrency).filter(|&count| count > 0);
    thresholds::RetryBudget {
        budget_percent: Some(types::Percent {
            value: budget.percent.map_or(RETRY_BUDGET_PERCENT, Percent::get),
        }),
        min_retry_concurrency: Some(concurrency.unwrap_or(RETRY_BUDGET_CONCURRENCY).into()),
        ..Default::default()
    }
}

/// Each value comes from the first level that sets it.
fn keepalive(levels: [Option<&TcpKeepalive>; 2]) -> Option<UpstreamConnectionOptions> {
    let set = || levels.into_iter().flatten();
    set().next()?;
    let seconds = |read: fn(&TcpKeepalive) -> Option<Duration>| {
        set().find_map(read).map(|span| u32::try_from(span.seconds()).unwrap_or(u32::MAX).into())
    };
    Some(UpstreamConnectionOptions {
        tcp_keepalive: Some(core::TcpKeepalive {
            keepalive_probes: set()
                .map(|level| level.probes)
                .find(|&count| count > 0)
                .map(Into::into),
            keepalive_time: seconds(|level| level.time),
            keepalive_interval: seconds(|level| level.interval),
        }),
        ..Default::default()
    })
}
