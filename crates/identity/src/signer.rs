//! The certificate and key that sign for the mesh: a root, or an intermediate with its chain.

mod chain;

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use rcgen::{CertificateParams, KeyPair, PublicKeyData};
use rustls::pki_types::CertificateDer;
use time::OffsetDateTime;
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::ParsedExtension;

use crate::der::{Field, Fields};
use crate::material::{self, Error};
use crate::trust::Trust;

/// A signer in the form in which it is stored. Each part may hold other PEM sections too.
#[derive(Clone, Copy, Default)]
pub struct SignerPem<'a> {
    /// The first one signs, and any others count as part of the chain.
    pub certificate: &'a [u8],
    pub key: &'a [u8],
    pub chain: &'a [u8],
    pub roots: &'a [u8],
    pub crl: &'a [u8],
}

/// A certificate that is known to be able to sign, and to lead to one of its roots.
pub struct Signer {
    certificate: CertificateDer<'static>,
    key: KeyPair,
    name: Vec<u8>,
    key_id: Option<Vec<u8>>,
    expiry: OffsetDateTime,
    /// When all the certificates from it up to its root are in force.
    path_validity: Range<OffsetDateTime>,
    /// What a leaf is sent with. It is empty if a root signs.
    intermediates: Vec<CertificateDer<'static>>,
    trust: Trust,
}

impl Signer {
    /// The first certificate signs, and any others are trusted along with it.
    pub fn from_root(certificate: &[u8], key: &[u8]) -> Result<Self, Error> {
        Self::from_pem(SignerPem { certificate, key, roots: certificate, ..SignerPem::default() })
    }

    pub fn from_pem(pem: SignerPem<'_>) -> Result<Self, Error> {
        let mut chain = material::certificates(pem.certificate).unwrap_or_default();
        let certificate = chain.first().ok_or(Error::UnreadableCertificate)?.clone();
        let signer = material::parse(&certificate)?;
        let key = key_of(&signer, pem.key)?;
        let may_sign =
            signer.key_usage().is_ok_and(|usage| usage.is_none_or(|u| u.value.key_cert_sign()));
        if !signer.is_ca() || !may_sign {
            return Err(Error::NotAnAuthority);
        }

        chain.extend(material::certificates(pem.chain).ok_or(Error::UnreadableChain)?);
        let mut trust = Trust::from_pem(pem.roots)?;
        trust.revocations = material::revocation_lists(pem.crl)?;
        let path = chain::path(&certificate, &chain, &trust.roots).ok_or(Error::BrokenChain)?;
        chain::check_revocations(&path, &trust.revocations)?;
        let validities = || path.iter().map(|link| link.validity());
        let start =
            validities().map(|it| it.not_before).fold(signer.validity().not_before, Ord::max);
        let end = validities().map(|it| it.not_after).fold(signer.validity().not_after, Ord::min);
        let path_validity = start.to_datetime()..end.to_datetime();
        let mut intermediates = Vec::new();
        for link in chain {
            if !material::is_self_signed(&material::parse(&link)?) && !intermediates.contains(&link)
            {
                intermediates.push(link);
            }
        }

        let key_id = signer.iter_extensions().find_map(|found| match found.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
            _ => None,
        });
        let name = signer.subject().as_raw().to_vec();
        let expiry = signer.validity().not_after.to_datetime();
        Ok(Self { certificate, key, name, key_id, expiry, path_validity, intermediates, trust })
    }

    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    pub fn expiry(&self) -> OffsetDateTime {
        self.expiry
    }

    /// Whether it, or any certificate on the way to its root, has expired.
    pub fn has_expired(&self) -> bool {
        self.path_validity.end <= OffsetDateTime::now_utc()
    }

    /// How long until all of those are in force, if some are yet to be.
    pub fn starts_in(&self) -> Option<Duration> {
        (self.path_validity.start - OffsetDateTime::now_utc()).try_into().ok()
    }

    /// Whether a peer that holds `trust` accepts what this signs.
    pub fn is_trusted_by(&self, trust: &Trust) -> bool {
        chain::path(&self.certificate, &self.intermediates, &trust.roots).is_some()
    }

    pub(crate) fn intermediates(&self) -> &[CertificateDer<'static>] {
        &self.intermediates
    }

    pub(crate) fn sign(
        &self,
        mut params: CertificateParams,
        subject: &impl PublicKeyData,
    ) -> Result<CertificateDer<'static>, rcgen::Error> {
        params.use_authority_key_identifier_extension = self.key_id.is_some();
        let key_id = self.key_id.clone().unwrap_or_default();
        let mut fields = Fields::draft(&params, subject, &self.key, key_id)?;
        fields.set(Field::Issuer, &self.name);
        fields.sign(&self.key)
    }
}

impl PartialEq for Signer {
    fn eq(&self, other: &Self) -> bool {
        (&self.certificate, &self.intermediates, &self.trust)
            == (&other.certificate, &other.intermediates, &other.trust)
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Signer").field("expiry", &self.expiry).finish_non_exhaustive()
    }
}

pub(crate) fn key_of(certificate: &X509Certificate<'_>, pem: &[u8]) -> Result<KeyPair, Error> {
    let key = KeyPair::try_from(&material::key(pem)?).map_err(|_| Error::UnreadableKey)?;
    if key.der_bytes() != certificate.public_key().subject_public_key.as_ref() {
        return Err(Error::KeyMismatch);
    }
    Ok(key)
}
