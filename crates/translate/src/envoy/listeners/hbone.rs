//! The listeners that open HBONE tunnels, end them, and take the traffic that comes out.

use std::net::IpAddr;

use mizzen_api::Duration;
use mizzen_api::mesh_config::ClientCertDetails;
use mizzen_api::security::MtlsMode;
use mizzen_collections::{Shared, Text};
use mizzen_mesh::policies::MeshTls;
use mizzen_mesh::proxies::VersionBand;
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::core::v3::{Http2ProtocolOptions, KeepaliveSettings, TrafficDirection, TransportSocket};
use mizzen_wire::envoy::config::listener::v3::listener::ListenerSpecifier;
use mizzen_wire::envoy::config::listener::v3::{Filter, FilterChain, FilterChainMatch, Listener};
use mizzen_wire::envoy::config::route::v3::route_action::{ClusterSpecifier, UpgradeConfig};
use mizzen_wire::envoy::config::route::v3::{
    Route, RouteAction, RouteConfiguration, RouteMatch, VirtualHost, route, route_match,
};
use mizzen_wire::envoy::extensions::filters::common::set_filter_state::v3::FilterStateValue;
use mizzen_wire::envoy::extensions::filters::common::set_filter_state::v3::filter_state_value::{
    Key, SharedWithUpstream, Value,
};
use mizzen_wire::envoy::extensions::filters::http::set_filter_state::v3 as set_filter_state;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::RouteSpecifier;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::{HttpConnectionManager, HttpFilter};
use mizzen_wire::envoy::extensions::filters::network::set_filter_state::v3 as on_connection;
use mizzen_wire::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use mizzen_wire::envoy::extensions::filters::network::tcp_proxy::v3::tcp_proxy::TunnelingConfig;
use prost::Message;

use super::inbound::Inbound;
use super::lanes::{self, Handling, Lane};
use super::options::Options;
use super::splice::{self, Opening};
use super::{connection_manager, socket, tcp_proxy};
use crate::envoy::filters::istio::{self, Direction};
use crate::envoy::naming::{CONNECT_ORIGINATE, HBONE_PORT, MAIN_INTERNAL};
use crate::envoy::security::Peer;
use crate::envoy::telemetry::access_log::Logger;
use crate::envoy::tls::downstream::{self, OwnCertificate};
use crate::envoy::values::{self, duration, overwriting_header, substitution};
use crate::envoy::{filters, tls};

const TERMINATE: &str = "connect_terminate";
/// The filter state from which a listener behind a tunnel takes its original destination.
pub(super) const TUNNEL_DESTINATION: &str = "envoy.filters.listener.original_dst.local_ip";
/// The filter state that holds what a tunnel asked for, as it was written.
pub(super) const TUNNEL_AUTHORITY: &str = "io.istio.connect_authority";

pub(super) fn originating(options: &Shared<Options>) -> Resource {
    let tunnel =
        TunnelingConfig { hostname: "%DOWNSTREAM_LOCAL_ADDRESS%".into(), ..Default::default() };
    with_cluster(opening(CONNECT_ORIGINATE, options, tunnel, options.mesh.baggage))
}

/// A listener that opens a tunnel for each connection, through the cluster of its own name.
pub(super) fn opening(
    name: &str,
    options: &Options,
    mut tunnel: TunnelingConfig,
    has_baggage: bool,
) -> Listener {
    let mut filters =
        Vec::from_iter(istio::tunnel_server(options.extensions).filter(|_| has_baggage));
    if !filters.is_empty() {
        tunnel.propagate_response_headers = true;
        tunnel
            .headers_to_add
            .push(overwriting_header("baggage", "%FILTER_STATE(io.istio.baggage:PLAIN)%"));
    }
    filters.push(tcp_proxy::filter(&TcpProxy {
        tunneling_config: Some(tunnel),
        access_log: options.reporting.access_logs(Logger::TunnelClient),
        ..tcp_proxy::bare(name)
    }));
    Listener {
        use_original_dst: Some(false.into()),
        filter_chains: vec![FilterChain { filters, ..Default::default() }],
        ..internal(name, options)
    }
}

/// Encodes what [`opening`] gives.
pub(super) fn with_cluster(listener: Listener) -> Resource {
    let name = Text::from(listener.name.as_str());
    Resource::new(name.clone(), listener.encode_to_vec().into(), [name].into())
}

/// `guards` judge each request for a tunnel, and `last` sees those that pass.
pub(super) fn terminating(
    options: &Options,
    mesh: &MeshTls,
    guards: Vec<HttpFilter>,
    last: Option<HttpFilter>,
) -> Resource {
    let traits = &options.traits;
    let own = OwnCertificate {
        files: &traits.server_certificate,
        sockets: tls::SecretSockets::of(traits),
    };
    let context = downstream::context(downstream::tunnel(mesh, own, None), true);
    let mut manager = connect_manager(options, last);
    manager.http_filters.splice(..0, guards);
    let chain = FilterChain {
        name: "default".into(),
        transport_socket: Some(TransportSocket { name: "tls".into(), ..tls::socket(&context) }),
        filters: vec![filters::network(connection_manager::FILTER_NAME, &manager)],
        ..Default::default()
    };
    let listener = Listener {
        filter_chains: vec![chain],
        // A few long connections carry all the traffic.
        connection_balance_config: Some(socket::exact_balance()),
        access_log: options.reporting.access_logs(Logger::Listener),
        ..socket::listener(TERMINATE, &socket::wildcards(options.traits.ip_mode), HBONE_PORT)
    };
    Resource::new(TERMINATE.into(), listener.encode_to_vec().into(), [MAIN_INTERNAL.into()].into())
}

/// The listener for what comes out of tunnels, short of the pod's addresses. Its chains match only
/// those, or a tunnel could reach any address through the pod.
#[derive(Debug, PartialEq)]
pub(super) struct Interior {
    settings: Resource,
    chains: Vec<(FilterChainMatch, Resource)>,
}

impl Interior {
    pub(super) fn new(inbound: &Inbound) -> Self {
        let guards = inbound.guards(Peer::Tunnelled);
        // The tunnel is the mutual TLS, so no port's mode has a say.
        let ports =
            inbound.ports.iter().filter(|port| port.declared.is_some() || port.number.is_none());
        let mut chains = Vec::new();
        for port in ports.clone() {
            let lanes = Lane::all(Handling::of(port.protocol), MtlsMode::Disable);
            chains.extend(lanes.into_iter().map(|lane| inbound.chain(port, lane, &guards)));
        }
        let mut listener = Listener {
            traffic_direction: TrafficDirection::Inbound.into(),
            continue_on_listener_filters_timeout: true,
            ..internal(MAIN_INTERNAL, &inbound.options)
        };
        listener.listener_filters.extend(lanes::inspectors(&chains));
        let split = |mut chain: FilterChain| {
            let mut condition = chain.filter_chain_match.take().unwrap_or_default();
            condition.transport_protocol.clear();
            (condition, Resource::encode(Text::default(), &chain))
        };
        let clusters = ports.map(|port| port.cluster()).collect();
        Self {
            settings: Resource::new(Text::default(), listener.encode_to_vec().into(), clusters),
            chains: chains.into_iter().map(split).collect(),
        }
    }

    pub(super) fn at(&self, addresses: &[IpAddr]) -> Resource {
        let mut prefix_ranges = Vec::new();
        for range in addresses.iter().map(|&address| values::range(address.into())) {
            if !prefix_ranges.contains(&range) {
                prefix_ranges.push(range);
            }
        }
        let mut parts = vec![self.settings.clone()];
        for (condition, rest) in &self.chains {
            let condition =
                FilterChainMatch { prefix_ranges: prefix_ranges.clone(), ..condition.clone() };
            let own = FilterChain { filter_chain_match: Some(condition), ..Default::default() };
            let opening = Opening::new(&own, splice::length(rest))
                .inside(splice::LISTENER_FILTER_CHAINS, &());
            parts.extend([opening.into_part(), rest.clone()]);
        }
        Resource::assemble(MAIN_INTERNAL.into(), &(), parts.into())
    }
}

pub(super) fn internal(name: &str, options: &Options) -> Listener {
    Listener {
        name: name.into(),
        listener_specifier: Some(ListenerSpecifier::InternalListener(Default::default())),
        listener_filters: vec![filters::original_destination()],
        access_log: options.reporting.access_logs(Logger::Listener),
        ..Default::default()
    }
}

fn connect_manager(options: &Options, last: Option<HttpFilter>) -> HttpConnectionManager {
    let keepalive = KeepaliveSettings {
        interval: Some(duration(Duration::from_seconds(10))),
        timeout: Some(duration(Duration::from_seconds(20))),
        ..Default::default()
    };
    let mut http_filters =
        Vec::from_iter(istio::tunnel_client(options.traits.extensions, options.mesh.baggage));
    http_filters.push(note_tunnel(options));
    http_filters.extend(last);
    http_filters.push(filters::router(options.config.proxy_headers.envoy_debug_headers.disabled));
    HttpConnectionManager {
        stat_prefix: TERMINATE.into(),
        route_specifier: Some(RouteSpecifier::RouteConfig(connect_routes())),
        http_filters,
        upgrade_configs: vec![connection_manager::upgrade("CONNECT")],
        http2_protocol_options: Some(Http2ProtocolOptions {
            allow_connect: true,
            max_concurrent_streams: Some(100.into()),
            connection_keepalive: Some(keepalive),
            ..Default::default()
        }),
        access_log: options.reporting.access_logs(Logger::TunnelServer),
        ..connection_manager::base(options, Direction::Inbound, ClientCertDetails::default())
    }
}

fn connect_routes() -> RouteConfiguration {
    let action = RouteAction {
        cluster_specifier: Some(ClusterSpecifier::Cluster(MAIN_INTERNAL.into())),
        upgrade_configs: vec![UpgradeConfig {
            upgrade_type: "CONNECT".into(),
            connect_config: Some(Default::default()),
            ..Default::default()
        }],
        ..Default::default()
    };
    let connect = route_match::PathSpecifier::ConnectMatcher(Default::default());
    let route = Route {
        r#match: Some(RouteMatch { path_specifier: Some(connect), ..Default::default() }),
        action: Some(route::Action::Route(action)),
        ..Default::default()
    };
    let host = VirtualHost {
        name: "default".into(),
        domains: vec!["*".into()],
        routes: vec![route],
        ..Default::default()
    };
    RouteConfiguration { name: "default".into(), virtual_hosts: vec![host], ..Default::default() }
}

/// Hands the tunnel's addresses and identities to the interior, whose policies read them.
fn note_tunnel(options: &Options) -> HttpFilter {
    let text = text_factory(options);
    let notes = [
        (TUNNEL_DESTINATION, "", "%REQ(:AUTHORITY)%"),
        (TUNNEL_AUTHORITY, text, "%REQ(:AUTHORITY)%"),
        ("envoy.filters.listener.original_dst.remote_ip", "", "%DOWNSTREAM_REMOTE_ADDRESS%"),
        ("io.istio.peer_principal", text, "%DOWNSTREAM_PEER_URI_SAN%"),
        ("io.istio.local_principal", text, "%DOWNSTREAM_LOCAL_URI_SAN%"),
    ];
    let once = |(key, factory, format)| note(key, factory, format, SharedWithUpstream::Once);
    let mut config = set_filter_state::Config::default();
    config.on_request_headers.extend(notes.map(once));
    filters::http("connect_authority", &config)
}

/// What makes filter state of a text. A hashable one keeps different peers in different pools.
pub(super) fn text_factory(options: &Options) -> &'static str {
    match options.traits.version >= VersionBand::V1_29_2 {
        false => "envoy.string",
        true if options.extensions.hashable_string => "istio.hashable_string",
        true => "envoy.hashable_string",
    }
}

pub(super) fn note(
    key: &str,
    factory: &str,
    format: &str,
    sharing: SharedWithUpstream,
) -> FilterStateValue {
    FilterStateValue {
        key: Some(Key::ObjectKey(key.into())),
        factory_key: factory.into(),
        value: Some(Value::FormatString(substitution(format))),
        shared_with_upstream: sharing.into(),
        ..Default::default()
    }
}

/// Sets filter state for each new connection.
pub(super) fn noting(name: &str, notes: Vec<FilterStateValue>) -> Filter {
    let mut config = on_connection::Config::default();
    config.on_new_connection.extend(notes);
    filters::network(name, &config)
}
