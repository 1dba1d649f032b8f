//! An outbound listener: what it is made from, and its encoding.

use std::collections::BTreeMap;

use mizzen_api::{Duration, ObjectRef};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::policies::WorkloadPolicies;
use mizzen_mesh::proxies::Interception;
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::core::v3::TrafficDirection;
use mizzen_wire::envoy::config::listener::v3::{Filter, FilterChain, FilterChainMatch, Listener};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use mizzen_wire::google::protobuf::Any;
use prost::{Message, Name};

use super::condition::Condition;
use super::connection_manager::{self, HttpStyle};
use super::options::Options;
use super::socket;
use super::splice::{self, Opening};
use super::tcp_proxy::{self, Forwarding};
use crate::envoy::filters;
use crate::envoy::filters::istio::Direction;
use crate::envoy::naming::BLACK_HOLE;
use crate::envoy::plugins::Plugins;
use crate::envoy::security::{self, Peer};
use crate::envoy::telemetry::access_log::Logger;
use crate::envoy::values::{config_metadata, duration};

pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_seconds(15);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Chain {
    pub condition: Condition,
    /// The route or the service that asks for it, as a user wrote it.
    pub origin: ObjectRef,
    /// The route set that its metadata names.
    pub named: Option<ObjectRef>,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Action {
    Forward(Forwarding),
    Http { routes: Text, style: HttpStyle },
}

/// A listener whose chains Envoy can tell apart. At most one speaks HTTP, and at most one matches
/// everything.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Outbound {
    pub name: Text,
    pub addresses: Vec<Text>,
    pub port: u16,
    pub binds: bool,
    /// Each with the object that its metadata names.
    pub chains: Vec<(Condition, Option<ObjectRef>, Action)>,
    pub inspects_tls: bool,
    /// The cluster for the connections that no chain takes, if there can be any.
    pub fallback: Option<Text>,
}

/// All that the bytes of a listener depend on, short of its chain for HTTP.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Recipe {
    pub listener: Shared<Outbound>,
    pub options: Shared<Options>,
    /// For each of [`Outbound::guarded_namespaces`].
    pub policies: BTreeMap<Text, Shared<WorkloadPolicies>>,
}

impl Outbound {
    /// The name of its routes, and the style of its connection manager.
    pub(super) fn http(&self) -> Option<(&Text, &HttpStyle)> {
        self.chains.iter().find_map(|(.., action)| match action {
            Action::Http { routes, style } => Some((routes, style)),
            Action::Forward(_) => None,
        })
    }

    /// Istio holds connections to a dynamically resolved host to the policies that would select the
    /// client in its own namespace or in the host's.
    pub(super) fn guarded_namespaces(&self) -> impl Iterator<Item = &Text> {
        self.forwardings().filter_map(|it| Some(&it.dynamic.as_ref()?.namespace))
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.guarded_namespaces().next().is_some()
    }

    fn forwardings(&self) -> impl Iterator<Item = &Forwarding> {
        self.chains.iter().filter_map(|(.., action)| match action {
            Action::Forward(forwarding) => Some(forwarding),
            Action::Http { .. } => None,
        })
    }

    fn is_default(&self, condition: &Condition) -> bool {
        condition.matches_everything() && self.chains.len() > 1
    }

    fn without_chains(&self, options: &Options) -> Listener {
        let sniffs_http = self.chains.iter().any(|(condition, ..)| condition.sniffs_http);
        let inspectors = [
            (self.inspects_tls || self.is_guarded()).then(filters::tls_inspector),
            sniffs_http.then(filters::http_inspector),
        ];
        let timeout = if sniffs_http { options.mesh.detection_timeout } else { Duration::ZERO };
        Listener {
            traffic_direction: TrafficDirection::Outbound.into(),
            listener_filters: inspectors.into_iter().flatten().collect(),
            listener_filters_timeout: Some(duration(timeout)),
            continue_on_listener_filters_timeout: true,
            connection_balance_config: options
                .traits
                .balances_outbound_exactly
                .then(socket::exact_balance),
            bind_to_port: (!self.binds).then(|| false.into()),
            max_connections_to_accept_per_socket_event: self.binds.then(|| 1.into()),
            default_filter_chain: self.fallback.as_ref().map(|cluster| FilterChain {
                filter_chain_match: Some(FilterChainMatch::default()),
                ..catch_all("PassthroughFilterChain", cluster, options)
            }),
            ..socket::listener(&self.name, &self.addresses, self.port)
        }
    }
}

fn without_filters(condition: &Condition, origin: Option<&ObjectRef>) -> FilterChain {
    FilterChain {
        filter_chain_match: condition.build(),
        metadata: origin.map(config_metadata),
        transport_socket_connect_timeout: Some(duration(HANDSHAKE_TIMEOUT)),
        ..Default::default()
    }
}

/// All of a listener but its chain for HTTP.
pub(super) fn encode(Recipe { listener: spec, options, policies }: &Recipe) -> Resource {
    let mut listener = spec.without_chains(options);
    for (condition, origin, action) in &spec.chains {
        let Action::Forward(forwarding) = action else { continue };
        let mut chain = without_filters(condition, origin.as_ref());
        let policies = forwarding.dynamic.as_ref().and_then(|it| policies.get(&it.namespace));
        let guards = policies.map(|policies| security::network_filters(policies, Peer::Direct));
        chain.filters = options.plugins.on_port(spec.port).around(&guards.unwrap_or_default());
        chain.filters.extend(forwarding.filters(options, Direction::Outbound));
        match spec.is_default(condition) {
            true => listener.default_filter_chain = Some(chain),
            false => listener.filter_chains.push(chain),
        }
    }
    let clusters =
        spec.forwardings().flat_map(Forwarding::clusters).chain(spec.fallback.clone()).collect();
    Resource::new(spec.name.clone(), listener.encode_to_vec().into(), clusters)
}

/// A listener's chain for HTTP, up to the settings that its connection manager has in common with
/// the workload's others. Those take `tail_length` bytes.
pub(super) fn open_http_chain(
    (spec, plugins, tail_length): &(Shared<Outbound>, Plugins, usize),
) -> Resource {
    let opening = spec.chains.iter().find_map(|(condition, origin, action)| {
        let Action::Http { routes, .. } = action else { return None };
        let own = HttpConnectionManager {
            stat_prefix: format!("outbound_{};", spec.name),
            route_specifier: Some(connection_manager::discovered_routes(routes)),
            ..Default::default()
        };
        let config = Any { type_url: HttpConnectionManager::type_url(), ..Default::default() };
        let filter = Filter { name: connection_manager::FILTER_NAME.into(), config_type: None };
        let field = match spec.is_default(condition) {
            true => splice::LISTENER_DEFAULT_FILTER_CHAIN,
            false => splice::LISTENER_FILTER_CHAINS,
        };
        let chain = FilterChain {
            filters: plugins.filters(),
            ..without_filters(condition, origin.as_ref())
        };
        let opening = Opening::new(&own, *tail_length)
            .inside(splice::ANY_VALUE, &config)
            .inside(splice::FILTER_TYPED_CONFIG, &filter)
            .inside(splice::CHAIN_FILTERS, &chain);
        Some(opening.inside(field, &()))
    });
    opening.unwrap_or_default().into_part()
}

/// The listener that all outbound traffic is redirected to, and that hands it to the others.
pub(super) fn entrance((options, fallback): &(Shared<Options>, Text)) -> Resource {
    const NAME: &str = "virtualOutbound";
    let port = options.mesh.outbound_port;
    // Passing on a connection that was made to this very port would loop.
    let own_port = FilterChain {
        name: format!("{NAME}-blackhole"),
        filter_chain_match: Some(FilterChainMatch {
            destination_port: Some(u32::from(port).into()),
            ..Default::default()
        }),
        filters: tcp_proxy::black_hole(options, Direction::Outbound).collect(),
        ..Default::default()
    };
    let listener = Listener {
        filter_chains: vec![own_port, catch_all("virtualOutbound-catchall-tcp", fallback, options)],
        use_original_dst: Some(true.into()),
        transparent: (options.traits.interception == Interception::Tproxy).then(|| true.into()),
        traffic_direction: TrafficDirection::Outbound.into(),
        max_connections_to_accept_per_socket_event: Some(1.into()),
        access_log: options.reporting.access_logs(Logger::Listener),
        ..socket::listener(NAME, &options.capture_addresses(), port)
    };
    let clusters = [BLACK_HOLE.into(), fallback.clone()];
    Resource::new(NAME.into(), listener.encode_to_vec().into(), clusters.into())
}

fn catch_all(name: &str, cluster: &Text, options: &Options) -> FilterChain {
    let filters = Forwarding::plain(cluster.clone()).filters(options, Direction::Outbound);
    FilterChain { name: name.into(), filters, ..Default::default() }
}
