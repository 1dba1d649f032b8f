//! The kinds of `networking.istio.io`.

mod client_tls;
mod connection_pool;
mod destination_rule;
pub mod envoy_filter;
mod gateway;
mod http_policies;
mod http_route;
mod load_balancer;
mod proxy_config;
mod server_tls;
mod service_entry;
mod sidecar;
mod string_match;
mod virtual_service;
mod workload_entry;

use mizzen_collections::Labels;
use serde::Deserialize;

pub use self::client_tls::{ClientTls, ClientTlsMode};
pub use self::connection_pool::{ConnectionPool, H2Upgrade, HttpPool, TcpKeepalive, TcpPool};
pub use self::destination_rule::{
    DestinationRule, DestinationRuleSpec, PolicyPort, PortPolicy, ProxyProtocol,
    ProxyProtocolVersion, RetryBudget, Subset, TrafficPolicy, Tunnel,
};
pub use self::gateway::{Gateway, GatewaySpec, Server, ServerPort};
pub use self::http_policies::{
    Abort, CorsPolicy, Delay, FaultInjection, HeaderOperations, Headers, Retries,
    UnmatchedPreflights, is_reserved_header,
};
pub use self::http_route::{
    Delegate, DirectResponse, Flaw, HttpDestination, HttpMatch, HttpRoute, LARGEST_RESPONSE_BODY,
    Mirror, Percentage, Redirect, RedirectPort, RegexRewrite, ResponseBody, Rewrite, claim_path,
    is_addable_header,
};
pub use self::load_balancer::{
    ConsistentHash, CookieAttribute, Distribution, Failover, HashCookie, LoadBalancer,
    LocalityBalancing, Maglev, OutlierDetection, RingHash, SimpleBalancer, Warmup,
};
pub use self::proxy_config::{ProxyConfig, ProxyConfigSpec, ProxyImage};
pub use self::server_tls::{
    CertificateFiles, ServerTls, ServerTlsMode, TlsVersion, is_cipher_suite,
};
pub use self::service_entry::{EntryPort, Location, Resolution, ServiceEntry, ServiceEntrySpec};
pub use self::sidecar::{
    CaptureMode, EgressListener, IngressListener, OutboundPolicy, Sidecar, SidecarPort, SidecarSpec,
};
pub use self::string_match::StringMatch;
pub use self::virtual_service::{
    Destination, PortSelector, StreamDestination, StreamMatch, StreamRoute, VirtualService,
    VirtualServiceSpec,
};
pub use self::workload_entry::{WorkloadEntry, WorkloadEntrySpec};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct WorkloadSelector {
    pub labels: Labels,
}
