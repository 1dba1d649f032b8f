//! A pipeline that is fed YAML, and the objects that tests are made of.

use mizzen_api::{Installation, Record, Severity, Update, yaml};
use mizzen_mesh::Settings;
use mizzen_source::files::Files;
use mizzen_translate::Pipeline;
use mizzen_wire::istio::workload::{Address, Service, Workload, address};

use crate::history::record;

pub(crate) const ROOT: &str = "istio-system";
pub(crate) const WEB: &str = "selector: {matchLabels: {app: web}}";

pub(crate) struct Mesh(pub(crate) Pipeline);

impl Mesh {
    pub(crate) fn of(documents: &[&str]) -> Self {
        let mut pipeline = Pipeline::new(&Settings::default());
        let file = documents.join("\n---\n");
        pipeline.apply(Files::parse(Installation::default(), "mesh.yaml", file.as_bytes()));
        Self(pipeline)
    }

    /// Creates or replaces an object, and gives the names of the addresses that changed.
    pub(crate) fn put(&mut self, document: &str) -> Vec<String> {
        self.change(parsed(document))
    }

    pub(crate) fn delete(&mut self, document: &str) -> Vec<String> {
        self.change(Record::absent(parsed(document).name))
    }

    fn change(&mut self, record: Record) -> Vec<String> {
        let addresses = self.0.ztunnel.addresses;
        let commit = self.0.apply([Update::Changed(record)]);
        commit.changes(addresses).map(|change| change.key.into()).collect()
    }

    fn address(&self, name: &str) -> Option<address::Type> {
        let resource = self.0.graph.view().get(self.0.ztunnel.addresses, &name.into())?;
        resource.decode::<Address>().unwrap().r#type
    }

    pub(crate) fn workload(&self, uid: &str) -> Option<Workload> {
        let address::Type::Workload(workload) = self.address(uid)? else { return None };
        Some(workload)
    }

    pub(crate) fn service(&self, name: &str) -> Option<Service> {
        let address::Type::Service(service) = self.address(name)? else { return None };
        Some(service)
    }

    pub(crate) fn departs(&self) -> bool {
        self.0.graph.diagnostics().any(|diagnostic| diagnostic.departs)
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.0.graph.diagnostics().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}

pub(crate) fn parsed(document: &str) -> Record {
    record(&yaml::parse(document).unwrap())
}

/// `path` is `namespace/name`. `metadata` and `fields` are the insides of flow maps.
pub(crate) fn object(
    version: &str,
    kind: &str,
    path: &str,
    metadata: &str,
    fields: &str,
) -> String {
    let (namespace, name) = path.split_once('/').unwrap();
    let metadata = format!("metadata: {{name: {name}, namespace: {namespace}, {metadata}}}");
    format!("{{apiVersion: {version}, kind: {kind}, {metadata}, {fields}}}")
}

pub(crate) fn pod_uid(path: &str) -> String {
    format!("Kubernetes//Pod/{path}")
}

pub(crate) fn pod(path: &str, labels: &str) -> String {
    object("v1", "Pod", path, &format!("labels: {{{labels}}}"), "status: {podIP: 10.0.0.1}")
}

pub(crate) fn service(path: &str, app: &str) -> String {
    let ports = "[{name: http, port: 80, targetPort: 8080}, {name: admin, port: 81}]";
    object(
        "v1",
        "Service",
        path,
        "",
        &format!("spec: {{selector: {{app: {app}}}, ports: {ports}}}"),
    )
}

pub(crate) fn slice(path: &str, service: &str, endpoints: &str) -> String {
    let labels = format!("labels: {{kubernetes.io/service-name: {service}}}");
    let fields =
        format!("addressType: IPv4, ports: [{{name: http, port: 8080}}], endpoints: [{endpoints}]");
    object("discovery.k8s.io/v1", "EndpointSlice", path, &labels, &fields)
}

pub(crate) fn policy(path: &str, spec: &str) -> String {
    object("security.istio.io/v1", "AuthorizationPolicy", path, "", &format!("spec: {{{spec}}}"))
}

pub(crate) fn peer_authentication(path: &str, spec: &str) -> String {
    object("security.istio.io/v1", "PeerAuthentication", path, "", &format!("spec: {{{spec}}}"))
}

pub(crate) fn mesh_config(mesh: &str) -> String {
    object("v1", "ConfigMap", "istio-system/istio", "", &format!("data: {{mesh: '{mesh}'}}"))
}
