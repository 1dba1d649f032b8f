//! A BackendTLSPolicy: the TLS that clients speak to a service.

use mizzen_collections::{Labels, Text};
use serde::Deserialize;
use serde_json::Value;

use super::{CertificateRef, ParentRef};
use crate::Metadata;
use crate::names::annotation;
use crate::record::Shape;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct BackendTlsPolicy {
    pub metadata: Metadata,
    pub spec: BackendTlsPolicySpec,
}

impl Shape for BackendTlsPolicy {
    /// It has the targets that can be read, and roots that cannot be had.
    fn stand_in(metadata: Metadata, spec: &Value) -> Option<Self> {
        let targets = spec["targetRefs"].as_array().into_iter().flatten();
        let target_refs = targets.filter_map(|it| ParentRef::deserialize(it).ok()).collect();
        let ca_certificate_refs = vec![CertificateRef::default()];
        let validation = BackendValidation { ca_certificate_refs, ..Default::default() };
        let spec = BackendTlsPolicySpec { target_refs, validation, ..Default::default() };
        Some(Self { metadata, spec })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackendTlsPolicySpec {
    /// Always in the policy's own namespace.
    pub target_refs: Vec<ParentRef>,
    pub validation: BackendValidation,
    pub options: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BackendValidation {
    pub ca_certificate_refs: Vec<CertificateRef>,
    #[serde(rename = "wellKnownCACertificates")]
    pub well_known_roots: Option<Text>,
    pub hostname: Text,
    pub subject_alt_names: Vec<AltName>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "type")]
pub enum AltName {
    Hostname {
        hostname: Text,
    },
    #[serde(rename = "URI")]
    Uri {
        uri: Text,
    },
}

impl BackendTlsPolicy {
    /// Whether it is meant for other controllers alone.
    pub fn is_ignored(&self) -> bool {
        let value = self.metadata.annotations.get(annotation::IGNORE_POLICY);
        value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}
