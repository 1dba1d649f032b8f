//! Small objects, by the parts that tests vary.

use anyhow::Result;
use serde_json::{Value, json};

pub(crate) fn yaml(text: &str) -> Result<Value> {
    Ok(serde_saphyr::from_str(text)?)
}

/// The `istio` ConfigMap, or that of a revision such as `istio-canary`.
pub(crate) fn mesh_config(name: &str, mesh: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": "istio-system"},
        "data": {"mesh": mesh},
    })
}

pub(crate) fn authorization_policy(namespace: &str, name: &str, spec: &str) -> Result<Value> {
    object("security.istio.io/v1", "AuthorizationPolicy", namespace, name, spec)
}

pub(crate) fn peer_authentication(namespace: &str, name: &str, spec: &str) -> Result<Value> {
    object("security.istio.io/v1", "PeerAuthentication", namespace, name, spec)
}

pub(crate) fn service_entry(name: &str, spec: &str) -> Result<Value> {
    object("networking.istio.io/v1", "ServiceEntry", "shop", name, spec)
}

/// A Service in `shop` that sends port 80 to port 8080 of the pods labelled `app: NAME`.
pub(crate) fn service(name: &str, cluster_ip: &str) -> Result<Value> {
    let ports = "[{name: tcp, port: 80, targetPort: 8080}]";
    let spec = format!("{{clusterIP: {cluster_ip}, selector: {{app: {name}}}, ports: {ports}}}");
    object("v1", "Service", "shop", name, &spec)
}

/// The xDS name of a Service in `shop`.
pub(crate) fn service_name(name: &str) -> String {
    format!("shop/{name}.shop.svc.cluster.local")
}

fn object(api_version: &str, kind: &str, namespace: &str, name: &str, spec: &str) -> Result<Value> {
    Ok(json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": yaml(spec)?,
    }))
}
