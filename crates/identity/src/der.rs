//! Certificates as lists of encoded fields.
//!
//! Verifiers match names byte for byte, and rcgen cannot write every name: it keeps one attribute of
//! each type, where a company's CA often has several. So rcgen drafts a certificate, and the fields
//! that must be exact are copied in before it is signed.

use rcgen::{
    CertificateParams, Issuer, KeyIdMethod, KeyPair, PublicKeyData, SignatureAlgorithm, SigningKey,
};
use rustls::pki_types::CertificateDer;
use time::{Duration, OffsetDateTime};

/// Certificates start this long ago, for peers whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::minutes(2);

/// A version 1 certificate lacks the field that starts with this.
const VERSION_TAG: u8 = 0xa0;

/// Positions in a version 3 `TBSCertificate`.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    Serial = 1,
    Algorithm = 2,
    Issuer = 3,
    Validity = 4,
}

/// The part of a certificate that is signed.
pub(crate) struct Fields(Vec<Vec<u8>>);

impl Fields {
    pub(crate) fn of(certificate: &[u8]) -> Result<Self, rcgen::Error> {
        let elements =
            |der: &[u8]| yasna::parse_der(der, |all| all.collect_sequence_of(|it| it.read_der()));
        let fields = elements(certificate).ok().and_then(|parts| elements(parts.first()?).ok());
        let fields =
            fields.filter(|fields| fields.len() > 6 && fields[0].first() == Some(&VERSION_TAG));
        fields.map(Self).ok_or(rcgen::Error::CouldNotParseCertificate)
    }

    /// A certificate for `subject` that `signer` is to sign, with a stand-in for the issuer's name.
    pub(crate) fn draft(
        params: &CertificateParams,
        subject: &impl PublicKeyData,
        signer: &KeyPair,
        signer_id: Vec<u8>,
    ) -> Result<Self, rcgen::Error> {
        let mut issuer = CertificateParams::default();
        issuer.key_identifier_method = KeyIdMethod::PreSpecified(signer_id);
        Self::of(params.signed_by(subject, &Issuer::new(issuer, Unsigned(signer)))?.der())
    }

    pub(crate) fn get(&self, field: Field) -> &[u8] {
        &self.0[field as usize]
    }

    pub(crate) fn set(&mut self, field: Field, der: &[u8]) {
        der.clone_into(&mut self.0[field as usize]);
    }

    pub(crate) fn sign(&self, key: &KeyPair) -> Result<CertificateDer<'static>, rcgen::Error> {
        let signed = yasna::construct_der(|writer| {
            writer.write_sequence(|all| self.0.iter().for_each(|it| all.next().write_der(it)))
        });
        let signature = key.sign(&signed)?;
        let certificate = yasna::construct_der(|writer| {
            writer.write_sequence(|all| {
                all.next().write_der(&signed);
                all.next().write_der(self.get(Field::Algorithm));
                all.next().write_bitvec_bytes(&signature, signature.len() * 8);
            })
        });
        Ok(certificate.into())
    }
}

/// Names a key's algorithm without paying for a signature.
struct Unsigned<'a>(&'a KeyPair);

impl PublicKeyData for Unsigned<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0.der_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.0.algorithm()
    }
}

impl SigningKey for Unsigned<'_> {
    fn sign(&self, _: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        Ok(vec![0])
    }
}

/// What all our certificates start from: no subject, valid already, and a random serial number.
pub(crate) fn blank_certificate(expiry: OffsetDateTime) -> Result<CertificateParams, rcgen::Error> {
    let mut serial = [0; 16];
    aws_lc_rs::rand::fill(&mut serial).map_err(|_| rcgen::Error::RingUnspecified)?;
    let mut params = CertificateParams::default();
    params.serial_number = Some(rcgen::SerialNumber::from_slice(&serial));
    params.distinguished_name = rcgen::DistinguishedName::new();
    params.not_before = OffsetDateTime::now_utc() - CLOCK_SKEW;
    params.not_after = expiry;
    Ok(params)
}
