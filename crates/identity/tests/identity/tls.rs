use std::io;
use std::sync::Arc;

use http::HeaderMap;
use mizzen_identity::tls::Error;
use mizzen_identity::{PeerCertificate, RootPem, RootPolicy};
use rcgen::KeyPair;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, ServerConfig, SupportedProtocolVersion};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::support::*;

const HOST: &str = "istiod.istio-system.svc";

/// A client that trusts our root, and holds the cart's certificate from `issuer` if there is one.
fn client(version: &'static SupportedProtocolVersion, issuer: Option<&RootPem>) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(der(&ROOT.certificate)).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[version])
        .unwrap()
        .with_root_certificates(roots);
    let mut config = match issuer {
        None => builder.with_no_client_auth(),
        Some(issuer) => {
            let key = KeyPair::generate().unwrap();
            let chain = authority(issuer).issue(&csr_for(&key), &cart(), None).unwrap();
            builder.with_client_auth_cert(vec![der(&chain[0])], key.into()).unwrap()
        }
    };
    config.alpn_protocols = vec![b"h2".to_vec()];
    config
}

async fn handshake(
    client: ClientConfig,
    name: &'static str,
) -> io::Result<Option<PeerCertificate>> {
    let server = server_config(load(&ROOT).unwrap(), &[HOST, "127.0.0.1", "::1"]).unwrap();
    handshake_with(server, client, name).await
}

pub(crate) async fn handshake_with(
    server: ServerConfig,
    client: ClientConfig,
    name: &'static str,
) -> io::Result<Option<PeerCertificate>> {
    let (near, far) = tokio::io::duplex(64 * 1024);
    let (accepted, _connected) = tokio::try_join!(
        TlsAcceptor::from(Arc::new(server)).accept(far),
        TlsConnector::from(Arc::new(client)).connect(name.try_into().unwrap(), near),
    )?;
    let (_, connection) = accepted.get_ref();
    assert_eq!(connection.alpn_protocol(), Some(&b"h2"[..]));
    Ok(PeerCertificate::of(connection))
}

#[tokio::test]
async fn the_server_is_trusted_under_its_names_only() {
    for version in [&TLS12, &TLS13] {
        for name in [HOST, "127.0.0.1", "::1"] {
            assert!(handshake(client(version, None), name).await.unwrap().is_none());
        }
        assert!(handshake(client(version, None), "istiod.other.svc").await.is_err());
    }
}

#[tokio::test]
async fn a_certificate_of_ours_authenticates_its_holder() {
    for version in [&TLS12, &TLS13] {
        let peer = handshake(client(version, Some(&ROOT)), HOST).await.unwrap().unwrap();
        let caller =
            Local::new().authenticator.authenticate(&HeaderMap::new(), Some(&peer.0)).await;
        assert_eq!(caller.unwrap().identities, cart());
    }
}

#[tokio::test]
async fn a_certificate_from_a_root_of_the_same_name_ends_the_handshake() {
    let namesake = RootPolicy::default().generate("cluster.local").unwrap();
    for version in [&TLS12, &TLS13] {
        let error = handshake(client(version, Some(&namesake)), HOST).await.unwrap_err();
        assert!(error.to_string().contains("BadSignature"), "{error}");
    }
}

#[test]
fn a_name_that_no_client_could_match_is_an_error() {
    for name in ["", "istiod:15012", "two words", "é.example"] {
        let result = server_config(load(&ROOT).unwrap(), &[name]);
        assert!(matches!(result, Err(Error::BadName(_))), "{name}");
    }
}
