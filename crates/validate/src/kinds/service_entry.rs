//! ServiceEntry.

use std::collections::HashSet;

use mizzen_api::names::label;
use mizzen_api::{Concern, Protocol, host};

use super::selection::{WORKLOAD_SELECTOR, exports};
use super::workload::ENDPOINT;
use crate::field::{Field, distinct};
use crate::formats::{self, PORT};
use crate::schema::{Schema, TEXT, TEXTS, choice, keyed_list, list, message};

pub(super) const SPEC: Schema = message(&[
    ("hosts", list(&TEXT.rule(formats::narrow_host_pattern)).within(1, 256).required()),
    ("addresses", list(&TEXT.at_most(64).rule(formats::address_range)).at_most(256)),
    ("ports", keyed_list("name", &SERVICE_PORT).at_most(256)),
    ("location", choice(&["MESH_EXTERNAL", "MESH_INTERNAL"])),
    ("resolution", choice(&["NONE", "STATIC", "DNS", "DNS_ROUND_ROBIN", "DYNAMIC_DNS"])),
    ("endpoints", list(&ENDPOINT).at_most(4096)),
    ("workloadSelector", WORKLOAD_SELECTOR),
    ("exportTo", TEXTS.rule(|list| exports(list, &["*", "~"]))),
    ("subjectAltNames", TEXTS),
])
.rule(spec);

const SERVICE_PORT: Schema = message(&[
    ("number", PORT.required()),
    ("protocol", TEXT.at_most(256).rule(formats::protocol)),
    ("name", TEXT.at_most(256).required().rule(formats::dns_label)),
    ("targetPort", PORT),
]);

fn protocols(spec: Field<'_>) -> impl Iterator<Item = Field<'_>> {
    spec.get("ports").items().map(|port| port.get("protocol"))
}

fn spec(spec: Field<'_>) {
    spec.at_most_one_of(&["workloadSelector", "endpoints"]);
    distinct(spec.get("ports").items().map(|port| port.get("number")), Field::integer);
    let resolution = spec.get("resolution").text_or("NONE");
    match resolution {
        "NONE" => unresolved(spec),
        "STATIC" => fixed(spec),
        "DYNAMIC_DNS" => resolved_by_request(spec),
        _ => resolved_by_dns(spec),
    }
    endpoint_ports(spec);
    if resolution != "NONE" && spec.get("hosts").count() > 1 {
        for protocol in protocols(spec) {
            let names_host = formats::is_http(protocol) || formats::is_tls(protocol);
            protocol.require(names_host, "must be HTTP or TLS, to tell several hosts apart");
        }
    }
    for host in spec.get("hosts").items().filter(|_| resolution != "DYNAMIC_DNS") {
        host.warn_if(formats::is_partial_wildcard(host.text()), "has a `*` for a part of a label");
    }
    let choice = spec.metadata("labels").get(label::AUTO_ALLOCATE_IP).text();
    if !spec.any_filled(&["addresses"])
        && (resolution == "NONE" || choice.eq_ignore_ascii_case("false"))
    {
        for protocol in
            protocols(spec).filter(|protocol| protocol.text_or("TCP").eq_ignore_ascii_case("TCP"))
        {
            let message = "with no addresses, a TCP port takes the traffic to every address";
            protocol.warn_of(Concern::MissingAddress, message);
        }
    }
}

fn unresolved(spec: Field<'_>) {
    let (endpoints, selector) = (spec.get("endpoints"), spec.get("workloadSelector"));
    endpoints.require(!endpoints.is_set(), "must not be set with the resolution NONE");
    selector.warn_if(selector.is_set(), "has no use with the resolution NONE");
}

fn fixed(spec: Field<'_>) {
    for address in spec.get("endpoints").items().map(|endpoint| endpoint.get("address")) {
        if formats::is_socket(address) {
            address.require(spec.get("ports").count() == 1, "is a socket, so one port is needed");
        } else {
            formats::optional_address(address);
        }
    }
}

fn resolved_by_dns(spec: Field<'_>) {
    for address in spec.get("addresses").items() {
        address.require(!address.text().contains('/'), "may be a range only with NONE or STATIC");
    }
    let endpoints = spec.get("endpoints");
    endpoints.items().for_each(|endpoint| formats::host_or_address(endpoint.get("address")));
    let is_round_robin = spec.get("resolution").text() == "DNS_ROUND_ROBIN";
    endpoints
        .require(!is_round_robin || endpoints.count() < 2, "DNS_ROUND_ROBIN takes at most one");
    for host in spec.get("hosts").items().filter(|_| !endpoints.is_filled()) {
        host.require(formats::is_host(host.text()), "must be a name that DNS can resolve");
    }
}

fn resolved_by_request(spec: Field<'_>) {
    spec.forbid(&["addresses", "endpoints"], "with DYNAMIC_DNS");
    for name in spec.get("hosts").items() {
        name.require(host::is_wildcard(name.text()), "must start with `*` for DYNAMIC_DNS");
    }
    for protocol in protocols(spec) {
        let known = [Protocol::Http, Protocol::Http2, Protocol::Grpc, Protocol::Tls];
        let is_known = known.contains(&Protocol::parse(protocol.text()));
        protocol.require(is_known, "must be HTTP, HTTP2, GRPC or TLS for DYNAMIC_DNS");
    }
    let waypoint = spec.metadata("labels").get(label::USE_WAYPOINT).text_or("none");
    let location = spec.get("location");
    let is_allowed = location.text() != "MESH_INTERNAL" || waypoint.eq_ignore_ascii_case("none");
    location.require(is_allowed, "must be MESH_EXTERNAL for DYNAMIC_DNS through a waypoint");
}

fn endpoint_ports(spec: Field<'_>) {
    let names: HashSet<_> = spec.get("ports").items().map(|port| port.get("name").text()).collect();
    for (name, port) in spec.get("endpoints").items().flat_map(|own| own.get("ports").entries()) {
        port.require(names.contains(name), "is not the name of one of spec.ports");
    }
}
