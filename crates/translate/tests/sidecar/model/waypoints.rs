//! The routes, clusters and endpoints of waypoints, and ingress through them.

use mizzen_mesh::Settings;
use mizzen_translate::envoy::node;
use mizzen_wire::{json, type_url};
use serde_json::{Value, json};

use super::{World, istio, list, object, pod, service};

const GATE: &str = "
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: gate, namespace: shop},
 spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]},
 status: {addresses: [{type: Hostname, value: gate.shop.svc.cluster.local}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {istio.io/use-waypoint: gate}}}";
const GATE_SERVICE: &str = "
{apiVersion: v1, kind: Service,
 metadata: {name: gate, namespace: shop, labels: {gateway.istio.io/managed: istio.io-mesh-controller}},
 spec: {clusterIP: 10.96.0.9, selector: {app: gate}, ports: [{name: mesh, port: 15008}]}}";
const WEB: &str = "inbound-vip|80|http|web.shop.svc.cluster.local";

/// `shop/gate` serves the namespace, in which `web` has one pod.
fn world(kind: &str, extensions: Value, documents: &[&str]) -> World {
    let node = json!({
        "id": format!("{kind}~10.0.0.9~gate.shop~shop.svc.cluster.local"),
        "metadata": { "CLUSTER_ID": "Kubernetes" },
        "extensions": extensions,
    });
    let claims = node::claims(&json::parse(&node).unwrap()).unwrap();
    let own = "app: gate, gateway.networking.k8s.io/gateway-name: gate, \
               gateway.istio.io/managed: istio.io-mesh-controller";
    let base = [
        pod("shop/gate", own, "10.0.0.9"),
        pod("shop/web", "app: web, networking.istio.io/tunnel: http", "10.0.0.1"),
        service("shop/web", "10.96.0.1"),
    ];
    let all = [&[GATE, GATE_SERVICE][..], &base.each_ref().map(String::as_str), documents].concat();
    let settings = Settings { ambient: true, derives_endpoints: true, ..Settings::default() };
    World::with(&settings, claims, &all)
}

fn waypoint(documents: &[&str]) -> World {
    world("waypoint", json!([]), documents)
}

fn route_to(path: &str, host: &str) -> String {
    let rule = format!("{{route: [{{destination: {{host: {host}, port: {{number: 80}}}}}}]}}");
    istio("VirtualService", path, &format!("hosts: [web.shop.svc.cluster.local], http: [{rule}]"))
}

impl World {
    /// The config of the last filter of one of a waypoint's chains.
    fn chain(&self, name: &str) -> Value {
        let listener = &self.sent(type_url::LISTENER)["main_internal"];
        let chain = list(&listener["filterChains"]).find(|chain| chain["name"] == name).unwrap();
        list(&chain["filters"]).last().unwrap()["typedConfig"].clone()
    }

    fn routed_clusters(&self) -> Vec<Value> {
        let routes = &self.chain(WEB)["routeConfig"]["virtualHosts"][0]["routes"];
        list(routes).map(|route| route["route"]["cluster"].clone()).collect()
    }

    /// For each endpoint of a cluster, the address that its tunnel asks for and where it is opened.
    fn tunnels(&self, cluster: &str) -> Vec<Value> {
        let assignment = &self.sent(type_url::ASSIGNMENT)[cluster];
        let endpoints = list(&assignment["endpoints"]).flat_map(|it| list(&it["lbEndpoints"]));
        let metadata = endpoints.map(|endpoint| &endpoint["metadata"]["filterMetadata"]);
        metadata.map(|all| all["envoy.filters.listener.original_dst"].clone()).collect()
    }
}

#[test]
fn a_route_to_a_service_elsewhere_brings_its_outbound_cluster() {
    let mut world = waypoint(&[&service("bank/vault", "10.96.0.2")]);
    let vault = "outbound|80||vault.bank.svc.cluster.local";
    assert_eq!(world.routed_clusters(), [WEB]);
    assert_eq!(world.tunnels(WEB), [json!({ "local": "10.0.0.1:8080" })]);
    assert!(!world.sent(type_url::CLUSTER).contains_key(vault));

    world.put(&route_to("shop/web", "vault.bank.svc.cluster.local"));
    assert_eq!(world.routed_clusters(), [vault]);
    assert!(world.sent(type_url::CLUSTER).contains_key(vault));
    assert!(world.sent(type_url::ASSIGNMENT).contains_key(vault));
}

#[test]
fn a_third_namespace_cannot_route_a_waypoints_traffic() {
    let hijack = route_to("bank/hijack", "vault.bank.svc.cluster.local");
    let world = waypoint(&[&service("bank/vault", "10.96.0.2"), &hijack]);
    assert_eq!(world.routed_clusters(), [WEB]);
}

#[test]
fn a_match_on_source_labels_is_skipped_with_a_warning() {
    let rule = "{match: [{sourceLabels: {app: gate}}], route: [{destination: {host: gate}}]}";
    let world =
        waypoint(&[&istio("VirtualService", "shop/web", &format!("hosts: [web], http: [{rule}]"))]);
    assert_eq!(world.routed_clusters(), [WEB]);
    assert!(world.0.graph.diagnostics().any(|it| it.message.contains("sourceLabels")));
}

#[test]
fn tls_that_cannot_be_originated_is_not_replaced_by_plaintext() {
    let rule =
        istio("DestinationRule", "shop/web", "host: web, trafficPolicy: {tls: {mode: MUTUAL}}");
    let world = waypoint(&[&rule]);
    let cluster = &world.sent(type_url::CLUSTER)[WEB];
    assert!(cluster["edsClusterConfig"].is_null() && cluster["loadAssignment"].is_null());
    assert!(!world.sent(type_url::ASSIGNMENT).contains_key(WEB));
    assert!(world.departs());
}

#[test]
fn a_udp_port_of_the_same_number_hides_nothing() {
    let with_udp = service("shop/web", "10.96.0.1")
        .replace("ports: [", "ports: [{name: quic, port: 80, protocol: UDP}, ");
    let mut world = waypoint(&[&route_to("shop/web", "web")]);
    world.put(&with_udp);
    assert_eq!(world.routed_clusters(), [WEB]);
    assert_eq!(world.tunnels(WEB), [json!({ "local": "10.0.0.1:8080" })]);
}

#[test]
fn an_http_route_comes_before_an_older_virtual_service_only_if_both_are_public() {
    let spec = "spec: {parentRefs: [{group: '', kind: Service, name: web}], \
                rules: [{backendRefs: [{name: web, port: 80}]}]}";
    let route = object("gateway.networking.k8s.io/v1", "HTTPRoute", "shop/newer", "", spec);
    let older = route_to("shop/older", "other")
        .replace("namespace: shop,", "namespace: shop, creationTimestamp: '2026-01-01T00:00:00Z'");
    let other = "inbound-vip|80|http|other.shop.svc.cluster.local";
    assert_eq!(waypoint(&[&route, &older]).routed_clusters(), [WEB, other]);

    let private =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: istio, namespace: istio-system},
        data: {mesh: 'defaultVirtualServiceExportTo: [.]'}}";
    assert_eq!(waypoint(&[&route, &older, private]).routed_clusters(), [other, WEB]);
}

#[test]
fn a_stock_envoy_is_sent_none_of_istios_extensions() {
    let istios = ["istio.hashable_string", "istio.stats", "peer_metadata", "metadata_exchange"];
    let named = |world: World| {
        let sent = [type_url::LISTENER, type_url::CLUSTER].map(|it| world.sent(it));
        istios.map(|name| json!(sent).to_string().contains(name))
    };
    let metrics =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: istio, namespace: istio-system},
        data: {mesh: 'defaultProviders: {metrics: [prometheus]}'}}";
    assert_eq!(named(waypoint(&[metrics])), [true; 4]);
    let stock = json!([{ "name": "envoy.filters.http.router" }]);
    assert_eq!(named(world("waypoint", stock, &[metrics])), [false; 4]);
}

#[test]
fn telemetry_reaches_only_the_service_that_it_targets() {
    let spec = "targetRefs: [{kind: Service, name: web}], tracing: [{disableSpanReporting: true}]";
    let silence =
        object("telemetry.istio.io/v1", "Telemetry", "shop/web", "", &format!("spec: {{{spec}}}"));
    let world = waypoint(&[&silence]);
    assert!(world.chain(WEB)["tracing"].is_null());
    assert!(world.chain("direct-http")["tracing"].is_object());
}

#[test]
fn a_services_logs_survive_a_younger_telemetry_for_its_waypoint() {
    let telemetry = |path, spec: &str| {
        object("telemetry.istio.io/v1", "Telemetry", path, "", &format!("spec: {{{spec}}}"))
    };
    let logs =
        "targetRefs: [{kind: Service, name: web}], accessLogging: [{providers: [{name: envoy}]}]";
    let of_gateway = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: gate}]";
    let world = waypoint(&[&telemetry("shop/a", logs), &telemetry("shop/b", of_gateway)]);
    assert_eq!(world.chain(WEB)["accessLog"][0]["typedConfig"]["path"], "/dev/stdout");
    assert!(world.chain("direct-http")["accessLog"].is_null());
    assert!(world.departs());
}

#[test]
fn ingress_goes_through_the_waypoint_only_when_asked_and_never_around_it() {
    let cluster = "outbound|80||web.shop.svc.cluster.local";
    let mut world = world("router", json!([]), &[]);
    assert_eq!(world.tunnels(cluster), [json!({ "local": "10.0.0.1:8080" })]);

    let asking = "namespace: shop, labels: {istio.io/ingress-use-waypoint: 'true'}";
    world.put(&service("shop/web", "10.96.0.1").replace("namespace: shop,", asking));
    let through = json!({ "local": "10.96.0.1:80", "waypoint": "10.0.0.9:15008" });
    assert_eq!(world.tunnels(cluster), [through]);

    world.delete(GATE_SERVICE);
    assert_eq!(world.tunnels(cluster), Vec::<Value>::new());
}

#[test]
fn a_change_rebuilds_only_the_chains_that_it_concerns() {
    let others =
        Vec::from_iter((10..60).map(|n| service(&format!("shop/s{n}"), &format!("10.96.1.{n}"))));
    let mut world = waypoint(&Vec::from_iter(others.iter().map(String::as_str)));
    let spec = "spec: {targetRefs: [{kind: Service, name: web}]}";
    let policy = object("security.istio.io/v1", "AuthorizationPolicy", "shop/web", "", spec);
    for (change, chains) in [
        (policy, Some(&1)),
        (route_to("shop/web", "s10"), Some(&1)),
        (service("bank/vault", "10.96.0.2"), None),
        (pod("shop/second", "app: web", "10.0.0.2"), None),
    ] {
        assert_eq!(world.put(&change).get("waypoint chains"), chains, "{change}");
    }
}

#[test]
fn a_tcp_rule_without_a_weight_is_passed_over_as_a_departure() {
    let to = |host: &str| format!("{{destination: {{host: {host}, port: {{number: 81}}}}}}");
    let (web, other) = (to("web"), to("other"));
    let spec = format!("hosts: [web], tcp: [{{route: [{web}, {other}]}}, {{route: [{other}]}}]");
    let world =
        waypoint(&[&service("shop/other", "10.96.0.2"), &istio("VirtualService", "shop/a", &spec)]);
    let chain = world.chain("inbound-vip|81|tcp|web.shop.svc.cluster.local");
    assert_eq!(chain["cluster"], "inbound-vip|81|tcp|other.shop.svc.cluster.local");
    assert!(world.departs());
}

#[test]
fn a_host_that_the_waypoint_takes_for_one_resolved_by_dns_has_no_endpoints() {
    let entry = |path: &str, more: &str| {
        let spec = "hosts: [db.example.com], ports: [{name: sql, number: 80, protocol: TCP}]";
        istio("ServiceEntry", path, &format!("{spec}, {more}"))
    };
    let own = "resolution: STATIC, addresses: [192.0.2.1], endpoints: [{address: 10.0.1.1}]";
    let own = entry("shop/db", &format!("{own}, exportTo: [other]"));
    let endpoints = |resolution: &str| {
        let rival = format!("resolution: {resolution}, endpoints: [{{address: 10.0.1.2}}]");
        waypoint(&[&own, &entry("bank/db", &rival)]).endpoints("inbound-vip|80|tcp|db.example.com")
    };
    assert_eq!(endpoints("STATIC"), ["10.0.1.2:80"]);
    assert_eq!(endpoints("DNS"), [""; 0]);
}
