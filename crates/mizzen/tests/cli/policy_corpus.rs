//! Istio's own cases for turning a policy into an Authorization.

use std::fs;

use mizzen_wire::type_url::AUTHORIZATION;
use serde_json::{Value, json};

use crate::support::{mizzen, printed_json, run_with_input, shared_cases};

#[test]
fn every_case_matches_apart_from_the_stated_differences() {
    let mut failures = Vec::new();
    for (name, input) in shared_cases("corpus/ambient-policies", "-in.yaml") {
        let golden = fs::read_to_string(input.with_file_name(format!("{name}.yaml"))).unwrap();
        let expected = as_mizzen_has_it(&name, mizzen_api::yaml::parse(&golden).unwrap());
        let ours = converted(&fs::read_to_string(input).unwrap());
        if ours != expected {
            failures.push(format!("{name}\n  ours:     {ours}\n  expected: {expected}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// The one Authorization that is made from these policies, or null.
fn converted(policies: &str) -> Value {
    let output = run_with_input(&mut mizzen("render --ztunnel any -f - -o json"), policies);
    let sent = printed_json(&output);
    // The cases leave out the policy that every mesh with a PeerAuthentication has.
    let is_own = |policy: &&Value| policy["name"] != "istio_converted_static_strict";
    let own = Vec::from_iter(sent[AUTHORIZATION].as_array().unwrap().iter().filter(is_own));
    assert!(own.len() <= 1, "{own:?}");
    own.first().map_or(Value::Null, |&policy| policy.clone())
}

fn as_mizzen_has_it(case: &str, mut golden: Value) -> Value {
    // The cases bypass the API server, which would fill this in.
    if golden.is_object() && golden["namespace"].is_null() {
        golden["namespace"] = "default".into();
    }
    // istiod turns an HTTP-only part of a DENY rule into a clause that never holds. We leave it out.
    if case == "deny-groups" {
        for group in golden["groups"].as_array_mut().unwrap() {
            let clauses = group["rules"].as_array_mut().unwrap();
            clauses.retain(|clause| *clause != json!({"matches": [{}]}));
            if clauses.is_empty() {
                *group = json!({});
            }
        }
    }
    golden
}
