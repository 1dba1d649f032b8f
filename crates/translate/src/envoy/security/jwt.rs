//! The filter that verifies tokens. A request without one passes it, and authorization decides.

use std::collections::BTreeSet;
use std::time::Duration;

use mizzen_collections::{Shared, Text};
use mizzen_mesh::policies::{TokenKeys, TokenRule};
use mizzen_wire::envoy::config::core::v3::{DataSource, HttpUri, data_source, http_uri};
use mizzen_wire::envoy::config::route::v3::{RouteMatch, route_match};
use mizzen_wire::envoy::extensions::filters::http::jwt_authn::v3::jwt_provider::{
    JwksSourceSpecifier, NormalizePayload,
};
use mizzen_wire::envoy::extensions::filters::http::jwt_authn::v3::jwt_requirement::RequiresType;
use mizzen_wire::envoy::extensions::filters::http::jwt_authn::v3::{
    JwtAuthentication, JwtClaimToHeader, JwtHeader, JwtProvider, JwtRequirement,
    JwtRequirementAndList, JwtRequirementOrList, RemoteJwks, RequirementRule, requirement_rule,
};

use super::matchers::sole_or;
use super::provider_cluster;
use crate::envoy::values::strings;

pub(super) const FILTER: &str = "envoy.filters.http.jwt_authn";

/// Where the filter notes a verified token's claims.
pub(super) const PAYLOAD: &str = "payload";

const REMOTE_KEYS_LIFETIME: Duration = Duration::from_secs(300);

/// With `routes_again`, the route is chosen anew once the claims are known.
pub(super) fn config(rules: &[Shared<TokenRule>], routes_again: bool) -> Option<JwtAuthentication> {
    if rules.is_empty() {
        return None;
    }
    let names = Vec::from_iter((0..rules.len()).map(|position| format!("origins-{position}")));
    let valid = |name: &String| requirement(RequiresType::ProviderName(name.clone()));
    let valid_or_missing = names.iter().map(|name| {
        any(vec![valid(name), requirement(RequiresType::AllowMissing(Default::default()))])
    });
    // Rules may look in the same place, so a token that one of them accepts is enough.
    let required = sole_or(valid_or_missing.collect(), |requirements| {
        let none_invalid = RequiresType::RequiresAll(JwtRequirementAndList { requirements });
        any(names.iter().map(valid).chain([requirement(none_invalid)]).collect())
    });
    let every_path = RouteMatch {
        path_specifier: Some(route_match::PathSpecifier::Prefix("/".into())),
        ..Default::default()
    };
    let providers =
        rules.iter().map(|rule| JwtProvider { clear_route_cache: routes_again, ..provider(rule) });
    Some(JwtAuthentication {
        providers: names.into_iter().zip(providers).collect(),
        rules: vec![RequirementRule {
            r#match: Some(every_path),
            requirement_type: Some(requirement_rule::RequirementType::Requires(required)),
        }],
        bypass_cors_preflight: true,
        ..Default::default()
    })
}

fn requirement(kind: RequiresType) -> JwtRequirement {
    JwtRequirement { requires_type: Some(kind) }
}

fn any(requirements: Vec<JwtRequirement>) -> JwtRequirement {
    requirement(RequiresType::RequiresAny(JwtRequirementOrList { requirements }))
}

fn provider(TokenRule { rule, keys }: &TokenRule) -> JwtProvider {
    let lists = rule.space_delimited_claims.iter().map(Text::as_str).chain(["permission", "scope"]);
    let from_headers = rule.from_headers.iter().map(|from| JwtHeader {
        name: from.name.to_string(),
        value_prefix: from.prefix.to_string(),
    });
    let claim_to_headers = rule.output_claim_to_headers.iter().map(|to| JwtClaimToHeader {
        header_name: to.header.to_string(),
        claim_name: to.claim.to_string(),
        ..Default::default()
    });
    let source = match keys {
        TokenKeys::Known(keys) => JwksSourceSpecifier::LocalJwks(DataSource {
            specifier: Some(data_source::Specifier::InlineString(keys.into())),
            ..Default::default()
        }),
        TokenKeys::Remote { host, port } => JwksSourceSpecifier::RemoteJwks(RemoteJwks {
            http_uri: Some(HttpUri {
                uri: rule.jwks_uri.to_string(),
                timeout: Some(rule.fetch_timeout().into()),
                http_upstream_type: Some(http_uri::HttpUpstreamType::Cluster(provider_cluster(
                    host, *port,
                ))),
            }),
            cache_duration: Some(REMOTE_KEYS_LIFETIME.into()),
            ..Default::default()
        }),
    };
    JwtProvider {
        issuer: rule.issuer.to_string(),
        audiences: strings(&rule.audiences),
        jwks_source_specifier: Some(source),
        forward: rule.forward_original_token,
        from_headers: from_headers.collect(),
        from_params: strings(&rule.from_params),
        from_cookies: strings(&rule.from_cookies),
        forward_payload_header: rule.output_payload_to_header.to_string(),
        claim_to_headers: claim_to_headers.collect(),
        payload_in_metadata: PAYLOAD.into(),
        normalize_payload_in_metadata: Some(NormalizePayload {
            space_delimited_claims: BTreeSet::from_iter(lists)
                .into_iter()
                .map(String::from)
                .collect(),
        }),
        ..Default::default()
    }
}
