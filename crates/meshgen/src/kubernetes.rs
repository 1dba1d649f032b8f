//! Kubernetes' built-in kinds.

use serde_json::{Value, json};

use crate::universe::{
    ACCOUNTS, ADDRESSES, NAMES, NAMESPACES, NETWORKS, NODES, PORT_NAMES, TARGET_PORTS,
};
use crate::{Generator, identity, merged, without_nulls};

fn pod_uid(namespace: &str, name: &str) -> String {
    format!("uid-{namespace}-{name}")
}

impl Generator {
    pub(crate) fn namespace(&mut self) -> Value {
        let name = self.pick(&NAMESPACES);
        self.namespace_named(name)
    }

    pub(crate) fn namespace_named(&mut self, name: &str) -> Value {
        let labels = json!({
            "team": self.pick(&["red", "red", "blue"]),
            "topology.istio.io/network": self.maybe(3, &NETWORKS),
        });
        let metadata = merged(self.routing_metadata(), json!({"labels": labels}));
        merged(self.envelope("v1", "Namespace", None, name), json!({"metadata": metadata}))
    }

    pub(crate) fn mesh_config(&mut self) -> Value {
        let mesh = without_nulls(json!({
            "rootNamespace": self.maybe(3, &NAMESPACES),
            "trustDomain": self.maybe(3, &["example.org"]),
            "discoverySelectors": self.sometimes(4, |this| this.list(Self::namespace_selector)),
        }));
        let map = self.envelope("v1", "ConfigMap", Some(NAMESPACES[0]), "istio");
        merged(map, json!({"data": {"mesh": mesh.to_string()}}))
    }

    pub(crate) fn node(&mut self) -> Value {
        let labels = json!({
            "topology.kubernetes.io/region": self.maybe(2, &["north", "south"]),
            "topology.kubernetes.io/zone": self.maybe(2, &["one", "two"]),
            "topology.istio.io/subzone": self.maybe(4, &["rack"]),
        });
        let name = self.pick(&NODES);
        merged(self.envelope("v1", "Node", None, name), json!({"metadata": {"labels": labels}}))
    }

    pub(crate) fn pod(&mut self) -> Value {
        let named = self.few(&PORT_NAMES).into_iter().zip(self.few(&TARGET_PORTS));
        let ports = named.map(|(name, port)| json!({"name": name, "containerPort": port}));
        let address = self.pick(&ADDRESSES);
        let mut addresses = vec![json!({"ip": address})];
        addresses.extend(self.one_in(6).then(|| json!({"ip": "fd00::1"})));
        let status = json!({
            "phase": self.maybe(6, &["Pending", "Succeeded", "Failed"]).as_str().unwrap_or("Running"),
            "podIP": address,
            "podIPs": addresses,
            "conditions": [{"type": "Ready", "status": self.pick(&["True", "True", "False"])}],
        });
        let fields = json!({
            "metadata": {
                "labels": self.workload_labels(),
                "annotations": self.workload_annotations(),
                "generateName": self.maybe(2, &["pod-"]),
                "ownerReferences": self.sometimes(2, |this| json!([this.owner()])),
            },
            "spec": {
                "serviceAccountName": self.pick(&ACCOUNTS),
                "nodeName": self.pick(&NODES),
                "hostNetwork": self.maybe(8, &[true]),
                "containers": [{"name": "app", "image": "app", "ports": Value::from_iter(ports)}],
            },
            "status": (!self.one_in(10)).then_some(status),
        });
        let pod = self.namespaced("v1", "Pod", fields);
        let [_, namespace, name] = identity(&pod);
        merged(pod, json!({"metadata": {"uid": pod_uid(&namespace, &name)}}))
    }

    fn owner(&mut self) -> Value {
        let (version, kind, name) = self.pick(&[
            ("apps/v1", "ReplicaSet", "web-5d8f"),
            ("apps/v1", "StatefulSet", "ledger"),
            ("batch/v1", "Job", "report-29000000"),
        ]);
        json!({"apiVersion": version, "kind": kind, "name": name, "uid": name, "controller": true})
    }

    pub(crate) fn service(&mut self) -> Value {
        let named = self.few(&PORT_NAMES).into_iter().zip(self.few(&[80, 443, 3306]));
        let ports = Value::from_iter(named.map(|(name, port)| {
            json!({
                "name": name,
                "port": port,
                "protocol": self.maybe(8, &["UDP"]),
                "targetPort": self.maybe(2, &[json!(8080), json!("http"), json!("db")]),
                "appProtocol": self.maybe(5, &["http2", "tls", "kubernetes.io/h2c", "other"]),
            })
        }));
        let fields = json!({"metadata": self.routing_metadata(), "spec": {"ports": ports}});
        let service = self.namespaced("v1", "Service", fields);
        let spec = if self.one_in(10) {
            json!({"type": "ExternalName", "externalName": "far.example.com"})
        } else {
            // The API server gives no address to two Services.
            let [_, namespace, name] = identity(&service).map(|part| part.as_bytes()[0]);
            let address = format!("10.96.{namespace}.{name}");
            json!({
                "clusterIP": if self.one_in(5) { "None" } else { &address },
                "selector": (!self.one_in(4)).then(|| self.selector()),
                "internalTrafficPolicy": self.maybe(8, &["Local"]),
                "trafficDistribution": self.maybe(6, &["PreferClose"]),
                "publishNotReadyAddresses": self.maybe(6, &[true]),
            })
        };
        merged(service, json!({"spec": spec}))
    }

    pub(crate) fn endpoint_slice(&mut self) -> Value {
        let ports = self.few(&PORT_NAMES).into_iter();
        let ports = ports.map(|name| json!({"name": name, "port": self.pick(&TARGET_PORTS)}));
        let fields = json!({
            "ports": Value::from_iter(ports),
            "addressType": "IPv4",
            "metadata": {"labels": {"kubernetes.io/service-name": self.pick(&NAMES)}},
        });
        let slice = self.namespaced("discovery.k8s.io/v1", "EndpointSlice", fields);
        let [_, namespace, _] = identity(&slice);
        let endpoints = self.list(|this| {
            let name = this.pick(&NAMES);
            let uid = pod_uid(&namespace, name);
            let pod = json!({"kind": "Pod", "namespace": namespace, "name": name, "uid": uid});
            json!({
                "addresses": [this.pick(&ADDRESSES)],
                "conditions": {"ready": this.maybe(2, &[true, false])},
                "targetRef": this.maybe(2, &[pod]),
            })
        });
        merged(slice, json!({"endpoints": endpoints}))
    }
}
