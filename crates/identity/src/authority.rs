//! What goes into the certificates that we sign.

use std::sync::Arc;
use std::time::Duration;

use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyUsagePurpose, SanType};
use time::OffsetDateTime;
use tokio::sync::watch;

use crate::csr::{self, Csr};
use crate::der::blank_certificate;
use crate::identity::Identity;
use crate::material::certificate_pem;
use crate::signer::Signer;

/// RFC 5280's `ub-common-name`.
const MAX_COMMON_NAME_LENGTH: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Csr(#[from] csr::Error),
    #[error("a lifetime of {}s is over the maximum of {}s", .requested.as_secs(), .max.as_secs())]
    LifetimeTooLong { requested: Duration, max: Duration },
    #[error("a certificate needs at least one name")]
    Nameless,
    #[error("the signing certificate expired at {0}")]
    SignerExpired(OffsetDateTime),
    #[error("signing failed: {0}")]
    Signing(#[from] rcgen::Error),
}

/// How long workload certificates last.
#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    /// For a request that names none: istiod's `DEFAULT_WORKLOAD_CERT_TTL`. It is cut to `max`.
    pub default: Duration,
    /// Asking for more is an error: istiod's `MAX_WORKLOAD_CERT_TTL`.
    pub max: Duration,
}

impl Default for Lifetimes {
    fn default() -> Self {
        Self { default: Duration::from_hours(24), max: Duration::from_hours(90 * 24) }
    }
}

impl Lifetimes {
    fn grant(self, requested: Option<Duration>) -> Result<Duration, Error> {
        match requested {
            None => Ok(self.default.min(self.max)),
            Some(requested) if requested <= self.max => Ok(requested),
            Some(requested) => Err(Error::LifetimeTooLong { requested, max: self.max }),
        }
    }
}

/// Signs certificates. It does not ask who wants them: that is the job of its callers.
#[derive(Debug)]
pub struct Authority {
    signer: watch::Receiver<Arc<Signer>>,
    lifetimes: Lifetimes,
}

impl Authority {
    pub fn new(signer: watch::Receiver<Arc<Signer>>, lifetimes: Lifetimes) -> Self {
        Self { signer, lifetimes }
    }

    pub(crate) fn signer(&self) -> Arc<Signer> {
        self.signer.borrow().clone()
    }

    /// Certifies the key of a PEM `csr` for `identities`. The answer is the leaf, each
    /// intermediate, then one element with every root. This blocks for about a millisecond.
    pub fn issue(
        &self,
        csr: &str,
        identities: &[Identity],
        lifetime: Option<Duration>,
    ) -> Result<Vec<String>, Error> {
        let lifetime = self.lifetimes.grant(lifetime)?;
        let csr = Csr::verify(csr)?;
        let uris: Vec<String> = identities.iter().map(Identity::to_string).collect();
        let names = uris.iter().map(|uri| uri.as_str().try_into().map(SanType::URI));

        let signer = self.signer();
        let mut params = server_leaf(&signer, names.collect::<Result<_, _>>()?, lifetime)?;
        params.key_usages.push(KeyUsagePurpose::KeyEncipherment);
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        // A client that sends a common name may need one back, but never the one that it chose.
        if let Some(uri) = uris.first()
            && csr.has_common_name
            && uri.len() <= MAX_COMMON_NAME_LENGTH
        {
            params.distinguished_name.push(DnType::CommonName, uri);
        }
        let leaf = signer.sign(params, &csr.public_key)?;
        let chain = [&leaf].into_iter().chain(signer.intermediates()).map(certificate_pem);
        Ok(chain.chain([signer.trust().bundle().to_owned()]).collect())
    }
}

/// A certificate that only a server can use, and that ends no later than `signer`.
pub(crate) fn server_leaf(
    signer: &Signer,
    names: Vec<SanType>,
    lifetime: Duration,
) -> Result<CertificateParams, Error> {
    if names.is_empty() {
        return Err(Error::Nameless);
    }
    let (now, end) = (OffsetDateTime::now_utc(), signer.expiry());
    if end <= now {
        return Err(Error::SignerExpired(end));
    }
    let mut params = blank_certificate(now + lifetime.min((end - now).unsigned_abs()))?;
    params.subject_alt_names = names;
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok(params)
}
