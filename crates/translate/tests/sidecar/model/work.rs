use super::*;

fn listing(name: &str) -> String {
    format!("{{addresses: [10.0.0.1], targetRef: {{kind: Pod, namespace: shop, name: {name}}}}}")
}

#[test]
fn a_pod_change_reruns_its_own_slice_and_no_scope() {
    let documents = ["web", "cart"].map(|name| {
        let path = format!("shop/{name}");
        let own = [
            service(&path, "10.96.0.1"),
            slice(&path, name, "http", &listing(name)),
            pod(&path, "version: v1", if name == "web" { "10.0.0.1" } else { "10.0.0.2" }),
        ];
        own.join("\n---\n")
    });
    let mut world = World::new(&[&documents[0], &documents[1]]);
    let runs = world.put(&pod("shop/web", "version: v2", "10.0.0.1"));
    assert_eq!(runs["slice endpoints"], 1);
    for untouched in ["scopes", "proxies", "name tables", "service identities"] {
        assert_eq!(runs.get(untouched), None, "{untouched}");
    }
}

#[test]
fn a_scope_does_not_notice_namespaces_that_it_does_not_import() {
    let sidecar = istio("Sidecar", "shop/default", "egress: [{hosts: ['./*', 'bank/*']}]");
    let mut world = World::new(&[&sidecar]);
    assert_eq!(world.put(&service("farm/barn", "10.96.0.1")).get("scopes"), None);
    assert_eq!(world.put(&service("bank/vault", "10.96.0.2"))["scopes"], 1);
}

#[test]
fn the_registry_is_empty_while_no_proxy_is_connected() {
    let mut world = World::new(&[&service("shop/web", "10.96.0.1")]);
    let registered = |world: &World| {
        let host = "web.shop.svc.cluster.local".into();
        world.0.mesh.registry.named(&world.0.graph.view(), &host).len()
    };
    assert_eq!(registered(&world), 1);
    world.0.apply_with_proxies([], [(0, None)]);
    assert_eq!(registered(&world), 0);
}
