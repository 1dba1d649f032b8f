//! The agent's variables. Their order is istiod's, since a variable can refer only to earlier ones.

use mizzen_api::kubernetes::Pod as Injected;
use mizzen_api::mesh_config::InboundMode;
use serde_json::{Value, json};

use crate::annotations::{BOOTSTRAP_OVERRIDE, DATADOG_VARIABLES};
use crate::input::{Input, Owner};
use crate::path::{CLUSTER, NETWORK};
use crate::pod::{CONTAINERS, entries, items, variable};
use crate::{derived, go_json};

pub(super) struct Environment<'a> {
    input: &'a Input<'a>,
    variables: Vec<Value>,
}

impl<'a> Environment<'a> {
    pub(super) fn new(input: &'a Input<'a>) -> Self {
        Self { input, variables: Vec::with_capacity(24) }
    }

    pub(super) fn finish(self) -> Value {
        self.variables.into()
    }

    pub(super) fn set(mut self, name: &str, value: impl Into<String>) -> Self {
        self.variables.push(variable(name, value));
        self
    }

    pub(super) fn unless_empty(self, name: &str, value: &str) -> Self {
        if value.is_empty() { self } else { self.set(name, value) }
    }

    pub(super) fn field(mut self, name: &str, path: &str) -> Self {
        self.variables
            .push(json!({ "name": name, "valueFrom": { "fieldRef": { "fieldPath": path } } }));
        self
    }

    pub(super) fn limit(mut self, name: &str, resource: &str) -> Self {
        self.variables.push(json!({
            "name": name,
            "valueFrom": { "resourceFieldRef": { "resource": resource, "divisor": "1" } },
        }));
        self
    }

    pub(super) fn probe_destination(self) -> Self {
        match self.input.mesh.config.inbound_traffic_policy.mode {
            InboundMode::Localhost => {
                self.set("REWRITE_PROBE_LEGACY_LOCALHOST_DESTINATION", "true")
            }
            InboundMode::Passthrough => self,
        }
    }

    /// Where the CA is, and who asks it.
    pub(super) fn identity(self) -> Self {
        let values = &self.input.config.values;
        let (global, own) = (&values.global, values.control_plane() + ":15012");
        self.set("PILOT_CERT_PROVIDER", &*global.pilot_cert_provider)
            .set("CA_ADDR", global.ca_address.or(&own))
            .field("POD_NAME", "metadata.name")
            .field("POD_NAMESPACE", "metadata.namespace")
            .field("INSTANCE_IP", "status.podIP")
            .field("SERVICE_ACCOUNT", "spec.serviceAccountName")
            .field("HOST_IP", "status.hostIP")
    }

    pub(super) fn settings_and_ports(self) -> Self {
        let Input { pod, proxy, .. } = self.input;
        let ports =
            pod.containers(CONTAINERS).iter().flat_map(|container| items(&container["ports"]));
        let mut list = "[\n".to_owned();
        for (place, port) in ports.enumerate() {
            list.extend([if place == 0 { "    " } else { "    ," }, &go_json::text(port), "\n"]);
        }
        self.set(Injected::CONFIG_VARIABLE, proxy.json() + "\n")
            .set("ISTIO_META_POD_PORTS", list + "]")
    }

    pub(super) fn applications(self) -> Self {
        let names = Vec::from_iter(self.input.applications()).join(",");
        self.set("ISTIO_META_APP_CONTAINERS", names)
    }

    pub(super) fn runtime(self) -> Self {
        let policy = self.input.compliance_policy;
        self.limit("GOMEMLIMIT", "limits.memory")
            .limit("GOMAXPROCS", "limits.cpu")
            .unless_empty("COMPLIANCE_POLICY", policy)
    }

    pub(super) fn cluster_and_node(self) -> Self {
        let cluster = self.input.config.values.global.multi_cluster.cluster_name.or("Kubernetes");
        self.set(CLUSTER, cluster).field("ISTIO_META_NODE_NAME", "spec.nodeName")
    }

    pub(super) fn network_and_workload(self, workload_name: &str) -> Self {
        let network = &self.input.config.values.global.network;
        self.unless_empty(NETWORK, network).workload(workload_name)
    }

    pub(super) fn workload(self, workload_name: &str) -> Self {
        let Owner { api_version, kind, name, namespace } = self.input.owner;
        let namespace = if namespace.is_empty() { "default" } else { namespace };
        let owner = match api_version.is_empty() || name.is_empty() {
            true => String::new(),
            false => {
                let kind = kind.to_lowercase();
                format!("kubernetes://apis/{api_version}/namespaces/{namespace}/{kind}s/{name}")
            }
        };
        self.unless_empty("ISTIO_META_WORKLOAD_NAME", workload_name)
            .unless_empty("ISTIO_META_OWNER", &owner)
    }

    pub(super) fn bootstrap_override(self) -> Self {
        let path = "/etc/istio/custom-bootstrap/custom_bootstrap.json";
        match self.input.pod.annotation(BOOTSTRAP_OVERRIDE) {
            Some(_) => self.set("ISTIO_BOOTSTRAP_OVERRIDE", path),
            None => self,
        }
    }

    pub(super) fn mesh(self) -> Self {
        let Input { config, mesh, .. } = self.input;
        let trust_domain = mesh.config.trust_domain.as_str();
        self.set("ISTIO_META_MESH_ID", config.values.global.mesh_id.or(trust_domain))
            .set("TRUST_DOMAIN", trust_domain)
    }

    pub(super) fn tracing(mut self) -> Self {
        let Input { pod, config, mesh, owner, .. } = self.input;
        let written = pod.annotation(DATADOG_VARIABLES);
        if let Some(json) = written.filter(|_| config.values.global.proxy.tracer == "datadog") {
            for (name, value) in entries(&serde_json::from_str(json).unwrap_or_default()) {
                self = self.set(name, value.as_str().map_or_else(|| value.to_string(), Into::into));
            }
        }
        if !mesh.follows_open_telemetry {
            return self;
        }
        let attributes = derived::open_telemetry_attributes(
            &pod.metadata()["annotations"],
            &pod.metadata()["labels"],
            owner.namespace,
            &pod.spec()[CONTAINERS],
        );
        self.unless_empty("OTEL_RESOURCE_ATTRIBUTES", &attributes)
    }

    pub(super) fn proxy_metadata(self) -> Self {
        let variables = self.input.proxy.variables();
        variables.fold(self, |environment, (name, value)| environment.set(name, value))
    }
}
