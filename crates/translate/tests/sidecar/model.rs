//! Which services and endpoints a proxy is told of, and what it is taken to be.

mod assignments;
mod clusters;
mod compatibility;
mod destination_rules;
mod east_west;
mod endpoints;
mod gateway_api;
mod grpc;
mod inbound_listeners;
mod ingress;
mod known_faults;
mod networks;
mod nodes;
mod outbound_listeners;
mod patches;
mod plugins;
mod quirks;
mod rejectable;
mod reporting;
mod routers;
mod routes;
mod scopes;
mod secrets;
mod telemetry;
mod waypoints;
mod work;

use std::collections::BTreeMap;

use mizzen_api::{Installation, Record, Update};
use mizzen_mesh::Settings;
use mizzen_mesh::proxies::{Proxy, ProxyClaims};
use mizzen_source::files::Files;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use mizzen_wire::{json, type_url};
use serde_json::{Value, json};

/// A mesh with one proxy connected.
struct World(Pipeline);

/// How often each transform ran.
type Runs = BTreeMap<&'static str, usize>;

impl World {
    fn new(documents: &[&str]) -> Self {
        Self::with(&Settings::default(), claims(json!({ "DNS_CAPTURE": "true" })), documents)
    }

    fn with(settings: &Settings, claims: ProxyClaims, documents: &[&str]) -> Self {
        let mut pipeline = Pipeline::new(settings);
        pipeline
            .apply_with_proxies(updates(&documents.join("\n---\n")), [(0, Some(claims.into()))]);
        Self(pipeline)
    }

    fn put(&mut self, document: &str) -> Runs {
        self.0.apply(records(document).map(Update::Changed)).runs().collect()
    }

    fn delete(&mut self, document: &str) {
        self.0.apply(records(document).map(|record| Update::Changed(Record::absent(record.name))));
    }

    fn proxy(&self) -> &Proxy {
        self.0.graph.view().get(self.0.mesh.proxies.all, &0).unwrap()
    }

    /// In proto-JSON, by name.
    fn sent(&self, wanted: &str) -> BTreeMap<String, Value> {
        let types = self.0.envoy.sent(&self.0.graph.view(), 0);
        let resources = types.into_iter().filter(|(url, _)| *url == wanted).flat_map(|it| it.1);
        let decoded =
            resources.map(|it| (it.name().into(), json::from_encoded(wanted, &it.body()).unwrap()));
        decoded.collect()
    }

    /// Each as `address:port`, in order.
    fn endpoints(&self, cluster: &str) -> Vec<String> {
        let inline = || self.sent(type_url::CLUSTER)[cluster]["loadAssignment"].clone();
        let assignment = self.sent(type_url::ASSIGNMENT).remove(cluster).unwrap_or_else(inline);
        let endpoints = list(&assignment["endpoints"]).flat_map(|it| list(&it["lbEndpoints"]));
        let mut addresses = Vec::from_iter(endpoints.map(|endpoint| {
            let socket = &endpoint["endpoint"]["address"]["socketAddress"];
            format!("{}:{}", socket["address"].as_str().unwrap(), socket["portValue"])
        }));
        addresses.sort();
        addresses
    }

    fn resolve(&self, host: &str) -> Value {
        self.sent(type_url::NAME_TABLE)[""]["table"][host]["ips"].clone()
    }

    fn departs(&self) -> bool {
        self.0.graph.diagnostics().any(|diagnostic| diagnostic.departs)
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn updates(file: &str) -> Vec<Update> {
    Files::parse(Installation::default(), "mesh.yaml", file.as_bytes())
}

fn records(document: &str) -> impl Iterator<Item = Record> {
    updates(document).into_iter().flat_map(|update| match update {
        Update::Changed(record) => vec![record],
        Update::Listed { records, .. } => records,
        _ => Vec::new(),
    })
}

/// Those of `shop/client` at 10.0.0.9.
fn claims(mut metadata: Value) -> ProxyClaims {
    metadata["CLUSTER_ID"] = "Kubernetes".into();
    let id = "sidecar~10.0.0.9~client.shop~shop.svc.cluster.local";
    node::claims(&json::parse(&json!({ "id": id, "metadata": metadata })).unwrap()).unwrap()
}

/// `path` is `namespace/name`. `metadata` and `fields` are the insides of flow maps.
fn object(version: &str, kind: &str, path: &str, metadata: &str, fields: &str) -> String {
    let (namespace, name) = path.split_once('/').unwrap();
    let metadata = format!("metadata: {{name: {name}, namespace: {namespace}, {metadata}}}");
    format!("{{apiVersion: {version}, kind: {kind}, {metadata}, {fields}}}")
}

fn istio(kind: &str, path: &str, spec: &str) -> String {
    object("networking.istio.io/v1", kind, path, "", &format!("spec: {{{spec}}}"))
}

fn pod(path: &str, labels: &str, address: &str) -> String {
    let status =
        format!("status: {{podIP: {address}, conditions: [{{type: Ready, status: 'True'}}]}}");
    object("v1", "Pod", path, &format!("labels: {{{labels}}}"), &status)
}

/// It selects `app: NAME`.
fn service(path: &str, address: &str) -> String {
    let (_, name) = path.split_once('/').unwrap();
    let ports = "[{name: http, port: 80, targetPort: 8080}, {name: tcp, port: 81}]";
    let spec = format!("spec: {{clusterIP: {address}, selector: {{app: {name}}}, ports: {ports}}}");
    object("v1", "Service", path, "", &spec)
}

fn slice(path: &str, service: &str, port_name: &str, endpoints: &str) -> String {
    let labels = format!("labels: {{kubernetes.io/service-name: {service}}}");
    let ports = format!("[{{name: {port_name}, port: 8080}}]");
    let fields = format!("addressType: IPv4, ports: {ports}, endpoints: [{endpoints}]");
    object("discovery.k8s.io/v1", "EndpointSlice", path, &labels, &fields)
}
