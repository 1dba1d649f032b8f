use mizzen_mesh::proxies::RequestedNames;

use super::*;

const WEB: &str = "outbound|80||web.shop.svc.cluster.local";
const SERVER: &str = "xds.istio.io/grpc/lds/inbound/[::]:8080";

fn asking(listeners: &[&str], documents: &[&str]) -> World {
    let requested = RequestedNames {
        listeners: listeners.iter().copied().map(Into::into).collect(),
        routes: vec![WEB.into()],
        clusters: vec![WEB.into(), "outbound|80|absent|web.shop.svc.cluster.local".into()],
    };
    let own = claims(json!({ "GENERATOR": "grpc", "LABELS": { "app": "web" } }));
    let web = service("shop/web", "None");
    let documents = [&[web.as_str()], documents].concat();
    World::with(&Settings::default(), ProxyClaims { requested, ..own }, &documents)
}

#[test]
fn a_client_gets_what_it_names_and_nothing_else() {
    let world = asking(
        &["web:80", "web.shop.svc:81", "web:99", "cart:80"],
        &[&slice("shop/a", "web", "http", "{addresses: [10.0.0.1]}")],
    );
    let listeners = world.sent(type_url::LISTENER);
    assert_eq!(Vec::from_iter(listeners.keys()), ["web.shop.svc:81", "web:80"]);
    assert_eq!(listeners["web:80"]["apiListener"]["apiListener"]["rds"]["routeConfigName"], WEB);
    let host = &world.sent(type_url::ROUTE)[WEB]["virtualHosts"][0];
    assert!(list(&host["domains"]).any(|domain| domain == "web:80"), "{host}");
    assert_eq!(Vec::from_iter(world.sent(type_url::CLUSTER).keys()), [WEB]);
    assert_eq!(world.endpoints(WEB), ["10.0.0.1:8080"]);
}

#[test]
fn a_udp_port_has_no_cluster_and_a_dns_entry_no_endpoints() {
    let spec = "hosts: [pay.example], resolution: DNS, endpoints: [{address: 192.0.2.1}],
                ports: [{name: grpc, number: 80}, {name: udp, number: 53, protocol: UDP}]";
    let [tcp, udp] = ["outbound|80||pay.example", "outbound|53||pay.example"];
    let requested = RequestedNames { clusters: vec![tcp.into(), udp.into()], ..Default::default() };
    let own = ProxyClaims { requested, ..claims(json!({ "GENERATOR": "grpc" })) };
    let world = World::with(&Settings::default(), own, &[&istio("ServiceEntry", "shop/pay", spec)]);
    assert_eq!(Vec::from_iter(world.sent(type_url::CLUSTER).keys()), [tcp]);
    assert!(world.endpoints(tcp).is_empty());
}

#[test]
fn a_server_follows_its_peer_authentication_and_policies() {
    let security = |kind, spec| object("security.istio.io/v1", kind, "shop/p", "", spec);
    let chain = |world: &World| world.sent(type_url::LISTENER)[SERVER]["filterChains"][0].clone();
    let mut world = asking(&[SERVER, "xds.istio.io/grpc/lds/inbound/0.0.0.0:7"], &[]);
    assert_eq!(world.sent(type_url::LISTENER).len(), 1);
    assert!(chain(&world)["transportSocket"].is_null());

    world.put(&security("PeerAuthentication", "spec: {mtls: {mode: STRICT}}"));
    assert_eq!(chain(&world)["transportSocket"]["typedConfig"]["requireClientCertificate"], true);

    world.put(&security("AuthorizationPolicy", "spec: {}"));
    let filters = chain(&world)["filters"][0]["typedConfig"]["httpFilters"].clone();
    assert_eq!(filters[0]["name"], "envoy.filters.http.rbac");
    assert_eq!(filters[0]["typedConfig"]["rules"], json!({}));
}

/// The server's rules under policies that each have one rule, and whether any is reported.
fn server_rules(action: &str, policies: &[(&str, &str)]) -> (Value, bool) {
    let documents = Vec::from_iter(policies.iter().map(|(path, rule)| {
        let spec = format!("spec: {{action: {action}, rules: [{{{rule}}}]}}");
        object("security.istio.io/v1", "AuthorizationPolicy", path, "", &spec)
    }));
    let world = asking(&[SERVER], &Vec::from_iter(documents.iter().map(String::as_str)));
    let manager = &world.sent(type_url::LISTENER)[SERVER]["filterChains"][0]["filters"][0];
    let rules =
        manager["typedConfig"]["httpFilters"][0]["typedConfig"]["rules"]["policies"].clone();
    let is_reported = world.0.graph.diagnostics().any(|it| it.message.contains("gRPC server"));
    (rules, is_reported)
}

#[test]
fn what_a_server_cannot_test_allows_nothing_and_denies_all() {
    let untestable = [
        "from: [{source: {requestPrincipals: [issuer/admin]}}]",
        "from: [{source: {notRequestPrincipals: ['*']}}]",
        "when: [{key: 'request.auth.claims[group]', notValues: [guests]}]",
        "when: [{key: 'experimental.envoy.filters.a[b]', notValues: [c]}]",
        "when: [{key: connection.sni, values: [web.shop]}]",
        "when: [{key: 'request.headers[Grpc-Timeout]', values: ['*']}]",
        "to: [{operation: {paths: ['/shop.Admin/{*}']}}]",
        "to: [{operation: {notPaths: ['/shop.Admin/{*}']}}]",
    ];
    let (everybody, _) = server_rules("DENY", &[("shop/p", "")]);
    for rule in untestable {
        assert_eq!(server_rules("ALLOW", &[("shop/p", rule)]), (Value::Null, true), "{rule}");
        assert_eq!(server_rules("DENY", &[("shop/p", rule)]), (everybody.clone(), true), "{rule}");
    }
}

#[test]
fn a_server_keeps_the_rest_of_such_a_rule_and_gets_headers_by_its_own_names() {
    let header = |name| format!("when: [{{key: 'request.headers[{name}]', values: [a]}}]");
    let cases = [
        (
            "ALLOW",
            "from: [{source: {requestPrincipals: ['*']}}, {source: {namespaces: [shop]}}]",
            "from: [{source: {namespaces: [shop]}}]",
        ),
        ("ALLOW", "to: [{operation: {paths: [/a, '/{*}']}}]", "to: [{operation: {paths: [/a]}}]"),
        (
            "DENY",
            "to: [{operation: {paths: [/a, '/{*}'], notPaths: [/b, '/c/{*}']}}]",
            "to: [{operation: {notPaths: [/b]}}]",
        ),
        ("DENY", &header("X-Role"), &header("x-role")),
        ("DENY", &header("Host"), &header(":authority")),
    ];
    for (action, written, meant) in cases {
        let (expected, is_reported) = server_rules(action, &[("shop/p", meant)]);
        assert!(expected.is_object() && !is_reported, "{meant}");
        assert_eq!(server_rules(action, &[("shop/p", written)]), (expected, true), "{written}");
    }
}

#[test]
fn a_client_is_sent_nothing_for_which_grpc_go_would_reject_a_whole_table_or_cluster() {
    let route = "spec: {parentRefs: [{group: '', kind: Service, name: cart}], rules: [{
        matches: [{method: {service: shop.Cart}, headers: [{name: X-Canary, value: A}]}],
        backendRefs: [{name: cart, port: 80}]}]}";
    let open = "hosts: [web], http: [{corsPolicy: {allowOrigins: [{exact: a}]}, route: [{destination: {host: web}}]}]";
    let hashed = "host: web, trafficPolicy: {loadBalancer: {consistentHash: {useSourceIp: true, maglev: {tableSize: 65537}}}}";
    let world = asking(
        &[],
        &[
            &service("shop/cart", "10.96.0.2"),
            &object("gateway.networking.k8s.io/v1", "GRPCRoute", "shop/cart", "", route),
            &istio("VirtualService", "shop/web", open),
            &istio("DestinationRule", "shop/web", hashed),
        ],
    );
    let table = &world.sent(type_url::ROUTE)[WEB];
    let routes = Vec::from_iter(list(&table["virtualHosts"]).map(|host| &host["routes"][0]));
    let [cart, web] = routes[..] else { panic!("{table}") };
    assert!(web["metadata"].is_object() && web["typedPerFilterConfig"].is_null(), "{web}");
    assert_eq!(cart["match"]["safeRegex"]["regex"], r"/shop\.Cart(/.*)?", "{cart}");
    assert_eq!(cart["match"]["headers"][0]["name"], "x-canary");
    let cluster = &world.sent(type_url::CLUSTER)[WEB];
    assert!(cluster["lbPolicy"] == "RING_HASH" && cluster["maglevLbConfig"].is_null(), "{cluster}");
}
