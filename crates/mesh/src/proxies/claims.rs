//! What a proxy says about itself. Only its namespace and service account are ever verified.

use std::net::IpAddr;

use mizzen_api::mesh_config::ProxyConfig;
pub use mizzen_api::networking::CertificateFiles;
use mizzen_collections::{Labels, Shared, Text};
use smallvec::SmallVec;

use crate::waypoints::Passage;
use crate::workloads::Locality;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ProxyClaims {
    /// As `pod.namespace`.
    pub name: Text,
    pub namespace: Text,
    /// As `namespace.svc.cluster.local`.
    pub dns_domain: Text,
    pub service_account: Text,
    pub workload_name: Text,
    /// What its spans give as the name of their service.
    pub service_cluster: Text,
    pub node: Text,
    /// At least one.
    pub addresses: SmallVec<[IpAddr; 1]>,
    /// They stand in for its Pod's until that is seen.
    pub labels: Labels,
    /// They hold beside its Pod's.
    pub static_labels: Labels,
    /// Only Istio's, and the one that names its service to OpenTelemetry.
    pub annotations: Labels,
    pub locality: Locality,
    /// The names and numbers of its containers' TCP ports.
    pub pod_ports: Vec<(Text, u16)>,
    /// As written. See [`ProxyTraits::version`].
    pub istio_version: Text,
    /// The texts among its metadata that no other field here holds. EnvoyFilters may match any.
    pub other_metadata: Labels,
    pub traits: Shared<ProxyTraits>,
    /// A gRPC client gets only what it asks for. Empty for other proxies.
    pub requested: RequestedNames,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RequestedNames {
    pub listeners: Vec<Text>,
    pub routes: Vec<Text>,
    pub clusters: Vec<Text>,
}

/// What shapes a proxy's configuration and is common to many proxies: never a name, a namespace, an
/// address or labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProxyTraits {
    pub kind: ProxyKind,
    /// Whether it is a gRPC library and not Envoy.
    pub is_grpc: bool,
    pub version: VersionBand,
    pub ip_mode: IpMode,
    /// Whether the mesh gives services' addresses of both families to proxies that have both.
    pub in_dual_stack_mesh: bool,
    /// It follows from its labels and the settings, and is never claimed.
    pub passage: Passage,
    pub interception: Interception,
    pub cluster: Text,
    pub network: Text,
    /// With any, it gets only the endpoints on these networks and those on none.
    pub network_view: Vec<Text>,
    pub mesh_id: Text,
    pub captures_dns: bool,
    /// `ENABLE_HBONE`.
    pub accepts_hbone: bool,
    /// `DISABLE_HBONE_SEND`.
    pub never_sends_hbone: bool,
    /// `METADATA_DISCOVERY`.
    pub discovers_metadata: Option<bool>,
    /// Whether it cannot bind ports below 1024.
    pub is_unprivileged: bool,
    /// `HTTP_PROXY_PORT`.
    pub http_proxy_port: Option<u16>,
    /// `ENVOY_STATUS_PORT`, or zero.
    pub status_port: u16,
    /// `ENVOY_PROMETHEUS_PORT`, or zero.
    pub prometheus_port: u16,
    pub accepts_http10: bool,
    /// `IDLE_TIMEOUT` as written.
    pub idle_timeout: Text,
    pub balances_inbound_exactly: bool,
    pub balances_outbound_exactly: bool,
    /// `TLS_SERVER_*`.
    pub server_certificate: CertificateFiles,
    /// `TLS_CLIENT_*`.
    pub client_certificate: CertificateFiles,
    /// `credential`: whether a socket of the user's serves `sds://` credentials.
    pub has_credential_socket: bool,
    /// `file-credential`: whether a second socket serves certificates from files.
    pub has_file_credential_socket: bool,
    /// With none, the mesh's default holds.
    pub config: Option<Shared<ProxyConfig>>,
    pub extensions: IstioExtensions,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ProxyKind {
    #[default]
    Sidecar,
    Router,
    Waypoint,
    Ztunnel,
}

/// The releases of Istio between which output differs. Each stands for itself and those up to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum VersionBand {
    Older,
    V1_28,
    V1_29,
    V1_29_2,
    #[default]
    V1_30,
    Newer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum IpMode {
    #[default]
    V4,
    V6,
    Dual,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Interception {
    #[default]
    Redirect,
    Tproxy,
    None,
}

/// Which of Istio's additions to Envoy it has. One that does not list its extensions has them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct IstioExtensions {
    pub alpn: bool,
    pub stats: bool,
    pub http_metadata_exchange: bool,
    pub tcp_metadata_exchange: bool,
    pub hbone_peer_metadata: bool,
    pub hashable_string: bool,
}

impl ProxyClaims {
    /// That of its Pod or WorkloadEntry. Empty if it names one in another namespace.
    pub fn own_name(&self) -> &str {
        let name = self.name.strip_suffix(self.namespace.as_str());
        name.and_then(|name| name.strip_suffix('.')).unwrap_or_default()
    }
}

impl ProxyTraits {
    /// Whether it is sent load assignments.
    pub fn takes_endpoints(&self) -> bool {
        self.kind == ProxyKind::Sidecar || self.is_router() || self.is_waypoint()
    }

    pub fn takes_name_table(&self) -> bool {
        self.captures_dns && (self.is_sidecar_or_router() || self.is_waypoint())
    }

    pub fn is_waypoint(&self) -> bool {
        self.kind == ProxyKind::Waypoint && !self.is_grpc
    }

    /// Whether it is an Envoy beside a workload.
    pub fn is_sidecar(&self) -> bool {
        self.kind == ProxyKind::Sidecar && !self.is_grpc
    }

    /// Whether it is an Envoy that runs gateways' servers.
    pub fn is_router(&self) -> bool {
        self.kind == ProxyKind::Router && !self.is_grpc
    }

    pub fn runs_servers(&self) -> bool {
        self.is_router() || self.passage.is_east_west
    }

    /// Whether it is an Envoy with a cluster for each service in its scope.
    pub fn is_sidecar_or_router(&self) -> bool {
        self.is_sidecar() || self.is_router()
    }
}

impl Default for IstioExtensions {
    fn default() -> Self {
        Self {
            alpn: true,
            stats: true,
            http_metadata_exchange: true,
            tcp_metadata_exchange: true,
            hbone_peer_metadata: true,
            hashable_string: true,
        }
    }
}

impl VersionBand {
    pub fn is_supported(self) -> bool {
        !matches!(self, Self::Older | Self::Newer)
    }
}

impl IpMode {
    pub fn of(addresses: &[IpAddr]) -> Self {
        match (addresses.iter().any(IpAddr::is_ipv4), addresses.iter().any(IpAddr::is_ipv6)) {
            (true, true) => Self::Dual,
            (false, true) => Self::V6,
            _ => Self::V4,
        }
    }

    pub fn has_ipv4(self) -> bool {
        self != Self::V6
    }

    pub fn has_ipv6(self) -> bool {
        self != Self::V4
    }

    pub(crate) fn supports(self, is_ipv6: bool) -> bool {
        if is_ipv6 { self.has_ipv6() } else { self.has_ipv4() }
    }
}
