//! What an HTTP route does with a request.

use serde_json::{Value, json};

use super::{string_match, weighted};
use crate::sidecar::universe::destination;
use crate::{Generator, merged};

pub(super) fn action(dice: &mut Generator) -> Value {
    let forward = |dice: &mut Generator| json!({"route": weighted(dice, |dice| json!({"headers": dice.sometimes(6, headers)}))});
    let mut action = match dice.random.u8(..8) {
        0 => json!({"redirect": redirect(dice)}),
        1 => json!({"directResponse": direct_response(dice)}),
        _ => forward(dice),
    };
    if dice.breaks_a_rule() {
        action = merged(action, forward(dice));
    }
    merged(action, options(dice))
}

pub(super) fn options(dice: &mut Generator) -> Value {
    let mirror = |dice: &mut Generator| json!({"destination": destination(dice), "percentage": dice.sometimes(2, percentage)});
    let is_mirrored = dice.one_in(7);
    json!({
        "rewrite": dice.sometimes(5, rewrite),
        "timeout": dice.maybe_duration(5),
        "retries": dice.sometimes(4, retries),
        "fault": dice.sometimes(6, fault),
        "mirror": is_mirrored.then(|| destination(dice)),
        dice.pick(&["mirrorPercent", "mirror_percent"]): is_mirrored.then(|| dice.maybe(2, &[0, 40])),
        "mirrorPercentage": is_mirrored.then(|| dice.sometimes(2, percentage)),
        "mirrors": (!is_mirrored || dice.breaks_a_rule()).then(|| dice.maybe_list(8, mirror)),
        "corsPolicy": dice.sometimes(7, cors),
        "headers": dice.sometimes(5, headers),
    })
}

fn percentage(dice: &mut Generator) -> Value {
    json!({"value": dice.or_refused(&[0.0, 0.07, 12.5, 33.333_33, 100.0], &[150.0])})
}

fn redirect(dice: &mut Generator) -> Value {
    let port = match dice.random.u8(..4) {
        0 => json!({"port": dice.pick(&[80, 443, 8443])}),
        1 => json!({"derivePort": dice.pick(&["FROM_PROTOCOL_DEFAULT", "FROM_REQUEST_PORT"])}),
        _ => json!({}),
    };
    let rest = json!({
        "uri": dice.maybe(2, &["/moved", "/"]),
        "authority": dice.maybe(2, &["two.example.com"]),
        "scheme": dice.maybe(3, &["http", "https"]),
        "redirectCode": dice.sometimes(2, |dice| {
            dice.or_refused(&[301, 302, 303, 307, 308], &[200, 304]).into()
        }),
    });
    merged(rest, port)
}

fn direct_response(dice: &mut Generator) -> Value {
    let bodies = [json!({"string": "closed"}), json!({"bytes": "AAEC"}), json!({})];
    json!({"status": dice.or_refused(&[200, 404, 503], &[99]), "body": dice.maybe(2, &bodies)})
}

fn rewrite(dice: &mut Generator) -> Value {
    let is_regex = dice.one_in(3);
    json!({
        "uri": (!is_regex || dice.breaks_a_rule()).then(|| dice.maybe(2, &["/", "/new", "/new/"])),
        "uriRegexRewrite": is_regex.then(|| json!({"match": "^/v([0-9])/(.*)$", "rewrite": "/\\2/\\1"})),
        "authority": dice.maybe(2, &["inner.example.com"]),
    })
}

pub(in crate::sidecar) fn retries(dice: &mut Generator) -> Value {
    let conditions = [
        "5xx",
        "gateway-error,503",
        "reset, 404,retriable-status-codes",
        "502",
        "unavailable,cancelled",
    ];
    json!({
        "attempts": (!dice.one_in(8)).then(|| dice.or_refused(&[0, 1, 3, 3], &[-1])),
        "perTryTimeout": dice.maybe_duration(2),
        "retryOn": dice.sometimes(2, |dice| dice.or_refused(&conditions, &["never", "999,"]).into()),
        "retryRemoteLocalities": dice.maybe_flag(4),
        "retryIgnorePreviousHosts": dice.maybe_flag(4),
        "backoff": dice.maybe_duration(4),
    })
}

fn fault(dice: &mut Generator) -> Value {
    let delay = |dice: &mut Generator| {
        json!({
            if dice.one_in(8) { "exponentialDelay" } else { "fixedDelay" }: dice.maybe_duration(1),
            "percentage": dice.sometimes(2, percentage),
            "percent": dice.maybe(4, &[30]),
        })
    };
    let abort = |dice: &mut Generator| {
        let error = match dice.random.u8(..8) {
            0 => json!({"http2Error": "CANCEL"}),
            1..3 => json!({"grpcStatus": dice.or_refused(&["UNAVAILABLE", "OK"], &["LATE"])}),
            _ => json!({"httpStatus": dice.or_refused(&[418, 503], &[99])}),
        };
        merged(error, json!({"percentage": dice.sometimes(2, percentage)}))
    };
    json!({"delay": dice.sometimes(2, delay), "abort": dice.sometimes(2, abort)})
}

fn cors(dice: &mut Generator) -> Value {
    json!({
        "allowOrigin": dice.maybe_few(4, &["https://old.example.com", "*"]),
        "allowOrigins": dice.maybe_list(2, |dice| string_match(dice, &["https://example.com", "*"])),
        "allowMethods": dice.maybe_few(2, &["GET", "POST"]),
        "allowHeaders": dice.maybe_few(2, &["x-team", "x-user"]),
        "exposeHeaders": dice.maybe_few(3, &["x-cost", "x-trace"]),
        "maxAge": dice.maybe_duration(2),
        "allowCredentials": dice.maybe_flag(2),
        "unmatchedPreflights": dice.maybe(3, &["UNSPECIFIED", "FORWARD", "IGNORE"]),
    })
}

fn headers(dice: &mut Generator) -> Value {
    let name = |dice: &mut Generator| {
        dice.or_refused(
            &["x-team", "x-user", "X-Cost", "x-trace", "host"],
            &[":authority", ":path"],
        )
    };
    let values = |dice: &mut Generator| {
        let count = dice.random.usize(1..=2);
        (0..count).map(|_| (name(dice), dice.pick(&["red", "%HOSTNAME%", ""]))).collect()
    };
    let operations = |dice: &mut Generator| {
        json!({
            "set": dice.sometimes(2, values),
            "add": dice.sometimes(2, values),
            "remove": dice.maybe_list(2, |dice| name(dice).into()),
        })
    };
    json!({"request": dice.sometimes(2, operations), "response": dice.sometimes(2, operations)})
}
