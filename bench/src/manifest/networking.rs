//! Istio's networking resources.

use serde_json::{Value, json};

use crate::mesh::{CANARY_VERSION, Mesh, ROOT_NAMESPACE, STABLE_VERSION, Service};

fn resource(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "networking.istio.io/v1", "kind": kind,
        "metadata": {"name": name, "namespace": namespace, "generation": 1},
        "spec": spec,
    })
}

pub(super) fn route(mesh: &Mesh, service: &Service) -> Value {
    let host = mesh.hostname(service);
    let destinations = service.weights().into_iter().flatten().map(
        |(subset, weight)| json!({"destination": {"host": host, "subset": subset}, "weight": weight}),
    );
    let spec = json!({
        "hosts": [host],
        "http": [{"route": destinations.collect::<Value>(), "timeout": "10s"}],
    });
    let namespace = &mesh.apps[service.app].namespace;
    let mut route = resource("VirtualService", namespace, &service.name, spec);
    route["metadata"]["generation"] = service.canary_weight.into();
    route
}

pub(super) fn rule(mesh: &Mesh, service: &Service) -> Value {
    let subsets = [STABLE_VERSION, CANARY_VERSION]
        .map(|version| json!({"name": version, "labels": {"version": version}}));
    let spec = json!({
        "host": mesh.hostname(service),
        "trafficPolicy": {"connectionPool": {"tcp": {"maxConnections": 100}}},
        "subsets": subsets,
    });
    resource("DestinationRule", &mesh.apps[service.app].namespace, &service.name, spec)
}

pub(super) fn scope(mesh: &Mesh, namespace: &str) -> Value {
    let hosts = [".", mesh.neighbour(namespace), ROOT_NAMESPACE].map(|name| format!("{name}/*"));
    resource("Sidecar", namespace, "default", json!({"egress": [{"hosts": hosts}]}))
}
