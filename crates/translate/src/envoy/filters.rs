//! Filters whose configuration is fixed, or nearly so.

pub mod istio;

use mizzen_wire::envoy::config::listener::v3::{Filter, ListenerFilter, filter, listener_filter};
use mizzen_wire::envoy::config::rbac::v3::Rbac as Rules;
use mizzen_wire::envoy::extensions::filters::http::grpc_stats::v3 as grpc_stats;
use mizzen_wire::envoy::extensions::filters::http::rbac::v3::Rbac as HttpRbac;
use mizzen_wire::envoy::extensions::filters::http::router::v3::Router;
use mizzen_wire::envoy::extensions::filters::listener::http_inspector::v3::HttpInspector;
use mizzen_wire::envoy::extensions::filters::listener::original_dst::v3::OriginalDst;
use mizzen_wire::envoy::extensions::filters::listener::original_src::v3::OriginalSrc;
use mizzen_wire::envoy::extensions::filters::listener::proxy_protocol::v3::ProxyProtocol;
use mizzen_wire::envoy::extensions::filters::listener::tls_inspector::v3::TlsInspector;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpFilter, http_filter,
};
use mizzen_wire::envoy::extensions::filters::network::rbac::v3::Rbac as NetworkRbac;
use mizzen_wire::pack;
use prost::Name;

/// The mark by which the TPROXY rules know the proxy's own packets.
const TPROXY_MARK: u32 = 1337;

pub fn http(name: &str, config: &impl Name) -> HttpFilter {
    HttpFilter {
        name: name.into(),
        config_type: Some(http_filter::ConfigType::TypedConfig(pack(config))),
        ..Default::default()
    }
}

pub fn network(name: &str, config: &impl Name) -> Filter {
    Filter { name: name.into(), config_type: Some(filter::ConfigType::TypedConfig(pack(config))) }
}

fn listener(name: &str, config: &impl Name) -> ListenerFilter {
    ListenerFilter {
        name: format!("envoy.filters.listener.{name}"),
        config_type: Some(listener_filter::ConfigType::TypedConfig(pack(config))),
        ..Default::default()
    }
}

pub fn tls_inspector() -> ListenerFilter {
    let config = TlsInspector { initial_read_buffer_size: Some(512.into()), ..Default::default() };
    listener("tls_inspector", &config)
}

pub fn http_inspector() -> ListenerFilter {
    listener("http_inspector", &HttpInspector::default())
}

pub fn proxy_protocol() -> ListenerFilter {
    listener("proxy_protocol", &ProxyProtocol::default())
}

pub fn original_destination() -> ListenerFilter {
    listener("original_dst", &OriginalDst::default())
}

pub fn original_source() -> ListenerFilter {
    listener("original_src", &OriginalSrc { mark: TPROXY_MARK, bind_port: false })
}

/// It has rules, and none of them allows anything.
pub fn denying_requests(name: &str) -> HttpFilter {
    http(name, &HttpRbac { rules: Some(Rules::default()), ..Default::default() })
}

pub fn denying_connections(name: &str) -> Filter {
    let (rules, stat_prefix) = (Some(Rules::default()), "unusable_security_filter.".into());
    network(name, &NetworkRbac { rules, stat_prefix, ..Default::default() })
}

pub fn grpc_stats() -> HttpFilter {
    let per_method =
        grpc_stats::filter_config::PerMethodStatSpecifier::StatsForAllMethods(false.into());
    let config = grpc_stats::FilterConfig {
        emit_filter_state: true,
        per_method_stat_specifier: Some(per_method),
        ..Default::default()
    };
    http("envoy.filters.http.grpc_stats", &config)
}

pub fn router(suppress_envoy_headers: bool) -> HttpFilter {
    http("envoy.filters.http.router", &Router { suppress_envoy_headers, ..Default::default() })
}
