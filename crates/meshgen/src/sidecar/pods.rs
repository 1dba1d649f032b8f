//! Pods with a sidecar, without one, and in the ambient mesh.

use serde_json::{Value, json};

use super::universe::{NODES, serial};
use crate::universe::{ACCOUNTS, NAMES, PORT_NAMES, TARGET_PORTS};
use crate::{Generator, merged};

pub(super) fn labels(dice: &mut Generator) -> Value {
    json!({
        "app": dice.pick(&["web", "web", "api"]),
        "version": (!dice.one_in(4)).then(|| dice.pick(&["v1", "v2"])),
        "service.istio.io/canonical-name": dice.maybe(3, &["canon"]),
        "service.istio.io/canonical-revision": dice.maybe(5, &["r1"]),
        "app.kubernetes.io/name": dice.maybe(10, &["named"]),
        "istio-locality": dice.maybe(10, &["south.two", "north.one.shelf"]),
        "topology.istio.io/locality": dice.maybe(25, &["west.one"]),
        "networking.istio.io/tunnel": dice.maybe(5, &["http"]),
        "topology.istio.io/network": dice.maybe(25, &["east"]),
        "istio.io/draining": dice.maybe(25, &["true"]),
    })
}

pub(super) fn pod(dice: &mut Generator) -> Value {
    let (namespace, name) =
        (dice.some_namespace(), dice.pick(&["pod-a", "pod-b", "pod-c", "pod-d"]));
    let pod = dice.envelope("v1", "Pod", Some(namespace), name);
    let (four, six) = (format!("10.0.0.{}", serial(&pod)), format!("fd00::{}", serial(&pod)));
    let addresses = match dice.random.u8(..12) {
        0 => vec![six],
        1 => vec![six, four],
        2 | 3 => vec![four, six],
        _ => vec![four],
    };
    let named = PORT_NAMES.into_iter().zip(dice.few(&TARGET_PORTS));
    let ports =
        named.map(|(name, port)| json!({"name": name, "containerPort": port, "protocol": "TCP"}));
    let is_ambient = dice.one_in(6);
    let mode = (!is_ambient && !dice.one_in(8)).then_some("istio");
    let fields = json!({
        "metadata": {
            "uid": format!("uid-{namespace}-{name}"),
            "labels": merged(labels(dice), json!({"security.istio.io/tlsMode": mode})),
            "annotations": {"ambient.istio.io/redirection": is_ambient.then_some("enabled")},
            "deletionTimestamp": dice.maybe(20, &["2026-01-02T00:00:00Z"]),
        },
        "spec": {
            "serviceAccountName": dice.pick(&ACCOUNTS),
            "hostNetwork": dice.maybe(20, &[true]),
            "nodeName": dice.pick(&NODES)[0],
            "containers": [{"name": "app", "image": "app", "ports": Value::from_iter(ports)}],
        },
        "status": {
            "phase": if dice.one_in(15) { dice.pick(&["Pending", "Succeeded", "Failed"]) } else { "Running" },
            "podIP": addresses[0],
            "podIPs": Value::from_iter(addresses.iter().map(|address| json!({"ip": address}))),
            "conditions": [{"type": "Ready", "status": if dice.one_in(6) { "False" } else { "True" }}],
        },
    });
    let lineage = match dice.random.u8(..3) {
        0 => json!({
            "metadata": owned_by("StatefulSet", "pod"),
            "spec": {"hostname": name, "subdomain": dice.pick(&NAMES)},
        }),
        1 => {
            let hash = json!({"labels": {"pod-template-hash": "5d8f"}});
            json!({"metadata": merged(owned_by("ReplicaSet", "web-5d8f"), hash)})
        }
        _ => json!({}),
    };
    merged(merged(pod, fields), lineage)
}

fn owned_by(kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true});
    json!({"generateName": format!("{name}-"), "ownerReferences": [owner]})
}
