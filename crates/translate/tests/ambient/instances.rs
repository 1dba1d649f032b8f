//! Finding the objects behind a resource.

use mizzen_api::ObjectKey;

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
