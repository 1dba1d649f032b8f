//! Services and their endpoints, where control planes have gone wrong before.

use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;
use mizzen_wire::istio::workload::Workload;

use crate::support::{Mesh, mesh_config, object, pod, pod_uid, service, slice};

const HOST: &str = "shop/db.example.com";

fn entry(name: &str, year: u16, spec: &str) -> String {
    let created = format!("creationTimestamp: {year}-01-01T00:00:00Z");
    let spec = format!("spec: {{hosts: [db.example.com], resolution: STATIC, {spec}}}");
    object("networking.istio.io/v1", "ServiceEntry", &format!("shop/{name}"), &created, &spec)
}

#[test]
fn the_older_of_two_entries_for_a_host_wins_until_it_is_deleted() {
    let older = entry("z", 2020, "addresses: [192.0.2.1]");
    let newer = entry("a", 2021, "addresses: [192.0.2.2], endpoints: [{address: 10.0.0.2}]");
    let addresses = |mesh: &Mesh| {
        Vec::from_iter(mesh.service(HOST).unwrap().addresses.iter().map(|vip| vip.address[3]))
    };
    let mut mesh = Mesh::of(&[&older]);
    assert!(mesh.put(&newer).is_empty());
    assert_eq!(addresses(&mesh), [1]);
    assert_eq!(mesh.delete(&older).len(), 2, "the service and the newer one's endpoint");
    assert_eq!(addresses(&mesh), [2]);
}

#[test]
fn an_inline_endpoint_does_not_inherit_the_network_of_the_one_before() {
    let endpoints = "endpoints: [{address: 10.0.0.1, network: east}, {address: 10.0.0.2}]";
    let mesh = Mesh::of(&[&entry("db", 2020, endpoints)]);
    let network = |number| {
        let uid = format!("Kubernetes/networking.istio.io/ServiceEntry/shop/db/10.0.0.{number}");
        mesh.workload(&uid).unwrap().network
    };
    assert_eq!([1, 2].map(network), ["east", ""]);
    assert!(mesh.departs());
}

#[test]
fn a_pod_that_fails_and_loses_its_address_in_one_update_goes() {
    let running = pod("shop/web", "app: web");
    let mut mesh = Mesh::of(&[&running, &service("shop/web", "web")]);
    let changed = mesh.put(&running.replace("podIP: 10.0.0.1", "phase: Failed"));
    assert_eq!(changed, [pod_uid("shop/web")]);
    assert_eq!(mesh.workload(&pod_uid("shop/web")), None);
}

#[test]
fn a_pod_in_two_slices_is_a_member_once_and_until_both_are_gone() {
    let endpoint = "{addresses: [10.0.0.1], targetRef: {kind: Pod, namespace: shop, name: web}}";
    let [first, second] = ["shop/one", "shop/two"].map(|path| slice(path, "web", endpoint));
    let mut mesh = Mesh::of(&[&pod("shop/web", ""), &service("shop/web", "none"), &first, &second]);
    let memberships = |mesh: &Mesh| mesh.workload(&pod_uid("shop/web")).unwrap().services.len();
    assert_eq!(memberships(&mesh), 1);
    assert!(mesh.delete(&first).is_empty());
    mesh.delete(&second);
    assert_eq!(memberships(&mesh), 0);
}

#[test]
fn the_network_label_counts_on_a_system_namespace_that_is_not_discovered() {
    let namespace = |name, labels| object("v1", "Namespace", name, labels, "");
    let mesh = Mesh::of(&[
        &mesh_config("discoverySelectors: [{matchLabels: {team: red}}]"),
        &namespace("x/istio-system", "labels: {topology.istio.io/network: east}"),
        &namespace("x/shop", "labels: {team: red}"),
        &pod("shop/web", ""),
    ]);
    assert_eq!(mesh.workload(&pod_uid("shop/web")).unwrap().network, "east");
}

#[test]
fn a_failed_pod_of_a_waypoint_is_not_admitted() {
    let fields =
        "spec: {gatewayClassName: istio-waypoint}, status: {addresses: [{value: 10.1.1.1}]}";
    let gateway = object("gateway.networking.k8s.io/v1", "Gateway", "shop/gate", "", fields);
    let running = pod("shop/gate", "gateway.networking.k8s.io/gateway-name: gate");
    let mut mesh = Mesh(Pipeline::new(&Settings { allow_waypoints: true, ..Settings::default() }));
    mesh.put(&gateway);
    let policies_with = |pod: String| {
        mesh.put(&pod);
        mesh.0.graph.view().all(mesh.0.ztunnel.authorizations).len()
    };
    let failed = running.replace("podIP", "phase: Failed, podIP");
    assert_eq!([running, failed].map(policies_with), [1, 0]);
}

#[test]
fn the_bare_workload_type_holds_the_same_message_as_the_address() {
    let mesh = Mesh::of(&[&pod("shop/web", "app: web"), &service("shop/web", "web")]);
    let bare = mesh.0.graph.view().all(mesh.0.ztunnel.workloads);
    let bare = Vec::from_iter(bare.iter().map(|(_, bare)| bare.decode::<Workload>().ok()));
    assert_eq!(bare, [mesh.workload(&pod_uid("shop/web"))]);
}
