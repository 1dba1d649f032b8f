//! The pages about the mesh itself: its config, its services and its networks.

use std::sync::Arc;

use mizzen_api::kubernetes::Service;
use mizzen_api::names::annotation;
use mizzen_api::networking::ServiceEntry;
use mizzen_api::{Metadata, ObjectKey, Protocol};
use mizzen_collections::{Labels, Text};
use mizzen_mesh::Settings;
use mizzen_mesh::registry::UNSPECIFIED_ADDRESS;
use mizzen_mesh::services::ServiceKey;
use mizzen_translate::Pipeline;
use serde_json::{Map, Value, json};

/// As written, so without the defaults.
pub(super) fn mesh_config(
    Pipeline { graph, mesh, .. }: &Pipeline,
    settings: &Settings,
) -> Map<String, Value> {
    let key = settings.installation.mesh_config_key();
    let map = graph.view().get(mesh.inputs.mesh_configs.collection(), &key);
    map.and_then(|map| map.written.as_object().cloned()).unwrap_or_default()
}

pub(super) fn gateways(Pipeline { graph, mesh, .. }: &Pipeline) -> Value {
    let gateways = graph.view().all(mesh.networks.resolved.all).into_iter().map(|(gateway, ())| {
        let (namespace, account) = gateway.account.clone().unwrap_or_default();
        json!({
            "Network": gateway.network,
            "Cluster": gateway.cluster,
            "Addr": gateway.address,
            "Port": gateway.port,
            "HBONEPort": gateway.hbone_port,
            "ServiceAccount": { "Namespace": namespace, "Name": account },
        })
    });
    gateways.collect()
}

/// The objects themselves, since the registry is built only while an Envoy is connected.
pub(super) struct Services {
    of_kubernetes: Vec<(ObjectKey, Arc<Service>)>,
    entries: Vec<Arc<ServiceEntry>>,
}

impl Services {
    pub(super) fn of(Pipeline { graph, mesh, .. }: &Pipeline) -> Self {
        let view = graph.view();
        let (services, entries) =
            (view.all(mesh.objects.services), view.all(mesh.objects.service_entries));
        Self {
            of_kubernetes: services
                .into_iter()
                .map(|(key, it)| (key.clone(), it.clone()))
                .collect(),
            entries: entries.into_iter().map(|(_, entry)| entry.clone()).collect(),
        }
    }

    /// The fields of istiod's page that Kiali reads.
    pub(super) fn describe(&self, settings: &Settings) -> Vec<Value> {
        let of_kubernetes = self.of_kubernetes.iter().map(|(key, service)| {
            let (metadata, spec) = (&service.metadata, &service.spec);
            let exports = metadata.annotations.get(annotation::EXPORT_TO).into_iter();
            let exports = exports.flat_map(|list| list.split(',')).map(str::trim);
            let mut attributes = attributes("Kubernetes", &key.name, metadata, exports);
            attributes["LabelSelectors"] = object(&spec.selector);
            let mut addresses = Vec::from_iter(spec.addresses().map(|it| it.to_string()));
            if addresses.is_empty() {
                addresses.push(UNSPECIFIED_ADDRESS.to_owned());
            }
            json!({
                "Attributes": attributes,
                "hostname": ServiceKey::of_kubernetes_service(key, &settings.domain_suffix).hostname,
                "ports": Value::from_iter(spec.ports.iter().map(|it| port(&it.name, it.port, it.application_protocol()))),
                "clusterVIPs": { "Addresses": { key.cluster.as_str(): addresses } },
            })
        });
        let of_entries = self.entries.iter().flat_map(|entry| {
            let (metadata, spec) = (&entry.metadata, &entry.spec);
            spec.hosts.iter().map(move |host| {
                json!({
                    "Attributes": attributes("External", host, metadata, spec.export_to.iter().map(Text::as_str)),
                    "hostname": host,
                    "ports": Value::from_iter(spec.ports.iter().map(|it| port(&it.name, it.number, Protocol::parse(&it.protocol)))),
                })
            })
        });
        of_kubernetes.chain(of_entries).collect()
    }
}

fn attributes<'a>(
    registry: &str,
    name: &str,
    metadata: &Metadata,
    exports: impl Iterator<Item = &'a str>,
) -> Value {
    let exports = Map::from_iter(exports.map(|namespace| (namespace.to_owned(), json!({}))));
    json!({
        "ServiceRegistry": registry,
        "Name": name,
        "Namespace": metadata.namespace,
        "Labels": object(&metadata.labels),
        "ExportTo": (!exports.is_empty()).then_some(exports),
    })
}

fn port(name: &str, number: u16, protocol: Protocol) -> Value {
    json!({ "name": name, "port": number, "protocol": protocol.name() })
}

fn object(labels: &Labels) -> Value {
    labels.pairs().iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}
