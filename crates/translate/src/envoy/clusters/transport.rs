//! What a cluster's connections are wrapped in: TLS, HBONE and the PROXY protocol.

use mizzen_api::networking::{ClientTls, ClientTlsMode, ProxyProtocol, ProxyProtocolVersion};
use mizzen_wire::envoy::config::cluster::v3::cluster::{
    ClusterDiscoveryType, DiscoveryType, TransportSocketMatch,
};
use mizzen_wire::envoy::config::core::v3::{
    ProxyProtocolConfig, TransportSocket, UpstreamHttpProtocolOptions, proxy_protocol_config,
    transport_socket,
};
use mizzen_wire::envoy::extensions::transport_sockets::internal_upstream::v3::InternalUpstreamTransport;
use mizzen_wire::envoy::extensions::transport_sockets::internal_upstream::v3::internal_upstream_transport::MetadataValueSource;
use mizzen_wire::envoy::extensions::transport_sockets::proxy_protocol::v3::ProxyProtocolUpstreamTransport;
use mizzen_wire::envoy::extensions::transport_sockets::raw_buffer::v3::RawBuffer;
use mizzen_wire::envoy::r#type::metadata::v3::{MetadataKind, metadata_kind};
use mizzen_wire::google::protobuf::Struct;
use mizzen_wire::pack;
use prost::{Message, Name};
use serde_json::json;

use super::client_tls::Choice;
use super::draft::Draft;
use super::http::Http;
use super::settings::ClusterTraits;
use crate::envoy::assignments::{TLS_MODE, TUNNEL, TUNNEL_TARGET, mark};

const PEER_METADATA: &str = "istio.peer_metadata";

impl Draft {
    /// Sets the socket, or the sockets among which each endpoint's metadata picks.
    pub(super) fn connect_through(
        &mut self,
        choice: Option<&Choice>,
        tls: Option<TransportSocket>,
        proxy: &ClusterTraits,
    ) {
        if tls.is_none() {
            self.allow_plaintext_forwarding();
        }
        let has_hbone_sockets = proxy.has_hbone_sockets;
        let is_mesh = |ClientTls { mode, .. }: &ClientTls| *mode == ClientTlsMode::IstioMutual;
        let is_automatic = choice.is_some_and(|choice| choice.is_automatic && is_mesh(&choice.tls));
        // The original destination has no metadata to pick by.
        let is_blind = self.discovers_by(DiscoveryType::OriginalDst) && choice.is_some();
        if is_blind || !(is_automatic || has_hbone_sockets) {
            self.cluster.transport_socket = tls;
            return;
        }
        let plaintext = || option("tlsMode-disabled", Some(Struct::default()), raw());
        let (tunnelled, direct) = match tls {
            None => (raw(), vec![plaintext()]),
            Some(tls) if is_automatic => (
                raw(),
                vec![option("tlsMode-istio", Some(mark(TLS_MODE, "istio")), tls), plaintext()],
            ),
            Some(tls) if choice.is_some_and(|choice| is_mesh(&choice.tls)) => {
                (raw(), vec![option("tlsMode-istio", None, tls)])
            }
            Some(tls) => {
                self.ignore_baggage(proxy);
                (tls.clone(), vec![option("user", None, tls)])
            }
        };
        let hbone = has_hbone_sockets
            .then(|| option("hbone", Some(mark(TUNNEL, "http")), tunnel(tunnelled, proxy)));
        self.cluster.transport_socket_matches = hbone.into_iter().chain(direct).collect();
    }

    /// For a waypoint's own services, which have one socket for all their endpoints.
    pub(super) fn enter_tunnel(
        &mut self,
        tls: Option<TransportSocket>,
        announcement: Option<ProxyProtocol>,
        proxy: &ClusterTraits,
    ) {
        match tls {
            Some(_) => self.ignore_baggage(proxy),
            None => self.allow_plaintext_forwarding(),
        }
        self.cluster.transport_socket = tls;
        if let Some(protocol) = announcement {
            self.announce_client(protocol, proxy);
        }
        let inner = self.cluster.transport_socket.take().unwrap_or_else(briefly_named_raw);
        let mut transport = tunnel_transport(inner, proxy);
        // What the tunnel's listener needs of a cluster is only whether to read baggage.
        transport.passthrough_metadata.retain(|source| {
            let kind = source.kind.as_ref().and_then(|kind| kind.kind.as_ref());
            source.name == PEER_METADATA || matches!(kind, Some(metadata_kind::Kind::Host(_)))
        });
        self.cluster.transport_socket = Some(socket("internal_upstream", &transport));
    }

    /// For an east-west gateway, which adds nothing to the tunnels that it passes on.
    pub(super) fn relay_tunnel(&mut self, proxy: &ClusterTraits) {
        self.cluster.transport_socket = Some(tunnel(briefly_named_raw(), proxy));
    }

    /// Envoy wants a forward proxy to take its TLS names from requests even where there is no TLS,
    /// and assumes so only of a cluster that has no HTTP options at all.
    fn allow_plaintext_forwarding(&mut self) {
        let discovery = &self.cluster.cluster_discovery_type;
        let is_forward_proxy = matches!(discovery, Some(ClusterDiscoveryType::ClusterType(_)));
        if is_forward_proxy && self.http != Http::default() {
            self.http.upstream = Some(UpstreamHttpProtocolOptions {
                auto_sni: true,
                auto_san_validation: true,
                ..Default::default()
            });
        }
    }

    /// The baggage comes back within the stream, which another layer there would take for its own.
    fn ignore_baggage(&mut self, proxy: &ClusterTraits) {
        if proxy.reads_baggage {
            self.set_metadata(PEER_METADATA, &json!({ "disable_baggage_discovery": true }));
        }
    }

    /// Starts each connection with the client's address.
    pub(super) fn announce_client(&mut self, protocol: ProxyProtocol, proxy: &ClusterTraits) {
        self.ignore_baggage(proxy);
        let version = match protocol.version {
            ProxyProtocolVersion::V1 => proxy_protocol_config::Version::V1,
            ProxyProtocolVersion::V2 => proxy_protocol_config::Version::V2,
        };
        let wrap = |inner: &mut Option<TransportSocket>| {
            let transport = ProxyProtocolUpstreamTransport {
                config: Some(ProxyProtocolConfig { version: version.into(), ..Default::default() }),
                transport_socket: Some(inner.take().unwrap_or_else(briefly_named_raw)),
                ..Default::default()
            };
            *inner = Some(socket("envoy.transport_sockets.upstream_proxy_protocol", &transport));
        };
        match &mut self.cluster.transport_socket_matches[..] {
            [] => wrap(&mut self.cluster.transport_socket),
            options => options.iter_mut().for_each(|option| wrap(&mut option.transport_socket)),
        }
    }
}

/// To a listener of the same proxy.
pub(super) fn internal() -> TransportSocket {
    internal_around("internal_upstream", briefly_named_raw())
}

pub(super) fn internal_around(name: &str, inner: TransportSocket) -> TransportSocket {
    socket(name, &InternalUpstreamTransport { transport_socket: Some(inner), ..Default::default() })
}

/// To the listener that opens tunnels, which must be told where to.
fn tunnel(inner: TransportSocket, proxy: &ClusterTraits) -> TransportSocket {
    socket("envoy.transport_sockets.internal_upstream", &tunnel_transport(inner, proxy))
}

fn tunnel_transport(inner: TransportSocket, proxy: &ClusterTraits) -> InternalUpstreamTransport {
    use metadata_kind::{Cluster, Host, Kind};
    let namespaces = ["istio"].into_iter().chain(proxy.reads_baggage.then_some(PEER_METADATA));
    let of_both = namespaces
        .flat_map(|name| [(Kind::Cluster(Cluster {}), name), (Kind::Host(Host {}), name)]);
    let passed = [(Kind::Host(Host {}), TUNNEL_TARGET)].into_iter().chain(of_both);
    let source = |(kind, name): (Kind, &str)| MetadataValueSource {
        kind: Some(MetadataKind { kind: Some(kind) }),
        name: name.into(),
    };
    InternalUpstreamTransport {
        passthrough_metadata: passed.map(source).collect(),
        transport_socket: Some(inner),
    }
}

fn raw() -> TransportSocket {
    socket("envoy.transport_sockets.raw_buffer", &RawBuffer {})
}

fn briefly_named_raw() -> TransportSocket {
    socket("raw_buffer", &RawBuffer {})
}

pub(super) fn socket<Config: Message + Name>(name: &str, config: &Config) -> TransportSocket {
    TransportSocket {
        name: name.into(),
        config_type: Some(transport_socket::ConfigType::TypedConfig(pack(config))),
    }
}

fn option(name: &str, marks: Option<Struct>, socket: TransportSocket) -> TransportSocketMatch {
    TransportSocketMatch { name: name.into(), r#match: marks, transport_socket: Some(socket) }
}
