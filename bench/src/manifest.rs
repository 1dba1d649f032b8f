//! A mesh as the Kubernetes objects that a cluster would hold.

mod extensions;
mod gateway;
mod injection;
mod managed_fields;
mod networking;
mod pod;
mod policy;
mod review;
mod service;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128_with_seed;

pub(crate) use self::pod::pod;
pub(crate) use self::review::review;
use crate::mesh::{Mesh, REGION, ROOT_NAMESPACE, Subject};

const CREATED: &str = "2026-01-05T09:30:00Z";

/// For a deleted pod, this is its last state.
pub(crate) fn object(mesh: &Mesh, subject: Subject, cluster: usize) -> Value {
    let mut object = match subject {
        Subject::Namespace(id) => namespace(mesh, &mesh.namespaces[id]),
        Subject::Node(id) => node(mesh, id),
        Subject::Account { app } => {
            let app = &mesh.apps[app];
            let metadata = json!({"name": app.name, "namespace": app.namespace});
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
        }
        Subject::Pod(id) => pod(mesh, &mesh.pods[id]),
        Subject::Service(id) => service::service(mesh, &mesh.services[id], cluster),
        Subject::Slice { service, slice, cluster } => service::slice(mesh, service, slice, cluster),
        Subject::Policy(id) => policy::authorization(mesh, &mesh.policies[id]),
        Subject::MeshConfig => service::scopes(),
        Subject::MeshMtls => policy::mesh_mtls(mesh),
        Subject::Route { service } => networking::route(mesh, &mesh.services[service]),
        Subject::Rule { service } => networking::rule(mesh, &mesh.services[service]),
        Subject::Scope { namespace } => networking::scope(mesh, &mesh.namespaces[namespace]),
        Subject::MeshPatches => extensions::envoy_filter(),
        Subject::MeshTelemetry => extensions::telemetry(),
        Subject::Gateway => gateway::gateway(),
        Subject::GatewayRoute(id) => gateway::route(mesh, id),
    };
    managed_fields::record(&mut object);
    object["metadata"]["uid"] = uid(mesh, subject).into();
    object["metadata"]["creationTimestamp"] = CREATED.into();
    object
}

/// As `kubectl get` prints it.
pub(crate) fn as_saved(mut object: Value) -> Value {
    object["metadata"].as_object_mut().and_then(|fields| fields.remove("managedFields"));
    object
}

pub(crate) fn objects(mesh: &Mesh, cluster: usize) -> impl Iterator<Item = Value> {
    let held = mesh.subjects().filter(move |&subject| mesh.homes(subject).contains(&cluster));
    held.map(move |subject| object(mesh, subject, cluster))
}

/// Thirty-two hexadecimal digits that depend only on the seed and on `of`.
fn digits(mesh: &Mesh, of: impl std::fmt::Debug) -> String {
    format!("{:032x}", xxh3_128_with_seed(format!("{of:?}").as_bytes(), mesh.seed))
}

fn uid(mesh: &Mesh, of: impl std::fmt::Debug) -> String {
    let digits = digits(mesh, of);
    [&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-")
}

fn owned_by(api_version: &str, kind: &str, name: &str, uid: String) -> Value {
    json!([{
        "apiVersion": api_version, "kind": kind, "name": name, "uid": uid,
        "controller": true, "blockOwnerDeletion": true,
    }])
}

fn namespace(mesh: &Mesh, name: &str) -> Value {
    let mut labels = json!({"kubernetes.io/metadata.name": name});
    match name {
        ROOT_NAMESPACE => {}
        _ if mesh.has_gateway => {}
        _ if mesh.is_ambient() => labels["istio.io/dataplane-mode"] = "ambient".into(),
        _ => labels["istio-injection"] = "enabled".into(),
    }
    json!({
        "apiVersion": "v1", "kind": "Namespace",
        "metadata": {"name": name, "labels": labels},
        "spec": {"finalizers": ["kubernetes"]},
        "status": {"phase": "Active"},
    })
}

fn node(mesh: &Mesh, id: usize) -> Value {
    let node = &mesh.nodes[id];
    let capacity = json!({"cpu": "32", "memory": "131072Mi", "pods": "250"});
    let images = mesh
        .apps
        .iter()
        .cycle()
        .skip(id)
        .take(30)
        .map(|app| json!({"names": [pod::image_id(mesh, &app.name)], "sizeBytes": 84_000_000}));
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {
            "name": node.name,
            "labels": {
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/hostname": node.name,
                "kubernetes.io/os": "linux",
                "topology.kubernetes.io/region": REGION,
                "topology.kubernetes.io/zone": node.zone,
            },
        },
        "spec": {},
        "status": {
            "addresses": [{"type": "InternalIP", "address": node.ip}],
            "capacity": capacity, "allocatable": capacity,
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": CREATED}],
            "images": images.collect::<Value>(),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mesh::ChangeKind;
    use crate::workload::tests::scoped_mesh;

    #[test]
    fn the_seed_alone_decides_the_objects_and_their_changes() {
        let after_changes = |seed| {
            let mut mesh = scoped_mesh(seed);
            for &kind in <ChangeKind as clap::ValueEnum>::value_variants() {
                mesh.change(kind).unwrap();
            }
            objects(&mesh, 0).collect::<Vec<_>>()
        };
        assert!(after_changes(1) == after_changes(1));
        assert!(after_changes(1) != after_changes(2));
    }

    #[test]
    fn a_change_names_every_object_that_it_alters() {
        let mut mesh = scoped_mesh(1);
        for &kind in <ChangeKind as clap::ValueEnum>::value_variants().iter().cycle().take(15) {
            let before = mesh.clone();
            let written = mesh.change(kind).unwrap();
            for subject in mesh.subjects().filter(|subject| !written.contains(subject)) {
                assert!(
                    object(&before, subject, 0) == object(&mesh, subject, 0),
                    "{kind:?} {subject:?}"
                );
            }
        }
    }
}
