//! The clusters that stand for no service.

use mizzen_api::Duration;
use mizzen_api::networking::TrafficPolicy;
use mizzen_collections::Shared;
use mizzen_mesh::policies::MeshTls;
use mizzen_mesh::proxies::{CertificateFiles, IpMode, ProxyKind};
use mizzen_wire::ResourceSet;
use mizzen_wire::envoy::config::cluster::v3::cluster::{
    DiscoveryType, LbConfig, OriginalDstLbConfig,
};
use mizzen_wire::envoy::config::core::v3::TransportSocket;
use mizzen_wire::envoy::r#type::metadata::v3::{MetadataKey, metadata_key};

use super::draft::Draft;
use super::http::{Http, Version};
use super::settings::ClusterSettings;
use super::transport;
use crate::envoy::assignments::{TUNNEL_TARGET, internal_address};
use crate::envoy::naming::{
    BLACK_HOLE, CONNECT_ORIGINATE, ENCAPSULATE, FORWARD_INNER_CONNECT, HBONE_PORT,
    INBOUND_PASSTHROUGH, INNER_CONNECT_ORIGINATE, MAIN_INTERNAL, OUTER_CONNECT_ORIGINATE,
    PASSTHROUGH,
};
use crate::envoy::tls::downstream::{self, OwnCertificate};
use crate::envoy::tls::upstream;
use crate::envoy::values::{self, duration};

const CREDENTIAL_SOCKET: &str = "./var/run/secrets/credential-uds/socket";

pub(super) struct FixedSpec<'a> {
    pub(super) settings: &'a ClusterSettings,
    pub(super) accepts_hbone: bool,
    pub(super) tunnels: Option<Tunnels<'a>>,
}

/// What a proxy opens tunnels with.
pub(super) struct Tunnels<'a> {
    pub(super) tls: &'a Shared<MeshTls>,
    pub(super) certificate: &'a CertificateFiles,
    pub(super) idle_timeout: Option<Duration>,
}

pub(super) fn build(spec: &FixedSpec<'_>) -> ResourceSet {
    let settings = spec.settings;
    let mut outbound = passthrough(settings);
    outbound.exchange_metadata(settings);
    // It keeps the name that the outbound one has in statistics.
    let mut inbound = passthrough(settings);
    inbound.cluster.name = INBOUND_PASSTHROUGH.into();
    inbound.connect_as_proxy(settings.proxy.ip_mode, settings.proxy.ip_mode == IpMode::Dual);
    let is_sidecar = settings.proxy.kind == ProxyKind::Sidecar;
    let drafts = [
        Some(Draft::black_hole(BLACK_HOLE, settings)),
        is_sidecar.then_some(outbound),
        is_sidecar.then_some(inbound),
        spec.accepts_hbone.then(|| internal(MAIN_INTERNAL, MAIN_INTERNAL, settings)),
        spec.tunnels.as_ref().map(|tunnels| connect_originate(settings, tunnels, None)),
        settings.proxy.sockets.credentials.then(|| credential_server(settings)),
    ];
    let nested = spec.tunnels.iter().flat_map(|tunnels| nested(settings, tunnels));
    drafts.into_iter().flatten().chain(nested).map(Draft::encode).collect()
}

pub(super) fn of_waypoint(
    settings: &ClusterSettings,
    tunnels: &Tunnels<'_>,
    namespace: &str,
) -> ResourceSet {
    let mut drafts = vec![internal(MAIN_INTERNAL, MAIN_INTERNAL, settings)];
    if settings.proxy.passage.is_east_west {
        let mut encapsulate = internal(ENCAPSULATE, FORWARD_INNER_CONNECT, settings);
        encapsulate.http = Http::default();
        let mut forward = original_destination(FORWARD_INNER_CONNECT, settings);
        forward.cluster.lb_config = Some(to_tunnel_end());
        drafts.extend([encapsulate, forward, Draft::black_hole(BLACK_HOLE, settings)]);
    } else {
        let mut encapsulate = internal(ENCAPSULATE, CONNECT_ORIGINATE, settings);
        encapsulate.read_baggage(settings);
        drafts.extend([encapsulate, connect_originate(settings, tunnels, Some(namespace))]);
    }
    drafts.extend(settings.proxy.sockets.credentials.then(|| credential_server(settings)));
    drafts.into_iter().chain(nested(settings, tunnels)).map(Draft::encode).collect()
}

/// Those for a tunnel within a tunnel, if the proxy opens such.
fn nested(settings: &ClusterSettings, tunnels: &Tunnels<'_>) -> Vec<Draft> {
    if !settings.proxy.passage.nests_tunnels {
        return Vec::new();
    }
    let mut inner = internal(INNER_CONNECT_ORIGINATE, OUTER_CONNECT_ORIGINATE, settings);
    let tls = tunnels.socket(settings, None);
    inner.cluster.transport_socket =
        Some(transport::internal_around("internal_upstream_with_tls", tls));
    let mut outer = tunnel_ends(OUTER_CONNECT_ORIGINATE, settings, tunnels, None);
    outer.redirect_to(Some(HBONE_PORT));
    // A pooled connection would tie every request to one server in the other network.
    let mut unpooled = tunnels.http();
    unpooled.common.get_or_insert_default().max_requests_per_connection = Some(1.into());
    (inner.http, outer.http) = (unpooled.clone(), unpooled);
    vec![inner, outer]
}

impl Tunnels<'_> {
    fn http(&self) -> Http {
        let mut http = Http { version: Version::Two, ..Http::default() };
        http.http2.allow_connect = true;
        http.idle_for(self.idle_timeout.unwrap_or(Duration::from_seconds(3600)))
    }

    /// A waypoint names the accounts of its `namespace` among the peers that it accepts.
    fn socket(&self, settings: &ClusterSettings, namespace: Option<&str>) -> TransportSocket {
        let own = OwnCertificate { files: self.certificate, sockets: settings.proxy.sockets };
        let context = upstream::context("", downstream::tunnel(self.tls, own, namespace));
        transport::socket("tls", &context)
    }
}

impl Draft {
    /// A cluster with no endpoints, through which every connection fails.
    pub(super) fn black_hole(name: &str, settings: &ClusterSettings) -> Self {
        let mut draft = Self::new(name, DiscoveryType::Static);
        draft.connect_within(settings.connect_timeout);
        draft
    }
}

fn passthrough(settings: &ClusterSettings) -> Draft {
    let mut draft = Draft::new(PASSTHROUGH, DiscoveryType::OriginalDst);
    draft.http = Http::passthrough(settings.proxy.preserves_header_case);
    draft.limit(settings, &TrafficPolicy::default());
    draft
}

/// Leads to a listener of the same proxy.
fn internal(name: &str, listener: &str, settings: &ClusterSettings) -> Draft {
    let mut draft = Draft::fixed(name, internal_address(listener, String::new()));
    draft.never_break_circuit(settings);
    draft.http = Http::passthrough(false);
    draft.cluster.transport_socket = Some(transport::internal());
    draft
}

fn original_destination(name: &str, settings: &ClusterSettings) -> Draft {
    let mut draft = Draft::new(name, DiscoveryType::OriginalDst);
    draft.connect_within(settings.connect_timeout);
    draft.never_break_circuit(settings);
    draft.cluster.cleanup_interval = Some(duration(Duration::from_seconds(60)));
    draft
}

fn tunnel_ends(
    name: &str,
    settings: &ClusterSettings,
    tunnels: &Tunnels<'_>,
    namespace: Option<&str>,
) -> Draft {
    let mut draft = original_destination(name, settings);
    draft.http = tunnels.http();
    draft.cluster.transport_socket = Some(tunnels.socket(settings, namespace));
    draft
}

fn connect_originate(
    settings: &ClusterSettings,
    tunnels: &Tunnels<'_>,
    namespace: Option<&str>,
) -> Draft {
    let mut draft = tunnel_ends(CONNECT_ORIGINATE, settings, tunnels, namespace);
    draft.cluster.lb_config = Some(to_tunnel_end());
    draft
}

/// The waypoint that an endpoint's metadata names, or else the endpoint's own HBONE port.
fn to_tunnel_end() -> LbConfig {
    let segment = Some(metadata_key::path_segment::Segment::Key("waypoint".into()));
    LbConfig::OriginalDstLbConfig(OriginalDstLbConfig {
        upstream_port_override: Some(u32::from(HBONE_PORT).into()),
        metadata_key: Some(MetadataKey {
            key: TUNNEL_TARGET.into(),
            path: vec![metadata_key::PathSegment { segment }],
        }),
        ..Default::default()
    })
}

fn credential_server(settings: &ClusterSettings) -> Draft {
    let mut draft = Draft::fixed("sds-external", values::address(CREDENTIAL_SOCKET, 0));
    draft.connect_within(settings.connect_timeout);
    draft.http.version = Version::Two;
    draft
}
