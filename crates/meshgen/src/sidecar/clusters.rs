//! Meshes of two clusters. The objects of both are in one list, where the remote's carry a mark.

mod networks;

use serde_json::{Value, json};

use super::universe::{self, NETWORKING, service_host};
use super::{SidecarMesh, distinct, entries, pods, proxies, routers, services, text};
use crate::{Generator, identity, merged, timestamp, without_nulls};

/// The ID of the second cluster.
pub const REMOTE: &str = "far";
const LOCAL: &str = "Kubernetes";
const MARK: &str = "example.com/cluster";

/// The remote's addresses, by how the local cluster's begin.
const RANGES: [(&str, &str); 6] = [
    ("10.96.1.", "10.97.1."),
    ("fd96::", "fd97::"),
    ("10.0.0.", "10.1.0."),
    ("10.0.1.", "10.1.1."),
    ("fd00::", "fd10::"),
    ("fd01::", "fd11::"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    OneNetwork,
    TwoNetworks,
}

pub fn is_remote(object: &Value) -> bool {
    object["metadata"]["annotations"][MARK] == REMOTE
}

pub fn in_remote(object: Value) -> Value {
    merged(object, json!({"metadata": {"annotations": {MARK: REMOTE}}}))
}

impl Generator {
    /// Adds a remote cluster to a mesh of sidecars or of routers, with proxies of its own.
    pub fn with_remote(&mut self, mesh: SidecarMesh, layout: Layout) -> SidecarMesh {
        let SidecarMesh { objects: mut local, proxies: mut near } = mesh;
        let has_routers = near.iter().any(|node| text(&node["id"]).starts_with("router"));
        let reuses_addresses = layout == Layout::TwoNetworks && self.one_in(4);
        let mut remote = remote_objects(self, &local, reuses_addresses);

        let mut far = proxies::choose(self, &remote, 2);
        for node in &mut far {
            node["metadata"]["CLUSTER_ID"] = REMOTE.into();
            if has_routers {
                *node = routers::router(self, node.take());
            }
        }
        near.truncate(2);
        let known = local.len();
        local.extend(distinct((0..self.random.usize(..=2)).map(|at| rule(self, at))));
        local.extend(has_routers.then(relay));
        let sides = [(&mut local, &mut near), (&mut remote, &mut far)];
        networks::arrange(self, layout, sides);

        local.extend(remote.into_iter().map(in_remote));
        // Some are older than their twins in the local cluster.
        for (position, object) in local.iter_mut().enumerate().skip(known) {
            let is_old = object["kind"] == "Service" && self.one_in(3);
            object["metadata"]["creationTimestamp"] = match is_old {
                true => format!("2025-01-01T00:{:02}:{:02}Z", position / 60, position % 60).into(),
                false => timestamp(position),
            };
        }
        let objects = local.into_iter().map(without_nulls).collect();
        SidecarMesh { objects, proxies: [near, far].concat() }
    }
}

fn remote_objects(dice: &mut Generator, local: &[Value], reuses_addresses: bool) -> Vec<Value> {
    let of_kind = |kind| local.iter().filter(move |object| object["kind"] == kind);
    // For a ServiceEntry, istiod keeps only one of two workloads of one name, whichever came last.
    let is_ambiguous = |workload: &Value| {
        let selects = |entry: &Value| {
            entry["spec"]["workloadSelector"].is_object()
                && entry["metadata"]["namespace"] == workload["metadata"]["namespace"]
        };
        of_kind("ServiceEntry").any(selects)
            && local.iter().any(|other| identity(other) == identity(workload))
    };
    let mut pods = distinct((0..6).map(|_| pods::pod(dice)));
    let mut entries = distinct((0..dice.random.usize(..=2)).map(|_| entries::workload_entry(dice)));
    pods.retain(|pod| !is_ambiguous(pod));
    entries.retain(|entry| !is_ambiguous(entry));

    let mut services = Vec::from_iter(of_kind("Service").filter(|_| !dice.one_in(3)).cloned());
    services.extend((0..2).map(|_| services::service(dice)));
    let mut workloads = Vec::new();
    for service in distinct(services) {
        workloads.extend(services::slices(dice, &service, &pods));
        workloads.extend((!dice.one_in(15)).then_some(service));
    }
    workloads.extend(pods.into_iter().chain(entries));
    let mut written = Value::from(workloads).to_string();
    for (own, other) in &RANGES[..if reuses_addresses { 2 } else { RANGES.len() }] {
        written = written.replace(own, other);
    }
    let mut objects: Vec<Value> = serde_json::from_str(&written).expect("only digits changed");

    objects.extend(distinct(universe::namespaces(dice)));
    // Its nodes have the local ones' names, and are elsewhere.
    let places = of_kind("Node").cycle().skip(1);
    objects.extend(of_kind("Node").zip(places).map(|(node, other)| {
        let mut node = node.clone();
        node["metadata"]["labels"] = other["metadata"]["labels"].clone();
        node
    }));
    objects.extend(of_kind("ConfigMap").map(|map| {
        let own: Value = serde_json::from_str(text(&map["data"]["mesh"])).unwrap_or_default();
        let domain = if dice.one_in(5) { "far.example".into() } else { own["trustDomain"].clone() };
        let mesh = without_nulls(json!({"trustDomain": domain})).to_string();
        merged(map.clone(), json!({"data": {"mesh": mesh}}))
    }));
    objects
}

/// A DestinationRule that tells clusters and networks apart.
fn rule(dice: &mut Generator, position: usize) -> Value {
    let [cluster, network] = ["cluster", "network"].map(|it| format!("topology.istio.io/{it}"));
    let labels =
        [&*cluster, &network, "topology.kubernetes.io/region", "topology.istio.io/cluster=far"];
    let locality = match dice.random.u8(..4) {
        0 => json!({"distribute": [{"from": "*", "to": {"north/*": 70, "south/*": 30}}]}),
        1 => json!({"failover": [{"from": "north", "to": "south"}]}),
        _ => json!({"failoverPriority": dice.few(&labels)}),
    };
    let host = if dice.one_in(2) { "*.svc.cluster.local".into() } else { service_host(dice) };
    let subsets = [("near", json!({&cluster: LOCAL})), ("far", json!({&cluster: REMOTE}))];
    let subsets = subsets.into_iter().chain([("west", json!({&network: "west"}))]);
    let fields = json!({
        "metadata": {"name": format!("clusters-{position}")},
        "spec": {
            "host": host,
            "subsets": Value::from_iter(subsets.map(|(name, labels)| json!({"name": name, "labels": labels}))),
            "trafficPolicy": {
                "outlierDetection": (!dice.one_in(4)).then(|| json!({"consecutive5xxErrors": 3})),
                "loadBalancer": {"localityLbSetting": locality},
            },
        },
    });
    dice.namespaced(NETWORKING, "DestinationRule", fields)
}

/// Makes every router an east-west gateway.
fn relay() -> Value {
    json!({
        "apiVersion": NETWORKING,
        "kind": "Gateway",
        "metadata": {"name": "cross-network", "namespace": "shop"},
        "spec": {"servers": [{
            "port": {"number": 15444, "name": "tls", "protocol": "TLS"},
            "tls": {"mode": "AUTO_PASSTHROUGH"},
            "hosts": ["*.local"],
        }]},
    })
}
