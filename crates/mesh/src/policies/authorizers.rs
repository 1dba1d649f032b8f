//! The external services that CUSTOM policies leave their decisions to.

use mizzen_api::mesh_config::{CheckedBody, ExtensionProvider, GrpcAuthorizer, HttpAuthorizer};
use mizzen_api::networking::is_addable_header;
use mizzen_collections::Text;

use crate::registry::Registry;
use crate::{Config, Context};

/// A provider whose settings are valid and whose service exists.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Authorizer {
    pub host: Text,
    pub port: u16,
    /// What a client is answered when the service cannot be asked.
    pub status_on_error: Option<i32>,
    pub protocol: AuthorizerProtocol,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum AuthorizerProtocol {
    Http(Box<HttpAuthorizer>),
    Grpc(GrpcAuthorizer),
}

impl Authorizer {
    /// Fails with the reason why the provider cannot be used.
    pub(super) fn find(
        context: &Context<'_>,
        config: Config,
        registry: Registry,
        name: &Text,
    ) -> Result<Self, String> {
        let mut providers = context.one(config.extension_providers).iter();
        let protocol = providers
            .find(|provider| provider.name == *name)
            .and_then(protocol)
            .ok_or_else(|| format!("mesh config has no authorization provider {name:?}"))?;
        Self::new(context, registry, name, protocol)
            .map_err(|fault| format!("the provider {name:?} {fault}"))
    }

    fn new(
        context: &Context<'_>,
        registry: Registry,
        name: &str,
        protocol: AuthorizerProtocol,
    ) -> Result<Self, &'static str> {
        let (service, port, status, body) = match &protocol {
            AuthorizerProtocol::Http(http) => {
                check_http(http)?;
                (
                    &http.service,
                    http.port,
                    &http.status_on_error,
                    http.include_request_body_in_check,
                )
            }
            AuthorizerProtocol::Grpc(grpc) => (
                &grpc.service,
                grpc.port,
                &grpc.status_on_error,
                grpc.include_request_body_in_check,
            ),
        };
        if !is_label(name) {
            return Err("has a name that is not a DNS label");
        }
        if matches!(body, Some(CheckedBody { max_request_bytes: 0, .. })) {
            return Err("is to be sent bodies, but has no maxRequestBytes");
        }
        let status_on_error = (!status.is_empty()).then(|| {
            status
                .parse()
                .ok()
                .filter(|&code| is_known_status(code))
                .ok_or("has an unknown statusOnError")
        });
        Ok(Self {
            port: u16::try_from(port).ok().filter(|&port| port > 0).ok_or("has no valid port")?,
            status_on_error: status_on_error.transpose()?,
            host: registry
                .provider_host(context, service)
                .ok_or("names a service that is missing, or is in several namespaces")?,
            protocol,
        })
    }
}

fn protocol(provider: &ExtensionProvider) -> Option<AuthorizerProtocol> {
    let http = provider.envoy_ext_authz_http.clone().map(Box::new).map(AuthorizerProtocol::Http);
    http.or_else(|| provider.envoy_ext_authz_grpc.clone().map(AuthorizerProtocol::Grpc))
}

fn check_http(http: &HttpAuthorizer) -> Result<(), &'static str> {
    let path = &http.path_prefix;
    if !path.is_empty() && (!path.starts_with('/') || path.contains(char::is_control)) {
        return Err("has a pathPrefix that is not a path");
    }
    let mut added = http.include_additional_headers_in_check.iter();
    if !added.all(|(name, value)| is_addable_header(name, value)) {
        return Err("adds a header whose name or value Envoy refuses");
    }
    let lists = [
        &http.include_headers_in_check,
        &http.include_request_headers_in_check,
        &http.headers_to_upstream_on_allow,
        &http.headers_to_downstream_on_allow,
        &http.headers_to_downstream_on_deny,
    ];
    if lists.into_iter().flatten().any(|header| *header == "*") {
        return Err("lists * as a header, where only a prefix or a suffix may be left open");
    }
    Ok(())
}

fn is_label(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.trim_matches('-') == name
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// Envoy accepts only the codes that it has names for.
fn is_known_status(code: i32) -> bool {
    matches!(
        code,
        100 | 200..=208 | 226 | 300..=305 | 307 | 308 | 400..=417 | 421..=424 | 426 | 428 | 429 | 431 | 500..=508 | 510 | 511
    )
}
