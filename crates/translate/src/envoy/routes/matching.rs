//! Which requests a route takes.

use mizzen_api::networking::{HttpMatch, StringMatch, claim_path};
use mizzen_collections::Text;
use mizzen_mesh::routes::Dialect;
use mizzen_wire::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use mizzen_wire::envoy::config::route::v3::query_parameter_matcher::QueryParameterMatchSpecifier;
use mizzen_wire::envoy::config::route::v3::route_match::PathSpecifier;
use mizzen_wire::envoy::config::route::v3::{HeaderMatcher, QueryParameterMatcher, RouteMatch};
use mizzen_wire::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use mizzen_wire::envoy::r#type::matcher::v3::{MetadataMatcher, RegexMatcher, StringMatcher};

use crate::envoy::security::claim_matcher;

pub(super) fn everything() -> RouteMatch {
    RouteMatch { path_specifier: Some(PathSpecifier::Prefix("/".into())), ..Default::default() }
}

pub(super) fn requests(condition: &HttpMatch, dialect: Dialect) -> RouteMatch {
    let mut matcher = everything();
    let wanted = condition.headers.iter().map(|header| (header, false));
    let unwanted = condition.without_headers.iter().map(|header| (header, true));
    for ((name, test), invert) in wanted.chain(unwanted) {
        match claim_path(name).zip(string(test)) {
            Some((path, value)) => {
                let claim = MetadataMatcher { invert, ..claim_matcher(path, value) };
                matcher.dynamic_metadata.push(claim);
            }
            None => matcher.headers.push(header(name, test, invert)),
        }
    }
    matcher.headers.sort_by(|left, right| left.name.cmp(&right.name));
    for (name, test) in [
        (":method", &condition.method),
        (":authority", &condition.authority),
        (":scheme", &condition.scheme),
    ] {
        matcher.headers.extend(test.as_ref().map(|test| header(name, test, false)));
    }
    let path = condition.uri.as_ref().and_then(|test| path(test, dialect));
    RouteMatch {
        path_specifier: path.or(matcher.path_specifier),
        case_sensitive: Some((!condition.ignore_uri_case).into()),
        query_parameters: condition.query_params.iter().map(query_parameter).collect(),
        ..matcher
    }
}

/// Whether no request gets past it to a later route.
pub(super) fn takes_everything(matcher: &RouteMatch) -> bool {
    let takes_any_path = match &matcher.path_specifier {
        Some(PathSpecifier::Prefix(prefix)) => prefix == "/",
        Some(PathSpecifier::SafeRegex(pattern)) => pattern.regex == ".*",
        _ => false,
    };
    takes_any_path
        && matcher.headers.is_empty()
        && matcher.query_parameters.is_empty()
        && matcher.dynamic_metadata.is_empty()
}

/// Its paths as a trace shows them.
pub(super) fn describe_paths(matcher: &RouteMatch) -> String {
    match &matcher.path_specifier {
        Some(PathSpecifier::Prefix(prefix)) => format!("{prefix}*"),
        Some(PathSpecifier::Path(path)) => path.clone(),
        Some(PathSpecifier::SafeRegex(pattern)) => pattern.regex.clone(),
        _ => "/*".into(),
    }
}

pub(super) fn string(test: &StringMatch) -> Option<StringMatcher> {
    let pattern = match test {
        StringMatch::Any => return None,
        StringMatch::Exact(text) => MatchPattern::Exact(text.into()),
        StringMatch::Prefix(text) => MatchPattern::Prefix(text.into()),
        StringMatch::Regex(pattern) => MatchPattern::SafeRegex(regex(pattern)),
    };
    Some(StringMatcher { match_pattern: Some(pattern), ignore_case: false })
}

pub(super) fn regex(pattern: &Text) -> RegexMatcher {
    RegexMatcher { regex: pattern.into(), ..Default::default() }
}

fn path(test: &StringMatch, dialect: Dialect) -> Option<PathSpecifier> {
    match test {
        StringMatch::Any => None,
        StringMatch::Exact(path) => Some(PathSpecifier::Path(path.into())),
        StringMatch::Prefix(prefix) if dialect != Dialect::Istio && *prefix != "/" => {
            let segments = prefix.strip_suffix('/').unwrap_or(prefix);
            Some(PathSpecifier::PathSeparatedPrefix(segments.into()))
        }
        StringMatch::Prefix(prefix) => Some(PathSpecifier::Prefix(prefix.into())),
        StringMatch::Regex(pattern) => Some(PathSpecifier::SafeRegex(regex(pattern))),
    }
}

/// Absent if any value will do.
fn value(test: &StringMatch) -> Option<StringMatcher> {
    string(test).filter(|_| !test.asks_only_presence())
}

fn header(name: &str, test: &StringMatch, invert: bool) -> HeaderMatcher {
    use HeaderMatchSpecifier::{PresentMatch, StringMatch};
    let value = value(test);
    HeaderMatcher {
        name: name.into(),
        invert_match: invert,
        // Or else a request without the header would fail the test even when that is inverted.
        treat_missing_header_as_empty: invert && value.is_some(),
        header_match_specifier: Some(value.map_or(PresentMatch(true), StringMatch)),
    }
}

fn query_parameter((name, test): (&Text, &StringMatch)) -> QueryParameterMatcher {
    use QueryParameterMatchSpecifier::{PresentMatch, StringMatch};
    QueryParameterMatcher {
        name: name.into(),
        query_parameter_match_specifier: Some(value(test).map_or(PresentMatch(true), StringMatch)),
    }
}
