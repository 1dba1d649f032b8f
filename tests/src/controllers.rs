//! The objects that Kubernetes' controllers and a node would write.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::Cluster;

/// The node that pods run on unless they say otherwise.
pub const NODE: &str = "node-1";

const TEMPLATE_HASH: &str = "5d8f7c9b64";

/// A running, ready pod in the ambient mesh, labelled `app: NAME`.
#[derive(Clone)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub account: String,
    pub node: String,
    pub address: Ipv4Addr,
}

impl Pod {
    /// Its service account has its name.
    pub fn new(namespace: &str, name: &str, address: impl Into<Ipv4Addr>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            account: name.into(),
            node: NODE.into(),
            address: address.into(),
        }
    }

    pub fn on_node(self, node: &str) -> Self {
        Self { node: node.into(), ..self }
    }

    /// The name of its xDS resource.
    pub fn uid(&self) -> String {
        format!("Kubernetes//Pod/{}/{}", self.namespace, self.name)
    }

    pub fn spiffe_id(&self) -> String {
        format!("spiffe://cluster.local/ns/{}/sa/{}", self.namespace, self.account)
    }

    pub fn object(&self) -> Value {
        self.fill_in(json!({
            "metadata": {"labels": {"app": self.name}},
            "spec": {"containers": [{"name": "app", "image": "app"}]},
        }))
    }

    fn fill_in(&self, mut template: Value) -> Value {
        template["apiVersion"] = json!("v1");
        template["kind"] = json!("Pod");
        template["metadata"]["name"] = json!(self.name);
        template["metadata"]["namespace"] = json!(self.namespace);
        template["metadata"]["annotations"]["ambient.istio.io/redirection"] = json!("enabled");
        template["spec"]["serviceAccountName"] = json!(self.account);
        template["spec"]["nodeName"] = json!(self.node);
        template["status"] = json!({
            "phase": "Running",
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        template
    }
}

impl Cluster {
    /// Applies `objects`, with a pod for each Deployment and an EndpointSlice for each Service.
    /// Pods get the addresses that follow `first_address`. Gives the pods.
    pub async fn deploy(&self, objects: Vec<Value>, first_address: Ipv4Addr) -> Result<Vec<Value>> {
        let mut pods = Vec::new();
        let mut services = Vec::new();
        for (object, address) in objects.into_iter().zip(first_address.to_bits()..) {
            let stored = self.apply_object(object).await?;
            match stored["kind"].as_str() {
                Some("Deployment") => {
                    pods.push(self.apply_object(pod_of(&stored, address)?).await?)
                }
                Some("Service") => services.push(stored),
                _ => {}
            }
        }
        for service in &services {
            self.apply_object(endpoint_slice_of(service, &pods)?).await?;
        }
        Ok(pods)
    }
}

/// A Deployment's one pod.
pub fn pod_of(deployment: &Value, address: u32) -> Result<Value> {
    let replica_set = format!("{}-{TEMPLATE_HASH}", text(deployment, "/metadata/name")?);
    let mut template = deployment["spec"]["template"].clone();
    template["metadata"]["generateName"] = json!(format!("{replica_set}-"));
    template["metadata"]["labels"]["pod-template-hash"] = json!(TEMPLATE_HASH);
    template["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": replica_set,
        "uid": deployment["metadata"]["uid"],
        "controller": true,
    }]);
    let pod = Pod {
        account: text(&template, "/spec/serviceAccountName").unwrap_or("default").into(),
        ..Pod::new(
            text(deployment, "/metadata/namespace")?,
            &format!("{replica_set}-x7k2p"),
            address,
        )
    };
    Ok(pod.fill_in(template))
}

/// The slice of those `pods` that the Service selects.
pub fn endpoint_slice_of(service: &Value, pods: &[Value]) -> Result<Value> {
    let name = text(service, "/metadata/name")?;
    let namespace = text(service, "/metadata/namespace")?;
    let selector = service["spec"]["selector"].as_object();
    let is_selected = |pod: &&Value| {
        let has = |(key, value): (&String, &Value)| pod["metadata"]["labels"][key] == *value;
        pod["metadata"]["namespace"] == namespace && selector.is_some_and(|all| all.iter().all(has))
    };
    let endpoints = pods.iter().filter(is_selected).map(|pod| {
        let metadata = &pod["metadata"];
        json!({
            "addresses": [pod["status"]["podIP"]],
            "conditions": {"ready": true, "serving": true, "terminating": false},
            "nodeName": pod["spec"]["nodeName"],
            "targetRef": {"kind": "Pod", "namespace": namespace, "name": metadata["name"], "uid": metadata["uid"]},
        })
    });
    let ports = service["spec"]["ports"].as_array().into_iter().flatten().map(|port| {
        json!({"name": port["name"], "port": port["targetPort"], "protocol": port["protocol"]})
    });
    Ok(json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": name, "namespace": namespace, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "endpoints": endpoints.collect::<Vec<_>>(),
        "ports": ports.collect::<Vec<_>>(),
    }))
}

fn text<'a>(object: &'a Value, pointer: &str) -> Result<&'a str> {
    object.pointer(pointer).and_then(Value::as_str).with_context(|| format!("no {pointer}"))
}
