use super::*;

const WEB: &str = "outbound|80||web.farm.svc.cluster.local";
const HOST: &str = "host: web.farm.svc.cluster.local";

fn world(documents: &[&str]) -> World {
    let labels = json!({ "LABELS": { "app": "client" } });
    let web = service("farm/web", "10.96.0.1");
    World::with(&Settings::default(), claims(labels), &[&[&*web], documents].concat())
}

fn rule(path: &str, spec: &str) -> String {
    istio("DestinationRule", path, spec)
}

fn with_policy(policy: &str) -> World {
    world(&[&rule("farm/web", &format!("host: web, trafficPolicy: {{{policy}}}"))])
}

fn cluster(world: &World, name: &str) -> Value {
    world.sent(type_url::CLUSTER).remove(name).unwrap()
}

/// The rule that the cluster names, as `namespace/name`.
fn source(world: &World) -> Option<String> {
    let web = cluster(world, WEB);
    let path = web["metadata"]["filterMetadata"]["istio"]["config"].as_str()?;
    Some(path.split_once("/namespaces/")?.1.replace("/destination-rule", ""))
}

#[test]
fn the_nearest_rule_wins_and_the_next_takes_over_when_it_goes() {
    let selector = "workloadSelector: {matchLabels: {app: client}}";
    let nearest_first = [
        ("shop/selective", format!("{HOST}, {selector}")),
        ("shop/exact", HOST.into()),
        ("shop/narrow", "host: '*.farm.svc.cluster.local'".into()),
        ("shop/wide", "host: '*.local'".into()),
        ("farm/short", "host: web".into()),
        ("istio-system/mesh", HOST.into()),
    ]
    .map(|(path, spec)| (path, rule(path, &spec)));
    let mut world = world(&nearest_first.each_ref().map(|(_, document)| document.as_str()));
    world.put(&rule("elsewhere/unrelated", HOST));
    for (path, document) in &nearest_first {
        assert_eq!(source(&world).as_deref(), Some(*path));
        world.delete(document);
    }
    assert_eq!(source(&world), None);
}

#[test]
fn a_rule_reaches_only_where_it_is_exported() {
    for (export_to, reaches) in [("'*'", true), ("shop", true), (".", false), ("bank, .", false)] {
        let world = world(&[&rule("farm/web", &format!("host: web, exportTo: [{export_to}]"))]);
        assert_eq!(source(&world).is_some(), reaches, "{export_to}");
    }
}

#[test]
fn rules_for_one_host_add_up_their_subsets_and_keep_the_first_policy() {
    let rules = [("a", "RANDOM"), ("b", "LEAST_REQUEST")].map(|(name, simple)| {
        let policy = format!("trafficPolicy: {{loadBalancer: {{simple: {simple}}}}}");
        rule(&format!("farm/{name}"), &format!("host: web, subsets: [{{name: {name}}}], {policy}"))
    });
    let world = world(&[&rules[1], &rules[0]]);
    assert_eq!(cluster(&world, "outbound|80|b|web.farm.svc.cluster.local")["lbPolicy"], "RANDOM");
    assert!(world.0.graph.diagnostics().any(|found| found.field == "spec.trafficPolicy"));
}

#[test]
fn tls_that_a_sidecar_cannot_carry_out_never_becomes_plaintext() {
    for tls in ["SIMPLE, credentialName: key", "MUTUAL, credentialName: key", "MUTUAL"] {
        let world = with_policy(&format!("tls: {{mode: {tls}}}"));
        let web = cluster(&world, WEB);
        assert_eq!(
            (&web["type"], &web["loadAssignment"]),
            (&json!("STATIC"), &Value::Null),
            "{tls}"
        );
        assert!(!world.sent(type_url::ASSIGNMENT).contains_key(WEB), "{tls}");
        assert!(world.departs(), "{tls}");
    }
}

#[test]
fn a_credential_is_used_under_a_selector_or_from_a_config_map() {
    for (selector, credential) in [("workloadSelector: {},", "key"), ("", "configmap://shop/roots")]
    {
        let policy =
            format!("trafficPolicy: {{tls: {{mode: SIMPLE, credentialName: '{credential}'}}}}");
        let world = world(&[&rule("shop/web", &format!("{HOST}, {selector} {policy}"))]);
        assert_eq!(cluster(&world, WEB)["transportSocket"]["name"], "envoy.transport_sockets.tls");
        assert!(!world.departs());
    }
}

#[test]
fn values_that_envoy_would_reject_go_and_the_rest_stays() {
    let world = with_policy(
        "loadBalancer: {consistentHash: {useSourceIp: true, maglev: {tableSize: 100}}},
         connectionPool: {tcp: {connectTimeout: 0s, maxConnections: 7}},
         outlierDetection: {maxEjectionPercent: 101, interval: -1s, consecutive5xxErrors: 3}",
    );
    let web = cluster(&world, WEB);
    assert_eq!((&web["lbPolicy"], &web["maglevLbConfig"]), (&json!("MAGLEV"), &Value::Null));
    assert_eq!(web["connectTimeout"], "10s");
    assert_eq!(web["circuitBreakers"]["thresholds"][0]["maxConnections"], 7);
    assert_eq!(
        web["outlierDetection"],
        json!({ "consecutive5xx": 3, "enforcingConsecutive5xx": 100, "enforcingSuccessRate": 0 })
    );
    let fields =
        world.0.graph.diagnostics().filter(|found| found.field.starts_with("spec.traffic"));
    assert_eq!(fields.count(), 4);
}

#[test]
fn a_subset_of_a_port_that_passes_through_does_so_too() {
    let spec = "host: web, trafficPolicy: {loadBalancer: {simple: PASSTHROUGH}},
                subsets: [{name: v1, trafficPolicy: {loadBalancer: {simple: RANDOM}}}]";
    let world = world(&[&rule("farm/web", spec)]);
    let subset = cluster(&world, "outbound|80|v1|web.farm.svc.cluster.local");
    assert_eq!(subset["type"], "ORIGINAL_DST");
    assert_eq!(subset["lbPolicy"], "CLUSTER_PROVIDED");
    assert!(world.sent(type_url::ASSIGNMENT).is_empty());
}

#[test]
fn a_stock_envoy_neither_gets_nor_offers_metadata_exchange() {
    let mentions = |claims| {
        let world = World::with(&Settings::default(), claims, &[&service("farm/web", "10.96.0.1")]);
        let text = json!(world.sent(type_url::CLUSTER)).to_string();
        assert!(text.contains("tlsMode-istio"));
        ["istio.metadata_exchange", "istio-peer-exchange"].map(|name| text.contains(name))
    };
    assert_eq!(mentions(claims(json!({}))), [true, true]);
    let id = "sidecar~10.0.0.9~client.shop~shop.svc.cluster.local";
    let stock = json!({ "id": id, "extensions": [{ "name": "envoy.filters.http.router" }] });
    assert_eq!(mentions(node::claims(&json::parse(&stock).unwrap()).unwrap()), [false, false]);
}

#[test]
fn baggage_is_read_unless_another_layer_is_in_the_stream() {
    let settings = Settings { ambient: true, baggage: true, ..Settings::default() };
    let mut world = World::with(&settings, claims(json!({})), &[&service("farm/web", "10.96.0.1")]);
    let switch = |web: Value| web["metadata"]["filterMetadata"]["istio.peer_metadata"].clone();
    assert_eq!(cluster(&world, WEB)["filters"][1]["name"], "upstream_hbone_peer_metadata");
    assert_eq!(switch(cluster(&world, WEB)), Value::Null);
    for policy in ["tls: {mode: SIMPLE, insecureSkipVerify: null}", "proxyProtocol: {}"] {
        world.put(&rule("farm/web", &format!("host: web, trafficPolicy: {{{policy}}}")));
        assert_eq!(switch(cluster(&world, WEB)), json!({ "disable_baggage_discovery": true }));
    }
}
