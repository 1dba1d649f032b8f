//! Reading, merging and checking, each judged by prost-reflect's reading of the result.
#![allow(clippy::unwrap_used)]

use mizzen_reflect::{Fault, Message, Type, check, from_json, merge};
use mizzen_wire::json::from_encoded;
use mizzen_wire::type_url::{CLUSTER, LISTENER, ROUTE};
use serde_json::{Value, json};

const LIMIT: &str =
    "type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit";

fn read(of: &str, json: &Value) -> Message {
    from_json(Type::find(of).unwrap(), json).unwrap().message
}

fn shown(of: &str, message: &Message) -> Value {
    from_encoded(of, &message.encode()).unwrap()
}

fn words(Fault { field, message }: Fault) -> String {
    format!("{field} {message}")
}

fn configured(config: Value) -> Value {
    json!({ "typedPerFilterConfig": { "own": config } })
}

#[test]
fn every_form_of_value_is_read_as_istio_reads_it() {
    let written = json!({
        "name": "a", "connect_timeout": "1m30.5s", "perConnectionBufferLimitBytes": "4096",
        "lb_policy": "RANDOM", "dns_lookup_family": 1, "respect_dns_ttl": false, "type": "STATIC",
        "filters": null, "preconnect_policy": { "predictive_preconnect_ratio": 1.5 },
        "metadata": { "filter_metadata": { "own": { "b": [1.5, null, true], "a": { "": "" } } } },
        "upstream_bind_config": { "socket_options": [{ "level": -1, "buf_value": "AQI=" }] },
        "health_checks": [{ "http_health_check": { "expected_statuses": [{ "end": 2.0 }] } }],
        "common_lb_config": { "override_host_status": { "statuses": ["HEALTHY", "UNKNOWN"] } },
    });
    let expected = json!({
        "name": "a", "connectTimeout": "90.500s", "perConnectionBufferLimitBytes": 4096,
        "lbPolicy": "RANDOM", "dnsLookupFamily": "V4_ONLY", "type": "STATIC",
        "preconnectPolicy": { "predictivePreconnectRatio": 1.5 },
        "metadata": { "filterMetadata": { "own": { "b": [1.5, null, true], "a": { "": "" } } } },
        "upstreamBindConfig": { "socketOptions": [{ "level": "-1", "bufValue": "AQI=" }] },
        "healthChecks": [{ "httpHealthCheck": { "expectedStatuses": [{ "end": "2" }] } }],
        "commonLbConfig": { "overrideHostStatus": { "statuses": ["HEALTHY", "UNKNOWN"] } },
    });
    assert_eq!(shown(CLUSTER, &read(CLUSTER, &written)), expected);
    assert_eq!(read(CLUSTER, &written), read(CLUSTER, &expected));
}

#[test]
fn what_cannot_be_read_is_named_by_its_path() {
    for (written, expected) in [
        (json!({ "virtual_hosts": {} }), ".virtual_hosts must be a list"),
        (json!({ "virtualHosts": [{ "name": 1 }] }), ".virtualHosts[0].name must be a string"),
        (json!({ "validate_clusters": "true" }), ".validate_clusters must be true or false"),
        (json!({ "max_direct_response_body_size_bytes": -1 }), "must be a number within its"),
        (configured(json!({})), ".typedPerFilterConfig.own.@type must name"),
        (configured(json!({ "@type": "a.Typo" })), ".own.@type a.Typo is not a known type"),
        (
            configured(json!({ "@type": LIMIT, "token_bucket": { "fill_interval": 1 } })),
            ".own.token_bucket.fill_interval must be a duration",
        ),
    ] {
        let fault = words(from_json(Type::find(ROUTE).unwrap(), &written).err().unwrap());
        assert!(fault.contains(expected), "{fault}");
    }
    let reading = from_json(Type::find(ROUTE).unwrap(), &json!({ "nmae": "a" })).unwrap();
    assert_eq!(Vec::from_iter(reading.doubts.into_iter().map(|it| it.field)), [".nmae"]);
}

#[test]
fn a_contributed_extension_is_left_for_the_proxy_to_read() {
    let golang = "type.googleapis.com/envoy.extensions.filters.http.golang.v3alpha.Config";
    let table = read(ROUTE, &configured(json!({ "@type": golang, "library_id": "own" })));
    let wrapper = "type.googleapis.com/xds.type.v3.TypedStruct";
    let expected = json!({ "@type": wrapper, "typeUrl": golang, "value": { "library_id": "own" } });
    assert_eq!(shown(ROUTE, &table), configured(expected));
}

#[test]
fn merging_follows_istios_rules() {
    let with = |timeout, status, notes, more: Value| {
        let mut all = json!({
            "connectTimeout": timeout, "metadata": { "filterMetadata": notes },
            "commonLbConfig": { "overrideHostStatus": { "statuses": status } },
        });
        all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        all
    };
    let target = json!({ "name": "a", "type": "EDS", "filters": [{ "name": "x" }], "closeConnectionsOnHostHealthFailure": true });
    let target = with("10s", json!(["HEALTHY"]), json!({ "b": { "x": "1" }, "c": {} }), target);
    let patch = json!({ "clusterType": { "name": "own" }, "filters": [{ "name": "y" }], "closeConnectionsOnHostHealthFailure": false });
    let patch = with("0.5s", json!(["DRAINING"]), json!({ "b": { "y": "2" }, "a": {} }), patch);
    let expected = with(
        "0.500s",
        json!(["HEALTHY", "DRAINING"]),
        json!({ "a": {}, "b": { "y": "2" }, "c": {} }),
        json!({
            "name": "a", "clusterType": { "name": "own" },
            "filters": [{ "name": "x" }, { "name": "y" }], "closeConnectionsOnHostHealthFailure": true,
        }),
    );
    let mut merged = read(CLUSTER, &target);
    merge(Type::find(CLUSTER).unwrap(), &mut merged, &read(CLUSTER, &patch)).unwrap();
    assert_eq!(shown(CLUSTER, &merged), expected);
    assert_eq!(merged.encode(), read(CLUSTER, &expected).encode(), "one value has one encoding");
}

#[test]
fn each_kind_of_constraint_is_checked() {
    let host = |host: Value| json!({ "virtual_hosts": [host] });
    let route = |route: Value| host(json!({ "name": "a", "domains": ["*"], "routes": [route] }));
    let answer = |status| {
        route(json!({ "match": { "prefix": "/" }, "direct_response": { "status": status } }))
    };
    let in_struct = json!({ "@type": "udpa.type.v1.TypedStruct", "type_url": LIMIT, "value": {} });
    for (of, written, expected) in [
        (ROUTE, answer(200), ""),
        (
            ROUTE,
            answer(600),
            ".virtual_hosts[0].routes[0].direct_response.status must be below 600",
        ),
        (ROUTE, route(json!({ "redirect": {} })), ".virtual_hosts[0].routes[0].match is required"),
        (ROUTE, route(json!({ "match": { "path": "" } })), ".routes[0] must have one of route, "),
        (ROUTE, host(json!({ "name": "a" })), ".domains its number of items must be at least 1"),
        (ROUTE, json!({ "internal_only_headers": ["a\n"] }), "[0] has a character that HTTP"),
        (ROUTE, configured(json!({ "@type": LIMIT })), ".own.stat_prefix is required"),
        (ROUTE, configured(in_struct), ".own.value.stat_prefix is required"),
        (CLUSTER, json!({ "name": "a", "connect_timeout": "0s" }), "seconds must be above 0"),
        (CLUSTER, json!({ "name": "a", "lb_policy": 99 }), ".lb_policy must be a defined value"),
        (LISTENER, json!({ "listener_filters_timeout": "-1s" }), "must not be negative"),
        (LISTENER, json!({ "max_connections_to_accept_per_socket_event": 0 }), "be above 0"),
    ] {
        let found = check(Type::find(of).unwrap(), &read(of, &written)).err().map(words);
        let is_expected = found
            .as_ref()
            .map_or(expected.is_empty(), |it| !expected.is_empty() && it.contains(expected));
        assert!(is_expected, "{written}: {found:?}");
    }
}
