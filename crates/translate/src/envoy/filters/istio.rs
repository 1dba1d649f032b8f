//! The filters that only Istio's build of Envoy has. Each function gives nothing for a proxy that
//! lacks its filter.

use mizzen_mesh::proxies::IstioExtensions;
use mizzen_wire::envoy::config::listener::v3::Filter;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::HttpFilter;
use mizzen_wire::istio::envoy::config::filter::http::alpn::v2alpha1::FilterConfig;
use mizzen_wire::istio::envoy::config::filter::http::alpn::v2alpha1::filter_config::{
    AlpnOverride, Protocol,
};
use mizzen_wire::udpa::r#type::v1::TypedStruct;
use serde_json::{Value, json};

use super::{http, network};
use crate::envoy::values::structure;

pub const METADATA_EXCHANGE: &str = "istio.metadata_exchange";
pub const TUNNEL_PEER_METADATA: &str = "upstream_hbone_peer_metadata";
const HTTP_PEER_METADATA: &str = "io.istio.http.peer_metadata.Config";

/// Which way a listener's traffic goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Direction {
    Inbound,
    Outbound,
    /// Outbound, on behalf of clients that may be anyone.
    Gateway,
}

/// Tells the server's sidecar which HTTP version is inside the mutual TLS.
pub fn alpn(extensions: IstioExtensions) -> Option<HttpFilter> {
    let offer = |(protocol, name): (Protocol, &str)| AlpnOverride {
        upstream_protocol: protocol.into(),
        alpn_override: vec![format!("istio-{name}"), "istio".into(), name.into()],
    };
    let versions =
        [(Protocol::Http10, "http/1.0"), (Protocol::Http11, "http/1.1"), (Protocol::Http2, "h2")];
    extensions
        .alpn
        .then(|| http("istio.alpn", &FilterConfig { alpn_override: versions.map(offer).into() }))
}

/// Finds out which workload a waypoint has sent a request to.
pub fn waypoint_server(extensions: IstioExtensions, baggage: bool) -> Option<HttpFilter> {
    let mut sources = vec![json!({ "workload_discovery": {} })];
    let from_baggage = json!({ "upstream_filter_state": { "peer_metadata_key": "upstream_peer" } });
    sources.extend(baggage.then_some(from_baggage));
    let config = typed(HTTP_PEER_METADATA, &json!({ "upstream_discovery": sources }));
    extensions.http_metadata_exchange.then(|| http("waypoint_upstream_peer_metadata", &config))
}

/// The same for listeners and clusters.
pub fn tcp_exchange_config() -> TypedStruct {
    let config = json!({ "protocol": "istio-peer-exchange", "enable_discovery": true });
    typed("envoy.tcp.metadataexchange.config.MetadataExchange", &config)
}

pub fn tcp_exchange(extensions: IstioExtensions) -> Option<Filter> {
    extensions.tcp_metadata_exchange.then(|| network(METADATA_EXCHANGE, &tcp_exchange_config()))
}

/// With `within_mesh`, requests to external services do not carry the headers.
pub fn http_exchange(
    extensions: IstioExtensions,
    direction: Direction,
    within_mesh: bool,
) -> Option<HttpFilter> {
    let (side, headers) = match direction {
        Direction::Inbound => ("downstream", json!({})),
        Direction::Outbound | Direction::Gateway if within_mesh => {
            ("upstream", json!({ "skip_external_clusters": true }))
        }
        Direction::Outbound | Direction::Gateway => ("upstream", json!({})),
    };
    let config = json!({
        format!("{side}_discovery"): [{ "istio_headers": {} }, { "workload_discovery": {} }],
        format!("{side}_propagation"): [{ "istio_headers": headers }],
    });
    extensions
        .http_metadata_exchange
        .then(|| http(METADATA_EXCHANGE, &typed(HTTP_PEER_METADATA, &config)))
}

/// Finds out who is at the far end of an HBONE tunnel that this proxy terminates.
pub fn tunnel_client(extensions: IstioExtensions, baggage: bool) -> Option<HttpFilter> {
    let mut config = json!({ "downstream_discovery": [{ "workload_discovery": {} }], "shared_with_upstream": true });
    if baggage {
        config["downstream_discovery"] = json!([{ "workload_discovery": {} }, { "baggage": {} }]);
        config["downstream_propagation"] = json!([{ "baggage": {} }]);
    }
    extensions
        .http_metadata_exchange
        .then(|| http("waypoint_downstream_peer_metadata", &typed(HTTP_PEER_METADATA, &config)))
}

/// Reads the baggage of the far end of an HBONE tunnel that this proxy opens.
pub fn tunnel_server(extensions: IstioExtensions) -> Option<Filter> {
    let config = json!({ "baggage_key": "io.istio.baggage" });
    let config = typed("envoy.extensions.network_filters.peer_metadata.Config", &config);
    extensions.hbone_peer_metadata.then(|| network(TUNNEL_PEER_METADATA, &config))
}

/// For clusters: takes in what [`tunnel_server`] has read.
pub fn upstream_baggage_config() -> TypedStruct {
    typed("envoy.extensions.network_filters.peer_metadata.UpstreamConfig", &json!({}))
}

fn typed(name: &str, config: &Value) -> TypedStruct {
    TypedStruct { type_url: format!("type.googleapis.com/{name}"), value: Some(structure(config)) }
}
