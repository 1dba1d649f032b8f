//! Sidecar.

use std::collections::HashSet;

use super::destination_rule::CONNECTION_POOL;
use super::gateway::{SERVER_TLS, full_host, host_namespace};
use super::selection::WORKLOAD_SELECTOR;
use super::virtual_service::DESTINATION;
use crate::field::{Field, distinct};
use crate::formats::{self, OPTIONAL_PORT};
use crate::schema::{Schema, TEXT, UINT32, choice, list, message};

pub(super) const SPEC: Schema = message(&[
    ("workloadSelector", WORKLOAD_SELECTOR),
    (
        "ingress",
        list(&INGRESS).rule(|listeners| distinct(listeners.items().map(number), Field::integer)),
    ),
    ("egress", list(&EGRESS).rule(egress_listeners)),
    ("inboundConnectionPool", CONNECTION_POOL),
    ("outboundTrafficPolicy", OUTBOUND_POLICY),
])
.rule(|spec| {
    spec.at_least_one_of(&["ingress", "egress", "inboundConnectionPool", "outboundTrafficPolicy"]);
});

const CAPTURE_MODE: Schema = choice(&["DEFAULT", "IPTABLES", "NONE"]);
const PORT: Schema = message(&[
    ("number", OPTIONAL_PORT),
    ("protocol", TEXT.rule(formats::protocol)),
    ("name", TEXT.rule(formats::optional_dns_label)),
    ("targetPort", UINT32),
])
.rule(|port| port.forbid(&["targetPort"], "in a Sidecar"));

fn number(listener: Field<'_>) -> Field<'_> {
    listener.get("port").get("number")
}

const INGRESS: Schema = message(&[
    ("port", PORT.required()),
    ("bind", TEXT.rule(formats::optional_address)),
    ("captureMode", CAPTURE_MODE),
    ("defaultEndpoint", TEXT.rule(default_endpoint)),
    ("tls", SERVER_TLS),
    ("connectionPool", CONNECTION_POOL),
])
.rule(ingress);

fn ingress(listener: Field<'_>) {
    formats::port(number(listener));
    let (protocol, tls) = (listener.get("port").get("protocol"), listener.get("tls"));
    if !formats::is_tls(protocol) {
        listener.forbid(&["tls"], "on a port that is not HTTPS or TLS");
    }
    let unsupported = [
        "subjectAltNames",
        "httpsRedirect",
        "credentialName",
        "credentialNames",
        "tlsCertificates",
    ];
    tls.forbid(&unsupported, "in a Sidecar");
    let mode = tls.get("mode");
    mode.require(
        !matches!(mode.text(), "ISTIO_MUTUAL" | "AUTO_PASSTHROUGH"),
        "is only for gateways",
    );
    let pool = listener.get("connectionPool").get("http");
    pool.warn_if(
        pool.is_set() && !formats::is_http(protocol),
        "has no effect: the port is not HTTP",
    );
}

fn default_endpoint(endpoint: Field<'_>) {
    if formats::is_socket(endpoint) {
        formats::socket(endpoint);
    } else if endpoint.is_filled() {
        let (host, port) = endpoint.text().rsplit_once(':').unwrap_or_default();
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_local = matches!(bracketed.unwrap_or(host), "" | "127.0.0.1" | "0.0.0.0")
            || matches!(bracketed, Some("::1" | "::"));
        endpoint.require(
            is_local && port.parse::<u16>().is_ok_and(|port| port != 0),
            "must be a port on 127.0.0.1, 0.0.0.0, [::1] or [::], or a unix:// socket",
        );
    }
}

const EGRESS: Schema = message(&[
    ("port", PORT),
    ("bind", TEXT),
    ("captureMode", CAPTURE_MODE),
    ("hosts", list(&TEXT.rule(imported_host)).required().rule(needless_imports)),
])
.rule(|listener| {
    listener.demand(&["hosts"], "in an egress listener");
    if number(listener).is_filled() {
        formats::optional_address(listener.get("bind"));
    } else if listener.get("port").is_set() {
        let bind = listener.get("bind");
        bind.require(
            formats::is_socket(bind),
            "must be a unix:// socket if the port has no number",
        );
        formats::socket(bind);
        let mode = listener.get("captureMode");
        mode.require(mode.text() != "IPTABLES", "must be DEFAULT or NONE for a socket");
    }
});

fn egress_listeners(listeners: Field<'_>) {
    for listener in listeners.items().take(listeners.count().saturating_sub(1)) {
        listener.demand(&["port"], "in every egress listener but the last");
    }
    let with_ports = || listeners.items().filter(|listener| listener.get("port").is_set());
    distinct(with_ports().map(number).filter(|number| number.is_filled()), Field::integer);
    let on_sockets = with_ports().filter(|listener| !number(*listener).is_filled());
    distinct(on_sockets.map(|listener| listener.get("bind")), Field::text);
}

fn imported_host(field: Field<'_>) {
    let Some((namespace, host)) = field.text().split_once('/') else {
        return field.refuse("must be namespace/host");
    };
    if namespace != "~" {
        host_namespace(field, namespace);
    }
    full_host(field, host);
}

fn needless_imports(hosts: Field<'_>) {
    let written = || {
        hosts.items().filter_map(|field| {
            let (namespace, host) = field.text().split_once('/')?;
            Some((field, (if namespace == "." { field.namespace() } else { namespace }, host)))
        })
    };
    let all: HashSet<_> = written().map(|(_, import)| import).collect();
    let mut seen = HashSet::new();
    for (field, import) in written() {
        let wider = [(import.0, "*"), ("*", "*")];
        let is_covered = wider.iter().any(|wider| *wider != import && all.contains(wider));
        field.warn_if(!seen.insert(import) || is_covered, "is covered by another of the hosts");
    }
}

const OUTBOUND_POLICY: Schema =
    message(&[("mode", choice(&["REGISTRY_ONLY", "ALLOW_ANY"])), ("egressProxy", DESTINATION)])
        .rule(|policy| {
            let proxy = policy.get("egressProxy");
            if policy.get("mode").text() != "ALLOW_ANY" {
                policy.forbid(&["egressProxy"], "unless the mode is ALLOW_ANY");
            } else if proxy.is_set() {
                let host = proxy.get("host");
                host.require(formats::is_host(host.text()), "must be one host name");
                proxy.demand(&["port"], "for an egress proxy");
            }
        });
