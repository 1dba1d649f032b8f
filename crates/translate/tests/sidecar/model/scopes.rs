use super::*;

fn entry(path: &str, day: u8, fields: &str) -> String {
    let created = format!("creationTimestamp: '2024-01-0{day}T00:00:00Z'");
    let spec = format!("spec: {{hosts: [pay.example], {fields}}}");
    object("networking.istio.io/v1", "ServiceEntry", path, &created, &spec)
}

/// Each as `namespace/name` of its object.
fn origins(world: &World) -> Vec<String> {
    let scope = world.0.mesh.scopes.get(&world.0.graph.view(), &world.proxy().scope);
    scope.services.iter().map(|service| service.origin.key.to_string()).collect()
}

#[test]
fn the_older_entry_holds_a_host_until_it_is_deleted() {
    let older = entry("shop/b", 1, "resolution: DNS, ports: [{name: tcp, number: 90}]");
    let mut world = World::new(&[&older]);
    let clusters = world.sent(type_url::CLUSTER);
    world.put(&entry("shop/a", 2, "resolution: NONE, ports: [{name: other, number: 91}]"));
    assert_eq!(world.sent(type_url::CLUSTER), clusters);
    world.delete(&older);
    let clusters = world.sent(type_url::CLUSTER);
    assert!(clusters.contains_key("outbound|91||pay.example"));
    assert!(!clusters.contains_key("outbound|90||pay.example"));
}

#[test]
fn a_bad_address_costs_an_entry_only_that_address() {
    let world = World::new(&[&entry("shop/pay", 1, "addresses: [nowhere, 192.0.2.1/32]")]);
    assert_eq!(world.resolve("pay.example"), json!(["192.0.2.1"]));
}

#[test]
fn an_entry_at_home_beats_an_older_one_elsewhere() {
    let ports = "ports: [{name: tcp, number: 90}]";
    let world = World::new(&[&entry("bank/pay", 1, ports), &entry("shop/pay", 2, ports)]);
    assert_eq!(origins(&world), ["shop/pay"]);
}

#[test]
fn a_route_brings_in_its_destination_unless_that_is_not_exported() {
    let route = "hosts: [web], http: [{route: [{destination: {host: pay.example}}]}]";
    let mut world = World::new(&[
        &istio("Sidecar", "shop/default", "egress: [{hosts: ['./*']}]"),
        &entry("bank/pay", 1, "ports: [{name: http, number: 80}]"),
    ]);
    assert!(origins(&world).is_empty());
    world.put(&istio("VirtualService", "shop/web", route));
    assert_eq!(origins(&world), ["bank/pay"]);
    world.put(&entry("bank/pay", 1, "exportTo: [.], ports: [{name: http, number: 80}]"));
    assert!(origins(&world).is_empty());
}

#[test]
fn aliases_are_followed_to_the_end_and_a_loop_leads_nowhere() {
    let alias = |name: &str, target: &str| {
        let spec =
            format!("spec: {{type: ExternalName, externalName: {target}.shop.svc.cluster.local}}");
        object("v1", "Service", &format!("shop/{name}"), "", &spec)
    };
    let world = World::new(&[
        &service("shop/web", "10.96.0.1"),
        &alias("near", "web"),
        &alias("far", "near"),
        &alias("ping", "pong"),
        &alias("pong", "ping"),
    ]);
    let scope = world.0.mesh.scopes.get(&world.0.graph.view(), &world.proxy().scope);
    let aliases = scope.services.iter().flat_map(|service| &service.aliases);
    assert_eq!(
        Vec::from_iter(aliases.map(|alias| alias.hostname.as_str())),
        ["far.shop.svc.cluster.local", "near.shop.svc.cluster.local"]
    );
}
