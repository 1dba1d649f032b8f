//! What is fetched, what is refused, and what is kept.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mizzen_api::Update;
use mizzen_api::security::{FetchedKeys, KeySource};
use mizzen_source::keys::{AddressFilter, FetchSettings, Fetcher, Wanted};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};

use crate::server::Server;

const OK: &str = "200 OK";
const KEYS: &str = r#"{"keys": [{"kid": "one", "kty": "OKP", "crv": "Ed25519", "x": "MTExMTExMTExMTExMTExMTExMTExMTExMTExMTExMTE"}]}"#;
const PATIENCE: Duration = Duration::from_secs(10);

fn allowing_the_server() -> FetchSettings {
    let addresses =
        AddressFilter { allowed: vec!["127.0.0.1/32".parse().unwrap()], blocked: vec![] };
    FetchSettings { addresses, refresh_interval: Duration::from_millis(5), ..Default::default() }
}

async fn attempt(
    settings: FetchSettings,
    source: KeySource,
    timeout: Duration,
) -> Result<String, String> {
    let updates = Fetcher::new(settings).snapshot([(source, timeout)].into()).await;
    let [Update::Keys { fetched: Some(fetched), .. }] = &updates[..] else { panic!("{updates:?}") };
    fetched.keys.as_ref().map(String::from).ok_or_else(|| fetched.failure.as_ref().unwrap().into())
}

async fn fetch_with(settings: FetchSettings, uri: &str) -> Result<String, String> {
    attempt(settings, KeySource::Uri(uri.into()), PATIENCE).await
}

async fn fetch(uri: &str) -> Result<String, String> {
    fetch_with(allowing_the_server(), uri).await
}

#[tokio::test]
async fn keys_are_found_through_discovery_and_redirects() {
    let server = Server::start(None).await;
    server.answer("/sets/current?v=2", OK, KEYS);
    server.redirect("/sets/old", "current?v=2");
    let configuration = json!({ "jwks_uri": server.redirect("/keys", "/sets/old") });
    server.answer("/realm/.well-known/openid-configuration", OK, &configuration.to_string());
    let issuer = KeySource::Discovery(server.uri("/realm/").into());
    assert_eq!(attempt(allowing_the_server(), issuer, PATIENCE).await.as_deref(), Ok(KEYS));
}

#[tokio::test]
async fn by_default_loopback_is_not_connected_to_by_address_or_by_name() {
    let server = Server::start(None).await;
    let uri = server.answer("/keys", OK, KEYS);
    for uri in [uri.clone(), uri.replace("127.0.0.1", "localhost")] {
        let failure = fetch_with(FetchSettings::default(), &uri).await.unwrap_err();
        assert!(failure.contains("is refused"), "{failure}");
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_redirect_or_a_discovered_uri_cannot_lead_to_a_refused_address() {
    let server = Server::start(None).await;
    let hidden = match Server::start_at("127.0.0.2:0", None).await {
        Some(hidden) => hidden,
        None => Server::start_at("[::1]:0", None).await.unwrap(),
    };
    let target = hidden.answer("/keys", OK, KEYS);
    let refusal = Err(format!("the address {} is refused", hidden.address.ip()));
    assert_eq!(fetch(&server.redirect("/keys", &target)).await, refusal);

    let configuration = json!({ "jwks_uri": target }).to_string();
    server.answer("/.well-known/openid-configuration", OK, &configuration);
    let issuer = KeySource::Discovery(server.uri("").into());
    assert_eq!(attempt(allowing_the_server(), issuer, PATIENCE).await, refusal);
    assert_eq!(hidden.connections(), 0);
}

#[tokio::test]
async fn size_time_and_redirects_are_limited() {
    let server = Server::start(None).await;
    let padded = server.answer("/large", OK, &format!("{KEYS}{}", " ".repeat(1 << 20)));
    assert_eq!(fetch(&padded).await.unwrap_err(), "the answer is over 1048576 bytes");
    assert_eq!(
        fetch(&server.redirect("/loop", "/loop")).await.unwrap_err(),
        "more than 5 redirects"
    );
    let silent = KeySource::Uri(server.uri("/silent").into());
    let failure = attempt(allowing_the_server(), silent, Duration::from_millis(50)).await;
    assert_eq!(failure.unwrap_err(), "no answer within 50ms");
}

#[tokio::test]
async fn a_mebibyte_may_come_after_five_redirects() {
    let server = Server::start(None).await;
    let padded = format!("{KEYS}{}", " ".repeat((1 << 20) - KEYS.len()));
    let mut uri = server.answer("/keys", OK, &padded);
    for number in 0..5 {
        uri = server.redirect(&format!("/{number}"), &uri);
    }
    assert_eq!(fetch(&uri).await.err(), None);
    assert_eq!(fetch(&server.redirect("/5", &uri)).await.unwrap_err(), "more than 5 redirects");
}

#[tokio::test(start_paused = true)]
async fn an_attempt_has_thirty_seconds_whatever_its_rule_asks_for() {
    let server = Server::start(None).await;
    let silent = KeySource::Uri(server.uri("/silent").into());
    let failure = attempt(allowing_the_server(), silent, Duration::from_hours(1)).await;
    assert_eq!(failure.unwrap_err(), "no answer within 30s");
}

#[tokio::test]
async fn nothing_but_public_keys_is_passed_on() {
    let server = Server::start(None).await;
    let modulus = "wcHB".repeat(86);
    // The generator of P-256.
    let point = json!({
        "kty": "EC", "crv": "P-256",
        "x": "axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY",
        "y": "T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU",
    });
    let document = json!({ "secret": "s", "keys": [
        { "kty": "oct", "k": "c2VjcmV0" },
        { "kty": "RSA", "e": "AQAB", "n": modulus, "d": "c2VjcmV0", "note": "secret" },
        { "kty": "EC", "crv": "P-256", "x": point["y"], "y": point["x"] },
        point,
    ]});
    let keys = fetch(&server.answer("/mixed", OK, &document.to_string())).await.unwrap();
    let expected = json!({ "keys": [{ "kty": "RSA", "e": "AQAB", "n": modulus }, point] });
    assert_eq!(serde_json::from_str::<Value>(&keys).unwrap(), expected);

    for (head, body) in
        [(OK, "secret"), (OK, r#"{"keys": [], "secret": 1}"#), ("403 secret", "secret")]
    {
        let failure = fetch(&server.answer("/other", head, body)).await.unwrap_err();
        assert!(!failure.contains("secret"), "{failure}");
    }
}

#[tokio::test]
async fn a_member_that_comes_twice_is_passed_on_once() {
    let server = Server::start(None).await;
    let keys = json!([{ "kty": "RSA", "e": "AQAB", "n": "wcHB".repeat(86) }]);
    let document = format!(r#"{{"keys": [{{"kty": "oct", "k": "c2VjcmV0"}}], "keys": {keys}}}"#);
    let fetched = fetch(&server.answer("/twice", OK, &document)).await.unwrap();
    assert_eq!(*fetched, json!({ "keys": keys }).to_string());
}

#[tokio::test]
async fn certificates_by_name_are_passed_on_as_their_keys() {
    let server = Server::start(None).await;
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    let certificate = rcgen::CertificateParams::default().self_signed(&key).unwrap().pem();
    let document = json!({ "first": certificate, "note": "secret" }).to_string();
    let fetched = fetch(&server.answer("/x509", OK, &document)).await.unwrap();
    // The modulus of a 2048-bit key stands at a fixed place in its encoding.
    let modulus = URL_SAFE_NO_PAD.encode(&key.public_key_raw()[9..265]);
    let expected = json!({ "keys": [{ "kty": "RSA", "kid": "first", "n": modulus, "e": "AQAB" }] });
    assert_eq!(serde_json::from_str::<Value>(&fetched).unwrap(), expected);
}

#[tokio::test]
async fn https_needs_a_trusted_certificate_and_never_falls_back_to_http() {
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], own.signing_key.into())
        .unwrap();
    let (secure, plain) =
        (Server::start(Some(Arc::new(config).into())).await, Server::start(None).await);
    let uri = secure.answer("/keys", OK, KEYS);
    assert!(fetch(&uri).await.is_err());

    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, own.cert.pem()).unwrap();
    let trusting = FetchSettings { extra_roots: roots.path().into(), ..allowing_the_server() };
    assert_eq!(fetch_with(trusting.clone(), &uri).await.as_deref(), Ok(KEYS));
    let downgrade = secure.redirect("/moved", &plain.answer("/keys", OK, KEYS));
    assert!(fetch_with(trusting, &downgrade).await.is_err());
    assert_eq!(plain.connections(), 0);
}

#[tokio::test]
async fn a_failure_keeps_the_last_good_keys_until_new_ones_come_or_none_are_wanted() {
    let server = Server::start(None).await;
    let source = KeySource::Uri(server.answer("/keys", OK, KEYS).into());
    let (wanted, wishes) = watch::channel(Wanted::from([(source, PATIENCE)]));
    let ((sender, mut updates), (done, attempted)) =
        (mpsc::unbounded_channel(), oneshot::channel());
    let sink =
        move |batch: Vec<Update>| batch.into_iter().all(|update| sender.send(update).is_ok());
    tokio::spawn(Fetcher::new(allowing_the_server()).follow(wishes, sink, done));
    attempted.await.unwrap();
    assert!(!updates.is_empty(), "the first attempt is reported before it is announced");

    let mut next_where = async |holds: fn(&Option<FetchedKeys>) -> bool| loop {
        match tokio::time::timeout(PATIENCE, updates.recv()).await.unwrap() {
            Some(Update::Keys { fetched, .. }) if holds(&fetched) => {
                break fetched.unwrap_or_default();
            }
            update => assert!(update.is_some()),
        }
    };
    server.answer("/keys", "503 Service Unavailable", "");
    let stale = next_where(|fetched| fetched.as_ref().unwrap().failure.is_some()).await;
    assert_eq!(stale.keys.as_deref(), Some(KEYS));

    let rotated = KEYS.replace("one", "two");
    server.answer("/keys", OK, &rotated);
    let fresh = next_where(|fetched| fetched.as_ref().unwrap().failure.is_none()).await;
    assert_eq!(fresh.keys.as_deref(), Some(&*rotated));

    wanted.send_replace(Wanted::new());
    next_where(Option::is_none).await;
}
