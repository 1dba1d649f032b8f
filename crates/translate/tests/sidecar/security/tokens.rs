//! RequestAuthentication. No source runs here, so nothing is fetched.

use mizzen_api::Update;
use mizzen_api::security::{FetchedKeys, KeySource, rejecting_keys};
use serde_json::{Value, json};

use super::verdict::{CLERK, Request, Transport};
use super::{Web, object};

const KEYS: &str = r#"{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "MTExMTExMTExMTExMTExMTExMTExMTExMTExMTExMTE"}]}"#;

fn under(rules: &str) -> Web {
    Web::under(&[&object("RequestAuthentication", "shop/tokens", &format!("jwtRules: [{rules}]"))])
}

/// The first one, which must be the same behind HBONE.
fn provider(web: &Web) -> Value {
    let [direct, tunnelled] = [Transport::Mutual, Transport::Tunnel].map(|transport| {
        let filters = web.filters(Request { transport, ..CLERK }).unwrap();
        let filter = filters.iter().find(|filter| filter["name"] == "envoy.filters.http.jwt_authn");
        filter.unwrap()["typedConfig"]["providers"]["origins-0"].clone()
    });
    assert_eq!(direct, tunnelled);
    direct
}

fn keys(web: &Web) -> String {
    provider(web)["localJwks"]["inlineString"].as_str().unwrap().into()
}

fn wanted(web: &Web) -> Vec<(KeySource, u64)> {
    let wanted = web.0.graph.view().all(web.0.mesh.policies.wanted_keys);
    wanted.into_iter().map(|(source, timeout)| (source.clone(), timeout.as_secs())).collect()
}

#[test]
fn each_source_is_wanted_once_with_its_longest_timeout() {
    let web = under(&format!(
        "{{issuer: a, jwksUri: 'https://a.invalid'}}, {{issuer: b, jwksUri: 'https://a.invalid', timeout: 9s}},
         {{issuer: 'https://c.invalid'}}, {{issuer: 'https://d.invalid', jwks: '{KEYS}'}}"
    ));
    let uri = KeySource::Uri("https://a.invalid".into());
    assert_eq!(wanted(&web), [(uri, 9), (KeySource::Discovery("https://c.invalid".into()), 5)]);
}

#[test]
fn every_token_is_rejected_until_keys_come() {
    let mut web = under("{issuer: a, jwksUri: 'https://a.invalid'}");
    assert_eq!(keys(&web), *rejecting_keys());
    let (source, _) = wanted(&web).remove(0);
    for (known, expected) in [(None, &*rejecting_keys()), (Some(KEYS), KEYS)] {
        let fetched =
            FetchedKeys { keys: known.map(Into::into), failure: Some("it is down".into()) };
        web.0.apply([Update::Keys { source: source.clone(), fetched: Some(fetched) }]);
        assert_eq!(keys(&web), expected);
        assert!(web.0.graph.diagnostics().any(|found| found.message.contains("it is down")));
    }
}

#[test]
fn inline_keys_that_envoy_would_refuse_reject_every_token() {
    assert_eq!(keys(&under(&format!("{{issuer: a, jwks: '{KEYS}'}}"))), KEYS);
    let unusable = [
        json!({ "kty": "RSA", "e": "AQAB", "n": "b25l" }),
        json!({ "kty": "RSA", "e": "AQAB", "n": "wsLC".repeat(86) }),
        json!({ "kty": "RSA", "e": "AQ", "n": "wcHB".repeat(86) }),
        json!({ "kty": "EC", "crv": "P-256", "x": "b25l", "y": "b25l" }),
        json!({ "kty": "OKP", "crv": "Ed25519", "x": "b25l" }),
        json!({ "kty": "oct", "alg": "HS1", "k": "b25l" }),
    ];
    let sets = unusable.map(|key| json!({ "keys": [key] }).to_string());
    let with = |member: &str| KEYS.replace(r#""kty""#, &format!(r#"{member}, "kty""#));
    let unreadable = [
        with(r#""kid": "a", "kid": "a""#),
        with(r#""kid": "a", "kid": "\u0022\u0022\u0022\u0022""#),
        with(&format!(r#""kid": "a", "kid": "{}""#, r"\u005cu0022".repeat(4))),
        with(&format!(r#""note": {}{}"#, "[".repeat(110), "]".repeat(110))),
    ];
    let sets = sets.iter().chain(&unreadable).map(String::as_str);
    for jwks in sets.chain(["not JSON", r#"{"keys": []}"#]) {
        let web = under(&format!("{{issuer: a, jwks: '{jwks}'}}"));
        assert_eq!(keys(&web), *rejecting_keys(), "{jwks}");
        assert!(web.0.graph.diagnostics().any(|found| found.departs), "{jwks}");
    }
}

#[test]
fn an_unreadable_policy_rejects_tokens_of_any_issuer_where_it_looked_for_them() {
    let web =
        under("{issuer: 'https://a.invalid', audience: shop, fromHeaders: [{name: x-token}]}");
    let provider = provider(&web);
    assert_eq!(
        (&provider["issuer"], &provider["fromHeaders"]),
        (&Value::Null, &json!([{ "name": "x-token" }]))
    );
    assert_eq!((keys(&web), wanted(&web)), (rejecting_keys().to_string(), Vec::new()));
    assert_eq!(keys(&under("7")), *rejecting_keys());
}
