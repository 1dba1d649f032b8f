//! Reading and writing certificates and keys in PEM.

use pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use x509_parser::certificate::X509Certificate;
use x509_parser::error::X509Error;
use x509_parser::revocation_list::CertificateRevocationList;

/// Why certificates or a key cannot be used. Parsers' own errors are left out, as they may quote
/// the key.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the certificate is not X.509 in PEM form")]
    UnreadableCertificate,
    #[error("the chain is not X.509 in PEM form")]
    UnreadableChain,
    #[error("the roots are not X.509 in PEM form")]
    UnreadableRoots,
    #[error("the revocation list is not an X.509 CRL in PEM form")]
    UnreadableCrl,
    #[error(
        "the key is not an RSA, ECDSA or Ed25519 private key in PKCS#1, SEC1 or PKCS#8 PEM form"
    )]
    UnreadableKey,
    #[error("the key does not belong to the certificate")]
    KeyMismatch,
    #[error("the certificate is not allowed to sign certificates")]
    NotAnAuthority,
    #[error("the chain does not lead from the certificate to any of the roots")]
    BrokenChain,
    #[error("no revocation list is signed by {0:?}, so Envoy would refuse every peer")]
    IncompleteCrl(String),
    #[error("{0:?} lacks the key usage cRLSign, so Envoy would refuse its list and every peer")]
    MayNotRevoke(String),
    #[error("a new root's key must have 2048, 3072 or 4096 bits")]
    UnsupportedKeySize,
    #[error("signing failed: {0}")]
    Signing(#[from] rcgen::Error),
}

/// Every section of one type, unless one is damaged. Other sections are skipped.
fn sections<T: PemObject>(text: &[u8]) -> Option<Vec<T>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    T::pem_slice_iter(text).collect::<Result<_, _>>().ok()
}

/// There may be none.
pub(crate) fn certificates(text: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    sections::<CertificateDer>(text).filter(|all| all.iter().all(|der| parse(der).is_ok()))
}

/// Blank text has none.
pub(crate) fn revocation_lists(
    text: &[u8],
) -> Result<Vec<CertificateRevocationListDer<'static>>, Error> {
    let lists = sections(text).filter(|all| !all.is_empty() || text.trim_ascii().is_empty());
    lists.ok_or(Error::UnreadableCrl)
}

pub(crate) fn key(text: &[u8]) -> Result<PrivateKeyDer<'static>, Error> {
    sections(text).and_then(|keys| keys.into_iter().next()).ok_or(Error::UnreadableKey)
}

pub(crate) fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    let parsed = x509_parser::parse_x509_certificate(der);
    parsed.map(|(_, certificate)| certificate).map_err(|_| Error::UnreadableCertificate)
}

/// An intermediate may have its issuer's name too.
pub(crate) fn is_self_signed(certificate: &X509Certificate<'_>) -> bool {
    is_signed_by(certificate, certificate)
}

pub(crate) fn is_signed_by(signed: &X509Certificate<'_>, issuer: &X509Certificate<'_>) -> bool {
    signed.issuer().as_raw() == issuer.subject().as_raw()
        && is_not_refuted(signed.verify_signature(Some(issuer.public_key())))
}

pub(crate) fn is_list_of(list: &CertificateRevocationList<'_>, of: &X509Certificate<'_>) -> bool {
    list.issuer().as_raw() == of.subject().as_raw()
        && is_not_refuted(list.verify_signature(of.public_key()))
}

/// Peers may know algorithms that we do not, and it is their check that protects them.
fn is_not_refuted(verdict: Result<(), X509Error>) -> bool {
    matches!(verdict, Ok(()) | Err(X509Error::SignatureUnsupportedAlgorithm))
}

pub(crate) fn certificate_pem(der: &CertificateDer<'_>) -> String {
    encode("CERTIFICATE", der)
}

pub(crate) fn encode(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}
