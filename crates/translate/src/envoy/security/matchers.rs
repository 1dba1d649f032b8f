//! Values as policies write them, with a `*` at one end, as Envoy's matchers.

use mizzen_api::security::Wildcard;
use mizzen_wire::envoy::config::route::v3::HeaderMatcher;
use mizzen_wire::envoy::config::route::v3::header_matcher::HeaderMatchSpecifier;
use mizzen_wire::envoy::r#type::matcher::v3::metadata_matcher::{PathSegment, path_segment};
use mizzen_wire::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use mizzen_wire::envoy::r#type::matcher::v3::{
    ListMatcher, MetadataMatcher, OrMatcher, StringMatcher, ValueMatcher, list_matcher,
    value_matcher,
};

use super::pattern::Pattern;

pub(crate) fn exact(text: &str) -> StringMatcher {
    string(MatchPattern::Exact(text.into()))
}

pub(crate) fn prefix(text: &str) -> StringMatcher {
    string(MatchPattern::Prefix(text.into()))
}

fn string(pattern: MatchPattern) -> StringMatcher {
    StringMatcher { match_pattern: Some(pattern), ignore_case: false }
}

pub(super) fn wildcard(written: &str) -> StringMatcher {
    match Wildcard::parse(written) {
        Wildcard::Present => Pattern::new(".+").matcher(),
        Wildcard::Suffix(end) => string(MatchPattern::Suffix(end.into())),
        Wildcard::Prefix(start) => prefix(start),
        Wildcard::Exact(whole) => exact(whole),
    }
}

pub(super) fn header(name: &str, written: &str, ignore_case: bool) -> HeaderMatcher {
    let specifier = match written {
        "*" => HeaderMatchSpecifier::PresentMatch(true),
        _ => HeaderMatchSpecifier::StringMatch(StringMatcher { ignore_case, ..wildcard(written) }),
    };
    HeaderMatcher {
        name: name.into(),
        header_match_specifier: Some(specifier),
        ..Default::default()
    }
}

/// Tests what `filter` noted under `path`.
pub(super) fn metadata<'a>(
    filter: &str,
    path: impl IntoIterator<Item = &'a str>,
    value: ValueMatcher,
) -> MetadataMatcher {
    let segment = |key: &str| PathSegment { segment: Some(path_segment::Segment::Key(key.into())) };
    MetadataMatcher {
        filter: filter.into(),
        path: path.into_iter().map(segment).collect(),
        value: Some(value),
        invert: false,
    }
}

pub(super) fn text_value(matcher: StringMatcher) -> ValueMatcher {
    ValueMatcher { match_pattern: Some(value_matcher::MatchPattern::StringMatch(matcher)) }
}

pub(super) fn list_with(element: ValueMatcher) -> ValueMatcher {
    let list =
        ListMatcher { match_pattern: Some(list_matcher::MatchPattern::OneOf(element.into())) };
    ValueMatcher { match_pattern: Some(value_matcher::MatchPattern::ListMatch(list.into())) }
}

pub(super) fn any_value(alternatives: Vec<ValueMatcher>) -> ValueMatcher {
    sole_or(alternatives, |value_matchers| ValueMatcher {
        match_pattern: Some(value_matcher::MatchPattern::OrMatch(OrMatcher { value_matchers })),
    })
}

/// The only item as it is, or else all of them combined.
pub(super) fn sole_or<T>(items: Vec<T>, combine: impl FnOnce(Vec<T>) -> T) -> T {
    <[T; 1]>::try_from(items).map_or_else(combine, |[only]| only)
}
