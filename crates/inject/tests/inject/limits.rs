//! A small pod must not be able to cost much.

use serde_json::{Value, json};

use crate::support::{admit, injector, pod};

fn refusal(pod: &Value) -> String {
    admit(&injector(&[]), pod).unwrap_err().to_string()
}

#[test]
fn aliases_in_a_pods_proxy_config_may_not_expand_to_much() {
    let with_copies = |count| {
        let copies = String::from_iter((0..count).map(|number| format!("  K{number}: *text\n")));
        let config = format!("proxyMetadata:\n  K: &text {}\n{copies}", "a".repeat(30_000));
        pod(json!({"annotations": {"proxy.istio.io/config": config}}))
    };
    admit(&injector(&[]), &with_copies(2)).unwrap();
    let refusal = refusal(&with_copies(50));
    assert!(refusal.starts_with("metadata.annotations[proxy.istio.io/config]"), "{refusal}");
}

#[test]
fn a_pods_proxy_config_has_few_values() {
    let config = format!("a: &a [{}]\nb: [{}]", ["x"; 999].join(", "), ["*a"; 49].join(", "));
    let refusal = refusal(&pod(json!({"annotations": {"proxy.istio.io/config": config}})));
    assert!(refusal.contains("the document is too large"), "{refusal}");
}

#[test]
fn a_pod_may_have_256_init_containers_and_no_more() {
    let with_init_containers = |count: usize| {
        let mut pod = pod(json!({"name": "web"}));
        let containers = (0..count).map(|number| json!({"name": format!("c{number}")}));
        pod["spec"]["initContainers"] = containers.collect();
        pod
    };
    admit(&injector(&[]), &with_init_containers(256)).unwrap();
    let refusal = refusal(&with_init_containers(257));
    assert!(refusal.starts_with("spec.initContainers"), "{refusal}");
    assert!(refusal.contains("more than 256"), "{refusal}");
}

#[test]
fn containers_are_few_distinct_and_free_of_merge_directives() {
    let many = Vec::from_iter((0..257).map(|number| json!({"name": format!("c{number}")})));
    for (containers, reason) in [
        (json!(many), "more than 256"),
        (json!([{"name": "app"}, {"name": "app"}]), "the same name"),
        (json!([{"name": "istio-proxy", "env": [{"$patch": "replace"}]}]), "begins with $"),
    ] {
        let refusal = refusal(&json!({"spec": {"containers": containers}}));
        assert!(refusal.starts_with("spec.containers") && refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn a_pod_names_few_templates() {
    let templates = ["sidecar"; 33].join(",");
    let refusal = refusal(&pod(json!({"annotations": {"inject.istio.io/templates": templates}})));
    assert!(refusal.contains("more than 32 templates"), "{refusal}");
}
