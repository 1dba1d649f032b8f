//! The mesh's root, made before any control plane starts so that all of them use the same one.

use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use mizzen_testbed::control_plane::SERVER_NAME;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};

use crate::mesh::ROOT_NAMESPACE;

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// An RSA-2048 root, as istiod would make.
    pub(crate) fn generate() -> Result<Self> {
        let mut root = CertificateParams::default();
        root.distinguished_name.push(DnType::OrganizationName, "cluster.local");
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        // istiod renews a root that is late in its life, and Go's durations end at 292 years.
        root.not_before = rcgen::date_time_ymd(2025, 1, 1);
        root.not_after = rcgen::date_time_ymd(2125, 1, 1);
        let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
        Ok(Self(CertifiedIssuer::self_signed(root, key)?))
    }

    pub(crate) fn secret(&self) -> Value {
        let root = BASE64_STANDARD.encode(self.0.pem());
        let key = BASE64_STANDARD.encode(self.0.key().serialize_pem());
        json!({
            "apiVersion": "v1", "kind": "Secret", "type": "istio.io/ca-root",
            "metadata": {"name": "istio-ca-secret", "namespace": ROOT_NAMESPACE},
            "data": {"ca-cert.pem": root, "root-cert.pem": root, "ca-key.pem": key},
        })
    }

    pub(crate) fn client_config(&self) -> Result<Arc<ClientConfig>> {
        trusting(self.0.der().clone())
    }

    /// A certificate for the control plane's name followed by its key, in PEM.
    pub(crate) fn server_identity(&self) -> Result<String> {
        let key = KeyPair::generate()?;
        let certificate = CertificateParams::new([SERVER_NAME.into()])?.signed_by(&key, &self.0)?;
        Ok(certificate.pem() + &key.serialize_pem())
    }
}

pub(crate) fn trusting(root: CertificateDer<'_>) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add(root)?;
    // Every contender gets the suite that istiod and Mizzen would choose.
    let cipher_suites = vec![TLS13_AES_128_GCM_SHA256];
    let provider = CryptoProvider { cipher_suites, ..default_provider() };
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into()];
    // Real proxies do not share a session cache.
    config.resumption = rustls::client::Resumption::disabled();
    Ok(Arc::new(config))
}
