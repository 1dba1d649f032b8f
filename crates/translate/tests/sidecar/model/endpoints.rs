use super::*;

const WEB: &str = "outbound|80||web.shop.svc.cluster.local";

#[test]
fn an_address_in_two_slices_appears_once_and_outlives_either() {
    let slices = ["shop/a", "shop/b"].map(|it| slice(it, "web", "http", "{addresses: [10.0.0.1]}"));
    let mut world = World::new(&[&service("shop/web", "10.96.0.1"), &slices[0], &slices[1]]);
    assert_eq!(world.endpoints(WEB), ["10.0.0.1:8080"]);
    world.delete(&slices[0]);
    assert_eq!(world.endpoints(WEB), ["10.0.0.1:8080"]);
}

#[test]
fn an_endpoint_waits_for_the_pod_that_it_names() {
    let listed = "{addresses: [10.0.0.1], targetRef: {kind: Pod, namespace: shop, name: web}}";
    let mut world =
        World::new(&[&service("shop/web", "10.96.0.1"), &slice("shop/a", "web", "http", listed)]);
    assert!(world.endpoints(WEB).is_empty());
    world.put(&pod("shop/web", "app: web", "10.0.0.1"));
    assert_eq!(world.endpoints(WEB), ["10.0.0.1:8080"]);
}

#[test]
fn pods_stand_in_for_slices_only_in_files_that_have_none() {
    let documents = [&*service("shop/web", "10.96.0.1"), &pod("shop/web", "app: web", "10.0.0.1")];
    assert!(World::new(&documents).endpoints(WEB).is_empty());

    let settings = Settings { derives_endpoints: true, ..Settings::default() };
    let mut world = World::with(&settings, claims(json!({})), &documents);
    assert_eq!(world.endpoints(WEB), ["10.0.0.1:8080"]);
    world.put(&slice("shop/a", "web", "http", ""));
    assert!(world.endpoints(WEB).is_empty());
}

#[test]
fn an_entry_with_two_addresses_matches_both_and_lists_each_endpoint_once() {
    let world = World::new(&[&istio(
        "ServiceEntry",
        "shop/pay",
        "hosts: [pay.example], addresses: [192.0.2.1, 192.0.2.2], resolution: STATIC,
         ports: [{name: http, number: 80, protocol: HTTP}], endpoints: [{address: 10.1.0.1}]",
    )]);
    assert_eq!(world.endpoints("outbound|80||pay.example"), ["10.1.0.1:80"]);
    let hosts = &world.sent(type_url::ROUTE)["80"]["virtualHosts"];
    let host = list(hosts).find(|host| host["name"] == "pay.example:80").unwrap();
    for address in ["192.0.2.1", "192.0.2.2"] {
        assert!(list(&host["domains"]).any(|domain| domain == address), "{host}");
    }
    assert!(world.departs());
}

#[test]
fn two_dns_entries_that_share_a_port_name_keep_their_own_ports() {
    let entries = [80, 8080].map(|port| {
        let spec = format!(
            "hosts: [pay.example], resolution: DNS, ports: [{{name: http, number: {port}}}]"
        );
        istio("ServiceEntry", &format!("shop/pay-{port}"), &spec)
    });
    let world = World::new(&[&entries[0], &entries[1]]);
    assert_eq!(world.endpoints("outbound|80||pay.example"), ["pay.example:80"]);
    assert_eq!(world.endpoints("outbound|8080||pay.example"), ["pay.example:8080"]);
}

#[test]
fn a_selected_pod_that_fails_and_loses_its_address_at_once_goes() {
    let spec = "hosts: [pay.example], resolution: STATIC, ports: [{name: http, number: 80}],
                workloadSelector: {labels: {app: pay}}";
    let mut world = World::new(&[
        &istio("ServiceEntry", "shop/pay", spec),
        &pod("shop/p", "app: pay", "10.0.0.1"),
    ]);
    assert_eq!(world.endpoints("outbound|80||pay.example"), ["10.0.0.1:80"]);
    world.put(&object("v1", "Pod", "shop/p", "labels: {app: pay}", "status: {phase: Failed}"));
    assert!(world.endpoints("outbound|80||pay.example").is_empty());
}

#[test]
fn a_checked_workload_entry_counts_once_it_is_healthy() {
    let entry = |status: &str| {
        let checks = "annotations: {proxy.istio.io/health-checks-enabled: 'true'}";
        let fields = format!(
            "spec: {{address: 10.2.0.1, labels: {{app: web}}, ports: {{http: 9000}}}},
             status: {{conditions: [{{type: Healthy, status: '{status}'}}]}}"
        );
        object("networking.istio.io/v1", "WorkloadEntry", "shop/vm", checks, &fields)
    };
    let mut world = World::new(&[&service("shop/web", "10.96.0.1"), &entry("False")]);
    assert!(world.endpoints(WEB).is_empty());
    world.put(&entry("True"));
    assert_eq!(world.endpoints(WEB), ["10.2.0.1:9000"]);
}

#[test]
fn headless_dns_has_every_pod_once_whichever_ports_it_has() {
    let world = World::new(&[
        &service("shop/web", "None"),
        &slice("shop/a", "web", "http", "{addresses: [10.0.0.1]}"),
        &slice("shop/b", "web", "tcp", "{addresses: [10.0.0.1]}, {addresses: [10.0.0.2]}"),
    ]);
    assert_eq!(world.resolve("web.shop.svc.cluster.local"), json!(["10.0.0.1", "10.0.0.2"]));
    assert!(world.departs());
}
