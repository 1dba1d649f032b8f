//! Meshes in which services and workloads stand behind waypoints.

use serde_json::{Value, json};

use super::gateway_api::routes;
use super::universe::{PORTS, serial};
use super::{SidecarMesh, distinct, items, proxies, services, text};
use crate::universe::{NAMES, NAMESPACES};
use crate::{Generator, identity, merged, timestamp, without_nulls};

const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
/// Mostly one, since a waypoint takes effect only where several objects agree on it.
const PLACES: [[&str; 2]; 5] =
    [["shop", "gate"], ["shop", "gate"], ["shop", "gate"], ["shop", "door"], ["bank", "gate"]];

impl Generator {
    /// Puts waypoints into a mesh of sidecars. Its proxies become those and an ingress gateway.
    pub fn with_waypoints(&mut self, SidecarMesh { mut objects, .. }: SidecarMesh) -> SidecarMesh {
        let hosts = Vec::from_iter(objects.iter().flat_map(hosts));
        let targets = Vec::from_iter(objects.iter().filter_map(as_target));
        let parents = Vec::from_iter(objects.iter().filter_map(as_parent));
        let mut places = vec![PLACES[0], self.pick(&PLACES)];
        places.dedup();
        for object in &mut objects {
            let more = match text(&object["kind"]) {
                "Namespace" => choice(self, &places, 1),
                "Service" | "ServiceEntry" => choice(self, &places, 2),
                "Pod" | "WorkloadEntry" => choice(self, &places, 6),
                "AuthorizationPolicy" | "RequestAuthentication" => attachment(self, &targets),
                "VirtualService" | "DestinationRule" => aim(self, object, &hosts),
                _ => continue,
            };
            *object = merged(object.take(), more);
        }
        let (known, mut proxies) = (objects.len(), Vec::new());

        for place in places {
            let pod = pod(self, place);
            let service = service(self, place, &pod);
            proxies.push(node(self, "waypoint", &pod));
            objects.extend(services::slices(self, &service, std::slice::from_ref(&pod)));
            objects.extend([gateway(self, place, &service), service, pod]);
        }
        let ingress = objects.iter().find(|object| object["kind"] == "Pod");
        proxies.extend(ingress.filter(|_| self.one_in(2)).map(|pod| node(self, "router", pod)));
        objects.extend((0..self.random.usize(..3)).map(|_| route(self)));
        for make in [routes::http_route, routes::grpc_route, routes::tls_route, routes::tcp_route] {
            for _ in 0..self.random.usize(..3) {
                let route = make(self);
                objects.push(attached(self, route, &parents));
            }
        }

        let mut objects = distinct(objects);
        for (seconds, object) in objects.iter_mut().enumerate().skip(known) {
            object["metadata"]["creationTimestamp"] = timestamp(seconds);
        }
        SidecarMesh { objects, proxies }
    }
}

/// Each with its namespace.
fn hosts(object: &Value) -> Vec<(String, String)> {
    let [kind, namespace, name] = identity(object);
    let hosts = match kind.as_str() {
        "Service" => vec![format!("{name}.{namespace}.svc.cluster.local")],
        "ServiceEntry" => {
            items(&object["spec"]["hosts"]).iter().map(|it| text(it).into()).collect()
        }
        _ => Vec::new(),
    };
    hosts.into_iter().map(|host| (namespace.clone(), host)).collect()
}

fn as_target(object: &Value) -> Option<Value> {
    let [kind, _, name] = identity(object);
    let group = match kind.as_str() {
        "Service" => "",
        "ServiceEntry" => "networking.istio.io",
        _ => return None,
    };
    Some(json!({"group": group, "kind": kind, "name": name}))
}

/// With its namespace.
fn as_parent(object: &Value) -> Option<Value> {
    Some(merged(as_target(object)?, json!({"namespace": object["metadata"]["namespace"]})))
}

/// Gives a route a parent that exists, and mostly that parent's namespace.
fn attached(dice: &mut Generator, mut route: Value, parents: &[Value]) -> Value {
    let parent = merged(dice.pick(parents), json!({"port": dice.maybe(3, &PORTS)}));
    if !dice.one_in(6) {
        route["metadata"]["namespace"] = parent["namespace"].clone();
    }
    route["spec"]["parentRefs"] = json!([parent]);
    route
}

/// The labels that ask for a waypoint, once in so many times.
fn choice(dice: &mut Generator, places: &[[&str; 2]], times: u8) -> Value {
    let [namespace, name] = if dice.one_in(12) { dice.pick(&PLACES) } else { dice.pick(places) };
    let labels = dice.sometimes(times, |dice| {
        json!({
            "istio.io/use-waypoint": if dice.one_in(12) { "none" } else { name },
            "istio.io/use-waypoint-namespace": (!dice.one_in(8)).then_some(namespace),
            "istio.io/ingress-use-waypoint": dice.maybe(2, &["true", "true", "false"]),
        })
    });
    if labels.is_null() { json!({}) } else { json!({"metadata": {"labels": labels}}) }
}

fn attachment(dice: &mut Generator, services: &[Value]) -> Value {
    if dice.one_in(5) {
        return json!({});
    }
    let target = |dice: &mut Generator| {
        let (kind, name) = match dice.random.u8(..8) {
            0 => ("GatewayClass", "istio-waypoint"),
            1..4 => ("Gateway", dice.pick(&PLACES)[1]),
            _ => return dice.pick(services),
        };
        json!({"group": "gateway.networking.k8s.io", "kind": kind, "name": name})
    };
    let spec = json!({"selector": null, "targetRef": null, "targetRefs": dice.list(target)});
    json!({"spec": spec})
}

/// Turns half of all rules to a host that exists, in its own namespace.
fn aim(dice: &mut Generator, rule: &Value, hosts: &[(String, String)]) -> Value {
    let (namespace, host) = dice.pick(hosts);
    let spec = match (&rule["spec"]["host"], &rule["spec"]["hosts"]) {
        _ if dice.one_in(2) => return json!({}),
        (Value::String(_), _) => json!({"host": host}),
        (_, Value::Array(_)) => json!({"hosts": [host]}),
        _ => return json!({}),
    };
    json!({"metadata": {"namespace": namespace}, "spec": spec})
}

fn pod(dice: &mut Generator, [namespace, name]: [&str; 2]) -> Value {
    let pod = dice.envelope("v1", "Pod", Some(namespace), &format!("waypoint-{}", &name[..1]));
    let address = format!("10.0.5.{}", serial(&pod));
    let labels = json!({
        "app": dice.maybe(3, &["web"]),
        "gateway.networking.k8s.io/gateway-name": name,
        "gateway.istio.io/managed": (!dice.one_in(6)).then_some("istio.io-mesh-controller"),
        "service.istio.io/canonical-name": name,
    });
    let fields = json!({
        "metadata": {"uid": format!("uid-{namespace}-{name}"), "labels": labels},
        "spec": {
            "serviceAccountName": name,
            "nodeName": dice.pick(&["node-a", "node-c"]),
            "containers": [{"name": "istio-proxy", "image": "proxy", "ports": []}],
        },
        "status": {
            "phase": "Running",
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    });
    without_nulls(merged(pod, fields))
}

fn service(dice: &mut Generator, [namespace, name]: [&str; 2], pod: &Value) -> Value {
    let address = format!("10.96.5.{}", serial(pod));
    let fields = json!({
        "metadata": {"labels": {"gateway.istio.io/managed": "istio.io-mesh-controller"}},
        "spec": {
            "type": "ClusterIP",
            "clusterIP": address,
            "clusterIPs": [address],
            "ipFamilies": ["IPv4"],
            "ipFamilyPolicy": "SingleStack",
            "selector": {"gateway.networking.k8s.io/gateway-name": name},
            "ports": [{"name": "mesh", "port": 15008, "targetPort": 15008, "protocol": "TCP"}],
        },
    });
    merged(dice.envelope("v1", "Service", Some(namespace), name), fields)
}

fn gateway(dice: &mut Generator, [namespace, name]: [&str; 2], service: &Value) -> Value {
    let addresses = dice.few(&[
        json!({"type": "IPAddress", "value": service["spec"]["clusterIP"]}),
        json!({"type": "Hostname", "value": format!("{name}.{namespace}.svc.cluster.local")}),
    ]);
    let admitted = json!({"namespaces": {"from": dice.pick(&["All", "All", "All", "Same"])}});
    let listener =
        json!({"name": "mesh", "port": 15008, "protocol": "HBONE", "allowedRoutes": admitted});
    let serves =
        dice.pick(&["all", "all", "all", "all", "service", "service", "service", "workload"]);
    let fields = json!({
        "metadata": {"labels": {"istio.io/waypoint-for": serves}},
        "spec": {"gatewayClassName": "istio-waypoint", "listeners": [listener]},
        "status": {"addresses": addresses},
    });
    merged(dice.envelope(GATEWAY_API, "Gateway", Some(namespace), name), fields)
}

fn node(dice: &mut Generator, kind: &str, pod: &Value) -> Value {
    let mut node = merged(proxies::node_of(pod), without_nulls(proxies::options(dice)));
    node["id"] = text(&node["id"]).replacen("sidecar", kind, 1).into();
    if dice.one_in(6) {
        node["metadata"]["ANNOTATIONS"] =
            json!({"ambient.istio.io/xfcc-include-client-identity": "true"});
    }
    node
}

/// An HTTPRoute whose parent is a Service, with the defaults that an API server fills in.
fn route(dice: &mut Generator) -> Value {
    let service =
        |dice: &mut Generator| json!({"group": "", "kind": "Service", "name": dice.pick(&NAMES)});
    let backend = |dice: &mut Generator| {
        merged(service(dice), json!({"port": dice.pick(&PORTS), "weight": dice.pick(&[1, 1, 9])}))
    };
    let rule = |dice: &mut Generator| {
        let kind = dice.pick(&["PathPrefix", "PathPrefix", "Exact"]);
        let path = json!({"type": kind, "value": dice.pick(&["/", "/api", "/api/v1"])});
        json!({"matches": [{"path": path}], "backendRefs": dice.list(backend)})
    };
    let port = json!({"port": dice.maybe(3, &PORTS), "namespace": dice.maybe(6, &NAMESPACES)});
    let spec = json!({"parentRefs": [merged(service(dice), port)], "rules": dice.list(rule)});
    dice.namespaced(GATEWAY_API, "HTTPRoute", json!({"spec": spec}))
}
