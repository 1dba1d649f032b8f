//! The type URLs of the resources that are served over ADS.

/// Workloads and services together, as ztunnel asks for them.
pub const ADDRESS: &str = "type.googleapis.com/istio.workload.Address";
/// Workloads alone, as Envoy's metadata discovery asks for them.
pub const WORKLOAD: &str = "type.googleapis.com/istio.workload.Workload";
pub const AUTHORIZATION: &str = "type.googleapis.com/istio.security.Authorization";
pub const CLUSTER: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";
pub const ASSIGNMENT: &str = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment";
pub const LISTENER: &str = "type.googleapis.com/envoy.config.listener.v3.Listener";
pub const ROUTE: &str = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";
pub const SECRET: &str = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret";
pub const EXTENSION_CONFIG: &str = "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig";
pub const NAME_TABLE: &str = "type.googleapis.com/istio.networking.nds.v1.NameTable";
/// Of which a sidecar's agent reads only the roots.
pub const PROXY_CONFIG: &str = "type.googleapis.com/istio.mesh.v1alpha1.ProxyConfig";

/// Those that the graph builds and that may be shown.
pub const ALL: [&str; 8] =
    [ADDRESS, WORKLOAD, AUTHORIZATION, CLUSTER, ASSIGNMENT, LISTENER, ROUTE, NAME_TABLE];

/// What istiod's metrics and debug pages call a type.
pub fn abbreviation(type_url: &str) -> &str {
    match type_url {
        ADDRESS | WORKLOAD => "wds",
        AUTHORIZATION => "wads",
        CLUSTER => "cds",
        ASSIGNMENT => "eds",
        LISTENER => "lds",
        ROUTE => "rds",
        SECRET => "sds",
        EXTENSION_CONFIG => "ecds",
        NAME_TABLE => "nds",
        PROXY_CONFIG => "pcds",
        other => other,
    }
}

/// The last part of a type URL, such as `Address`, for logs and metric labels.
pub fn short_name(type_url: &str) -> &str {
    type_url.rsplit(['.', '/']).next().unwrap_or(type_url)
}
