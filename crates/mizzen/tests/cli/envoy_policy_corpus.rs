//! The filters that Istio's own tests expect for their AuthorizationPolicies.

use std::fs;
use std::path::Path;

use mizzen_api::yaml;
use serde_json::{Value, json};

use crate::support::{ending_in, inbound_filters, shared_cases};

const JUDGE: &str = "my-custom-ext-authz.foo.svc.cluster.local";

/// Its output is that of an Istio too old to be supported.
const OBSOLETE: &str = "allow-host-before-111";

/// For an input, the names of its outputs, each with the mesh config that leads to it.
fn variants(input: &str) -> Vec<(&str, Value)> {
    let provider = |kind: &str, mut settings: Value, more: Value| {
        settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({ "extensionProviders": [{ "name": "default", kind: settings }] })
    };
    let common = json!({ "service": format!("foo/{JUDGE}"), "port": 9000, "failOpen": true, "statusOnError": "403" });
    let grpc_with = |more| provider("envoyExtAuthzGrpc", common.clone(), more);
    let http_with = |more| provider("envoyExtAuthzHttp", common.clone(), more);
    let grpc = grpc_with(json!({
        "timeout": "0.002s",
        "includeRequestBodyInCheck": { "maxRequestBytes": 4096, "allowPartialMessage": true },
    }));
    let headers = |first| json!([first, "x-prefix-*", "*-suffix"]);
    let http = http_with(json!({
        "timeout": "10s",
        "pathPrefix": "/check",
        "includeRequestHeadersInCheck": headers("x-custom-id"),
        "includeHeadersInCheck": ["overridden"],
        "includeAdditionalHeadersInCheck": { "x-header-1": "value-1", "x-header-2": "value-2" },
        "includeRequestBodyInCheck": { "maxRequestBytes": 2048, "allowPartialMessage": true, "packAsBytes": true },
        "headersToUpstreamOnAllow": headers("Authorization"),
        "headersToDownstreamOnDeny": headers("Set-cookie"),
        "headersToDownstreamOnAllow": headers("Set-cookie"),
    }));
    let domains =
        |own, aliases: &[&str]| json!({ "trustDomain": own, "trustDomainAliases": aliases });
    let mesh = match input {
        "custom-simple-http" => {
            return vec![
                ("custom-grpc-provider-no-namespace", grpc_with(json!({ "service": JUDGE }))),
                ("custom-grpc-provider", grpc),
                ("custom-http-provider", http),
                ("custom-bad", http_with(json!({ "port": 999_999 }))),
            ];
        }
        "custom-both-http-tcp" => grpc,
        "custom-bad-multiple-providers" | "custom-only-http" => http,
        "simple-policy-td-aliases" => domains("td1", &["cluster.local"]),
        "simple-policy-multiple-td-aliases" => domains("td1", &["cluster.local", "some-td"]),
        "simple-policy-principal-with-wildcard" => domains("td1", &["foobar"]),
        "td-aliases-source-principal" => domains("new-td", &["old-td", "some-trustdomain"]),
        _ => json!({}),
    };
    vec![(input, mesh)]
}

fn expected(folder: &Path, name: &str) -> Vec<Value> {
    let files =
        ["-out.yaml", "-out1.yaml", "-out2.yaml"].iter().flat_map(|end| ending_in(folder, end));
    let own = files.filter(|(stem, _)| stem == name);
    own.map(|(_, path)| yaml::parse(&fs::read_to_string(path).unwrap()).unwrap()).collect()
}

#[test]
fn every_policy_gives_the_expected_filters() {
    for protocol in ["http", "tcp"] {
        let cases = shared_cases(&format!("corpus/envoy-rbac/{protocol}"), "-in.yaml");
        for (input, path) in cases.iter().filter(|(input, _)| input != OBSOLETE) {
            for (output, mesh) in variants(input) {
                let surroundings = [
                    json!({
                        "apiVersion": "v1", "kind": "ConfigMap",
                        "metadata": { "name": "istio", "namespace": "istio-system" },
                        "data": { "mesh": mesh.to_string() },
                    }),
                    json!({
                        "apiVersion": "v1", "kind": "Service",
                        "metadata": { "name": "my-custom-ext-authz", "namespace": "foo" },
                        "spec": { "ports": [{ "port": 9000 }] },
                    }),
                ];
                let policies = fs::read_to_string(path).unwrap();
                let objects =
                    format!("{policies}\n---\n{}\n---\n{}", surroundings[0], surroundings[1]);
                let (mut filters, _) = inbound_filters(&objects, protocol == "http", &[]);
                filters.retain(|filter| {
                    let name = filter["name"].as_str().unwrap();
                    name.ends_with(".rbac") || name.ends_with(".ext_authz")
                });
                assert_eq!(
                    filters,
                    expected(path.parent().unwrap(), output),
                    "{protocol}/{output}"
                );
            }
        }
    }
}
