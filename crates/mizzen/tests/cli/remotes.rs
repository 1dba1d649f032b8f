//! Commands over files that stand for two clusters.

use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER, LISTENER};
use serde_json::json;

use crate::support::{mizzen, printed_json, run_with_input};

const WEST: &str = "crates/mizzen/tests/cli/remotes/west.yaml";
const EAST: &str = "--remote east=crates/mizzen/tests/cli/remotes/east.yaml";

fn json_of(command: &str) -> serde_json::Value {
    printed_json(&mizzen(&format!("{command} {EAST} -o json")).output().unwrap())
}

#[test]
fn a_remote_gives_the_endpoints_of_its_own_discovered_namespaces() {
    let dump = json_of(&format!("render -f {WEST} --proxy shop/client"));
    assert!(dump[ASSIGNMENT].to_string().contains("10.1.0.1"), "{}", dump[ASSIGNMENT]);
    assert!(!dump[CLUSTER].to_string().contains("vault"));

    let listeners = json_of(&format!("render -f {WEST} --proxy east/shop/web"))[LISTENER].take();
    assert!(listeners.to_string().contains("inbound|80||"), "it is not found in its own cluster");
}

#[test]
fn a_request_is_followed_into_a_remote_pod_under_the_local_policies() {
    let explain = format!("explain -f {WEST} --from shop/client web");
    let answer = json_of(&explain);
    assert_eq!(answer["verdict"], "allow");
    assert!(answer.to_string().contains("east/shop/web"), "{answer}");

    let policy = "{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy,
      metadata: {name: none, namespace: shop}, spec: {}}";
    let denied = run_with_input(&mut mizzen(&format!("{explain} {EAST} -f - -o json")), policy);
    assert_eq!(printed_json(&denied)["verdict"], "deny");
}

#[test]
fn pruning_leaves_a_remotes_objects_alone() {
    assert_eq!(json_of(&format!("diff -f {WEST} --against {WEST} --prune"))["objects"], json!([]));
}

#[test]
fn the_local_cluster_is_no_remote() {
    let output = mizzen(&format!("check -f {WEST} --clusterID east {EAST}")).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8(output.stderr).unwrap().contains("east is the local cluster"));
}
