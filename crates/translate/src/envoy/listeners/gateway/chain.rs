//! One filter chain of a router, and its encoding.

use ipnet::IpNet;
use mizzen_api::Protocol;
use mizzen_api::mesh_config::{ClientCertDetails, ForwardClientCert};
use mizzen_api::networking::{ServerTls, ServerTlsMode};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::policies::{MeshTls, WorkloadPolicies};
use mizzen_wire::Resource;
use mizzen_wire::envoy::config::core::v3::TransportSocket;
use mizzen_wire::envoy::config::listener::v3::{Filter, FilterChain};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::InternalAddressConfig;

use crate::envoy::filters::istio::{self, Direction};
use crate::envoy::listeners::condition::Condition;
use crate::envoy::listeners::connection_manager::{self, HttpStyle};
use crate::envoy::listeners::lanes::{MESH_ANY, PEER_EXCHANGE};
use crate::envoy::listeners::options::Options;
use crate::envoy::listeners::outbound::HANDSHAKE_TIMEOUT;
use crate::envoy::listeners::splice::LISTENER_FILTER_CHAINS;
use crate::envoy::listeners::tcp_proxy::Forwarding;
use crate::envoy::plugins::Plugins;
use crate::envoy::security::{self, Peer};
use crate::envoy::telemetry::tracing::Spans;
use crate::envoy::tls::downstream::{self, OwnCertificate};
use crate::envoy::values::{duration, range};
use crate::envoy::{filters, tls};

/// What all the chains of a router depend on.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Setting {
    pub options: Shared<Options>,
    pub spans: Option<Shared<Spans>>,
    pub policies: Shared<WorkloadPolicies>,
    pub tls: Shared<MeshTls>,
    /// Those of `meshNetworks`, in order. Clients there keep Envoy's internal headers.
    pub internal_ranges: Vec<IpNet>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Chain {
    /// None stands for any, and so does `*`.
    pub server_names: Vec<Text>,
    pub inspects_tls: bool,
    pub terminates: Option<Shared<ServerTls>>,
    pub plugins: Plugins,
    pub action: Action,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Action {
    Http {
        table: Text,
        stat_prefix: Text,
        protocol: Protocol,
    },
    Forward(Forwarding),
    /// The mesh's own TLS, on its way to a workload that enforces its own policies.
    Relay(Forwarding),
}

impl Chain {
    /// As a part of a listener.
    pub(super) fn encode(&self, setting: &Setting) -> Resource {
        let options = &setting.options;
        let server_names = self.server_names.clone();
        let mut condition = Condition { server_names, ..Condition::default() }.build();
        let (mut filters, mut clusters) = (Vec::new(), Vec::new());
        match &self.action {
            Action::Http { table, stat_prefix, protocol } => {
                filters = self.plugins.filters();
                filters.push(manager(setting, &self.plugins, table, stat_prefix, *protocol));
            }
            Action::Forward(_) => {
                filters
                    .extend(istio::tcp_exchange(options.extensions).filter(|_| self.is_in_mesh()));
                let guards = security::network_filters(&setting.policies, Peer::Direct);
                filters.extend(self.plugins.around(&guards));
            }
            // With the endpoints that have no proxy left out, this keeps other TLS from any workload.
            Action::Relay(_) => {
                filters = self.plugins.filters();
                condition.get_or_insert_default().application_protocols =
                    MESH_ANY.iter().copied().map(String::from).collect();
            }
        }
        if let Action::Forward(forwarding) | Action::Relay(forwarding) = &self.action {
            filters.extend(forwarding.filters(options, Direction::Gateway));
            clusters = forwarding.clusters();
        }
        let chain = FilterChain {
            filter_chain_match: condition,
            transport_socket: self.terminates.as_ref().map(|tls| self.socket(setting, tls)),
            transport_socket_connect_timeout: Some(duration(HANDSHAKE_TIMEOUT)),
            filters,
            ..Default::default()
        };
        Resource::part(Text::default(), LISTENER_FILTER_CHAINS, &chain, clusters.into())
    }

    fn is_in_mesh(&self) -> bool {
        self.terminates.as_ref().is_some_and(|tls| tls.mode == ServerTlsMode::IstioMutual)
    }

    fn socket(&self, setting: &Setting, settings: &ServerTls) -> TransportSocket {
        let Options { traits, extensions, mesh, .. } = &*setting.options;
        let own = OwnCertificate {
            files: &traits.server_certificate,
            sockets: tls::SecretSockets::of(traits),
        };
        let mut context = downstream::terminated(settings, &setting.tls, own);
        let exchanges = extensions.tcp_metadata_exchange && mesh.peer_exchange_alpn;
        if exchanges && self.is_in_mesh() && matches!(self.action, Action::Forward(_)) {
            let common = context.common_tls_context.get_or_insert_default();
            common.alpn_protocols.insert(0, PEER_EXCHANGE.into());
        }
        tls::socket(&context)
    }
}

fn manager(
    setting: &Setting,
    plugins: &Plugins,
    table: &Text,
    stat_prefix: &Text,
    protocol: Protocol,
) -> Filter {
    let Setting { options, spans, policies, internal_ranges, .. } = setting;
    let guards = plugins.around(&security::gateway_http_filters(policies, Peer::Direct));
    let style = HttpStyle::new(Direction::Gateway, protocol);
    let (traced, topology) =
        (connection_manager::traced(spans.as_deref()), &options.config.gateway_topology);
    let mut manager = HttpConnectionManager {
        stat_prefix: stat_prefix.into(),
        route_specifier: Some(connection_manager::discovered_routes(table)),
        tracing: traced.tracing,
        request_id_extension: traced.request_id_extension,
        use_remote_address: Some(true.into()),
        internal_address_config: (!internal_ranges.is_empty()).then(|| InternalAddressConfig {
            cidr_ranges: internal_ranges.iter().copied().map(range).collect(),
            ..Default::default()
        }),
        xff_num_trusted_hops: topology.num_trusted_proxies,
        ..connection_manager::build(options, &style, &guards)
    };
    manager.http_protocol_options.get_or_insert_default();
    let forwarding = match topology.forward_client_cert_details {
        ForwardClientCert::Undefined => ForwardClientCert::SanitizeSet,
        chosen => chosen,
    };
    let whole = ClientCertDetails { cert: Some(true), ..ClientCertDetails::default() };
    connection_manager::describe_clients(&mut manager, forwarding, whole);
    if !matches!(forwarding, ForwardClientCert::SanitizeSet | ForwardClientCert::AppendForward) {
        manager.set_current_client_cert_details = None;
    }
    filters::network(connection_manager::FILTER_NAME, &manager)
}
