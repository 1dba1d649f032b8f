//! Comparing what sidecars are sent.

use mizzen_api::Installation;
use mizzen_inspect::{Difference, Dump, compare, mark_intended_for_envoy};
use mizzen_mesh::Settings;
use mizzen_source::files::Files;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use mizzen_wire::json;
use mizzen_wire::type_url::{ASSIGNMENT, LISTENER, ROUTE};
use serde_json::{Value, json};

/// A route, a rule and a policy depart. The proxy is `web`.
const MESH: &str = "
- {apiVersion: v1, kind: Service, metadata: {name: cart}, spec: {clusterIP: 10.1.0.1, ports: [{name: http, port: 80}]}}
- {apiVersion: v1, kind: Service, metadata: {name: my-cart}, spec: {clusterIP: 10.1.0.2, ports: [{name: http, port: 80}]}}
- apiVersion: networking.istio.io/v1
  kind: VirtualService
  metadata: {name: cart}
  spec:
    hosts: [cart]
    http: [{match: [{uri: {regex: '('}}], route: [{destination: {host: cart}}]}, {route: [{destination: {host: cart}}]}]
- apiVersion: networking.istio.io/v1
  kind: VirtualService
  metadata: {name: my-cart}
  spec: {hosts: [my-cart], http: [{timeout: 1s, route: [{destination: {host: my-cart}}]}]}
- apiVersion: networking.istio.io/v1
  kind: DestinationRule
  metadata: {name: cart}
  spec: {host: cart, trafficPolicy: {tls: {mode: SIMPLE, credentialName: secret}}}
- apiVersion: networking.istio.io/v1
  kind: DestinationRule
  metadata: {name: my-cart}
  spec: {host: my-cart, trafficPolicy: {loadBalancer: {simple: RANDOM}}}
- apiVersion: security.istio.io/v1
  kind: AuthorizationPolicy
  metadata: {name: odd}
  spec: {selector: {matchLabels: {app: db}}, action: DENY, rules: [{when: [{key: odd, values: [a]}]}]}
- apiVersion: security.istio.io/v1
  kind: AuthorizationPolicy
  metadata: {name: plain}
  spec: {rules: [{to: [{operation: {ports: ['8080']}}]}]}
";

const SIDECAR: &str = "sidecar~10.0.0.1~web.default~default.svc.cluster.local";

fn evaluate(settings: &Settings, id: &str, objects: &str) -> (Pipeline, Dump) {
    let node = json::parse(&json!({ "id": id, "metadata": { "LABELS": { "app": "web" } } }));
    let proxy = (0, Some(node::claims(&node.unwrap()).unwrap().into()));
    let mut pipeline = Pipeline::new(settings);
    let updates = Files::parse(Installation::default(), "mesh.yaml", objects.as_bytes());
    pipeline.apply_with_proxies(updates, [proxy]);
    let dump = Dump::of_proxy(&pipeline, 0).unwrap();
    (pipeline, dump)
}

fn excused(mesh: &str, written: &str, edited: &str) -> Vec<bool> {
    excused_for(SIDECAR, mesh, written, edited)
}

pub(super) fn excused_for(id: &str, mesh: &str, written: &str, edited: &str) -> Vec<bool> {
    excused_under(&Settings::default(), id, mesh, written, edited)
}

/// Whether each difference is excused when the other side sends what we would for an edited mesh.
pub(super) fn excused_under(
    settings: &Settings,
    id: &str,
    mesh: &str,
    written: &str,
    edited: &str,
) -> Vec<bool> {
    let (pipeline, ours) = evaluate(settings, id, mesh);
    let (_, theirs) = evaluate(settings, id, &mesh.replace(written, edited));
    let mut differences = compare(&ours, &theirs);
    mark_intended_for_envoy(&pipeline, 0, [&ours, &theirs], &mut differences);
    let mut excused = Vec::from_iter(differences.iter().map(|it| it.intended.is_some()));
    excused.dedup();
    excused
}

#[test]
fn what_a_departing_object_shapes_is_marked() {
    assert_eq!(excused(MESH, "'('", "'a'"), [true]);
    assert_eq!(excused(MESH, "mode: SIMPLE, credentialName: secret", "mode: DISABLE"), [true]);
    assert_eq!(
        excused(&MESH.replace("app: db", "app: web"), "key: odd", "key: source.namespace"),
        [true]
    );
}

#[test]
fn what_other_objects_shape_is_not() {
    for (written, edited) in [("1s", "2s"), ("RANDOM", "ROUND_ROBIN"), ("8080", "8081")] {
        assert_eq!(excused(MESH, written, edited), [false], "{edited}");
    }
}

#[test]
fn a_listener_that_is_left_out_excuses_only_its_own_absence_and_its_tables() {
    let (pipeline, ours) = evaluate(
        &Settings::default(),
        SIDECAR,
        "{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: loop},
          spec: {hosts: [one.example.com], ports: [{name: tcp, number: 15001, protocol: TCP}]}}",
    );
    let mut theirs = ours.clone();
    for port in ["15001", "15002"] {
        let listener = json!({ "rds": { "routeConfigName": port } });
        theirs.0.entry(LISTENER.into()).or_default().insert(format!("0.0.0.0_{port}"), listener);
        theirs.0.entry(ROUTE.into()).or_default().insert(port.into(), json!({}));
    }
    let mut differences = compare(&ours, &theirs);
    mark_intended_for_envoy(&pipeline, 0, [&ours, &theirs], &mut differences);
    let excused = Vec::from_iter(differences.iter().map(|it| it.intended.is_some()));
    assert_eq!(excused, [true, false, true, false]);
}

fn fields(type_url: &str, sides: [Value; 2]) -> Vec<String> {
    let [ours, theirs] = sides
        .map(|resource| Dump([(type_url.to_owned(), [("it".to_owned(), resource)].into())].into()));
    compare(&ours, &theirs).into_iter().map(|Difference { field, .. }| field).collect()
}

#[test]
fn order_is_ignored_in_unordered_lists_at_any_depth_and_so_is_the_form_of_a_number() {
    let ours = json!({ "endpoints": [{ "lbEndpoints": [1, 2.0] }, { "lbEndpoints": [3] }] });
    let theirs = json!({ "endpoints": [{ "lbEndpoints": [3] }, { "lbEndpoints": [2, 1] }] });
    assert_eq!(fields(ASSIGNMENT, [ours, theirs]), [""; 0]);
}

#[test]
fn a_domain_that_one_side_lacks_is_one_difference_wherever_it_stands() {
    let table = |domains: &[&str]| json!({ "virtualHosts": [{ "name": "a", "domains": domains }] });
    let sides = [table(&["b", "c"]), table(&["a", "b", "c"])];
    assert_eq!(fields(ROUTE, sides), ["virtualHosts[a].domains[]"]);
}

#[test]
fn items_of_an_unordered_list_are_compared_with_their_namesakes() {
    let ours = json!({ "virtualHosts": [{ "name": "a", "routes": [1, 2] }, { "name": "b" }] });
    let theirs = json!({ "virtualHosts": [{ "name": "c" }, { "name": "a", "routes": [2, 1] }] });
    let expected = [
        "virtualHosts[a].routes[0]",
        "virtualHosts[a].routes[1]",
        "virtualHosts[]",
        "virtualHosts[]",
    ];
    assert_eq!(fields(ROUTE, [ours, theirs]), expected);
}

#[test]
fn a_module_that_denies_excuses_only_the_listeners_that_have_it() {
    let plugin =
        "- {apiVersion: extensions.istio.io/v1alpha1, kind: WasmPlugin, metadata: {name: guard},
   spec: {url: 'https://a:port/b', failStrategy: FAIL_CLOSE, match: [{mode: CLIENT}]}}";
    let mesh = format!("{MESH}{plugin}");
    assert_eq!(excused(&mesh, "FAIL_CLOSE", "FAIL_OPEN"), [true]);
    assert_eq!(excused(&mesh, "'8080'", "'8081'"), [false]);
}
