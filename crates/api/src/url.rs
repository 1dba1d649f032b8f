//! URLs as Istio and the API server read them, which is more freely than HTTP libraries do.

/// The scheme of an absolute URL in lower case, or an empty one for an absolute path.
pub fn scheme(url: &str) -> Option<String> {
    let (scheme, rest) = split_scheme(url);
    let rest = rest.split_once('?').map_or(rest, |(before, _)| before);
    let is_valid = match rest.strip_prefix("//") {
        Some(rest) if !scheme.is_empty() => {
            rest.split('/').next().is_some_and(is_authority) && has_whole_escapes(rest)
        }
        _ if rest.starts_with('/') => has_whole_escapes(rest),
        _ => !scheme.is_empty(),
    };
    (is_valid && !url.contains(|own: char| own.is_ascii_control()))
        .then(|| scheme.to_ascii_lowercase())
}

/// What comes before and after the colon. The first is empty if there is no scheme.
pub(crate) fn split_scheme(url: &str) -> (&str, &str) {
    let is_scheme = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|own| own.is_ascii_alphanumeric() || "+-.".contains(own))
    };
    url.split_once(':').filter(|(name, _)| is_scheme(name)).unwrap_or(("", url))
}

/// A URL with `default` in place of a missing scheme. Absent if it is malformed.
pub(crate) fn completed(url: &str, default: &str) -> Option<String> {
    let (named, rest) = split_scheme(url);
    let whole = match named {
        // It could be taken for a scheme and a path as well as for a host and a port.
        "" if url.is_empty() || url.split('/').next()?.contains(':') => return None,
        "" => format!("{default}://{}", url.strip_prefix("//").unwrap_or(url)),
        _ => format!("{}:{rest}", named.to_ascii_lowercase()),
    };
    scheme(&whole).map(|_| whole)
}

fn is_authority(authority: &str) -> bool {
    let host = authority.rsplit('@').next().unwrap_or_default();
    let after_address = host.rsplit(']').next().unwrap_or_default();
    let port = after_address.rsplit_once(':').map_or("", |(_, port)| port);
    port.bytes().all(|byte| byte.is_ascii_digit())
        && !host.contains(|own| " #\\^`{|}".contains(own))
}

fn has_whole_escapes(text: &str) -> bool {
    let mut escapes = text.split('%').skip(1);
    escapes.all(|rest| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2)
}
