//! The clusters that stand for no service.

use mizzen_api::Duration;
use mizzen_api::networking::TrafficPolicy;
use mizzen_collections::Shared;
use mizzen_mesh::policies::MeshTls;
use mizzen_mesh::proxies::{CertificateFiles, IpMode};
use mizzen_wire::ResourceSet;
use mizzen_wire::envoy::config::cluster::v3::cluster::{
    DiscoveryType, LbConfig, OriginalDstLbConfig,
};
use mizzen_wire::envoy::r#type::metadata::v3::{MetadataKey, metadata_key};

use super::draft::Draft;
use super::http::{Http, Version};
use super::settings::ClusterSettings;
use super::transport;
use crate::envoy::assignments::{TUNNEL_TARGET, internal_address};
use crate::envoy::naming::{
    BLACK_HOLE, CONNECT_ORIGINATE, HBONE_PORT, INBOUND_PASSTHROUGH, MAIN_INTERNAL, PASSTHROUGH,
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
    let drafts = [
        Some(Draft::black_hole(BLACK_HOLE, settings)),
        Some(outbound),
        Some(inbound),
        spec.accepts_hbone.then(|| main_internal(settings)),
        spec.tunnels.as_ref().map(|tunnels| connect_originate(settings, tunnels)),
        settings.proxy.sockets.credentials.then(|| credential_server(settings)),
    ];
    drafts.into_iter().flatten().map(Draft::encode).collect()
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

fn main_internal(settings: &ClusterSettings) -> Draft {
    let mut draft = Draft::fixed(MAIN_INTERNAL, internal_address(MAIN_INTERNAL, String::new()));
    draft.never_break_circuit(settings);
    draft.http = Http::passthrough(false);
    draft.cluster.transport_socket = Some(transport::internal());
    draft
}

fn connect_originate(settings: &ClusterSettings, tunnels: &Tunnels<'_>) -> Draft {
    let mut draft = Draft::new(CONNECT_ORIGINATE, DiscoveryType::OriginalDst);
    draft.connect_within(settings.connect_timeout);
    draft.never_break_circuit(settings);
    draft.http = Http { version: Version::Two, ..Http::default() }
        .idle_for(tunnels.idle_timeout.unwrap_or(Duration::from_seconds(3600)));
    draft.http.http2.allow_connect = true;
    draft.cluster.cleanup_interval = Some(duration(Duration::from_seconds(60)));
    let segment = Some(metadata_key::path_segment::Segment::Key("waypoint".into()));
    draft.cluster.lb_config = Some(LbConfig::OriginalDstLbConfig(OriginalDstLbConfig {
        upstream_port_override: Some(u32::from(HBONE_PORT).into()),
        metadata_key: Some(MetadataKey {
            key: TUNNEL_TARGET.into(),
            path: vec![metadata_key::PathSegment { segment }],
        }),
        ..Default::default()
    }));
    let own = OwnCertificate { files: tunnels.certificate, sockets: settings.proxy.sockets };
    let context = upstream::context("", downstream::tunnel(tunnels.tls, own));
    draft.cluster.transport_socket = Some(transport::socket("tls", &context));
    draft
}

fn credential_server(settings: &ClusterSettings) -> Draft {
    let mut draft = Draft::fixed("sds-external", values::address(CREDENTIAL_SOCKET, 0));
    draft.connect_within(settings.connect_timeout);
    draft.http.version = Version::Two;
    draft
}
