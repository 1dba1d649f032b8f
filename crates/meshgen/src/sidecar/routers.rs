//! Meshes whose proxies are routers, with Istio's Gateways and VirtualServices for them.

use serde_json::{Value, json};

use super::universe::{NETWORKING, OUTSIDE_HOSTS, host_or_wildcard, subject_alt_names};
use super::{SidecarMesh, distinct, text, virtual_service};
use crate::{Generator, merged, timestamp, without_nulls};

const GATEWAYS: [&str; 2] = ["edge", "side"];
const HASH: &str = "df6ff72fe9116521268f6f2dd4966f51df479883fe7037b39f75916ac3049d1a";
const SPKI: &str = "NvqYIYSbgK2vCJpQhObf77vv+bQWtc5ek5RIOwPiC9A=";

impl Generator {
    /// The objects of a mesh of sidecars and more. Its proxies are all routers, since istiod gives
    /// one the scope of any sidecar of its namespace that has connected before.
    pub fn router_mesh(&mut self) -> SidecarMesh {
        let SidecarMesh { mut objects, proxies } = self.sidecar_mesh_with_key_servers();
        for service in objects.iter_mut().filter(|object| object["kind"] == "Service") {
            if self.one_in(8) {
                let label = "experimental.istio.io/disable-gateway-port-translation";
                service["metadata"]["labels"][label] = "true".into();
            }
        }
        let gateways = distinct((0..self.random.usize(1..=4)).map(|_| gateway(self)));
        let routes = distinct((0..self.random.usize(2..=8)).map(|_| routes(self, &gateways)));
        let mut added = [gateways, routes].concat();
        self.random.shuffle(&mut added);
        for mut object in added {
            object["metadata"]["creationTimestamp"] = timestamp(objects.len());
            objects.push(object);
        }
        SidecarMesh { objects, proxies: proxies.into_iter().map(|it| router(self, it)).collect() }
    }
}

/// The Node of a router in the place of a sidecar's.
pub(super) fn router(dice: &mut Generator, sidecar: Value) -> Value {
    let forwarding =
        ["SANITIZE", "FORWARD_ONLY", "APPEND_FORWARD", "SANITIZE_SET", "ALWAYS_FORWARD_ONLY"];
    let topology = dice.sometimes(3, |dice| {
        json!({
            "numTrustedProxies": dice.maybe(2, &[1, 3]),
            "forwardClientCertDetails": dice.maybe(2, &forwarding),
            "proxyProtocol": dice.maybe(2, &[json!({})]),
        })
    });
    let own = json!({
        "id": text(&sidecar["id"]).replacen("sidecar", "router", 1),
        "metadata": {"PROXY_CONFIG": {"gatewayTopology": topology}},
    });
    merged(sidecar, without_nulls(own))
}

fn gateway(dice: &mut Generator) -> Value {
    let servers = Value::from_iter((0..dice.random.usize(1..=4)).map(|at| server(dice, at)));
    let fields = json!({
        "metadata": {"name": dice.pick(&GATEWAYS)},
        "spec": {"selector": dice.sometimes(2, Generator::selector), "servers": servers},
    });
    dice.namespaced(NETWORKING, "Gateway", fields)
}

fn server(dice: &mut Generator, position: usize) -> Value {
    let (protocol, tls, ports): (_, _, &[u16]) = match dice.random.u8(..10) {
        0..4 => {
            let protocol = dice.pick(&["HTTP", "HTTP", "http", "HTTP2", "GRPC", "GRPC-Web"]);
            (protocol, dice.maybe(3, &[json!({"httpsRedirect": true})]), &[80, 80, 80, 8080])
        }
        4..7 => (dice.pick(&["HTTPS", "HTTPS", "TLS"]), terminating(dice), &[443, 443, 9090]),
        7..9 => {
            let mode = dice.pick(&["PASSTHROUGH", "PASSTHROUGH", "AUTO_PASSTHROUGH"]);
            (dice.pick(&["TLS", "HTTPS"]), json!({"mode": mode}), &[443, 9090, 15443])
        }
        _ => (dice.pick(&["TCP", "TCP", "MONGO", "MYSQL"]), Value::Null, &[3306, 8080, 9090]),
    };
    let mut server = json!({
        "name": dice.maybe(4, &["main", "other"]),
        "port": {
            "number": if dice.one_in(8) { dice.pick(&[80, 443, 8080, 15021]) } else { dice.pick(ports) },
            "protocol": dice.or_refused(&[protocol], &["HTTP", "HTTPS", "TCP", "UDP", "other"]),
            "name": format!("port-{}", dice.or_refused(&[position], &[0])),
        },
        "bind": dice.sometimes(8, |dice| {
            dice.or_refused(&["10.0.0.77", "127.0.0.1", "0.0.0.0", "fd00::77"], &["local"]).into()
        }),
        "hosts": dice.list(server_host),
        "tls": tls,
    });
    if dice.one_in(40) {
        server["bind"] = "unix:///var/run/gate.sock".into();
        server["port"]["number"] = 0.into();
    }
    server
}

fn server_host(dice: &mut Generator) -> Value {
    let wildcards = ["*", "*.example.com", "*.local", "*.shop.svc.cluster.local"];
    let host = match dice.random.u8(..12) {
        0 => "One.example.com",
        1..7 => dice.pick(&wildcards),
        _ => dice.pick(&OUTSIDE_HOSTS),
    };
    let scope = if dice.one_in(4) { dice.pick(&["./", "*/", "shop/", "bank/"]) } else { "" };
    // istiod crashes on a host with a namespace that follows `*/*`.
    let is_safe = (scope, host) != ("*/", "*") || dice.one_in(4);
    format!("{}{host}", if is_safe { scope } else { "" }).into()
}

fn terminating(dice: &mut Generator) -> Value {
    let mode = dice.pick(&["SIMPLE", "SIMPLE", "MUTUAL", "OPTIONAL_MUTUAL", "ISTIO_MUTUAL"]);
    let file = |name: &str| format!("/etc/keys/{name}.pem");
    let pair = |name: &str| json!({"serverCertificate": file(name), "privateKey": file("key")});
    let names =
        ["front", "bank/front", "sds://front", "kubernetes-gateway://shop/front", "builtin://"];
    let certificates = match dice.random.u8(..6) {
        _ if mode == "ISTIO_MUTUAL" => json!({}),
        0 => merged(pair("front"), json!({"caCertificates": file("roots")})),
        1 => {
            json!({"tlsCertificates": [pair("rsa"), pair("ecdsa")], "caCertificates": file("roots")})
        }
        2 => json!({"credentialNames": ["front", "front-ecdsa"]}),
        _ => json!({
            "credentialName": dice.pick(&names),
            "caCertCredentialName": dice.maybe(5, &["roots", "configmap://shop/roots"]),
        }),
    };
    let suites = ["ECDHE-RSA-AES128-GCM-SHA256", "AES256-GCM-SHA384", "UNKNOWN"];
    let checks_clients = mode != "SIMPLE" || dice.breaks_a_rule();
    let settings = json!({
        "mode": mode,
        "httpsRedirect": dice.maybe(12, &[true]),
        "subjectAltNames": checks_clients.then(|| dice.sometimes(3, subject_alt_names)),
        "verifyCertificateHash": dice.maybe_list(8, |dice| dice.or_refused(&[HASH], &["ab"]).into()),
        "verifyCertificateSpki": dice.maybe_few(8, &[SPKI]),
        "caCrl": dice.maybe(12, &[file("revoked")]),
        "minProtocolVersion": dice.maybe(5, &["TLSV1_1", "TLSV1_2", "TLSV1_3"]),
        "maxProtocolVersion": dice.sometimes(6, |dice| dice.or_refused(&["TLSV1_3"], &["TLSV1_0"]).into()),
        "cipherSuites": dice.maybe_few(5, &suites),
    });
    merged(certificates, settings)
}

fn routes(dice: &mut Generator, gateways: &[Value]) -> Value {
    let mut object = virtual_service::virtual_service(dice);
    let own_namespace = text(&object["metadata"]["namespace"]).to_owned();
    let names = dice.few(gateways).into_iter().map(|gateway| {
        let [_, namespace, name] = crate::identity(&gateway);
        match dice.random.u8(..6) {
            0 => format!("{name}.{namespace}.svc.cluster.local"),
            1..4 if namespace == own_namespace => name,
            _ => format!("{namespace}/{name}"),
        }
    });
    object["spec"]["gateways"] = names.collect();
    object["metadata"]["name"] = format!("to-gateway-{}", dice.random.u8(..8)).into();
    if !dice.one_in(3) {
        let first = dice.pick(&["one.example.com", "two.example.com", "*.example.com", "*"]);
        let second = Some(host_or_wildcard(dice)).filter(|it| it != first && dice.one_in(2));
        object["spec"]["hosts"] = [first.to_owned()].into_iter().chain(second).collect();
    }
    object
}
