//! Checking the certificates of callers.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ClientCertVerifierBuilder, WebPkiClientVerifier};
use rustls::{
    CertRevocationListError, DigitallySignedStruct, DistinguishedName, RootCertStore,
    SignatureScheme,
};

use super::Error;
use crate::material::{self, is_list_of};
use crate::trust::Trust;

/// Each is checked against every list, before the caller has proved anything.
const MOST_INTERMEDIATES: usize = 8;

pub(super) struct Clients {
    usual: Arc<dyn ClientCertVerifier>,
    without_lists: ClientCertVerifierBuilder,
    trust: Trust,
}

impl Clients {
    pub(super) fn new(trust: &Trust) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        for root in &trust.roots {
            roots.add(root.clone())?;
        }
        let without_lists =
            WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into())
                .allow_unauthenticated()
                // Another mesh's intermediate under the same root has no list here.
                .allow_unknown_revocation_status();
        let usual = without_lists.clone().with_crls(trust.revocations.clone()).build();
        let usual = usual.or_else(|error| {
            tracing::warn!(%error, "the revocation list is not applied to callers of the control plane");
            without_lists.clone().build()
        })?;
        Ok(Self { usual, without_lists, trust: trust.clone() })
    }

    /// One that has only the lists of the roots and of these authorities.
    fn narrowed(&self, authorities: &[CertificateDer<'_>]) -> Option<Arc<dyn ClientCertVerifier>> {
        let authorities = authorities.iter().chain(&self.trust.roots);
        let authorities = Vec::from_iter(authorities.filter_map(|it| material::parse(it).ok()));
        let lists = self.trust.revocations.iter().filter(|list| {
            let list = x509_parser::parse_x509_crl(list).ok();
            list.is_none_or(|(_, list)| authorities.iter().any(|it| is_list_of(&list, it)))
        });
        self.without_lists.clone().with_crls(lists.cloned()).build().ok()
    }
}

impl ClientCertVerifier for Clients {
    /// webpki takes the first list with the issuer's name, which may be that of its earlier key.
    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let verdict = self.usual.verify_client_cert(leaf, intermediates, now);
        if let Err(rustls::Error::InvalidCertRevocationList(problem)) = &verdict
            && matches!(problem, CertRevocationListError::BadSignature)
            && intermediates.len() <= MOST_INTERMEDIATES
            && let Some(narrowed) = self.narrowed(intermediates)
        {
            return narrowed.verify_client_cert(leaf, intermediates, now);
        }
        verdict
    }

    fn client_auth_mandatory(&self) -> bool {
        self.usual.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.usual.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

impl std::fmt::Debug for Clients {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.usual.fmt(formatter)
    }
}
