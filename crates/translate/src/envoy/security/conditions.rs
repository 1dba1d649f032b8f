//! The test of one attribute against a list of values.

use mizzen_api::address::parse_range;
use mizzen_collections::Text;
use mizzen_mesh::policies::{Caller, Target, path_template};
use mizzen_wire::envoy::config::core::v3::CidrRange;
use mizzen_wire::envoy::config::rbac::v3::permission::{self, Rule};
use mizzen_wire::envoy::config::rbac::v3::principal::{self, Authenticated, Identifier};
use mizzen_wire::envoy::config::rbac::v3::{Permission, Principal};
use mizzen_wire::envoy::extensions::path::r#match::uri_template::v3::UriTemplateMatchConfig;
use mizzen_wire::envoy::r#type::matcher::v3::{
    FilterStateMatcher, PathMatcher, StringMatcher, ValueMatcher, filter_state_matcher,
    path_matcher,
};

use super::matchers::{
    any_value, exact, header, list_with, metadata, prefix, sole_or, text_value, wildcard,
};
use super::pattern::Pattern;
use super::{Peer, jwt};
use crate::envoy::values::{self, extension};

/// Envoy has one tree of tests for what is asked, and another like it for who asks.
pub(super) trait Test: Sized {
    fn always() -> Self;
    fn all(tests: Vec<Self>) -> Self;
    fn any(tests: Vec<Self>) -> Self;
    fn negated(self) -> Self;
}

impl Test for Permission {
    fn always() -> Self {
        permission(Rule::Any(true))
    }

    fn all(rules: Vec<Self>) -> Self {
        permission(Rule::AndRules(permission::Set { rules }))
    }

    fn any(rules: Vec<Self>) -> Self {
        permission(Rule::OrRules(permission::Set { rules }))
    }

    fn negated(self) -> Self {
        permission(Rule::NotRule(self.into()))
    }
}

impl Test for Principal {
    fn always() -> Self {
        principal(Identifier::Any(true))
    }

    fn all(ids: Vec<Self>) -> Self {
        principal(Identifier::AndIds(principal::Set { ids }))
    }

    fn any(ids: Vec<Self>) -> Self {
        principal(Identifier::OrIds(principal::Set { ids }))
    }

    fn negated(self) -> Self {
        principal(Identifier::NotId(self.into()))
    }
}

fn permission(rule: Rule) -> Permission {
    Permission { rule: Some(rule) }
}

fn principal(identifier: Identifier) -> Principal {
    Principal { identifier: Some(identifier) }
}

#[expect(deprecated, reason = "istiod sends the plain metadata matcher")]
pub(super) fn target(attribute: &Target, values: &[Text]) -> Permission {
    let each = |test: &dyn Fn(&str) -> Option<Rule>| {
        Permission::any(values.iter().filter_map(|value| test(value)).map(permission).collect())
    };
    match attribute {
        Target::Host => each(&|host| Some(Rule::Header(header(":authority", host, true)))),
        Target::Method => each(&|method| Some(Rule::Header(header(":method", method, false)))),
        Target::Path => each(&|written| Some(path(written))),
        Target::Port => each(&|port| port.parse().ok().map(Rule::DestinationPort)),
        Target::Address => each(&|written| range(written).map(Rule::DestinationIp)),
        Target::ServerName => each(&|name| Some(Rule::RequestedServerName(wildcard(name)))),
        Target::Metadata { filter, key } => {
            let value = any_value(values.iter().map(|value| noted_value(value)).collect());
            permission(Rule::Metadata(metadata(filter, [key.as_str()], value)))
        }
    }
}

/// Behind a tunnel the direct peer is Envoy itself, and the remote one is whatever a request's
/// `x-forwarded-for` says. Only the connection's source is the client.
#[expect(deprecated, reason = "nothing else matches the source of a tunnelled connection")]
fn client_in(range: CidrRange, peer: Peer) -> Identifier {
    match peer {
        Peer::Direct => Identifier::DirectRemoteIp(range),
        Peer::Tunnelled => Identifier::SourceIp(range),
    }
}

/// `namespace` is the policy's, where service accounts are unless they say otherwise.
pub(super) fn caller(
    attribute: &Caller,
    values: &[Text],
    namespace: &str,
    peer: Peer,
) -> Principal {
    let each = |test: &dyn Fn(&str) -> Option<Identifier>| {
        Principal::any(values.iter().filter_map(|value| test(value)).map(principal).collect())
    };
    let identity = |matcher: &dyn Fn(&str) -> StringMatcher| {
        each(&|value| Some(peer_identity(matcher(value), peer)))
    };
    match attribute {
        Caller::Principal => identity(&whole_identity),
        Caller::TrustDomain => identity(&in_trust_domain),
        Caller::Namespace => identity(&|written| {
            Pattern::new(".*/ns/").parts(written.split('*'), ".*").syntax("/.*").matcher()
        }),
        Caller::ServiceAccount => identity(&|written| {
            let (namespace, name) = written.split_once('/').unwrap_or((namespace, written));
            let within = Pattern::new("spiffe://.+/ns/").literal(namespace);
            within.syntax("/(.+/|)sa/").literal(name).syntax("(/.+)?").matcher()
        }),
        Caller::Address => each(&|written| range(written).map(|range| client_in(range, peer))),
        Caller::OriginalAddress => each(&|written| range(written).map(Identifier::RemoteIp)),
        Caller::Header(name) => each(&|value| Some(Identifier::Header(header(name, value, false)))),
        Caller::TokenPrincipal => {
            sole_or(values.iter().map(|value| token_principal(value)).collect(), Principal::any)
        }
        Caller::Claim(path) => {
            let value = any_value(values.iter().map(|value| text_value(wildcard(value))).collect());
            claim(path.iter().map(Text::as_str), any_value(vec![list_with(value.clone()), value]))
        }
    }
}

fn path(written: &str) -> Rule {
    match path_template(written) {
        Some(path_template) => {
            Rule::UriTemplate(extension("uri-template", &UriTemplateMatchConfig { path_template }))
        }
        None => {
            Rule::UrlPath(PathMatcher { rule: Some(path_matcher::Rule::Path(wildcard(written))) })
        }
    }
}

fn range(written: &str) -> Option<CidrRange> {
    parse_range(written).map(values::range)
}

/// A value in brackets is looked for in a list.
fn noted_value(written: &str) -> ValueMatcher {
    if written.starts_with('[') && written.ends_with(']') {
        list_with(text_value(wildcard(written.trim_matches(['[', ']']))))
    } else {
        text_value(wildcard(written))
    }
}

fn peer_identity(matcher: StringMatcher, peer: Peer) -> Identifier {
    match peer {
        Peer::Direct => Identifier::Authenticated(Authenticated { principal_name: Some(matcher) }),
        Peer::Tunnelled => Identifier::FilterState(FilterStateMatcher {
            key: "io.istio.peer_principal".into(),
            matcher: Some(filter_state_matcher::Matcher::StringMatch(matcher)),
        }),
    }
}

fn whole_identity(written: &str) -> StringMatcher {
    match written.strip_prefix('*') {
        Some("") => wildcard(written),
        Some(end) => Pattern::new("spiffe://.*").literal(end).matcher(),
        None => wildcard(&format!("spiffe://{written}")),
    }
}

fn in_trust_domain(written: &str) -> StringMatcher {
    if written == "*" {
        prefix("spiffe://")
    } else if written.contains('*') {
        Pattern::new("spiffe://").parts(written.splitn(2, '*'), "[^/]*").syntax("/.*").matcher()
    } else {
        prefix(&format!("spiffe://{written}/"))
    }
}

/// Matches `issuer/subject`, which a token holds as two claims.
fn token_principal(written: &str) -> Principal {
    let (issuer, subject) = match (written.rsplit_once('/'), written.starts_with('*')) {
        (Some((issuer, subject)), true) => (wildcard(issuer), exact(subject)),
        (Some((issuer, subject)), false) => match subject.strip_suffix('*') {
            Some("") => (exact(issuer), wildcard("*")),
            Some(start) => (exact(issuer), prefix(start)),
            None => (exact(issuer), exact(subject)),
        },
        (None, true) => (wildcard("*"), wildcard(written)),
        (None, false) if written.ends_with('*') => (wildcard(written), wildcard("*")),
        (None, false) => (exact(written), exact("")),
    };
    Principal::all(vec![claim(["iss"], text_value(issuer)), claim(["sub"], text_value(subject))])
}

#[expect(deprecated, reason = "istiod sends the plain metadata matcher")]
fn claim<'a>(path: impl IntoIterator<Item = &'a str>, value: ValueMatcher) -> Principal {
    let path = [jwt::PAYLOAD].into_iter().chain(path);
    principal(Identifier::Metadata(metadata(jwt::FILTER, path, value)))
}
