//! `mizzen preflight` on files.

use serde_json::{Value, json};

use crate::support::{mizzen, printed_json, run_with_input};

const GRPC_CLIENT: &str = "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop, annotations: {inject.istio.io/templates: grpc-simple}}}";

fn installation(words: &[(&str, &str)], more: &str) -> String {
    let defaults = [("$args", ""), ("$variable", "OTHER"), ("$value", ""), ("$mesh", "")];
    let text = include_str!("preflight/istiod.yaml").to_owned();
    let text =
        words.iter().chain(&defaults).fold(text, |text, (word, own)| text.replace(word, own));
    format!("{text}---\n{more}")
}

fn preflight(input: &str) -> (Option<i32>, Value) {
    let output = run_with_input(&mut mizzen("preflight -f - -o json"), input);
    (output.status.code(), printed_json(&output))
}

#[track_caller]
fn assert_blocked(input: &str, expected: &str) {
    let (code, report) = preflight(input);
    let [blocker] = &report["blockers"].as_array().unwrap()[..] else {
        panic!("{expected}: {report}")
    };
    assert!(blocker.as_str().unwrap().contains(expected), "{expected}: {report}");
    assert_eq!(code, Some(1));
}

#[test]
fn what_is_not_needed_or_not_istios_does_not_stand_in_the_way() {
    let note = |name| format!("Deployment istio-system/istiod: {name} is set and is not needed");
    let report =
        json!({ "blockers": [], "notes": [note("--profile"), note("PILOT_DEBOUNCE_AFTER")] });
    assert_eq!(preflight(&installation(&[], "")), (Some(0), report));
}

#[test]
fn mizzens_own_command_does_not_stand_in_the_way() {
    let (code, report) = preflight(&installation(&[("[discovery,", "[serve,")], ""));
    assert_eq!((code, &report["blockers"]), (Some(0), &json!([])));
}

#[test]
fn gateways_waypoints_and_their_routes_do_not_stand_in_the_way() {
    let served = installation(&[], include_str!("preflight/gateways.yaml"));
    let (code, report) = preflight(&served);
    assert_eq!((code, &report["blockers"]), (Some(0), &json!([])));
}

#[test]
fn a_flag_or_a_variable_is_judged_as_serve_would() {
    for (flag, expected) in [
        ("--tls-min-version=1.3", "would not start: --tls-min-version is supported only as 1.2"),
        ("--log_target=a", "--log_target is set and has no effect"),
        ("--invented", "would not start: unexpected argument '--invented'"),
    ] {
        assert_blocked(&installation(&[("$args", flag)], ""), expected);
    }
    for (name, value, expected) in [
        ("XDS_AUTH", "false", "would not start: XDS_AUTH is supported only as true"),
        ("PILOT_ENABLE_MYSQL_FILTER", "true", "PILOT_ENABLE_MYSQL_FILTER is set and has no effect"),
        ("PILOT_ENABLE_GATEWAY_API", "false", "PILOT_ENABLE_GATEWAY_API is set and only stops"),
        ("ISTIO_DUAL_STACK", "perhaps", "is not true or false"),
    ] {
        assert_blocked(&installation(&[("$variable", name), ("$value", value)], ""), expected);
    }
    let unread = installation(&[("$mesh", "configSources: [{address: fs}]")], "");
    assert_blocked(
        &unread,
        "ConfigMap istio-system/shared: data.mesh.configSources: this setting is not",
    );
}

#[test]
fn each_thing_in_use_that_is_not_served_is_named() {
    let gateway_api = "gateway.networking.k8s.io/v1";
    for (version, kind, rest, expected) in [
        (
            gateway_api,
            "Gateway",
            "spec: {gatewayClassName: istio-agentgateway, listeners: []}",
            "gateways of its class",
        ),
        (
            "v1",
            "ConfigMap",
            "data: {bootstrap: 'istiod.istio-system:15010'}",
            "it uses the plaintext",
        ),
    ] {
        let object = format!(
            "{{apiVersion: {version}, kind: {kind}, metadata: {{name: a, namespace: shop}}, {rest}}}"
        );
        assert_blocked(&installation(&[], &object), &format!("{kind} shop/a: {expected}"));
    }
    let remote = "{apiVersion: v1, kind: Secret, metadata: {name: east, namespace: istio-system, labels: {istio/multiCluster: 'true'}},
      stringData: {east: 'users: [{name: a, user: {exec: {command: aws}}}]'}}";
    assert_blocked(
        &installation(&[], remote),
        "Secret istio-system/east: data.east: exec is refused",
    );
    let unreadable =
        "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: http}]}}";
    assert_blocked(&installation(&[], unreadable), "Service default/a: spec.ports[0].port");
    assert_blocked(&installation(&[], "kind: [unclosed"), "-:");
}

#[test]
fn a_template_function_that_we_lack_is_named() {
    let config = json!({ "templates": { "own": "metadata: {name: {{ derivePassword 1 }}}" } });
    let metadata = json!({ "name": "istio-sidecar-injector", "namespace": "istio-system" });
    let map = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": { "config": config.to_string() } });
    assert_blocked(&installation(&[], &map.to_string()), "derivePassword");
}

#[test]
fn a_plaintext_client_stands_in_the_way_unless_the_port_is_asked_for() {
    assert_blocked(&installation(&[], GRPC_CLIENT), "Pod shop/a: it uses the plaintext xDS port");
    let open = installation(&[("$args", "'--grpcAddr=:15010'")], GRPC_CLIENT);
    assert_eq!(preflight(&open).0, Some(0));
}

#[test]
fn the_wrong_revision_is_an_error_and_not_a_clean_result() {
    let output =
        run_with_input(&mut mizzen("preflight -f - --revision canary"), &installation(&[], ""));
    assert!(String::from_utf8_lossy(&output.stderr).contains("istiod is revision default"));
    assert_eq!(output.status.code(), Some(2));
}
