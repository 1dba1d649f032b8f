use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::HeaderMap;
use mizzen_collections::Text;
use mizzen_identity::{
    Authenticator, Authority, Identity, Lifetimes, RootPem, RootPolicy, Signer, StateFolder,
    Tokens, material, tls,
};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tempfile::TempDir;
use tokio::sync::watch;
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

pub(crate) const CART: &str = "spiffe://cluster.local/ns/shop/sa/cart";
pub(crate) const HOUR: Duration = Duration::from_hours(1);

/// Shared, because RSA keys are slow to make.
pub(crate) static ROOT: LazyLock<RootPem> =
    LazyLock::new(|| RootPolicy::default().generate("cluster.local").unwrap());

pub(crate) fn load(pem: &RootPem) -> Result<Signer, material::Error> {
    Signer::from_root(pem.certificate.as_bytes(), pem.key.as_bytes())
}

pub(crate) fn authority(pem: &RootPem) -> Arc<Authority> {
    authority_of(load(pem).unwrap())
}

pub(crate) fn authority_of(signer: Signer) -> Arc<Authority> {
    Arc::new(Authority::new(watch::channel(Arc::new(signer)).1, Lifetimes::default()))
}

pub(crate) fn server_config(signer: Signer, names: &[&str]) -> Result<ServerConfig, tls::Error> {
    let trust = signer.trust().clone();
    tls::for_proxies(tls::issued(authority_of(signer), names)?, &trust)
}

/// A P-256 root, after `edit` has had its say.
pub(crate) fn custom_root(edit: impl FnOnce(&mut CertificateParams)) -> RootPem {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    edit(&mut params);
    RootPem { certificate: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
}

pub(crate) fn cart() -> [Identity; 1] {
    [CART.parse().unwrap()]
}

pub(crate) fn csr_for(key: &KeyPair) -> String {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.serialize_request(key).unwrap().pem().unwrap()
}

pub(crate) fn csr() -> String {
    csr_for(&KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap())
}

pub(crate) fn der(pem: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()
}

pub(crate) fn x509<'a>(der: &'a CertificateDer<'_>) -> X509Certificate<'a> {
    x509_parser::parse_x509_certificate(der).unwrap().1
}

/// Every alternative name of a certificate, with URIs as plain text.
pub(crate) fn names(pem: &str) -> Vec<String> {
    let der = der(pem);
    let certificate = x509(&der);
    let names = &certificate.subject_alternative_name().unwrap().unwrap().value.general_names;
    let text = |name: &GeneralName| match name {
        GeneralName::URI(uri) => (*uri).to_owned(),
        other => other.to_string(),
    };
    names.iter().map(text).collect()
}

/// The whole minutes that a certificate was asked to last, counted from when it was signed.
pub(crate) fn minutes(pem: &str) -> i64 {
    let der = der(pem);
    let validity = x509(&der).validity().clone();
    (validity.not_after.timestamp() - validity.not_before.timestamp() + 30) / 60 - 2
}

/// Authentication as it is with no cluster.
pub(crate) struct Local {
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) trust_domain: watch::Sender<Text>,
    state: StateFolder,
    _folder: TempDir,
}

impl Local {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let state = StateFolder::open(folder.path().join("state")).unwrap();
        let (trust_domain, receiver) = watch::channel("cluster.local".into());
        let tokens = Tokens::Local(state.tokens().unwrap());
        let authenticator = Authenticator::new(
            tokens,
            mizzen_identity::Clusters::only("Kubernetes".into()),
            receiver,
        )
        .into();
        Self { authenticator, trust_domain, state, _folder: folder }
    }

    pub(crate) fn token(&self, account: &str, pod: Option<&str>, lifetime: Duration) -> String {
        self.state.tokens().unwrap().mint(&account.parse().unwrap(), pod, lifetime).unwrap()
    }
}

pub(crate) fn bearing(token: &str) -> HeaderMap {
    HeaderMap::from_iter([(
        http::header::AUTHORIZATION,
        format!("Bearer {token}").parse().unwrap(),
    )])
}
