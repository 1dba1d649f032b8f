//! Route tables.

use mizzen_wire::{Resource, json, type_url};
use serde_json::{Value, json};

use super::{World, claims, istio, list, service};

const CART: &str = "cart.shop.svc.cluster.local:80";
const TO_CART: &str = "route: [{destination: {host: cart}}]";

/// The services `shop/cart` and `shop/till`, with these HTTP rules for the first.
fn shop(rules: &str) -> World {
    let services = [service("shop/cart", "10.96.0.1"), service("shop/till", "10.96.0.2")];
    World::new(&[&services[0], &services[1], &cart_rules(rules)])
}

fn cart_rules(rules: &str) -> String {
    istio("VirtualService", "shop/cart", &format!("hosts: [cart], http: [{rules}]"))
}

fn entry(path: &str, fields: &str) -> String {
    let ports = "ports: [{number: 80, name: http, protocol: HTTP}]";
    istio("ServiceEntry", path, &format!("{ports}, {fields}"))
}

impl World {
    fn virtual_host(&self, name: &str) -> Value {
        let table = &self.sent(type_url::ROUTE)["80"];
        list(&table["virtualHosts"]).find(|host| host["name"] == name).cloned().unwrap_or_default()
    }

    fn route_names(&self, host: &str) -> Value {
        list(&self.virtual_host(host)["routes"]).map(|route| route["name"].clone()).collect()
    }

    fn flawed_fields(&self) -> Vec<&str> {
        let departures = self.0.graph.diagnostics().filter(|diagnostic| diagnostic.departs);
        departures.map(|diagnostic| diagnostic.field.as_str()).collect()
    }

    fn table_of(&self, proxy: u64) -> Resource {
        let view = self.0.graph.view();
        let resources = view.get(self.0.envoy.resources, &proxy).unwrap();
        resources.routes[0].get("80").unwrap().clone()
    }

    fn connect(&mut self, id: u64, namespace: &str, labels: Value) {
        let mut claims = claims(json!({ "DNS_CAPTURE": "true", "LABELS": labels }));
        claims.namespace = namespace.into();
        claims.dns_domain = format!("{namespace}.svc.cluster.local").into();
        self.0.apply_with_proxies([], [(id, Some(claims.into()))]);
    }
}

#[test]
fn a_rule_that_envoy_would_reject_costs_only_itself() {
    let two = |weight| format!("{{destination: {{host: cart}}, weight: {weight}}}, ").repeat(2);
    let forwarding = [
        ("match: [{uri: {regex: '(?=a)'}}]", "match[0].uri.regex"),
        ("match: [{headers: {a: {prefix: ''}}}]", "match[0].headers.a.prefix"),
        ("match: [{queryParams: {a: {regex: 'a**'}}}]", "match[0].queryParams.a.regex"),
        ("rewrite: {uriRegexRewrite: {match: '['}}", "rewrite.uriRegexRewrite.match"),
        ("corsPolicy: {allowOrigins: [{regex: '*'}]}", "corsPolicy.allowOrigins[0].regex"),
        ("headers: {response: {set: {load: 100%}}}", "headers.response.set.load"),
        ("timeout: -1s", "timeout"),
        ("retries: {attempts: 1, backoff: 0s}", "retries.backoff"),
        ("fault: {abort: {httpStatus: 99}}", "fault.abort.httpStatus"),
    ];
    let others = [
        (format!("route: [{}]", two(0)), "route"),
        (format!("route: [{}]", two(-1)), "route"),
        ("redirect: {redirectCode: 304}".into(), "redirect.redirectCode"),
        ("directResponse: {}".into(), "directResponse.status"),
    ];
    let forwarding = forwarding.map(|(flaw, field)| (format!("{flaw}, {TO_CART}"), field));
    for (flawed, field) in forwarding.into_iter().chain(others) {
        let world = shop(&format!("{{name: flawed, {flawed}}}, {{name: sound, {TO_CART}}}"));
        assert_eq!(world.route_names(CART), json!(["sound"]), "{flawed}");
        assert_eq!(world.route_names("till.shop.svc.cluster.local:80"), json!(["default"]));
        assert_eq!(world.flawed_fields(), [format!("spec.http[0].{field}")]);
    }
}

#[test]
fn a_flawed_match_leaves_the_rules_other_matches() {
    let matches = "[{name: a, uri: {regex: '('}}, {name: b, uri: {regex: '/users/{id}'}}]";
    let world = shop(&format!("{{name: rule, match: {matches}, {TO_CART}}}"));
    assert_eq!(world.route_names(CART), json!(["rule.b"]));
}

#[test]
fn a_host_with_no_usable_rule_is_reached_directly() {
    assert_eq!(shop("{name: aimless}").route_names(CART), json!(["default"]));
}

#[test]
fn a_request_without_the_header_passes_without_headers() {
    let world = shop(&format!("{{match: [{{withoutHeaders: {{a: {{exact: b}}}}}}], {TO_CART}}}"));
    let header = &world.virtual_host(CART)["routes"][0]["match"]["headers"][0];
    assert_eq!([&header["invertMatch"], &header["treatMissingHeaderAsEmpty"]], [true, true]);
}

#[test]
fn a_delegate_counts_from_when_it_arrives_until_it_goes() {
    let mut world = shop("{name: outer, match: [{uri: {prefix: /a}}], delegate: {name: part}}");
    assert_eq!(world.route_names(CART), json!(["default"]));
    let rule = |name| format!("{{name: {name}, match: [{{uri: {{exact: /{name}}}}}], {TO_CART}}}");
    let part =
        istio("VirtualService", "shop/part", &format!("http: [{}, {}]", rule("b"), rule("a")));
    world.put(&part);
    assert_eq!(world.route_names(CART), json!(["outer-a"]));
    world.delete(&part);
    assert_eq!(world.route_names(CART), json!(["default"]));
}

#[test]
fn every_address_of_an_entry_is_a_domain() {
    let entry = entry("shop/api", "hosts: [api.example], addresses: [192.0.2.1, 192.0.2.2]");
    let domains = &World::new(&[&entry]).virtual_host("api.example:80")["domains"];
    assert_eq!(*domains, json!(["api.example", "api.example.", "192.0.2.1", "192.0.2.2"]));
}

#[test]
fn a_short_name_yields_to_the_host_that_it_spells() {
    let (service, entry) =
        (service("com/example", "10.96.0.1"), entry("shop/a", "hosts: [example.com]"));
    let world = World::new(&[&service, &entry]);
    let has_name = |host| list(&world.virtual_host(host)["domains"]).any(|it| it == "example.com");
    assert!(has_name("example.com:80"));
    assert!(!has_name("example.com.svc.cluster.local:80"));
}

#[test]
fn only_one_virtual_host_takes_every_name() {
    let world = World::new(&[&entry("shop/a", "hosts: ['*']")]);
    let table = &world.sent(type_url::ROUTE)["80"];
    assert_eq!(Vec::from_iter(list(&table["virtualHosts"]).map(|host| &host["name"])), ["*:80"]);
    assert!(world.departs());
}

#[test]
fn a_change_of_weights_only_refills_the_tables() {
    let split = |weight| {
        let share = |host, weight| format!("{{destination: {{host: {host}}}, weight: {weight}}}");
        format!("{{route: [{}, {}]}}", share("cart", weight), share("till", 100 - weight))
    };
    let mut world = shop(&split(90));
    let runs = world.put(&cart_rules(&split(50)));
    assert_eq!(runs.get("route tables"), Some(&1));
    assert_eq!([runs.get("scopes"), runs.get("route table layouts")], [None, None]);
    let action = &world.virtual_host(CART)["routes"][0]["route"];
    assert_eq!(action["weightedClusters"]["clusters"][0]["weight"], 50);
}

#[test]
fn only_labels_that_a_rule_mentions_part_an_audience() {
    let for_testers =
        format!("{{name: test, match: [{{sourceLabels: {{role: test}}}}], {TO_CART}}}");
    let mut world = shop(&for_testers);
    world.connect(1, "shop", json!({ "role": "live", "app": "a" }));
    world.connect(2, "shop", json!({ "role": "test", "app": "b" }));
    world.connect(3, "shop", json!({ "role": "test", "app": "c" }));
    let runs = world.put(&service("shop/extra", "10.96.0.3"));
    assert_eq!(runs["route table layouts"], 2);
    let has_rule = |proxy| {
        let table = json::from_encoded(type_url::ROUTE, &world.table_of(proxy).body()).unwrap();
        list(&table["virtualHosts"]).any(|host| host["routes"][0]["name"] == "test")
    };
    assert_eq!([0, 1, 2, 3].map(has_rule), [false, false, true, true]);
}

#[test]
fn other_namespaces_share_the_bytes_of_virtual_hosts() {
    let mut world = shop(&format!("{{{TO_CART}}}"));
    world.connect(1, "bank", json!({}));
    world.connect(2, "post", json!({}));
    let parts = |proxy| {
        Vec::from_iter(world.table_of(proxy).chunks().skip(1).map(|it| it.bytes().as_ptr()))
    };
    assert_eq!(parts(1).len(), 3);
    assert_eq!(parts(1), parts(2));
    assert_ne!(parts(0), parts(1));
}

#[test]
fn a_wildcard_is_not_shortened_to_take_every_name() {
    let mut claims = claims(json!({}));
    claims.dns_domain = "office.example".into();
    let entry = entry("shop/a", "hosts: ['*.example']");
    let world = World::with(&Default::default(), claims, &[&entry]);
    assert_eq!(world.virtual_host("*.example:80")["domains"], json!(["*.example", "*.example."]));
    assert_eq!(world.virtual_host("allow_any")["domains"], json!(["*"]));
}
