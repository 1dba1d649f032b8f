//! Sidecar resources.

use serde_json::{Value, json};

use super::destination_rule::connection_pool;
use super::universe::{
    NETWORKING, OUTSIDE_HOSTS, PORTS, destination, service_host, subject_alt_names,
};
use crate::universe::TARGET_PORTS;
use crate::{Generator, merged};

const PROTOCOLS: [&str; 7] = ["HTTP", "HTTP", "GRPC", "HTTPS", "TLS", "TCP", "TCP"];
const CAPTURE_MODES: [&str; 3] = ["DEFAULT", "IPTABLES", "NONE"];

pub(super) fn sidecar(dice: &mut Generator) -> Value {
    let policy = |dice: &mut Generator| {
        let proxy = dice.sometimes(3, |dice| {
            merged(destination(dice), json!({"port": {"number": dice.pick(&PORTS)}}))
        });
        json!({"mode": dice.maybe(2, &["REGISTRY_ONLY", "ALLOW_ANY", "ALLOW_ANY"]), "egressProxy": proxy})
    };
    let spec = json!({
        "workloadSelector": dice.sometimes(2, |dice| json!({"labels": dice.selector()})),
        "ingress": dice.sometimes(3, |dice| {
            dice.few(&TARGET_PORTS).into_iter().map(|port| ingress(dice, port)).collect()
        }),
        "egress": (!dice.one_in(5)).then(|| egress(dice)),
        "inboundConnectionPool": dice.sometimes(4, connection_pool),
        "outboundTrafficPolicy": dice.sometimes(3, policy),
    });
    dice.namespaced(NETWORKING, "Sidecar", json!({"spec": spec}))
}

fn port(dice: &mut Generator, number: u16, protocol: &str) -> Value {
    json!({
        "number": number,
        "name": dice.maybe(2, &["http", "own"]),
        "protocol": (!dice.one_in(12)).then_some(protocol),
        "targetPort": dice.maybe(10, &TARGET_PORTS),
    })
}

fn egress(dice: &mut Generator) -> Vec<Value> {
    let mut numbers = if dice.one_in(2) { dice.few(&PORTS) } else { Vec::new() };
    if !dice.breaks_a_rule() {
        numbers.dedup();
    }
    let mut listeners = Vec::from_iter(numbers.into_iter().map(|number| {
        let protocol = if dice.one_in(10) { "HTTP_PROXY" } else { dice.pick(&PROTOCOLS) };
        if dice.one_in(10) {
            let (port, bind) = (port(dice, 0, protocol), "unix:///var/run/out.sock");
            return json!({"port": port, "bind": bind, "captureMode": "NONE", "hosts": hosts(dice)});
        }
        json!({
            "port": port(dice, number, protocol),
            "bind": dice.maybe(3, &["127.0.0.1", "0.0.0.0", "192.0.2.1", "::1"]),
            "captureMode": dice.maybe(3, &CAPTURE_MODES),
            "hosts": hosts(dice),
        })
    }));
    if listeners.is_empty() || !dice.one_in(4) {
        let position = if dice.breaks_a_rule() { 0 } else { listeners.len() };
        let rest = json!({
            "bind": dice.maybe(12, &["127.0.0.2"]),
            "captureMode": dice.maybe(10, &CAPTURE_MODES),
            "hosts": hosts(dice),
        });
        listeners.insert(position, rest);
    }
    listeners
}

fn hosts(dice: &mut Generator) -> Value {
    dice.list(|dice| {
        let host = match dice.random.u8(..8) {
            0 => service_host(dice),
            1 => dice.pick(&OUTSIDE_HOSTS).into(),
            2 => dice.pick(&["*.example.com", "*.svc.cluster.local"]).into(),
            _ => "*".into(),
        };
        let namespaces = ["*/", "*/", "*/", "./", "./", "shop/", "bank/", "istio-system/", "~/"];
        format!("{}{host}", dice.or_refused(&namespaces, &["", "~shop/"])).into()
    })
}

fn ingress(dice: &mut Generator, number: u16) -> Value {
    let tls = dice.sometimes(4, server_tls);
    let protocol = dice.pick(if tls.is_null() { &PROTOCOLS } else { &["HTTPS", "TLS"][..] });
    let endpoints =
        ["127.0.0.1:7000", "0.0.0.0:7001", "[::1]:7002", "[::]:7003", "unix:///var/run/in.sock"];
    let endpoint = dice.or_refused(&endpoints, &[":7004", "192.0.2.1:7005", "nowhere"]);
    json!({
        "port": port(dice, number, protocol),
        "bind": dice.maybe(4, &["0.0.0.0", "10.0.0.11", "::"]),
        "captureMode": dice.maybe(3, &CAPTURE_MODES),
        "defaultEndpoint": (!dice.one_in(4)).then_some(endpoint),
        "connectionPool": dice.sometimes(3, connection_pool),
        "tls": tls,
    })
}

fn server_tls(dice: &mut Generator) -> Value {
    const VERSIONS: [&str; 5] = ["TLS_AUTO", "TLSV1_0", "TLSV1_1", "TLSV1_2", "TLSV1_3"];
    let pair = json!({
        "serverCertificate": "/etc/keys/server.pem",
        "privateKey": "/etc/keys/server.key",
        "caCertificates": dice.maybe(2, &["/etc/keys/clients.pem"]),
    });
    let credentials = match dice.random.u8(..12) {
        0 => {
            json!({"credentialName": "server-keys", "caCertCredentialName": dice.maybe(2, &["roots"])})
        }
        1 => json!({"credentialNames": ["server-keys", "other-keys"]}),
        2 => json!({"tlsCertificates": [pair]}),
        _ => pair,
    };
    let modes = ["SIMPLE", "MUTUAL"];
    let suites = ["ECDHE-RSA-AES128-GCM-SHA256", "AES256-SHA", "UNKNOWN"];
    let settings = json!({
        "mode": dice.or_refused(&modes, &["PASSTHROUGH", "ISTIO_MUTUAL", "OPTIONAL_MUTUAL"]),
        "httpsRedirect": dice.maybe(12, &[true]),
        "caCrl": dice.maybe(4, &["/etc/keys/revoked.pem"]),
        "subjectAltNames": dice.sometimes(3, subject_alt_names),
        "verifyCertificateSpki": dice.maybe_few(5, &[format!("{}=", "A".repeat(43))]),
        "verifyCertificateHash": dice.maybe_few(5, &["ab".repeat(32)]),
        "minProtocolVersion": dice.maybe(3, &VERSIONS[..4]),
        "maxProtocolVersion": dice.maybe(3, &VERSIONS[3..]),
        "cipherSuites": dice.maybe_few(3, &suites),
    });
    merged(settings, credentials)
}
