//! Envoy's matchers as conditions.

#![expect(deprecated, reason = "istiod sends several of the older matchers")]

use ipnet::IpNet;
use mizzen_wire::envoy::config::core::v3::CidrRange;
use mizzen_wire::envoy::config::rbac::v3::permission::Rule;
use mizzen_wire::envoy::config::rbac::v3::principal::Identifier;
use mizzen_wire::envoy::config::rbac::v3::{Permission, Policy, Principal};
use mizzen_wire::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use mizzen_wire::envoy::config::route::v3::query_parameter_matcher::QueryParameterMatchSpecifier;
use mizzen_wire::envoy::config::route::v3::route_match::PathSpecifier;
use mizzen_wire::envoy::config::route::v3::{HeaderMatcher, QueryParameterMatcher, RouteMatch};
use mizzen_wire::envoy::extensions::path::r#match::uri_template::v3::UriTemplateMatchConfig;
use mizzen_wire::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use mizzen_wire::envoy::r#type::matcher::v3::{
    MetadataMatcher, PathMatcher, StringMatcher, ValueMatcher, filter_state_matcher, list_matcher,
    metadata_matcher::path_segment, path_matcher, value_matcher,
};
use mizzen_wire::google::protobuf::{Any, UInt32Value};

use super::decoded::unpack;
use crate::condition::{Attribute, Condition, Expected, Form, Part, Pattern, Side};

pub(super) fn policy(policy: &Policy) -> Condition {
    let has_expression = policy.condition.is_some() || policy.checked_condition.is_some();
    let sides = [
        Condition::Any(policy.principals.iter().map(principal).collect()),
        Condition::Any(policy.permissions.iter().map(permission).collect()),
    ];
    Condition::All(sides.into_iter().chain(has_expression.then_some(Condition::Unknown)).collect())
}

fn permission(test: &Permission) -> Condition {
    match &test.rule {
        Some(Rule::AndRules(set)) => Condition::All(set.rules.iter().map(permission).collect()),
        Some(Rule::OrRules(set)) => Condition::Any(set.rules.iter().map(permission).collect()),
        Some(Rule::NotRule(inner)) => permission(inner).negated_if(true),
        Some(Rule::Any(_)) => Condition::ALWAYS,
        Some(Rule::Header(test)) => header(test, Attribute::HeaderValue),
        Some(Rule::UrlPath(test)) => path(test),
        Some(Rule::UriTemplate(extension)) => template(extension.typed_config.as_ref()),
        Some(Rule::DestinationIp(cidr)) => address(Side::Destination, cidr),
        Some(Rule::DestinationPort(port)) => Condition::Ports(*port..port.saturating_add(1)),
        Some(Rule::DestinationPortRange(ports)) => {
            Condition::Ports(ports.start.unsigned_abs()..ports.end.unsigned_abs())
        }
        Some(Rule::Metadata(test)) => note(test),
        Some(Rule::RequestedServerName(test)) => {
            Condition::Text(Attribute::ServerName, string(test))
        }
        _ => Condition::Unknown,
    }
}

fn principal(test: &Principal) -> Condition {
    match &test.identifier {
        Some(Identifier::AndIds(set)) => Condition::All(set.ids.iter().map(principal).collect()),
        Some(Identifier::OrIds(set)) => Condition::Any(set.ids.iter().map(principal).collect()),
        Some(Identifier::NotId(inner)) => principal(inner).negated_if(true),
        Some(Identifier::Any(_)) => Condition::ALWAYS,
        Some(Identifier::Authenticated(peer)) => {
            let pattern = peer.principal_name.as_ref().map_or_else(Pattern::anything, identity);
            Condition::Text(Attribute::Identity(Part::Uri), pattern)
        }
        Some(Identifier::FilterState(state)) if state.key == "io.istio.peer_principal" => {
            match &state.matcher {
                Some(filter_state_matcher::Matcher::StringMatch(test)) => {
                    Condition::Text(Attribute::TunnelIdentity, identity(test))
                }
                _ => Condition::Unknown,
            }
        }
        Some(Identifier::SourceIp(cidr)) => address(Side::Source, cidr),
        Some(Identifier::DirectRemoteIp(cidr)) => address(Side::DirectSource, cidr),
        Some(Identifier::RemoteIp(cidr)) => address(Side::Client, cidr),
        Some(Identifier::Header(test)) => header(test, Attribute::HeaderValue),
        Some(Identifier::UrlPath(test)) => path(test),
        Some(Identifier::Metadata(test)) => note(test),
        _ => Condition::Unknown,
    }
}

pub(super) fn route(test: &RouteMatch) -> Condition {
    let ignores_case = test.case_sensitive.is_some_and(|sensitive| !sensitive.value);
    let of_path = |form, text: &str| {
        Condition::Text(Attribute::Path, Pattern::with_case(form, text, ignores_case))
    };
    let mut all = vec![match &test.path_specifier {
        Some(PathSpecifier::Prefix(prefix)) => of_path(Form::Prefix, prefix),
        Some(PathSpecifier::Path(whole)) => of_path(Form::Exact, whole),
        Some(PathSpecifier::SafeRegex(pattern)) => of_path(Form::Regex, &pattern.regex),
        Some(PathSpecifier::PathSeparatedPrefix(prefix)) => Condition::Any(vec![
            of_path(Form::Exact, prefix),
            of_path(Form::Prefix, &format!("{prefix}/")),
        ]),
        Some(PathSpecifier::ConnectMatcher(_)) => Condition::Text(
            Attribute::Header(":method".into()),
            Pattern::new(Form::Exact, "CONNECT"),
        ),
        Some(PathSpecifier::PathMatchPolicy(extension)) => {
            template(extension.typed_config.as_ref())
        }
        None => Condition::Unknown,
    }];
    all.extend(test.headers.iter().map(|it| header(it, Attribute::Header)));
    all.extend(test.query_parameters.iter().map(parameter));
    all.extend(test.dynamic_metadata.iter().map(note));
    let is_familiar = test.runtime_fraction.is_none()
        && test.grpc.is_none()
        && test.tls_context.is_none()
        && test.cookies.is_empty()
        && test.filter_state.is_empty();
    all.extend((!is_familiar).then_some(Condition::Unknown));
    Condition::All(all)
}

fn parameter(test: &QueryParameterMatcher) -> Condition {
    let with = |pattern| Condition::Text(Attribute::Parameter(test.name.clone()), pattern);
    match &test.query_parameter_match_specifier {
        Some(QueryParameterMatchSpecifier::StringMatch(value)) => with(string(value)),
        Some(QueryParameterMatchSpecifier::PresentMatch(is)) => {
            with(Pattern::anything()).negated_if(!is)
        }
        None => with(Pattern::anything()),
    }
}

fn header(test: &HeaderMatcher, attribute: fn(String) -> Attribute) -> Condition {
    use HeaderMatchSpecifier::*;
    let with = |pattern| Condition::Text(attribute(test.name.to_ascii_lowercase()), pattern);
    let (is_inverted, present) = (test.invert_match, with(Pattern::anything()));
    let pattern = match &test.header_match_specifier {
        None => return present.negated_if(is_inverted),
        Some(PresentMatch(is)) => return present.negated_if(*is == is_inverted),
        Some(StringMatch(value)) => string(value),
        Some(ExactMatch(text)) => Pattern::new(Form::Exact, text),
        Some(PrefixMatch(text)) => Pattern::new(Form::Prefix, text),
        Some(SuffixMatch(text)) => Pattern::new(Form::Suffix, text),
        Some(ContainsMatch(text)) => Pattern::new(Form::Contains, text),
        Some(SafeRegexMatch(pattern)) => Pattern::new(Form::Regex, &pattern.regex),
        Some(RangeMatch(_)) => Pattern::new(Form::Unknown, ""),
    };
    match (test.treat_missing_header_as_empty, pattern.matches("")) {
        (true, Some(true)) => {
            Condition::Any(vec![with(pattern), present.negated_if(true)]).negated_if(is_inverted)
        }
        (false, _) if is_inverted => Condition::All(vec![present, with(pattern).negated_if(true)]),
        _ => with(pattern).negated_if(is_inverted),
    }
}

fn path(test: &PathMatcher) -> Condition {
    match &test.rule {
        Some(path_matcher::Rule::Path(test)) => Condition::Text(Attribute::Path, string(test)),
        None => Condition::Unknown,
    }
}

fn template(config: Option<&Any>) -> Condition {
    config.and_then(unpack::<UriTemplateMatchConfig>).map_or(Condition::Unknown, |config| {
        Condition::Text(Attribute::Path, Pattern::new(Form::Template, &config.path_template))
    })
}

fn address(side: Side, cidr: &CidrRange) -> Condition {
    range(cidr).map_or(Condition::Unknown, |range| Condition::Address(side, range))
}

pub(super) fn range(cidr: &CidrRange) -> Option<IpNet> {
    network(&cidr.address_prefix, cidr.prefix_len)
}

pub(super) fn network(address: &str, length: Option<UInt32Value>) -> Option<IpNet> {
    IpNet::new(address.parse().ok()?, length.map_or(0, |it| it.value).try_into().ok()?).ok()
}

pub(super) fn note(test: &MetadataMatcher) -> Condition {
    let keys =
        test.path.iter().flat_map(|it| &it.segment).map(|path_segment::Segment::Key(key)| key);
    let path = [&test.filter].into_iter().chain(keys).cloned().collect();
    Condition::Note(path, test.value.as_ref().map_or(Expected::Unknown, value))
        .negated_if(test.invert)
}

fn value(test: &ValueMatcher) -> Expected {
    use value_matcher::MatchPattern::*;
    match &test.match_pattern {
        Some(StringMatch(text)) => Expected::Text(string(text)),
        Some(BoolMatch(flag)) => Expected::Equal((*flag).into()),
        Some(PresentMatch(true)) => Expected::Present,
        Some(OrMatch(all)) => Expected::Any(all.value_matchers.iter().map(value).collect()),
        Some(ListMatch(list)) => match &list.match_pattern {
            Some(list_matcher::MatchPattern::OneOf(item)) => Expected::InList(value(item).into()),
            None => Expected::Unknown,
        },
        _ => Expected::Unknown,
    }
}

pub(super) fn string(test: &StringMatcher) -> Pattern {
    let (form, text) = match &test.match_pattern {
        Some(MatchPattern::Exact(text)) => (Form::Exact, text.as_str()),
        Some(MatchPattern::Prefix(text)) => (Form::Prefix, text.as_str()),
        Some(MatchPattern::Suffix(text)) => (Form::Suffix, text.as_str()),
        Some(MatchPattern::Contains(text)) => (Form::Contains, text.as_str()),
        Some(MatchPattern::SafeRegex(pattern)) if pattern.regex == ".+" => (Form::NotEmpty, ""),
        Some(MatchPattern::SafeRegex(pattern)) => (Form::Regex, pattern.regex.as_str()),
        _ => (Form::Unknown, ""),
    };
    Pattern::with_case(form, text, test.ignore_case)
}

/// The expressions for one namespace and for one account have plainer equals, which read better.
fn identity(test: &StringMatcher) -> Pattern {
    let pattern = string(test);
    let (Form::Regex, text) = pattern.parts() else { return pattern };
    let is_name = |name: &&str| name.chars().all(|own| own.is_ascii_alphanumeric() || own == '-');
    let between = |start, end| text.strip_prefix(start)?.strip_suffix(end);
    let namespace = between(".*/ns/", "/.*").filter(is_name);
    let account = between("spiffe://.+/ns/", "(/.+)?").and_then(|it| it.split_once("/(.+/|)sa/"));
    match (namespace, account.filter(|(namespace, name)| is_name(namespace) && is_name(name))) {
        (Some(namespace), _) => Pattern::new(Form::Contains, &format!("/ns/{namespace}/")),
        (_, Some((namespace, name))) => Pattern::of_account(namespace, name),
        _ => pattern.clone(),
    }
}
