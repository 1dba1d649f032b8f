//! Puts two clusters on networks and gives those gateways, in each way that Istio has.

use serde_json::{Value, json};

use super::{LOCAL, Layout, REMOTE};
use crate::sidecar::text;
use crate::universe::{NAMESPACES, NETWORKS};
use crate::{Generator, merged, without_nulls};

const LABEL: &str = "topology.istio.io/network";

/// Each side is a cluster's objects and its proxies. The local one comes first.
pub(super) fn arrange(
    dice: &mut Generator,
    layout: Layout,
    mut sides: [(&mut Vec<Value>, &mut Vec<Value>); 2],
) {
    let is_named = layout == Layout::TwoNetworks || dice.one_in(2);
    // When the last network goes, istiod keeps the ranges that it had.
    let mut written = json!({"unused": {}});
    for (number, (objects, proxies)) in sides.iter_mut().enumerate() {
        let nodes = objects.iter_mut().filter(|object| object["kind"] == "Node");
        for (position, node) in nodes.enumerate().take(3) {
            let address = format!("198.18.{number}.{}", position + 1);
            node["status"] = json!({"addresses": [{"type": "ExternalIP", "address": address}]});
        }
        if !is_named {
            continue;
        }
        let network = NETWORKS[if layout == Layout::OneNetwork { 0 } else { number }];
        let cluster = [LOCAL, REMOTE][number];
        let (mut members, mut gateways) = (Vec::new(), Vec::new());
        match dice.random.u8(..4) {
            0 => members.push(json!({"fromRegistry": cluster})),
            1 => members.extend(
                [format!("10.{number}.0.0/16"), format!("fd{number}0::/16")]
                    .map(|range| json!({"fromCidr": range})),
            ),
            _ => label_system_namespace(objects, network),
        }
        let count = if layout == Layout::OneNetwork { 0 } else { dice.pick(&[0, 1, 1, 2, 2, 3]) };
        for position in 0..count {
            let site = Site { network, number, position };
            match dice.random.u8(..7) {
                0 => gateways.push(json!({"address": site.address(dice), "port": 15443})),
                1 => {
                    let host = format!("{}.istio-system.svc.cluster.local", site.name());
                    gateways.push(json!({"registryServiceName": host, "port": 15443}));
                    members.push(json!({"fromRegistry": cluster}));
                    objects.push(site.service(dice, json!({})));
                }
                2 => objects.push(site.gateway(dice)),
                _ => {
                    let port = dice.maybe(6, &["443", "15443", "none"]);
                    let labels = json!({LABEL: network, "networking.istio.io/gatewayPort": port});
                    objects.push(site.service(dice, labels));
                }
            }
        }
        members.extend(written[network]["endpoints"].as_array().into_iter().flatten().cloned());
        written[network] = json!({"endpoints": members, "gateways": gateways});
        for node in proxies.iter_mut() {
            let view =
                dice.maybe(if text(&node["id"]).starts_with("router") { 2 } else { 8 }, &[network]);
            let own = (!dice.one_in(8)).then_some(network);
            let metadata = json!({"metadata": {"NETWORK": own, "REQUESTED_NETWORK_VIEW": view}});
            *node = merged(node.take(), without_nulls(metadata));
        }
    }
    for map in sides[0].0.iter_mut().filter(|object| object["kind"] == "ConfigMap") {
        map["data"]["meshNetworks"] = json!({"networks": written}).to_string().into();
        if dice.one_in(4) {
            let mut mesh: Value =
                serde_json::from_str(text(&map["data"]["mesh"])).unwrap_or_default();
            let hosts = dice.few(&["a.shop.svc.cluster.local", "*.bank.svc.cluster.local", "*"]);
            mesh["serviceSettings"] = json!([
                {"settings": {"clusterLocal": true}, "hosts": hosts},
                {"settings": {"clusterLocal": false}, "hosts": ["b.shop.svc.cluster.local"]},
            ]);
            map["data"]["mesh"] = mesh.to_string().into();
        }
    }
}

fn label_system_namespace(objects: &mut [Value], network: &str) {
    for object in objects {
        if object["kind"] == "Namespace" && object["metadata"]["name"] == NAMESPACES[0] {
            object["metadata"]["labels"][LABEL] = network.into();
        }
    }
}

/// One gateway: its network, its cluster's number, and its position among that cluster's.
struct Site {
    network: &'static str,
    number: usize,
    position: usize,
}

impl Site {
    fn name(&self) -> String {
        format!("eastwest-{}", self.position)
    }

    fn address(&self, dice: &mut Generator) -> String {
        let (number, last) = (self.number, self.position * 10 + dice.random.usize(1..10));
        if dice.one_in(5) {
            format!("2001:db8:{number}::{last}")
        } else {
            format!("198.19.{number}.{last}")
        }
    }

    fn service(&self, dice: &mut Generator, labels: Value) -> Value {
        let numbers =
            dice.pick(&[&[15443][..], &[15443], &[443, 15443], &[15008, 15443], &[15008]]);
        let ports = Value::from_iter(numbers.iter().map(|&number| {
            let (name, node_port) = (format!("tls-{number}"), 30000 + number % 1000 + self.position);
            json!({"name": name, "port": number, "targetPort": number, "protocol": "TCP", "nodePort": node_port})
        }));
        let outside = match dice.random.u8(..5) {
            0 => json!({"spec": {"type": "NodePort", "externalIPs": [self.address(dice)]}}),
            1 => {
                let selector = dice.pick(&["{}", r#"{"topology.kubernetes.io/region": "north"}"#]);
                let annotations = json!({"traffic.istio.io/nodeSelector": selector});
                json!({"metadata": {"annotations": annotations}, "spec": {"type": "NodePort"}})
            }
            _ => {
                // With only a name that does not resolve, Mizzen and istiod differ on purpose.
                let mut ingress = vec![json!({"ip": self.address(dice)})];
                match dice.random.u8(..6) {
                    0 => ingress.push(json!({"hostname": "gate.example.com"})),
                    1..3 => ingress.push(json!({"ip": self.address(dice)})),
                    _ => {}
                }
                json!({"spec": {"type": "LoadBalancer"}, "status": {"loadBalancer": {"ingress": ingress}}})
            }
        };
        let address = format!("10.{}.2.{}", 96 + self.number, self.position + 1);
        let fields = json!({
            "metadata": {"labels": labels},
            "spec": {"clusterIP": address, "clusterIPs": [address], "ipFamilies": ["IPv4"], "ports": ports},
        });
        let service = dice.envelope("v1", "Service", Some(NAMESPACES[0]), &self.name());
        merged(merged(service, fields), outside)
    }

    fn gateway(&self, dice: &mut Generator) -> Value {
        let tls = |port, options| {
            let tls = json!({"mode": "Passthrough", "options": options});
            json!({"name": format!("tls-{port}"), "port": port, "protocol": "TLS", "tls": tls})
        };
        let listeners = [
            tls(15443, Value::Null),
            tls(443, Value::Null),
            tls(8443, json!({"gateway.istio.io/listener-protocol": "auto-passthrough"})),
            json!({"name": "mesh", "port": 15008, "protocol": "HBONE"}),
        ];
        let fields = json!({
            "metadata": {"uid": format!("uid-{}", self.name()), "labels": {LABEL: self.network}},
            "spec": {
                "gatewayClassName": dice.pick(&["istio-remote", "other", "other"]),
                "addresses": [{"type": "IPAddress", "value": self.address(dice)}],
                "listeners": dice.few(&listeners),
            },
        });
        let version = "gateway.networking.k8s.io/v1";
        merged(dice.envelope(version, "Gateway", Some(NAMESPACES[0]), &self.name()), fields)
    }
}
