//! The filters that ask an external service whether to let a request through.

use std::time::Duration;

use mizzen_api::mesh_config::{GrpcAuthorizer, HttpAuthorizer};
use mizzen_collections::Text;
use mizzen_mesh::policies::{Authorizer, AuthorizerProtocol};
use mizzen_wire::envoy::config::core::v3::{
    ApiVersion, GrpcService, HeaderValue, HttpUri, grpc_service, http_uri,
};
use mizzen_wire::envoy::extensions::filters::http::ext_authz::v3::ext_authz::Services;
use mizzen_wire::envoy::extensions::filters::http::ext_authz::v3::{
    AuthorizationRequest, AuthorizationResponse, BufferSettings, ExtAuthz, HttpService,
};
use mizzen_wire::envoy::extensions::filters::network::ext_authz::v3 as network;
use mizzen_wire::envoy::r#type::matcher::v3::{ListStringMatcher, MetadataMatcher, StringMatcher};
use mizzen_wire::envoy::r#type::v3::HttpStatus;
use mizzen_wire::google::protobuf;

use super::layer::NETWORK_STATISTICS;
use super::matchers::{metadata, prefix, text_value, wildcard};
use super::provider_cluster;

pub(super) const STATISTICS_PREFIX: &str = "istio_ext_authz_";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// How the names of a provider's rules start.
pub(super) fn mark(provider: &str) -> String {
    if provider.is_empty() {
        "istio-ext-authz".into()
    } else {
        format!("istio-ext-authz-{provider}")
    }
}

/// Holds when the filter `rbac` matched a rule with this mark.
pub(super) fn trigger(rbac: &str, mark: &str) -> MetadataMatcher {
    let key = format!("{STATISTICS_PREFIX}shadow_effective_policy_id");
    metadata(rbac, [key.as_str()], text_value(prefix(mark)))
}

pub(super) fn for_http(authorizer: &Authorizer, trigger: MetadataMatcher) -> ExtAuthz {
    let (service, fail_open, body, allowed_headers) = match &authorizer.protocol {
        AuthorizerProtocol::Http(http) => (
            Services::HttpService(http_service(authorizer, http)),
            http.fail_open,
            http.include_request_body_in_check,
            headers(&http.include_request_headers_in_check)
                .or_else(|| headers(&http.include_headers_in_check)),
        ),
        AuthorizerProtocol::Grpc(grpc) => (
            Services::GrpcService(grpc_service(authorizer, grpc)),
            grpc.fail_open,
            grpc.include_request_body_in_check,
            None,
        ),
    };
    ExtAuthz {
        services: Some(service),
        transport_api_version: ApiVersion::V3.into(),
        failure_mode_allow: fail_open,
        status_on_error: authorizer.status_on_error.map(|code| HttpStatus { code }),
        filter_enabled_metadata: Some(trigger),
        allowed_headers,
        with_request_body: body.map(|body| BufferSettings {
            max_request_bytes: body.max_request_bytes,
            allow_partial_message: body.allow_partial_message,
            pack_as_bytes: body.pack_as_bytes,
        }),
        ..Default::default()
    }
}

/// Only a gRPC service can be asked about a connection.
pub(super) fn for_network(
    authorizer: &Authorizer,
    trigger: MetadataMatcher,
) -> Option<network::ExtAuthz> {
    let AuthorizerProtocol::Grpc(grpc) = &authorizer.protocol else { return None };
    Some(network::ExtAuthz {
        stat_prefix: NETWORK_STATISTICS.into(),
        grpc_service: Some(grpc_service(authorizer, grpc)),
        transport_api_version: ApiVersion::V3.into(),
        failure_mode_allow: grpc.fail_open,
        filter_enabled_metadata: Some(trigger),
        ..Default::default()
    })
}

fn grpc_service(Authorizer { host, port, .. }: &Authorizer, grpc: &GrpcAuthorizer) -> GrpcService {
    let target = grpc_service::EnvoyGrpc {
        cluster_name: provider_cluster(host, *port),
        authority: host.into(),
        ..Default::default()
    };
    GrpcService {
        target_specifier: Some(grpc_service::TargetSpecifier::EnvoyGrpc(target)),
        timeout: Some(timeout(grpc.timeout)),
        ..Default::default()
    }
}

fn http_service(Authorizer { host, port, .. }: &Authorizer, http: &HttpAuthorizer) -> HttpService {
    let added = http.include_additional_headers_in_check.iter().map(|(key, value)| HeaderValue {
        key: key.into(),
        value: value.into(),
        ..Default::default()
    });
    let request = AuthorizationRequest { headers_to_add: added.collect(), ..Default::default() };
    let response = AuthorizationResponse {
        allowed_upstream_headers: headers(&http.headers_to_upstream_on_allow),
        allowed_client_headers: headers(&http.headers_to_downstream_on_deny),
        allowed_client_headers_on_success: headers(&http.headers_to_downstream_on_allow),
        ..Default::default()
    };
    HttpService {
        server_uri: Some(HttpUri {
            uri: format!("http://{host}"),
            timeout: Some(timeout(http.timeout)),
            http_upstream_type: Some(http_uri::HttpUpstreamType::Cluster(provider_cluster(
                host, *port,
            ))),
        }),
        path_prefix: http.path_prefix.to_string(),
        authorization_request: (!request.headers_to_add.is_empty()).then_some(request),
        authorization_response: (response != AuthorizationResponse::default()).then_some(response),
        ..Default::default()
    }
}

fn headers(names: &[Text]) -> Option<ListStringMatcher> {
    let patterns = names.iter().map(|name| StringMatcher { ignore_case: true, ..wildcard(name) });
    (!names.is_empty()).then(|| ListStringMatcher { patterns: patterns.collect() })
}

fn timeout(written: Option<mizzen_api::Duration>) -> protobuf::Duration {
    written.and_then(mizzen_api::Duration::unsigned).unwrap_or(DEFAULT_TIMEOUT).into()
}
