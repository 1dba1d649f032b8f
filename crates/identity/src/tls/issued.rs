//! A serving certificate from our own authority.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rcgen::{KeyPair, SanType};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::ServerName;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use time::OffsetDateTime;

use super::{Certificate, Error};
use crate::authority::{self, Authority};
use crate::signer::Signer;

const LIFETIME: Duration = Duration::from_hours(24);
const RENEW_AFTER: Duration = Duration::from_hours(12);
const RETRY_AFTER: Duration = Duration::from_mins(1);

/// A certificate for `names` (DNS names and IP addresses) that renews itself.
pub fn issued(authority: Arc<Authority>, names: &[impl AsRef<str>]) -> Result<Certificate, Error> {
    let names = names.iter().map(|name| subject_name(name.as_ref())).collect::<Result<_, _>>()?;
    Ok(Arc::new(Issued::new(authority, names)?))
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

/// The first handshake past half life, or under a new signer, renews the certificate. That costs it
/// a millisecond and needs no timer, which would be late after a suspend.
#[derive(Debug)]
struct Issued {
    authority: Arc<Authority>,
    names: Vec<SanType>,
    current: Mutex<Current>,
}

#[derive(Debug)]
struct Current {
    key: Arc<CertifiedKey>,
    /// The last one that was tried.
    signer: Arc<Signer>,
    renew_at: OffsetDateTime,
}

impl Issued {
    fn new(authority: Arc<Authority>, names: Vec<SanType>) -> Result<Self, Error> {
        let signer = authority.signer();
        let (key, renew_at) = (issue(&signer, &names)?, OffsetDateTime::now_utc() + RENEW_AFTER);
        Ok(Self { authority, names, current: Mutex::new(Current { key, signer, renew_at }) })
    }

    fn at(&self, now: OffsetDateTime) -> Arc<CertifiedKey> {
        let mut current = self.current.lock();
        let signer = self.authority.signer();
        if now >= current.renew_at || !Arc::ptr_eq(&signer, &current.signer) {
            match issue(&signer, &self.names) {
                Ok(key) => (current.key, current.renew_at) = (key, now + RENEW_AFTER),
                Err(error) => {
                    tracing::error!(%error, "cannot renew the serving certificate");
                    current.renew_at = now + RETRY_AFTER;
                }
            }
            current.signer = signer;
        }
        current.key.clone()
    }
}

impl ResolvesServerCert for Issued {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.at(OffsetDateTime::now_utc()))
    }
}

fn issue(signer: &Signer, names: &[SanType]) -> Result<Arc<CertifiedKey>, Error> {
    // Every handshake signs with this key, which P-256 does far faster than RSA.
    let key =
        KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(authority::Error::from)?;
    let params = authority::server_leaf(signer, names.to_vec(), LIFETIME)?;
    let mut chain = vec![signer.sign(params, &key).map_err(authority::Error::from)?];
    chain.extend_from_slice(signer.intermediates());
    Ok(Arc::new(CertifiedKey::from_der(chain, key.into(), &default_provider())?))
}

#[cfg(test)]
mod tests {
    use tokio::sync::watch;

    use super::*;
    use crate::{Lifetimes, RootPolicy};

    #[test]
    fn the_certificate_is_renewed_once_at_half_life_and_once_for_a_new_signer() {
        let pem = RootPolicy::default().generate("cluster.local").unwrap();
        let signer =
            || Arc::new(Signer::from_root(pem.certificate.as_bytes(), pem.key.as_bytes()).unwrap());
        let (signers, current) = watch::channel(signer());
        let authority = Arc::new(Authority::new(current, Lifetimes::default()));
        let serving = Issued::new(authority, vec![subject_name("localhost").unwrap()]).unwrap();

        let start = OffsetDateTime::now_utc();
        let after = |hours| serving.at(start + Duration::from_hours(hours)).cert.clone();
        let first = after(0);
        assert_eq!(after(11), first);
        let second = after(13);
        assert_ne!(second, first);
        assert_eq!(after(14), second);
        signers.send_replace(signer());
        let third = after(14);
        assert_ne!(third, second);
        assert_eq!(after(15), third);
    }
}
