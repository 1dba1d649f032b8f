//! How a listener terminates TLS.

use mizzen_collections::Text;
use serde::Deserialize;

use crate::{Faults, Severity};

/// Those that Envoy's TLS library offers, and the word for all of them.
const CIPHER_SUITES: [&str; 16] = [
    "ALL",
    "AES128-GCM-SHA256",
    "AES128-SHA",
    "AES256-GCM-SHA384",
    "AES256-SHA",
    "DES-CBC3-SHA",
    "ECDHE-ECDSA-AES128-GCM-SHA256",
    "ECDHE-ECDSA-AES128-SHA",
    "ECDHE-ECDSA-AES256-GCM-SHA384",
    "ECDHE-ECDSA-AES256-SHA",
    "ECDHE-ECDSA-CHACHA20-POLY1305",
    "ECDHE-RSA-AES128-GCM-SHA256",
    "ECDHE-RSA-AES128-SHA",
    "ECDHE-RSA-AES256-GCM-SHA384",
    "ECDHE-RSA-AES256-SHA",
    "ECDHE-RSA-CHACHA20-POLY1305",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerTls {
    pub https_redirect: bool,
    pub mode: ServerTlsMode,
    pub server_certificate: Text,
    pub private_key: Text,
    pub ca_certificates: Text,
    pub ca_crl: Text,
    pub credential_name: Text,
    pub credential_names: Vec<Text>,
    pub ca_cert_credential_name: Text,
    pub tls_certificates: Vec<CertificateFiles>,
    pub subject_alt_names: Vec<Text>,
    pub verify_certificate_spki: Vec<Text>,
    pub verify_certificate_hash: Vec<Text>,
    pub min_protocol_version: TlsVersion,
    pub max_protocol_version: TlsVersion,
    pub cipher_suites: Vec<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ServerTlsMode {
    #[default]
    Passthrough,
    Simple,
    Mutual,
    AutoPassthrough,
    IstioMutual,
    OptionalMutual,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateFiles {
    pub server_certificate: Text,
    pub private_key: Text,
    pub ca_certificates: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
pub enum TlsVersion {
    #[default]
    #[serde(rename = "TLS_AUTO")]
    Automatic,
    #[serde(rename = "TLSV1_0")]
    V1_0,
    #[serde(rename = "TLSV1_1")]
    V1_1,
    #[serde(rename = "TLSV1_2")]
    V1_2,
    #[serde(rename = "TLSV1_3")]
    V1_3,
}

/// Groups and exclusions, such as `[A|B]` and `!A`, are left for Envoy to read.
pub fn is_cipher_suite(text: &str) -> bool {
    !text.starts_with(|first: char| first.is_ascii_alphanumeric()) || CIPHER_SUITES.contains(&text)
}

impl ServerTls {
    /// The names of the certificates that it presents, unless they are in files.
    pub fn credentials(&self) -> &[Text] {
        match &self.credential_names[..] {
            [] if !self.credential_name.is_empty() => std::slice::from_ref(&self.credential_name),
            names => names,
        }
    }

    /// Reports and drops the cipher suites that are unknown or repeated. `path` leads to the settings.
    pub(crate) fn check(&mut self, path: &str, faults: &mut Faults) {
        for suite in std::mem::take(&mut self.cipher_suites) {
            if self.cipher_suites.contains(&suite) || !is_cipher_suite(&suite) {
                let message = format!("{suite:?} is unknown or repeated, so it is left out");
                faults.add(Severity::Warning, format!("{path}.cipherSuites"), message);
            } else {
                self.cipher_suites.push(suite);
            }
        }
    }
}
