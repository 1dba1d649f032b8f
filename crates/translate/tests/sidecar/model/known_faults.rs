//! Faults that control planes are known to have had, with the sidecar's side of each.

use super::*;

const ALL_TYPES: [&str; 5] = [
    type_url::CLUSTER,
    type_url::ASSIGNMENT,
    type_url::LISTENER,
    type_url::ROUTE,
    type_url::NAME_TABLE,
];

fn everything(world: &World) -> String {
    json!(ALL_TYPES.map(|url| world.sent(url))).to_string()
}

fn security(kind: &str, path: &str, spec: &str) -> String {
    object("security.istio.io/v1", kind, path, "", &format!("spec: {{{spec}}}"))
}

/// A TCP entry that was created on this day.
fn entry(path: &str, day: u8, host: &str, address: &str) -> String {
    let created = format!("creationTimestamp: '2024-01-0{day}T00:00:00Z'");
    let ports = "ports: [{name: tcp, number: 90, protocol: TCP}]";
    let spec = format!("spec: {{hosts: [{host}], addresses: [{address}], {ports}}}");
    object("networking.istio.io/v1", "ServiceEntry", path, &created, &spec)
}

#[test]
fn a_newer_entry_takes_over_a_host_and_the_older_ones_address_goes() {
    let older = entry("shop/b", 1, "pay.example", "192.0.2.1");
    let mut world = World::new(&[&older]);
    let clusters = world.sent(type_url::CLUSTER);
    world.put(&entry("shop/a", 2, "pay.example", "192.0.2.2"));
    assert_eq!(world.sent(type_url::CLUSTER), clusters);
    // Unlike ztunnel, a sidecar takes the addresses of both, as under istiod.
    assert_eq!(world.resolve("pay.example"), json!(["192.0.2.1", "192.0.2.2"]));
    world.delete(&older);
    assert!(world.sent(type_url::LISTENER).contains_key("192.0.2.2_90"));
    assert!(!everything(&world).contains("192.0.2.1"));
}

#[test]
fn a_datadog_tracer_is_left_out_while_the_proxy_lacks_its_cluster() {
    let mesh = "{defaultProviders: {tracing: [dog]},
                 extensionProviders: [{name: dog, datadog: {service: dog.example, port: 90}}]}";
    let config =
        object("v1", "ConfigMap", "istio-system/istio", "", &format!("data: {{mesh: '{mesh}'}}"));
    let mut world = World::new(&[&config, &entry("watch/dog", 1, "dog.example", "192.0.2.1")]);
    let narrow = istio("Sidecar", "shop/default", "egress: [{hosts: ['./*']}]");
    let traces_and_warns = |world: &World| {
        let warns = world.0.graph.diagnostics().any(|it| it.message.contains("trace nothing"));
        (everything(world).contains("envoy.tracers.datadog"), warns)
    };
    assert_eq!(traces_and_warns(&world), (true, false));
    world.put(&narrow);
    assert_eq!(traces_and_warns(&world), (false, true));
    world.delete(&narrow);
    assert_eq!(traces_and_warns(&world), (true, false));
}

#[test]
fn a_dynamic_cluster_with_http_options_takes_its_names_from_requests_even_in_plaintext() {
    let spec = "hosts: ['*.example.com'], resolution: DYNAMIC_DNS,
                ports: [{name: h1, number: 80, protocol: HTTP}, {name: h2, number: 81, protocol: HTTP2}]";
    let clusters = World::new(&[&istio("ServiceEntry", "shop/any", spec)]).sent(type_url::CLUSTER);
    let options = |port: u16| {
        let cluster = &clusters[&format!("outbound|{port}||*.example.com")];
        &cluster["typedExtensionProtocolOptions"]["envoy.extensions.upstreams.http.v3.HttpProtocolOptions"]
    };
    assert!(options(80).is_null());
    let names = json!({ "autoSni": true, "autoSanValidation": true });
    assert_eq!(options(81)["upstreamHttpProtocolOptions"], names);
}

#[test]
fn of_two_owners_of_one_address_the_older_gets_its_listener() {
    let world = World::new(&[
        &entry("shop/a", 2, "late.example", "192.0.2.1"),
        &entry("bank/b", 1, "early.example", "192.0.2.1"),
    ]);
    let listener = world.sent(type_url::LISTENER)["192.0.2.1_90"].to_string();
    assert!(listener.contains("early.example") && !listener.contains("late.example"), "{listener}");
}

#[test]
fn an_inline_endpoint_does_not_inherit_the_network_of_the_one_before() {
    let spec = "hosts: [pay.example], resolution: STATIC, ports: [{name: http, number: 80}],
                endpoints: [{address: 10.1.0.1, network: east}, {address: 10.1.0.2}]";
    let blind_to_east = claims(json!({ "REQUESTED_NETWORK_VIEW": "west" }));
    let entry = istio("ServiceEntry", "shop/pay", spec);
    let world = World::with(&Settings::default(), blind_to_east, &[&entry]);
    assert_eq!(world.endpoints("outbound|80||pay.example"), ["10.1.0.2:80"]);
}

#[test]
fn a_pod_without_labels_gets_a_policy_with_an_empty_selector_and_no_other() {
    for (selector, applies) in [("{}", true), ("{matchLabels: {app: web}}", false)] {
        let closing = security("AuthorizationPolicy", "shop/a", &format!("selector: {selector}"));
        let world = World::new(&[&pod("shop/client", "", "10.0.0.9"), &closing]);
        let listener = world.sent(type_url::LISTENER)["virtualInbound"].to_string();
        assert_eq!(listener.contains("envoy.filters.network.rbac"), applies, "{selector}");
    }
}

#[test]
fn a_port_exception_may_come_before_or_after_the_meshs_strict_mode() {
    let own = pod("shop/client", "app: web", "10.0.0.9");
    let spec = "selector: {matchLabels: {app: web}}, portLevelMtls: {'9443': {mode: PERMISSIVE}}";
    let exception = security("PeerAuthentication", "shop/web", spec);
    let strict = security("PeerAuthentication", "istio-system/all", "mtls: {mode: STRICT}");
    for [first, second] in [[&exception, &strict], [&strict, &exception]] {
        let mut world = World::new(&[&own, first]);
        world.put(second);
        let listener = &world.sent(type_url::LISTENER)["virtualInbound"];
        let open = list(&listener["filterChains"])
            .filter(|chain| chain["transportSocket"].is_null())
            .filter(|chain| chain["name"] != "virtualInbound-blackhole");
        let mut ports = Vec::from_iter(open.map(|it| &it["filterChainMatch"]["destinationPort"]));
        ports.dedup();
        assert_eq!(ports, [9443]);
    }
}

#[test]
fn empty_entries_and_missing_fields_cost_other_services_nothing() {
    let services = [service("shop/web", "10.96.0.1"), service("shop/cart", "10.96.0.2")];
    let of_cart = |world: &World| {
        let hosts = world.sent(type_url::ROUTE)["80"]["virtualHosts"].clone();
        let host = list(&hosts).find(|host| host["name"] == "cart.shop.svc.cluster.local:80");
        let cluster = &world.sent(type_url::CLUSTER)["outbound|80||cart.shop.svc.cluster.local"];
        json!([host.unwrap(), cluster, world.sent(type_url::LISTENER)["10.96.0.2_81"]])
    };
    let expected = of_cart(&World::new(&[&services[0], &services[1]]));
    for hollow in ["{}", "null"] {
        for (kind, spec) in [
            ("VirtualService", "hosts: [web], http: [_], tcp: [_], tls: [_]"),
            ("VirtualService", "hosts: [web], http: [{match: [_], route: [_], mirrors: [_]}]"),
            ("VirtualService", "hosts: [web], tcp: [{match: [_], route: [{destination: _}]}]"),
            ("DestinationRule", "host: web, subsets: [_], trafficPolicy: {portLevelSettings: [_]}"),
            ("ServiceEntry", "hosts: [pay.example], ports: [_], endpoints: [_]"),
            ("WorkloadEntry", "labels: {app: web}, ports: _"),
            ("Sidecar", "ingress: [_], egress: [{hosts: ['*/*']}]"),
        ] {
            let object = istio(kind, "shop/hollow", &spec.replace('_', hollow));
            let world = World::new(&[&services[0], &services[1], &object]);
            assert_eq!(of_cart(&world), expected, "{object}");
        }
    }
}
