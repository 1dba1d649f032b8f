//! The rules of HTTPRoutes and GRPCRoutes.

use serde_json::{Value, json};

use super::routes::{backend, target};
use crate::{Generator, merged};

pub(super) fn http(dice: &mut Generator) -> Value {
    let redirects = dice.one_in(6);
    let mut filters = common_filters(dice);
    filters.extend(dice.one_in(6).then(|| cors(dice)));
    filters.extend((redirects || dice.one_in(4)).then(|| moving(dice, redirects)));
    let timeouts = json!({
        "request": dice.maybe(2, &["0s", "10s"]),
        "backendRequest": dice.maybe(2, &["0s", "1s500ms"]),
    });
    let retry = json!({
        "attempts": dice.maybe(2, &[0, 3]),
        "backoff": dice.maybe(2, &["50ms"]),
        "codes": dice.maybe_few(2, &[500, 503]),
    });
    json!({
        "name": dice.maybe(5, &["named"]),
        "matches": (!dice.one_in(4)).then(|| dice.list(http_match)),
        "filters": filters,
        "backendRefs": (!redirects && !dice.one_in(12)).then(|| dice.list(filtered_backend)),
        "timeouts": dice.maybe(4, &[timeouts]),
        "retry": dice.maybe(4, &[retry]),
    })
}

pub(super) fn grpc(dice: &mut Generator) -> Value {
    let condition = |dice: &mut Generator| {
        let (service, method) = dice.pick(&[
            (Some("shop.Cart"), Some("Add")),
            (Some("shop.Cart"), None),
            (None, Some("Add")),
        ]);
        let method = json!({"type": test(dice), "service": service, "method": method});
        json!({"method": (!dice.one_in(4)).then_some(method), "headers": named_tests(dice)})
    };
    json!({
        "matches": (!dice.one_in(4)).then(|| dice.list(condition)),
        "filters": common_filters(dice),
        "backendRefs": (!dice.one_in(12)).then(|| dice.list(filtered_backend)),
    })
}

fn test(dice: &mut Generator) -> Value {
    dice.maybe(2, &["Exact", "RegularExpression"])
}

fn http_match(dice: &mut Generator) -> Value {
    let path = json!({
        "type": dice.maybe(2, &["Exact", "PathPrefix", "RegularExpression"]),
        "value": dice.pick(&["/", "/cart", "/cart/", "/cart/v1.0", "/shop"]),
    });
    json!({
        "path": (!dice.one_in(5)).then_some(path),
        "method": dice.maybe(5, &["GET", "POST"]),
        "headers": named_tests(dice),
        "queryParams": named_tests(dice),
    })
}

fn named_tests(dice: &mut Generator) -> Value {
    dice.sometimes(4, |dice| {
        let names = dice.few(&["x-user", "X-Tier"]).into_iter();
        names.map(|name| json!({"type": test(dice), "name": name, "value": "a.*"})).collect()
    })
}

fn filtered_backend(dice: &mut Generator) -> Value {
    merged(
        backend(dice),
        json!({"filters": dice.sometimes(5, |dice| json!([header_filter(dice)]))}),
    )
}

fn common_filters(dice: &mut Generator) -> Vec<Value> {
    let mut filters = Vec::from_iter(dice.one_in(3).then(|| header_filter(dice)));
    while dice.one_in(6) {
        let shares = [json!({}), json!({"percent": 0}), json!({"percent": 25})];
        let share = match dice.one_in(3) {
            true => json!({"fraction": {"numerator": 1, "denominator": dice.maybe(2, &[3])}}),
            false => dice.pick(&shares),
        };
        let mirror = merged(share, json!({"backendRef": target(dice)}));
        filters.push(json!({"type": "RequestMirror", "requestMirror": mirror}));
    }
    if dice.breaks_a_rule() {
        let extension = json!({"group": "example.com", "kind": "Login", "name": "a"});
        filters.push(json!({"type": "ExtensionRef", "extensionRef": extension}));
    }
    filters
}

fn header_filter(dice: &mut Generator) -> Value {
    let values = [
        json!({"name": "X-Shop", "value": "one"}),
        json!({"name": "x-shop", "value": "two"}),
        json!({"name": "x-port", "value": "%DOWNSTREAM_LOCAL_PORT%"}),
        json!({"name": "Host", "value": "inner.example.com"}),
    ];
    let edits = json!({
        "set": dice.maybe_few(2, &values),
        "add": dice.maybe_few(2, &values[..3]),
        "remove": dice.maybe_few(3, &["X-Secret", "cookie"]),
    });
    match dice.one_in(3) {
        true => json!({"type": "ResponseHeaderModifier", "responseHeaderModifier": edits}),
        false => json!({"type": "RequestHeaderModifier", "requestHeaderModifier": edits}),
    }
}

/// A redirect or a rewrite.
fn moving(dice: &mut Generator, redirects: bool) -> Value {
    let paths = [
        json!({"type": "ReplaceFullPath", "replaceFullPath": "/new"}),
        json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": dice.pick(&["", "/", "/new", "/new/"])}),
    ];
    let path = (!dice.one_in(3)).then(|| dice.pick(&paths));
    let common = json!({"hostname": dice.maybe(2, &["moved.example.com"]), "path": path});
    if !redirects {
        return json!({"type": "URLRewrite", "urlRewrite": common});
    }
    let own = json!({
        "scheme": dice.maybe(2, &["http", "https"]),
        "port": dice.maybe(3, &[80, 443, 8443]),
        "statusCode": dice.maybe(2, &[301, 303, 307, 308]),
    });
    json!({"type": "RequestRedirect", "requestRedirect": merged(common, own)})
}

fn cors(dice: &mut Generator) -> Value {
    let origins = ["*", "https://example.org", "https://*.example.com:8443", "https://*"];
    let cors = json!({
        "allowOrigins": dice.few(&origins),
        "allowMethods": dice.maybe_few(2, &["GET", "PUT", "*"]),
        "allowHeaders": dice.maybe_few(2, &["x-user", "*"]),
        "exposeHeaders": dice.maybe_few(2, &["x-shop"]),
        "allowCredentials": dice.maybe_flag(2),
        "maxAge": dice.maybe(2, &[600]),
    });
    json!({"type": "CORS", "cors": cors})
}
