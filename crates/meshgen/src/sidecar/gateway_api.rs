//! Random meshes with Gateway API's kinds, and a router behind the Services of their Gateways.

pub(super) mod routes;
mod rules;

use serde_json::{Value, json};

use super::universe::serial;
use super::{SidecarMesh, distinct, node_of, services, text};
use crate::universe::{NAMES, NAMESPACES};
use crate::{Generator, identity, merged, timestamp};

const VERSION: &str = "gateway.networking.k8s.io/v1";
/// Of all Gateways, and of their router.
const HOME: &str = NAMESPACES[1];
const GATEWAYS: [&str; 3] = ["front", "front", "back"];
const SECTIONS: [&str; 4] = ["one", "two", "three", "four"];
const HOSTNAMES: [&str; 6] = [
    "one.example.com",
    "two.example.com",
    "a.one.example.com",
    "*.example.com",
    "*.one.example.com",
    "example.org",
];
/// Each has one protocol, since which of two that clash is served depends on the order of arrival.
const PORTS: [(u16, &str); 7] = [
    (80, "HTTP"),
    (80, "HTTP"),
    (80, "HTTP"),
    (8080, "HTTP"),
    (443, "HTTPS"),
    (8443, "TLS"),
    (9000, "TCP"),
];

const MAKERS: &[(crate::Maker, usize)] = &[
    (gateway, 2),
    (listener_set, 2),
    (routes::http_route, 8),
    (routes::grpc_route, 3),
    (routes::tls_route, 3),
    (routes::tcp_route, 2),
    (reference_grant, 4),
    (backend_tls_policy, 2),
];

impl Generator {
    /// Every Secret has the certificate and the key of `key_pair`, both in base64.
    pub fn gateway_api_mesh(&mut self, key_pair: [&str; 2]) -> SidecarMesh {
        let SidecarMesh { mut objects, mut proxies } = self.sidecar_mesh();
        let router = router_pod(self);
        let mut own = vec![gateway(self)];
        for &(make, most) in MAKERS {
            own.extend((0..self.random.usize(most / 2..=most)).map(|_| make(self)));
        }
        for name in GATEWAYS {
            let service = router_service(self, name);
            own.extend(services::slices(self, &service, std::slice::from_ref(&router)));
            own.push(service);
        }
        for namespace in NAMESPACES {
            let data =
                json!({"tls.crt": key_pair[0], "tls.key": key_pair[1], "ca.crt": key_pair[0]});
            let secret = self.envelope("v1", "Secret", Some(namespace), "cert");
            own.push(merged(secret, json!({"type": "kubernetes.io/tls", "data": data})));
        }
        // istiod gives a router the scope of any sidecar of its namespace that has connected before.
        if !self.one_in(4) {
            proxies.retain(|sidecar| sidecar["metadata"]["NAMESPACE"] != HOME);
            proxies.insert(0, router_node(&router));
        }
        own.push(router);
        // Many share an age, as when one manifest made them.
        for mut object in distinct(own) {
            object["metadata"]["creationTimestamp"] = timestamp(600 + self.random.usize(..4));
            objects.push(object);
        }
        SidecarMesh { objects, proxies }
    }
}

/// The Node of a gateway's pod.
pub fn router_node(pod: &Value) -> Value {
    let mut node = node_of(pod);
    node["id"] = text(&node["id"]).replacen("sidecar", "router", 1).into();
    node
}

fn router_pod(dice: &mut Generator) -> Value {
    let fields = json!({
        "metadata": {"uid": "uid-entry", "labels": {"entry": "true"}},
        "spec": {
            "serviceAccountName": "front-istio",
            "nodeName": "node-a",
            "containers": [{"name": "istio-proxy", "image": "proxy"}],
        },
        "status": {
            "phase": "Running",
            "podIP": "10.0.7.1",
            "podIPs": [{"ip": "10.0.7.1"}],
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    });
    merged(dice.envelope("v1", "Pod", Some(HOME), "entry"), fields)
}

fn router_service(dice: &mut Generator, gateway: &str) -> Value {
    let service = dice.envelope("v1", "Service", Some(HOME), &format!("{gateway}-istio"));
    let address = format!("10.96.7.{}", serial(&service) + gateway.len());
    let ports = PORTS[2..].iter().map(|&(port, protocol)| {
        let name = format!("{}-{port}", protocol.to_ascii_lowercase());
        let target = if port == 443 { 4443 } else { port };
        json!({"name": name, "port": port, "targetPort": target, "protocol": "TCP"})
    });
    let spec = json!({
        "type": "ClusterIP",
        "clusterIP": address,
        "clusterIPs": [address],
        "ipFamilies": ["IPv4"],
        "selector": {"entry": "true"},
        "ports": Value::from_iter(ports),
    });
    merged(service, json!({"spec": spec}))
}

fn gateway(dice: &mut Generator) -> Value {
    let name = dice.pick(&GATEWAYS);
    let roots = json!([{"group": "", "kind": "Secret", "name": "cert"}]);
    let tls = json!({"frontend": {"default": {"validation": {"caCertificateRefs": roots}}}});
    let tls = dice.maybe(6, &[tls]);
    // istiod lets a ListenerSet of another namespace bring its own roots, and Mizzen does not.
    let admitted = if tls.is_null() { namespaces(dice) } else { json!({"from": "Same"}) };
    let spec = json!({
        "gatewayClassName": if dice.one_in(15) { "other" } else { "istio" },
        "addresses": dice.maybe(6, &[json!([{"type": "Hostname", "value": "front-istio"}])]),
        "allowedListeners": (!dice.one_in(4)).then(|| json!({"namespaces": admitted})),
        "tls": tls,
        "listeners": listeners(dice),
    });
    merged(dice.envelope(VERSION, "Gateway", Some(HOME), name), json!({"spec": spec}))
}

fn listener_set(dice: &mut Generator) -> Value {
    let parent = json!({"name": dice.pick(&GATEWAYS), "namespace": HOME});
    let spec = json!({"parentRef": parent, "listeners": listeners(dice)});
    dice.namespaced(VERSION, "ListenerSet", json!({"spec": spec}))
}

fn listeners(dice: &mut Generator) -> Vec<Value> {
    let mut listeners = Vec::<Value>::new();
    for name in &SECTIONS[..dice.random.usize(2..=SECTIONS.len())] {
        let (port, protocol) = dice.pick(&PORTS);
        let kinds = json!([{"kind": dice.pick(&["HTTPRoute", "GRPCRoute", "TLSRoute"])}]);
        let listener = json!({
            "name": name,
            "port": port,
            "protocol": protocol,
            "hostname": (protocol != "TCP" && !dice.one_in(3)).then(|| dice.pick(&HOSTNAMES)),
            "tls": match protocol {
                "TLS" if !dice.one_in(3) => json!({"mode": "Passthrough"}),
                "TLS" | "HTTPS" => termination(dice),
                _ => Value::Null,
            },
            "allowedRoutes": {"namespaces": namespaces(dice), "kinds": dice.maybe(10, &[kinds])},
        });
        let is_twin =
            |other: &Value| ["port", "hostname"].iter().all(|it| other[it] == listener[it]);
        if !listeners.iter().any(is_twin) {
            listeners.push(listener);
        }
    }
    listeners
}

fn termination(dice: &mut Generator) -> Value {
    let modes = ["MUTUAL", "OPTIONAL_MUTUAL", "ISTIO_SIMPLE", "ISTIO_MUTUAL"];
    let certificate = json!({
        "name": if dice.one_in(10) { "absent" } else { "cert" },
        "namespace": dice.maybe(4, &NAMESPACES),
    });
    json!({
        "mode": "Terminate",
        "certificateRefs": [certificate],
        "options": {
            "gateway.istio.io/tls-terminate-mode": dice.maybe(4, &modes),
            "gateway.istio.io/tls-cipher-suites": dice.maybe(8, &["AES128-SHA, NONSENSE,AES256-SHA"]),
        },
    })
}

fn namespaces(dice: &mut Generator) -> Value {
    let values = dice.few(&NAMESPACES);
    let named = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": values});
    match dice.random.u8(..6) {
        0 => json!({"from": "Same"}),
        1 => json!({"from": "Selector", "selector": {"matchExpressions": [named]}}),
        _ => json!({"from": "All"}),
    }
}

fn reference_grant(dice: &mut Generator) -> Value {
    let kinds =
        ["HTTPRoute", "HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "Gateway", "ListenerSet"];
    let from = dice.list(|dice| {
        let (kind, namespace) = (dice.pick(&kinds), dice.some_namespace());
        json!({"group": "gateway.networking.k8s.io", "kind": kind, "namespace": namespace})
    });
    let to = dice.list(|dice| match dice.one_in(3) {
        true => json!({"group": "", "kind": "Secret", "name": dice.maybe(2, &["cert", "other"])}),
        false => json!({"group": "", "kind": "Service", "name": dice.maybe(3, &NAMES)}),
    });
    let spec = json!({"spec": {"from": from, "to": to}});
    dice.namespaced("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", spec)
}

fn backend_tls_policy(dice: &mut Generator) -> Value {
    let (group, kind) = routes::service_kind(dice);
    let section = dice.maybe(3, &["http", "https", "tcp"]);
    let names = [
        json!({"type": "Hostname", "hostname": "two.example.com"}),
        json!({"type": "URI", "uri": "spiffe://cluster.local/ns/shop/sa/clerk"}),
    ];
    let spec = json!({
        "targetRefs": [{"group": group, "kind": kind, "name": dice.pick(&NAMES), "sectionName": section}],
        "validation": {
            "hostname": "one.example.com",
            "wellKnownCACertificates": "System",
            "subjectAltNames": dice.maybe_few(3, &names),
        },
    });
    let mut policy = dice.namespaced(VERSION, "BackendTLSPolicy", json!({"spec": spec}));
    policy["metadata"]["uid"] = identity(&policy).join("-").into();
    policy
}
