//! What an injected sidecar or a gateway says of itself, and what it asks for.

mod expected;
mod gist;
mod slim;

use anyhow::Result;
use bytes::Bytes;
use mizzen_wire::envoy::config::core::v3::Node;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER, ROUTE};
use serde_json::{Value, json};

use super::{Expected, ProxyKind, Reading, Subscription, node};
use crate::manifest;
use crate::mesh::{Mesh, Pod, Subject};

pub(crate) struct Envoy;

impl ProxyKind for Envoy {
    fn pods<'m>(&self, mesh: &'m Mesh) -> Vec<&'m Pod> {
        match mesh.has_gateway {
            true => mesh.apps[mesh.node_proxy].pods.iter().map(|&id| &mesh.pods[id]).collect(),
            false => mesh.pods[..mesh.sidecars].iter().collect(),
        }
    }

    fn node(&self, mesh: &Mesh, pod: &Pod) -> Node {
        let app = &mesh.apps[pod.app];
        let object = manifest::pod(mesh, pod);
        let metadata = json!({
            "MESH_ID": "cluster.local",
            "WORKLOAD_NAME": app.workload_name(pod),
            "SERVICE_ACCOUNT": app.name,
            "LABELS": object["metadata"]["labels"],
            "ANNOTATIONS": object["metadata"]["annotations"],
            "POD_PORTS": Value::to_string(&object["spec"]["containers"][0]["ports"]),
            "INTERCEPTION_MODE": "REDIRECT",
            "ENVOY_STATUS_PORT": 15021,
            "ENVOY_PROMETHEUS_PORT": 15090,
            "PROXY_CONFIG": {
                "discoveryAddress": "istiod.istio-system.svc:15012",
                "controlPlaneAuthPolicy": "MUTUAL_TLS",
                "proxyAdminPort": 15000, "statusPort": 15020, "concurrency": 2,
                "drainDuration": "45s", "terminationDrainDuration": "5s",
            },
        });
        node::describe(if mesh.has_gateway { "router" } else { "sidecar" }, mesh, pod, metadata)
    }

    fn types(&self) -> &'static [Subscription] {
        &[
            Subscription { type_url: CLUSTER, named_by: None, follows_warming: false },
            Subscription { type_url: ASSIGNMENT, named_by: Some(CLUSTER), follows_warming: false },
            Subscription { type_url: LISTENER, named_by: None, follows_warming: true },
            Subscription { type_url: ROUTE, named_by: Some(LISTENER), follows_warming: false },
        ]
    }

    fn reports_versions(&self) -> bool {
        true
    }

    fn expected(&self, mesh: &Mesh, subjects: &[Subject]) -> Vec<Expected> {
        expected::resources(mesh, subjects)
    }

    fn read(&self, type_url: &str, name: &str, body: Bytes) -> Result<Reading> {
        gist::read(type_url, name, body)
    }
}
