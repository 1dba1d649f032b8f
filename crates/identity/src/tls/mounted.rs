//! A serving certificate that somebody else issues.

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::sync::watch;

use super::Certificate;
use crate::material::{self, Error};
use crate::trust::Trust;

/// A certificate with its key, and the roots that go with it.
#[derive(Debug)]
pub struct Mounted {
    key: Arc<CertifiedKey>,
    pub trust: Trust,
}

impl Mounted {
    pub fn from_pem(chain: &[u8], key: &[u8], roots: &[u8]) -> Result<Self, Error> {
        let chain = material::certificates(chain).filter(|chain| !chain.is_empty());
        let chain = chain.ok_or(Error::UnreadableCertificate)?;
        let key = CertifiedKey::from_der(chain, material::key(key)?, &default_provider());
        let key = key.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => Error::KeyMismatch,
            rustls::Error::InvalidCertificate(_) => Error::UnreadableCertificate,
            _ => Error::UnreadableKey,
        })?;
        Ok(Self { key: Arc::new(key), trust: Trust::from_pem(roots)? })
    }
}

/// Whichever certificate `current` holds at the time of a handshake.
pub fn mounted(current: watch::Receiver<Mounted>) -> Certificate {
    Arc::new(Current(current))
}

#[derive(Debug)]
struct Current(watch::Receiver<Mounted>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.borrow().key.clone())
    }
}
