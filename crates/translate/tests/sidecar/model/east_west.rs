//! East-west gateways, and the Envoys that send through them, where ambient mode spans networks.

use mizzen_mesh::Settings;
use mizzen_translate::envoy::node;
use mizzen_wire::{json, type_url};
use serde_json::{Value, json};

use super::clusters::{WEB, config_map};
use super::{World, list, pod, service};

const SERVED: &str = "inbound-vip|80|http|web.shop.svc.cluster.local";
const GATE: &str = "
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: gate, namespace: shop},
 spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]},
 status: {addresses: [{type: Hostname, value: gate.shop.svc.cluster.local}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: gate, namespace: shop},
 spec: {clusterIP: 10.96.0.9, selector: {app: gate}, ports: [{name: mesh, port: 15008}]}}";
const BRIDGE: &str = "
{apiVersion: v1, kind: Service,
 metadata: {name: bridge, namespace: shop, labels: {topology.istio.io/network: west}},
 spec: {type: LoadBalancer, clusterIP: 10.97.0.8, ports: [{name: mesh, port: 15008}]},
 status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}}";

fn namespaces(network: &str) -> String {
    let system = format!("name: istio-system, labels: {{topology.istio.io/network: {network}}}");
    let all = [&system, "name: shop"]
        .map(|it| format!("{{apiVersion: v1, kind: Namespace, metadata: {{{it}}}}}"));
    all.join("\n---\n")
}

fn web(labels: &str, address: &str) -> String {
    service("shop/web", address)
        .replace("namespace: shop,", &format!("namespace: shop, labels: {{{labels}}}"))
}

/// The proxy `shop/gate` is on the network `east`, and `web` has a pod there and one on `west`.
fn world(settings: Settings, kind: &str, controller: &str, web_labels: &str) -> World {
    let node = json!({
        "id": format!("{kind}~10.0.0.9~gate.shop~shop.svc.cluster.local"),
        "metadata": { "CLUSTER_ID": "Kubernetes", "NETWORK": "east" },
    });
    let own = format!("app: gate, gateway.istio.io/managed: istio.io-{controller}-controller");
    let server = |address| pod("shop/web", "app: web, networking.istio.io/tunnel: http", address);
    let scopes =
        "serviceScopeConfigs: [{scope: GLOBAL, servicesSelector: {matchLabels: {global: x}}}]";
    let local = [
        GATE,
        &config_map(&format!("mesh: '{scopes}'")),
        &namespaces("east"),
        &pod("shop/gate", &own, "10.0.0.9"),
        &web(web_labels, "10.96.0.1"),
        &service("shop/safe", "10.96.0.2"),
        &server("10.0.0.1"),
    ];
    let settings = Settings {
        ambient: true,
        ambient_multi_network: true,
        derives_endpoints: true,
        ..settings
    };
    let mut world =
        World::with(&settings, node::claims(&json::parse(&node).unwrap()).unwrap(), &local);
    let far = [BRIDGE, &namespaces("west"), &web("global: x", "10.97.0.1"), &server("10.1.0.1")];
    world.list_remote("far", &far);
    world
}

impl World {
    /// Each endpoint as the listener that it leads to and where that connects, in order.
    fn exits(&self, cluster: &str) -> Vec<String> {
        let assignment = &self.sent(type_url::ASSIGNMENT)[cluster];
        let endpoints = list(&assignment["endpoints"]).flat_map(|it| list(&it["lbEndpoints"]));
        let mut exits = Vec::from_iter(endpoints.map(|endpoint| {
            let inner = &endpoint["endpoint"]["address"]["envoyInternalAddress"];
            ["serverListenerName", "endpointId"].map(|it| inner[it].as_str().unwrap()).join(" ")
        }));
        exits.sort();
        exits
    }

    fn by_authority(&self) -> Value {
        let matcher = &self.sent(type_url::LISTENER)["main_internal"]["filterChainMatcher"];
        matcher["matcherTree"]["exactMatchMap"]["map"].clone()
    }
}

#[test]
fn only_global_services_are_reached_on_another_network_and_only_by_proxies_that_may() {
    let both = ["connect_originate 10.0.0.1:8080", "inner_connect_originate 192.0.2.1:15008"];
    let usual = Settings::default;
    let (bound, bound_global) =
        ("istio.io/use-waypoint: gate", "istio.io/use-waypoint: gate, global: x");
    for (settings, kind, labels, expected) in [
        (usual(), "waypoint", bound_global, &both[..]),
        (usual(), "waypoint", bound, &both[..1]),
        (
            Settings { waypoints_cross_networks: false, ..usual() },
            "waypoint",
            bound_global,
            &both[..1],
        ),
        (usual(), "router", "global: x", &both[..1]),
        (Settings { ingress_crosses_networks: true, ..usual() }, "router", "global: x", &both[..]),
    ] {
        let (controller, cluster) =
            if kind == "router" { ("gateway", WEB) } else { ("mesh", SERVED) };
        let world = world(settings, kind, controller, labels);
        assert_eq!(world.exits(cluster), expected, "{kind}, {labels}");
        let can_nest = world.sent(type_url::CLUSTER).contains_key("inner_connect_originate");
        assert!(can_nest || expected.len() == 1);
    }
}

#[test]
fn an_east_west_gateway_admits_only_global_services_and_their_waypoints() {
    let mut world = world(Settings::default(), "waypoint", "eastwest", "");
    let chains = |world: &World| {
        let listener = &world.sent(type_url::LISTENER)["main_internal"];
        Vec::from_iter(list(&listener["filterChains"]).map(|chain| chain["name"].clone()))
    };
    assert_eq!(chains(&world), ["virtualInbound-blackhole"]);

    world.put(&web("global: x", "10.96.0.1"));
    let [http, tcp] =
        [80, 81].map(|port| format!("inbound-vip|{port}|tcp|web.shop.svc.cluster.local"));
    assert_eq!(chains(&world), [&*http, &*tcp]);
    assert_eq!(world.by_authority()["web.shop.svc.cluster.local:80"]["action"]["name"], http);
    assert_eq!(world.exits(&http)[0], "forward_inner_connect 10.0.0.1:8080");

    world.put(&web("global: x, istio.io/use-waypoint: gate", "10.96.0.1"));
    let waypoint = "inbound-vip|15008|tcp|gate.shop.svc.cluster.local";
    assert!(chains(&world).contains(&waypoint.into()));
    let by_source = &world.by_authority()["web.shop.svc.cluster.local:80"]["matcher"];
    assert_eq!(by_source["onNoMatch"]["action"]["name"], waypoint);
    assert_eq!(
        by_source["matcherTree"]["exactMatchMap"]["map"]["waypoint"]["action"]["name"],
        http
    );
}
