//! Narrowing a delegate's rule to the traffic that the delegating rule hands it.

use std::collections::BTreeMap;

use mizzen_api::networking::{HttpMatch, HttpRoute, StringMatch};
use mizzen_collections::{Shared, Text, text};

/// `inner` with what it leaves unsaid taken from `outer`. Absent if it has a condition that lies
/// within none of `outer`'s.
pub(super) fn nest(outer: &HttpRoute, inner: &HttpRoute) -> Option<HttpRoute> {
    let (outer, inner) = (outer.clone(), inner.clone());
    Some(HttpRoute {
        name: joined_name(&outer.name, &inner.name),
        matches: Shared::new(nest_alternatives(&outer.matches, &inner.matches)?),
        rewrite: inner.rewrite.or(outer.rewrite),
        direct_response: inner.direct_response.or(outer.direct_response),
        timeout: inner.timeout.or(outer.timeout),
        retries: inner.retries.or(outer.retries),
        fault: inner.fault.or(outer.fault),
        mirror: inner.mirror.or(outer.mirror),
        mirrors: if inner.mirrors.is_empty() { outer.mirrors } else { inner.mirrors },
        mirror_percent: inner.mirror_percent.or(outer.mirror_percent),
        mirror_percentage: inner.mirror_percentage.or(outer.mirror_percentage),
        cors_policy: inner.cors_policy.or(outer.cors_policy),
        headers: inner.headers.or(outer.headers),
        ..inner
    })
}

fn nest_alternatives(outer: &[HttpMatch], inner: &[HttpMatch]) -> Option<Vec<HttpMatch>> {
    if outer.is_empty() || inner.is_empty() {
        return Some([outer, inner].concat());
    }
    let mut nested = Vec::new();
    for inner in inner {
        let before = nested.len();
        let around = outer.iter().filter(|outer| encloses(outer, inner));
        nested.extend(around.map(|outer| nest_condition(outer.clone(), inner.clone())));
        if nested.len() == before {
            return None;
        }
    }
    Some(nested)
}

fn nest_condition(outer: HttpMatch, inner: HttpMatch) -> HttpMatch {
    let either = |own: Text, inherited: Text| if own.is_empty() { inherited } else { own };
    let both = |inherited: BTreeMap<_, _>, own| inherited.into_iter().chain(own).collect();
    HttpMatch {
        name: joined_name(&outer.name, &inner.name),
        uri: inner.uri.or(outer.uri),
        ignore_uri_case: inner.ignore_uri_case,
        scheme: inner.scheme.or(outer.scheme),
        method: inner.method.or(outer.method),
        authority: inner.authority.or(outer.authority),
        headers: both(outer.headers, inner.headers),
        without_headers: both(outer.without_headers, inner.without_headers),
        query_params: both(outer.query_params, inner.query_params),
        port: if inner.port == 0 { outer.port } else { inner.port },
        source_labels: outer.source_labels.overlaid(&inner.source_labels),
        source_namespace: either(inner.source_namespace, outer.source_namespace),
        gateways: if inner.gateways.is_empty() { outer.gateways } else { inner.gateways },
        stat_prefix: either(inner.stat_prefix, outer.stat_prefix),
    }
}

fn joined_name(outer: &Text, inner: &Text) -> Text {
    let separator = if outer.is_empty() || inner.is_empty() { "" } else { "-" };
    text!("{outer}{separator}{inner}")
}

fn encloses(outer: &HttpMatch, inner: &HttpMatch) -> bool {
    let single = [
        (&outer.uri, &inner.uri),
        (&outer.scheme, &inner.scheme),
        (&outer.method, &inner.method),
        (&outer.authority, &inner.authority),
    ];
    let named = [
        (&outer.headers, &inner.headers),
        (&outer.without_headers, &inner.without_headers),
        (&outer.query_params, &inner.query_params),
    ];
    let single = single.into_iter().filter_map(|(outer, inner)| outer.as_ref().zip(inner.as_ref()));
    let named = named.into_iter().flat_map(|(outer, inner)| {
        inner.iter().filter_map(|(name, inner)| Some((outer.get(name)?, inner)))
    });
    let agrees = |(key, value): &(Text, Text)| {
        outer.source_labels.get(key).is_none_or(|inherited| inherited == value)
    };
    single.chain(named).all(|(outer, inner)| string_encloses(outer, inner))
        && outer.ignore_uri_case == inner.ignore_uri_case
        && (outer.port == 0 || inner.port == 0 || outer.port == inner.port)
        && (outer.source_namespace.is_empty() || outer.source_namespace == inner.source_namespace)
        && inner.source_labels.pairs().iter().all(agrees)
        && (outer.gateways.is_empty()
            || inner.gateways.len() <= outer.gateways.len()
                && inner.gateways.iter().all(|gateway| outer.gateways.contains(gateway)))
}

/// Nothing is assumed about regular expressions, nor about empty strings.
fn string_encloses(outer: &StringMatch, inner: &StringMatch) -> bool {
    match (outer, inner) {
        (StringMatch::Exact(outer), StringMatch::Exact(inner)) => {
            !outer.is_empty() && outer == inner
        }
        (StringMatch::Prefix(outer), StringMatch::Exact(inner) | StringMatch::Prefix(inner)) => {
            !outer.is_empty() && inner.starts_with(outer.as_str())
        }
        _ => false,
    }
}
