//! Finding service instances, and the objects behind a resource.

use mizzen_api::ObjectKey;
use mizzen_mesh::instances::Instance;
use mizzen_mesh::services::ServiceKey;

use crate::support::{Mesh, WEB, pod, pod_uid, policy, service};

fn shop() -> Mesh {
    Mesh::of(&[
        &pod("shop/web-1", "app: web"),
        &pod("shop/web-2", "app: web").replace("10.0.0.1", "10.0.0.2"),
        &pod("shop/api-1", "app: api").replace("10.0.0.1", "10.0.0.3"),
        &service("shop/web", "web"),
        &service("shop/api", "api"),
        &policy("shop/for-web", WEB),
        &policy("shop/for-api", &WEB.replace("web", "api")),
    ])
}

fn described(instances: Vec<Instance<'_>>) -> Vec<String> {
    let describe = |Instance { workload, ports, .. }: Instance<'_>| {
        format!("{} {}>{}", workload.name, ports.service_port, ports.target_port)
    };
    instances.into_iter().map(describe).collect()
}

#[test]
fn instances_are_found_by_service_port_by_address_and_by_workload() {
    let mut mesh = shop();
    let (instances, uid) = (mesh.0.mesh.instances, pod_uid("shop/web-2").into());
    let web =
        ServiceKey { namespace: "shop".into(), hostname: "web.shop.svc.cluster.local".into() };
    let find = |mesh: &Mesh, network: &str| {
        let view = mesh.0.graph.view();
        [
            instances.of_service_port(&view, &web, 80),
            instances.at_address(&view, &network.into(), [10, 0, 0, 2].into()),
            instances.of_workload(&view, &uid),
        ]
        .map(|found| described(found).join(", "))
    };
    let both_ports = "web-2 80>8080, web-2 81>81";
    assert_eq!(find(&mesh, ""), ["web-1 80>8080, web-2 80>8080", both_ports, both_ports]);
    assert_eq!(find(&mesh, "east")[1], "");

    mesh.put(&service("shop/web", "api"));
    assert_eq!(find(&mesh, ""), ["api-1 80>8080", "", ""]);
}

#[test]
fn a_resource_is_traced_to_its_own_pod_service_and_policy() {
    let Mesh(pipeline) = shop();
    let origins = pipeline.graph.origins(pipeline.ztunnel.addresses, &pod_uid("shop/web-2").into());
    let name = |origin: &mizzen_collections::Origin<'_>| {
        format!("{} {}", origin.input, origin.key::<ObjectKey>().unwrap())
    };
    let mut names = Vec::from_iter(origins.iter().map(name));
    names.sort();
    assert_eq!(names, ["AuthorizationPolicy shop/for-web", "Pod shop/web-2", "Service shop/web"]);
}
