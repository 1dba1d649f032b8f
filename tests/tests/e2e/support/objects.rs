//! Small objects, by the parts that tests vary.

use std::net::Ipv4Addr;

use anyhow::Result;
use mizzen_testbed::controllers::Pod;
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

pub(crate) fn request_authentication(name: &str, spec: &str) -> Result<Value> {
    object("security.istio.io/v1", "RequestAuthentication", "shop", name, spec)
}

/// The VirtualService of the Service `server`.
pub(crate) fn server_routes(http: &str) -> Result<Value> {
    let spec = format!("{{hosts: [server], http: [{http}]}}");
    object("networking.istio.io/v1", "VirtualService", "shop", "server", &spec)
}

/// An HTTP route that splits traffic between the subsets `v1` and `v2` of `server`.
pub(crate) fn split(v1: u8, v2: u8) -> String {
    let to = |subset, weight| {
        format!("{{destination: {{host: server, subset: {subset}}}, weight: {weight}}}")
    };
    format!("{{route: [{}, {}]}}", to("v1", v1), to("v2", v2))
}

pub(crate) const VERSION_SUBSETS: &str =
    "subsets: [{name: v1, labels: {version: v1}}, {name: v2, labels: {version: v2}}]";

/// The DestinationRule of the Service `server`.
pub(crate) fn server_rule(fields: &str) -> Result<Value> {
    let spec = format!("{{host: server, {fields}}}");
    object("networking.istio.io/v1", "DestinationRule", "shop", "server", &spec)
}

/// A pod in `shop` that has a sidecar. Its service account is `app`.
pub(crate) fn sidecar_pod(app: &str, version: &str, address: Ipv4Addr) -> (Pod, Value) {
    let pod = Pod { account: app.into(), ..Pod::new("shop", &format!("{app}-{version}"), address) };
    let mut object = pod.object();
    object["metadata"]["annotations"] = json!({});
    object["metadata"]["labels"] =
        json!({"app": app, "version": version, "security.istio.io/tlsMode": "istio"});
    (pod, object)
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
