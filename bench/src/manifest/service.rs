//! Services, and the EndpointSlices that Kubernetes keeps for them.

use serde_json::{Value, json};

use super::{owned_by, uid};
use crate::mesh::{Mesh, ROOT_NAMESPACE, STABLE_VERSION, Service, Subject};

const GLOBAL: &str = "istio.io/global";

/// The mesh config under which [`GLOBAL`] makes a Service span clusters.
pub(super) fn scopes() -> Value {
    let rule = json!({"servicesSelector": {"matchLabels": {GLOBAL: "true"}}, "scope": "GLOBAL"});
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "istio", "namespace": ROOT_NAMESPACE},
        "data": {"mesh": json!({"serviceScopeConfigs": [rule]}).to_string()},
    })
}

pub(super) fn service(mesh: &Mesh, service: &Service, cluster: usize) -> Value {
    let app = &mesh.apps[service.app];
    let mut selector = json!({"app": app.name});
    if service.is_narrowed_in(cluster) {
        selector["version"] = STABLE_VERSION.into();
    }
    let ports = app.ports.iter().map(|port| {
        let target = if port.targeted_by_name { json!(port.name) } else { json!(port.container) };
        json!({"name": port.name, "port": port.service, "targetPort": target, "protocol": "TCP"})
    });
    let mut labels = json!({"app": app.name, "app.kubernetes.io/managed-by": "Helm"});
    if mesh.spans_clusters() {
        labels[GLOBAL] = "true".into();
    }
    let ip = service.ip_in(cluster).map_or("None".into(), |ip| ip.to_string());
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": service.name, "namespace": app.namespace, "labels": labels},
        "spec": {
            "type": "ClusterIP", "clusterIP": ip, "clusterIPs": [ip],
            "ipFamilies": ["IPv4"], "ipFamilyPolicy": "SingleStack",
            "internalTrafficPolicy": "Cluster", "sessionAffinity": "None",
            "selector": selector, "ports": ports.collect::<Value>(),
        },
        "status": {"loadBalancer": {}},
    })
}

pub(super) fn slice(mesh: &Mesh, service_id: usize, slice: usize, cluster: usize) -> Value {
    let service = &mesh.services[service_id];
    let app = &mesh.apps[service.app];
    let endpoints = app.pods.iter().filter_map(|&id| {
        let pod = &mesh.pods[id];
        let node = &mesh.nodes[pod.node];
        (pod.slice == slice && mesh.cluster_of(pod) == cluster && service.selects(pod, cluster))
            .then(|| {
                json!({
                    "addresses": [pod.ip],
                    "conditions": {"ready": pod.ready, "serving": pod.ready, "terminating": false},
                    "nodeName": node.name, "zone": node.zone,
                    "targetRef": {
                        "kind": "Pod", "namespace": app.namespace, "name": pod.name,
                        "uid": uid(mesh, Subject::Pod(id)),
                    },
                })
            })
    });
    let ports = app
        .ports
        .iter()
        .map(|port| json!({"name": port.name, "port": port.container, "protocol": "TCP"}));
    let owner = uid(mesh, Subject::Service(service_id));
    json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {
            "name": format!("{}-{slice:05}", service.name), "namespace": app.namespace,
            "labels": {
                "app": app.name,
                "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
                "kubernetes.io/service-name": service.name,
            },
            "ownerReferences": owned_by("v1", "Service", &service.name, owner),
        },
        "addressType": "IPv4",
        "endpoints": endpoints.collect::<Value>(),
        "ports": ports.collect::<Value>(),
    })
}
