//! The filter that verifies tokens. The one whose claims were given is taken to be well signed
//! and current.

use mizzen_api::security::rejecting_keys;
use mizzen_wire::envoy::config::core::v3::data_source::Specifier;
use mizzen_wire::envoy::extensions::filters::http::jwt_authn::v3::jwt_provider::JwksSourceSpecifier;
use mizzen_wire::envoy::extensions::filters::http::jwt_authn::v3::jwt_requirement::RequiresType;
use mizzen_wire::envoy::extensions::filters::http::jwt_authn::v3::requirement_rule::RequirementType;
use mizzen_wire::envoy::extensions::filters::http::jwt_authn::v3::{
    JwtAuthentication, JwtProvider, JwtRequirement,
};
use serde_json::{Map, Value, json};

use super::{Envoy, matchers};
use crate::flow::{Ending, Flow, Step};
use crate::message::{Message, TOKEN};

pub(super) const FILTER: &str = "envoy.filters.http.jwt_authn";
const TOPIC: &str = "token";

/// Of several, the greatest is reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Flaw {
    Missing,
    Issuer,
    Audience,
    Malformed,
    /// The text of a real token, or a requirement that only a patch brings in.
    Unknown,
}

enum Place<'a> {
    Header(&'a str),
    Parameter(&'a str),
    Cookie,
}

/// The provider that verified the token, if there is one, and where it found it.
type Outcome<'a> = Result<Option<(&'a JwtProvider, Place<'a>)>, Flaw>;

impl Envoy<'_> {
    /// Says whether the route is to be chosen anew.
    pub(super) fn verify(
        &self,
        config: &JwtAuthentication,
        chain: &str,
        flow: &mut Flow,
    ) -> Step<bool> {
        let applies = |test| matchers::route(test).holds(flow, &self.walk.asked) != Some(false);
        let rule = config.rules.iter().find(|rule| rule.r#match.as_ref().is_none_or(applies));
        let Some(message) = flow.message.as_mut().filter(|it| !it.is_open()) else {
            return Ok(false);
        };
        for provider in config.providers.values() {
            message.remove(&provider.forward_payload_header);
            provider.claim_to_headers.iter().for_each(|it| message.remove(&it.header_name));
        }
        let outcome = match rule.and_then(|rule| rule.requirement_type.as_ref()) {
            _ if config.bypass_cors_preflight && message.is_preflight() => return Ok(false),
            None => return Ok(false),
            Some(RequirementType::Requires(requirement)) => meet(requirement, config, message),
            Some(RequirementType::RequirementName(_)) => Err(Flaw::Unknown),
        };
        let claims = message.claims.clone().unwrap_or_default();
        let issuer = claims.get("iss").and_then(Value::as_str).unwrap_or_default();
        let cause = || self.cause_of_issuer(chain, issuer);
        let (status, reason) = match outcome {
            Ok(Some((provider, _)))
                if rejects_all(provider) && !self.awaits_keys(chain, &provider.issuer) =>
            {
                (401, "the rule has no usable key, and so rejects every token".into())
            }
            Ok(Some((provider, place))) => {
                let is_kept = accept(provider, &place, &claims, message);
                let notes = json!({ &provider.payload_in_metadata: normalized(provider, &claims) });
                flow.seen.notes.insert(FILTER.into(), notes);
                let text = if is_kept { "verified" } else { "verified, and not passed on" };
                flow.note_by(TOPIC, || (text.into(), cause()));
                return Ok(provider.clear_route_cache);
            }
            Ok(None) => {
                flow.note(TOPIC, || "none found".into());
                return Ok(false);
            }
            Err(Flaw::Unknown) => {
                let reason = "it has a token that is not verified here; give its claims instead";
                return Err(Ending::unknown(reason));
            }
            Err(Flaw::Missing) => (401, "it has no token".into()),
            Err(Flaw::Malformed) => (401, "its token is not a JWT".into()),
            Err(Flaw::Issuer) => (401, format!("no rule accepts tokens from {issuer:?}")),
            Err(Flaw::Audience) => (403, "its token is for none of the rule's audiences".into()),
        };
        Err(Ending::deny(reason).status(status).by(cause()))
    }
}

fn meet<'a>(
    requirement: &'a JwtRequirement,
    config: &'a JwtAuthentication,
    message: &Message,
) -> Outcome<'a> {
    let allows_missing =
        |it: &JwtRequirement| matches!(it.requires_type, Some(RequiresType::AllowMissing(_)));
    match &requirement.requires_type {
        None => Ok(None),
        Some(RequiresType::ProviderName(name)) => {
            check(config.providers.get(name).ok_or(Flaw::Unknown)?, message)
        }
        Some(RequiresType::RequiresAll(all)) => all
            .requirements
            .iter()
            .try_fold(None, |found, it| Ok(meet(it, config, message)?.or(found))),
        Some(RequiresType::RequiresAny(any)) => {
            let mut worst = Flaw::Missing;
            for alternative in any.requirements.iter().filter(|it| !allows_missing(it)) {
                match meet(alternative, config, message) {
                    Err(flaw) => worst = worst.max(flaw),
                    met => return met,
                }
            }
            let is_excused = worst == Flaw::Missing && any.requirements.iter().any(allows_missing);
            if is_excused { Ok(None) } else { Err(worst) }
        }
        Some(_) => Err(Flaw::Unknown),
    }
}

fn check<'a>(provider: &'a JwtProvider, message: &Message) -> Outcome<'a> {
    let found = find(provider, message);
    // Every one must be valid.
    if let Some((_, text)) = found.iter().find(|(_, text)| text != TOKEN) {
        return Err(if text.split('.').count() == 3 { Flaw::Unknown } else { Flaw::Malformed });
    }
    let (place, _) = found.into_iter().next().ok_or(Flaw::Missing)?;
    let claims = message.claims.as_ref().ok_or(Flaw::Malformed)?;
    if !provider.issuer.is_empty() && claims.get("iss").is_none_or(|it| *it != *provider.issuer) {
        return Err(Flaw::Issuer);
    }
    let audiences = match claims.get("aud") {
        Some(Value::Array(all)) => &all[..],
        one => one.map(std::slice::from_ref).unwrap_or_default(),
    };
    let is_listed = |own: &str| provider.audiences.iter().any(|it| bare(it) == bare(own));
    match provider.audiences.is_empty() || audiences.iter().filter_map(Value::as_str).any(is_listed)
    {
        true => Ok(Some((provider, place))),
        false => Err(Flaw::Audience),
    }
}

fn rejects_all(provider: &JwtProvider) -> bool {
    let Some(JwksSourceSpecifier::LocalJwks(keys)) = &provider.jwks_source_specifier else {
        return false;
    };
    keys.specifier == Some(Specifier::InlineString(rejecting_keys().to_string()))
}

fn bare(audience: &str) -> &str {
    let rest = audience.strip_prefix("http://").or(audience.strip_prefix("https://"));
    let rest = rest.unwrap_or(audience);
    rest.strip_suffix('/').unwrap_or(rest)
}

fn find<'a>(provider: &'a JwtProvider, message: &Message) -> Vec<(Place<'a>, String)> {
    let JwtProvider { from_headers, from_params, from_cookies, .. } = provider;
    let is_usual = from_headers.is_empty() && from_params.is_empty() && from_cookies.is_empty();
    let headers = from_headers.iter().map(|it| (it.name.as_str(), it.value_prefix.as_str()));
    let headers = headers.chain(is_usual.then_some(("authorization", "Bearer ")));
    let in_headers = headers.filter_map(|(name, prefix)| {
        let value = message.joined(&name.to_ascii_lowercase())?;
        Some((Place::Header(name), value.split_once(prefix)?.1.to_owned()))
    });
    let parameters =
        from_params.iter().map(String::as_str).chain(is_usual.then_some("access_token"));
    let in_query =
        parameters.filter_map(|it| Some((Place::Parameter(it), message.parameter(it)?.into())));
    let in_cookie = || {
        let cookies = message.values("cookie")?.into_iter().flat_map(|all| all.split(';'));
        let mut cookies = cookies.filter_map(|cookie| cookie.trim().split_once('='));
        let (_, value) = cookies.find(|(name, _)| from_cookies.iter().any(|it| it == name))?;
        Some((Place::Cookie, value.into()))
    };
    in_headers.chain(in_query).chain(in_cookie()).collect()
}

/// Says whether the token stays in the request.
fn accept(
    provider: &JwtProvider,
    place: &Place<'_>,
    claims: &Map<String, Value>,
    message: &mut Message,
) -> bool {
    if !provider.forward_payload_header.is_empty() {
        message.set(&provider.forward_payload_header, None);
    }
    for header in &provider.claim_to_headers {
        let mut keys = header.claim_name.split('.');
        let first = keys.next().and_then(|key| claims.get(key)).unwrap_or(&Value::Null);
        match keys.fold(first, |value, key| &value[key]) {
            Value::Null => {}
            Value::String(text) => message.append(&header.header_name, Some(text.clone())),
            Value::Array(_) | Value::Object(_) => message.append(&header.header_name, None),
            scalar => message.append(&header.header_name, Some(scalar.to_string())),
        }
    }
    match (place, message.split_path()) {
        _ if provider.forward => return true,
        (Place::Header(name), _) => message.remove(name),
        (Place::Parameter(name), Some((path, query))) => {
            let pairs = query[1..].split('&').filter(|pair| pair.split('=').next() != Some(name));
            let rest = Vec::from_iter(pairs).join("&");
            message.path =
                Some(if rest.is_empty() { path.into() } else { format!("{path}?{rest}") });
        }
        _ => return true,
    }
    false
}

fn normalized(provider: &JwtProvider, claims: &Map<String, Value>) -> Map<String, Value> {
    let mut claims = claims.clone();
    for name in
        provider.normalize_payload_in_metadata.iter().flat_map(|it| &it.space_delimited_claims)
    {
        if let Some(Value::String(words)) = claims.get(name) {
            claims.insert(name.clone(), words.split_whitespace().collect());
        }
    }
    claims
}
