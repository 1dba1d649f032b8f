//! DestinationRules, and the settings that Sidecars and the mesh config share with them.

use serde_json::{Value, json};

use super::universe::{NETWORKING, PORTS, SUBSETS, export_to, host_or_wildcard, subject_alt_names};
use crate::{Generator, merged};

pub(super) fn destination_rule(dice: &mut Generator) -> Value {
    let subsets = |dice: &mut Generator| {
        let names = if dice.breaks_a_rule() { vec!["v1", "v1"] } else { dice.few(&SUBSETS) };
        Value::from_iter(names.into_iter().map(|name| {
            let labels = [
                json!({"version": name}),
                json!({"version": name}),
                dice.selector(),
                json!({"topology.kubernetes.io/zone": "one"}),
                Value::Null,
            ];
            json!({
                "name": name,
                "labels": dice.pick(&labels),
                "trafficPolicy": dice.sometimes(2, traffic_policy),
            })
        }))
    };
    let selector = dice.sometimes(5, |dice| json!({"matchLabels": dice.selector()}));
    let spec = json!({
        "host": host_or_wildcard(dice),
        "trafficPolicy": (!dice.one_in(5)).then(|| traffic_policy(dice)),
        "subsets": dice.sometimes(2, subsets),
        "exportTo": (selector.is_null() || dice.breaks_a_rule()).then(|| dice.sometimes(4, export_to)),
        "workloadSelector": selector,
    });
    dice.namespaced(NETWORKING, "DestinationRule", json!({"spec": spec}))
}

fn traffic_policy(dice: &mut Generator) -> Value {
    let for_port = |dice: &mut Generator| {
        let port = (!dice.breaks_a_rule()).then(|| json!({"number": dice.pick(&PORTS)}));
        merged(port_policy(dice), json!({"port": port}))
    };
    let tunnel = |dice: &mut Generator| {
        let protocol = dice.maybe(2, &["CONNECT", "POST"]);
        json!({"protocol": protocol, "targetHost": "far.example.com", "targetPort": 8443})
    };
    let own = json!({
        "portLevelSettings": dice.maybe_list(3, for_port),
        "tunnel": dice.sometimes(12, tunnel),
        "proxyProtocol": dice.sometimes(10, |dice| json!({"version": dice.maybe(2, &["V1", "V2"])})),
        "retryBudget": dice.sometimes(8, |dice| {
            json!({"percent": dice.maybe(2, &[0.0, 35.5]), "minRetryConcurrency": dice.maybe(2, &[0, 5])})
        }),
    });
    merged(port_policy(dice), own)
}

fn port_policy(dice: &mut Generator) -> Value {
    json!({
        "loadBalancer": dice.sometimes(2, load_balancer),
        "connectionPool": dice.sometimes(3, connection_pool),
        "outlierDetection": dice.sometimes(3, outlier_detection),
        "tls": dice.sometimes(3, client_tls),
    })
}

fn load_balancer(dice: &mut Generator) -> Value {
    let simple =
        ["UNSPECIFIED", "LEAST_CONN", "RANDOM", "PASSTHROUGH", "ROUND_ROBIN", "LEAST_REQUEST"];
    let is_hashed = dice.one_in(3);
    let warmup = |dice: &mut Generator| {
        json!({
            "duration": dice.maybe_duration(1),
            "minimumPercent": dice.maybe(2, &[0.0, 25.5]),
            "aggression": dice.maybe(2, &[1.0, 2.5]),
        })
    };
    json!({
        "simple": (!is_hashed && !dice.one_in(4)).then(|| dice.pick(&simple)),
        "consistentHash": is_hashed.then(|| consistent_hash(dice)),
        "localityLbSetting": dice.sometimes(3, |dice| locality_setting(dice, false)),
        "warmupDurationSecs": dice.maybe_duration(6),
        "warmup": dice.sometimes(5, warmup),
    })
}

fn consistent_hash(dice: &mut Generator) -> Value {
    let attribute = |dice: &mut Generator| json!({"name": dice.pick(&["SameSite", "Secure"]), "value": dice.maybe(2, &["Strict"])});
    let cookie = json!({
        "name": "visit",
        "path": dice.maybe(2, &["/cart"]),
        "ttl": dice.maybe(2, &["0s", "60s"]),
        "attributes": dice.maybe_list(2, attribute),
    });
    let keys = [
        json!({"httpHeaderName": "x-user"}),
        json!({"httpCookie": cookie}),
        json!({"useSourceIp": !dice.one_in(4)}),
        json!({"httpQueryParameterName": "user"}),
    ];
    let algorithms = [
        json!({"ringHash": {"minimumRingSize": dice.maybe(2, &[2048])}}),
        json!({"maglev": {"tableSize": dice.maybe(2, &[1009])}}),
        json!({"minimumRingSize": 512}),
        json!({}),
    ];
    merged(dice.or_refused(&keys, &[json!({})]), dice.pick(&algorithms))
}

/// Unless it `must_be_valid`, its origins may overlap and its two kinds of failover may clash.
pub(super) fn locality_setting(dice: &mut Generator, must_be_valid: bool) -> Value {
    let shares = [
        json!({"north/one/*": 70, "north/two/*": 20, "south/*": 10}),
        json!({"north/*": 100}),
        json!({"*": 100}),
    ];
    let origins = ["north/*", "south/one", "north/one/*", "*"];
    let origins = dice.few(&origins[..if must_be_valid { 2 } else { 4 }]).into_iter();
    let distribute = origins.map(|from| json!({"from": from, "to": dice.pick(&shares)}));
    let distribute = Value::from_iter(distribute);
    let labels = [
        "topology.kubernetes.io/region",
        "topology.kubernetes.io/zone",
        "topology.istio.io/network",
        "kubernetes.io/hostname",
        "version",
        "app=web",
    ];
    let failover =
        [json!({"from": "north", "to": "south"}), json!({"from": "south", "to": "west"})];
    let beside_failover = &labels[if must_be_valid { 2 } else { 0 }..];
    let ways = [
        json!({"distribute": distribute}),
        json!({"failover": dice.few(&failover)}),
        json!({"failoverPriority": dice.few(&labels)}),
        json!({"failover": dice.few(&failover), "failoverPriority": dice.few(beside_failover)}),
        json!({}),
    ];
    merged(json!({"enabled": dice.maybe_flag(2)}), dice.pick(&ways))
}

pub(super) fn connection_pool(dice: &mut Generator) -> Value {
    let tcp = |dice: &mut Generator| {
        json!({
            "maxConnections": dice.maybe(2, &[0, 100]),
            "connectTimeout": dice.maybe_duration(2),
            "tcpKeepalive": dice.sometimes(3, keepalive),
            "maxConnectionDuration": dice.maybe_duration(3),
            "idleTimeout": dice.maybe(3, &["0s", "90s"]),
        })
    };
    let http = |dice: &mut Generator| {
        json!({
            "http1MaxPendingRequests": dice.maybe(3, &[0, 10]),
            "http2MaxRequests": dice.maybe(3, &[0, 500]),
            "maxRequestsPerConnection": dice.maybe(3, &[0, 1]),
            "maxRetries": dice.maybe(3, &[0, 4]),
            "idleTimeout": dice.maybe_duration(3),
            "h2UpgradePolicy": dice.maybe(3, &["DEFAULT", "DO_NOT_UPGRADE", "UPGRADE"]),
            "useClientProtocol": dice.maybe_flag(4),
            "maxConcurrentStreams": dice.maybe(3, &[0, 64]),
        })
    };
    json!({
        "tcp": (!dice.one_in(3)).then(|| tcp(dice)),
        "http": (!dice.one_in(3)).then(|| http(dice)),
    })
}

pub(super) fn keepalive(dice: &mut Generator) -> Value {
    json!({
        "probes": dice.maybe(2, &[0, 5]),
        "time": dice.maybe_duration(2),
        "interval": dice.maybe_duration(2),
    })
}

fn outlier_detection(dice: &mut Generator) -> Value {
    json!({
        "consecutiveErrors": dice.maybe(6, &[4]),
        "consecutive5xxErrors": dice.maybe(2, &[0, 3]),
        "consecutiveGatewayErrors": dice.maybe(3, &[0, 2]),
        "splitExternalLocalOriginErrors": dice.maybe_flag(3),
        "consecutiveLocalOriginFailures": dice.maybe(3, &[0, 6]),
        "interval": dice.maybe_duration(2),
        "baseEjectionTime": dice.maybe(2, &["15s", "600s"]),
        "maxEjectionPercent": dice.maybe(2, &[0, 50, 100]),
        "minHealthPercent": dice.maybe(3, &[0, 30]),
    })
}

fn client_tls(dice: &mut Generator) -> Value {
    let mode = dice.pick(&["DISABLE", "SIMPLE", "SIMPLE", "MUTUAL", "MUTUAL", "ISTIO_MUTUAL"]);
    let has_credentials = matches!(mode, "SIMPLE" | "MUTUAL") || dice.breaks_a_rule();
    let is_named = has_credentials && dice.one_in(8);
    let has_files = has_credentials && (!is_named || dice.breaks_a_rule());
    let has_pair = has_files && (mode == "MUTUAL") != dice.breaks_a_rule();
    json!({
        "mode": (mode != "DISABLE" || !dice.one_in(4)).then_some(mode),
        "credentialName": is_named.then_some("client-keys"),
        "clientCertificate": has_pair.then_some("/etc/keys/client.pem"),
        "privateKey": has_pair.then_some("/etc/keys/client.key"),
        "caCertificates": has_files.then(|| dice.maybe(2, &["/etc/keys/root.pem", "system"])),
        "caCrl": has_files.then(|| dice.maybe(4, &["/etc/keys/revoked.pem"])),
        "subjectAltNames": dice.sometimes(3, subject_alt_names),
        "sni": dice.maybe(3, &["front.example.com"]),
        "insecureSkipVerify": dice.maybe_flag(5),
    })
}
