//! What peers are checked against.

use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};
use time::OffsetDateTime;

use crate::material::{self, Error};

/// One or more roots, and what has been revoked under them.
#[derive(Clone, Debug, PartialEq)]
pub struct Trust {
    pub(crate) roots: Vec<CertificateDer<'static>>,
    pub(crate) revocations: Vec<CertificateRevocationListDer<'static>>,
    bundle: String,
}

impl Trust {
    pub fn from_pem(roots: &[u8]) -> Result<Self, Error> {
        let written = material::certificates(roots).filter(|roots| !roots.is_empty());
        let mut roots = Vec::new();
        for root in written.ok_or(Error::UnreadableRoots)? {
            if !roots.contains(&root) {
                roots.push(root);
            }
        }
        let bundle = roots.iter().map(material::certificate_pem).collect();
        Ok(Self { roots, revocations: Vec::new(), bundle })
    }

    /// As [`from_pem`](Self::from_pem), for roots that must all be allowed to sign.
    pub fn of_authorities(roots: &[u8]) -> Result<Self, Error> {
        let trust = Self::from_pem(roots)?;
        let may_sign = |root| material::parse(root).is_ok_and(|root| root.is_ca());
        if trust.roots.iter().all(may_sign) { Ok(trust) } else { Err(Error::NotAnAuthority) }
    }

    pub fn with_revocations_of(self, other: &Self) -> Self {
        Self { revocations: other.revocations.clone(), ..self }
    }

    /// The content of `root-cert.pem`.
    pub fn bundle(&self) -> &str {
        &self.bundle
    }

    /// The content of `ca-crl.pem`, which may be empty.
    pub fn crl(&self) -> String {
        self.revocations.iter().map(|list| material::encode("X509 CRL", list)).collect()
    }

    /// Whether `bundle` is readable PEM that has all of these roots.
    pub fn is_in(&self, bundle: &[u8]) -> bool {
        Self::from_pem(bundle).is_ok_and(|theirs| theirs.includes(self))
    }

    /// Whether `bundle` has these roots and no others, however it is laid out.
    pub fn is_exactly(&self, bundle: &[u8]) -> bool {
        Self::from_pem(bundle).is_ok_and(|theirs| theirs.includes(self) && self.includes(&theirs))
    }

    fn includes(&self, other: &Self) -> bool {
        other.roots.iter().all(|root| self.roots.contains(root))
    }

    /// That of the first root.
    pub(crate) fn expiry(&self) -> Option<OffsetDateTime> {
        Some(material::parse(self.roots.first()?).ok()?.validity().not_after.to_datetime())
    }
}
