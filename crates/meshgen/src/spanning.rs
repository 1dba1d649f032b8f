//! Ambient meshes of two clusters.

mod store;

use serde_json::{Value, json};

use crate::universe::{NAMESPACES, NETWORKS};
use crate::{Generator, merged, without_nulls};

const GLOBAL: &str = "istio.io/global";
const NETWORK: &str = "topology.istio.io/network";

pub struct SpanningMesh {
    /// The control plane's own comes first. Each is in an order in which it can be created.
    pub clusters: [Vec<Value>; 2],
    /// The Nodes of the first cluster's waypoint, east-west gateway, ingress gateway and sidecar.
    pub proxies: Vec<Value>,
}

impl Generator {
    /// Services as operators lay them out, with waypoints and gateways.
    pub fn spanning_mesh(&mut self, has_two_networks: bool) -> SpanningMesh {
        let networks = match has_two_networks {
            true => NETWORKS,
            false => [self.pick(&["", NETWORKS[0]]); 2],
        };
        let [(mut local, proxies), (mut remote, _)] = [0, 1].map(|it| self.store(it, networks[it]));
        // istiod forgets these labels of a service that has workloads on another network.
        let services = local.iter_mut().filter(|it| it["kind"] == "Service");
        for object in services.chain(&mut remote).filter(|_| has_two_networks) {
            let labels = object.pointer_mut("/metadata/labels").and_then(Value::as_object_mut);
            labels.and_then(|labels| labels.remove("istio.io/ingress-use-waypoint"));
        }
        let map = self.envelope("v1", "ConfigMap", Some(NAMESPACES[0]), "istio");
        let mesh = json!({"serviceScopeConfigs": self.service_scopes(), "accessLogFile": self.maybe(3, &["/dev/stdout"])});
        local.push(merged(map, json!({"data": {"mesh": without_nulls(mesh).to_string()}})));
        SpanningMesh { clusters: [local, remote], proxies }
    }

    /// The same, with a [`Generator::mesh`] of contested and dangling objects in each cluster.
    pub fn tangled_spanning_mesh(&mut self, has_two_networks: bool) -> SpanningMesh {
        let mut whole = self.spanning_mesh(has_two_networks);
        for (cluster, objects) in whole.clusters.iter_mut().enumerate() {
            for mut object in self.mesh() {
                let kind = object["kind"].as_str().unwrap_or_default().to_owned();
                match (kind.as_str(), cluster) {
                    ("Namespace", _) if object["metadata"]["name"] == NAMESPACES[0] => continue,
                    ("ConfigMap", 0) => {
                        let own = objects.iter_mut().find(|it| it["kind"] == "ConfigMap");
                        own.into_iter().for_each(|own| add_mesh_config(own, &object));
                        continue;
                    }
                    ("Service", _) if !self.one_in(4) => {
                        object["metadata"]["labels"][GLOBAL] = "true".into();
                    }
                    ("Gateway", 1)
                        if object["spec"]["gatewayClassName"] == "istio-remote"
                            && self.one_in(2) =>
                    {
                        object["spec"]["gatewayClassName"] = "istio-east-west".into();
                        object["spec"]["listeners"][0]["tls"] = store::mesh_tls();
                    }
                    ("ConfigMap" | "GatewayClass" | "ServiceEntry", 1) => continue,
                    _ => {}
                }
                objects.push(if cluster == 0 { object } else { readdressed(&object) });
            }
        }
        whole
    }

    fn service_scopes(&mut self) -> Value {
        let labelled = json!({"matchLabels": {GLOBAL: "true"}});
        let mut scopes = vec![json!({"servicesSelector": labelled, "scope": "GLOBAL"})];
        if self.one_in(3) {
            scopes.push(without_nulls(json!({
                "namespaceSelector": self.namespace_selector(),
                "scope": self.maybe(1, &["GLOBAL", "GLOBAL", "LOCAL"]),
            })));
        }
        self.random.shuffle(&mut scopes);
        scopes.into()
    }
}

fn add_mesh_config(own: &mut Value, other: &Value) {
    let read = |map: &Value| {
        let written = map["data"]["mesh"].as_str().unwrap_or_default();
        serde_json::from_str(written).unwrap_or_default()
    };
    own["data"]["mesh"] = merged(read(own), read(other)).to_string().into();
}

/// With the second cluster's ranges of addresses.
fn readdressed(object: &Value) -> Value {
    let text = object.to_string().replace("\"10.0.0.", "\"10.1.0.").replace("\"10.96.", "\"10.97.");
    serde_json::from_str(&text).unwrap_or_default()
}
