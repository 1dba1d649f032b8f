//! Certificate signing requests, of which only the public key is believed.

use rcgen::SubjectPublicKeyInfo;
use rustls::pki_types::CertificateSigningRequestDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::prelude::FromDer;
use x509_parser::public_key::PublicKey;

/// Several times the size of a request for the largest RSA key.
const MAX_LENGTH: usize = 16 * 1024;
const MIN_RSA_BITS: usize = 2048;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
    #[error("the CSR is over {MAX_LENGTH} bytes long")]
    TooLong,
    #[error("the CSR is not PKCS#10 in PEM form")]
    Unreadable,
    #[error("the CSR's key must be RSA of {MIN_RSA_BITS} to 8192 bits, P-256, P-384 or Ed25519")]
    UnsupportedKey,
    #[error("the CSR's signature does not verify")]
    BadSignature,
}

/// A request whose sender has shown that it holds the private key.
pub(crate) struct Csr {
    pub(crate) public_key: SubjectPublicKeyInfo,
    pub(crate) has_common_name: bool,
}

impl Csr {
    pub(crate) fn verify(pem: &str) -> Result<Self, Error> {
        if pem.len() > MAX_LENGTH {
            return Err(Error::TooLong);
        }
        let der = CertificateSigningRequestDer::from_pem_slice(pem.as_bytes())
            .map_err(|_| Error::Unreadable)?;
        let Ok(([], request)) = X509CertificationRequest::from_der(&der) else {
            return Err(Error::Unreadable);
        };
        let info = &request.certification_request_info;
        if let Ok(PublicKey::RSA(key)) = info.subject_pki.parsed()
            && bit_length(key.modulus) < MIN_RSA_BITS
        {
            return Err(Error::UnsupportedKey);
        }
        let public_key = SubjectPublicKeyInfo::from_der(info.subject_pki.raw)
            .map_err(|_| Error::UnsupportedKey)?;
        request.verify_signature().map_err(|_| Error::BadSignature)?;
        Ok(Self { public_key, has_common_name: info.subject.iter_common_name().next().is_some() })
    }
}

fn bit_length(big_endian: &[u8]) -> usize {
    big_endian.iter().position(|&byte| byte != 0).map_or(0, |first| {
        (big_endian.len() - first) * 8 - big_endian[first].leading_zeros() as usize
    })
}
