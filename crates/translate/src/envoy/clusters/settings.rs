//! The mesh settings and proxy traits that shape every cluster, as one cheap key.

use mizzen_api::Duration;
use mizzen_api::mesh_config::{MeshH2Upgrade, TlsConfig};
use mizzen_api::networking::{LocalityBalancing, TcpKeepalive};
use mizzen_collections::{Shared, Text};
use mizzen_mesh::proxies::{CertificateFiles, IpMode, ProxyKind, ProxyTraits};
use mizzen_mesh::waypoints::Passage;
use mizzen_mesh::{Config, Context, Mesh, Settings};

use crate::envoy::assignments::Sight;
use crate::envoy::tls::SecretSockets;

/// All of a proxy's traits that its clusters depend on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ClusterTraits {
    pub kind: ProxyKind,
    pub is_grpc: bool,
    pub ip_mode: IpMode,
    /// Whether it has addresses of both families and is meant to use both.
    pub is_dual_stack: bool,
    pub preserves_header_case: bool,
    pub exchanges_metadata: bool,
    pub offers_exchange: bool,
    /// Whether it reports what is left of each circuit breaker.
    pub tracks_remaining_capacity: bool,
    /// Whether it learns of the peers in its tunnels from their baggage.
    pub reads_baggage: bool,
    /// Whether its clusters can carry traffic to endpoints that are reached through HBONE.
    pub has_hbone_sockets: bool,
    pub passage: Passage,
    /// With a chain, it takes the place of the workload's certificate.
    pub client_certificate: CertificateFiles,
    pub sockets: SecretSockets,
    pub sight: Shared<Sight>,
}

impl ClusterTraits {
    /// Whether it goes through the waypoints of the services that ask ingress to.
    pub fn takes_detours(&self) -> bool {
        self.kind == ProxyKind::Router && self.has_hbone_sockets
    }

    pub fn of(
        context: &Context<'_>,
        settings: &Settings,
        mesh: &Mesh,
        traits: &ProxyTraits,
    ) -> Shared<Self> {
        let proxy_config =
            traits.config.as_ref().unwrap_or_else(|| context.one(mesh.config.default_config));
        let exchanges_metadata =
            settings.metadata_exchange && traits.extensions.tcp_metadata_exchange;
        Shared::new(Self {
            kind: traits.kind,
            is_grpc: traits.is_grpc,
            ip_mode: traits.ip_mode,
            is_dual_stack: settings.dual_stack && traits.ip_mode == IpMode::Dual,
            preserves_header_case: proxy_config.proxy_headers.preserve_http1_header_case
                == Some(true),
            exchanges_metadata,
            offers_exchange: exchanges_metadata && settings.peer_exchange_alpn,
            tracks_remaining_capacity: settings.tracks_remaining_capacity,
            reads_baggage: settings.ambient
                && settings.baggage
                && traits.extensions.hbone_peer_metadata,
            has_hbone_sockets: settings.ambient || traits.kind == ProxyKind::Waypoint,
            passage: traits.passage,
            client_certificate: traits.client_certificate.clone(),
            sockets: SecretSockets::of(traits),
            sight: Shared::new(Sight::of(context, mesh, traits)),
        })
    }

    /// For the clusters through which a router passes the mesh's TLS on, adding none of its own.
    pub(super) fn for_relays(&self) -> Shared<Self> {
        let sight = Shared::new(self.sight.for_relays());
        Shared::new(Self { sight, has_hbone_sockets: false, ..self.clone() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ClusterSettings {
    pub proxy: Shared<ClusterTraits>,
    pub connect_timeout: Duration,
    pub keepalive: Option<TcpKeepalive>,
    pub dns_refresh_rate: Duration,
    pub upgrades_to_http2: bool,
    pub locality_balancing: Shared<LocalityBalancing>,
    pub inbound_stat_name: Text,
    pub outbound_stat_name: Text,
    pub automatic_mtls: bool,
    pub tls_defaults: TlsConfig,
}

impl ClusterSettings {
    pub(super) fn read(
        context: &Context<'_>,
        config: Config,
        proxy: &Shared<ClusterTraits>,
    ) -> Shared<Self> {
        Shared::new(Self {
            proxy: proxy.clone(),
            connect_timeout: *context.one(config.connect_timeout),
            keepalive: context.one(config.tcp_keepalive).clone(),
            dns_refresh_rate: *context.one(config.dns_refresh_rate),
            upgrades_to_http2: *context.one(config.h2_upgrade_policy) == MeshH2Upgrade::Upgrade,
            locality_balancing: context.one(config.locality_lb_setting).clone(),
            inbound_stat_name: context.one(config.inbound_cluster_stat_name).clone(),
            outbound_stat_name: context.one(config.outbound_cluster_stat_name).clone(),
            automatic_mtls: *context.one(config.enable_auto_mtls),
            tls_defaults: context.one(config.tls_defaults).clone().unwrap_or_default(),
        })
    }
}
