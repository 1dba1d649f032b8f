//! Patches of route tables, virtual hosts and routes.

use serde_json::{Value, json};

use super::{INSERTIONS, Patch, label, typed};
use crate::Generator;
use crate::sidecar::universe::{OUTSIDE_HOSTS, PORTS, service_host};

fn header(dice: &mut Generator) -> Value {
    json!([{"header": {"key": label(dice), "value": "1"}}])
}

fn in_table(dice: &mut Generator, host: Value) -> Value {
    json!({"routeConfiguration": {
        "portNumber": dice.maybe(3, &PORTS),
        "name": dice.maybe(10, &["80", "http.8080", "inbound|8080||"]),
        "portName": dice.maybe(12, &["https", "a"]),
        "gateway": dice.maybe(12, &["shop/a", "istio-system/a"]),
        "vhost": host,
    }})
}

fn in_host(dice: &mut Generator, route: Value) -> Value {
    let names = ["allow_any".into(), "inbound|http|80".into(), service_host(dice) + ":80"];
    let domains = ["*".into(), service_host(dice), OUTSIDE_HOSTS[0].into()];
    let host = json!({"name": dice.maybe(4, &names), "domainName": dice.maybe(4, &domains), "route": route});
    in_table(dice, host)
}

fn answering(dice: &mut Generator) -> Value {
    json!({"name": label(dice), "match": {"path": "/own"}, "direct_response": {"status": 204}})
}

fn own_host(dice: &mut Generator) -> Value {
    json!({"name": label(dice), "domains": [label(dice)], "routes": [answering(dice)]})
}

pub(super) fn table(dice: &mut Generator) -> Patch {
    let value = json!({
        "response_headers_to_add": header(dice),
        "virtual_hosts": dice.sometimes(4, |dice| json!([own_host(dice)])),
    });
    ("ROUTE_CONFIGURATION", in_table(dice, Value::Null), "MERGE", value)
}

pub(super) fn host(dice: &mut Generator) -> Patch {
    let limit =
        typed("filters.http.local_ratelimit.v3.LocalRateLimit", json!({"stat_prefix": "own"}));
    let operation = dice.pick(&["MERGE", "MERGE", "ADD", "INSERT_FIRST", "REPLACE", "REMOVE"]);
    let value = match operation {
        "MERGE" => {
            json!({"request_headers_to_add": header(dice), "typed_per_filter_config": {"own": limit}})
        }
        _ => own_host(dice),
    };
    let mut condition = in_host(dice, Value::Null);
    if operation == "REPLACE" {
        // A difference that is intended in any other host is known by that host's name.
        let name = dice.pick(&["allow_any", "inbound|http|80", "inbound|http|0"]);
        condition["routeConfiguration"]["vhost"]["name"] = name.into();
    }
    ("VIRTUAL_HOST", condition, operation, value)
}

pub(super) fn route(dice: &mut Generator) -> Patch {
    let wanted = dice.sometimes(2, |dice| {
        let actions = ["ANY", "ROUTE", "REDIRECT", "DIRECT_RESPONSE"];
        json!({"name": dice.maybe(3, &["default", "allow_any"]), "action": dice.maybe(2, &actions)})
    });
    let operation = dice.pick(&[&INSERTIONS[..], &["MERGE", "MERGE", "MERGE", "REMOVE"]].concat());
    let value = match operation {
        "MERGE" if dice.one_in(2) => json!({"route": {"cluster": "own", "timeout": "500ms"}}),
        "MERGE" => json!({"response_headers_to_add": header(dice)}),
        _ => answering(dice),
    };
    ("HTTP_ROUTE", in_host(dice, wanted), operation, value)
}
