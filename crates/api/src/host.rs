//! Host names, which may start with a `*` that stands for any prefix.

use std::cmp::Reverse;
use std::net::IpAddr;

use mizzen_collections::{Text, text};

pub fn is_wildcard(host: &str) -> bool {
    host.starts_with('*')
}

/// Whether every name that `host` stands for is one that `pattern` stands for.
pub fn is_within(host: &str, pattern: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(suffix) => host.strip_prefix('*').unwrap_or(host).ends_with(suffix),
        None => host == pattern,
    }
}

/// Whether some name is matched by both.
pub fn overlaps(left: &str, right: &str) -> bool {
    is_within(left, right) || is_within(right, left)
}

/// Orders hosts with the most specific first: exact before wildcard, then longer, then by name.
pub fn specificity(host: &str) -> (bool, Reverse<usize>, &str) {
    (is_wildcard(host), Reverse(host.len()), host)
}

/// Completes a name without dots as that of a Service in `namespace`.
pub fn qualify(host: &Text, namespace: &str, domain_suffix: &str) -> Text {
    if host.is_empty() || *host == "*" || host.contains('.') || host.parse::<IpAddr>().is_ok() {
        host.clone()
    } else {
        text!("{host}.{namespace}.svc.{domain_suffix}")
    }
}
