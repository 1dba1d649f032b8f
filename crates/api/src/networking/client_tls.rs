//! How a client secures its connections to a destination.

use mizzen_collections::Text;
use serde::Deserialize;

use crate::metadata::or_default;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientTls {
    pub mode: ClientTlsMode,
    pub client_certificate: Text,
    pub private_key: Text,
    pub ca_certificates: Text,
    pub credential_name: Text,
    pub subject_alt_names: Vec<Text>,
    pub sni: Text,
    #[serde(deserialize_with = "or_default")]
    pub insecure_skip_verify: bool,
    pub ca_crl: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ClientTlsMode {
    #[default]
    Disable,
    Simple,
    Mutual,
    IstioMutual,
}

impl ClientTls {
    /// In bytes. Envoy rejects a longer one.
    pub const LONGEST_SNI: usize = 255;

    /// Whether the certificates are the user's rather than the mesh's.
    pub fn originates(&self) -> bool {
        matches!(self.mode, ClientTlsMode::Simple | ClientTlsMode::Mutual)
    }

    /// Whether it reads a Secret, which a sidecar may do only under a rule that selects it.
    pub fn reads_secret(&self) -> bool {
        self.originates()
            && !self.credential_name.is_empty()
            && !self.credential_name.starts_with("configmap://")
    }

    /// Whether it promises a client certificate and does not say where that is.
    pub fn lacks_client_certificate(&self) -> bool {
        self.mode == ClientTlsMode::Mutual
            && self.credential_name.is_empty()
            && (self.client_certificate.is_empty() || self.private_key.is_empty())
    }
}
