//! WorkloadEntry, WorkloadGroup and ProxyConfig.

use super::selection::SELECTOR;
use crate::field::Field;
use crate::formats::{self, LABELS, PORT, is_dns_label};
use crate::schema::{FILLED_TEXT, INT32, Schema, TEXT, UINT32, list, map, message};

const COUNT: Schema = INT32.at_least(0);

const WORKLOAD: Schema = message(&[
    ("address", TEXT.at_most(256)),
    ("ports", map(&PORT).at_most(128)),
    ("labels", map(&TEXT).at_most(256)),
    ("network", TEXT.at_most(2048)),
    ("locality", TEXT.at_most(2048)),
    ("weight", UINT32),
    ("serviceAccount", TEXT.at_most(253)),
]);

/// One of a ServiceEntry's, whose resolution says what the address may be.
pub(super) const ENDPOINT: Schema = WORKLOAD.rule(endpoint);

pub(super) const ENTRY: Schema = WORKLOAD.rule(|entry| {
    endpoint(entry);
    let address = entry.get("address");
    if address.is_filled() && !formats::is_socket(address) {
        formats::host_or_address(address);
    }
});

fn template(workload: Field<'_>) {
    let (address, ports) = (workload.get("address"), workload.get("ports"));
    if formats::is_socket(address) {
        formats::socket(address);
        address.require(!address.text().ends_with('/'), "must not end with a slash");
        ports.require(!ports.is_set(), "must not be set for a socket");
    }
    for (name, port) in ports.entries() {
        port.require(name.len() < 63 && is_dns_label(name), "is not a valid port name");
    }
}

fn endpoint(workload: Field<'_>) {
    template(workload);
    formats::labels(workload.get("labels"));
    if !workload.get("network").is_filled() {
        workload.demand(&["address"], "unless a network is set");
    }
    let address = workload.get("address");
    address.warn_if(!address.is_filled(), "is not set, so only its network's gateway leads here");
}

pub(super) const GROUP: Schema = message(&[
    (
        "metadata",
        message(&[("labels", LABELS.at_most(256)), ("annotations", map(&TEXT).at_most(256))]),
    ),
    ("template", WORKLOAD.required().rule(template)),
    ("probe", PROBE),
]);

const PROBE: Schema = message(&[
    ("initialDelaySeconds", COUNT),
    ("timeoutSeconds", COUNT),
    ("periodSeconds", COUNT),
    ("successThreshold", COUNT),
    ("failureThreshold", COUNT),
    ("httpGet", HTTP_PROBE),
    ("tcpSocket", message(&[("host", TEXT), ("port", PORT.required())])),
    ("exec", EXEC_PROBE),
    ("grpc", message(&[("port", PORT), ("service", TEXT)])),
])
.rule(|probe| {
    // Istio's schema has the field, but its webhook refuses it.
    probe.forbid(&["grpc"], "here: gRPC probes are not supported");
    probe.at_least_one_of(&["httpGet", "tcpSocket", "exec"]);
    probe.at_most_one_of(&["httpGet", "tcpSocket", "exec"]);
});

const EXEC_PROBE: Schema = message(&[("command", list(&FILLED_TEXT).required())])
    .rule(|probe| probe.demand(&["command"], "in this probe"));

const HTTP_PROBE: Schema = message(&[
    ("path", TEXT),
    ("port", PORT.required()),
    ("host", TEXT),
    ("scheme", TEXT),
    ("httpHeaders", list(&message(&[("name", TEXT), ("value", TEXT)]))),
])
.rule(|probe| {
    let scheme = probe.get("scheme");
    scheme.require(matches!(scheme.text(), "" | "HTTP" | "HTTPS"), "must be HTTP or HTTPS");
    for name in probe.get("httpHeaders").items().map(|header| header.get("name")) {
        name.require(formats::is_made_of(name.text(), "-"), "must be letters, digits and hyphens");
    }
});

pub(super) const PROXY_CONFIG: Schema = message(&[
    ("selector", SELECTOR),
    ("concurrency", COUNT.nullable()),
    ("environmentVariables", map(&TEXT.at_most(2048))),
    ("image", message(&[("imageType", TEXT)])),
]);
