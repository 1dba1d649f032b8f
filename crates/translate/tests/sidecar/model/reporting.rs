//! The access logs and metrics that Telemetry objects ask for.

use mizzen_wire::type_url;
use serde_json::{Value, json};

use super::telemetry::{faulty_fields, manager, telemetry, world};
use super::{World, claims, list, service};

const FILES: &str = "extensionProviders: [{name: a, envoyFileAccessLog: {path: /a}},
    {name: b, envoyFileAccessLog: {path: /b}},
    {name: remote, envoyTcpAls: {service: logs.shop.svc.cluster.local, port: 81}}]";
const OWN: &str = "selector: {matchLabels: {app: cart}}";

/// Of the client's side, and of the server's.
fn managers(world: &World) -> [Value; 2] {
    ["0.0.0.0_80", "virtualInbound"].map(|listener| manager(world, listener))
}

/// Each as its path or else its name, and any filter.
fn logs(world: &World) -> [String; 2] {
    let describe = |log: &Value| {
        let place = log["typedConfig"]["path"].as_str().or(log["name"].as_str()).unwrap();
        let filter = log["filter"]["extensionFilter"]["typedConfig"]["expression"].as_str();
        filter.map_or_else(|| place.into(), |filter| format!("{place} if {filter}"))
    };
    managers(world).map(|it| Vec::from_iter(list(&it["accessLog"]).map(describe)).join(", "))
}

fn stats(world: &World) -> [Option<Value>; 2] {
    managers(world).map(|manager| {
        let filter = list(&manager["httpFilters"]).find(|filter| filter["name"] == "istio.stats");
        filter.map(|filter| filter["typedConfig"].clone())
    })
}

#[test]
fn logs_are_inherited_from_the_mesh_to_the_namespace_to_the_workload() {
    let of_mesh = "accessLogging: [{providers: [{name: b}, {name: a}], filter: {expression: x}}]";
    let settings = format!("accessLogFile: /old, {FILES}");
    assert_eq!(logs(&world(&settings, &[])), ["/old", "/old"]);
    for (of_namespace, of_workload, expected) in [
        ("", "", ["/a if x, /b if x", "/a if x, /b if x"]),
        ("{providers: [{name: a}], match: {mode: SERVER}}", "", ["/a if x, /b if x", "/a"]),
        ("{providers: [{name: a}]}, {providers: [{name: b}]}", "", ["/a, /b", "/a, /b"]),
        ("{disabled: true}", "", ["", ""]),
        ("{disabled: true}", "{match: {mode: CLIENT}}", ["/a if x, /b if x", ""]),
        ("{providers: [{name: a}]}", "{providers: [{name: B}]}", ["/b", "/b"]),
        ("", "{providers: [{name: remote}], disabled: true}", ["/old", "/old"]),
    ] {
        let objects = [
            telemetry("istio-system/all", of_mesh),
            telemetry("shop/all", &format!("accessLogging: [{of_namespace}]")),
            telemetry("shop/own", &format!("{OWN}, accessLogging: [{of_workload}]")),
        ];
        let world = world(&settings, &objects.each_ref().map(String::as_str));
        assert_eq!(logs(&world), expected, "{of_namespace} then {of_workload}");
    }
}

#[test]
fn a_listener_logs_only_what_passes_both_its_own_filter_and_the_users() {
    let spec = "accessLogging: [{providers: [{name: a}], filter: {expression: x}}]";
    let world = world(FILES, &[&telemetry("shop/all", spec)]);
    let log = &world.sent(type_url::LISTENER)["virtualInbound"]["accessLog"][0];
    let both = &log["filter"]["andFilter"]["filters"];
    assert_eq!(both[0], json!({"responseFlagFilter": {"flags": ["NR"]}}));
    assert_eq!(both[1]["extensionFilter"]["typedConfig"]["expression"], "x");
}

#[test]
fn a_rule_that_does_nothing_or_that_envoy_would_reject_is_named() {
    let spec = "metrics: [{}, {providers: [{name: a}]}], accessLogging: [{filter: {expression: x}},
        {providers: [{name: a}], filter: {expression: 'x ='}}, {providers: [{name: remote}]}]";
    let mut world = world(FILES, &[&telemetry("shop/all", spec)]);
    assert_eq!(logs(&world)[0], "/a");
    let mut expected = vec![
        "spec.accessLogging[0].filter",
        "spec.accessLogging[0].providers",
        "spec.accessLogging[1].filter.expression",
        "spec.accessLogging[2].providers",
        "spec.metrics[0].providers",
        "spec.metrics[1].providers",
    ];
    assert_eq!(faulty_fields(&world), expected);

    world.put(&service("shop/logs", "10.96.0.6"));
    world.put(&telemetry("istio-system/all", "metrics: [{providers: [{name: prometheus}]}]"));
    assert_eq!(logs(&world)[0], "/a, envoy.tcp_grpc_access_log");
    expected.drain(3..5);
    assert_eq!(faulty_fields(&world), expected);
}

#[test]
fn overrides_of_metrics_add_up_for_each_side() {
    let of_mesh = "metrics: [{reportingInterval: 2s, overrides: [
        {match: {metric: REQUEST_COUNT}, tagOverrides: {a: {value: x}, b: {value: z}}},
        {match: {customMetric: orders, mode: SERVER}, disabled: true}]}]";
    let own = "metrics: [{overrides: [{match: {metric: REQUEST_COUNT, mode: CLIENT}, tagOverrides: {b: {operation: REMOVE}}}]}]";
    let world = world(
        "defaultProviders: {metrics: [prometheus]}",
        &[
            &telemetry("istio-system/all", of_mesh),
            &telemetry("shop/own", &format!("{OWN}, {own}")),
        ],
    );
    let [client, server] = stats(&world).map(Option::unwrap);
    assert_eq!(client["tcpReportingDuration"], "2s");
    assert_eq!(
        client["metrics"],
        json!([{"name": "requests_total", "dimensions": {"a": "x"}, "tagsToRemove": ["b"]}])
    );
    assert_eq!(
        server["metrics"],
        json!([
            {"name": "requests_total", "dimensions": {"a": "x", "b": "z"}},
            {"name": "orders", "drop": true},
        ])
    );
}

#[test]
fn turning_all_metrics_off_removes_the_filter_until_any_later_override() {
    let off = "metrics: [{providers: [{name: prometheus}], overrides: [{disabled: true}]}]";
    let mut world = world("", &[&telemetry("istio-system/all", off)]);
    assert_eq!(stats(&world), [None, None]);
    let one =
        "metrics: [{overrides: [{match: {metric: REQUEST_SIZE, mode: SERVER}, disabled: true}]}]";
    world.put(&telemetry("shop/all", one));
    let [client, server] = stats(&world);
    assert_eq!(client, None);
    assert_eq!(server.unwrap()["metrics"], json!([{"name": "request_bytes", "drop": true}]));
}

#[test]
fn proxies_share_listeners_for_each_direction_in_which_their_settings_are_equal() {
    let logging = "accessLogging: [{providers: [{name: a}]}]";
    let mut world = world(FILES, &[&telemetry("shop/own", &format!("{OWN}, {logging}"))]);
    let mut other = claims(json!({"DNS_CAPTURE": "true", "LABELS": {"app": "till"}}));
    other.name = "till.shop".into();
    world.0.apply_with_proxies([], [(1, Some(other.into()))]);
    let audiences = |world: &World| {
        let size = world.0.graph.sizes().find(|&(name, _)| name == "outbound listener audiences");
        size.unwrap().1
    };
    assert_eq!(audiences(&world), 2);

    let same = format!("selector: {{matchLabels: {{app: till}}}}, {logging}");
    world.put(&telemetry("shop/till", &same));
    assert_eq!(audiences(&world), 1);

    let inbound_only = same.replace("}]}]", "}]}, {match: {mode: SERVER}, disabled: true}]");
    let runs = world.put(&telemetry("shop/till", &inbound_only));
    assert_eq!((runs.get("inbound listeners"), runs.get("outbound listeners")), (Some(&1), None));
}
