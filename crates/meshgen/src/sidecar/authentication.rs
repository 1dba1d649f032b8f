//! PeerAuthentications and RequestAuthentications, and how security policies choose workloads.

use serde_json::{Value, json};

use super::universe::{OUTSIDE_HOSTS, SECURITY, service_host};
use crate::universe::TARGET_PORTS;
use crate::{Generator, merged};

const MODES: [&str; 5] = ["UNSET", "DISABLE", "PERMISSIVE", "STRICT", "STRICT"];
pub(super) const ISSUERS: [&str; 2] = ["https://login.example.com", "robots@example.com"];

pub(super) fn peer_authentication(dice: &mut Generator) -> Value {
    let mode = |dice: &mut Generator| json!({"mode": dice.pick(&MODES)});
    let mut spec = json!({"mtls": (!dice.one_in(5)).then(|| mode(dice))});
    if dice.one_in(2) {
        spec["selector"] = json!({"matchLabels": dice.selector()});
        spec["portLevelMtls"] = dice.sometimes(2, |dice| {
            dice.few(&TARGET_PORTS).into_iter().map(|port| (port.to_string(), mode(dice))).collect()
        });
    }
    dice.namespaced(SECURITY, "PeerAuthentication", json!({"spec": spec}))
}

/// The part of a policy's spec that says which workloads it is for.
pub(super) fn attachment(dice: &mut Generator) -> Value {
    let target = dice.pick(&[
        json!({"group": "", "kind": "Service", "name": "a", "namespace": ""}),
        json!({"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "edge"}),
    ]);
    match dice.random.u8(..20) {
        0 => json!({"targetRef": target}),
        1 => json!({"targetRefs": [target]}),
        2 => json!({"selector": {}}),
        3..10 => json!({"selector": {"matchLabels": dice.selector()}}),
        _ => json!({}),
    }
}

pub(super) fn request_authentication(dice: &mut Generator) -> Value {
    let rules = json!({"jwtRules": (!dice.one_in(10)).then(|| dice.list(jwt_rule))});
    let spec = merged(attachment(dice), rules);
    dice.namespaced(SECURITY, "RequestAuthentication", json!({"spec": spec}))
}

pub(super) fn with_key_server(dice: &mut Generator, rule: Value) -> Value {
    let host = if dice.one_in(3) { dice.pick(&OUTSIDE_HOSTS).into() } else { service_host(dice) };
    let (scheme, port) = dice.pick(&[("http", ""), ("https", ""), ("http", ":8080")]);
    let field = dice.pick(&["jwksUri", "jwksUri", "jwks_uri"]);
    merged(rule, json!({"jwks": null, field: format!("{scheme}://{host}{port}/keys")}))
}

fn jwt_rule(dice: &mut Generator) -> Value {
    let modulus = "x".repeat(341) + "w";
    let key = json!({"kty": "RSA", "kid": dice.pick(&["old", "new"]), "e": "AQAB", "n": modulus});
    let header = |dice: &mut Generator| json!({"name": dice.pick(&["x-token", "authorization"]), "prefix": dice.maybe(2, &["Token "])});
    let copy = |dice: &mut Generator| json!({"header": dice.pick(&["x-user", "x-unit"]), "claim": dice.pick(&["sub", "org.unit"])});
    json!({
        "issuer": (!dice.one_in(12)).then(|| dice.pick(&ISSUERS)),
        "jwks": json!({"keys": [key]}).to_string(),
        "audiences": dice.maybe_few(3, &["shop", "bank"]),
        "fromHeaders": dice.maybe_list(3, header),
        "fromParams": dice.maybe_few(4, &["token", "key"]),
        "fromCookies": dice.maybe_few(4, &["session", "login"]),
        "outputPayloadToHeader": dice.maybe(4, &["x-payload"]),
        "forwardOriginalToken": dice.maybe_flag(3),
        "outputClaimToHeaders": dice.maybe_list(4, copy),
        "timeout": dice.maybe_duration(6),
        "spaceDelimitedClaims": dice.maybe_few(5, &["roles", "scope", "org.rights"]),
    })
}
