//! A Gateway, its proxy's pod and its HTTPRoutes.

use serde_json::{Value, json};

use super::CREATED;
use crate::mesh::{GATEWAY_NAME, GatewayRoute, Mesh, ROOT_NAMESPACE};

const GROUP: &str = "gateway.networking.k8s.io";

pub(super) fn gateway() -> Value {
    let service = format!("{GATEWAY_NAME}.{ROOT_NAMESPACE}.svc.cluster.local");
    json!({
        "apiVersion": format!("{GROUP}/v1"), "kind": "Gateway",
        "metadata": {"name": GATEWAY_NAME, "namespace": ROOT_NAMESPACE, "generation": 1},
        "spec": {
            "gatewayClassName": "istio",
            "addresses": [{"type": "Hostname", "value": service}],
            "listeners": [{
                "name": "http", "port": 80, "protocol": "HTTP",
                "allowedRoutes": {"namespaces": {"from": "All"}},
            }],
        },
    })
}

/// Makes a pod that of the gateway's proxy.
pub(super) fn run_proxy(pod: &mut Value) {
    pod["metadata"]["labels"][format!("{GROUP}/gateway-name")] = GATEWAY_NAME.into();
    let container = &mut pod["spec"]["containers"][0];
    (container["name"], container["args"]) = ("istio-proxy".into(), json!(["proxy", "router"]));
}

/// A route that a mesh starts with has its status, as when a control plane restarts.
pub(super) fn route(mesh: &Mesh, id: usize) -> Value {
    let GatewayRoute { service, rules: generation } = mesh.gateway_routes[id];
    let app = &mesh.apps[mesh.services[service].app];
    let parent = json!({"group": GROUP, "kind": "Gateway", "name": GATEWAY_NAME, "namespace": ROOT_NAMESPACE});
    let rules = (1..=generation).map(|version| {
        json!({
            "matches": [{"path": {"type": "PathPrefix", "value": format!("/v{version}")}}],
            "backendRefs": [{
                "group": "", "kind": "Service", "name": mesh.services[service].name,
                "port": app.ports[0].service, "weight": 1,
            }],
        })
    });
    let name = format!("{}-{id}", app.name);
    let mut route = json!({
        "apiVersion": format!("{GROUP}/v1"), "kind": "HTTPRoute",
        "metadata": {"name": name, "namespace": app.namespace, "generation": generation},
        "spec": {
            "parentRefs": [parent], "hostnames": [mesh.gateway_host(id)],
            "rules": rules.collect::<Value>(),
        },
    });
    if id < mesh.node_proxy {
        let conditions =
            [("Accepted", "Route was valid"), ("ResolvedRefs", "All references resolved")].map(
                |(kind, message)| {
                    json!({
                        "type": kind, "status": "True", "reason": kind, "message": message,
                        "observedGeneration": 1, "lastTransitionTime": CREATED,
                    })
                },
            );
        let controller = "istio.io/gateway-controller";
        let entry =
            json!({"parentRef": parent, "controllerName": controller, "conditions": conditions});
        route["status"] = json!({"parents": [entry]});
    }
    route
}
