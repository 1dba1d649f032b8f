//! VirtualServices: their hosts, their matches and their TLS and TCP routes.

mod http_action;

use serde_json::{Value, json};

pub(super) use self::http_action::retries;
use super::universe::{NETWORKING, PORTS, SUBNETS, destination, export_to, host_or_wildcard};
use crate::universe::NAMESPACES;
use crate::{Generator, merged};

const DELEGATES: [&str; 2] = ["part-a", "part-b"];
const HEADERS: &[&str] = &["x-team", "x-user", "cookie", "end-user", "@request.auth.claims.sub"];
const GATEWAYS: [&str; 4] = ["mesh", "mesh", "edge", "istio-system/edge"];

pub(super) fn virtual_service(dice: &mut Generator) -> Value {
    let mut hosts = dice.list(|dice| {
        let unusual = dice.pick(&["unknown.example.net", "192.0.2.1", "a.shop", "ONE.example.com"]);
        if dice.one_in(12) { unusual.into() } else { host_or_wildcard(dice).into() }
    });
    if hosts[0] == hosts[1] && !dice.breaks_a_rule() {
        hosts = json!([hosts[0]]);
    }
    let spec = json!({
        "hosts": hosts,
        "gateways": dice.sometimes(6, gateways),
        "exportTo": dice.sometimes(5, export_to),
        "http": (!dice.one_in(5)).then(|| dice.list(|dice| http_route(dice, true))),
        "tls": dice.maybe_list(3, tls_route),
        "tcp": dice.maybe_list(3, tcp_route),
    });
    dice.namespaced(NETWORKING, "VirtualService", json!({"spec": spec}))
}

pub(super) fn delegate(dice: &mut Generator) -> Value {
    let spec = json!({
        "exportTo": dice.sometimes(5, export_to),
        "http": dice.list(|dice| {
            let may_delegate = dice.breaks_a_rule();
            http_route(dice, may_delegate)
        }),
    });
    let fields = json!({"metadata": {"name": dice.pick(&DELEGATES)}, "spec": spec});
    dice.namespaced(NETWORKING, "VirtualService", fields)
}

fn gateways(dice: &mut Generator) -> Value {
    let mut gateways = dice.few(&GATEWAYS);
    gateways.dedup();
    gateways.into()
}

fn http_route(dice: &mut Generator, may_delegate: bool) -> Value {
    let route = json!({
        "name": dice.maybe(3, &["first", "second"]),
        "match": (!dice.one_in(3)).then(|| dice.list(http_match)),
    });
    if may_delegate && dice.one_in(5) {
        let delegate =
            json!({"name": dice.pick(&DELEGATES), "namespace": dice.maybe(2, &["shop"])});
        return merged(merged(route, http_action::options(dice)), json!({"delegate": delegate}));
    }
    merged(route, http_action::action(dice))
}

fn http_match(dice: &mut Generator) -> Value {
    let own = json!({
        "name": dice.maybe(4, &["one", "two"]),
        "uri": (!dice.one_in(3)).then(|| string_match(dice, &["/", "/api", "/api/", "/api/v1"])),
        "scheme": dice.sometimes(12, |dice| string_match(dice, &["https"])),
        "method": dice.sometimes(8, |dice| string_match(dice, &["GET", "POST"])),
        "authority": dice.sometimes(10, |dice| string_match(dice, &["a.shop", "one.example.com"])),
        "headers": dice.sometimes(4, |dice| named_matches(dice, HEADERS)),
        "withoutHeaders": dice.sometimes(8, |dice| named_matches(dice, HEADERS)),
        "queryParams": dice.sometimes(8, |dice| named_matches(dice, &["page", "debug"])),
        "ignoreUriCase": dice.maybe_flag(8),
        "statPrefix": dice.maybe(10, &["counted"]),
    });
    merged(own, connection_match(dice))
}

fn named_matches(dice: &mut Generator, names: &[&str]) -> Value {
    Value::from_iter(dice.few(names).into_iter().map(|name| {
        let is_presence = dice.one_in(6);
        (name, if is_presence { json!({}) } else { string_match(dice, &["red", "re"]) })
    }))
}

fn string_match(dice: &mut Generator, values: &[&str]) -> Value {
    let value = if dice.breaks_a_rule() { "" } else { dice.pick(values) };
    match dice.random.u8(..5) {
        0 => json!({"regex": dice.or_refused(&[".*", "/v[0-9]+/.*", "a|b"], &["*", "", "(?=a)"])}),
        1 | 2 => json!({"exact": value}),
        _ => json!({"prefix": value}),
    }
}

/// What matches of all three protocols have.
fn connection_match(dice: &mut Generator) -> Value {
    json!({
        "port": dice.maybe(5, &PORTS),
        "sourceLabels": dice.sometimes(7, Generator::selector),
        "sourceNamespace": dice.maybe(10, &NAMESPACES),
        "gateways": dice.sometimes(12, gateways),
    })
}

fn tls_route(dice: &mut Generator) -> Value {
    let matches = dice.list(|dice| {
        let names = ["one.example.com", "two.example.com", "*.example.com", "a.shop.svc.cluster.local"];
        let own =
            json!({"sniHosts": dice.few(&names), "destinationSubnets": dice.maybe_few(8, &SUBNETS)});
        merged(own, connection_match(dice))
    });
    json!({"match": matches, "route": weighted(dice, |_| json!({}))})
}

fn tcp_route(dice: &mut Generator) -> Value {
    let matches = dice.maybe_list(2, |dice| {
        let own = json!({
            "destinationSubnets": dice.maybe_few(4, &SUBNETS),
            "sourceSubnet": dice.maybe(20, &SUBNETS),
        });
        merged(own, connection_match(dice))
    });
    json!({"match": matches, "route": weighted(dice, |_| json!({}))})
}

/// Destinations with weights, each with what `more` gives.
fn weighted(dice: &mut Generator, more: fn(&mut Generator) -> Value) -> Value {
    let valid: [&[Option<u32>]; 7] = [
        &[None],
        &[None],
        &[Some(100)],
        &[Some(7)],
        &[Some(75), Some(25)],
        &[Some(1), Some(2), Some(0)],
        &[None, Some(100)],
    ];
    let weights = dice.or_refused(&valid, &[&[], &[None, None]]).iter();
    Value::from_iter(weights.map(|weight| {
        merged(json!({"destination": destination(dice), "weight": weight}), more(dice))
    }))
}
