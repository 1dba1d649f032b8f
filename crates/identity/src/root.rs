//! The mesh's root certificate and its key.

use std::fmt;

use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DistinguishedName, DnType, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PublicKeyData, RsaKeySize, SerialNumber,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use time::{Duration, OffsetDateTime};
use x509_parser::certificate::X509Certificate;

const LIFETIME: Duration = Duration::days(3650);
/// Certificates start this long ago, for peers whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::minutes(2);

/// Why a root cannot be made or used. Parsers' own errors are left out, as they may quote the key.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the certificate is not X.509 in PEM form")]
    UnreadableCertificate,
    #[error(
        "the key is not an RSA, ECDSA or Ed25519 private key in PKCS#1, SEC1 or PKCS#8 PEM form"
    )]
    UnreadableKey,
    #[error("the key does not belong to the certificate")]
    KeyMismatch,
    #[error("the certificate is not allowed to sign certificates")]
    NotAnAuthority,
    #[error("the certificate's subject repeats or groups attributes, which is not supported")]
    UnsupportedSubject,
    #[error("signing failed: {0}")]
    Signing(#[from] rcgen::Error),
}

/// A root in the form in which it is stored.
pub struct RootPem {
    pub certificate: String,
    pub key: String,
}

impl RootPem {
    /// A new self-signed root like istiod's: RSA 2048, ten years, named after the trust domain.
    /// Finding the primes blocks for up to a second.
    pub fn generate(trust_domain: &str) -> Result<Self, Error> {
        let key = KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, RsaKeySize::_2048)?;
        let mut params = blank_certificate(OffsetDateTime::now_utc() + LIFETIME)?;
        params.distinguished_name.push(DnType::OrganizationName, trust_domain);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(Self { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }
}

impl fmt::Debug for RootPem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RootPem").finish_non_exhaustive()
    }
}

/// A root that is known to be able to sign.
pub struct Root {
    issuer: Issuer<'static, KeyPair>,
    expiry: OffsetDateTime,
    certificates: Vec<CertificateDer<'static>>,
    bundle: String,
}

impl Root {
    /// The first certificate signs, and any others are trusted along with it. Each argument may
    /// hold other PEM sections too, which are skipped.
    pub fn from_pem(certificates: &[u8], key: &[u8]) -> Result<Self, Error> {
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(certificates)
            .collect::<Result<_, _>>()
            .map_err(|_| Error::UnreadableCertificate)?;
        let signer_der = certificates.first().ok_or(Error::UnreadableCertificate)?;
        let signer = parse(signer_der)?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| Error::UnreadableKey)?;
        let key = KeyPair::try_from(&key).map_err(|_| Error::UnreadableKey)?;
        if key.der_bytes() != signer.public_key().subject_public_key.as_ref() {
            return Err(Error::KeyMismatch);
        }
        let may_sign =
            signer.key_usage().is_ok_and(|usage| usage.is_none_or(|u| u.value.key_cert_sign()));
        if !signer.is_ca() || !may_sign {
            return Err(Error::NotAnAuthority);
        }

        let issuer =
            Issuer::from_ca_cert_der(signer_der, key).map_err(|_| Error::UnsupportedSubject)?;
        let expiry = signer.validity().not_after.to_datetime();
        // Verifiers match names byte for byte, and rcgen re-encodes ours. Find out now if it differs.
        let probe = blank_certificate(expiry)?.signed_by(issuer.key(), &issuer)?;
        if parse(probe.der())?.issuer().as_raw() != signer.subject().as_raw() {
            return Err(Error::UnsupportedSubject);
        }
        let bundle = certificates.iter().map(to_pem).collect();
        Ok(Self { issuer, expiry, certificates, bundle })
    }

    /// What proxies must trust, as PEM: the content of `root-cert.pem`.
    pub fn bundle(&self) -> &str {
        &self.bundle
    }

    /// Whether `bundle` is readable PEM that trusts everything that [`Self::bundle`] does.
    pub fn is_in(&self, bundle: &[u8]) -> bool {
        CertificateDer::pem_slice_iter(bundle)
            .collect::<Result<Vec<_>, _>>()
            .is_ok_and(|theirs| self.certificates.iter().all(|ours| theirs.contains(ours)))
    }

    pub fn expiry(&self) -> OffsetDateTime {
        self.expiry
    }

    pub(crate) fn certificates(&self) -> &[CertificateDer<'static>] {
        &self.certificates
    }

    pub(crate) fn sign(
        &self,
        params: &CertificateParams,
        key: &impl PublicKeyData,
    ) -> Result<Certificate, rcgen::Error> {
        params.signed_by(key, &self.issuer)
    }
}

impl fmt::Debug for Root {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Root").field("expiry", &self.expiry).finish_non_exhaustive()
    }
}

/// What all our certificates start from: no subject, valid already, and a random serial number.
pub(crate) fn blank_certificate(expiry: OffsetDateTime) -> Result<CertificateParams, rcgen::Error> {
    let mut serial = [0; 16];
    aws_lc_rs::rand::fill(&mut serial).map_err(|_| rcgen::Error::RingUnspecified)?;
    let mut params = CertificateParams::default();
    params.serial_number = Some(SerialNumber::from_slice(&serial));
    params.distinguished_name = DistinguishedName::new();
    params.not_before = OffsetDateTime::now_utc() - CLOCK_SKEW;
    params.not_after = expiry;
    Ok(params)
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    let parsed = x509_parser::parse_x509_certificate(der);
    parsed.map(|(_, certificate)| certificate).map_err(|_| Error::UnreadableCertificate)
}

fn to_pem(der: &CertificateDer<'_>) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new("CERTIFICATE", der.as_ref()), config)
}
