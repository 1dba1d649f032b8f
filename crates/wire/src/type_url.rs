//! The type URLs of the resources that are served over ADS.

/// Workloads and services together, as ztunnel asks for them.
pub const ADDRESS: &str = "type.googleapis.com/istio.workload.Address";
/// Workloads alone, as Envoy's metadata discovery asks for them.
pub const WORKLOAD: &str = "type.googleapis.com/istio.workload.Workload";
pub const AUTHORIZATION: &str = "type.googleapis.com/istio.security.Authorization";

/// The last part of a type URL, such as `Address`, for logs and metric labels.
pub fn short_name(type_url: &str) -> &str {
    type_url.rsplit(['.', '/']).next().unwrap_or(type_url)
}
