//! Routes of the four kinds, with their parents and backends.

use serde_json::{Value, json};

use super::{GATEWAYS, HOME, HOSTNAMES, SECTIONS, VERSION, rules};
use crate::sidecar::universe::{OUTSIDE_HOSTS, PORTS};
use crate::universe::{NAMES, NAMESPACES};
use crate::{Generator, merged};

pub(in crate::sidecar) fn http_route(dice: &mut Generator) -> Value {
    let spec = json!({"hostnames": hostnames(dice), "rules": dice.list(rules::http)});
    route(dice, VERSION, "HTTPRoute", &["web", "web-b", "site", "page"], spec)
}

/// Never named as an HTTPRoute is, since istiod then keeps either one.
pub(in crate::sidecar) fn grpc_route(dice: &mut Generator) -> Value {
    let spec = json!({"hostnames": hostnames(dice), "rules": dice.list(rules::grpc)});
    route(dice, VERSION, "GRPCRoute", &["calls", "web-c"], spec)
}

pub(in crate::sidecar) fn tls_route(dice: &mut Generator) -> Value {
    let rules = json!([{"backendRefs": dice.list(backend)}]);
    let spec = json!({"hostnames": dice.few(&HOSTNAMES), "rules": rules});
    route(dice, VERSION, "TLSRoute", &NAMES, spec)
}

pub(in crate::sidecar) fn tcp_route(dice: &mut Generator) -> Value {
    let spec = json!({"rules": [{"backendRefs": dice.list(backend)}]});
    route(dice, "gateway.networking.k8s.io/v1alpha2", "TCPRoute", &NAMES, spec)
}

fn route(dice: &mut Generator, version: &str, kind: &str, names: &[&str], spec: Value) -> Value {
    let (namespace, name) = (dice.some_namespace(), dice.pick(names));
    let mut parents = vec![parent(dice), parent(dice)];
    parents.dedup_by_key(|parent| parent["name"].clone());
    let spec = merged(spec, json!({"parentRefs": parents}));
    merged(dice.envelope(version, kind, Some(namespace), name), json!({"spec": spec}))
}

fn hostnames(dice: &mut Generator) -> Value {
    if dice.one_in(4) { Value::Null } else { dice.few(&HOSTNAMES).into() }
}

fn parent(dice: &mut Generator) -> Value {
    let (name, namespace) = (dice.pick(&NAMES), dice.maybe(3, &NAMESPACES));
    match dice.random.u8(..8) {
        0 => json!({"kind": "ListenerSet", "name": name, "namespace": namespace}),
        1..=3 => {
            let ((group, kind), port) = (service_kind(dice), dice.maybe(3, &PORTS));
            json!({"group": group, "kind": kind, "name": name, "namespace": namespace, "port": port})
        }
        _ => json!({
            "name": dice.pick(&GATEWAYS),
            "namespace": HOME,
            "sectionName": dice.maybe(4, &SECTIONS),
            "port": dice.maybe(8, &[80, 443]),
        }),
    }
}

pub(super) fn service_kind(dice: &mut Generator) -> (&'static str, &'static str) {
    if dice.one_in(4) { ("networking.istio.io", "ServiceEntry") } else { ("", "Service") }
}

pub(super) fn backend(dice: &mut Generator) -> Value {
    merged(target(dice), json!({"weight": dice.maybe(2, &[0, 1, 20, 80])}))
}

pub(super) fn target(dice: &mut Generator) -> Value {
    let port = (!dice.breaks_a_rule()).then(|| dice.pick(&PORTS));
    let (name, namespace) = (dice.pick(&NAMES), dice.maybe(4, &NAMESPACES));
    match dice.random.u8(..16) {
        0 | 1 => {
            let name = dice.pick(&OUTSIDE_HOSTS);
            json!({"group": "networking.istio.io", "kind": "Hostname", "name": name, "port": port})
        }
        2 => json!({"group": "example.com", "kind": "Bucket", "name": name}),
        3 => {
            json!({"group": "multicluster.x-k8s.io", "kind": "ServiceImport", "name": name, "port": port})
        }
        _ => json!({"name": name, "namespace": namespace, "port": port}),
    }
}
