//! Services, and the EndpointSlices that Kubernetes or a person would write for them.

use serde_json::{Value, json};

use super::universe::{DISTRIBUTIONS, OUTSIDE_HOSTS, export_to, port_number, serial, service_host};
use super::{items, text};
use crate::universe::TARGET_PORTS;
use crate::{Generator, identity, merged};

const PORT_NAMES: &[&str] = &[
    "http", "http", "http-web", "http2", "grpc-api", "grpc-web", "https", "tls", "tcp", "tcp-raw",
    "db", "plain", "mysql", "mongo", "redis",
];
const APP_PROTOCOLS: &[&str] = &["http", "HTTP2", "tls", "tcp", "kubernetes.io/h2c", "other"];

pub(super) fn service(dice: &mut Generator) -> Value {
    let exported = dice.sometimes(6, |dice| {
        Vec::from_iter(items(&export_to(dice)).iter().map(text)).join(",").into()
    });
    let metadata = json!({
        "labels": {
            "istio.io/persistent-session": dice.maybe(12, &["visit", "visit:/cart"]),
            "istio.io/persistent-session-header": dice.maybe(20, &["x-visit"]),
        },
        "annotations": {
            "networking.istio.io/exportTo": exported,
            "networking.istio.io/traffic-distribution": dice.maybe(12, &DISTRIBUTIONS),
            "alpha.istio.io/kubernetes-serviceaccounts": dice.maybe(20, &["vm,clerk"]),
            "alpha.istio.io/canonical-serviceaccounts": dice.maybe(20, &["robot@example.com"]),
        },
    });
    let fields = json!({"metadata": metadata, "spec": {"ports": ports(dice)}});
    let service = dice.namespaced("v1", "Service", fields);
    let spec = if dice.one_in(8) { alias(dice) } else { backed(dice, serial(&service)) };
    merged(service, json!({"spec": spec}))
}

fn ports(dice: &mut Generator) -> Vec<Value> {
    let mut ports = Vec::<Value>::new();
    for _ in 0..dice.random.usize(1..=3) {
        let number = port_number(dice);
        let targets = [json!(number), json!(8080), json!(9090), json!("http"), json!("grpc-api")];
        let port = json!({
            "name": dice.pick(PORT_NAMES),
            "port": number,
            "protocol": if dice.one_in(15) { "UDP" } else { "TCP" },
            "targetPort": dice.pick(&targets),
            "appProtocol": dice.maybe(8, APP_PROTOCOLS),
        });
        let clashes = |other: &Value| {
            let same = |field: &str| other[field] == port[field];
            same("name") || (same("port") && same("protocol"))
        };
        if !ports.iter().any(clashes) {
            ports.push(port);
        }
    }
    if let [only] = &mut ports[..]
        && dice.one_in(5)
    {
        only["name"].take();
    }
    ports
}

fn alias(dice: &mut Generator) -> Value {
    let target = if dice.one_in(2) { service_host(dice) } else { dice.pick(&OUTSIDE_HOSTS).into() };
    json!({"type": "ExternalName", "externalName": target})
}

fn backed(dice: &mut Generator, serial: usize) -> Value {
    let (four, six) = (("IPv4", format!("10.96.1.{serial}")), ("IPv6", format!("fd96::{serial}")));
    let (families, mut addresses): (Vec<_>, Vec<_>) = match dice.random.u8(..12) {
        0 => vec![six],
        1 => vec![six, four],
        2 | 3 => vec![four, six],
        _ => vec![four],
    }
    .into_iter()
    .unzip();
    let is_balanced = dice.one_in(12);
    if !is_balanced && dice.one_in(4) {
        addresses = vec!["None".into()];
    }
    json!({
        "type": if is_balanced { "LoadBalancer" } else { "ClusterIP" },
        "externalIPs": dice.maybe_few(20, &["203.0.113.1"]),
        "sessionAffinity": dice.maybe(20, &["ClientIP"]),
        "clusterIP": addresses[0],
        "clusterIPs": addresses,
        "ipFamilyPolicy": if families.len() == 1 { "SingleStack" } else { "RequireDualStack" },
        "ipFamilies": families,
        "selector": (!dice.one_in(8)).then(|| dice.selector()),
        "internalTrafficPolicy": if dice.one_in(12) { "Local" } else { "Cluster" },
        "trafficDistribution": dice.maybe(8, &DISTRIBUTIONS[..3]),
        "publishNotReadyAddresses": dice.maybe(8, &[true]),
    })
}

/// One slice for each address family and set of ports.
pub(super) fn slices(dice: &mut Generator, service: &Value, pods: &[Value]) -> Vec<Value> {
    let ([_, namespace, name], spec) = (identity(service), &service["spec"]);
    let mut slices = Vec::<Value>::new();
    for family in items(&spec["ipFamilies"]) {
        let members = match spec["selector"].as_object() {
            None => vec![by_hand(dice, spec, family)],
            Some(selector) => {
                let is_selected = |pod: &&Value| {
                    let metadata = &pod["metadata"];
                    metadata["namespace"] == namespace
                        && selector.iter().all(|(key, value)| metadata["labels"][key] == *value)
                };
                let selected = pods.iter().filter(is_selected);
                selected.filter_map(|pod| member(service, pod, family)).collect()
            }
        };
        let mut groups = Vec::<(Value, Vec<Value>)>::new();
        for (ports, endpoint) in members {
            match groups.iter_mut().find(|(known, _)| *known == ports) {
                Some((_, endpoints)) => endpoints.push(endpoint),
                None => groups.push((ports, vec![endpoint])),
            }
        }
        if groups.is_empty() {
            groups.push((json!([]), Vec::new()));
        }
        for (ports, endpoints) in groups {
            let own_name = format!("{name}-{}", slices.len());
            let slice =
                dice.envelope("discovery.k8s.io/v1", "EndpointSlice", Some(&namespace), &own_name);
            let labels = json!({
                "kubernetes.io/service-name": name,
                "service.kubernetes.io/headless": (spec["clusterIP"] == "None").then_some(""),
            });
            let fields = json!({
                "metadata": {"labels": labels},
                "addressType": family,
                "ports": ports,
                "endpoints": endpoints,
            });
            slices.push(merged(slice, fields));
        }
    }
    slices
}

fn slice_port(port: &Value, number: &Value) -> Value {
    let (name, protocol) = (text(&port["name"]), &port["protocol"]);
    json!({"name": name, "port": number, "protocol": protocol, "appProtocol": port["appProtocol"]})
}

fn by_hand(dice: &mut Generator, spec: &Value, family: &Value) -> (Value, Value) {
    let address = if family == "IPv6" { "fd00::99" } else { dice.pick(&["10.0.9.1", "10.0.0.11"]) };
    let ports = items(&spec["ports"]).iter();
    let ports = ports.map(|port| slice_port(port, &dice.pick(&TARGET_PORTS).into())).collect();
    (ports, json!({"addresses": [address], "conditions": {"ready": dice.maybe_flag(2)}}))
}

/// The ports on which a pod backs a Service, and its endpoint.
fn member(service: &Value, pod: &Value, family: &Value) -> Option<(Value, Value)> {
    let mut addresses = items(&pod["status"]["podIPs"]).iter().map(|entry| text(&entry["ip"]));
    let is_running = pod["status"]["phase"] == "Running";
    let address = addresses.find(|address| address.contains(':') == (family == "IPv6"))?;
    let ports = items(&service["spec"]["ports"]).iter().filter_map(|port| {
        let target = &port["targetPort"];
        let mut declared = items(&pod["spec"]["containers"][0]["ports"]).iter();
        let named = declared.find(|own| own["name"] == *target && port["protocol"] == "TCP");
        let number = if target.is_string() { &named?["containerPort"] } else { target };
        Some(slice_port(port, number))
    });
    let serving = pod["status"]["conditions"][0]["status"] == "True";
    let terminating = pod["metadata"]["deletionTimestamp"].is_string();
    let ready = service["spec"]["publishNotReadyAddresses"] == true || (serving && !terminating);
    let ([_, namespace, name], spec) = (identity(pod), &pod["spec"]);
    let endpoint = json!({
        "addresses": [address],
        "conditions": {"ready": ready, "serving": serving, "terminating": terminating},
        "hostname": (spec["subdomain"] == service["metadata"]["name"]).then_some(&spec["hostname"]),
        "nodeName": spec["nodeName"],
        "targetRef": {"kind": "Pod", "namespace": namespace, "name": name, "uid": pod["metadata"]["uid"]},
    });
    is_running.then(|| (ports.collect(), endpoint))
}
