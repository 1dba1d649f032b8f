//! Outbound listeners: conflicts, input that Envoy would reject, and what proxies share.

use mizzen_mesh::Settings;
use mizzen_translate::Pipeline;
use mizzen_wire::type_url;
use serde_json::{Value, json};

use super::{Runs, World, claims, istio, list, object, service, slice, updates};

const ROUTE: &str = "route: [{destination: {host: api.example.com}}]";

fn entry(name: &str, host: &str, port: u16, protocol: &str, more: &str) -> String {
    let ports = format!("ports: [{{number: {port}, name: p, protocol: {protocol}}}]");
    istio("ServiceEntry", &format!("shop/{name}"), &format!("hosts: ['{host}'], {ports}, {more}"))
}

/// Each chain of the listener for port 443 as its server names and ranges, when the routes of one TLS
/// host have these matches.
fn tls_conditions(matches: &str) -> (World, Vec<String>) {
    let routes = format!("hosts: [api.example.com], tls: [{{match: [{matches}], {ROUTE}}}]");
    let world = World::new(&[
        &entry("api", "api.example.com", 443, "TLS", ""),
        &istio("VirtualService", "shop/api", &routes),
    ]);
    let listener = &world.sent(type_url::LISTENER)["0.0.0.0_443"];
    let conditions = list(&listener["filterChains"]).map(|chain| {
        let condition = &chain["filterChainMatch"];
        let ranges = list(&condition["prefixRanges"]).map(|range| &range["addressPrefix"]);
        let words = list(&condition["serverNames"]).chain(ranges).filter_map(Value::as_str);
        Vec::from_iter(words).join(" ")
    });
    let conditions = conditions.collect();
    (world, conditions)
}

#[test]
fn each_match_of_a_tls_route_stands_alone() {
    let (world, conditions) = tls_conditions(
        "{sniHosts: [a.com], destinationSubnets: [10.1.0.0/16]}, {sniHosts: [b.com]}",
    );
    assert_eq!(conditions, ["a.com 10.1.0.0", "b.com"]);
    assert!(world.departs());
}

#[test]
fn chains_that_overlap_keep_only_what_is_still_free() {
    let (world, conditions) = tls_conditions(
        "{sniHosts: [a.com, b.com, a.com]}, {sniHosts: [B.com, c.com, 'd*.com']}, {sniHosts: [c.com]},
         {sniHosts: [a.com], destinationSubnets: [10.1.0.0/16]},
         {sniHosts: [a.com, e.com], destinationSubnets: [10.1.2.3/16, 10.2.0.0/16]}",
    );
    let within = ["a.com 10.1.0.0", "e.com 10.1.2.3", "a.com e.com 10.2.0.0"];
    assert_eq!(conditions, [&["a.com b.com", "c.com"][..], &within].concat());
    assert!(world.departs());

    let (world, conditions) = tls_conditions("{sniHosts: [a.com]}, {sniHosts: [a.com]}");
    assert_eq!(conditions, ["a.com"]);
    assert!(!world.departs());
}

#[test]
fn a_route_that_leads_nowhere_leaves_the_service_reachable() {
    let routes = "hosts: [db.example.com], tcp: [{route: []},
        {route: [{destination: {host: a.com}}, {destination: {host: b.com}}]}]";
    let world = World::new(&[
        &entry("db", "db.example.com", 5432, "TCP", "addresses: [10.5.0.1]"),
        &istio("VirtualService", "shop/db", routes),
    ]);
    let chains = &world.sent(type_url::LISTENER)["10.5.0.1_5432"]["filterChains"];
    assert_eq!(chains[0]["filters"][0]["typedConfig"]["cluster"], "outbound|5432||db.example.com");
}

#[test]
fn no_listener_is_sent_for_an_address_that_is_taken_or_malformed() {
    let egress = "egress: [{hosts: ['*/*'], bind: nowhere, port: {number: 7000, protocol: TCP}}, {hosts: ['*/*']}]";
    let world = World::new(&[
        &entry("capture", "a.com", 15001, "TCP", ""),
        &entry("plain", "b.com", 7000, "TCP", ""),
        &istio("Sidecar", "shop/default", egress),
    ]);
    let names = Vec::from_iter(world.sent(type_url::LISTENER).into_keys());
    assert_eq!(names, ["0.0.0.0_7000", "virtualInbound", "virtualOutbound"]);
    assert_eq!(world.0.graph.diagnostics().filter(|it| it.departs).count(), 2);
}

#[test]
fn http_and_tcp_share_a_port_unless_the_server_may_speak_first() {
    let filters = |protocol| {
        let world = World::new(&[
            &entry("a", "a.com", 9000, protocol, ""),
            &entry("b", "b.com", 9000, "HTTP", ""),
        ]);
        let listener = &world.sent(type_url::LISTENER)["0.0.0.0_9000"];
        let chains = list(&listener["filterChains"]).chain(listener.get("defaultFilterChain"));
        Vec::from_iter(chains.map(|chain| chain["filters"][0]["name"].as_str().unwrap().to_owned()))
    };
    let [http, tcp] = ["http_connection_manager", "tcp_proxy"]
        .map(|name| format!("envoy.filters.network.{name}"));
    assert_eq!(filters("TCP"), [http, tcp.clone()]);
    assert_eq!(filters("MYSQL"), [tcp]);
}

#[test]
fn a_member_of_a_headless_service_gets_nothing_for_its_own_address() {
    let spec = "spec: {clusterIP: None, ports: [{name: gossip, port: 7000}]}";
    let members = |addresses| slice("shop/log", "log", "gossip", addresses);
    let mut world = World::new(&[
        &object("v1", "Service", "shop/log", "", spec),
        &members("{addresses: [10.0.0.9]}"),
    ]);
    assert!(world.sent(type_url::ROUTE).is_empty());

    world.put(&members("{addresses: [10.0.0.9]}, {addresses: [10.0.0.8]}"));
    let listeners = world.sent(type_url::LISTENER);
    assert!(listeners.contains_key("10.0.0.8_7000") && !listeners.contains_key("10.0.0.9_7000"));
    assert!(world.sent(type_url::ROUTE).contains_key("log.shop.svc.cluster.local:7000"));
}

#[test]
fn listeners_are_planned_for_a_scope_and_finished_for_a_workload() {
    let mut pipeline = Pipeline::new(&Settings::default());
    let proxies = (0..20).map(|id| {
        let labels = json!({ "service.istio.io/canonical-name": format!("app-{}", id % 4), "pod": id.to_string() });
        (id, Some(claims(json!({ "LABELS": labels })).into()))
    });
    let cart = service("shop/cart", "10.96.0.5");
    let runs: Runs = pipeline.apply_with_proxies(updates(&cart), proxies).runs().collect();
    assert_eq!(
        ["outbound listeners", "HTTP listeners", "inbound listeners"].map(|name| runs[name]),
        [1, 4, 4]
    );

    let mut world = World(pipeline);
    let mut listener_work = |document: &str| {
        let runs = world.put(document);
        ["outbound listeners", "HTTP listeners", "inbound listeners"]
            .map(|name| runs.get(name).copied().unwrap_or(0))
    };
    assert_eq!(
        listener_work(&slice("shop/cart", "cart", "http", "{addresses: [10.0.0.1]}")),
        [0, 0, 0]
    );
    assert_eq!(listener_work(&service("shop/till", "10.96.0.6")), [1, 0, 0]);

    // Two workloads hold the same start of a listener, and each its own end.
    let pieces = |id| {
        let sent = world.0.envoy.sent(&world.0.graph.view(), id);
        let listener =
            sent.iter().flat_map(|it| &it.1).find(|it| *it.name() == "0.0.0.0_80").unwrap();
        Vec::from_iter(
            listener.chunks().filter(|chunk| !chunk.is_empty()).map(|it| it.bytes().as_ptr()),
        )
    };
    let (first, second) = (pieces(0), pieces(1));
    assert!(first[..3] == second[..3] && first[3] != second[3]);
}
