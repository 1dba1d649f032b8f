//! Making and renewing a self-signed root.

use std::fmt;
use std::time::Duration;

use rcgen::{BasicConstraints, DnType, IsCa, KeyPair, KeyUsagePurpose, RsaKeySize};
use time::OffsetDateTime;

use crate::der::{Field, Fields, blank_certificate};
use crate::material::{self, Error};

/// istiod's `CITADEL_SELF_SIGNED_*` settings.
#[derive(Clone, Copy, Debug)]
pub struct RootPolicy {
    pub lifetime: Duration,
    pub key_bits: u32,
    /// A root is renewed once no more than this share of its life is left.
    pub grace_percent: u8,
}

impl Default for RootPolicy {
    fn default() -> Self {
        Self { lifetime: Duration::from_hours(3650 * 24), key_bits: 2048, grace_percent: 20 }
    }
}

/// A root in the form in which it is stored.
pub struct RootPem {
    pub certificate: String,
    pub key: String,
}

impl RootPolicy {
    /// A new RSA root, named after the trust domain. Finding the primes blocks for about a second.
    pub fn generate(self, trust_domain: &str) -> Result<RootPem, Error> {
        let size = match self.key_bits {
            2048 => RsaKeySize::_2048,
            3072 => RsaKeySize::_3072,
            4096 => RsaKeySize::_4096,
            _ => return Err(Error::UnsupportedKeySize),
        };
        let key = KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size)?;
        let mut params = blank_certificate(self.expiry())?;
        params.distinguished_name.push(DnType::OrganizationName, trust_domain);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(RootPem { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// `certificates` with the first one's life started anew, if it is self-signed and late in it.
    /// Its key, name and extensions stay, so either copy verifies what was signed under the other.
    pub fn renew(self, certificates: &[u8], key: &[u8]) -> Result<Option<String>, Error> {
        let mut all = material::certificates(certificates).unwrap_or_default();
        let first = all.first_mut().ok_or(Error::UnreadableCertificate)?;
        let root = material::parse(first)?;
        let key = crate::signer::key_of(&root, key)?;
        let validity = root.validity();
        let (start, end) = (validity.not_before.to_datetime(), validity.not_after.to_datetime());
        let grace = (end - start) * self.grace_percent / 100;
        if !material::is_self_signed(&root) || end - OffsetDateTime::now_utc() > grace {
            return Ok(None);
        }
        let fresh = Fields::draft(&blank_certificate(self.expiry())?, &key, &key, Vec::new())?;
        let mut fields = Fields::of(first)?;
        for field in [Field::Serial, Field::Algorithm, Field::Validity] {
            fields.set(field, fresh.get(field));
        }
        *first = fields.sign(&key)?;
        Ok(Some(all.iter().map(material::certificate_pem).collect()))
    }

    fn expiry(self) -> OffsetDateTime {
        // Go's durations end there, and istiod must be able to take the root over.
        OffsetDateTime::now_utc() + self.lifetime.min(Duration::from_hours(290 * 365 * 24))
    }
}

impl fmt::Debug for RootPem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RootPem").finish_non_exhaustive()
    }
}
