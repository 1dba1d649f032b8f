//! Comparing what waypoints are sent.

use mizzen_mesh::Settings;

use super::sidecars::excused_under;

const MESH: &str = "
- {apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: gate},
   spec: {gatewayClassName: istio-waypoint, listeners: [
     {name: mesh, port: 15008, protocol: HBONE, allowedRoutes: {namespaces: {from: All}}}]},
   status: {addresses: [{type: Hostname, value: gate.default.svc.cluster.local}]}}
- {apiVersion: v1, kind: Service, metadata: {name: gate},
   spec: {clusterIP: 10.1.0.9, selector: {app: web}, ports: [{name: mesh, port: 15008}]}}
- {apiVersion: v1, kind: Namespace, metadata: {name: bank}}
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
";

fn entry(namespace: &str, host: &str, number: u8) -> String {
    format!(
        "- {{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {{name: e{number},
    namespace: {namespace}, creationTimestamp: '2026-01-0{number}T00:00:00Z',
    labels: {{istio.io/use-waypoint: gate, istio.io/use-waypoint-namespace: default}}}},
  spec: {{hosts: [{host}], addresses: [192.0.2.{number}], resolution: DNS,
    ports: [{{name: http, number: 8{number}, protocol: HTTP}}]}}}}\n"
    )
}

fn excused(more: &str, written: &str, edited: &str) -> Vec<bool> {
    let settings = Settings { ambient: true, ..Settings::default() };
    let id = "waypoint~10.0.0.1~web.default~default.svc.cluster.local";
    excused_under(&settings, id, &format!("{MESH}{more}"), written, edited)
}

#[test]
fn a_host_that_two_namespaces_bind_excuses_either_and_no_other_host() {
    let all = [("bank", "a.example", 1), ("shop", "a.example", 2), ("shop", "b.example", 3)];
    let entries = all.map(|(namespace, host, number)| entry(namespace, host, number)).concat();
    assert_eq!(excused(&entries, "2026-01-01", "2026-01-09"), [true]);
    assert!(excused(&entries, "number: 83", "number: 84").contains(&false));
}

#[test]
fn a_rule_that_is_left_out_excuses_a_chain_that_a_patch_has_renamed() {
    let more = entry("shop", "a.example", 1)
        + "- {apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: a}, spec: {
    hosts: [a.example], http: [{match: [{uri: {regex: '('}}], directResponse: {status: 204}}]}}
- {apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: a}, spec: {
    configPatches: [{applyTo: FILTER_CHAIN, patch: {operation: MERGE, value: {name: own}}}]}}";
    assert_eq!(excused(&more, "'('", "'a'"), [true]);
}
