//! The xDS Nodes that a mesh's sidecars send.

use serde_json::{Value, json};

use super::mesh_config::proxy_config;
use super::{items, pods, text};
use crate::universe::NETWORKS;
use crate::{Generator, identity, merged, without_nulls};

const VERSIONS: [&str; 7] = ["1.28.4", "1.29.1", "1.29.2", "1.30.0", "1.30.3", "1.30.3", "1.30.3"];

/// The Node of a pod's sidecar, as the default injection template makes it.
pub fn node_of(pod: &Value) -> Value {
    let ([_, namespace, name], spec) = (identity(pod), &pod["spec"]);
    let addresses =
        Vec::from_iter(items(&pod["status"]["podIPs"]).iter().map(|at| text(&at["ip"])));
    let ports = items(&spec["containers"]).iter().flat_map(|container| items(&container["ports"]));
    let first = addresses.first().copied().unwrap_or_default();
    without_nulls(json!({
        "id": format!("sidecar~{first}~{name}.{namespace}~{namespace}.svc.cluster.local"),
        "metadata": {
            "CLUSTER_ID": "Kubernetes",
            "MESH_ID": "cluster.local",
            "ISTIO_VERSION": "1.30.3",
            "NAME": name,
            "NAMESPACE": namespace,
            "WORKLOAD_NAME": name,
            "INSTANCE_IPS": addresses.join(","),
            "SERVICE_ACCOUNT": spec["serviceAccountName"],
            "NODE_NAME": spec["nodeName"],
            "LABELS": pod["metadata"]["labels"],
            "POD_PORTS": Value::from_iter(ports.cloned()).to_string(),
            "INTERCEPTION_MODE": "REDIRECT",
            "ENVOY_STATUS_PORT": 15021,
            "ENVOY_PROMETHEUS_PORT": 15090,
            "PROXY_CONFIG": {"discoveryAddress": "istiod.istio-system.svc:15012", "statusPort": 15020},
        },
    }))
}

/// Proxies of pods and WorkloadEntries, and now and then of a pod that is not known yet.
pub(super) fn choose(dice: &mut Generator, objects: &[Value], count: usize) -> Vec<Value> {
    let mut workloads = Vec::from_iter(objects.iter().filter_map(as_pod));
    if dice.one_in(4) {
        let status = json!({"podIPs": [{"ip": "10.0.8.1"}]});
        let unknown = json!({"metadata": {"name": "unknown"}, "status": status});
        workloads.push(merged(without_nulls(pods::pod(dice)), unknown));
    }
    dice.random.shuffle(&mut workloads);
    let chosen = workloads.iter().take(count);
    chosen.map(|pod| merged(node_of(pod), without_nulls(options(dice)))).collect()
}

fn as_pod(object: &Value) -> Option<Value> {
    let spec = &object["spec"];
    match text(&object["kind"]) {
        "Pod" => Some(object.clone()),
        "WorkloadEntry" if text(&spec["address"]).starts_with("10.") => Some(json!({
            "metadata": merged(json!({"labels": spec["labels"]}), object["metadata"].clone()),
            "spec": {"serviceAccountName": spec["serviceAccount"]},
            "status": {"podIPs": [{"ip": spec["address"]}]},
        })),
        _ => None,
    }
}

pub(super) fn options(dice: &mut Generator) -> Value {
    let own_files = dice.one_in(20);
    let file = |name: &str| own_files.then(|| format!("/etc/own/{name}.pem"));
    let mut on = |times| dice.maybe(times, &["true"]);
    let switches = json!({
        "DNS_CAPTURE": on(3),
        "DNS_AUTO_ALLOCATE": on(6),
        "ENABLE_HBONE": on(4),
        "DISABLE_HBONE_SEND": on(10),
        "METADATA_DISCOVERY": on(15),
        "credential": on(15),
        "file-credential": on(15),
        "UNPRIVILEGED_POD": on(10),
        "INBOUND_LISTENER_EXACT_BALANCE": on(12),
        "OUTBOUND_LISTENER_EXACT_BALANCE": on(12),
    });
    let values = json!({
        "ISTIO_VERSION": dice.pick(&VERSIONS),
        "INTERCEPTION_MODE": dice.maybe(4, &["TPROXY", "NONE"]),
        "PROXY_CONFIG": dice.sometimes(3, proxy_config),
        "STATIC_LABELS": dice.maybe(15, &[json!({"version": "v2"})]),
        "NETWORK": dice.maybe(15, &NETWORKS),
        "REQUESTED_NETWORK_VIEW": dice.maybe(25, &["east", "east,west"]),
        "HTTP_PROXY_PORT": dice.maybe(15, &["15080"]),
        "HTTP10": dice.maybe(12, &["1"]),
        "IDLE_TIMEOUT": dice.maybe(10, &["75s", "0s"]),
        "TLS_SERVER_CERT_CHAIN": file("server"),
        "TLS_SERVER_KEY": file("server-key"),
        "TLS_SERVER_ROOT_CERT": file("server-root"),
        "TLS_CLIENT_CERT_CHAIN": file("client"),
        "TLS_CLIENT_KEY": file("client-key"),
        "TLS_CLIENT_ROOT_CERT": file("client-root"),
    });
    json!({
        "metadata": merged(switches, values),
        "locality": dice.maybe(8, &[json!({"region": "south", "zone": "one"})]),
    })
}
