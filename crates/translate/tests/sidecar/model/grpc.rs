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
