//! What Envoy would reject of istiod's output is an intended difference, and nothing else is.

use mizzen_api::Installation;
use mizzen_inspect::{Dump, compare, mark_intended_for_envoy};
use mizzen_mesh::Settings;
use mizzen_source::files::Files;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;
use mizzen_wire::json;
use mizzen_wire::type_url::{CLUSTER, LISTENER};
use serde_json::json;

const MESH: &str = "
{apiVersion: v1, kind: ConfigMap, metadata: {name: istio, namespace: istio-system},
 data: {mesh: '{defaultProviders: {tracing: [dog]},
                extensionProviders: [{name: dog, datadog: {service: dog.example, port: 8126}}]}'}}
---
{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: dog, namespace: watch},
 spec: {hosts: [dog.example], ports: [{name: tcp, number: 8126, protocol: TCP}]}}
---
{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: any},
 spec: {hosts: ['*.example.com'], resolution: DYNAMIC_DNS, ports: [{name: h2, number: 80, protocol: HTTP2}]}}
---
{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: default},
 spec: {egress: [{hosts: ['./*']}]}}";

const SAMPLING_PATCH: &str = "
{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: sample},
 spec: {configPatches: [{applyTo: NETWORK_FILTER,
   match: {listener: {filterChain: {filter: {name: envoy.filters.network.http_connection_manager}}}},
   patch: {operation: MERGE, value: {typed_config: {tracing: {random_sampling: {value: 5}},
     '@type': type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager}}}}]}}";

fn evaluate(objects: &str) -> (Pipeline, Dump) {
    let id = "sidecar~10.0.0.1~web.default~default.svc.cluster.local";
    let claims = node::claims(&json::parse(&json!({ "id": id })).unwrap()).unwrap();
    let mut pipeline = Pipeline::new(&Settings::default());
    let updates = Files::parse(Installation::default(), "mesh.yaml", objects.as_bytes());
    pipeline.apply_with_proxies(updates, [(0, Some(claims.into()))]);
    let dump = Dump::of_proxy(&pipeline, 0).unwrap();
    (pipeline, dump)
}

/// Whether each difference is excused when the other side's dump is ours after `edit`.
fn excused(mesh: &str, edit: impl FnOnce(&mut Dump)) -> Vec<bool> {
    let (pipeline, ours) = evaluate(mesh);
    let mut theirs = ours.clone();
    edit(&mut theirs);
    let mut differences = compare(&ours, &theirs);
    mark_intended_for_envoy(&pipeline, 0, [&ours, &theirs], &mut differences);
    let mut excused = Vec::from_iter(differences.iter().map(|it| it.intended.is_some()));
    excused.dedup();
    excused
}

#[test]
fn only_a_tracer_that_demands_a_cluster_which_the_proxy_lacks_is_excused() {
    let patched = format!("{MESH}\n---{SAMPLING_PATCH}");
    for (tracer, expected) in [("datadog", true), ("zipkin", true), ("opentelemetry", false)] {
        for mesh in [MESH, &patched] {
            let (_, tracing) = evaluate(&mesh.replace("./*", "*/*").replace("datadog", tracer));
            let inbound = tracing.0[LISTENER]["virtualInbound"].clone();
            let marks = excused(mesh, |theirs| {
                theirs.0.get_mut(LISTENER).unwrap().insert("virtualInbound".into(), inbound);
            });
            assert_eq!(marks, [expected], "{tracer}");
        }
    }
}

#[test]
fn of_a_dynamic_clusters_http_options_only_the_added_names_are_excused() {
    for (field, expected) in [("upstreamHttpProtocolOptions", true), ("explicitHttpConfig", false)]
    {
        let marks = excused(MESH, |theirs| {
            let clusters = theirs.0.get_mut(CLUSTER).unwrap();
            let cluster = clusters.get_mut("outbound|80||*.example.com").unwrap();
            let name = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
            let options = &mut cluster["typedExtensionProtocolOptions"][name];
            options.as_object_mut().unwrap().remove(field).unwrap();
        });
        assert_eq!(marks, [expected], "{field}");
    }
}
