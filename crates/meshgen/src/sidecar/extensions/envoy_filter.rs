//! EnvoyFilters with every applyTo, context, match and operation.

mod listeners;
mod routes;

use serde_json::{Value, json};

use self::listeners::{chain, extension, http_filter, listener, listener_filter, network_filter};
use self::routes::{host, route, table};
use super::attached;
use crate::sidecar::SidecarMesh;
use crate::sidecar::universe::{OUTSIDE_HOSTS, PORTS, SUBSETS, service_host};
use crate::{Generator, merged};

const INSERTIONS: [&str; 4] = ["INSERT_BEFORE", "INSERT_AFTER", "INSERT_FIRST", "ADD"];

/// An applyTo, a match, an operation and a value.
type Patch = (&'static str, Value, &'static str, Value);

pub(super) fn objects(dice: &mut Generator, mesh: &SidecarMesh) -> Vec<Value> {
    let object = |_| {
        let patches = Vec::from_iter((0..dice.random.u8(1..6)).map(|_| patch(dice)));
        let spec = json!({"priority": dice.maybe(3, &[-1, 0, 1]), "configPatches": patches});
        let mut object = attached(dice, mesh, "networking.istio.io/v1alpha3", "EnvoyFilter", spec);
        let spec = &mut object["spec"];
        if let Value::Object(selector) = spec["selector"].take() {
            spec["workloadSelector"] = json!({"labels": selector.get("matchLabels")});
        }
        if let target @ Value::Object(_) = spec["targetRef"].take() {
            spec["targetRefs"] = json!([target]);
        }
        let called = [service_host(dice), format!("shop/{}", dice.pick(&OUTSIDE_HOSTS))].join(",");
        let note = json!({"envoyfilter.istio.io/referenced-services": dice.maybe(3, &[called])});
        merged(object, json!({"metadata": {"annotations": note}}))
    };
    (0..4).map(object).collect()
}

fn patch(dice: &mut Generator) -> Value {
    let makers: [fn(&mut Generator) -> Patch; 12] = [
        listener,
        listener_filter,
        chain,
        network_filter,
        http_filter,
        http_filter,
        table,
        host,
        route,
        cluster,
        cluster,
        extension,
    ];
    let (apply_to, condition, operation, value) = dice.pick(&makers)(dice);
    let contexts = ["ANY", "SIDECAR_INBOUND", "SIDECAR_OUTBOUND", "GATEWAY"];
    let metadata = [
        json!({"NAMESPACE": "shop"}),
        json!({"CLUSTER_ID": "Kubernetes", "NODE_NAME": "node-a"}),
        json!({"ABSENT": ""}),
    ];
    let general = json!({
        "context": dice.maybe(2, &contexts),
        "proxy": {
            "proxyVersion": dice.maybe(8, &[r"^1\.30.*", r"1\.2[89]", r"^\d"]),
            "metadata": dice.maybe(10, &metadata),
        },
    });
    let value = Some(value).filter(|_| operation != "REMOVE");
    json!({
        "applyTo": apply_to,
        "match": merged(general, condition),
        "patch": {"operation": operation, "value": value},
    })
}

/// `name` follows `envoy.extensions.`.
fn typed(name: &str, fields: Value) -> Value {
    merged(json!({"@type": format!("type.googleapis.com/envoy.extensions.{name}")}), fields)
}

fn label(dice: &mut Generator) -> String {
    format!("own-{}", dice.random.u16(..))
}

fn socket(dice: &mut Generator, side: &str) -> Value {
    let common = json!({"tls_params": {"ecdh_curves": ["P-384"]}, "alpn_protocols": [label(dice)]});
    let context = format!("transport_sockets.tls.v3.{side}TlsContext");
    let config = typed(&context, json!({"common_tls_context": common}));
    json!({"name": "envoy.transport_sockets.tls", "typed_config": config})
}

fn cluster(dice: &mut Generator) -> Patch {
    let names = ["PassthroughCluster", "BlackHoleCluster", "InboundPassthroughCluster", "encap"];
    let wanted = json!({
        "portNumber": dice.maybe(3, &PORTS),
        "service": dice.sometimes(3, |dice| service_host(dice).into()),
        "subset": dice.maybe(8, &SUBSETS),
        "name": dice.maybe(8, &names),
    });
    let options = json!({"explicit_http_config": {"http2_protocol_options": {}}});
    let options = json!({"envoy.extensions.upstreams.http.v3.HttpProtocolOptions":
        typed("upstreams.http.v3.HttpProtocolOptions", options)});
    let (operation, value) = match dice.random.u8(..8) {
        0 => ("REMOVE", json!({})),
        1 | 2 => {
            let name = if dice.one_in(4) { dice.pick(&names).into() } else { label(dice) };
            ("ADD", json!({"name": name, "type": "STATIC", "connect_timeout": "2s"}))
        }
        3 => {
            ("MERGE", json!({"alt_stat_name": "own", "transport_socket": socket(dice, "Upstream")}))
        }
        _ => (
            "MERGE",
            json!({
                "connect_timeout": dice.maybe(2, &["0.25s", "3s"]),
                "circuit_breakers": {"thresholds": [{"priority": "HIGH", "max_requests": 9}]},
                "typed_extension_protocol_options": dice.maybe(3, &[options]),
            }),
        ),
    };
    ("CLUSTER", json!({"cluster": wanted}), operation, value)
}
