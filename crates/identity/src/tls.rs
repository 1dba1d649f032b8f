//! TLS for the port that proxies connect to.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rcgen::{KeyPair, SanType};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::ServerName;
use rustls::server::{
    ClientHello, NoServerSessionStorage, ResolvesServerCert, VerifierBuilderError,
    WebPkiClientVerifier,
};
use rustls::sign::CertifiedKey;
use rustls::{RootCertStore, ServerConfig};
use time::OffsetDateTime;

use crate::authority::{self, Authority};

const LIFETIME: Duration = Duration::from_hours(24);
const RENEW_AFTER: Duration = Duration::from_hours(12);
const RETRY_AFTER: Duration = Duration::from_mins(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is neither a DNS name nor an IP address")]
    BadName(String),
    #[error("cannot issue the serving certificate: {0}")]
    Issue(#[from] authority::Error),
    #[error("cannot verify clients against the root: {0}")]
    Verifier(#[from] VerifierBuilderError),
    #[error("cannot set up TLS: {0}")]
    Rustls(#[from] rustls::Error),
}

/// TLS 1.2 and 1.3 for HTTP/2, under a certificate for `names` (DNS names and IP addresses) that
/// renews itself. A client may send no certificate, but one that it sends must chain to the root.
pub fn server_config(
    authority: Arc<Authority>,
    names: &[impl AsRef<str>],
) -> Result<ServerConfig, Error> {
    let provider = Arc::new(default_provider());
    let mut roots = RootCertStore::empty();
    for root in authority.root().certificates() {
        roots.add(root.clone())?;
    }
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
        .allow_unauthenticated()
        .build()?;
    let names = names.iter().map(|name| subject_name(name.as_ref())).collect::<Result<_, _>>()?;

    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_cert_resolver(Arc::new(ServingCertificate::new(authority, names)?));
    config.alpn_protocols = vec![b"h2".to_vec()];
    // Proxies stay connected and come back to any replica, so sessions would seldom be resumed.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config)
}

fn subject_name(name: &str) -> Result<SanType, Error> {
    if let Ok(address) = name.parse() {
        return Ok(SanType::IpAddress(address));
    }
    match (ServerName::try_from(name.strip_prefix("*.").unwrap_or(name)), name.try_into()) {
        (Ok(ServerName::DnsName(_)), Ok(name)) => Ok(SanType::DnsName(name)),
        _ => Err(Error::BadName(name.to_owned())),
    }
}

/// The first handshake past half life renews the certificate. That costs it a millisecond and needs
/// no timer, which would be late after a suspend.
#[derive(Debug)]
struct ServingCertificate {
    authority: Arc<Authority>,
    names: Vec<SanType>,
    current: Mutex<Current>,
}

#[derive(Debug)]
struct Current {
    key: Arc<CertifiedKey>,
    renew_at: OffsetDateTime,
}

impl ServingCertificate {
    fn new(authority: Arc<Authority>, names: Vec<SanType>) -> Result<Self, Error> {
        let current = Mutex::new(Current::issue(&authority, &names, OffsetDateTime::now_utc())?);
        Ok(Self { authority, names, current })
    }

    fn at(&self, now: OffsetDateTime) -> Arc<CertifiedKey> {
        let mut current = self.current.lock();
        if now >= current.renew_at {
            match Current::issue(&self.authority, &self.names, now) {
                Ok(renewed) => *current = renewed,
                Err(error) => {
                    tracing::error!(%error, "cannot renew the serving certificate");
                    current.renew_at = now + RETRY_AFTER;
                }
            }
        }
        current.key.clone()
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.at(OffsetDateTime::now_utc()))
    }
}

impl Current {
    fn issue(authority: &Authority, names: &[SanType], now: OffsetDateTime) -> Result<Self, Error> {
        // Every handshake signs with this key, which P-256 does far faster than RSA.
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
            .map_err(authority::Error::from)?;
        let leaf = authority.issue_serving(&key, names.to_vec(), LIFETIME)?;
        let key = CertifiedKey::from_der(vec![leaf.into()], key.into(), &default_provider())?;
        Ok(Self { key: Arc::new(key), renew_at: now + RENEW_AFTER })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Lifetimes, Root, RootPem};

    #[test]
    fn the_certificate_is_renewed_once_at_half_life() {
        let pem = RootPem::generate("cluster.local").unwrap();
        let root = Root::from_pem(pem.certificate.as_bytes(), pem.key.as_bytes()).unwrap();
        let authority = Arc::new(Authority::new(root, Lifetimes::default()));
        let names = vec![subject_name("localhost").unwrap()];
        let serving = ServingCertificate::new(authority, names).unwrap();

        let start = OffsetDateTime::now_utc();
        let after = |hours| serving.at(start + Duration::from_hours(hours)).cert.clone();
        let first = after(0);
        assert_eq!(after(11), first);
        let second = after(13);
        assert_ne!(second, first);
        assert_eq!(after(14), second);
    }
}
