//! Telemetry objects.

use serde_json::{Value, json};

use super::attached;
use super::observers::{COUNTERS, SAMPLING_TRACER};
use crate::Generator;
use crate::sidecar::SidecarMesh;
use crate::sidecar::providers::{LOGGERS, TRACERS};

const MODES: [&str; 3] = ["CLIENT", "SERVER", "CLIENT_AND_SERVER"];

pub(super) fn objects(dice: &mut Generator, mesh: &SidecarMesh) -> Vec<Value> {
    let object = |dice: &mut Generator| {
        let spec = json!({
            "metrics": dice.maybe_list(2, metrics),
            "accessLogging": dice.maybe_list(2, logging),
            "tracing": dice.maybe_list(2, tracing),
        });
        attached(dice, mesh, "telemetry.istio.io/v1", "Telemetry", spec)
    };
    (0..dice.random.usize(1..=5)).map(|_| object(dice)).collect()
}

fn providers(dice: &mut Generator, fitting: &[&str]) -> Value {
    let names = match dice.random.u8(..12) {
        0..3 => return Value::Null,
        3 => dice.few(&["missing", "Prometheus", "ENVOY", "zipkin"]),
        _ => dice.few(fitting),
    };
    names.into_iter().map(|name| json!({"name": name})).collect()
}

fn traffic(dice: &mut Generator) -> Value {
    dice.sometimes(3, |dice| json!({"mode": dice.pick(&MODES)}))
}

fn metrics(dice: &mut Generator) -> Value {
    json!({
        "providers": providers(dice, &COUNTERS),
        "overrides": (!dice.one_in(4)).then(|| dice.list(metric_override)),
        "reportingInterval": dice.maybe_duration(3),
    })
}

fn metric_override(dice: &mut Generator) -> Value {
    let standard = [
        "ALL_METRICS",
        "REQUEST_COUNT",
        "REQUEST_COUNT",
        "REQUEST_DURATION",
        "TCP_SENT_BYTES",
        "GRPC_REQUEST_MESSAGES",
    ];
    let (field, name) = match dice.one_in(4) {
        true => (
            "customMetric",
            dice.pick(&["orders", "Baskets", "requests_total", "REQUEST_COUNT"]).into(),
        ),
        false => ("metric", Value::from((!dice.one_in(5)).then(|| dice.pick(&standard)))),
    };
    let changes = [
        json!({"operation": "REMOVE"}),
        json!({"operation": "UPSERT", "value": "request.host"}),
        json!({"value": "'shop'"}),
    ];
    let tags = dice.few(&["request_protocol", "response_code", "team"]).into_iter();
    let tags = Value::from_iter(tags.map(|tag| (tag, dice.pick(&changes))));
    json!({
        "match": (!dice.one_in(5)).then(|| json!({field: name, "mode": dice.maybe(2, &MODES)})),
        "disabled": dice.maybe_flag(3),
        "tagOverrides": dice.maybe(2, &[tags]),
    })
}

fn logging(dice: &mut Generator) -> Value {
    let sound = ["response.code >= 400", "request.url_path != '/healthz' || connection.mtls"];
    json!({
        "match": traffic(dice),
        "providers": providers(dice, &LOGGERS),
        "disabled": dice.maybe_flag(4),
        "filter": dice.sometimes(3, |dice| json!({"expression": dice.or_refused(&sound, &["", "a ="])})),
    })
}

fn tracing(dice: &mut Generator) -> Value {
    let sources = [
        json!({"literal": {"value": "blue"}}),
        json!({"environment": {"name": "ZONE", "defaultValue": dice.maybe(2, &["none"])}}),
        json!({"header": {"name": "x-user", "defaultValue": dice.maybe(2, &["nobody"])}}),
        json!({"formatter": {"value": "%REQ(:METHOD)%"}}),
    ];
    let tags = if dice.one_in(6) { Vec::new() } else { dice.few(&["team", "user", "app"]) };
    let tags = Value::from_iter(tags.into_iter().map(|tag| (tag, dice.pick(&sources))));
    json!({
        "match": traffic(dice),
        "providers": providers(dice, &[&TRACERS[..], &[SAMPLING_TRACER; 2]].concat()),
        "randomSamplingPercentage": dice.maybe(2, &[0.0, 12.5, 100.0]),
        "disableSpanReporting": dice.maybe_flag(6),
        "customTags": dice.maybe(2, &[tags]),
        "useRequestIdForTraceSampling": dice.maybe(4, &[true, false]),
        "enableIstioTags": dice.maybe(4, &[true, false]),
        "disableContextPropagation": dice.maybe_flag(4),
    })
}
