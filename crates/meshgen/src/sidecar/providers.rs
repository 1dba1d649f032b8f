//! The mesh config's extension providers. The services that they name often do not exist.

use serde_json::{Value, json};

use super::universe::{OUTSIDE_HOSTS, service_host};
use crate::{Generator, merged};

pub(super) const AUTHORIZERS: [&str; 2] = ["gate-http", "gate-grpc"];
/// The first is built in.
pub(super) const LOGGERS: [&str; 5] = ["envoy", "file", "http-log", "tcp-log", "otel-log"];
pub(super) const TRACERS: [&str; 4] = ["zipkin", "datadog", "skywalking", "otel"];

fn service(dice: &mut Generator) -> Value {
    let host = if dice.one_in(4) { dice.pick(&OUTSIDE_HOSTS).into() } else { service_host(dice) };
    let service = format!("{}{host}", dice.pick(&["", "", "shop/"]));
    json!({"service": service, "port": dice.pick(&[80, 9090])})
}

pub(super) fn authorizers(dice: &mut Generator) -> Vec<Value> {
    if dice.one_in(4) {
        return Vec::new();
    }
    let common = |dice: &mut Generator| {
        let body = json!({
            "maxRequestBytes": 4096,
            "allowPartialMessage": dice.maybe_flag(2),
            "packAsBytes": dice.maybe_flag(2),
        });
        let settings = json!({
            "timeout": dice.maybe_duration(3),
            "failOpen": dice.maybe_flag(3),
            "clearRouteCache": dice.maybe_flag(4),
            "statusOnError": dice.maybe(3, &["503", "401"]),
            "includeRequestBodyInCheck": dice.maybe(3, &[body]),
        });
        merged(service(dice), settings)
    };
    let names = ["authorization", "x-gate-*", "*-token"];
    let http = json!({
        "pathPrefix": dice.maybe(2, &["/check"]),
        "includeHeadersInCheck": dice.maybe_few(5, &names),
        "includeRequestHeadersInCheck": dice.maybe_few(2, &names),
        "includeAdditionalHeadersInCheck": dice.maybe(3, &[json!({"x-mesh": "shop", "x-from": "in"})]),
        "headersToUpstreamOnAllow": dice.maybe_few(3, &names),
        "headersToDownstreamOnDeny": dice.maybe_few(3, &names),
        "headersToDownstreamOnAllow": dice.maybe_few(3, &names),
    });
    vec![
        json!({"name": AUTHORIZERS[0], "envoyExtAuthzHttp": merged(common(dice), http)}),
        json!({"name": AUTHORIZERS[1], "envoyExtAuthzGrpc": common(dice)}),
    ]
}

pub(super) fn observers(dice: &mut Generator) -> Vec<Value> {
    let formats = [json!({"text": "%PROTOCOL%"}), json!({"labels": {"code": "%RESPONSE_CODE%"}})];
    let file = json!({
        "path": dice.maybe(2, &["/var/log/access"]),
        "logFormat": dice.maybe(2, &formats),
        "omitEmptyValues": dice.maybe_flag(3),
    });
    let stream = json!({
        "logName": dice.maybe(2, &["own"]),
        "filterStateObjectsToLog": dice.maybe_few(3, &["peer"]),
    });
    let headers = json!({
        "additionalRequestHeadersToLog": dice.maybe_few(3, &["x-user"]),
        "additionalResponseHeadersToLog": dice.maybe_few(3, &["x-cost"]),
        "additionalResponseTrailersToLog": dice.maybe_few(3, &["x-sum"]),
    });
    let logs = json!({"logName": dice.maybe(2, &["own"]), "logFormat": dice.maybe(2, &formats)});
    let zipkin = json!({
        "maxTagLength": dice.maybe(2, &[64]),
        "enable64bitTraceId": dice.maybe_flag(3),
        "path": dice.maybe(3, &["/spans"]),
        "traceContextOption": dice.maybe(3, &["USE_B3_WITH_W3C_PROPAGATION"]),
        "timeout": dice.maybe_duration(3),
        "headers": dice.maybe_few(3, &[json!({"name": "x-key", "value": "open"})]),
    });
    let key = json!([{"name": "x-key", "value": "open"}]);
    let transports = [
        json!({"http": {"path": "/v1/traces", "timeout": "7s", "headers": key}}),
        json!({"grpc": {"timeout": "7s", "initialMetadata": key}}),
        json!({"resourceDetectors": {"environment": {}}, "maxTagLength": 64}),
        json!({}),
    ];
    let remote = [
        (LOGGERS[2], "envoyHttpAls", merged(stream.clone(), headers)),
        (LOGGERS[3], "envoyTcpAls", stream),
        (LOGGERS[4], "envoyOtelAls", logs),
        (TRACERS[0], "zipkin", zipkin),
        (TRACERS[1], "datadog", json!({"maxTagLength": dice.maybe(2, &[64])})),
        (TRACERS[2], "skywalking", json!({"accessToken": dice.maybe(2, &["open"])})),
        (TRACERS[3], "opentelemetry", dice.pick(&transports)),
    ];
    let remote =
        remote.map(|(name, kind, own)| json!({"name": name, kind: merged(service(dice), own)}));
    [json!({"name": LOGGERS[1], "envoyFileAccessLog": file})].into_iter().chain(remote).collect()
}
