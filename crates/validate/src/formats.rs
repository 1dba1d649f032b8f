//! Rules for names, hosts, addresses, ports and durations, which many kinds share.

use std::net::{IpAddr, Ipv6Addr};

use mizzen_api::{Duration, Protocol, re2};

use crate::field::Field;
use crate::schema::{INT32, Schema, TEXT, UINT32, map};

pub(crate) const UNIX: &str = "unix://";
pub(crate) const LONGEST_HOST: usize = 255;
const LONGEST_LABEL: usize = 63;

pub(crate) const COUNT: Schema =
    INT32.rule(|count| count.require(count.integer() >= 0, "must not be negative"));
pub(crate) const PORT: Schema = UINT32.rule(port);
/// Zero stands for none.
pub(crate) const OPTIONAL_PORT: Schema =
    UINT32.rule(|port| port.require(port.integer() <= 65_535, "must be at most 65535"));
pub(crate) const LABELS: Schema = map(&TEXT).rule(labels);
/// At least a millisecond.
pub(crate) const DURATION: Schema = TEXT.rule(|field| {
    field.require(duration(field) >= Duration::from_millis(1), "must be at least 1ms");
});
/// The same, in whole milliseconds.
pub(crate) const MILLISECONDS: Schema = TEXT.rule(milliseconds);

pub(crate) fn port(field: Field<'_>) {
    field.require((1..=65_535).contains(&field.integer()), "must be from 1 to 65535");
}

pub(crate) fn percent(field: Field<'_>) {
    field.require((0.0..=100.0).contains(&field.number()), "must be from 0 to 100");
}

pub(crate) fn duration(field: Field<'_>) -> Duration {
    let span = Duration::parse(field.text());
    field.require(span.is_some(), "must be a duration such as 1.5s");
    span.unwrap_or_default()
}

pub(crate) fn milliseconds(field: Field<'_>) {
    DURATION.check(field);
    field.require(duration(field).subsecond_nanos() % 1_000_000 == 0, "must be whole milliseconds");
}

pub(crate) fn protocol(field: Field<'_>) {
    let is_known = Protocol::parse(field.text()) != Protocol::Unknown;
    field.require(is_known || !field.is_filled(), "must be a protocol such as HTTP, GRPC or TCP");
}

pub(crate) fn is_tls(protocol: Field<'_>) -> bool {
    matches!(Protocol::parse(protocol.text()), Protocol::Https | Protocol::Tls)
}

pub(crate) fn is_http(protocol: Field<'_>) -> bool {
    Protocol::parse(protocol.text()).is_http()
}

pub(crate) fn regex(field: Field<'_>) {
    if let Err(problem) = re2::check_syntax(field.text()) {
        field.refuse(problem);
    }
}

/// Whether it is not empty, and has only ASCII letters, digits and `marks`.
pub(crate) fn is_made_of(text: &str, marks: &str) -> bool {
    !text.is_empty() && text.chars().all(|own| own.is_ascii_alphanumeric() || marks.contains(own))
}

/// The same, with no mark at either end.
pub(crate) fn is_word(text: &str, marks: &str) -> bool {
    is_made_of(text, marks) && text.trim_matches(|own| marks.contains(own)).len() == text.len()
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= LONGEST_LABEL && is_word(text, "-")
}

pub(crate) fn dns_label(field: Field<'_>) {
    field.require(is_dns_label(field.text()), "must be 1 to 63 letters, digits and inner hyphens");
}

pub(crate) fn optional_dns_label(field: Field<'_>) {
    if field.is_filled() {
        dns_label(field);
    }
}

/// It may end with a dot, but not with a number.
fn is_domain(text: &str) -> bool {
    let mut labels = text.rsplit('.');
    let last = labels.next().unwrap_or_default();
    (last.is_empty() || (is_dns_label(last) && last.parse::<i64>().is_err()))
        && labels.all(is_dns_label)
}

pub(crate) fn is_host(text: &str) -> bool {
    (1..=LONGEST_HOST).contains(&text.len()) && is_domain(text)
}

/// A host name that may start with `*`.
pub(crate) fn is_host_pattern(text: &str) -> bool {
    let (first, domain) = text.split_once('.').unwrap_or((text, ""));
    let named = first.strip_prefix("*-").or(first.strip_prefix('*')).unwrap_or(first);
    let starts_well = first == "*" || (first.len() <= LONGEST_LABEL && is_word(named, "-"));
    text.len() <= LONGEST_HOST && starts_well && is_domain(domain)
}

pub(crate) fn host_pattern(field: Field<'_>) {
    field.require(is_host_pattern(field.text()), "must be a host name, with `*` only at its start");
}

/// The same, but not the one that stands for every host.
pub(crate) fn narrow_host_pattern(field: Field<'_>) {
    field.require(field.text() != "*", "must not be `*`");
    host_pattern(field);
}

/// Whether a `*` stands for a part of a label, as in `*shop.example`.
pub(crate) fn is_partial_wildcard(host: &str) -> bool {
    host.contains('*') && host != "*" && !host.starts_with("*.")
}

pub(crate) fn host_or_address(field: Field<'_>) {
    let text = field.text();
    field.require(is_host(text) || is_address(text), "must be a host name or an IP address");
}

pub(crate) fn is_address(text: &str) -> bool {
    match text.split_once('%') {
        Some((address, zone)) => !zone.is_empty() && address.parse::<Ipv6Addr>().is_ok(),
        None => text.parse::<IpAddr>().is_ok(),
    }
}

pub(crate) fn optional_address(field: Field<'_>) {
    field.require(!field.is_filled() || is_address(field.text()), "must be an IP address");
}

pub(crate) fn address_range(field: Field<'_>) {
    let is_valid = match field.text().split_once('/') {
        None => is_address(field.text()),
        Some((address, written)) => match (address.parse::<IpAddr>(), written.parse::<u8>()) {
            (Ok(address), Ok(bits)) => {
                bits <= if address.is_ipv4() { 32 } else { 128 } && bits.to_string() == written
            }
            _ => false,
        },
    };
    field.require(is_valid, "must be an IP address or a CIDR range");
}

pub(crate) fn is_socket(field: Field<'_>) -> bool {
    field.text().starts_with(UNIX)
}

pub(crate) fn socket(field: Field<'_>) {
    let is_valid = field.text().strip_prefix(UNIX).is_some_and(|path| {
        path.starts_with('@') || (path.starts_with('/') && !path.ends_with('/'))
    });
    field.require(is_valid, "must be unix:///path/to/socket or unix://@name");
}

pub(crate) fn labels(field: Field<'_>) {
    for (key, value) in field.entries() {
        let (prefix, name) = key.split_once('/').map_or((None, key), |(a, b)| (Some(a), b));
        let is_prefix =
            |prefix: &str| prefix.len() <= 253 && prefix.split('.').all(|part| is_word(part, "-"));
        let is_key =
            prefix.is_none_or(is_prefix) && name.len() <= LONGEST_LABEL && is_word(name, "-_.");
        value.require(is_key, "is not a valid label name");
        let is_value = !value.is_filled() || is_word(value.text(), "-_.");
        value.require(is_value, "is not a valid label value");
    }
}
