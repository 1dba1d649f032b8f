//! Keys from Secrets, for proxies that leave them to an accelerator.

use super::*;

/// What a router with this `PROXY_CONFIG` is sent in a mesh whose default is QAT.
fn certificate(config: Value) -> (Value, World) {
    let mesh = "defaultConfig: {privateKeyProvider: {qat: {pollDelay: 5ms}}}";
    let mesh =
        object("v1", "ConfigMap", "istio-system/istio", "", &format!("data: {{mesh: '{mesh}'}}"));
    let claims = claims(json!({ "PROXY_CONFIG": config }));
    let mut world = World::with(&Settings::default(), claims, &[&mesh, &secret("shop/a")]);
    world.ask("shop", Some(true), &["kubernetes://a"]);
    let sent = json::from_encoded(type_url::SECRET, &world.answer().granted[0].body());
    (sent.unwrap()["tlsCertificate"].take(), world)
}

#[test]
fn the_key_goes_to_the_proxys_own_provider_or_else_to_the_meshs() {
    let own =
        json!({"privateKeyProvider": {"cryptomb": {"pollDelay": "0.010s", "fallback": true}}});
    for (config, name, message, delay, fallback) in [
        (own, "cryptomb", "CryptoMb", "0.010s", json!(true)),
        (Value::Null, "qat", "Qat", "0.005s", Value::Null),
    ] {
        let (certificate, world) = certificate(config);
        let provider = &certificate["privateKeyProvider"];
        assert_eq!((&provider["providerName"], &provider["fallback"]), (&json!(name), &fallback));
        let package = format!("envoy.extensions.private_key_providers.{name}.v3alpha");
        let settings = &provider["typedConfig"];
        assert_eq!(
            settings["@type"],
            format!("type.googleapis.com/{package}.{message}PrivateKeyMethodConfig")
        );
        assert_eq!(settings["pollDelay"], delay);
        assert!(settings["privateKey"]["inlineBytes"].is_string());
        assert_eq!(certificate["privateKey"], Value::Null);
        assert_eq!(world.0.graph.diagnostics().count(), 0);
    }
}

#[test]
fn the_key_is_plain_without_a_provider_and_with_one_that_envoy_would_reject() {
    for (config, warnings) in [(json!({}), 0), (json!({"privateKeyProvider": {"qat": {}}}), 1)] {
        let (certificate, world) = certificate(config);
        assert!(certificate["privateKey"]["inlineBytes"].is_string());
        assert_eq!(certificate["privateKeyProvider"], Value::Null);
        assert_eq!(world.0.graph.diagnostics().count(), warnings);
    }
}
