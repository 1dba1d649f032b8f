//! What a ztunnel is told of other clusters and networks.

use std::collections::BTreeMap;

use mizzen_api::{Installation, Kind, Record, Update, yaml};
use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;
use serde_json::Value;

use crate::support::{Mesh, mesh_config, object, pod, service};

pub(crate) const LOCAL: &str = "Kubernetes";
const REMOTE: &str = "far";
const WEB: &str = "shop/web.shop.svc.cluster.local";
const DELEGATE: &str =
    "west/SplitHorizonWorkload/istio-system/bridge/192.0.2.1/shop/web.shop.svc.cluster.local";
const BRIDGE: &str = "
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway,
 metadata: {name: bridge, namespace: istio-system, labels: {topology.istio.io/network: west}},
 spec: {gatewayClassName: istio-east-west,
        listeners: [{name: mesh, port: 15008, protocol: HBONE, tls: {mode: Terminate}}]},
 status: {addresses: [{type: IPAddress, value: 192.0.2.1}]}}";

pub(crate) fn settings() -> Settings {
    let mut settings =
        Settings { ambient: true, ambient_multi_network: true, ..Settings::default() };
    (settings.gateway_classes.waypoints, settings.gateway_classes.east_west) = (true, true);
    settings
}

pub(crate) fn record_in(cluster: &str, object: &Value) -> Record {
    let group = object["apiVersion"].as_str().unwrap().split_once('/').unwrap_or_default().0;
    let kind = Kind::find(group, object["kind"].as_str().unwrap()).unwrap();
    let installation = Installation { cluster: cluster.into(), ..Installation::default() };
    Record::from_value(&installation, kind, object)
}

/// Absent for a kind that is not read where the object is.
pub(crate) fn change(record: Record) -> Option<Update> {
    match record.name.key.cluster == LOCAL {
        true => Some(Update::Changed(record)),
        false => Update::Changed(record).of_remote(),
    }
}

fn update(cluster: &str, document: &str) -> Option<Update> {
    change(record_in(cluster, &yaml::parse(document).unwrap()))
}

fn namespace(name: &str, labels: &str) -> String {
    format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: {{{labels}}}}}}}")
}

fn addressed(name: &str, labels: &str, address: &str) -> String {
    let spec = format!(
        "spec: {{clusterIP: {address}, selector: {{app: {name}}}, ports: [{{name: http, port: 80}}]}}"
    );
    object("v1", "Service", &format!("shop/{name}"), &format!("labels: {{{labels}}}"), &spec)
}

fn replica(name: &str, account: &str) -> String {
    let spec = format!("spec: {{serviceAccountName: {account}}}, status:");
    pod(&format!("shop/{name}"), "app: web").replace("status:", &spec)
}

/// The local cluster is on the network `east`. Both have the global service `web`, and the remote
/// one has two pods for it.
fn mesh(settings: &Settings, remote_network: &str) -> Mesh {
    let scopes =
        "{serviceScopeConfigs: [{scope: GLOBAL, servicesSelector: {matchLabels: {global: x}}}]}";
    let mut updates = vec![Update::Cluster { id: REMOTE.into(), is_member: true }];
    updates.extend(update(LOCAL, &mesh_config(scopes)));
    for (cluster, network, address) in
        [(LOCAL, "east", "10.96.0.1"), (REMOTE, remote_network, "10.97.0.1")]
    {
        let system = namespace("istio-system", &format!("topology.istio.io/network: {network}"));
        let documents = [system, namespace("shop", ""), addressed("web", "global: x", address)];
        updates.extend(documents.iter().flat_map(|it| update(cluster, it)));
    }
    let documents = [replica("web-0", "clerk"), replica("web-1", "porter"), BRIDGE.into()];
    updates.extend(documents.iter().flat_map(|it| update(REMOTE, it)));
    let mut pipeline = Pipeline::new(settings);
    pipeline.apply(updates);
    Mesh(pipeline)
}

fn networks_of(mesh: &Mesh, service: &str) -> Vec<String> {
    mesh.service(service).unwrap().addresses.into_iter().map(|it| it.network).collect()
}

#[test]
fn remote_clusters_are_not_read_unless_asked_for() {
    let mesh = mesh(&Settings::default(), "east");
    let sent = mesh.0.graph.view().all(mesh.0.ztunnel.addresses);
    assert_eq!(Vec::from_iter(sent.iter().map(|(name, _)| name.as_str())), [WEB]);
    assert_eq!(networks_of(&mesh, WEB), ["east"]);
}

#[test]
fn on_one_network_remote_pods_back_the_services_that_their_cluster_makes_global() {
    let mut mesh = mesh(&settings(), "east");
    let backs =
        |mesh: &Mesh| mesh.workload("far//Pod/shop/web-0").unwrap().services.contains_key(WEB);
    assert!(backs(&mesh) && mesh.workload(DELEGATE).is_none());
    assert_eq!(networks_of(&mesh, WEB), ["east", "east"]);

    mesh.0.apply(update(REMOTE, &addressed("web", "", "10.97.0.1")));
    assert!(!backs(&mesh));
    assert_eq!(networks_of(&mesh, WEB), ["east"]);
}

#[test]
fn another_networks_pods_are_one_workload_behind_its_gateway() {
    let mut mesh = mesh(&settings(), "west");
    assert!(mesh.workload("far//Pod/shop/web-0").is_none());
    assert_eq!(mesh.workload("NetworkGateway/west/192.0.2.1/0").unwrap().service_account, "bridge");
    let delegate = mesh.workload(DELEGATE).unwrap();
    let web = mesh.service(WEB).unwrap();
    assert_eq!(delegate.capacity.unwrap().value, 2);
    assert_eq!(delegate.network_gateway.unwrap().hbone_mtls_port, 15008);
    assert_eq!(delegate.services[WEB].ports, web.ports);
    assert_eq!(networks_of(&mesh, WEB), ["east", "west"]);
    let identity = |account| format!("spiffe://cluster.local/ns/shop/sa/{account}");
    assert_eq!(web.subject_alt_names, ["clerk", "porter"].map(identity));

    let machine = "spec: {address: 10.2.0.1, network: west, weight: 5, labels: {app: web}}";
    mesh.put(&object("networking.istio.io/v1", "WorkloadEntry", "shop/machine", "", machine));
    // As in istiod, it counts once for each cluster whose Service selects it.
    assert_eq!(mesh.workload(DELEGATE).unwrap().capacity.unwrap().value, 12);

    mesh.put(&addressed("web", "", "10.96.0.1"));
    assert!(mesh.workload(DELEGATE).is_none());
    assert!(mesh.service(WEB).unwrap().subject_alt_names.is_empty());
    assert_eq!(networks_of(&mesh, WEB), ["east"]);
}

#[test]
fn a_service_that_only_a_remote_has_is_sent_if_it_is_global() {
    let mut mesh = mesh(&settings(), "west");
    let documents = [addressed("till", "global: x", "10.97.0.2"), service("shop/safe", "safe")];
    mesh.0.apply(documents.iter().flat_map(|it| update(REMOTE, it)));
    assert_eq!(networks_of(&mesh, "shop/till.shop.svc.cluster.local"), ["west"]);
    assert!(mesh.service("shop/safe.shop.svc.cluster.local").is_none());
}

#[test]
fn one_remote_pod_runs_the_same_few_transforms_in_a_mesh_of_any_size() {
    for (network, expected) in [("east", "far//Pod/shop/another"), ("west", DELEGATE)] {
        let [small, large] = [10, 1000].map(|pods| {
            let Mesh(mut pipeline) = mesh(&settings(), network);
            let documents = (0..pods).flat_map(|number| {
                let service = addressed(&format!("app{number}"), "global: x", "None");
                [service, replica(&format!("more-{number}"), "clerk")]
            });
            pipeline.apply(documents.flat_map(|it| update(REMOTE, &it)));
            let addresses = pipeline.ztunnel.addresses;
            let commit = pipeline.apply(update(REMOTE, &replica("another", "clerk")));
            assert_eq!(
                Vec::from_iter(commit.changes(addresses).map(|it| it.key.as_str())),
                [expected]
            );
            BTreeMap::from_iter(commit.runs())
        });
        assert_eq!(small, large);
    }
}
