//! EnvoyFilter.

use super::envoy_patch;
use super::selection::{ANY_TARGET, WORKLOAD_SELECTOR};
use crate::field::Field;
use crate::formats::{self, PORT};
use crate::schema::{INT32, OPEN, Schema, TEXT, UINT32, choice, list, map, message};

const MATCH_KINDS: [&str; 4] = ["listener", "routeConfiguration", "cluster", "waypoint"];
const HTTP_MANAGERS: [&str; 2] =
    ["envoy.filters.network.http_connection_manager", "envoy.http_connection_manager"];

pub(super) const SPEC: Schema = message(&[
    ("workloadSelector", WORKLOAD_SELECTOR),
    ("targetRefs", list(&ANY_TARGET).at_most(16)),
    ("configPatches", list(&CONFIG_PATCH)),
    ("priority", INT32),
])
.rule(|spec| spec.at_most_one_of(&["workloadSelector", "targetRefs"]));

const CONFIG_PATCH: Schema =
    message(&[("applyTo", APPLY_TO), ("match", MATCH), ("patch", PATCH)]).rule(config_patch);

const APPLY_TO: Schema = choice(&[
    "INVALID",
    "LISTENER",
    "FILTER_CHAIN",
    "NETWORK_FILTER",
    "HTTP_FILTER",
    "ROUTE_CONFIGURATION",
    "VIRTUAL_HOST",
    "HTTP_ROUTE",
    "CLUSTER",
    "EXTENSION_CONFIG",
    "BOOTSTRAP",
    "LISTENER_FILTER",
]);

const OPERATION: Schema = choice(&[
    "INVALID",
    "MERGE",
    "ADD",
    "REMOVE",
    "INSERT_BEFORE",
    "INSERT_AFTER",
    "INSERT_FIRST",
    "REPLACE",
]);

const PATCH: Schema = message(&[
    ("operation", OPERATION),
    ("value", OPEN),
    ("filterClass", choice(&["UNSPECIFIED", "AUTHN", "AUTHZ", "STATS"])),
]);

const MATCH: Schema = message(&[
    ("context", choice(&["ANY", "SIDECAR_INBOUND", "SIDECAR_OUTBOUND", "GATEWAY", "WAYPOINT"])),
    ("proxy", message(&[("proxyVersion", TEXT), ("metadata", map(&TEXT))])),
    ("listener", LISTENER),
    ("routeConfiguration", ROUTE_TABLE),
    ("cluster", CLUSTER),
    ("waypoint", message(&[("portNumber", PORT), ("filter", FILTER), ("route", NAMED)])),
])
.rule(|condition| {
    condition.at_most_one_of(&MATCH_KINDS);
    if condition.get("context").text() == "WAYPOINT" {
        condition.demand(&["waypoint"], "in the context WAYPOINT");
    } else {
        condition.forbid(&["waypoint"], "outside the context WAYPOINT");
    }
});

const NAMED: Schema = message(&[("name", TEXT)]);
const FILTER: Schema = message(&[("name", TEXT), ("subFilter", NAMED)]);
const CLUSTER: Schema =
    message(&[("portNumber", UINT32), ("service", TEXT), ("subset", TEXT), ("name", TEXT)]);

const LISTENER: Schema = message(&[
    ("portNumber", UINT32),
    ("portName", TEXT),
    ("filterChain", FILTER_CHAIN),
    ("listenerFilter", TEXT),
    ("name", TEXT),
]);

const FILTER_CHAIN: Schema = message(&[
    ("name", TEXT),
    ("sni", TEXT),
    ("transportProtocol", TEXT),
    ("applicationProtocols", TEXT),
    ("filter", FILTER),
    ("destinationPort", UINT32),
]);

const ROUTE_TABLE: Schema = message(&[
    ("portNumber", UINT32),
    ("portName", TEXT),
    ("gateway", TEXT),
    ("vhost", message(&[("name", TEXT), ("domainName", TEXT), ("route", ROUTE)])),
    ("name", TEXT),
]);

const ROUTE: Schema = message(&[
    ("name", TEXT),
    ("action", choice(&["ANY", "ROUTE", "REDIRECT", "DIRECT_RESPONSE"])),
]);

fn config_patch(item: Field<'_>) {
    let (place, condition, patch) = (item.get("applyTo"), item.get("match"), item.get("patch"));
    // Istio asks nothing more of a waypoint's patch.
    if condition.get("context").text() == "WAYPOINT" {
        return;
    }
    let operation = patch.get("operation");
    for choice in [place, operation] {
        choice.require(choice.text_or("INVALID") != "INVALID", "is required");
    }
    if operation.text() != "REMOVE" {
        patch.demand(&["value"], "unless the operation is REMOVE");
    }
    let version = condition.get("proxy").get("proxyVersion");
    if version.is_filled() {
        formats::regex(version);
    }
    let when = format!("when applyTo is {}", place.text());
    match place.text() {
        "LISTENER" | "FILTER_CHAIN" | "NETWORK_FILTER" | "HTTP_FILTER" => {
            condition.forbid(&["routeConfiguration", "cluster"], &when);
            filter_match(condition.get("listener").get("filterChain").get("filter"), place.text());
        }
        "ROUTE_CONFIGURATION" | "VIRTUAL_HOST" | "HTTP_ROUTE" => {
            condition.forbid(&["listener", "cluster"], &when);
        }
        "CLUSTER" => condition.forbid(&["listener", "routeConfiguration"], &when),
        _ => {}
    }
    envoy_patch::check(patch.get("value"), place);
}

fn filter_match(filter: Field<'_>, place: &str) {
    if !filter.is_set() {
        return;
    }
    filter.warn_if(!place.ends_with("_FILTER"), "has no effect on a patch of more than a filter");
    filter.demand(&["name"], "to match a filter");
    let (name, inner) = (filter.get("name"), filter.get("subFilter"));
    if inner.is_set() {
        inner.require(place == "HTTP_FILTER", "is only for the applyTo HTTP_FILTER");
        inner.demand(&["name"], "to match a filter");
        let problem = format_args!("must be {} to have a subFilter", HTTP_MANAGERS[0]);
        name.require(HTTP_MANAGERS.contains(&name.text()), problem);
    }
}
