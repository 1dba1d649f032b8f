//! The listeners that take a workload's traffic and enforce its policies.

use mizzen_api::security::MtlsMode;
use mizzen_collections::{Shared, Text};
use mizzen_mesh::policies::{MeshTls, WorkloadPolicies};
use mizzen_mesh::proxies::Interception;
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::core::v3::TrafficDirection;
use mizzen_wire::envoy::config::listener::v3::{Filter, FilterChain, FilterChainMatch, Listener};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::RouteSpecifier;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::{HttpConnectionManager, HttpFilter};
use prost::Message;

use super::connection_manager::{self, HttpStyle};
use super::inbound_ports::InboundPort;
use super::lanes::{self, Handling, Lane};
use super::options::Options;
use super::socket;
use super::tcp_proxy::{self, Forwarding};
use crate::envoy::filters;
use crate::envoy::filters::istio::{self, Direction};
use crate::envoy::naming::{BLACK_HOLE, INBOUND_PASSTHROUGH, inbound_cluster};
use crate::envoy::routes::inbound_table;
use crate::envoy::security::{self, Peer, Stages};
use crate::envoy::telemetry::access_log::Logger;
use crate::envoy::telemetry::tracing::Spans;
use crate::envoy::tls;
use crate::envoy::tls::downstream::{self, OwnCertificate};
use crate::envoy::values::{config_metadata, duration};

const ENTRANCE: &str = "virtualInbound";

/// All that the inbound listeners of one kind of workload are made from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Inbound {
    pub options: Shared<Options>,
    pub spans: Option<Shared<Spans>>,
    pub ports: Vec<InboundPort>,
    pub policies: Shared<WorkloadPolicies>,
    pub tls: Shared<MeshTls>,
}

/// A workload's policies as filters, built once for all its chains.
pub(super) struct Guards {
    peer: Peer,
    http: Stages<HttpFilter>,
    network: Stages<Filter>,
}

impl InboundPort {
    pub(super) fn cluster(&self) -> Text {
        match self.number.filter(|_| self.declared.is_some()) {
            Some(number) => inbound_cluster(number),
            None => INBOUND_PASSTHROUGH.into(),
        }
    }
}

impl Inbound {
    pub(super) fn listeners(&self) -> Vec<Resource> {
        let options = &self.options;
        let guards = self.guards(Peer::Direct);
        let mut listeners = Vec::new();
        let mut redirected = vec![self.own_port_chain()];
        let mut clusters = vec![BLACK_HOLE.into()];
        for port in &self.ports {
            let chains = self.chains(port, &guards);
            match port
                .number
                .zip(port.declared.as_ref().filter(|declared| !declared.bound.is_empty()))
            {
                Some((number, declared)) => {
                    let listener = socket::listener(&declared.name, &declared.bound, number);
                    listeners.push(self.finish(listener, chains, vec![port.cluster()]));
                }
                None => {
                    redirected.extend(chains);
                    clusters.push(port.cluster());
                }
            }
        }
        if options.is_intercepted() {
            let mut listener =
                socket::listener(ENTRANCE, &options.capture_addresses(), options.mesh.inbound_port);
            listener.listener_filters.push(filters::original_destination());
            if options.traits.interception == Interception::Tproxy {
                listener.listener_filters.push(filters::original_source());
                listener.transparent = Some(true.into());
            }
            listeners.push(self.finish(listener, redirected, clusters));
        }
        listeners
    }

    pub(super) fn guards(&self, peer: Peer) -> Guards {
        Guards {
            peer,
            http: security::http_filters(&self.policies, peer),
            network: security::network_filters(&self.policies, peer),
        }
    }

    pub(super) fn certificate(&self) -> OwnCertificate<'_> {
        let traits = &self.options.traits;
        OwnCertificate {
            files: &traits.server_certificate,
            sockets: tls::SecretSockets::of(traits),
        }
    }

    fn finish(
        &self,
        mut listener: Listener,
        chains: Vec<FilterChain>,
        clusters: Vec<Text>,
    ) -> Resource {
        let options = &self.options;
        listener.listener_filters.extend(lanes::inspectors(&chains));
        let listener = Listener {
            filter_chains: chains,
            traffic_direction: TrafficDirection::Inbound.into(),
            listener_filters_timeout: Some(duration(options.mesh.detection_timeout)),
            continue_on_listener_filters_timeout: true,
            max_connections_to_accept_per_socket_event: Some(1.into()),
            connection_balance_config: options
                .traits
                .balances_inbound_exactly
                .then(socket::exact_balance),
            access_log: options.reporting.access_logs(Logger::Listener),
            ..listener
        };
        Resource::new(
            listener.name.as_str().into(),
            listener.encode_to_vec().into(),
            clusters.into(),
        )
    }

    /// Passing on a connection that was made to the listener's own port would loop.
    fn own_port_chain(&self) -> FilterChain {
        let exchange = istio::tcp_exchange(self.options.extensions);
        FilterChain {
            name: format!("{ENTRANCE}-blackhole"),
            filter_chain_match: Some(FilterChainMatch {
                destination_port: Some(u32::from(self.options.mesh.inbound_port).into()),
                ..Default::default()
            }),
            filters: exchange
                .into_iter()
                .chain(tcp_proxy::black_hole(&self.options, Direction::Inbound))
                .collect(),
            ..Default::default()
        }
    }

    fn chains(&self, port: &InboundPort, guards: &Guards) -> Vec<FilterChain> {
        let handling = Handling::of(port.protocol);
        // The user's TLS takes a port only where the mesh's has been turned off.
        let own_tls = port.declared.as_ref().and_then(|declared| declared.tls.as_ref());
        if let Some(own) = own_tls.filter(|_| port.mode == MtlsMode::Disable) {
            let context = downstream::terminated(own, &self.tls, self.certificate());
            let chain = self.chain(port, Lane::terminating(handling), guards);
            return vec![FilterChain { transport_socket: Some(tls::socket(&context)), ..chain }];
        }
        let peer_exchange =
            self.options.extensions.tcp_metadata_exchange && self.options.mesh.peer_exchange_alpn;
        let secured = |lane: Lane| FilterChain {
            transport_socket: lane.terminates_tls.then(|| {
                tls::socket(&downstream::mesh_mutual(
                    &self.tls,
                    self.certificate(),
                    peer_exchange && !lane.speaks_http,
                ))
            }),
            ..self.chain(port, lane, guards)
        };
        Lane::all(handling, port.mode).into_iter().map(secured).collect()
    }

    /// A chain without its transport socket.
    pub(super) fn chain(&self, port: &InboundPort, lane: Lane, guards: &Guards) -> FilterChain {
        let options = &self.options;
        let declared = port.declared.as_ref();
        let exchanges_metadata =
            !(lane.speaks_http && declared.is_some() && guards.peer == Peer::Tunnelled);
        let mut filters =
            Vec::from_iter(istio::tcp_exchange(options.extensions).filter(|_| exchanges_metadata));
        if lane.speaks_http {
            let style = HttpStyle {
                exchanges_metadata,
                ..HttpStyle::new(Direction::Inbound, port.protocol)
            };
            filters.extend(options.plugins.on_port(port.number.unwrap_or(0)).filters());
            filters.push(self.connection_manager(port, &style, guards));
        } else {
            let forwarding =
                Forwarding::to_cluster(port.cluster(), port.stat_name.clone(), port.protocol);
            // istiod picks these by the service's port, and those for HTTP by the workload's.
            let plugins = options.plugins.on_port(declared.map_or(0, |it| it.service_port));
            filters.extend(plugins.around(&guards.network));
            filters.extend(forwarding.filters(options, Direction::Inbound));
        }
        FilterChain {
            name: match declared {
                Some(declared) => declared.name.to_string(),
                None if lane.speaks_http => format!("{ENTRANCE}-catchall-http"),
                None => ENTRANCE.into(),
            },
            filter_chain_match: Some(
                lane.condition(port.number, options.traits.extensions.tcp_metadata_exchange),
            ),
            metadata: declared.and_then(|declared| declared.sidecar.as_ref()).map(config_metadata),
            filters,
            ..Default::default()
        }
    }

    fn connection_manager(&self, port: &InboundPort, style: &HttpStyle, guards: &Guards) -> Filter {
        let cluster = port.cluster();
        let (stat_prefix, host, service_port) = match &port.declared {
            Some(declared) => (
                format!("inbound_{};", declared.name),
                declared.host.as_str(),
                declared.service_port,
            ),
            None => (format!("{cluster};"), "", 0),
        };
        let routes = inbound_table(&cluster, host, service_port, port.protocol);
        let guards = self.options.plugins.on_port(port.number.unwrap_or(0)).around(&guards.http);
        let traced = connection_manager::traced(self.spans.as_deref());
        let manager = HttpConnectionManager {
            stat_prefix,
            tracing: traced.tracing,
            request_id_extension: traced.request_id_extension,
            route_specifier: Some(RouteSpecifier::RouteConfig(routes)),
            ..connection_manager::build(&self.options, style, &guards)
        };
        filters::network(connection_manager::FILTER_NAME, &manager)
    }
}
