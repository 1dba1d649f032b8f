//! Which objects a rejection is traced to.

use mizzen_api::{Installation, Update};
use mizzen_inspect::{Charge, Evidence};
use mizzen_mesh::Settings;
use mizzen_source::files::Files;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use mizzen_wire::type_url::{ASSIGNMENT, AUTHORIZATION, CLUSTER, LISTENER, ROUTE};
use mizzen_wire::{Resource, json};
use serde_json::json;

const MESH: &str = "
- {apiVersion: v1, kind: Service, metadata: {name: cart}, spec: {clusterIP: 10.1.0.1, ports: [{name: http, port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: pay}, spec: {clusterIP: 10.1.0.2, ports: [{name: http, port: 80}]}}
- apiVersion: networking.istio.io/v1
  kind: VirtualService
  metadata: {name: cart}
  spec: {hosts: [cart], http: [{match: [{uri: {prefix: /basket}}], route: [{destination: {host: cart}}]}]}
- apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  metadata: {name: pay}
  spec:
    parentRefs: [{group: '', kind: Service, name: pay}]
    rules: [{matches: [{path: {value: /checkout}}], backendRefs: [{name: pay, port: 80}]}]
- apiVersion: networking.istio.io/v1
  kind: DestinationRule
  metadata: {name: cart}
  spec: {host: cart, trafficPolicy: {loadBalancer: {simple: RANDOM}}}
- {apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: one}, spec: {rules: [{to: [{operation: {ports: ['7001']}}]}]}}
- {apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: two}, spec: {rules: [{to: [{operation: {ports: ['7002']}}]}]}}
";

fn updates(mesh: &str) -> Vec<Update> {
    Files::parse(Installation::default(), "mesh.yaml", mesh.as_bytes())
}

fn sent(pipeline: &Pipeline, type_url: &str, name: &str) -> Option<Resource> {
    let all = pipeline.envoy.sent(&pipeline.graph.view(), 0).into_iter();
    let mut of_type = all.filter(|(url, _)| *url == type_url).flat_map(|(_, all)| all);
    of_type.find(|resource| resource.name() == name).cloned()
}

/// The proxy rejects a resource after an edit or, with none, as its first.
fn blamed(type_url: &str, name: &str, edit: Option<[&str; 2]>, reason: &str) -> String {
    let node = json!({"id": "sidecar~10.0.0.1~web.default~default.svc.cluster.local"});
    let claims = node::claims(&json::parse(&node).unwrap()).unwrap();
    let mut pipeline = Pipeline::new(&Settings::default());
    pipeline.apply_with_proxies(updates(MESH), [(0, Some(claims.into()))]);
    let before = edit.and_then(|[old, new]| {
        let before = sent(&pipeline, type_url, name);
        pipeline.apply(updates(&MESH.replace(old, new)));
        before
    });
    let mut evidence = Evidence::default();
    if let Some(rejected) = sent(&pipeline, type_url, name) {
        evidence.add(type_url, &rejected, before.as_ref(), reason);
    }
    let charge = Charge { type_url, reason, names: &[name.into()], evidence: &evidence };
    Vec::from_iter(charge.objects(&pipeline, Some(0)).iter().map(ToString::to_string)).join(", ")
}

#[test]
fn only_the_object_behind_what_changed_is_blamed() {
    let cart = "outbound|80||cart.default.svc.cluster.local";
    for (type_url, name, edit, expected) in [
        (ROUTE, "80", ["/basket", "/trolley"], "VirtualService default/cart"),
        (ROUTE, "80", ["/checkout", "/till"], "HTTPRoute default/pay"),
        (CLUSTER, cart, ["RANDOM", "ROUND_ROBIN"], "DestinationRule default/cart"),
        (LISTENER, "virtualInbound", ["7002", "7003"], "AuthorizationPolicy default/two"),
    ] {
        assert_eq!(blamed(type_url, name, Some(edit), "refused"), expected);
    }
}

#[test]
fn in_a_first_response_all_that_shaped_it_is_blamed_unless_the_reason_quotes_a_part() {
    let both = "VirtualService default/cart, HTTPRoute default/pay";
    assert_eq!(blamed(ROUTE, "80", None, "refused"), both);
    assert_eq!(blamed(ROUTE, "80", None, "bad path /basket"), "VirtualService default/cart");
}

#[test]
fn a_service_is_blamed_where_nothing_else_had_a_hand() {
    let pay = "outbound|80||pay.default.svc.cluster.local";
    for type_url in [CLUSTER, ASSIGNMENT] {
        assert_eq!(blamed(type_url, pay, None, "refused"), "Service default/pay");
    }
}

#[test]
fn ztunnel_names_what_it_rejects() {
    let reason = "default/two: bad port; other/none: bad port";
    assert_eq!(blamed(AUTHORIZATION, "", None, reason), "AuthorizationPolicy default/two");
}
