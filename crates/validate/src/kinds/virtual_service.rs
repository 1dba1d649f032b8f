//! VirtualService: its hosts and gateways, and its TLS and TCP rules.

use std::collections::HashSet;

use mizzen_api::networking::claim_path;

use super::selection::EXPORTS;
use super::{http_route, reachability};
use crate::field::{Field, distinct};
use crate::formats::{self, COUNT, LABELS, LONGEST_HOST, OPTIONAL_PORT, is_address, is_dns_label};
use crate::schema::{Schema, TEXT, TEXTS, UINT32, list, message};

pub(super) const SPEC: Schema = message(&[
    ("hosts", TEXTS),
    ("gateways", TEXTS.rule(|names| gateway_names(names, has_gateway_semantics(names)))),
    ("http", list(&http_route::RULE).rule(reachability::check)),
    ("tls", list(&TLS_RULE).rule(reachability::check)),
    ("tcp", list(&TCP_RULE).rule(reachability::check)),
    ("exportTo", EXPORTS),
])
.rule(spec);

const TLS_RULE: Schema = message(&[("match", list(&TLS_MATCH).required()), ("route", ROUTE)])
    .rule(|rule| rule.demand(&["match", "route"], "in a TLS rule"));

const TCP_RULE: Schema = message(&[("match", list(&TCP_MATCH)), ("route", ROUTE)])
    .rule(|rule| rule.demand(&["route"], "in a TCP rule"));

const TLS_MATCH: Schema = message(&[
    ("sniHosts", TEXTS.required()),
    ("destinationSubnets", SUBNETS),
    ("port", OPTIONAL_PORT),
    ("sourceLabels", LABELS),
    ("sourceNamespace", TEXT),
    ("gateways", MATCHED_GATEWAYS),
])
.rule(|condition| condition.demand(&["sniHosts"], "in a TLS match"));

const TCP_MATCH: Schema = message(&[
    ("destinationSubnets", SUBNETS),
    ("port", OPTIONAL_PORT),
    ("sourceSubnet", TEXT),
    ("sourceLabels", LABELS),
    ("sourceNamespace", TEXT),
    ("gateways", MATCHED_GATEWAYS),
]);

const SUBNETS: Schema = list(&TEXT.rule(formats::address_range));
const ROUTE: Schema =
    list(&message(&[("destination", ROUTED_DESTINATION), ("weight", COUNT)])).rule(weights);

pub(super) const MATCHED_GATEWAYS: Schema = TEXTS.rule(|names| gateway_names(names, false));
pub(super) const PORT_SELECTOR: Schema = message(&[("number", UINT32)]);
pub(super) const DESTINATION: Schema = DESTINATION_FIELDS.rule(destination);
pub(super) const ROUTED_DESTINATION: Schema = DESTINATION_FIELDS.required().rule(|field| {
    if !has_gateway_semantics(field) {
        destination(field);
    }
});
const DESTINATION_FIELDS: Schema =
    message(&[("host", TEXT.required()), ("subset", TEXT), ("port", PORT_SELECTOR)]);

fn has_gateway_semantics(field: Field<'_>) -> bool {
    field.annotation("internal.istio.io/route-semantics").text() == "gateway"
}

fn destination(destination: Field<'_>) {
    formats::narrow_host_pattern(destination.get("host"));
    formats::optional_dns_label(destination.get("subset"));
    if destination.get("port").is_set() {
        formats::port(destination.get("port").get("number"));
    }
}

pub(super) fn weights(route: Field<'_>) {
    let has_weight = route.items().any(|destination| destination.get("weight").is_filled());
    route.require(has_weight || route.count() < 2, "needs a destination with a weight");
}

fn gateway_names(names: Field<'_>, takes_any_name: bool) {
    // Istio looks no further than the first name without a namespace.
    let mut is_binding = true;
    for field in names.items() {
        let qualified = field.text().split_once('/');
        let is_valid = qualified.map_or(formats::is_host(field.text()), |(namespace, name)| {
            is_dns_label(namespace) && (is_dns_label(name) || (takes_any_name && !name.is_empty()))
        });
        let problem = "must be `mesh`, a name or namespace/name";
        field.require(is_valid || !is_binding, problem);
        field.warn_if(!is_valid && !is_binding, problem);
        let is_dotted = qualified.is_none() && field.text().contains('.');
        field.warn_if(is_dotted, "is in an old form: write namespace/name");
        is_binding &= qualified.is_some();
    }
}

fn spec(spec: Field<'_>) {
    spec.at_least_one_of(&["http", "tls", "tcp"]);
    let (hosts, gateways) = (spec.get("hosts"), spec.get("gateways"));
    if !hosts.is_filled() {
        spec.forbid(&["gateways", "tls", "tcp"], "without hosts");
    }
    let names_mesh = gateways.items().any(|name| name.text() == "mesh");
    let is_for_sidecars = names_mesh || !gateways.is_filled();
    let takes_cluster_names = !is_for_sidecars && spec.get("tls").is_filled();
    let known = HashSet::from_iter(hosts.items().map(Field::text));
    for host in hosts.items() {
        let name = host.text();
        if !(is_address(name) || (takes_cluster_names && is_cluster_name(name))) {
            formats::host_pattern(host);
        }
        host.require(!(is_for_sidecars && name == "*"), "may be `*` only for gateways");
        host.require(!has_wider(&known, name), "is covered by another of the hosts");
    }
    distinct(hosts.items(), Field::text);

    for host in matches(spec.get("tls")).flat_map(|condition| condition.get("sniHosts").items()) {
        let name = host.text();
        if is_address(name) {
            host.warn("is an IP address, which few clients send as a server name");
            continue;
        }
        if names_mesh || !is_cluster_name(name) {
            formats::host_pattern(host);
        }
        host.require(known.contains(name) || has_wider(&known, name), "must be within spec.hosts");
    }
    for condition in matches(spec.get("http")).filter(|_| is_for_sidecars) {
        for (name, test) in
            ["headers", "withoutHeaders"].into_iter().flat_map(|key| condition.get(key).entries())
        {
            test.require(claim_path(name).is_none(), "only gateways can route by a token's claims");
        }
    }
}

fn matches(rules: Field<'_>) -> impl Iterator<Item = Field<'_>> {
    rules.items().flat_map(|rule| rule.get("match").items())
}

/// Whether another of `hosts` is a wildcard that stands for `host`.
fn has_wider(hosts: &HashSet<&str>, host: &str) -> bool {
    if host.len() > LONGEST_HOST {
        return false;
    }
    let mut pattern = format!("*{}", host.strip_prefix('*').unwrap_or(host));
    while pattern == host || !hosts.contains(pattern.as_str()) {
        if pattern.len() == 1 {
            return false;
        }
        pattern.remove(1);
    }
    true
}

/// The server name that sidecars send to one another: `outbound_.PORT_.SUBSET_.HOST`.
fn is_cluster_name(name: &str) -> bool {
    name.len() <= LONGEST_HOST
        && matches!(Vec::from_iter(name.split('_'))[..], ["outbound", port, _, host, ..]
            if port.contains(|own: char| own.is_ascii_digit())
                && host.contains(|own: char| own.is_ascii_alphabetic()))
}
