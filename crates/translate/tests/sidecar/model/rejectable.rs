//! Valid objects from which istiod builds what Envoy rejects.

use super::*;

const EXTERNAL: &str = "outbound|80||db.example.com";

fn world(host: &str, fields: &str, balancer: &str) -> World {
    let entry = format!("hosts: [{host}], ports: [{{name: http, number: 80}}], {fields}");
    let rule = format!("host: {host}, trafficPolicy: {{loadBalancer: {{{balancer}}}}}");
    let client = pod("shop/client", "istio-locality: north.one", "10.0.0.9");
    let objects =
        [istio("ServiceEntry", "shop/db", &entry), istio("DestinationRule", "shop/db", &rule)];
    World::new(&[&client, &objects[0], &objects[1]])
}

#[test]
fn a_logical_dns_cluster_whose_endpoint_has_no_share_is_not_sent() {
    let balancer = "localityLbSetting: {distribute: [{from: 'north/*', to: {'north/*': 100}}]}";
    for (locality, is_sent) in [("north/two", true), ("south/one", false)] {
        let endpoint = format!("{{address: a.example.com, locality: {locality}}}");
        let fields = format!("resolution: DNS_ROUND_ROBIN, endpoints: [{endpoint}]");
        let world = world("db.example.com", &fields, balancer);
        assert_eq!(world.sent(type_url::CLUSTER).contains_key(EXTERNAL), is_sent);
        assert_eq!(world.departs(), !is_sent);
    }
}

#[test]
fn weights_keep_their_ratio_within_32_bits() {
    let fields = "resolution: STATIC, endpoints:
        [{address: 10.1.0.1, weight: 4000000000}, {address: 10.1.0.2, weight: 2000000000}]";
    let sent = world("db.example.com", fields, "").sent(type_url::ASSIGNMENT);
    let endpoints = list(&sent[EXTERNAL]["endpoints"][0]["lbEndpoints"]);
    let weights = Vec::from_iter(endpoints.map(|it| it["loadBalancingWeight"].as_u64().unwrap()));
    assert_eq!(weights, [1_333_333_334, 666_666_667]);
}

#[test]
fn a_cookie_loses_attributes_that_span_lines() {
    let cookie = r#"{name: visit, ttl: 1s, attributes: [{name: SameSite, value: "Strict\n"}]}"#;
    let balancer = format!("consistentHash: {{httpCookie: {cookie}}}");
    let world = world("db.example.com", "resolution: DNS", &balancer);
    let table = world.sent(type_url::ROUTE)["80"].to_string();
    assert!(table.contains("visit") && !table.contains("SameSite"), "{table}");
    assert!(world.departs());
}

#[test]
fn a_server_name_that_would_be_too_long_is_left_out() {
    let fields = "resolution: STATIC, location: MESH_INTERNAL, endpoints: [{address: 10.1.0.1}]";
    for (labels, has_name) in [(3, true), (4, false)] {
        let host = format!("{}com", format!("{}.", "a".repeat(60)).repeat(labels));
        let sent = world(&host, fields, "").sent(type_url::CLUSTER);
        let choice = &sent[&format!("outbound|80||{host}")]["transportSocketMatches"][0];
        let context = &choice["transportSocket"]["typedConfig"];
        assert_eq!((context.is_object(), context["sni"].is_string()), (true, has_name));
    }
}
