//! TLS for the ports that proxies and the API server connect to.

mod clients;
mod issued;
mod mounted;

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{
    NoServerSessionStorage, ResolvesServerCert, VerifierBuilderError, WebPkiClientVerifier,
};
use rustls::{CipherSuite, ServerConfig};

use self::clients::Clients;
pub use self::issued::issued;
pub use self::mounted::{Mounted, mounted};
use crate::authority;
use crate::trust::Trust;

/// Gives each handshake the current serving certificate.
pub type Certificate = Arc<dyn ResolvesServerCert>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is neither a DNS name nor an IP address")]
    BadName(String),
    #[error("cannot issue the serving certificate: {0}")]
    Issue(#[from] authority::Error),
    #[error("cannot verify clients against the roots: {0}")]
    Verifier(#[from] VerifierBuilderError),
    #[error("cannot set up TLS: {0}")]
    Rustls(#[from] rustls::Error),
}

/// For HTTP/2. A client may send no certificate, but one that it sends must chain to a root and must
/// not be revoked.
pub fn for_proxies(certificate: Certificate, trust: &Trust) -> Result<ServerConfig, Error> {
    server_config(certificate, Arc::new(Clients::new(trust)?), &["h2"])
}

/// For HTTP/2 and HTTP/1.1, with no client certificates.
pub fn for_webhooks(certificate: Certificate) -> Result<ServerConfig, Error> {
    server_config(certificate, WebPkiClientVerifier::no_client_auth(), &["h2", "http/1.1"])
}

fn server_config(
    certificate: Certificate,
    clients: Arc<dyn ClientCertVerifier>,
    protocols: &[&str],
) -> Result<ServerConfig, Error> {
    // As Go's servers choose. Both the cipher and its hash are faster than those of the default.
    let mut provider = default_provider();
    provider
        .cipher_suites
        .sort_by_key(|suite| suite.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(certificate);
    config.ignore_client_order = true;
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    // Clients stay connected and come back to any replica, so sessions would seldom be resumed.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config)
}
