//! Secrets and ConfigMaps, of which only certificates, their keys and the credentials of image
//! registries are kept.

mod pem;

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;

use crate::gateway::check_patches;
use crate::record::Shape;
use crate::{Kind, Metadata, Object, ObjectRef, Record};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Written")]
pub struct Secret {
    pub metadata: Metadata,
    pub key_pair: Result<KeyPair, Flaw>,
    pub roots: Result<Roots, Flaw>,
    /// The Docker config with which an agent pulls a Wasm module.
    pub pull_credential: Result<Entry, Flaw>,
}

/// Any that holds no settings of the control plane.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Written")]
pub struct ConfigMap {
    pub metadata: Metadata,
    pub roots: Result<Roots, Flaw>,
    /// Whether it can serve as a Gateway's parameters.
    pub patches: Result<(), Flaw>,
}

impl Shape for Secret {}
impl Shape for ConfigMap {}

#[derive(Clone, Debug, PartialEq)]
pub struct KeyPair {
    pub chain: Entry,
    pub key: Entry,
    pub ocsp_staple: Option<Entry>,
    /// Whether it is an RSA key of fewer bits than Envoy takes.
    pub is_too_short: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Roots {
    pub bundle: Entry,
    pub revocations: Option<Entry>,
}

/// The value of one entry. It is never printed, interned or serialized.
#[derive(Clone, PartialEq)]
pub struct Entry(Box<[u8]>);

/// The texts are constants, so they cannot quote a key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// There is no such object.
    Missing,
    Lacking(&'static str),
    Malformed(&'static str),
}

impl Entry {
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<hidden>")
    }
}

impl Flaw {
    pub fn message(self) -> &'static str {
        match self {
            Self::Missing => "it does not exist",
            Self::Lacking(message) | Self::Malformed(message) => message,
        }
    }
}

impl Record {
    /// Says that a Secret or ConfigMap was asked for by name, and that there is none.
    pub fn not_found(name: ObjectRef) -> Self {
        let metadata = Metadata {
            name: name.key.name.clone(),
            namespace: name.key.namespace.clone(),
            ..Metadata::default()
        };
        let (key_pair, roots) = (Err(Flaw::Missing), Err(Flaw::Missing));
        let object = match name.kind {
            Kind::Secret => {
                let pull_credential = Err(Flaw::Missing);
                Object::Secret(Arc::new(Secret { metadata, key_pair, roots, pull_credential }))
            }
            _ => {
                let patches = Err(Flaw::Missing);
                Object::ConfigMap(Arc::new(ConfigMap { metadata, roots, patches }))
            }
        };
        Self { object: Some(object), ..Self::absent(name) }
    }
}

/// Its entries are untyped, because serde's errors quote the value that they are about.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    metadata: Metadata,
    #[serde(default)]
    data: Value,
    /// Only in files. An API server moves it into `data`.
    #[serde(default)]
    string_data: Value,
    #[serde(default)]
    r#type: Value,
}

impl From<Written> for Secret {
    fn from(Written { metadata, data, string_data, r#type }: Written) -> Self {
        let entry = |name: &str| match string_data[name].as_str() {
            Some(text) => filled(text.as_bytes()),
            None => {
                let encoded = data[name].as_str()?.replace(['\r', '\n'], "");
                // What is not base64 is then reported as not being PEM.
                filled(&BASE64_STANDARD.decode(&encoded).unwrap_or_else(|_| b"?".into()))
            }
        };
        let is_for_pulls = r#type == "kubernetes.io/dockerconfigjson";
        let lacking =
            "it is not of the type kubernetes.io/dockerconfigjson, with .dockerconfigjson";
        let pull_credential = is_for_pulls.then(|| entry(".dockerconfigjson")).flatten();
        Self {
            metadata: names_of(metadata),
            key_pair: key_pair(entry),
            roots: roots(entry),
            pull_credential: pull_credential.ok_or(Flaw::Lacking(lacking)),
        }
    }
}

impl From<Written> for ConfigMap {
    fn from(Written { metadata, data, .. }: Written) -> Self {
        let roots = roots(|name| filled(data[name].as_str()?.as_bytes()));
        Self { metadata: names_of(metadata), roots, patches: check_patches(&data) }
    }
}

fn names_of(Metadata { name, namespace, .. }: Metadata) -> Metadata {
    Metadata { name, namespace, ..Metadata::default() }
}

fn filled(bytes: &[u8]) -> Option<Entry> {
    (!bytes.is_empty()).then(|| Entry(bytes.into()))
}

fn key_pair(entry: impl Fn(&str) -> Option<Entry>) -> Result<KeyPair, Flaw> {
    let generic = || Some((entry("cert")?, entry("key")?, None));
    let typed = || Some((entry("tls.crt")?, entry("tls.key")?, entry("tls.ocsp-staple")));
    let lacking = Flaw::Lacking("it has neither tls.crt and tls.key nor cert and key");
    let (chain, key, ocsp_staple) = generic().or_else(typed).ok_or(lacking)?;
    let strength = pem::check_pair(&chain.0, &key.0).map_err(Flaw::Malformed)?;
    Ok(KeyPair { chain, key, ocsp_staple, is_too_short: strength == pem::Strength::TooShort })
}

fn roots(entry: impl Fn(&str) -> Option<Entry>) -> Result<Roots, Flaw> {
    let read = |(bundle, revocations)| {
        Some(Roots { bundle: entry(bundle)?, revocations: entry(revocations) })
    };
    let found = [("cacert", "crl"), ("ca.crt", "ca.crl")].into_iter().find_map(read);
    let roots = found.ok_or(Flaw::Lacking("it has neither ca.crt nor cacert"))?;
    match pem::has_certificate(&roots.bundle.0) {
        true => Ok(roots),
        false => Err(Flaw::Malformed("its CA bundle holds no certificate in PEM")),
    }
}
