//! The filter that speaks HTTP, and the HTTP filters that it runs.

use mizzen_api::mesh_config::{ClientCertDetails, ForwardClientCert, MetadataExchangeMode, Normalization};
use mizzen_collections::Text;
use mizzen_wire::envoy::config::core::v3::http1_protocol_options::{HeaderKeyFormat, header_key_format};
use mizzen_wire::envoy::config::core::v3::{Http1ProtocolOptions, HttpProtocolOptions};
use mizzen_wire::envoy::extensions::filters::http::cors::v3::Cors;
use mizzen_wire::envoy::extensions::filters::http::dynamic_forward_proxy::v3 as forward_proxy;
use mizzen_wire::envoy::extensions::filters::http::fault::v3::HttpFault;
use mizzen_wire::envoy::extensions::filters::http::grpc_web::v3::GrpcWeb;
use mizzen_wire::envoy::extensions::filters::http::stateful_session::v3::StatefulSession;
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::{
    ForwardClientCertDetails, PathWithEscapedSlashesAction, RouteSpecifier,
    ServerHeaderTransformation, SetCurrentClientCertDetails, UpgradeConfig,
};
use mizzen_wire::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, HttpFilter, Rds, RequestIdExtension,
};
use mizzen_wire::envoy::extensions::http::header_formatters::preserve_case::v3::PreserveCaseFormatterConfig;
use mizzen_wire::envoy::extensions::request_id::uuid::v3::UuidRequestIdConfig;
use mizzen_wire::pack;

use super::options::Options;
use crate::envoy::filters;
use crate::envoy::filters::istio::{self, Direction};
use crate::envoy::telemetry::access_log::Logger;
use crate::envoy::telemetry::tracing::Spans;
use crate::envoy::values::{awaited_source, dns_cache, duration, extension};

pub(super) const FILTER_NAME: &str = "envoy.filters.network.http_connection_manager";

/// The ways in which one proxy's connection managers differ, apart from their routes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct HttpStyle {
    pub direction: Direction,
    pub translates_grpc_web: bool,
    pub declares_http2: bool,
    /// Whether clients name it as their HTTP proxy.
    pub takes_absolute_urls: bool,
    /// Behind HBONE the tunnel has already said who the peer is.
    pub exchanges_metadata: bool,
    /// The wildcard whose hosts are resolved as requests name them.
    pub dynamic_host: Option<Text>,
}

impl HttpStyle {
    pub(super) fn new(direction: Direction, protocol: mizzen_api::Protocol) -> Self {
        use mizzen_api::Protocol::{Grpc, GrpcWeb, Http2};
        Self {
            direction,
            translates_grpc_web: protocol == GrpcWeb,
            declares_http2: direction == Direction::Inbound
                && matches!(protocol, Http2 | Grpc | GrpcWeb),
            takes_absolute_urls: false,
            exchanges_metadata: true,
            dynamic_host: None,
        }
    }
}

/// The fields of a connection manager that name the workload.
pub(super) fn traced(spans: Option<&Spans>) -> HttpConnectionManager {
    let request_id = UuidRequestIdConfig {
        use_request_id_for_trace_sampling: Some(
            spans.is_none_or(|spans| spans.samples_by_request_id).into(),
        ),
        ..Default::default()
    };
    HttpConnectionManager {
        tracing: spans.map(Spans::build),
        request_id_extension: Some(RequestIdExtension { typed_config: Some(pack(&request_id)) }),
        ..Default::default()
    }
}

/// A connection manager that lacks only those, its routes and the prefix of its statistics.
pub(super) fn build(
    options: &Options,
    style: &HttpStyle,
    security: &[HttpFilter],
) -> HttpConnectionManager {
    let normalization = options.mesh.path_normalization;
    let escaped_slashes = match normalization {
        Normalization::DecodeAndMergeSlashes => PathWithEscapedSlashesAction::UnescapeAndForward,
        _ => PathWithEscapedSlashesAction::KeepUnchanged,
    };
    let headers = &options.config.proxy_headers;

    HttpConnectionManager {
        http_filters: http_filters(options, style, security),
        access_log: options.reporting.access_logs(Logger::Http),
        common_http_protocol_options: options.idle_timeout().map(|timeout| HttpProtocolOptions {
            idle_timeout: Some(duration(timeout)),
            ..Default::default()
        }),
        http_protocol_options: http1_options(options, style),
        http2_protocol_options: style.declares_http2.then(Default::default),
        proxy_100_continue: true,
        upgrade_configs: vec![upgrade("websocket")],
        normalize_path: Some((normalization != Normalization::None).into()),
        merge_slashes: normalization >= Normalization::MergeSlashes,
        path_with_escaped_slashes_action: escaped_slashes.into(),
        append_x_forwarded_port: headers.x_forwarded_port.enabled,
        ..base(
            options,
            style.direction,
            headers.set_current_client_cert_details.unwrap_or_default(),
        )
    }
}

/// What every connection manager does about headers and idle streams.
pub(super) fn base(
    options: &Options,
    direction: Direction,
    certificate: ClientCertDetails,
) -> HttpConnectionManager {
    let headers = &options.config.proxy_headers;
    let mut manager = HttpConnectionManager {
        stream_idle_timeout: Some(Default::default()),
        use_remote_address: Some(false.into()),
        generate_request_id: headers.request_id.disabled.then(|| false.into()),
        ..Default::default()
    };
    match &headers.server {
        Some(server) if server.disabled => {
            manager.set_server_header_transformation(ServerHeaderTransformation::PassThrough);
        }
        Some(server) if !server.value.is_empty() && !server.value.contains(char::is_control) => {
            manager.server_name = server.value.to_string();
        }
        _ if direction != Direction::Outbound => manager.server_name = "istio-envoy".into(),
        _ => {}
    }
    if direction == Direction::Inbound {
        describe_clients(&mut manager, headers.forwarded_client_cert, certificate);
    }
    manager
}

/// Sets what becomes of `x-forwarded-client-cert`.
pub(super) fn describe_clients(
    manager: &mut HttpConnectionManager,
    forwarding: ForwardClientCert,
    certificate: ClientCertDetails,
) {
    manager.set_forward_client_cert_details(match forwarding {
        ForwardClientCert::Sanitize => ForwardClientCertDetails::Sanitize,
        ForwardClientCert::ForwardOnly => ForwardClientCertDetails::ForwardOnly,
        ForwardClientCert::Undefined | ForwardClientCert::AppendForward => {
            ForwardClientCertDetails::AppendForward
        }
        ForwardClientCert::SanitizeSet => ForwardClientCertDetails::SanitizeSet,
        ForwardClientCert::AlwaysForwardOnly => ForwardClientCertDetails::AlwaysForwardOnly,
    });
    manager.set_current_client_cert_details = Some(SetCurrentClientCertDetails {
        subject: Some(certificate.subject.unwrap_or(true).into()),
        uri: certificate.uri.unwrap_or(true),
        dns: certificate.dns.unwrap_or(true),
        cert: certificate.cert.unwrap_or(false),
        chain: certificate.chain.unwrap_or(false),
        ..Default::default()
    });
}

pub(super) fn upgrade(kind: &str) -> UpgradeConfig {
    UpgradeConfig { upgrade_type: kind.into(), ..Default::default() }
}

/// Routes that the proxy asks for by name, and waits for however long they take.
pub(super) fn discovered_routes(name: &str) -> RouteSpecifier {
    let source = awaited_source();
    RouteSpecifier::Rds(Rds { config_source: Some(source), route_config_name: name.into() })
}

fn http1_options(options: &Options, style: &HttpStyle) -> Option<Http1ProtocolOptions> {
    let preserves_case = options.config.proxy_headers.preserve_http1_header_case == Some(true);
    let formatter = || extension("preserve_case", &PreserveCaseFormatterConfig::default());
    let http1 = Http1ProtocolOptions {
        allow_absolute_url: style.takes_absolute_urls.then(|| true.into()),
        accept_http_10: options.traits.accepts_http10,
        header_key_format: preserves_case.then(|| HeaderKeyFormat {
            header_format: Some(header_key_format::HeaderFormat::StatefulFormatter(formatter())),
        }),
        ..Default::default()
    };
    (http1 != Http1ProtocolOptions::default()).then_some(http1)
}

fn http_filters(options: &Options, style: &HttpStyle, security: &[HttpFilter]) -> Vec<HttpFilter> {
    let headers = &options.config.proxy_headers;
    let is_outbound = style.direction != Direction::Inbound;
    let within_mesh = headers.metadata_exchange_headers.mode == MetadataExchangeMode::InMesh
        && !style.takes_absolute_urls;
    let exchange = istio::http_exchange(options.extensions, style.direction, within_mesh);
    let mut chain = Vec::from_iter(exchange.filter(|_| style.exchanges_metadata));
    chain.extend_from_slice(security);
    if style.translates_grpc_web {
        chain.push(filters::http("envoy.filters.http.grpc_web", &GrpcWeb::default()));
    }
    chain.push(filters::grpc_stats());
    chain.extend(istio::alpn(options.extensions).filter(|_| is_outbound));
    chain.push(filters::http("envoy.filters.http.fault", &HttpFault::default()));
    chain.push(filters::http("envoy.filters.http.cors", &Cors::default()));
    let is_waypoint = options.traits.is_waypoint();
    chain.extend(options.http_stats(style.direction).filter(|_| !is_waypoint));
    if is_outbound && options.mesh.persistent_sessions {
        chain.push(filters::http(
            "envoy.filters.http.stateful_session",
            &StatefulSession::default(),
        ));
    }
    if let Some(host) = &style.dynamic_host {
        let cache =
            forward_proxy::filter_config::ImplementationSpecifier::DnsCacheConfig(dns_cache(host));
        let config = forward_proxy::FilterConfig {
            implementation_specifier: Some(cache),
            ..Default::default()
        };
        chain.push(filters::http("envoy.filters.http.dynamic_forward_proxy", &config));
    }
    if is_waypoint {
        let [_, late] = options.plugins.on_port(0).split();
        chain.extend(late.filters());
        chain.extend(istio::waypoint_server(options.traits.extensions, options.mesh.baggage));
        chain.extend(options.http_stats(style.direction));
    }
    chain.push(filters::router(headers.envoy_debug_headers.disabled));
    chain
}
