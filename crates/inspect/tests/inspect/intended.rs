//! Only the differences that Mizzen makes on purpose are excused.

use mizzen_api::Installation;
use mizzen_inspect::{Dump, compare, mark_intended};
use mizzen_mesh::Settings;
use mizzen_source::files::Files;
use mizzen_translate::Pipeline;

/// It has three departures, beside objects of the same kinds that have none.
const MESH: &str = "
- {apiVersion: v1, kind: Pod, metadata: {name: bare}, status: {podIP: 10.0.0.1}}
- {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}, status: {podIP: 10.0.0.2}}
- apiVersion: security.istio.io/v1
  kind: AuthorizationPolicy
  metadata: {name: by-domain}
  spec: {rules: [{from: [{source: {namespaces: [shop], trustDomains: [example.org]}}]}]}
- apiVersion: security.istio.io/v1
  kind: AuthorizationPolicy
  metadata: {name: plain}
  spec: {selector: {matchLabels: {app: web}}, rules: [{to: [{operation: {ports: ['80']}}]}]}
- apiVersion: security.istio.io/v1
  kind: PeerAuthentication
  metadata: {name: mesh, namespace: istio-system, creationTimestamp: '2020-01-01T00:00:00Z'}
  spec: {mtls: {mode: STRICT}}
- apiVersion: security.istio.io/v1
  kind: PeerAuthentication
  metadata: {name: web}
  spec: {selector: {matchLabels: {app: web}}, mtls: {mode: DISABLE}, portLevelMtls: {443: {mode: STRICT}}}
- apiVersion: security.istio.io/v1
  kind: PeerAuthentication
  metadata: {name: api}
  spec: {selector: {matchLabels: {app: api}}, mtls: {mode: STRICT}, portLevelMtls: {9090: {mode: PERMISSIVE}}}
- apiVersion: networking.istio.io/v1
  kind: ServiceEntry
  metadata: {name: db}
  spec:
    hosts: [db.example.com]
    resolution: STATIC
    endpoints: [{address: 10.1.0.1, network: east}, {address: 10.1.0.2, weight: 2}]
- apiVersion: gateway.networking.k8s.io/v1
  kind: Gateway
  metadata: {name: west, labels: {topology.istio.io/network: west}}
  spec: {gatewayClassName: istio-remote, listeners: [{port: 15008, protocol: HBONE}]}
  status: {addresses: [{value: 10.2.0.1}, {value: 10.2.0.2}]}
- apiVersion: networking.istio.io/v1
  kind: WorkloadEntry
  metadata: {name: far}
  spec: {address: 10.3.0.1, network: west}
";

fn evaluate(objects: &str) -> (Pipeline, Dump) {
    let mut pipeline = Pipeline::new(&Settings::default());
    pipeline.apply(Files::parse(Installation::default(), "mesh.yaml", objects.as_bytes()));
    let dump = Dump::of(&pipeline.graph.view(), pipeline.ztunnel.subscribed()).unwrap();
    (pipeline, dump)
}

/// Whether all is excused when the other side sends what we would for an edited mesh.
fn is_excused(written: &str, edited: &str) -> bool {
    let ((pipeline, ours), (_, theirs)) =
        (evaluate(MESH), evaluate(&MESH.replace(written, edited)));
    let mut differences = compare(&ours, &theirs);
    assert_ne!(differences, [], "{edited} changes nothing");
    mark_intended(&pipeline, &mut differences);
    differences.iter().all(|difference| difference.intended.is_some())
}

#[test]
fn what_istiod_gets_wrong_is_marked() {
    for (written, as_istiod_has_it) in [
        (", trustDomains: [example.org]", ""),
        ("443: {mode: STRICT}", ""),
        ("weight: 2", "weight: 2, network: east"),
    ] {
        assert!(is_excused(written, as_istiod_has_it), "{written}");
    }
}

#[test]
fn another_choice_among_the_gateways_of_a_network_is_marked() {
    let ((pipeline, ours), (_, theirs)) =
        (evaluate(MESH), evaluate(&MESH.replace("{value: 10.2.0.1}, ", "")));
    let mut differences = compare(&ours, &theirs);
    mark_intended(&pipeline, &mut differences);
    let marked = differences.iter().filter(|difference| difference.intended.is_some());
    assert_eq!(
        Vec::from_iter(marked.map(|it| &it.field)),
        ["workload.networkGateway.address.address"]
    );
}

#[test]
fn a_selector_policy_on_a_workload_with_no_labels_is_marked() {
    let (pipeline, ours) = evaluate(MESH);
    let mut theirs = ours.clone();
    let bare =
        theirs.0.values_mut().find_map(|named| named.get_mut("Kubernetes//Pod/default/bare"));
    let listed = bare.unwrap()["workload"]["authorizationPolicies"].as_array_mut().unwrap();
    listed.push("default/plain".into());
    let mut differences = compare(&ours, &theirs);
    mark_intended(&pipeline, &mut differences);
    assert!(differences[0].intended.as_ref().unwrap().contains("no labels"));
}

#[test]
fn any_other_change_to_the_same_mesh_is_not() {
    for (written, edited) in [
        ("'80'", "'81'"),
        ("9090", "9091"),
        ("network: west}\n", "network: north}\n"),
        ("10.0.0.1", "10.0.0.9"),
        ("weight: 2", "weight: 3"),
        ("{app: web}}, rules", "{app: api}}, rules"),
        ("{mtls: {mode: STRICT}}", "{}"),
        ("{rules: [{from", "{action: DENY, rules: [{from"),
    ] {
        assert!(!is_excused(written, edited), "{edited}");
    }
}
