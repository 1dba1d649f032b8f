//! One cluster's part of an application that is deployed to several, with its slices.

use serde_json::{Value, json};

use super::{GLOBAL, NETWORK};
use crate::universe::{ACCOUNTS, NAMESPACES, NODES};
use crate::{Generator, merged, node_of, without_nulls};

const NAMESPACE: &str = "store";
const SERVICES: [&str; 4] = ["cart", "shelf", "stock", "till"];
const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const GATEWAY_NAME: &str = "gateway.networking.k8s.io/gateway-name";

struct Store<'a> {
    dice: &'a mut Generator,
    cluster: usize,
    network: &'a str,
    objects: Vec<Value>,
    /// The last part of the latest address.
    host: u8,
}

impl Generator {
    /// Also gives the Nodes of its Envoys. `network` is empty for none.
    pub(super) fn store(&mut self, cluster: usize, network: &str) -> (Vec<Value>, Vec<Value>) {
        let mut store = Store { dice: self, cluster, network, objects: Vec::new(), host: 0 };
        store.add_surroundings();
        for name in SERVICES {
            if !store.dice.one_in(5) {
                store.add_application(name);
            }
        }
        let proxies = vec![
            store.add_waypoint(),
            store.add_east_west(),
            store.add_ingress(),
            store.add_sidecar(),
        ];
        (store.objects.into_iter().map(without_nulls).collect(), proxies)
    }
}

pub(super) fn mesh_tls() -> Value {
    json!({"mode": "Terminate", "options": {"gateway.istio.io/tls-terminate-mode": "ISTIO_MUTUAL"}})
}

fn backend(name: &str, port: u16) -> Value {
    json!({"backendRefs": [{"name": name, "port": port}]})
}

impl Store<'_> {
    fn add(&mut self, version: &str, kind: &str, name: &str, fields: Value) -> Value {
        let namespace = (!matches!(kind, "Namespace" | "Node")).then_some(NAMESPACE);
        let object = merged(self.dice.envelope(version, kind, namespace, name), fields);
        self.objects.push(object.clone());
        without_nulls(object)
    }

    fn on_network(&self) -> Value {
        json!({NETWORK: (!self.network.is_empty()).then_some(self.network)})
    }

    fn add_surroundings(&mut self) {
        let labels = merged(self.on_network(), json!({"team": "red"}));
        self.add("v1", "Namespace", NAMESPACES[0], json!({"metadata": {"labels": labels}}));
        let labels = json!({
            "team": "red",
            "istio.io/use-waypoint": self.dice.maybe(4, &["waypoint"]),
            "istio.io/ingress-use-waypoint": self.dice.maybe(3, &["true"]),
        });
        self.add("v1", "Namespace", NAMESPACE, json!({"metadata": {"labels": labels}}));
        for node in NODES {
            let labels = json!({
                "topology.kubernetes.io/region": (["north", "south"][self.cluster]),
                "topology.kubernetes.io/zone": self.dice.pick(&["one", "two"]),
            });
            self.add(
                "v1",
                "Node",
                &format!("store-{node}"),
                json!({"metadata": {"labels": labels}}),
            );
        }
    }

    fn add_pod(&mut self, name: &str, metadata: Value, is_ready: bool) -> Value {
        self.host += 1;
        let address = format!("10.{}.1.{}", self.cluster, self.host);
        let ready = if is_ready { "True" } else { "False" };
        let fields = json!({
            "metadata": merged(metadata, json!({"uid": format!("uid-{name}")})),
            "spec": {
                "serviceAccountName": self.dice.pick(&ACCOUNTS),
                "nodeName": format!("store-{}", self.dice.pick(&NODES)),
                "containers": [{"name": "app", "image": "app"}],
            },
            "status": {
                "phase": "Running", "podIP": address, "podIPs": [{"ip": address}],
                "conditions": [{"type": "Ready", "status": ready}],
            },
        });
        self.add("v1", "Pod", name, fields)
    }

    /// It selects `app: NAME`.
    fn add_service(&mut self, name: &str, labels: Value, ports: &[(&str, u16)], pods: &[Value]) {
        self.host += 1;
        let ports =
            Value::from_iter(ports.iter().map(|(name, port)| json!({"name": name, "port": port})));
        let address = format!("10.{}.1.{}", 96 + self.cluster, self.host);
        let spec = json!({"clusterIP": address, "selector": {"app": name}, "ports": ports});
        self.add("v1", "Service", name, json!({"metadata": {"labels": labels}, "spec": spec}));
        let endpoints = pods.iter().map(|pod| {
            let (metadata, status) = (&pod["metadata"], &pod["status"]);
            json!({
                "addresses": [status["podIP"]],
                "conditions": {"ready": status["conditions"][0]["status"] == "True"},
                "targetRef": {"kind": "Pod", "namespace": NAMESPACE, "name": metadata["name"], "uid": metadata["uid"]},
            })
        });
        let slice = json!({
            "metadata": {"labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4", "ports": ports, "endpoints": Value::from_iter(endpoints),
        });
        self.add("discovery.k8s.io/v1", "EndpointSlice", name, slice);
    }

    fn add_application(&mut self, name: &str) {
        let pods = Vec::from_iter((0..self.dice.random.usize(..4)).map(|number| {
            let annotations = json!({"ambient.istio.io/redirection": "enabled"});
            let metadata = json!({"labels": {"app": name}, "annotations": annotations});
            let is_ready = !self.dice.one_in(5);
            self.add_pod(&format!("{name}-{number}"), metadata, is_ready)
        }));
        let labels = json!({
            GLOBAL: (!self.dice.one_in(4)).then_some("true"),
            "istio.io/use-waypoint": self.dice.maybe(2, &["waypoint"]),
            "istio.io/ingress-use-waypoint": self.dice.maybe(4, &["true", "false"]),
        });
        let second = match name {
            "cart" => ("grpc", 9000),
            "shelf" => ("tls", 443),
            "stock" => ("sniffed", 7000),
            _ => ("tcp", 9000),
        };
        self.add_service(name, labels, &[("http", 80), second], &pods);
    }

    /// The pod and the Service of a Gateway. Gives the pod's Node.
    fn deploy(
        &mut self,
        gateway: &str,
        name: &str,
        (kind, manager): (&str, &str),
        ports: &[(&str, u16)],
    ) -> Value {
        let managed = json!({GATEWAY_NAME: gateway, "gateway.istio.io/managed": format!("istio.io-{manager}-controller")});
        let labels = merged(managed.clone(), json!({"app": name}));
        let pod = self.add_pod(name, json!({"labels": labels}), true);
        let labels = merged(
            managed,
            json!({GLOBAL: (manager == "mesh" && self.dice.one_in(2)).then_some("true")}),
        );
        self.add_service(name, labels, ports, std::slice::from_ref(&pod));
        self.node(kind, &pod)
    }

    fn node(&self, kind: &str, pod: &Value) -> Value {
        let mut node = node_of(pod);
        node["id"] = node["id"].as_str().map(|id| id.replacen("sidecar", kind, 1)).into();
        node["metadata"]["NETWORK"] = self.network.into();
        node
    }

    fn add_gateway(&mut self, name: &str, class: &str, listeners: Value, fields: Value) {
        let spec = json!({"spec": {"gatewayClassName": class, "listeners": listeners}});
        self.add(GATEWAY_API, "Gateway", name, merged(spec, fields));
    }

    fn add_waypoint(&mut self) -> Value {
        let address =
            json!({"type": "Hostname", "value": format!("waypoint.{NAMESPACE}.svc.cluster.local")});
        let listeners = json!([{"name": "mesh", "port": 15008, "protocol": "HBONE"}]);
        self.add_gateway(
            "waypoint",
            "istio-waypoint",
            listeners,
            json!({"status": {"addresses": [address]}}),
        );
        self.deploy("waypoint", "waypoint", ("waypoint", "mesh"), &[("mesh", 15008)])
    }

    fn add_east_west(&mut self) -> Value {
        let mut listeners =
            vec![json!({"name": "mesh", "port": 15008, "protocol": "HBONE", "tls": mesh_tls()})];
        if self.dice.one_in(3) {
            listeners.push(json!({"name": "tls", "port": 6443, "protocol": "TLS", "tls": {"mode": "Passthrough"}}));
            let parents = json!([{"name": "bridge", "sectionName": "tls"}]);
            let spec = json!({"parentRefs": parents, "hostnames": ["shelf.example"], "rules": [backend("shelf", 443)]});
            self.add(GATEWAY_API, "TLSRoute", "bridge", json!({"spec": spec}));
        }
        let address =
            json!({"type": "IPAddress", "value": format!("192.0.2.{}", self.cluster + 1)});
        let status = (!self.dice.one_in(8)).then(|| json!({"addresses": [address]}));
        let fields = json!({"metadata": {"labels": self.on_network()}, "status": status});
        self.add_gateway("bridge", "istio-east-west", listeners.into(), fields);
        let mut node = self.deploy(
            "bridge",
            "bridge",
            ("waypoint", "eastwest"),
            &[("mesh", 15008), ("tls", 6443)],
        );
        // Envoys find the gateway by its Service.
        let exposed = json!({
            "metadata": {"labels": self.on_network()},
            "spec": {"type": "LoadBalancer"},
            "status": {"loadBalancer": {"ingress": [{"ip": address["value"]}]}},
        });
        if let Some(service) = self.objects.iter_mut().rfind(|it| it["kind"] == "Service") {
            *service = merged(service.take(), exposed);
        }
        node["metadata"]["REQUESTED_NETWORK_VIEW"] = self.network.into();
        node
    }

    fn add_ingress(&mut self) -> Value {
        let listeners = json!([{"name": "http", "port": 8080, "protocol": "HTTP"}]);
        self.add_gateway("door", "istio", listeners, json!({}));
        let spec = json!({"parentRefs": [{"name": "door"}], "rules": [backend(self.dice.pick(&SERVICES), 80)]});
        self.add(GATEWAY_API, "HTTPRoute", "door", json!({"spec": spec}));
        self.deploy("door", "door-istio", ("router", "gateway"), &[("http", 8080)])
    }

    fn add_sidecar(&mut self) -> Value {
        let pod = self.add_pod("client", json!({"labels": {"app": "client"}}), true);
        self.node("sidecar", &pod)
    }
}
